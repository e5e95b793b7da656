"""A trend for the rows that are later than the training period."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.matrices import (
    Matrix,
    require_dense,
)
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.rebinning import used_features, without_unused_bins
from stagewise.models.component import Component, Explainer
from stagewise.models.period import Period
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record


@record("trend", "period lines reach loadings")
@dataclass(frozen=True, eq=False)
class Trend(Component):
    """Zero inside the `period`. Past it, each row gets a line through time, which turns flat at `reach`.

    The two outputs of `lines`, trees on the table's own features, are that line's value at the end of the
    period and its slope. Time is in lengths of the period. Each score gets the line times its `loadings`.
    """

    period: Period
    lines: Forest
    reach: float
    loadings: Array

    def __post_init__(self) -> None:
        expect(self.loadings, "the loadings of the trend", np.float64, None)
        if not (isinstance(self.period, Period) and self.lines.output_count == 2 and self.reach >= 0):
            raise ValueError("the trend is not valid")

    def later_rows(self, X: Array) -> tuple[Array, Array, Array]:
        """The positions of the rows past the period, what `lines` see of them, and its outputs' factors."""
        distances = self.period.distances(X)
        later = np.flatnonzero(distances)
        factors = np.array([np.ones(len(later)), np.minimum(distances[later], self.reach)])
        return later, np.ascontiguousarray(X[later, : self.lines.feature_count]), factors

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        later, features, factors = self.later_rows(require_dense(X))
        if len(later):
            coefficients = np.zeros(factors.shape)
            self.lines.add_to(features, coefficients, threads)
            scores[:, later] += self.loadings[:, None] * (coefficients * factors).sum(axis=0)

    def scaled(self, factor: float) -> "Trend":
        return replace(self, loadings=self.loadings * factor)

    def explainer(self, owners: Array, threads: int) -> Explainer:
        return _TrendGame(self, owners)

    def used_features(self) -> Array:
        return np.union1d(np.flatnonzero(used_features(self.lines)), [self.period.feature])

    def check(self, features: int, outputs: int) -> None:
        if self.lines.feature_count > features or len(self.loadings) != outputs:
            raise ValueError("the trend does not match the model's features and outputs")

    def pruned(self) -> "Trend":
        return replace(self, lines=without_unused_bins(self.lines))


class _TrendGame:
    """A trend is zero unless the time is known, since no training row has any.

    So the time gets the mean line, and shares evenly with each other column what that one adds to it.
    """

    def __init__(self, trend: Trend, owners: Array) -> None:
        from stagewise.learners.trees.shapley import TreeGame

        self._trend = trend
        self._lines = TreeGame(trend.lines, owners)
        self.players = np.union1d(self._lines.players, [owners[trend.period.feature]])
        self._time = np.searchsorted(self.players, owners[trend.period.feature])
        self.base = np.zeros(len(trend.loadings))
        self.cost = self._lines.cost

    def values(self, X: Matrix, threads: int) -> Array:
        values = np.zeros((X.shape[0], len(self.players)))
        later, features, factors = self._trend.later_rows(require_dense(X))
        if len(later):
            halves = np.einsum("rpo,or->rp", self._lines.values(features, threads), factors) / 2
            values[np.ix_(later, np.searchsorted(self.players, self._lines.players))] = halves
            values[later, self._time] += self._lines.base @ factors + halves.sum(axis=1)
        return values[:, :, None] * self._trend.loadings
