"""A model with derived features of its own, as a component of another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.models.component import Component, Explainer, TreeGroup
from stagewise.models.explainer import ModelExplainer
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("submodel", "model first outputs")
@dataclass(frozen=True, eq=False)
class Submodel(Component):
    """Adds a `model` of the table's own features, with a base of zero, to some of another's `outputs`.

    They are consecutive, from `first` on.
    """

    model: Model
    first: int
    outputs: int

    takes_sparse = True

    @property
    def own_outputs(self) -> slice:
        return slice(self.first, self.first + self.model.outputs)

    def _table(self, X: Matrix) -> Matrix:
        return X if X.shape[1] == self.model.width else X[:, : self.model.width]

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        scores[self.own_outputs] += self.model.raw(self._table(X), threads)

    def scaled(self, factor: float) -> "Submodel":
        components = tuple(component.scaled(factor) for component in self.model.components)
        return replace(self, model=replace(self.model, components=components))

    def explainer(self, owners: Array, threads: int) -> Explainer:
        return _SubmodelExplainer(self, ModelExplainer(self.model, owners[: self.model.width], threads))

    def used_features(self) -> Array:
        return np.flatnonzero(self.model.used_features())

    def check(self, features: int, outputs: int) -> None:
        if type(self.first) is not int or not 0 <= self.first <= outputs - self.model.outputs:
            raise ValueError("a part of the model does not match its outputs")
        if self.outputs != outputs or self.model.width > features:
            raise ValueError("a part of the model does not match its shape")

    def pruned(self) -> "Submodel":
        return replace(self, model=self.model.pruned())

    def rounded(self) -> "Submodel":
        components = tuple(component.rounded() for component in self.model.components)
        return replace(self, model=replace(self.model, components=components))

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[object]:
        return self.model.add_by_round(self._table(X), scores[self.own_outputs])

    def tree_groups(self) -> list[TreeGroup]:
        return [
            group._replace(first_output=self.first + group.first_output) for group in self.model.tree_groups()
        ]


class _SubmodelExplainer:
    """The explainer of the inner model, with zeros for the other outputs."""

    def __init__(self, submodel: Submodel, inner: Explainer) -> None:
        self._width = submodel.model.width
        self._inner = inner
        self._placement = np.eye(submodel.outputs)[submodel.own_outputs]
        self.players = inner.players
        self.base = inner.base @ self._placement
        self.cost = inner.cost

    def values(self, X: Matrix, threads: int) -> Array:
        return np.einsum("rpk,kj->rpj", self._inner.values(X[:, : self._width], threads), self._placement)
