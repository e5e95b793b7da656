"""Turning feature values into bins, quickly."""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.binning import Binner
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.vectors import count, load, peek, poke, prefetch

_FAN = 16  # edges in one vector compare; two compares then cover 256 bins
_BLOCK = 64  # rows of a row-major matrix that stay in the first-level cache
_FEATURE, _COARSE, _FINE, _LEVELS, _LEVEL_COUNT = range(5)


class _Tables(NamedTuple):
    lanes: Array  # for each lane: its feature, and where its parts of the two arrays below begin
    edges: Array
    level_bins: Array


@inline
def _number_bin(edges: Array, coarse: Any, fine: int, x: float) -> int:
    """Count the edges below x in two vector compares: first every sixteenth, then those in between."""
    below = count(coarse < x)
    return (x == x) + _FAN * below + count(load(edges, fine + _FAN * below, _FAN) < x)


@inline
def _any_bin(edges: Array, coarse: int, fine: int, x: float) -> int:
    """As `_number_bin`, for any number of edges."""
    pages = 0
    while peek(edges, coarse + _FAN * pages + _FAN - 1) < x:
        pages += 1
    skipped = pages * _FAN * _FAN
    return skipped + _number_bin(edges, load(edges, coarse + _FAN * pages, _FAN), fine + skipped, x)


@kernel
def _bin_dense(
    values: Array,
    row_step: int,
    column_step: int,
    start: int,
    stop: int,
    tables: _Tables,
    columns: Array,
    at: int,
) -> None:
    """Bin rows `start` to `stop` of a flat matrix, and write them to `columns` from position `at` on."""
    edges = tables.edges
    level_bins = tables.level_bins
    block = _BLOCK if column_step == 1 else stop - start + 1  # rows that stay in the cache across the lanes
    for first in range(start, stop, block):
        for lane in range(len(tables.lanes)):
            if column_step == 1 and row_step <= 4 * len(tables.lanes):  # a share of the next block of rows
                share = _BLOCK * row_step // len(tables.lanes)
                for ahead in range(lane * share, (lane + 1) * share, 64 // values.itemsize):
                    prefetch(values, (first + _BLOCK) * row_step + ahead)
            about = tables.lanes[lane]
            source = about[_FEATURE] * column_step
            target = lane * columns.shape[1] + at - start
            coarse = about[_COARSE]
            fine = about[_FINE]
            levels = about[_LEVELS]
            level_count = about[_LEVEL_COUNT]
            if level_count:
                for i in range(first, min(first + block, stop)):
                    x = peek(values, source + i * row_step)
                    found = peek(level_bins, levels + int(x)) if 0 <= x < level_count else 0
                    poke(columns, target + i, found)
            elif fine - coarse == _FAN:
                page = load(edges, coarse, _FAN)
                for i in range(first, min(first + block, stop)):
                    x = peek(values, source + i * row_step)
                    poke(columns, target + i, _number_bin(edges, page, fine, x))
            else:
                for i in range(first, min(first + block, stop)):
                    x = peek(values, source + i * row_step)
                    poke(columns, target + i, _any_bin(edges, coarse, fine, x))


@kernel
def _bin_stored(values: Array, lanes: Array, tables: _Tables, bins: Array) -> None:
    """Bin the stored values of a sparse matrix, each in its own lane."""
    for i in range(len(values)):
        about = tables.lanes[lanes[i]]
        bins[i] = _any_bin(tables.edges, about[_COARSE], about[_FINE], values[i])


class BinSearch:
    """Bins the chosen `features` of a matrix. Their positions in that list are called lanes."""

    def __init__(self, binner: Binner, features: Array) -> None:
        self.binner = binner
        self.features = features
        self.dtype = np.dtype(np.uint8 if binner.heights.max() <= 256 else np.uint16)
        self._tables: dict[Any, _Tables] = {}

    def _prepare(self, dtype: Any) -> _Tables:
        """Lay out each lane's edges in `dtype`: every sixteenth, and then all, both padded with infinity."""
        binner = self.binner
        features = self.features
        sizes = binner.edge_starts[features + 1] - binner.edge_starts[features]
        chunks = sizes // _FAN + 1
        coarse_sizes = -(-chunks // _FAN) * _FAN
        fine = np.cumsum(coarse_sizes + chunks * _FAN) - chunks * _FAN
        lane = np.repeat(np.arange(len(features)), sizes)
        rank = np.arange(len(lane)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        exact = binner.edges[binner.edge_starts[features][lane] + rank]
        with np.errstate(over="ignore"):  # rounding down keeps `edge < x` true to the float64 edge
            rounded = exact.astype(dtype)
            rounded = np.where(rounded > exact, np.nextafter(rounded, dtype.type(-np.inf)), rounded)
        edges = np.full((coarse_sizes + chunks * _FAN).sum(), np.inf, dtype)
        edges[fine[lane] + rank] = rounded
        last = rank % _FAN == _FAN - 1
        edges[(fine - coarse_sizes)[lane[last]] + rank[last] // _FAN] = rounded[last]
        levels = binner.level_starts[features]
        level_counts = binner.level_starts[features + 1] - levels
        lanes = np.column_stack([features, fine - coarse_sizes, fine, levels, level_counts])
        self._tables[dtype] = _Tables(lanes.astype(np.int64), edges, binner.level_bins)
        return self._tables[dtype]

    def new_columns(self, rows: int) -> Array:
        """Room for the bins of `rows` rows, one lane a row, padded so that vector reads stay inside."""
        return np.zeros((len(self.features), (rows + 255) // 256 * 256 + 64), self.dtype)

    def fill(self, X: Matrix, start: int, stop: int, columns: Array, at: int = 0) -> None:
        """Write the bins of rows `start` to `stop` of a float matrix, dense or CSR, from column `at` on."""
        if not isinstance(X, np.ndarray):
            part = X[start:stop][:, self.features]
            columns[:, at:] = self.zero_bins()[:, None]
            rows = np.repeat(np.arange(at, at + stop - start), np.diff(part.indptr))
            columns[part.indices, rows] = self.stored(part.data, part.indices)
            return
        if not X.flags.forc:
            X = np.ascontiguousarray(X[start:stop])
            start = 0
            stop = len(X)
        values = X.ravel("K")
        values.flags.writeable = False  # one compiled version then serves both kinds of array
        steps = (X.shape[1], 1) if X.flags.c_contiguous else (1, len(X))
        tables = self._tables.get(X.dtype) or self._prepare(X.dtype)
        _bin_dense(values, *steps, start, stop, tables, columns, at)

    def stored(self, values: Array, lanes: Array) -> Array:
        """The bins of numbers, each in its own lane."""
        bins = np.empty(len(values), self.dtype)
        values = values.astype(np.float64)
        tables = self._tables.get(values.dtype) or self._prepare(values.dtype)
        _bin_stored(values, lanes.astype(np.int32, copy=False), tables, bins)
        return bins

    def zero_bins(self) -> Array:
        """Each lane's bin for the value zero."""
        return self.stored(np.zeros(len(self.features)), np.arange(len(self.features)))
