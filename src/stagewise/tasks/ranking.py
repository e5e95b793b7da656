"""Putting the rows of each query in order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.boosting.results import FitResult
from stagewise.losses.base import Loss
from stagewise.losses.ranking.queries import GAINS, MOST_RANKS, Queries, find_queries
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Peers
from stagewise.storage.registry import record
from stagewise.tasks.base import Calibration, Task, TaskSpec
from stagewise.tasks.evaluation import Evaluation, bins_by_target, summarize
from stagewise.tasks.metrics import Predicted, Score
from stagewise.tasks.ranking_metrics import RANKING_METRICS, mean_metric
from stagewise.validation.inputs import check_choice, check_integer, finite_numbers

_MOST_GRADE = 31  # a larger label is a count or an amount, whose exponential gain would drown all other rows


@record("ranking", "k gain")
@dataclass(frozen=True)
class Ranking(Task):
    """A score for each row, by which NDCG@k of the labels' `gain` is high within each query."""

    k: int = 10
    gain: str = "exponential"

    link = "identity"
    targets = 1
    by_group = True

    def __post_init__(self) -> None:
        check_integer("k", self.k, 1, MOST_RANKS)
        check_choice("gain", self.gain, GAINS)

    def encode(self, target: Array, name: str = "y") -> Array:
        labels = finite_numbers(name, target)
        if labels.ndim != 1:
            raise ValueError(f"{name} must be one column of relevance labels, not {labels.shape[1]}.")
        if negative := np.count_nonzero(labels < 0):
            raise ValueError(f"{name} has {negative:,} negative label(s). Relevance starts at 0, for none.")
        if self.gain == "exponential" and labels.max(initial=0) > _MOST_GRADE:
            raise ValueError(
                f"{name} has labels up to {labels.max():g}, but the gain 2**label - 1 takes grades up to "
                f"{_MOST_GRADE}. For counts or amounts, set gain to 'linear'."
            )
        return np.ascontiguousarray(labels[None])

    def output_names(self, target_names: Sequence[str]) -> list[str]:
        return ["score"]

    def queries(self, y: Array, groups: Array, weight: Array) -> Queries:
        """The queries of some rows, for their encoded targets."""
        return find_queries(y[0], groups, weight, self.k, self.gain)

    def metric_name(self, metric: str) -> str:
        """How one of the `RANKING_METRICS` is written."""
        return f"NDCG@{self.k}" if metric == "ndcg" else metric.upper()

    def evaluate(self, rows: Predicted) -> Evaluation:
        if rows.groups is None:
            raise ValueError("A ranker is scored query by query, so it needs groups: each row's query.")
        queries = self.queries(rows.y, rows.groups, rows.weights)
        values = rows.values[:, 0]
        scores = []
        for metric in RANKING_METRICS:
            constant = mean_metric(metric, queries, np.zeros(len(values)))
            scores.append(
                Score(self.metric_name(metric), None, mean_metric(metric, queries, values), constant)
            )
        return summarize(rows, scores, bins_by_target(rows))

    def baseline(self, has_offset: bool) -> str:
        return "a random order of each query"

    def calibrate(self, result: FitResult, threads: int) -> None:
        return None

    def check_model(self, outputs: int, calibration: Calibration | None) -> None:
        if outputs != 1 or calibration is not None:
            raise ValueError("the model does not match its task")


@dataclass(frozen=True)
class RankingSpec(TaskSpec):
    """A ranker's task and loss, neither of which depends on the targets."""

    task: Ranking
    loss: Loss

    def settle(self, target: Array, weight: Array | None, peers: Peers) -> tuple[Task, Loss]:
        return self.task, self.loss
