"""A fitted model of a table: a constant, trees and perhaps a kernel smoother, added on the link scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stagewise.boosting.derived import Derived
from stagewise.boosting.smoothing import Smoother
from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.forest import Forest
from stagewise.losses.links import INVERSE
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.records import Cached
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.storage.registry import record

_CHUNK_ROWS, _CHUNK_CELLS = 4096, 2**21


@record("model", "link base forest derived smoother floor")
@dataclass(frozen=True, eq=False)
class TableModel(Cached):
    """`forest` and `smoother` see the table's features followed by the `derived` ones.

    A classifier's probabilities are mixed with those of the base scores, at a weight of `floor`.
    """

    link: str
    base: Array
    forest: Forest
    derived: Derived | None = None
    smoother: Smoother | None = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        expect(self.base, "the base scores", np.float64, self.forest.output_count)
        if self.link not in INVERSE:
            raise ValueError("the link is unknown")
        if not (self.floor == 0 or (0 < self.floor < 1 and self.link in ("logit", "softmax"))):
            raise ValueError("the floor of the probabilities is not valid")
        if self.derived and self.derived.width + len(self.derived.parents) != self.forest.feature_count:
            raise ValueError("the trees do not match the derived features")
        if self.smoother is not None:
            expect_within(self.smoother.embedding.features, "a feature", 0, self.forest.feature_count)
            expect(self.smoother.bounds, "the smoother", np.float64, len(self.base), 2)

    @property
    def width(self) -> int:
        """How many features the table has."""
        return self.forest.feature_count if self.derived is None else self.derived.width

    def features(self, X: Matrix) -> Matrix:
        """What the trees and the smoother see. Only a model of plain trees leaves a sparse matrix sparse."""
        if self.derived is None and self.smoother is None:
            return X
        X = X if isinstance(X, np.ndarray) else X.toarray()
        return X if self.derived is None else self.derived.extend(X)

    @cached_property
    def shortcut(self) -> tuple[tuple[int, int], Array, Array] | None:
        """For plain trees on numbers: the shape of one row, the base scores and the nodes to `walk`."""
        if (
            self.derived is not None
            or self.smoother is not None
            or self.floor
            or self.forest.row_layout is None
        ):
            return None
        return (1, self.width), self.base[:, None].copy(), self.forest.row_layout.nodes

    def raw(self, X: Matrix, threads: int = 1) -> Array:
        """Scores of shape (outputs, rows) for a float matrix, dense or CSR."""
        rows = X.shape[0]
        if (self.derived is None and self.smoother is None) or rows <= 16:
            return self._raw(X, threads)
        parts = max(-(-rows // _CHUNK_ROWS), rows * X.shape[1] // _CHUNK_CELLS)
        spans = ranges(
            rows, parts + parts % 2 if rows >= 512 else parts
        )  # not by threads: BLAS rounds by shape
        with serial_blas():
            return np.hstack(parallel_map(lambda span: self._raw(X[slice(*span)], 1), spans, threads))

    def _raw(self, X: Matrix, threads: int) -> Array:
        features, scores = self._begin(X)
        self.forest.add_to(features, scores, threads)
        return self.floored(scores)

    def floored(self, scores: Array) -> Array:
        """The scores of the probabilities once they are mixed with the base's."""
        if not self.floor:
            return scores
        if self.link == "logit":
            pairs = self._mixed(
                np.array([scores, np.zeros_like(scores)]), np.array([self.base, 0 * self.base])
            )
            return pairs[0] - pairs[1]
        return self._mixed(scores, self.base)

    def _mixed(self, scores: Array, base: Array) -> Array:
        """Mix along the first axis, which holds the classes, and keep the sum of the exponentials."""
        top = scores.max(axis=0)
        odds = np.exp(scores - top)
        shares = np.exp(base - base.max(axis=0))
        shares /= shares.sum(axis=0)
        return top + np.log((1 - self.floor) * odds + self.floor * shares[..., None] * odds.sum(axis=0))

    def _begin(self, X: Matrix) -> tuple[Any, Array]:
        features, scores = self.features(X), np.empty((len(self.base), X.shape[0]))
        scores.T[:] = self.base
        if self.smoother is not None:
            scores += self.smoother.values(features)
        return features, scores

    def staged_raw(self, X: Matrix) -> Iterator[Array]:
        """The scores after each round of trees. The smoother, if there is one, is whole from the start."""
        features, scores = self._begin(X)
        for _ in self.forest.add_by_round(features, scores):
            yield self.floored(scores.copy())
        if not self.forest.round_count:
            yield scores
