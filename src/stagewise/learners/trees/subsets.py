"""Finding the best set of a category's levels to send left."""

from typing import Any

import numpy as np

from stagewise.learners.trees.bins import WIDTH
from stagewise.learners.trees.gains import NEVER, judge_of, worth_of_split
from stagewise.learners.trees.tree import SUBSET_BYTES
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inner
from stagewise.runtime.vectors import count, lane_of, load, peek, poke, splat

_ROOM = 256 + WIDTH
_LEVEL, _KEY, _SORTED, _A, _B = (k * _ROOM for k in range(5))


@inner
def offer_subset(
    c: Any,
    node: Any,
    histogram: Array,
    second: int,
    lane: int,
    height: int,
    draw: float,
    offer: Any,
    scratch: Array,
) -> None:
    """Improve `offer`, whose gain is still the two sides' worth, by a split of a categorical lane.

    With few levels each is tried against the rest. Otherwise they are sorted by their smoothed Newton
    step, and each prefix is tried.
    """
    judge = judge_of(c, node)
    smoothing, present = c.category_smoothing / c.hessian_unit + judge.l2, 0
    for level in range(height):
        low = peek(histogram, second + level * WIDTH) & judge.low_mask
        bits = np.float64((peek(histogram, level * WIDTH) >> judge.shift) / (low + smoothing)).view(np.int64)
        poke(scratch, _LEVEL + present, level)  # an integer that orders as the float does, ties by level
        poke(scratch, _KEY + present, ((bits ^ ((bits >> 63) & (2**63 - 1))) & ~255) | level)
        present += low > 0
    for k in range(present, present + WIDTH):
        poke(scratch, _KEY + k, 2**63 - 1)
        poke(scratch, _A + k, 0)
        poke(scratch, _B + k, 0)
    for k in range(present):
        rank = 0
        for other in range(0, present, WIDTH):
            rank += count(load(scratch, _KEY + other, WIDTH) < peek(scratch, _KEY + k))
        poke(scratch, _SORTED + rank, peek(scratch, _LEVEL + k))
    alone, a, b = height <= c.one_hot + 1, 0, 0
    for k in range(present):
        at = peek(scratch, _SORTED + k) * WIDTH
        a, b = peek(histogram, at) + (0 if alone else a), peek(histogram, second + at) + (0 if alone else b)
        poke(scratch, _A + k, a)
        poke(scratch, _B + k, b)
    best, chosen = NEVER, 0
    only = int(draw * (present if alone else present - 1)) if c.random_cuts else -1
    for first in range(0, present, WIDTH):
        left_a, left_b = load(scratch, _A + first, WIDTH), load(scratch, _B + first, WIDTH)
        worth = worth_of_split(judge, left_a, left_b, splat(0.0, WIDTH))
        for j in range(WIDTH):
            if (lane_of(worth, j) > best) & ((only < 0) | (only == first + j)):
                best, chosen = lane_of(worth, j), first + j
    if best <= offer.gain:
        return
    offer.gain, offer.lane, offer.by_subset = best, lane, 0 if alone else 1
    offer.left_a, offer.left_b = peek(scratch, _A + chosen), peek(scratch, _B + chosen)
    offer.low = offer.high = peek(scratch, _SORTED + chosen)
    if alone:
        return
    # Levels that the node has not seen go with its missing values or, failing those, with the larger side.
    members, unseen_left = offer.subset, 2 * (offer.left_b & judge.low_mask) > judge.low
    for k in range(present):
        if peek(scratch, _SORTED + k) == 0:
            unseen_left = k <= chosen
    for k in range(SUBSET_BYTES):
        members[k] = 0
    for level in range(height if unseen_left else 0):
        members[level >> 3] |= 1 << (level & 7)
    for k in range(present):
        level = peek(scratch, _SORTED + k)
        members[level >> 3] ^= np.int64((k <= chosen) != unseen_left) << (level & 7)
    offer.low, offer.high = 0, height - 1
