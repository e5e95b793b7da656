"""A shard's binned rows, and where each bin lies in a histogram.

Features are sorted by their number of bins into lanes, and eight lanes make a group. A group's part of a
histogram has a row of eight cells for each bin, so one vector scans all eight features at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stagewise.learners.matrices import MatrixOrBlocks, blocks_of
from stagewise.learners.trees.bin_search import BinSearch
from stagewise.learners.trees.binning import Binner
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.sparse import SparseMatrix, is_sparse
from stagewise.runtime.threads import parallel_map
from stagewise.runtime.vectors import peek, poke

WIDTH = 8  # int64 cells in a cache line, and in the widest vector


class DenseBins(NamedTuple):
    rows: Array  # (rows, lanes rounded up to whole groups), for histograms
    columns: Array  # (lanes, padded rows), for partitions

    @property
    def size(self) -> int:
        return len(self.rows)


class SparseBins(NamedTuple):
    row_starts: Array
    cells: Array  # the histogram cell of each stored value, row by row
    column_starts: Array
    column_rows: Array
    column_bins: Array
    zero_bins: Array
    columns: Array  # (1, rows): room to write one lane out in full

    @property
    def size(self) -> int:
        return len(self.row_starts) - 1


@kernel
def _transpose(columns: Array, start: int, stop: int, rows: Array) -> None:
    """Copy the bins of rows `start` to `stop` from column-major to row-major order."""
    lanes, stride = columns.shape
    for first in range(start, stop, 64):
        for group in range(0, rows.shape[1], WIDTH):
            for i in range(first, min(first + 64, stop)):
                for lane in range(WIDTH):  # spare lanes repeat the last, so that they do not pile on one bin
                    found = peek(columns, min(group + lane, lanes - 1) * stride + i)
                    poke(rows, i * rows.shape[1] + group + lane, found)


class Layout:
    """The lanes and groups of a binner's features, or of those `among` them, apart from the `unused` ones."""

    def __init__(
        self, binner: Binner, unused: Sequence[int] | Array = (), among: Array | None = None
    ) -> None:
        features = np.arange(len(binner.heights)) if among is None else among
        features = features[~np.isin(features, unused)]
        self.binner = binner
        self.features = features[np.lexsort((binner.heights[features], binner.categorical[features]))]
        self.search = BinSearch(binner, self.features)
        self.heights = binner.heights[self.features]
        self.groups = -(-len(self.features) // WIDTH)
        tallest = np.maximum.reduceat(self.heights, np.arange(0, len(self.features), WIDTH))
        self.group_starts = np.cumsum([0, *(tallest * WIDTH)], dtype=np.int64)

    def with_binner(self, binner: Binner) -> "Layout":
        """The same features in other bins."""
        return Layout(binner, among=np.sort(self.features))

    def without(self, unused: Array) -> "Layout":
        """The same bins, for the features that the mask `unused` leaves."""
        return Layout(self.binner, among=np.sort(self.features[~unused[self.features]]))

    def bin_rows(self, X: MatrixOrBlocks, spans: Sequence[tuple[int, int]]) -> list[DenseBins | SparseBins]:
        """Bin each (start, stop) span of a matrix's rows, on a thread of its own."""
        if is_sparse(X):
            return [self._sparse(X[start:stop][:, self.features]) for start, stop in spans]
        shards = [self._empty_bins(stop - start) for start, stop in spans]

        def fill(job: tuple[DenseBins, tuple[int, int], int, Array]) -> None:
            bins, (start, stop), first, block = job
            low = max(start, first)
            high = min(stop, first + len(block))
            if low < high:
                self.search.fill(block, low - first, high - first, bins.columns, low - start)
                _transpose(bins.columns, low - start, high - start, bins.rows)

        for first, block in blocks_of(X):
            parallel_map(
                fill, [(*shard, first, block) for shard in zip(shards, spans, strict=True)], len(spans)
            )
        return list(shards)

    def bin_scattered_rows(self, X: MatrixOrBlocks, parts: Sequence[Array]) -> list[DenseBins | SparseBins]:
        """`bin_rows` for shards whose rows are at any rising positions."""
        if is_sparse(X):
            return [self._sparse(X[part][:, self.features]) for part in parts]
        shards = [self._empty_bins(len(part)) for part in parts]

        def fill(job: tuple[DenseBins, Array, int, Array]) -> None:
            bins, part, first, block = job
            low, high = np.searchsorted(part, [first, first + len(block)]).tolist()
            if low < high:
                self.search.fill(block.take(part[low:high] - first, axis=0), 0, high - low, bins.columns, low)
                _transpose(bins.columns, low, high, bins.rows)

        for first, block in blocks_of(X, small=True):
            jobs = [(*shard, first, block) for shard in zip(shards, parts, strict=True)]
            parallel_map(fill, jobs, len(parts))
        return list(shards)

    def _empty_bins(self, rows: int) -> DenseBins:
        return DenseBins(
            np.empty((rows, self.groups * WIDTH), self.search.dtype), self.search.new_columns(rows)
        )

    def _sparse(self, X: SparseMatrix) -> SparseBins:
        """Bin a CSR matrix whose columns are the lanes, both by row and by column."""
        lanes = X.indices
        columns = X.tocsc()
        cells = self.search.stored(X.data, lanes).astype(np.int64) * WIDTH
        cells += self.group_starts[lanes // WIDTH] + lanes % WIDTH
        column_lanes = np.repeat(np.arange(X.shape[1], dtype=np.int32), np.diff(columns.indptr))
        return SparseBins(
            X.indptr.astype(np.int64),
            cells.astype(np.uint32),
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.uint32),
            self.search.stored(columns.data, column_lanes),
            self.search.zero_bins(),
            np.empty((1, X.shape[0]), self.search.dtype),
        )
