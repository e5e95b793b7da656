"""Scoring a large batch with one bit for each row, so that one vector holds a set of 512 rows.

Trees repeat the same tests, so each distinct test is made once for a block of rows. A split then divides
the set of rows in a leaf with a single AND. A test of several levels is the OR of those levels' sets.
"""

from typing import NamedTuple

import numpy as np

from stagewise.learners.trees.bit_masks import bits_of, mask_of
from stagewise.learners.trees.tree import HIGH, LANE, LOW, SLOT, SUBSET
from stagewise.runtime.arrays import Array, aligned_zeros, for_kernel
from stagewise.runtime.jit import inline, inner, kernel
from stagewise.runtime.vectors import load, peek, poke, select, splat, store

_WORDS = 8  # int64 words in the widest vector
_WORD_ROWS = 64
BLOCK = _WORDS * _WORD_ROWS
TOGETHER = 4  # trees that share a pass over the scores
_LEAF_BITS = 18  # those of a uint16, in whole passes
_GROUP = 8  # leaves that are merged in one pass
_BIN_BITS = 20  # of a test's key, for each end of its interval


class BitTrees(NamedTuple):
    """Trees whose splits refer to sets of rows: first those of `intervals`, then the tree's own unions."""

    intervals: Array  # (tests, 3): a lane, its lowest bin that goes left, and how many more do
    splits: Array  # (splits, 2): where the rows that go left begin in `passing`, and the leaf's in `leaves`
    starts: Array
    union_starts: Array  # each tree's first union
    member_starts: Array  # each union's first member
    members: Array  # where the set of one level begins in `passing`
    negated: Array  # for each union: whether its members are the levels that go right


class BitWorkspace(NamedTuple):
    """One thread's room."""

    passing: Array  # the rows that pass each test
    leaves: Array  # the rows in each leaf
    digits: Array  # the rows whose leaf's number has each binary digit
    found: Array  # each row's leaf in the last few trees


def _keys(lanes: Array, low: Array, high: Array) -> Array:
    return (lanes.astype(np.int64) << 2 * _BIN_BITS) | (low.astype(np.int64) << _BIN_BITS) | (high - low)


def lay_out_for_bits(splits: Array, subsets: Array, starts: Array, heights: Array) -> BitTrees:
    """Find the distinct tests of `splits`, whose lanes have so many bins as `heights` says."""
    by_set = splits[:, SUBSET] >= 0
    plain = splits[~by_set]
    sets = splits[by_set]
    set_heights = heights[sets[:, LANE]]
    bins = np.arange(min(set_heights.max(initial=1), 8 * subsets.shape[1]))
    exists = bins < set_heights[:, None]
    left = np.unpackbits(subsets[sets[:, SUBSET]], 1, len(bins), "little").astype(bool) & exists
    negated = 2 * left.sum(axis=1) > set_heights
    owners, levels = np.nonzero((left != negated[:, None]) & exists)
    # Far fewer levels are distinct than are members, so they are found by counting and not by sorting.
    lanes, lane_numbers = np.unique(sets[:, LANE], return_inverse=True)
    cells = lane_numbers[owners] * len(bins) + levels
    is_member = np.bincount(cells) > 0
    member_lanes, member_levels = np.divmod(np.flatnonzero(is_member), len(bins))
    keys = [
        _keys(plain[:, LANE], plain[:, LOW], plain[:, HIGH]),
        _keys(lanes[member_lanes], member_levels, member_levels),
    ]
    distinct, tests = np.unique(np.concatenate(keys), return_inverse=True)
    members = tests[len(plain) :][np.cumsum(is_member)[cells] - 1]
    union_starts = np.append(0, np.cumsum(by_set))[starts]
    places = np.empty((len(splits), 2), np.int64)
    places[~by_set, 0] = tests[: len(plain)]
    places[by_set, 0] = (
        len(distinct) + np.arange(len(sets)) - np.repeat(union_starts[:-1], np.diff(union_starts))
    )
    places[:, 1] = splits[:, SLOT]
    mask = 2**_BIN_BITS - 1
    return BitTrees(
        np.column_stack([distinct >> 2 * _BIN_BITS, (distinct >> _BIN_BITS) & mask, distinct & mask]),
        (places * _WORDS).astype(np.uint32),
        for_kernel(starts),
        union_starts,
        np.searchsorted(owners, np.arange(len(sets) + 1)),
        (members * _WORDS).astype(np.uint32),
        negated,
    )


def new_workspace(trees: BitTrees) -> BitWorkspace:
    tests = len(trees.intervals) + int(np.diff(trees.union_starts).max())
    return BitWorkspace(
        aligned_zeros((tests, _WORDS), np.int64),
        aligned_zeros((int(np.diff(trees.starts).max()) + _GROUP, _WORDS), np.int64),
        aligned_zeros((_LEAF_BITS, _WORDS), np.int64),
        aligned_zeros((TOGETHER * BLOCK,), np.uint16),
    )


@inner
def mark_intervals(intervals: Array, columns: Array, first: int, size: int, passing: Array) -> None:
    """Write which of `size` rows, from `first` on, lie in each interval of bins."""
    words = (size + _WORD_ROWS - 1) // _WORD_ROWS
    for test in range(len(intervals)):
        at = peek(intervals, 3 * test) * columns.shape[1] + first
        low = peek(intervals, 3 * test + 1)
        span = peek(intervals, 3 * test + 2)
        for word in range(words):
            bins = load(columns, at + word * _WORD_ROWS, _WORD_ROWS)
            poke(passing, test * _WORDS + word, bits_of(bins - low <= span))


@inline
def _unite(trees: BitTrees, tree: int, passing: Array) -> None:
    """Write which rows pass each of a tree's tests of several levels."""
    at = len(trees.intervals) * _WORDS
    for union in range(peek(trees.union_starts, tree), peek(trees.union_starts, tree + 1)):
        rows = splat(0, _WORDS)
        for member in range(peek(trees.member_starts, union), peek(trees.member_starts, union + 1)):
            rows = rows | load(passing, peek(trees.members, member), _WORDS)
        store(passing, at, -1 - rows if trees.negated[union] else rows)
        at += _WORDS


@inline
def _write_digits(leaves: Array, count: int, digits: Array) -> int:
    """Turn the sets of `count` leaves into a set for each binary digit of their numbers; return how many.

    Each pass reads the lowest three digits off groups of eight leaves, and merges each group to drop them.
    """
    needed = 0
    while (count - 1) >> needed:
        needed += 1
    for digit in range(0, needed, 3):
        ones = twos = fours = splat(0, _WORDS)
        for spare in range(_GROUP - 1):
            store(leaves, (count + spare) * _WORDS, ones)
        count = (count + _GROUP - 1) // _GROUP
        for group in range(count):
            at = group * _GROUP * _WORDS
            one = load(leaves, at + _WORDS, _WORDS)
            three = load(leaves, at + 3 * _WORDS, _WORDS)
            five = load(leaves, at + 5 * _WORDS, _WORDS)
            seven = load(leaves, at + 7 * _WORDS, _WORDS)
            two_or_three = load(leaves, at + 2 * _WORDS, _WORDS) | three
            six_or_seven = load(leaves, at + 6 * _WORDS, _WORDS) | seven
            upper = load(leaves, at + 4 * _WORDS, _WORDS) | five | six_or_seven
            ones = ones | (one | three | five | seven)
            twos = twos | (two_or_three | six_or_seven)
            fours = fours | upper
            store(leaves, group * _WORDS, load(leaves, at, _WORDS) | one | two_or_three | upper)
        store(digits, digit * _WORDS, ones)
        store(digits, (digit + 1) * _WORDS, twos)
        store(digits, (digit + 2) * _WORDS, fours)
    return needed


@inner
def find_bit_leaves(trees: BitTrees, tree: int, room: BitWorkspace, place: int) -> None:
    """Write the block's leaves in one tree to part `place` of `room.found`."""
    passing = room.passing
    leaves = room.leaves
    _unite(trees, tree, passing)
    first = peek(trees.starts, tree)
    size = peek(trees.starts, tree + 1) - first
    store(leaves, 0, splat(-1, _WORDS))
    for s in range(size):
        leaf = peek(trees.splits, 2 * (first + s) + 1)
        rows = load(leaves, leaf, _WORDS)
        left = rows & load(passing, peek(trees.splits, 2 * (first + s)), _WORDS)
        store(leaves, leaf, left)
        store(leaves, (s + 1) * _WORDS, rows - left)
    digits = _write_digits(leaves, size + 1, room.digits)
    for word in range(0, _WORDS, 4):
        a = b = c = d = splat(np.uint16(0), _WORD_ROWS)
        for digit in range(digits):
            at = digit * _WORDS + word
            a = select(mask_of(peek(room.digits, at)), a | (1 << digit), a)
            b = select(mask_of(peek(room.digits, at + 1)), b | (1 << digit), b)
            c = select(mask_of(peek(room.digits, at + 2)), c | (1 << digit), c)
            d = select(mask_of(peek(room.digits, at + 3)), d | (1 << digit), d)
        row = place * BLOCK + word * _WORD_ROWS
        store(room.found, row, a)
        store(room.found, row + _WORD_ROWS, b)
        store(room.found, row + 2 * _WORD_ROWS, c)
        store(room.found, row + 3 * _WORD_ROWS, d)


@kernel
def score_by_bits(
    trees: BitTrees,
    values: Array,
    outputs: Array,
    columns: Array,
    start: int,
    stop: int,
    scores: Array,
    room: BitWorkspace,
) -> None:
    """Add all trees, in order, to `scores[:, start:stop]`, whose rows are binned in `columns`."""
    starts = trees.starts
    found = room.found
    count = len(outputs)
    for row in range(0, stop - start, BLOCK):
        size = min(BLOCK, stop - start - row)
        mark_intervals(trees.intervals, columns, row, size, room.passing)
        for t in range(count):
            turn = t % TOGETHER
            find_bit_leaves(trees, t, room, turn)
            total = scores[outputs[t], start + row :]
            d = values[starts[t] + t :]
            if len(scores) > 1 or t - turn + TOGETHER > count:
                for i in range(size):
                    total[i] += peek(d, peek(found, turn * BLOCK + i))
            elif turn == TOGETHER - 1:
                a = values[starts[t - 3] + t - 3 :]
                b = values[starts[t - 2] + t - 2 :]
                c = values[starts[t - 1] + t - 1 :]
                for i in range(size):
                    some = total[i] + peek(a, peek(found, i)) + peek(b, peek(found, BLOCK + i))
                    total[i] = (
                        some + peek(c, peek(found, 2 * BLOCK + i)) + peek(d, peek(found, 3 * BLOCK + i))
                    )
