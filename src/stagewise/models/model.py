"""A fitted model of a table: a constant and a list of components, added on the link scale."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from stagewise.learners.matrices import (
    Matrix,
    densified,
)
from stagewise.learners.trees.forest import Forest
from stagewise.models.component import Component, TreeGroup
from stagewise.models.derived import DerivedFeatures
from stagewise.models.floor import ProbabilityFloor
from stagewise.models.trees import TreeComponent
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.records import Cached
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.storage.registry import record

# A chunk's derived features and kernel values then stay in the cache.
_CHUNK_ROWS = 4096
_CHUNK_CELLS = 2**21
_FEW_ROWS = 16  # limiting BLAS would take longer than predicting these
_ROWS_FOR_TWO_CHUNKS = 512  # from here a second thread pays


@record("model", "width base components derived floor")
@dataclass(frozen=True, eq=False)
class Model(Cached):
    """The `components` see the table's `width` features, followed by the `derived` ones."""

    width: int
    base: Array
    components: tuple[Component, ...]
    derived: DerivedFeatures | None = None
    floor: ProbabilityFloor | None = None

    def __post_init__(self) -> None:
        expect(self.base, "the base scores", np.float64, None)
        if not (
            type(self.width) is int and len(self.base) and isinstance(self.floor, ProbabilityFloor | None)
        ):
            raise ValueError("the model is not valid")
        if self.derived is not None and self.derived.width != self.width:
            raise ValueError("the derived features do not match the table")
        for component in self.components:
            component.check(self.feature_count, self.outputs)
            expect_within(component.used_features(), "a feature", 0, self.feature_count)

    @property
    def outputs(self) -> int:
        return len(self.base)

    @property
    def feature_count(self) -> int:
        """How many features the components see."""
        return self.width + (len(self.derived.parents) if self.derived else 0)

    @cached_property
    def _takes_sparse(self) -> bool:
        return self.derived is None and all(component.takes_sparse for component in self.components)

    def features(self, X: Matrix) -> Matrix:
        """What the components see. A sparse matrix stays sparse only if all of them take one."""
        if self._takes_sparse:
            return X
        X = densified(X)
        return X if self.derived is None else self.derived.extend(X)

    def raw(self, X: Matrix, threads: int = 1) -> Array:
        """Scores of shape (outputs, rows) for a float matrix, dense or CSR."""
        rows = X.shape[0]
        if self._takes_sparse or rows <= _FEW_ROWS:
            return self._raw(X, threads)
        # The chunks do not depend on the threads, since BLAS rounds by shape.
        chunks = max(-(-rows // _CHUNK_ROWS), rows * X.shape[1] // _CHUNK_CELLS)
        if rows >= _ROWS_FOR_TWO_CHUNKS:
            chunks += chunks % 2
        with serial_blas():
            parts = parallel_map(lambda span: self._raw(X[slice(*span)], 1), ranges(rows, chunks), threads)
        return np.hstack(parts)

    def _raw(self, X: Matrix, threads: int) -> Array:
        features = self.features(X)
        scores = self._base_scores(X.shape[0])
        for component in self.components:
            component.add_to(features, scores, threads)
        return self.floored(scores)

    def _base_scores(self, rows: int) -> Array:
        scores = np.empty((self.outputs, rows))
        scores.T[:] = self.base
        return scores

    def floored(self, scores: Array) -> Array:
        """The sum of the base and the components, as the model gives it out."""
        return scores if self.floor is None else self.floor(scores, self.base)

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[object]:
        """Add the components to `scores`, yielding after each round. Those without rounds are added now."""
        features = self.features(X)
        return zip_longest(*[component.add_by_round(features, scores) for component in self.components])

    def staged_raw(self, X: Matrix) -> Iterator[Array]:
        """The scores after each round of trees, or once if there are none."""
        scores = self._base_scores(X.shape[0])
        rounds = self.add_by_round(X, scores)
        next(rounds, None)
        yield self.floored(scores.copy())
        for _ in rounds:
            yield self.floored(scores.copy())

    def tree_groups(self) -> list[TreeGroup]:
        """All of the model's trees, in order."""
        groups = [group for component in self.components for group in component.tree_groups()]
        return [group._replace(derived=group.derived or self.derived) for group in groups]

    @property
    def forest(self) -> Forest:
        """The trees of a model that has just one group of them."""
        (group,) = self.tree_groups()
        return group.forest

    def apply(self, X: Matrix) -> Array:
        """Each row's leaf in each tree, shape (rows, trees)."""
        leaves = [np.empty((X.shape[0], 0), np.int32)]
        for forest, derived, _ in self.tree_groups():
            leaves.append(forest.apply(X if derived is None else derived.extend(densified(X))))
        return leaves[1] if len(leaves) == 2 else np.hstack(leaves)

    @cached_property
    def shortcut(self) -> tuple[tuple[int, int], Array, Array] | None:
        """For plain trees on numbers: the shape of one row, the base and the nodes for `predict_rows`."""
        if self.derived or self.floor or [type(one) for one in self.components] != [TreeComponent]:
            return None
        walk = self.forest.row_layout
        return None if walk is None else ((1, self.width), self.base[:, None].copy(), walk.nodes)

    def used_features(self) -> Array:
        """A mask of the table's features that the predictions depend on."""
        read = self._read_features()
        return read if self.derived is None else self.derived.credit(read) > 0

    def _read_features(self) -> Array:
        read = np.zeros(self.feature_count, bool)
        for component in self.components:
            read[component.used_features()] = True
        return read

    def pruned(self) -> "Model":
        """The same predictions, without bin edges, statistics and scales that they do not depend on."""
        components = tuple(component.pruned() for component in self.components)
        derived = None if self.derived is None else self.derived.pruned(self._read_features())
        return replace(self, components=components, derived=derived)


def merged(components: Iterable[Component]) -> tuple[Component, ...]:
    """The same sum in as few components as their `merged` allows."""
    kept: list[Component] = []
    for component in components:
        for place, earlier in enumerate(kept):
            if (both := earlier.merged(component)) is not None:
                kept[place] = both
                break
        else:
            kept.append(component)
    return tuple(kept)
