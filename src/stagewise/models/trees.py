"""Trees as a component of a model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.rebinning import used_features, without_unused_bins
from stagewise.models.component import Component, Explainer, TreeGroup
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("tree_component", "forest")
@dataclass(frozen=True, eq=False)
class TreeComponent(Component):
    forest: Forest

    takes_sparse = True

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        self.forest.add_to(X, scores, threads)

    def scaled(self, factor: float) -> "TreeComponent":
        return TreeComponent(self.forest.scaled(factor))

    def explainer(self, owners: Array, threads: int) -> Explainer:
        from stagewise.learners.trees.shapley import TreeGame

        return TreeGame(self.forest, owners)

    def used_features(self) -> Array:
        return np.flatnonzero(used_features(self.forest))

    def check(self, features: int, outputs: int) -> None:
        if (self.forest.feature_count, self.forest.output_count) != (features, outputs):
            raise ValueError("the trees do not match the model's features and outputs")

    def pruned(self) -> "TreeComponent":
        return TreeComponent(without_unused_bins(self.forest))

    def merged(self, other: Component) -> Component | None:
        if isinstance(other, TreeComponent) and other.forest.binner is self.forest.binner:
            return TreeComponent(Forest.join([self.forest, other.forest]))
        return None

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[int]:
        return self.forest.add_by_round(X, scores)

    def tree_groups(self) -> list[TreeGroup]:
        return [TreeGroup(self.forest)]
