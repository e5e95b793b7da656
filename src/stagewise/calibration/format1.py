"""The intervals and sets of a model that was saved in format 1. No fit makes this record."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.calibration.noise import NoiseModel
from stagewise.calibration.ranks import allowed_misses
from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

# These fix what such a model gives, so they do not follow the constants of today's intervals.
_ROWS_FOR_SKEW = 1000
_MISSES_FOR_SKEW = 20
_DIVISIONS = 9


@record("calibration", "scores count noise positive")
@dataclass(frozen=True, eq=False)
class OrderStatistics:
    """Evenly spaced order statistics of `count` conformity scores, one row for each target.

    For a regressor they are residuals over their widths, and for a classifier the probabilities that were
    given to the true class.
    """

    scores: Array
    count: int
    noise: NoiseModel
    positive: bool
    """Whether the bounds stop at zero."""

    def __post_init__(self) -> None:
        expect(self.scores, "conformity scores", np.float64, None, None)
        if not (self.scores.size and type(self.count) is int and self.scores.shape[1] <= self.count < 2**40):
            raise ValueError("the conformity scores do not match their count")
        self.noise.check_targets(len(self.scores))

    def sets(self, probabilities: Array, coverage: float) -> Array:
        """A mask of the classes in each row's set, by one threshold for all classes."""
        least = self._ranked(self.scores, allowed_misses(self.count, coverage))[0, 0]
        return probabilities >= np.minimum(least, probabilities.max(axis=1, keepdims=True))

    def used_features(self) -> Array:
        return self.noise.used_features()

    def pruned(self) -> "OrderStatistics":
        return replace(self, noise=self.noise.pruned())

    def intervals(self, X: Matrix, centre: Array, coverage: float, threads: int) -> Array:
        """Bounds of shape (rows, 2, targets), for rows X with the predictions `centre`, (targets, rows)."""
        bounds = centre.T[:, None] + self.noise.widths(X, centre, threads).T[:, None] * self._ends(coverage).T
        return bounds.clip(min=0) if self.positive else bounds

    def _ends(self, coverage: float) -> Array:
        misses = allowed_misses(self.count, coverage)
        if self.count < _ROWS_FOR_SKEW or misses < _MISSES_FOR_SKEW:
            return self._ranked(np.sort(np.abs(self.scores), axis=1), self.count + 1 - misses) * [-1, 1]
        below = np.linspace(1, misses - 1, _DIVISIONS).round().astype(np.intp)
        low = self._ranked(self.scores, below)
        high = self._ranked(self.scores, self.count + 1 - (misses - below))
        shortest = np.arange(len(low)), np.argmin(high - low, axis=1)
        return np.column_stack([low[shortest], high[shortest]])

    def _ranked(self, scores: Array, rank: Array | int) -> Array:
        """The `rank`th smallest score, counted from 1, rounded outwards; infinite beyond the ends."""
        rank = np.atleast_1d(rank)
        position = (rank.clip(1, self.count) - 1) * (scores.shape[1] - 1) / max(1, self.count - 1)
        values = scores[:, np.where(2 * rank > self.count, np.ceil(position), position).astype(np.intp)]
        values[:, rank < 1] = -np.inf
        values[:, rank > self.count] = np.inf
        return values
