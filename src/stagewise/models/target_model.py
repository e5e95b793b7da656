"""The model of one target, as a component of a model of several."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.models.component import Component, Explainer, TreeGroup
from stagewise.models.explainer import ModelExplainer
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("target_model", "model output outputs")
@dataclass(frozen=True, eq=False)
class TargetModel(Component):
    """Adds a `model` with derived features of its own, and a base of zero, to one of the `outputs`."""

    model: Model
    output: int
    outputs: int

    takes_sparse = True

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        scores[self.output] += self.model.raw(X, threads)[0]

    def scaled(self, factor: float) -> "TargetModel":
        components = tuple(component.scaled(factor) for component in self.model.components)
        return replace(self, model=replace(self.model, components=components))

    def explainer(self, owners: Array, threads: int) -> Explainer:
        return _OneOutputExplainer(ModelExplainer(self.model, owners, threads), self.output, self.outputs)

    def used_features(self) -> Array:
        return np.flatnonzero(self.model.used_features())

    def check(self, features: int, outputs: int) -> None:
        shapes = (self.model.width, self.model.outputs, self.outputs)
        if shapes != (features, 1, outputs) or type(self.output) is not int or not 0 <= self.output < outputs:
            raise ValueError("the model of one target does not match the others")

    def pruned(self) -> "TargetModel":
        return replace(self, model=self.model.pruned())

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[object]:
        return self.model.add_by_round(X, scores[self.output : self.output + 1])

    def tree_groups(self) -> list[TreeGroup]:
        return [group._replace(first_output=self.output) for group in self.model.tree_groups()]


class _OneOutputExplainer:
    """An explainer of one output, with zeros for the others."""

    def __init__(self, explainer: Explainer, output: int, outputs: int) -> None:
        self._explainer = explainer
        self._indicator = np.arange(outputs) == output
        self.players = explainer.players
        self.base = explainer.base * self._indicator
        self.cost = explainer.cost

    def values(self, X: Matrix, threads: int) -> Array:
        return self._explainer.values(X, threads) * self._indicator
