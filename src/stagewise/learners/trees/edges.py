"""Choosing where to cut a numeric feature into bins."""

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.vectors import peek, poke

_LARGEST = float(np.finfo(np.float64).max)


@inline
def _between(low: float, high: float) -> float:
    """A threshold with low <= threshold < high, finite wherever one exists."""
    middle = min(max(low / 2 + high / 2, -_LARGEST), _LARGEST)
    return middle if low <= middle < high else low


@kernel
def _cut(values: Array, mass: Array, max_bins: int, edges: Array) -> int:
    """Write the edges for sorted `values` of weight `mass`, and return their number. It overwrites both."""
    # Merge equal values, in place.
    distinct = 0
    total = 0.0
    previous = np.nan
    held = 0.0
    for i in range(len(values)):
        value = values[i]
        if value != value:
            break
        new = value != previous
        held = mass[i] + (0.0 if new else held)
        total += mass[i]
        distinct += new
        poke(values, distinct - 1, value)
        poke(mass, distinct - 1, held)
        previous = value
    # A value that fills a bin by itself gets one. The rest share the other bins evenly.
    heavy = total / max_bins if distinct > max_bins else 0.0
    light_bins = max_bins
    for i in range(distinct):
        if mass[i] >= heavy:
            total -= mass[i]
            light_bins -= 1
    cuts = 0
    held = 0.0
    share = total / max(light_bins, 1)
    for i in range(distinct - 1):
        here = peek(mass, i)
        following = peek(mass, i + 1)
        held += here
        if held >= share or here >= heavy or (following >= heavy and cuts + 2 * light_bins < 2 * max_bins):
            if cuts == max_bins - 1:
                break
            edges[cuts] = _between(peek(values, i), peek(values, i + 1))
            cuts += 1
            if here < heavy:
                total -= held
                light_bins -= 1
                share = total / max(light_bins, 1)
            held = 0.0
    return cuts


def find_edges(values: Array, weight: Array | None, max_bins: int) -> Array:
    """Rising thresholds that give up to `max_bins` bins of about equal weight. NaN is ignored.

    With no more distinct values than bins, every midpoint is a threshold.
    """
    if weight is None:
        ordered = np.sort(values).astype(np.float64, copy=False)
        mass = np.ones(len(values))
    else:
        order = np.argsort(values)
        ordered = values[order].astype(np.float64, copy=False)
        mass = weight[order]
    edges = np.empty(min(max_bins, len(values)))
    return edges[: _cut(ordered, mass, max_bins, edges)]
