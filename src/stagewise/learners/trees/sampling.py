"""Drawing the rows that choose a tree's splits.

A plain sample takes each row with the same probability. A sample by gradient takes a row with a probability
in proportion to its weighted gradient or Hessian, up to 1, and divides its derivatives by that probability
(Ibragimov and Gusev's minimal variance sampling). Sums then keep their expected values, and rows of a rare
class, of a large weight or with a large error are always taken.

The two constants of proportion are found from a fixed set of pilot rows. Every draw is keyed by the row's
number in the whole table, so the sample does not depend on how the rows are divided.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stagewise.learners.trees.state import PEAK_FIELDS, Rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import mix, uniform, uniforms
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.peers import Peers
from stagewise.runtime.vectors import poke

# Times the cube root of a tree's leaves, this many rows cost 0.1 to 0.3% of loss in 100 rounds.
_ROWS = 60_000
_LEAST_ROWS_PER_LEAF = 100  # trees that may isolate a few rows need to see them all
_LEAST_SHARE = 0.05  # below this, the steps that visit every row take most of the time
_MOST_SHARE = 0.5  # above this, drawing a sample costs about what it saves
_PILOT_ROWS = 4096  # even at the least share, they predict the sample's size to within a tenth or so
_PILOT_SEED = -3  # no seed of the user's, so that the pilot rows are unrelated to the folds
_HESSIAN_PART = 0.3  # of the share; a row with no gradient still tells how large a node is
_UNIFORM_PART = 0.05  # of the share; it bounds the factor by which any row is scaled up
_SETTLED = 0.98  # a threshold that falls by less than 2% is close enough
_SMALLEST = 1e-280
_BLOCK = 2048  # rows; their flags stay in the first-level cache
SIZE_MARGIN = 3
"""No sample by gradient is this many times its intended size: the parts above add up to 1.35 at most."""


def automatic_share(rows: int, leaves: int, scale: float = 1.0) -> float:
    """The share of rows to sample by gradient for trees of this many leaves; 1 if sampling would not pay."""
    share = max(scale * _ROWS * leaves ** (1 / 3) / rows, _LEAST_ROWS_PER_LEAF * leaves / rows, _LEAST_SHARE)
    return share if share <= _MOST_SHARE else 1.0


def choose_pilots(
    numbers: Sequence[Array], active: Sequence[Array], rows: int, peers: Peers
) -> tuple[list[Array], int]:
    """Each shard's pilot rows above their places among those of all shards; and how many places there are."""
    chosen = [
        np.flatnonzero(mask & (uniforms(_PILOT_SEED, own) < _PILOT_ROWS / rows))
        for own, mask in zip(numbers, active, strict=True)
    ]
    keys = [own[picked] for own, picked in zip(numbers, chosen, strict=True)]
    everyone = np.unique(np.concatenate(peers.gather(np.concatenate(keys))))
    pilots = [
        np.array([picked, np.searchsorted(everyone, own)], np.int64)
        for picked, own in zip(chosen, keys, strict=True)
    ]
    return pilots, len(everyone)


@inline
def weight_of(weight: Array, active: Array, i: int) -> float:
    """Row i's weight, or zero if it is not fitted."""
    return (weight[i] if len(weight) else 1.0) * active[i]


@inline
def times(value: float, weight: float) -> float:
    """Zero for a row with no weight, whatever its derivative."""
    return (value if weight else 0.0) * weight


@inline
def row_hash(number: int, salt: int) -> np.uint32:
    """32 random bits for a row, by steps that vectorize well."""
    key = np.uint32(np.uint32(number ^ np.uint32(salt)) * np.uint32(0x9E3779B1))
    return np.uint32(np.uint32(key ^ (key >> np.uint32(15))) * np.uint32(0x85EBCA6B))


@inline
def rates_of(control: Any) -> tuple[float, float, float]:
    """What `probability` needs, held where the compiler can keep it in registers."""
    return 1 / control.sure_gradient, 1 / control.sure_hessian, _UNIFORM_PART * control.subsample


@inline
def probability(rates: tuple[float, float, float], gradient: float, hessian: float) -> float:
    """The probability that a sample by gradient takes a row with these weighted derivatives."""
    return min(max(abs(gradient) * rates[0], hessian * rates[1], rates[2]), 1.0)


@inner
def measure_pilots(control: Any, gradient: Array, hessian: Array, rows: Rows, peaks: Array) -> None:
    """Write the sizes of this shard's pilot rows' derivatives after its peaks, as the bits of floats."""
    for k in range(PEAK_FIELDS, PEAK_FIELDS + 2 * control.pilot_count):
        peaks[k] = 0
    for k in range(rows.pilots.shape[1]):
        i = rows.pilots[0, k]
        at = PEAK_FIELDS + rows.pilots[1, k]
        w = weight_of(rows.weight, rows.active, i)
        g = np.float64(abs(times(gradient[i], w)))
        h = np.float64(times(1.0 if control.unit_hessian else hessian[i], w))
        peaks[at] = max(peaks[at], g.view(np.int64))
        peaks[at + control.pilot_count] = max(peaks[at + control.pilot_count], h.view(np.int64))


@inner
def _sure_size(peaks: Array, first: int, count: int, share: float) -> float:
    """The size from which a row must always be taken, for `share` of the pilot rows to be taken in all."""
    threshold = np.inf
    while True:
        wanted = share * count
        rest = 0.0
        for k in range(first, first + count):
            bits = 0
            for shard in range(len(peaks)):
                bits = max(bits, peaks[shard, k])
            size = np.int64(bits).view(np.float64)
            wanted -= size > threshold
            rest += 0.0 if size > threshold else size
        lower = max(rest / max(wanted, 1.0), _SMALLEST)
        if not lower < _SETTLED * threshold:
            return min(lower, threshold)
        threshold = lower


@inline
def set_thresholds(control: Any, peaks: Array) -> None:
    """Find the gradient and the Hessian from which a row is always taken, from all shards' pilot rows."""
    count = control.pilot_count
    share = control.subsample
    control.sure_gradient = _sure_size(peaks, np.int64(PEAK_FIELDS), count, share)
    control.sure_hessian = _sure_size(peaks, PEAK_FIELDS + count, count, _HESSIAN_PART * share)


@inner
def draw_sample(control: Any, gradient: Array, hessian: Array, rows: Rows) -> int:
    """List the rows that choose this tree's splits in `rows.members[0]`, and return how many there are."""
    index = rows.members
    total = len(rows.numbers)
    share = control.subsample
    if share == 1 and control.all_active:
        for i in range(total):
            poke(index, i, i)
        return total
    seed = mix(control.seed, -2)
    rates = rates_of(control)
    unit = control.unit_hessian
    chosen = rows.members[1]
    size = 0
    for first in range(0, total, _BLOCK):
        length = min(_BLOCK, total - first)
        numbers = rows.numbers[first:]
        active = rows.active[first:]
        if control.pilot_count:
            weight = rows.weight[first:]
            gradients = gradient[first:]
            hessians = hessian[first:]
            for i in range(length):
                w = weight_of(weight, active, i)
                chance = probability(rates, times(gradients[i], w), times(1.0 if unit else hessians[i], w))
                chosen[i] = (row_hash(numbers[i], seed) * 2.0**-32 < chance) & active[i]
        else:
            for i in range(length):
                chosen[i] = (uniform(seed, numbers[i]) < share) & active[i]
        for i in range(length):
            poke(index, size, first + i)
            size += chosen[i]
    return size
