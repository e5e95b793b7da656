"""Dividing a node's rows between its children, and the steps that differ for sparse bins."""

from typing import Any

import numpy as np
from numba.extending import overload

from stagewise.learners.trees.bins import DenseBins
from stagewise.learners.trees.histograms import fill_dense, fill_sparse
from stagewise.learners.trees.predict_blocks import BLOCK, find_block_leaves, goes_right
from stagewise.learners.trees.tree import HIGH, LANE, LOW, SLOT, SUBSET
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import peek, poke

_FEW_SPLITS = 63  # the processor keeps up with the columns of this many by itself
_CACHED_CELLS = 2**20  # bins that the second-level cache holds
_FETCHED_ROWS = 16 * BLOCK  # a page of each lane
_LINE_BYTES = 64


@inner
def partition(column: Array, best_split: Any, source: Array, target: Array, start: int, stop: int) -> int:
    """Copy rows from `source` to the two ends of the same range of `target`; return where they meet."""
    low = best_split.low
    high = best_split.high
    subset = best_split.by_subset - 1
    members = best_split.subset
    left = start
    right = stop - 1
    for k in range(start, stop):
        row = peek(source, k)
        side = goes_right(np.int64(peek(column, row)), low, high, subset, members)
        poke(target, left, row)
        poke(target, right, row)
        left += 1 - side
        right -= side
    return left


@inline
def _dense_column(bins: Any, lane: int) -> int:
    """The row of `bins.columns` that holds a lane."""
    return lane


@inner
def _sparse_column(bins: Any, lane: int) -> int:
    """Write a lane out in full to row 0 of `bins.columns`, and return 0."""
    column = bins.columns[0]
    zero = bins.zero_bins[lane]
    for i in range(len(column)):
        column[i] = zero
    for at in range(bins.column_starts[lane], bins.column_starts[lane + 1]):
        column[bins.column_rows[at]] = bins.column_bins[at]
    return 0


@inline
def _fetch_columns(columns: Array, splits: Array, first: int) -> int:
    """Bring the next rows of the lanes that `splits` test into the cache, and return a sum of some bins.

    The processor streams one column at a time far faster than it follows dozens at once.
    """
    lanes, stride = columns.shape
    total = 0
    for k in range(min(lanes, len(splits))):
        start = (k if lanes <= len(splits) else splits[k, LANE]) * stride
        for row in range(first, min(first + _FETCHED_ROWS, stride), _LINE_BYTES // columns.itemsize):
            total += peek(columns, start + row)
    return total


@inline
def _dense_leaves(bins: Any, splits: Array, subsets: Array, leaves: Array, scratch: Array) -> None:
    """Write each row's leaf, a block of rows at a time."""
    fetching = len(splits) > _FEW_SPLITS and bins.columns.size > _CACHED_CELLS
    for first in range(0, len(bins.rows), BLOCK):
        if fetching and first % _FETCHED_ROWS == 0:
            scratch[0] = _fetch_columns(bins.columns, splits, first)  # stored, or the reads would be dropped
        find_block_leaves(
            splits, subsets, bins.columns, first, min(BLOCK, len(bins.rows) - first), leaves[first:], scratch
        )


@inner
def _sparse_leaves(bins: Any, splits: Array, subsets: Array, leaves: Array, scratch: Array) -> None:
    """Write each row's leaf, a split at a time."""
    for i in range(bins.columns.shape[1]):
        leaves[i] = 0
    for s in range(len(splits)):
        column = bins.columns[_sparse_column(bins, splits[s, LANE])]
        low = splits[s, LOW]
        high = splits[s, HIGH]
        subset = splits[s, SUBSET]
        slot = splits[s, SLOT]
        for i in range(len(column)):
            moves = (leaves[i] == slot) & (goes_right(np.int64(column[i]), low, high, subset, subsets) > 0)
            leaves[i] = s + 1 if moves else leaves[i]


def _by_storage(dense: Any, sparse: Any) -> Any:
    """A function for kernels that is `dense` or `sparse`, by the type of its first argument."""

    def chosen(*arguments: Any) -> Any:
        raise TypeError("Only kernels can call this.")

    @overload(chosen, jit_options=dense.targetoptions, strict=False)
    def choose(*kinds: Any) -> Any:
        return (dense if kinds[0].instance_class is DenseBins else sparse).py_func

    return chosen


column_of = _by_storage(_dense_column, _sparse_column)
fill = _by_storage(fill_dense, fill_sparse)
find_leaves = _by_storage(_dense_leaves, _sparse_leaves)
