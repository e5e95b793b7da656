"""Derivatives as integers, whose sums do not depend on the order or the sharding of the rows.

Splits are chosen on coarse sums. A row's gradient, its Hessian and a count of 1 share one int64, scaled so
that the sum over all rows cannot overflow: one add then updates a histogram cell. From the top down:

    gradient (signed) | Hessian | count

Hessian and count together are the `low` part, and act as one number. The count may wrap into the Hessian,
which can only make a large node look too small, and rarely. When one word would round most rows to
nothing, the gradient gets a plane of its own: `a` is then the gradient and `b` the low part; with one
plane they are the same word. Leaf values come from separate, much finer sums.
"""

import math
from typing import Any

import numpy as np

from stagewise.learners.trees.state import SUM_FIELDS, Rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import mix, uniform
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import bump, peek, poke

_LEAST_BITS = 5  # for each row, in one plane
_DITHERED_BITS = 14  # with fewer than these, rounding is random so that it has no bias
_MAGNITUDE = 2**63 - 1
_SMALLEST = 1e-290


@inline
def _bit_length(value: int) -> int:
    bits = 0
    while value >> bits:
        bits += 1
    return bits


@inline
def _weight_of(rows: Rows, i: int) -> float:
    weight = rows.weight[i] if len(rows.weight) else 1.0
    return weight if rows.active[i] else 0.0


@inner
def measure(gradient: Array, hessian: Array, rows: Rows, unit_hessian: int, peaks: Array) -> None:
    """Write the largest weighted derivatives as the bits of floats, which order as the floats do."""
    top_gradient = top_hessian = 0
    for i in range(len(gradient)):
        w = _weight_of(rows, i)
        g, h = np.float64(gradient[i] * w), np.float64(w if unit_hessian else hessian[i] * w)
        top_gradient = max(top_gradient, g.view(np.int64) & _MAGNITUDE if w else 0)
        top_hessian = max(top_hessian, h.view(np.int64) & _MAGNITUDE if w else 0)
    peaks[0], peaks[1] = top_gradient, top_hessian


@inner
def pack(c: Any, gradient: Array, hessian: Array, rows: Rows) -> int:
    """Choose the coding and fill `rows.words`. Return how many gradients were not rounded away."""
    numbers, words, size = rows.numbers, rows.words, len(gradient)
    row_bits, plain = _bit_length(c.total_rows), c.unit_hessian > 1
    c.count_bits = 0
    if c.min_rows > 1 and not plain:
        c.count_bits = min(row_bits, max(_bit_length(c.min_rows) + 3, 63 - 2 * (row_bits + 7)))
    hessian_bits = 0 if plain else (63 - c.count_bits) // 2 - row_bits
    gradient_bits = 63 - 2 * row_bits - c.count_bits - hessian_bits
    c.planes, c.gradient_shift = 1, row_bits + c.count_bits + hessian_bits
    c.low_mask = (1 << c.gradient_shift) - 1
    if c.attempt or c.skewed or min(gradient_bits, 63 if plain else hessian_bits) < _LEAST_BITS:
        c.planes, c.gradient_shift, c.low_mask = 2, 0, _MAGNITUDE
        gradient_bits, hessian_bits = 62 - row_bits, 0 if plain else 62 - row_bits - c.count_bits
    gradient_steps = 2.0 ** min(gradient_bits, 52) - 2
    hessian_steps = 0.0 if plain else 2.0 ** min(hessian_bits, 52) - 3
    gradient_scale = gradient_steps / max(c.top_gradient, _SMALLEST)
    hessian_scale = hessian_steps / max(c.top_hessian, _SMALLEST)
    c.gradient_unit = 1 / gradient_scale
    c.hessian_unit = 1.0 if plain else 1 / (hessian_scale * (1 << c.count_bits))
    c.count_mask = (1 << c.count_bits) - 1
    c.sure_low = c.min_rows * (((int(hessian_steps) + 1) << c.count_bits) + 1 if c.count_bits else 1)
    c.least_low = max(1, int(min(c.min_hessian / c.hessian_unit, 2.0**62)))

    spread, centre = (2.0**-32, 0.0) if gradient_bits < _DITHERED_BITS else (0.0, 0.5)
    salt, count_bits, shift, unit = mix(c.seed, -1), c.count_bits, c.gradient_shift, c.unit_hessian
    wide, second, resolved = c.planes == 2, words[1], 0
    for i in range(size):
        w = _weight_of(rows, i)
        key = np.uint32(np.uint32(numbers[i] ^ np.uint32(salt)) * np.uint32(0x9E3779B1))
        noise = np.uint32(np.uint32(key ^ (key >> np.uint32(15))) * np.uint32(0x85EBCA6B)) * spread + centre
        g = np.int64(np.floor(gradient[i] * w * gradient_scale + noise)) if w else 0
        h = (w if unit else hessian[i] * w) * hessian_scale
        low = (np.int64(h + noise if h > 0 else 0.0) << count_bits) + 1
        resolved += abs(g) > 1
        poke(words, i, g if wide else (g << shift) + low)
        if wide:
            second[i] = low
    return resolved


@inner
def draw_bag(c: Any, rows: Rows) -> int:
    """List the rows that choose this tree's splits in `rows.index[0]`, and return how many there are."""
    index, active, numbers, share, seed = rows.index, rows.active, rows.numbers, c.subsample, mix(c.seed, -2)
    if share == 1 and c.all_active:
        for i in range(len(numbers)):
            poke(index, i, i)
        return len(numbers)
    size, chosen = 0, rows.index[1]
    for i in range(len(numbers)):
        chosen[i] = (uniform(seed, numbers[i]) < share) & active[i]
    for i in range(len(numbers)):
        poke(index, size, i)
        size += chosen[i]
    return size


@inline
def fine_scale(c: Any, top: float) -> float:
    """A power of two that takes `top` as far as the sum over all rows allows."""
    return math.ldexp(1.0, 62 - _bit_length(c.total_rows) - math.frexp(max(top, _SMALLEST))[1])


@inner
def sum_leaves(c: Any, gradient: Array, hessian: Array, rows: Rows, leaves: Array, sums: Array) -> None:
    """Add each row's derivatives and weight to its leaf's fine sums."""
    gradient_scale, hessian_scale = fine_scale(c, c.top_gradient), fine_scale(c, c.top_hessian)
    weight_scale, further, unit, wide = (
        fine_scale(c, c.top_weight),
        fine_scale(c, 1.0),
        c.unit_hessian,
        c.planes == 2,
    )
    for i in range(len(gradient)):
        at = np.int64(leaves[i]) * SUM_FIELDS
        w = _weight_of(rows, i)
        g = gradient[i] * w * gradient_scale if w else 0.0
        h = (w if unit else hessian[i] * w) * hessian_scale if w else 0.0
        bump(sums, at, np.int64(g))
        bump(sums, at + 1, np.int64(h))
        bump(sums, at + 2, np.int64(w * weight_scale))
        if wide:
            bump(sums, at + 3, np.int64((g - np.int64(g)) * further))
            bump(sums, at + 4, np.int64((h - np.int64(h)) * further))


@inline
def leaf_sums(c: Any, sums: Array, leaf: int) -> tuple[float, float, float]:
    """A leaf's gradient, Hessian and weight over all shards."""
    g = h = w = more_g = more_h = 0
    for shard in range(len(sums)):
        at = shard * sums.shape[1] + leaf * SUM_FIELDS
        g, h, w = g + peek(sums, at), h + peek(sums, at + 1), w + peek(sums, at + 2)
        more_g, more_h = more_g + peek(sums, at + 3), more_h + peek(sums, at + 4)
    further = fine_scale(c, 1.0)
    return (
        (g + more_g / further) / fine_scale(c, c.top_gradient),
        (h + more_h / further) / fine_scale(c, c.top_hessian),
        w / fine_scale(c, c.top_weight),
    )
