"""Changing a grown tree's leaf values: to quantiles of the residuals, and to obey monotone constraints."""

import numpy as np

from stagewise.learners.trees.tree import HESSIAN, LANE, LEFT, RIGHT, VALUE, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.barrier import meet
from stagewise.runtime.jit import kernel
from stagewise.runtime.vectors import bump, peek, poke

_STEP_BITS = 4  # 16 buckets for each doubling of a residual
_OCTAVES_BELOW = 16  # residuals down to 2**-16 of their typical size are told apart
_OCTAVES = 24  # and up to 2**8 of it; the rest share the end buckets
_SIDE = _OCTAVES << _STEP_BITS
BUCKETS = 2 * _SIDE
_MAGNITUDE = 2**63 - 1


@kernel
def tally_residuals(
    y: Array,
    scores: Array,
    weight: Array,
    active: Array,
    leaves: Array,
    scale: float,
    unit: float,
    cells: int,
    tally: Array,
) -> None:
    """Bucket each leaf's residuals by sign and logarithm, about their typical size `scale`.

    `tally[0]` gets each bucket's weight in integer units, and `tally[1]` its smallest magnitude, coded so
    that the greatest code wins. Both combine across shards in any order.
    """
    for at in range(cells):
        tally[0, at] = tally[1, at] = 0
    lowest = (np.float64(scale).view(np.int64) >> (52 - _STEP_BITS)) - (_OCTAVES_BELOW << _STEP_BITS)
    weights = tally[0]
    codes = tally[1]
    for i in range(len(y)):
        if active[i]:
            bits = np.float64(y[i] - scores[i]).view(np.int64)
            step = min(max(((bits & _MAGNITUDE) >> (52 - _STEP_BITS)) - lowest, 0), _SIDE - 1)
            at = leaves[i] * BUCKETS + _SIDE + (step ^ (bits >> 63))
            bump(weights, at, np.int64((weight[i] if len(weight) else 1.0) * unit) + 1)
            poke(codes, at, max(peek(codes, at), _MAGNITUDE - (bits & _MAGNITUDE)))


@kernel
def read_quantiles(tallies: Array, barrier: Array, level: float, leaves: Array) -> None:
    """Set each leaf to its weighted quantile of the residuals, or at most 7% nearer to zero."""
    meet(barrier, len(tallies))
    for leaf in range(len(leaves)):
        total = 0
        for shard in range(len(tallies)):
            weights = tallies[shard, 0, leaf * BUCKETS :]
            for bucket in range(BUCKETS):
                total += weights[bucket]
        goal = max(1, np.int64(level * total))
        below = 0
        at = leaf * BUCKETS - 1
        code = 0
        while below < goal and total:
            at += 1
            for shard in range(len(tallies)):
                below += peek(tallies, shard * 2 * tallies.shape[2] + at)
        for shard in range(len(tallies) if total else 0):
            code = max(code, tallies[shard, 1, at])
        magnitude = np.int64(_MAGNITUDE - code).view(np.float64) if total else 0.0
        leaves[leaf, VALUE] = magnitude if at - leaf * BUCKETS >= _SIDE else -magnitude
    meet(barrier, len(tallies))


@kernel
def enforce_monotone(tree: Tree, directions: Array, scratch: Array) -> None:
    """Clip leaves so that, below a constrained split, one side never passes the other.

    `scratch` has a row for each split and then, from the end, for each leaf, so that a child's pointer
    indexes it: weighted sum of values, weight, floor and ceiling.
    """
    splits = tree.splits
    leaves = tree.leaves
    for leaf in range(len(leaves)):
        weight = max(leaves[leaf, HESSIAN], 1e-300)
        scratch[~leaf, 0] = weight * leaves[leaf, VALUE]
        scratch[~leaf, 1] = weight
    for s in range(len(splits) - 1, -1, -1):
        for k in range(2):
            scratch[s, k] = scratch[splits[s, LEFT], k] + scratch[splits[s, RIGHT], k]
    scratch[0, 2] = -np.inf
    scratch[0, 3] = np.inf
    for s in range(len(splits)):
        left = scratch[splits[s, LEFT]]
        right = scratch[splits[s, RIGHT]]
        direction = directions[splits[s, LANE]]
        floor = scratch[s, 2]
        ceiling = scratch[s, 3]
        left_value = min(max(left[0] / left[1], floor), ceiling)
        right_value = min(max(right[0] / right[1], floor), ceiling)
        middle = (left_value + right_value) / 2
        left[2] = middle if direction < 0 else floor
        left[3] = middle if direction > 0 else ceiling
        right[2] = middle if direction > 0 else floor
        right[3] = middle if direction < 0 else ceiling
    for leaf in range(len(leaves)):
        leaves[leaf, VALUE] = min(max(leaves[leaf, VALUE], scratch[~leaf, 2]), scratch[~leaf, 3])
