"""Which bin each value of each feature falls in.

Bin 0 holds missing values. A number falls in bin 1 + (how many edges lie below it). A category's levels
are listed in a table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.learners.trees.edges import find_edges
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.peers import ALONE, Peers
from stagewise.runtime.threads import parallel_map, ranges

SAMPLE_ROWS = 100_000
MOST_BINS = 65_535
MOST_LEVELS = 255


@dataclass(frozen=True, eq=False)
class Binner:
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
            if starts[0] != 0 or starts[-1] != len(values) or (np.diff(starts) < 0).any():
                raise ValueError("a feature's bins are out of place")
        expect_within(np.diff(self.edge_starts), "the number of bins", 0, MOST_BINS)

    @property
    def categorical(self) -> Array:
        return np.diff(self.level_starts) > 0

    @property
    def heights(self) -> Array:
        """How many bins each feature has, with the one for missing values."""
        heights = np.diff(self.edge_starts) + 2
        for feature in np.flatnonzero(self.categorical):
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
    kept = np.sort(np.argsort(-mass, kind="stable")[: min(max_bins, MOST_LEVELS, np.count_nonzero(mass))])
    bins = np.zeros(levels, np.uint8)
    bins[kept] = np.arange(1, len(kept) + 1)
    return bins


def sample_rows(row_numbers: Array, total: int, size: int, seed: int = 0) -> Array:
    """Positions of about `size` of a table's `total` rows, chosen by row number alone."""
    if total <= size:
        return np.arange(len(row_numbers))
    return np.flatnonzero(uniforms(seed, row_numbers) < size / total)


def gather_rows(array: Array, row_numbers: Array, peers: Peers) -> Array:
    """Every holder's rows of `array`, in the order of their row numbers."""
    if peers.count == 1:
        return array
    parts, numbers = zip(*peers.gather((array, row_numbers)), strict=True)
    return np.concatenate(parts)[np.argsort(np.concatenate(numbers), kind="stable")]


def fit_binner(
    X: Any,
    weight: Array | None = None,
    level_counts: Array | None = None,
    max_bins: int = 255,
    threads: int = 1,
    row_numbers: Array | None = None,
    peers: Peers = ALONE,
) -> Binner:
    """Find the bins of a float matrix, dense or CSR. `level_counts` is positive for columns of codes."""
    levels = np.zeros(X.shape[1], np.intp) if level_counts is None else level_counts
    if isinstance(X, np.ndarray):
        numbers = np.arange(len(X)) if row_numbers is None else row_numbers
        edges, bins = _dense_bins(X, weight, levels, max_bins, threads, numbers, peers)
    else:
        edges, bins = _sparse_edges(X, weight, max_bins), [np.empty(0, np.uint8)] * X.shape[1]
    return Binner(np.concatenate(edges), _starts(edges), np.concatenate(bins), _starts(bins))


def _dense_bins(
    X: Array, weight: Array | None, levels: Array, max_bins: int, threads: int, numbers: Array, peers: Peers
) -> tuple[list[Array], list[Array]]:
    total = int(peers.reduce(np.array([len(X)]))[0])
    chosen = sample_rows(numbers, total, SAMPLE_ROWS)
    mass = None if weight is None else gather_rows(weight[chosen], numbers[chosen], peers)
    edges, bins = [np.empty(0)] * X.shape[1], [np.empty(0, np.uint8)] * X.shape[1]

    def find(span: tuple[int, int]) -> None:
        block = X[:, slice(*span)] if total <= SAMPLE_ROWS else X[chosen, slice(*span)]
        for feature, values in enumerate(_columns(gather_rows(block, numbers[chosen], peers)), span[0]):
            if levels[feature]:
                bins[feature] = _level_bins(values, mass, levels[feature], max_bins)
            else:
                edges[feature] = find_edges(values, mass, max_bins)

    threads = threads if peers.count == 1 and len(chosen) * X.shape[1] > 100_000 else 1
    parallel_map(find, ranges(X.shape[1], threads * -(-X.shape[1] // (16 * threads))), threads)
    for feature in range(X.shape[1]) if total > SAMPLE_ROWS else ():
        if not levels[feature] and not len(edges[feature]):  # a rare flag may have escaped the sample
            ends = [np.fmin.reduce(X[:, feature], initial=np.nan), np.fmax.reduce(X[:, feature], initial=np.nan)]
            edges[feature] = find_edges(np.ravel(peers.gather(ends)), None, 2)
    return edges, bins


def _columns(block: Array) -> Array:
    """The transpose, made in pieces that fit the cache."""
    if block.strides[0] == block.itemsize:
        return block.T
    columns = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), 1024):
        columns[:, start : start + 1024] = block[start : start + 1024].T
    return columns


def _sparse_edges(X: Any, weight: Array | None, max_bins: int) -> list[Array]:
    columns = X.tocsc()
    mass = np.ones(X.shape[0]) if weight is None else weight
    total, edges = mass.sum(), []
    for start, stop in zip(columns.indptr[:-1].tolist(), columns.indptr[1:].tolist(), strict=True):
        values, held = columns.data[start:stop], mass[columns.indices[start:stop]]
        if stop - start < X.shape[0]:
            values, held = np.append(values, 0.0), np.append(held, max(total - held.sum(), 0.0))
        # In a large table, a bin for every few stored values would cost far more memory than the values.
        edges.append(find_edges(values, held, min(max_bins, max(16, len(values) // 8, 10**6 // X.shape[1]))))
    return edges
