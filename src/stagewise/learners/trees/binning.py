"""Which bin each value of each feature falls in.

Bin 0 holds missing values. A number falls in bin 1 + (how many edges lie below it). A category's levels
are listed in a table.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from stagewise.learners.matrices import Matrix, stored_columns
from stagewise.learners.trees.edges import find_edges
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.records import Cached
from stagewise.runtime.sparse import SparseMatrix, is_sparse
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.storage.registry import record

MOST_BINS = 65_535
MOST_LEVELS = 255


@record("bins", "edges edge_starts level_bins level_starts")
@dataclass(frozen=True, eq=False)
class Binner(Cached):
    """Feature f owns `edges[edge_starts[f]:edge_starts[f + 1]]`, or the same slice of `level_bins`."""

    edges: Array
    edge_starts: Array
    level_bins: Array
    level_starts: Array

    def __post_init__(self) -> None:
        expect(self.edges, "edges", np.float64, None)
        expect(self.level_bins, "level_bins", np.uint8, None)
        for starts, values in (self.edge_starts, self.edges), (self.level_starts, self.level_bins):
            expect(starts, "starts", np.int64, len(self.edge_starts))
            expect_within(starts, "starts", 0, len(values) + 1)
            if starts[0] != 0 or starts[-1] != len(values) or (starts[1:] < starts[:-1]).any():
                raise ValueError("a feature's bins are out of place")
        expect_within(np.diff(self.edge_starts), "the number of bins", 0, MOST_BINS)

    @cached_property
    def categorical(self) -> Array:
        return self.level_starts[1:] > self.level_starts[:-1]

    @cached_property
    def heights(self) -> Array:
        """How many bins each feature has, with the one for missing values."""
        heights = np.diff(self.edge_starts) + 2
        for feature in np.flatnonzero(self.categorical).tolist():
            heights[feature] = int(self.levels_of(feature).max()) + 1
        return heights

    def edges_of(self, feature: int) -> Array:
        return self.edges[self.edge_starts[feature] : self.edge_starts[feature + 1]]

    def levels_of(self, feature: int) -> Array:
        """The bin of each level of a category."""
        return self.level_bins[self.level_starts[feature] : self.level_starts[feature + 1]]


def _starts(parts: list[Array]) -> Array:
    return np.cumsum([0, *map(len, parts)], dtype=np.int64)


def _level_bins(codes: Array, weight: Array | None, levels: int, max_bins: int) -> Array:
    """The heaviest levels get a bin each. The others count as missing."""
    known = ~np.isnan(codes)
    mass = np.bincount(codes[known].astype(np.intp), None if weight is None else weight[known], levels)
    kept = np.sort(np.argsort(-mass, kind="stable")[: min(max_bins, MOST_LEVELS)])
    bins = np.zeros(levels, np.uint8)
    bins[kept] = np.arange(1, len(kept) + 1)
    return bins


def with_every_level(binner: Binner) -> Binner:
    """Give each level its own bin, however few the numbers have. No category may exceed `MOST_LEVELS`."""
    firsts = np.repeat(binner.level_starts[:-1], np.diff(binner.level_starts))
    return replace(binner, level_bins=(np.arange(len(firsts)) - firsts + 1).astype(np.uint8))


def fit_binner(
    X: Matrix,
    weight: Array | None = None,
    level_counts: Array | None = None,
    max_bins: int = 255,
    threads: int = 1,
) -> Binner:
    """Find bins from all rows of a float matrix, dense or CSR. `level_counts` is positive for categories."""
    if is_sparse(X):
        return _sparse_binner(X, weight, max_bins)
    edges = [np.empty(0)] * X.shape[1]
    bins = [np.empty(0, np.uint8)] * X.shape[1]

    def find(span: tuple[int, int]) -> None:
        for feature, values in enumerate(_columns(X[:, slice(*span)]), span[0]):
            if level_counts is not None and level_counts[feature]:
                bins[feature] = _level_bins(values, weight, level_counts[feature], max_bins)
            else:
                edges[feature] = find_edges(values, weight, max_bins)

    threads = threads if X.size > 100_000 and len(X) > 4000 else 1
    parallel_map(find, ranges(X.shape[1], threads * -(-X.shape[1] // (16 * threads))), threads)
    return Binner(np.concatenate(edges), _starts(edges), np.concatenate(bins), _starts(bins))


def _columns(block: Array) -> Array:
    """The transpose, made in pieces that fit the cache."""
    if block.strides[0] == block.itemsize:
        return block.T
    columns = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), 1024):
        columns[:, start : start + 1024] = block[start : start + 1024].T
    return columns


def _sparse_binner(X: SparseMatrix, weight: Array | None, max_bins: int) -> Binner:
    """Find the edges of the columns that store a value. The others have none."""
    features = stored_columns(X)
    columns = X[:, features].tocsc()
    mass = np.ones(X.shape[0]) if weight is None else weight
    total = mass.sum()
    edges = []
    for start, stop in pairwise(columns.indptr.tolist()):
        values = columns.data[start:stop]
        held = mass[columns.indices[start:stop]]
        if stop - start < X.shape[0]:
            values = np.append(values, 0.0)
            held = np.append(held, max(total - held.sum(), 0.0))
        # In a large table, a bin for every few stored values would cost far more memory than the values.
        affordable = max(16, len(values) // 8, 10**6 // len(features))
        edges.append(find_edges(values, held, min(max_bins, affordable)))
    edge_starts = np.repeat(_starts(edges), np.diff(features, prepend=-1, append=X.shape[1]))
    no_levels = np.zeros(X.shape[1] + 1, np.int64)
    return Binner(np.concatenate([np.empty(0), *edges]), edge_starts, np.empty(0, np.uint8), no_levels)
