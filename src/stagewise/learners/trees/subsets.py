"""Finding the best set of a category's levels to send left."""

from typing import Any

import numpy as np

from stagewise.learners.trees.bins import WIDTH
from stagewise.learners.trees.gains import NEVER, rules_of, worth_of_split
from stagewise.learners.trees.tree import SUBSET_BYTES
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inner
from stagewise.runtime.vectors import count, lane_of, load, peek, poke, splat

_ROOM = 256 + WIDTH  # the most levels, and one vector of padding; `scratch` holds five such lists
_LEVEL, _KEY, _SORTED, _A, _B = (k * _ROOM for k in range(5))


@inner
def find_subset_split(
    control: Any,
    node: Any,
    histogram: Array,
    second: int,
    lane: int,
    height: int,
    draw: float,
    candidate: Any,
    scratch: Array,
) -> None:
    """Improve `candidate`, whose gain is still the two sides' worth, by a split of a categorical lane.

    With few levels each is tried against the rest. Otherwise they are sorted by their smoothed Newton
    step, and each prefix is tried.
    """
    rules = rules_of(control, node)
    smoothing = control.category_smoothing / control.hessian_unit + rules.l2
    present = 0
    for level in range(height):
        low = peek(histogram, second + level * WIDTH) & rules.low_mask
        bits = np.float64((peek(histogram, level * WIDTH) >> rules.shift) / (low + smoothing)).view(np.int64)
        poke(scratch, _LEVEL + present, level)
        # An integer that orders as the float does, with ties broken by level.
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
    alone = height <= control.one_hot + 1
    a = 0
    b = 0
    for k in range(present):
        at = peek(scratch, _SORTED + k) * WIDTH
        a = peek(histogram, at) + (0 if alone else a)
        b = peek(histogram, second + at) + (0 if alone else b)
        poke(scratch, _A + k, a)
        poke(scratch, _B + k, b)
    best = NEVER
    chosen = 0
    choices = present if alone else present - 1
    only = int(draw * choices) if control.random_cuts else -1
    for first in range(0, present, WIDTH):
        left_a = load(scratch, _A + first, WIDTH)
        left_b = load(scratch, _B + first, WIDTH)
        worth = worth_of_split(rules, left_a, left_b, splat(0.0, WIDTH))
        for j in range(WIDTH):
            if (lane_of(worth, j) > best) & ((only < 0) | (only == first + j)):
                best = lane_of(worth, j)
                chosen = first + j
    if best <= candidate.gain:
        return
    candidate.gain = best
    candidate.lane = lane
    candidate.by_subset = 0 if alone else 1
    candidate.left_a = peek(scratch, _A + chosen)
    candidate.left_b = peek(scratch, _B + chosen)
    candidate.low = candidate.high = peek(scratch, _SORTED + chosen)
    if alone:
        return
    # Levels that the node has not seen go with its missing values or, failing those, with the larger side.
    members = candidate.subset
    unseen_left = 2 * (candidate.left_b & rules.low_mask) > rules.low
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
    candidate.low = 0
    candidate.high = height - 1
