"""Conformal sets for a classifier, calibrated for each class apart."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.calibration.ranks import RankSummary, allowed_misses, summarize_ranks
from stagewise.losses.links import class_probabilities
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record

_MOST_ROWS = 200_000  # so that a class of one row in a thousand still has 200
_ROUNDING = 1e-9  # a model with no signal gives all rows one probability, and that tie must count as a hit


@record("set_calibration", "classes")
@dataclass(frozen=True, eq=False)
class SetCalibration:
    """For each class, a summary of the log probability that its own held-out rows gave to it."""

    classes: tuple[RankSummary, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(summary, RankSummary) for summary in self.classes):
            raise ValueError("the conformity scores are not summaries")

    def used_features(self) -> Array:
        return np.empty(0, np.int64)

    def pruned(self) -> "SetCalibration":
        return self

    def sets(self, probabilities: Array, coverage: float) -> Array:
        """A mask of the classes in each row's set. One with too few rows for the coverage is in every set."""
        least = np.array([summary.lower(allowed_misses(summary.count, coverage)) for summary in self.classes])
        likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return likeliest | (_log(probabilities) >= least - _ROUNDING)


def _log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))


def calibrate_sets(dataset: Dataset, rows: Array, scores: Array) -> SetCalibration:
    """Fit sets to the out-of-fold `scores` of `rows`, for a single column of labels."""
    table = RowNumbers(dataset.keys[rows], dataset.peers)
    chosen = table.sample(_MOST_ROWS, seed=2)
    labels = table.gather(dataset.y[0, rows], chosen)
    probabilities = class_probabilities(table.gather(scores.T, chosen).T)
    own = (column[labels == label] for label, column in enumerate(probabilities.T))
    return SetCalibration(tuple(summarize_ranks(_log(values)) for values in own))
