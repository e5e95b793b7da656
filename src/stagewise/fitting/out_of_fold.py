"""What a fit keeps of its out-of-fold scores: the scores themselves in memory, and summaries for its file."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.results import FitResult
from stagewise.fitting.rows import TrainingRows
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.hashing import uniforms
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record
from stagewise.tasks.base import Task
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.metrics import Predicted

MOST_GATHERED_SCORES = 1_000_000
"""Bounds what travels on a cluster, and the time to sort scores for their summaries."""
_LEAST_SAMPLE = 10_000  # rows, however many outputs each has
_SEED = 5  # any value that the other samples of rows do not use


@record("row_scores", "size rows scores")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores, shape (outputs, len(rows)), for those of a table's `size` rows that were ever held out."""

    size: int
    rows: Array
    scores: Array

    def __post_init__(self) -> None:
        expect(self.rows, "held-out rows", np.int64, None)
        expect(self.scores, "held-out scores", np.float64, None, len(self.rows))
        expect_within(self.rows, "held-out rows", 0, min(self.size, 2**40))

    def in_row_order(self) -> Array:
        """The scores of all rows; NaN for those that were never held out."""
        scores = np.full((len(self.scores), self.size), np.nan)
        scores[:, self.rows] = self.scores
        return scores


def gather_held_out(result: FitResult, training: TrainingRows) -> tuple[HeldOut | None, tuple[str, ...]]:
    """The out-of-fold scores by the user's row numbers; or None, with a note if they are too many."""
    if not result.folds.holds_training_rows:
        return None, ()
    rows, scores = result.folds.mean_by_row(result.scores)
    count = training.peers.reduce(np.array([scores.size]))[0]
    if training.peers.count > 1 and count > MOST_GATHERED_SCORES:
        return None, (
            f"oof_prediction_ is left out: its {count:,} scores stay on the workers, "
            f"since at most {MOST_GATHERED_SCORES:,} may travel.",
        )
    parts = training.peers.gather((training.keep(training.given.numbers)[rows], scores))
    numbers, values = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    order = np.argsort(numbers)
    return HeldOut(training.given.total, numbers[order].astype(np.int64), values[:, order]), ()


def evaluate_out_of_fold(task: Task, result: FitResult, weight: Array) -> Evaluation | None:
    """Summarise the held-out training rows of all workers, or a sample; None if they are too few.

    `weight` is that of each row here, as `Task.weigh` gave it.
    """
    if not result.folds.holds_training_rows:
        return None
    held_out = held_out_predictions(task, result, weight)
    return task.evaluate(held_out) if len(held_out.values) >= MIN_ROWS else None


def held_out_predictions(task: Task, result: FitResult, weight: Array) -> Predicted:
    """The held-out rows of all workers, or a sample, with the user's weights. There must be some."""
    dataset = result.folds.dataset
    rows, scores = result.folds.mean_by_row(result.scores)
    chosen = _sample(dataset, rows, max(_LEAST_SAMPLE, MOST_GATHERED_SCORES // len(scores)))
    rows = rows[chosen]
    order = np.argsort(np.concatenate(dataset.peers.gather(dataset.keys[rows])), kind="stable")

    def gathered(values: Array) -> Array:
        return np.concatenate(dataset.peers.gather(values), axis=-1).take(order, axis=-1)

    y = gathered(dataset.y[:, rows]).astype(np.float64)
    weight = task.unweigh(y, gathered(weight[rows]))
    return Predicted(
        y,
        task.value_columns(gathered(scores[:, chosen])),
        None if np.allclose(weight, weight[0], rtol=1e-12, atol=0) else weight,
        None if dataset.offset is None else gathered(dataset.offset[:, rows]),
        None if dataset.loss_groups is None else gathered(dataset.loss_groups[rows]),
    )


def _sample(dataset: Dataset, rows: Array, size: int) -> Array | slice:
    """About `size` of these rows, in whole groups if the loss couples those."""
    total = dataset.peers.reduce(np.array([len(rows)]))[0]
    if total <= size:
        return slice(None)
    units = dataset.keys if dataset.loss_groups is None else dataset.loss_groups
    return uniforms(_SEED, units[rows]) < size / total
