"""Finding the leaves of a block of binned rows, for fitting and predicting alike, and summing them."""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.trees.tree import (
    HIGH,
    LANE,
    LEFT,
    LOW,
    RIGHT,
    SLOT,
    SPLIT_FIELDS,
    SUBSET,
    SUBSET_BYTES,
)
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, inner, kernel
from stagewise.runtime.vectors import load, peek, poke, select, splat, store

BLOCK = 256  # rows: four vectors, which stay in registers through a tree
SCRATCH = 256 + BLOCK
SCORE_SCRATCH = 4 * BLOCK + SCRATCH  # also the leaves of four trees
_LANES = 64  # bytes in the widest vector
_FEW_ROWS = 8  # fewer are quicker to follow down the tree one by one


@inline
def goes_right(found: int, low: int, high: int, subset: int, subsets: Array) -> int:
    """1 if a row in bin `found` goes right, else 0."""
    if subset >= 0:
        byte: Any = np.int64(peek(subsets, subset * SUBSET_BYTES + ((found >> 3) & 31)))
        return 1 - ((byte >> (found & 7)) & 1)
    return np.int64(np.uint64(found - low) > np.uint64(high - low))  # type: ignore[return-value]


@inline
def _child(splits: Array, subsets: Array, columns: Array, split: int, row: int) -> int:
    """The split that a row reaches next, or ~leaf."""
    at = split * SPLIT_FIELDS
    found = np.int64(peek(columns, peek(splits, at + LANE) * columns.shape[1] + row))
    side = goes_right(
        found, peek(splits, at + LOW), peek(splits, at + HIGH), peek(splits, at + SUBSET), subsets
    )
    return np.int64(peek(splits, at + LEFT + side))  # type: ignore[return-value]


@inline
def outside(bins: Array, subsets: Array, subset: int, high: int) -> Array:
    """A vector mask of the bins that are not in a set whose members are at most `high`."""
    byte = bins >> 3
    bits = bins & 0
    for k in range(min(high >> 3, SUBSET_BYTES - 1) + 1):
        bits = select(byte == k, peek(subsets, subset * SUBSET_BYTES + k), bits)
    return ((bits >> (bins & 7)) & 1) == 0


@inner
def find_block_leaves(
    splits: Array, subsets: Array, columns: Array, first: int, size: int, leaves: Array, scratch: Array
) -> None:
    """Write the leaves of up to BLOCK rows, from `first` on, at the start of `leaves`.

    Each of the first 255 splits is tested against the whole block, with no branch and no gather. Rows
    that have not reached a leaf by then descend the rest of the way.
    """
    if size < _FEW_ROWS:
        for i in range(size):
            node = 0 if len(splits) else -1
            while node >= 0:
                node = _child(splits, subsets, columns, node, first + i)
            poke(leaves, i, ~node)
        return
    top = min(len(splits), 255)  # a leaf's number must fit in a byte
    a = b = c = d = new = splat(peek(columns, 0), _LANES) & 0
    for s in range(top):
        at = s * SPLIT_FIELDS
        low = peek(splits, at + LOW)
        high = peek(splits, at + HIGH)
        subset = peek(splits, at + SUBSET)
        slot = peek(splits, at + SLOT)
        start = peek(splits, at + LANE) * columns.shape[1] + first
        p = load(columns, start, _LANES)
        q = load(columns, start + _LANES, _LANES)
        r = load(columns, start + 2 * _LANES, _LANES)
        t = load(columns, start + 3 * _LANES, _LANES)
        new = new + 1
        if subset < 0:
            if low:
                p = p - low
                q = q - low
                r = r - low
                t = t - low
                high = high - low
            a = select((a == slot) & (p > high), new, a)
            b = select((b == slot) & (q > high), new, b)
            c = select((c == slot) & (r > high), new, c)
            d = select((d == slot) & (t > high), new, d)
        else:
            a = select((a == slot) & outside(p, subsets, subset, high), new, a)
            b = select((b == slot) & outside(q, subsets, subset, high), new, b)
            c = select((c == slot) & outside(r, subsets, subset, high), new, c)
            d = select((d == slot) & outside(t, subsets, subset, high), new, d)
    store(leaves, 0, a)
    store(leaves, _LANES, b)
    store(leaves, 2 * _LANES, c)
    store(leaves, 3 * _LANES, d)
    if top == len(splits):
        return
    for s in range(top):  # where each slot has got to
        poke(scratch, peek(splits, s * SPLIT_FIELDS + SLOT), peek(splits, s * SPLIT_FIELDS + LEFT))
        poke(scratch, s + 1, peek(splits, s * SPLIT_FIELDS + RIGHT))
    for i in range(size):
        poke(leaves, i, ~peek(scratch, peek(leaves, i)))
        poke(scratch, 256 + i, i)
    descending = size
    while descending:
        before = descending
        descending = 0
        for k in range(before):
            i = peek(scratch, 256 + k)
            poke(scratch, 256 + descending, i)
            descending += peek(leaves, i) < 0
        for k in range(descending):
            i = peek(scratch, 256 + k)
            poke(leaves, i, ~_child(splits, subsets, columns, ~peek(leaves, i), first + i))


class BlockTrees(NamedTuple):
    """A forest's arrays, as `score_by_blocks` reads them."""

    splits: Array
    subsets: Array
    values: Array
    starts: Array
    outputs: Array


@kernel
def score_by_blocks(
    forest: BlockTrees,
    first: int,
    last: int,
    columns: Array,
    start: int,
    stop: int,
    scores: Array,
    found: Array,
) -> None:
    """Add trees `first` to `last` to `scores[:, start:stop]`. Or, if `found` has rows, write leaves there."""
    scratch = found[-1]
    starts = forest.starts
    values = forest.values
    for row in range(0, stop - start, BLOCK):
        size = min(BLOCK, stop - start - row)
        for t in range(first, last):
            turn = (t - first) % 4  # with one output, four trees share a pass over the scores
            leaves = scratch[turn * BLOCK :] if len(found) == 1 else found[t, row:]
            find_block_leaves(
                forest.splits[starts[t] : starts[t + 1]],
                forest.subsets,
                columns,
                row,
                size,
                leaves,
                scratch[4 * BLOCK :],
            )
            if len(found) > 1:
                continue
            total = scores[forest.outputs[t], start + row :]
            d = values[starts[t] + t :]
            if len(scores) > 1 or t - turn + 4 > last:
                for i in range(size):
                    total[i] += peek(d, leaves[i])
            elif turn == 3:
                a = values[starts[t - 3] + t - 3 :]
                b = values[starts[t - 2] + t - 2 :]
                c = values[starts[t - 1] + t - 1 :]
                for i in range(size):
                    some = total[i] + peek(a, scratch[i]) + peek(b, scratch[BLOCK + i])
                    total[i] = some + peek(c, scratch[2 * BLOCK + i]) + peek(d, leaves[i])
