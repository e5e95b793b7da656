"""Estimators that put the rows of each query in order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from stagewise.blend.members.lambdarank import LambdaRankMember
from stagewise.blend.recipes import blend_fold_counts
from stagewise.boosting.control import Callback, FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds, Scorer
from stagewise.boosting.results import FitResult
from stagewise.distributed import is_dask
from stagewise.estimators.base import TableEstimator
from stagewise.estimators.default import boost_blend
from stagewise.estimators.gradient import BaseGradientBoosting
from stagewise.fitting.arguments import read_eval_set
from stagewise.fitting.query_scorer import QueryScorer
from stagewise.fitting.rows import TrainingRows
from stagewise.losses.ranking.lambdarank import LambdaRankLoss
from stagewise.losses.ranking.within_query import WithinQueryError
from stagewise.runtime.files import StrPath
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Task, TaskSpec
from stagewise.tasks.ranking import Ranking, RankingSpec
from stagewise.tasks.ranking_metrics import RANKING_METRICS, mean_metric
from stagewise.validation.inputs import check_choice, check_weights, group_numbers
from stagewise.validation.targets import read_target

_NO_QUERY = "No query has two rows or more and a label above 0"


@dataclass(kw_only=True, repr=False, eq=False)
class TableRanker(TableEstimator):
    """What rankers add to the base class: each row's query, and metrics by query."""

    k: int = 10
    gain: str = "exponential"
    scoring: Any = "ndcg"

    # Neither method works without groups, so scikit-learn routes them there unasked.
    __metadata_request__fit = {"groups": True}
    __metadata_request__score = {"groups": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        checkpoint: StrPath | None = None,
        eval_groups: Any = None,
    ) -> Self:
        """Fit to relevance labels `y`, from 0 up. `groups` has each row's query id, in any order.

        `eval_groups` has those of the rows of `eval_set`. A query weighs the mean of its rows'
        `sample_weight`. The other arguments are those of the regressors.
        """
        if groups is None:
            raise ValueError("A ranker needs each row's query id: fit(X, y, groups=query).")
        if (eval_set is None) != (eval_groups is None):
            raise ValueError("eval_set and eval_groups, its rows' query ids, must be given together.")
        if eval_set is not None:
            eval_set = read_eval_set(eval_set)._replace(groups=eval_groups)
        return super().fit(X, y, sample_weight, groups, offset, eval_set, callbacks, checkpoint)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> float:
        """The mean NDCG@k of the queries in `groups` that have two rows or more and a label above 0."""
        if groups is None:
            raise ValueError(
                "score needs each row's query id: score(X, y, groups=query). For cross-validation, call "
                "sklearn.set_config(enable_metadata_routing=True) and pass params={'groups': query}."
            )
        if is_dask(X):
            raise ValueError("A ranker's score takes no Dask collections. Compute them first.")
        scores = self.predict(X, offset)
        task = self.task_
        assert isinstance(task, Ranking)
        size = len(scores)
        weight = check_weights(sample_weight, size)
        weight = np.ones(size) if weight is None else weight
        kept = np.flatnonzero(weight)
        labels = task.encode(read_target(y, size)[kept])
        queries = task.queries(labels, group_numbers("groups", groups, size, kept), weight[kept])
        if math.isnan(value := mean_metric("ndcg", queries, scores[kept])):
            raise ValueError(f"{_NO_QUERY}, so there is nothing to score.")
        return value

    @property
    def _task(self) -> Ranking:
        return Ranking(self.k, self.gain)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("scoring", self.scoring, list(RANKING_METRICS))

    def _scorer(self, training: TrainingRows, dataset: Dataset, schema: Schema) -> Scorer:
        return QueryScorer(self._task, self.scoring, dataset)

    def _check_queries(self, folds: Folds) -> None:
        """Raise if there is no order to learn, or none to stop on."""
        dataset = folds.dataset
        groups = dataset.loss_groups
        assert groups is not None
        rankable = (np.bincount(groups)[groups] > 1) & (dataset.y[0] > 0)
        found = np.array([rankable[: dataset.size].any(), rankable[folds.rows].any()])
        in_training, held_out = dataset.peers.reduce(found, np.logical_or)
        if not in_training:
            raise ValueError(
                f"{_NO_QUERY}, among {dataset.total:,} sample(s). "
                "groups must hold each row's query id, and y its relevance."
            )
        if self._stops_itself and not held_out:
            raise ValueError(
                "The fit needs a held-out query to stop on, with two rows or more and a label above 0. "
                "Give it more queries, or an eval_set that has one."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if not isinstance(self.task_, Ranking):
            raise ValueError("its task is not that of a ranker")


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingRanker(BaseGradientBoosting, TableRanker):
    """Gradient-boosted trees under LambdaRank for NDCG@k. Higher scores rank first.

    By default, held-out queries choose the number of rounds and the trees are then fitted to all rows. An
    integer `n_estimators` means that many rounds. docs/ranking.md describes the parameters of ranking.
    """

    l2_regularization: float = 1.0
    normalize: bool = True
    scoring: Any = "ndcg"

    def _task_spec(self) -> TaskSpec:
        return RankingSpec(self._task, LambdaRankLoss(self.k, self.gain, bool(self.normalize)))

    def _boost(self, folds: Folds, schema: Schema, task: Task, seed: int, control: FitControl) -> FitResult:
        self._check_queries(folds)
        return super()._boost(folds, schema, task, seed, control)


@dataclass(kw_only=True, repr=False, eq=False)
class StagewiseRanker(TableRanker):
    """A blend of LambdaRank trees with trees and a smoother fitted to the labels. Higher scores rank first.

    Held-out queries choose each member's rounds and weight. The parameters state the problem, not the
    method; docs/ranking.md describes those of ranking.
    """

    time_limit: float | None = None

    _reads_text = True

    def _task_spec(self) -> TaskSpec:
        return RankingSpec(self._task, WithinQueryError())

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int]:
        return blend_fold_counts(dataset)

    def _boost(self, folds: Folds, schema: Schema, task: Task, seed: int, control: FitControl) -> FitResult:
        self._check_queries(folds)
        member = LambdaRankMember(LambdaRankLoss(self.k, self.gain))
        return boost_blend(self, folds, schema, task, seed, control, [member])

    def compact(self, X: Any, n_estimators: int = 300, max_depth: int = 6) -> GradientBoostingRanker:
        """One small tree ensemble that imitates this model on rows like X, for serving.

        X needs neither labels nor queries; the training rows will do. Constraints carry over.
        """
        return GradientBoostingRanker.imitating(self, X, n_estimators, max_depth)
