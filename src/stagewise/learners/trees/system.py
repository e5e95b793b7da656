"""The tree engine as a base system."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.systems import Fit, Members, System, Total, class_codes, class_totals
from stagewise.learners.trees.binning import Binner
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.edges import find_edges
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.learner import Shard
from stagewise.learners.trees.setup import TreeSettings, make_learners
from stagewise.learners.trees.tree import LANE, VALUE, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.threads import ranges, thread_pool
from stagewise.storage.registry import record

EXACT_VALUES = 5000  # with more distinct values, scanning a bin for each would outweigh filling them
_MOST_EXACT_EDGES = 2**21  # bounds the memory of one histogram
_CROWDED_EDGES = 100  # with fewer edges, a feature's values did not have to share bins
_CELLS_PER_SHARD = 600_000  # threads start anew for each tree
_CODINGS = 3  # random codings of the classes that are tried, at the cost of a tree each
_STUMP_CODINGS = 2  # a single split has fewer ways to go wrong


def with_midpoints(binner: Binner, X: Array) -> Binner:
    """Give each feature of a dense matrix every midpoint as an edge, unless it has too many values."""
    edges = [binner.edges_of(feature) for feature in range(X.shape[1])]
    crowded = [at for at, own in enumerate(edges) if len(own) >= _CROWDED_EDGES]
    for feature in crowded:
        if len(np.unique(X[: EXACT_VALUES * 3 // 2, feature])) <= EXACT_VALUES + 1:  # one may be NaN
            if len(values := np.unique(X[:, feature])) <= EXACT_VALUES + 1:
                edges[feature] = find_edges(values, None, len(values))
    starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
    if starts[-1] > _MOST_EXACT_EDGES:
        return binner
    return replace(binner, edges=np.concatenate(edges), edge_starts=starts)


@record("tree_set", "forest")
@dataclass(frozen=True, eq=False)
class Trees(Members):
    forest: Forest

    def __len__(self) -> int:
        return len(self.forest.outputs)

    def check(self, width: int) -> None:
        forest = self.forest
        if not isinstance(forest, Forest) or (forest.feature_count, forest.output_count) != (width, 1):
            raise ValueError("the trees do not match the columns")
        if not np.array_equal(forest.rounds, np.arange(len(self))):
            raise ValueError("a round must have one tree")

    def values(self, view: Any, which: slice) -> Array:
        forest = self.forest
        firsts = forest.starts[:-1] + np.arange(len(self))
        return forest.values.take(np.add(forest.apply(view).T[which], firsts[which, None], order="C"))

    def each(self, X: Matrix) -> Iterator[Array]:
        scores = np.zeros((1, X.shape[0]))
        for _ in self.forest.add_by_round(X, scores):
            yield scores[0].copy()
            scores.fill(0)

    def weighted(self, sizes: Array) -> Total:
        forest = replace(
            self.forest, values=self.forest.values * sizes.repeat(np.diff(self.forest.starts) + 1)
        )

        def total(X: Matrix, threads: int) -> Array:
            scores = np.zeros((1, X.shape[0]))
            forest.add_to(X, scores, threads)
            return scores[0]

        return total

    def importances(self, credit: Array, width: int) -> Array:
        forest = self.forest
        tree = np.arange(len(self)).repeat(np.diff(forest.starts))
        shares = forest.gains / np.maximum(np.bincount(tree, forest.gains)[tree], np.finfo(float).tiny)
        return np.bincount(forest.splits[:, LANE], shares * credit[tree], width)


class TreeSystem(System):
    """Regression trees or, given a number of `classes`, trees whose leaves vote."""

    def __init__(self, X: Matrix, layout: Layout, settings: TreeSettings, classes: int) -> None:
        self._X = X
        self._layout = layout
        self._classes = classes
        self._settings = replace(settings, by_error=settings.by_error and classes == 2)
        self._bins: dict[int, Any] = {}

    def fitter(self, weight: Array, fixed: bool, threads: int) -> Fit:
        X = self._X
        layout = self._layout
        cells = 4 * X.nnz if is_sparse(X) else X.shape[0] * (X.shape[1] + 8)
        spans = ranges(X.shape[0], max(1, min(threads, cells // _CELLS_PER_SHARD, X.shape[0])))
        if len(spans) not in self._bins:
            self._bins = {len(spans): layout.bin_rows(X, spans)}
        grower = _Grower(layout, self._bins[len(spans)], spans, self._settings, weight, fixed)
        if self._classes > 2:
            return lambda target, weight, seed: grower.classify(target, weight, seed, self._classes)
        return grower.vote if self._classes else grower.regress

    def collect(self, models: Sequence[Tree]) -> Trees:
        return Trees(Forest.of(self._layout, [([tree], 1.0) for tree in models], 1))


class _Grower:
    """The learners of one run's shards, which look like a single learner from outside."""

    def __init__(
        self,
        layout: Layout,
        bins: Sequence[Any],
        spans: list[tuple[int, int]],
        settings: TreeSettings,
        weight: Array,
        fixed: bool,
    ) -> None:
        self._spans = [slice(*span) for span in spans]
        self._fixed = fixed
        self._codings = _STUMP_CODINGS if settings.max_depth == 1 else _CODINGS
        active = weight > 0
        numbers = np.arange(len(weight), dtype=np.uint32)
        plain = not fixed or (weight == active).all()
        shards = [
            Shard(part, numbers[span], active[span], None if plain else weight[span])
            for part, span in zip(bins, self._spans, strict=True)
        ]
        self._learners = make_learners(layout, shards, settings, 1, fixed or settings.by_error)
        self._gradient = np.empty(len(weight))
        self._values = np.empty(len(weight))

    def regress(self, target: Array, weight: Array, seed: int) -> tuple[Tree, Array]:
        """Grow a regression tree, and return it with its value for each row."""
        if not self._fixed:
            for learner, span in zip(self._learners, self._spans, strict=True):
                learner.fit_only(weight[span] > 0)
        tree = self._grow(target, weight)
        tree.leaves[:, VALUE] *= -1  # the engine steps against what it is given
        return tree, self._evaluate(tree)

    def vote(self, target: Array, weight: Array, seed: int) -> tuple[Tree, Array]:
        """Grow a tree whose leaves vote +1 or -1. Least squares on signs is Gini's criterion."""
        tree = self._grow(target, weight)
        tree.leaves[:, VALUE] = np.where(tree.leaves[:, VALUE] < 0, 1.0, -1.0)
        return tree, self._evaluate(tree)

    def classify(self, target: Array, weight: Array, seed: int, classes: int) -> tuple[Tree, Array]:
        """Grow a tree whose leaves vote for one of several classes.

        The engine splits on one number a row, so each class is coded as a number. Over random codes, a
        split's expected gain is its Gini gain. The best of a few trees is kept.
        """
        labels = target.astype(np.intp)
        found = []
        for code in uniforms(seed, np.arange(self._codings * classes)).reshape(-1, classes) - 0.5:
            tree = self._grow(code.take(labels), weight)
            leaves = np.concatenate([learner.leaves() for learner in self._learners])
            totals = class_totals(leaves, len(tree.leaves), target, weight, classes)
            tree.leaves[:, VALUE] = class_codes(classes)[totals.argmax(axis=1)]
            found.append((totals.max(axis=1).sum(), tree, leaves))
        _, tree, leaves = max(found, key=lambda one: one[0])
        return tree, tree.leaves[:, VALUE].take(leaves)

    def _grow(self, target: Array, weight: Array) -> Tree:
        """Grow one tree on all shards, with a thread for each."""

        def grow(rank: int) -> Tree:
            span = self._spans[rank]
            if self._fixed:
                return self._learners[rank].grow(target[span], weight[span])
            gradient = np.multiply(target[span], weight[span], out=self._gradient[span])
            return self._learners[rank].grow(gradient, weight[span])

        if len(self._learners) == 1:
            return grow(0)
        with thread_pool(len(self._learners) - 1) as pool:
            try:
                for rank in range(1, len(self._learners)):
                    pool.submit(grow, rank)
                return grow(0)
            except BaseException:
                self._learners[0].abandon()
                raise

    def _evaluate(self, tree: Tree) -> Array:
        """Each row's value in the tree that was grown last."""
        self._values.fill(0)
        for learner, span in zip(self._learners, self._spans, strict=True):
            learner.add([tree], 1.0, self._values[None, span])
        return self._values
