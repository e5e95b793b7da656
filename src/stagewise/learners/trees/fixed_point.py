"""Derivatives as integers, whose sums do not depend on the order or the sharding of the rows.

Splits are chosen on coarse sums. A row's gradient, its Hessian and a count of 1 share one int64, scaled so
that the sum over all rows cannot overflow: one add then updates a histogram cell. From the top down:

    gradient (signed) | Hessian | count

Hessian and count together are the `low` part, and act as one number. The count may wrap into the Hessian,
which can only make a large node look too small, and rarely. When one word would round most rows to
nothing, the gradient gets a plane of its own: `a` is then the gradient and `b` the low part; with one
plane they are the same word. Leaf values come from separate, much finer sums.
"""

from typing import Any

import numpy as np

from stagewise.learners.trees.sampling import probability, rates_of, row_hash, times, weight_of
from stagewise.learners.trees.state import SUM_FIELDS, Rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import mix
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import bump, peek, poke

_LEAST_BITS = 5  # with fewer for each row, one plane is too coarse to rank splits
_DITHERED_BITS = 14  # with fewer than these, rounding is random so that it has no bias
_BLOCK = 512  # rows; three fields of them fit in `Rows.scratch`
_MAGNITUDE = 2**63 - 1
_SMALLEST = 1e-280  # keeps the scale of all-zero derivatives finite


@inner
def measure(gradient: Array, hessian: Array, rows: Rows, unit_hessian: int, peaks: Array) -> None:
    """Write the largest weighted derivatives as the bits of floats, which order as the floats do."""
    top_gradient = top_hessian = 0
    for i in range(len(gradient)):
        w = weight_of(rows.weight, rows.active, i)
        g = np.float64(times(gradient[i], w))
        h = np.float64(times(1.0 if unit_hessian else hessian[i], w))
        top_gradient = max(top_gradient, g.view(np.int64) & _MAGNITUDE)
        top_hessian = max(top_hessian, h.view(np.int64) & _MAGNITUDE)
    peaks[0] = top_gradient
    peaks[1] = top_hessian


@inline
def _rounded(gradient: float, hessian: float, noise: float, count_bits: int) -> tuple[Any, Any]:
    """A row's scaled gradient as an integer, and its low part."""
    low = (np.int64(hessian + noise if hessian > 0 else 0.0) << count_bits) + 1
    return np.int64(np.floor(gradient + noise)), low


@inner
def pack(control: Any, gradient: Array, hessian: Array, rows: Rows) -> int:
    """Choose the coding and fill `rows.words`. Return how many gradients were not rounded away."""
    row_bits = control.sample_bits
    plain = control.unit_hessian > 1
    control.count_bits = 0
    if control.min_rows > 1 and not plain:
        control.count_bits = min(row_bits, max(control.min_row_bits + 3, 63 - 2 * (row_bits + 7)))
    hessian_bits = 0 if plain else (63 - control.count_bits) // 2 - row_bits
    gradient_bits = 63 - 2 * row_bits - control.count_bits - hessian_bits
    control.planes = 1
    control.gradient_shift = row_bits + control.count_bits + hessian_bits
    control.low_mask = (1 << control.gradient_shift) - 1
    if control.attempt or control.skewed or min(gradient_bits, 63 if plain else hessian_bits) < _LEAST_BITS:
        control.planes = 2
        control.gradient_shift = 0
        control.low_mask = _MAGNITUDE
        gradient_bits = 62 - row_bits
        hessian_bits = 0 if plain else 62 - row_bits - control.count_bits
    gradient_steps = 2.0 ** min(gradient_bits, 52) - 2
    hessian_steps = 0.0 if plain else 2.0 ** min(hessian_bits, 52) - 3
    # Divided by its probability, a derivative is at most the size from which rows are always sampled.
    gradient_scale = gradient_steps / max(control.top_gradient, control.sure_gradient, _SMALLEST)
    hessian_scale = hessian_steps / max(control.top_hessian, control.sure_hessian, _SMALLEST)
    control.gradient_unit = 1 / gradient_scale
    control.hessian_unit = 1.0 if plain else 1 / (hessian_scale * (1 << control.count_bits))
    control.count_mask = (1 << control.count_bits) - 1
    largest_low = ((int(hessian_steps) + 1) << control.count_bits) + 1 if control.count_bits else 1
    control.sure_low = (
        control.min_rows * largest_low
    )  # a sum this large has enough rows, even if its count has wrapped
    control.least_low = max(1, int(min(control.min_hessian / control.hessian_unit, 2.0**62)))

    # Rounding adds a uniform number in [0, 1), hashed from the row's number, or else a half.
    spread, centre = (2.0**-32, 0.0) if gradient_bits < _DITHERED_BITS else (0.0, 0.5)
    salt = mix(control.seed, -1)
    count_bits = control.count_bits
    shift = control.gradient_shift
    unit = control.unit_hessian
    weight = rows.weight
    active = rows.active
    numbers = rows.numbers
    rates = rates_of(control)
    resolved = 0
    for plane in range(control.planes):
        words = rows.words[plane]
        keep_gradient = -1 if plane == 0 else 0
        keep_low = -1 if plane == control.planes - 1 else 0
        # A sample by gradient is small, so only its rows are packed. Otherwise one straight pass is quicker.
        for k in range(control.sample_size if control.pilot_count else 0):
            i = peek(rows.members, k)
            w = peek(weight, i) if len(weight) else 1.0
            g = peek(gradient, i) * w
            h = w if unit else peek(hessian, i) * w
            factor = 1 / probability(rates, g, h)
            noise = row_hash(peek(numbers, i), salt) * spread + centre
            high, low = _rounded(g * factor * gradient_scale, h * factor * hessian_scale, noise, count_bits)
            resolved += abs(high & keep_gradient) > 1
            poke(words, i, ((high & keep_gradient) << shift) + (low & keep_low))
        for i in range(0 if control.pilot_count else len(gradient)):
            w = weight_of(weight, active, i)
            g = times(gradient[i], w)
            h = times(1.0 if unit else hessian[i], w)
            noise = row_hash(numbers[i], salt) * spread + centre
            high, low = _rounded(g * gradient_scale, h * hessian_scale, noise, count_bits)
            resolved += abs(high & keep_gradient) > 1
            words[i] = ((high & keep_gradient) << shift) + (low & keep_low)
    return resolved


@inline
def fine_scale(control: Any, top: float) -> float:
    """A power of two that takes `top` as far as the sum over all rows allows."""
    exponent = (np.float64(max(top, _SMALLEST)).view(np.int64) >> 52) - 1022
    return np.int64((1023 + 62 - control.row_bits - exponent) << 52).view(np.float64)


@inner
def sum_leaves(control: Any, gradient: Array, hessian: Array, rows: Rows, leaves: Array, sums: Array) -> None:
    """Add each row's derivatives and weight to its leaf's fine sums."""
    weight = rows.weight
    active = rows.active
    ordered = rows.scratch
    further = fine_scale(control, 1.0)
    curved = not control.unit_hessian
    for first in range(0, len(gradient), _BLOCK):
        size = min(_BLOCK, len(gradient) - first)
        found = leaves[first:]
        weights = weight[first:]
        mask = active[first:]
        for plane in range(control.planes):
            for field in range(0, 3, 1 if curved else 2):
                part, top = (
                    (hessian[first:], control.top_hessian)
                    if field
                    else (gradient[first:], control.top_gradient)
                )
                scale = fine_scale(control, control.top_weight if field == 2 else top)
                out = ordered[field * _BLOCK :]
                for i in range(size):
                    x = times(1.0 if field == 2 else part[i], weight_of(weights, mask, i)) * scale
                    out[i] = np.int64((x - np.int64(x)) * further if plane else x)
            for i in range(size):
                at = np.int64(found[i]) * SUM_FIELDS + 3 * plane
                g = ordered[i]
                h = ordered[_BLOCK + i]
                w = ordered[2 * _BLOCK + i]
                bump(sums, at, g)
                bump(sums, at + 2, w)
                if curved:
                    bump(sums, at + 1, h)


@inline
def leaf_sum(control: Any, sums: Array, leaf: int, field: int, top: float) -> float:
    """A leaf's gradient (field 0), Hessian (1) or weight (2), over all shards."""
    whole = part = 0
    for shard in range(len(sums)):
        whole += sums[shard, leaf * SUM_FIELDS + field]
        part += sums[shard, leaf * SUM_FIELDS + field + 3]
    return (whole + part / fine_scale(control, 1.0)) / fine_scale(control, top)
