"""Adding trees with vector leaves to the scores of binned rows."""

from typing import NamedTuple

import numpy as np

from stagewise.learners.trees.predict_blocks import BLOCK, SCRATCH, find_block_leaves
from stagewise.runtime.arrays import Array, aligned_zeros
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.vectors import load, peek, store

_LANES = 8  # float64 values in the widest vector
_TOGETHER = 4  # trees that share a pass over the totals
_CHUNK_CELLS = 2**15  # of totals at a time, which then stay in the second-level cache beside a few trees


class VectorTrees(NamedTuple):
    """A forest's linked splits, and its leaves' vectors padded with zeros to a multiple of eight values."""

    splits: Array
    subsets: Array
    values: Array
    starts: Array


def padded(vectors: Array) -> Array:
    """A copy whose rows fill whole cache lines."""
    out = aligned_zeros((len(vectors), -(-vectors.shape[1] // _LANES) * _LANES), np.float64)
    out[:, : vectors.shape[1]] = vectors
    return out


@inline
def _add_four(values: Array, found: Array, size: int, totals: Array) -> None:
    """Add the leaves of four trees to the first `size` rows of `totals`."""
    width = totals.shape[1]
    for i in range(size):
        a = peek(found, i) * width
        b = peek(found, BLOCK + i) * width
        c = peek(found, 2 * BLOCK + i) * width
        d = peek(found, 3 * BLOCK + i) * width
        for k in range(0, width, _LANES):
            total = load(totals, i * width + k, _LANES) + load(values, a + k, _LANES)
            total = total + load(values, b + k, _LANES) + load(values, c + k, _LANES)
            store(totals, i * width + k, total + load(values, d + k, _LANES))


@inline
def _add_one(values: Array, found: Array, size: int, totals: Array) -> None:
    """Add the leaves of one tree to the first `size` rows of `totals`."""
    width = totals.shape[1]
    for i in range(size):
        a = peek(found, i) * width
        for k in range(0, width, _LANES):
            store(totals, i * width + k, load(totals, i * width + k, _LANES) + load(values, a + k, _LANES))


@kernel
def _add_trees(
    trees: VectorTrees, first: int, last: int, columns: Array, at: int, totals: Array, scratch: Array
) -> None:
    """Add trees `first` to `last` to `totals`, whose rows are those of `columns` from `at` on."""
    starts = trees.starts
    for group in range(first, last, _TOGETHER):
        count = min(_TOGETHER, last - group)
        for row in range(0, len(totals), BLOCK):
            size = min(BLOCK, len(totals) - row)
            for t in range(group, group + count):
                found = scratch[(t - group) * BLOCK :]
                splits = trees.splits[starts[t] : starts[t + 1]]
                find_block_leaves(splits, trees.subsets, columns, at + row, size, found, scratch[-SCRATCH:])
                first_leaf = starts[t] + t
                for i in range(size):
                    found[i] += first_leaf
                if count < _TOGETHER:
                    _add_one(trees.values, found, size, totals[row:])
            if count == _TOGETHER:
                _add_four(trees.values, scratch, size, totals[row:])


def add_vector_trees(trees: VectorTrees, first: int, last: int, columns: Array, scores: Array) -> None:
    """Add trees `first` to `last` to `scores`, of shape (outputs, rows), for the rows binned in `columns`."""
    scratch = np.empty(_TOGETHER * BLOCK + SCRATCH, np.int32)
    step = max(1, _CHUNK_CELLS // (BLOCK * trees.values.shape[1])) * BLOCK
    for start in range(0, scores.shape[1], step):
        part = scores[:, start : start + step]
        totals = padded(part.T)
        _add_trees(trees, first, last, columns, start, totals, scratch)
        part[:] = totals[:, : len(part)].T
