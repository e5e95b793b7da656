"""scikit-learn's fitted trees and linear models, as our own arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.systems import Members, Total
from stagewise.runtime.arrays import Array, expect, expect_within, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.vectors import peek
from stagewise.storage.registry import record

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

FEATURE, LEFT, RIGHT, MISSING = range(4)
_ROWS_AT_ONCE = 32  # enough independent descents to hide the wait for memory
_LINEAR_ELSEWHERE = ("LinearSVR", "LinearSVC", "LinearDiscriminantAnalysis")
_NOT_LINEAR = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor", "RANSACRegressor")


def is_tree(estimator: object) -> bool:
    """Whether this is one of scikit-learn's single trees."""
    return type(estimator).__module__.startswith("sklearn.tree.")


def is_linear(estimator: object) -> bool:
    """Whether this scikit-learn estimator is linear in its features."""
    module = type(estimator).__module__
    name = type(estimator).__name__
    if module.startswith("sklearn.linear_model."):
        return name not in _NOT_LINEAR
    return module.startswith("sklearn.") and name in _LINEAR_ELSEWHERE


@kernel
def _descend(nodes: Array, numbers: Array, roots: Array, X: Array, places: Array, out: Array) -> None:
    """Take some rows down a level at a time, so that they do not wait for each other's branches."""
    for first in range(0, len(X), len(places)):
        rows = min(len(places), len(X) - first)
        for t in range(len(roots)):
            for i in range(rows):
                places[i] = roots[t]
            moving = nodes[roots[t], FEATURE] >= 0
            while moving:
                moving = False
                for i in range(rows):
                    at = places[i]
                    feature = peek(nodes, 4 * at + FEATURE)
                    x = peek(X, (first + i) * X.shape[1] + max(feature, 0))
                    child = peek(nodes, 4 * at + LEFT + (x > peek(numbers, at)) + (MISSING - LEFT) * (x != x))
                    places[i] = at = at + (child - at) * (feature >= 0)
                    moving |= peek(nodes, 4 * at + FEATURE) >= 0
            for i in range(rows):
                out[t, first + i] = peek(numbers, places[i])


@record("sklearn_trees", "nodes numbers shares roots")
@dataclass(frozen=True, eq=False)
class SklearnTrees(Members):
    """A leaf's FEATURE is -1. `numbers` are thresholds, or leaves' values; `shares` are importances."""

    nodes: Array
    numbers: Array
    shares: Array
    roots: Array

    def __post_init__(self) -> None:
        expect(self.nodes, "nodes", np.int64, None, 4)
        size = len(self.nodes)
        expect(self.numbers, "thresholds", np.float64, size)
        expect(self.shares, "importances", np.float32, size)
        expect(self.roots, "roots", np.int64, None)
        expect_within(self.roots, "a root", 0, size)
        splits = np.flatnonzero(self.nodes[:, FEATURE] >= 0)
        children = self.nodes[splits, LEFT:]
        if ((children <= splits[:, None]) | (children >= size)).any():
            raise ValueError("a split is not valid")

    @staticmethod
    def part(model: "BaseEstimator", codes: Array | None) -> tuple[Array, Array, Array]:
        """One fitted tree's arrays. `codes` stand for the classes of a classifier."""
        tree = model.tree_
        left = tree.children_left
        right = tree.children_right
        leaf = tree.children_left < 0
        missing = np.where(tree.missing_go_to_left, left, right)
        if codes is None:
            values = tree.value[:, 0, 0]
        else:
            values = codes[model.classes_[tree.value[:, 0].argmax(axis=1)]]
        impurity = np.where(np.isfinite(tree.impurity), tree.impurity, 0) * tree.weighted_n_node_samples
        gains = np.where(leaf, 0, (impurity - impurity[left] - impurity[right]).clip(min=0))
        nodes = np.column_stack([np.where(leaf, -1, tree.feature), left, right, missing])
        return nodes, np.where(leaf, values, tree.threshold), (gains / (gains.sum() or 1)).astype(np.float32)

    @classmethod
    def of(cls, parts: Sequence[tuple[Array, Array, Array]]) -> "SklearnTrees":
        nodes, numbers, shares = map(np.concatenate, zip(*parts, strict=True))
        sizes = np.array([len(part[0]) for part in parts], np.int64)
        roots = np.cumsum(sizes) - sizes
        nodes[:, LEFT:] += roots.repeat(sizes)[:, None]
        return cls(nodes.astype(np.int64), numbers, shares, roots)

    def __len__(self) -> int:
        return len(self.roots)

    def check(self, width: int) -> None:
        expect_within(self.nodes[:, FEATURE], "a feature", -1, width)

    def view(self, X: Matrix) -> tuple[Array, Array]:
        """The nodes, and the rows. Of a sparse matrix only the columns in use are written out."""
        nodes = for_kernel(self.nodes)
        if is_sparse(X):
            features = nodes[:, FEATURE]
            nodes = nodes.copy()
            used = np.unique(features.clip(min=0))
            nodes[:, FEATURE] = np.where(features < 0, -1, np.searchsorted(used, features))
            X = X[:, used].toarray()
        with np.errstate(over="ignore"):  # scikit-learn's trees compare in single precision
            return nodes, for_kernel(X, np.float32)

    def values(self, view: tuple[Array, Array], which: slice) -> Array:
        nodes, X = view
        roots = self.roots[which].copy()
        out = np.empty((len(roots), len(X)))
        _descend(nodes, for_kernel(self.numbers), roots, X, np.empty(_ROWS_AT_ONCE, np.int64), out)
        return out

    def importances(self, credit: Array, width: int) -> Array:
        shares = self.shares * credit.repeat(np.diff(self.roots, append=len(self.nodes)))
        return np.bincount(self.nodes[:, FEATURE].clip(min=0), shares, width)


@record("linear_models", "slopes intercepts codes")
@dataclass(frozen=True, eq=False)
class LinearModels(Members):
    """Shape (models, outputs, features). With `codes`, each output is a class, and the largest wins."""

    slopes: Array
    intercepts: Array
    codes: Array | None

    def __post_init__(self) -> None:
        expect(self.slopes, "slopes", np.float64, None, 1 if self.codes is None else len(self.codes), None)
        expect(self.intercepts, "intercepts", np.float64, *self.slopes.shape[:2])
        if self.codes is not None:
            expect(self.codes, "classes", np.float64, None)

    @staticmethod
    def part(model: "BaseEstimator", codes: Array | None) -> tuple[Array, Array]:
        if codes is None:
            return np.reshape(model.coef_, (1, -1)), np.reshape(model.intercept_, 1)
        own = np.atleast_2d(model.coef_)
        slopes = np.zeros((len(codes), own.shape[1]))
        intercepts = np.full(len(codes), -np.inf)
        intercepts[model.classes_] = 0
        scored = model.classes_[-len(own) :]  # of two classes, only the second has a score
        slopes[scored] = own
        intercepts[scored] = model.intercept_
        return slopes, intercepts

    @classmethod
    def of(cls, parts: Sequence[tuple[Array, Array]], codes: Array | None) -> "LinearModels":
        slopes, intercepts = (np.array(part, np.float64) for part in zip(*parts, strict=True))
        return cls(slopes, intercepts, codes)

    def __len__(self) -> int:
        return len(self.slopes)

    def check(self, width: int) -> None:
        if self.slopes.shape[2] != width:
            raise ValueError("the linear models do not match the columns")

    def values(self, view: Matrix, which: slice) -> Array:
        slopes = self.slopes[which]
        scores = (slopes.reshape(-1, slopes.shape[2]) @ view.T).reshape(*slopes.shape[:2], view.shape[0])
        scores += self.intercepts[which, :, None]
        return scores[:, 0] if self.codes is None else self.codes[scores.argmax(axis=1)]

    def weighted(self, sizes: Array) -> Total:
        if self.codes is not None:
            return super().weighted(sizes)
        slopes = sizes @ self.slopes[:, 0]
        intercept = sizes @ self.intercepts[:, 0]
        return lambda X, threads: X @ slopes + intercept
