"""A shard's binned rows, and where each bin lies in a histogram.

Features are sorted by their number of bins into lanes, and eight lanes make a group. A group's part of a
histogram has a row of eight cells for each bin, so one vector scans all eight features at once.
"""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.trees.binning import Binner
from stagewise.learners.trees.search import Search
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.vectors import peek, poke

WIDTH = 8


class DenseBins(NamedTuple):
    rows: Array  # (rows, lanes rounded up to whole groups), for histograms
    columns: Array  # (lanes, padded rows), for partitions


class SparseBins(NamedTuple):
    row_starts: Array
    cells: Array  # the histogram cell of each stored value, row by row
    column_starts: Array
    column_rows: Array
    column_bins: Array
    zero_bins: Array
    columns: Array  # (1, rows): room to write one lane out in full


@kernel
def _transpose(columns: Array, size: int, rows: Array) -> None:
    lanes, stride = columns.shape
    for first in range(0, size, 64):
        for group in range(0, rows.shape[1], WIDTH):
            for i in range(first, min(first + 64, size)):
                for lane in range(WIDTH):  # spare lanes repeat the last, so that they do not pile on one bin
                    found = peek(columns, min(group + lane, lanes - 1) * stride + i)
                    poke(rows, i * rows.shape[1] + group + lane, found)


class Layout:
    """The lanes and groups of a binner's features."""

    def __init__(self, binner: Binner) -> None:
        heights = binner.heights
        self.binner = binner
        self.features = np.lexsort((heights, binner.categorical))
        self.search = Search(binner, self.features)
        self.heights = heights[self.features]
        self.groups = -(-len(heights) // WIDTH)
        tallest = np.maximum.reduceat(self.heights, np.arange(0, len(heights), WIDTH))
        self.group_starts = np.cumsum([0, *(tallest * WIDTH)], dtype=np.int64)

    def bin_rows(self, X: Any, start: int, stop: int) -> DenseBins | SparseBins:
        """Bin rows `start` to `stop` of a float matrix, dense or CSR."""
        if not isinstance(X, np.ndarray):
            return self._sparse(X[start:stop][:, self.features])
        columns = self.search.new_columns(stop - start)
        self.search.fill(X, start, stop, columns)
        return self.from_columns(columns, stop - start)

    def from_columns(self, columns: Array, size: int) -> DenseBins:
        rows = np.empty((size, self.groups * WIDTH), columns.dtype)
        _transpose(columns, size, rows)
        return DenseBins(rows, columns)

    def _sparse(self, X: Any) -> SparseBins:
        lanes, columns = X.indices, X.tocsc()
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
