"""Trees as a component of a model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.packing import BYTE_STEPS, TWO_BYTE_STEPS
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

    def rounded(self) -> "TreeComponent":
        # Vector leaves are most of a file, and their many small errors cancel.
        steps = BYTE_STEPS if self.forest.has_vector_leaves else TWO_BYTE_STEPS
        return TreeComponent(self.forest.rounded(steps))

    def merged(self, other: Component) -> Component | None:
        if not isinstance(other, TreeComponent) or other.forest.binner is not self.forest.binner:
            return None
        forests = [self.forest, other.forest]
        if len({forest.has_vector_leaves for forest in forests if forest.tree_count}) > 1:
            return None  # joining would repeat each vector tree's splits for every output
        return TreeComponent(Forest.join(forests))

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[int]:
        return self.forest.add_by_round(X, scores)

    def tree_groups(self) -> list[TreeGroup]:
        return [TreeGroup(self.forest)]
