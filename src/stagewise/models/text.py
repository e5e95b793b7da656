"""A weighted sum of the scores of text columns, as a component of a model."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.matrices import (
    Matrix,
    require_dense,
)
from stagewise.models.component import Component, Explainer
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record


@record("text_sum", "features centres slopes intercepts")
@dataclass(frozen=True, eq=False)
class TextSum(Component):
    """Adds the `intercepts` and, for each text column, its slope times its scores less their `centres`.

    `features` and `centres` have shape (columns, outputs).
    """

    features: Array
    centres: Array
    slopes: Array
    intercepts: Array

    def __post_init__(self) -> None:
        expect(self.features, "features", np.int64, None, None)
        expect(self.centres, "centres", np.float64, *self.features.shape)
        expect(self.slopes, "slopes", np.float64, len(self.features))
        expect(self.intercepts, "intercepts", np.float64, self.features.shape[1])

    def of_scores(self, scores: Array) -> Array:
        """The values, shape (outputs, rows), for scores of shape (columns, outputs, rows)."""
        return np.tensordot(self.slopes, scores - self.centres[:, :, None], 1) + self.intercepts[:, None]

    def terms(self, X: Matrix) -> Array:
        """What each column adds, shape (rows, columns, outputs)."""
        return (require_dense(X)[:, self.features] - self.centres) * self.slopes[:, None]

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        scores += (self.terms(X).sum(axis=1) + self.intercepts).T

    def scaled(self, factor: float) -> "TextSum":
        return replace(self, slopes=self.slopes * factor, intercepts=self.intercepts * factor)

    def explainer(self, owners: Array, threads: int) -> Explainer:
        return _TextExplainer(self, owners)

    def used_features(self) -> Array:
        return self.features[self.slopes != 0].reshape(-1)

    def check(self, features: int, outputs: int) -> None:
        expect_within(self.features, "a feature", 0, features)
        expect(self.intercepts, "intercepts", np.float64, outputs)


class _TextExplainer:
    """In a sum, a column's Shapley value is its own term."""

    def __init__(self, component: TextSum, owners: Array) -> None:
        self._component = component
        self.players = owners[component.features[:, 0]]
        self.base = component.intercepts
        self.cost = component.features.size

    def values(self, X: Matrix, threads: int) -> Array:
        return self._component.terms(X)
