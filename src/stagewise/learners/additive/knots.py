"""The knots of a numeric feature, and where values lie among them."""

import numpy as np

from stagewise.learners.kernels.summaries import summary_limits
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel
from stagewise.storage.privacy import MIN_ROWS

MOST_KNOTS = 400  # enough for each day of a year to have its own
_LARGEST = 1e150  # larger values count as this one, so that differences and squares stay finite


@kernel
def _group_means(values: Array, counts: Array, least: float, means: Array) -> int:
    """Write the means of runs of `least` rows or more, and return how many. A common value stands alone."""
    found = 0
    rows = 0.0
    mean = 0.0
    for i in range(len(values)):
        rows += counts[i]
        mean = values[i] if rows == counts[i] else mean + (values[i] - mean) * counts[i] / rows
        if rows >= least or i + 1 == len(values) or counts[i + 1] >= least:
            if rows >= MIN_ROWS:
                means[found] = mean
                found += 1
            rows = 0.0
    return found


def _halved(knots: Array, distinct: Array) -> Array:
    """Add a knot in the middle of each gap that has values in it, if there is room for them all."""
    filled = np.searchsorted(distinct, knots[1:]) > np.searchsorted(distinct, knots[:-1], side="right")
    middles = (knots[:-1] + knots[1:])[filled] / 2
    return np.union1d(knots, middles) if len(knots) + len(middles) <= MOST_KNOTS else knots


def find_knots(values: Array, zeros: int, margin: float) -> tuple[Array, slice]:
    """Return rising knots for `values` and as many more `zeros`, and which of the knots are inner ones.

    An inner knot is the mean of five rows or more, or halfway between two such. An outer knot is added at
    an end where the values trail off; it lies `margin` times their range beyond where they seem to stop.
    """
    values = values[~np.isnan(values)].astype(np.float64).clip(-_LARGEST, _LARGEST)
    kept_zeros = min(zeros, 2 * MIN_ROWS)  # as many as the limits can depend on
    values = np.sort(np.append(values, np.zeros(kept_zeros)) if zeros else values)
    if len(values) < 2 * MIN_ROWS:
        return np.empty(0), slice(0, 0)
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    distinct = values[firsts]
    counts = np.append(firsts[1:], len(values)) - firsts
    if zeros:
        counts[distinct == 0] += zeros - kept_zeros

    least = MIN_ROWS
    if len(distinct) > MOST_KNOTS:
        # A common value takes one knot however many rows it has, which leaves more knots for the others.
        least = max(least, np.minimum(counts, counts.sum() / MOST_KNOTS).sum() / MOST_KNOTS)
    means = np.empty(len(distinct))
    inner = means[: _group_means(distinct, counts, float(least), means)]
    if not len(inner):
        return inner, slice(0, 0)
    inner = _halved(inner, distinct)

    low, high = summary_limits(np.append(values[: 2 * MIN_ROWS], values[-2 * MIN_ROWS :]))
    reach = margin * (high - low)
    below = [low - reach] if counts[0] < MIN_ROWS and low < inner[0] else []
    above = [high + reach] if counts[-1] < MIN_ROWS and high > inner[-1] else []
    return np.concatenate([below, inner, above]), slice(len(below), len(below) + len(inner))


@inline
def position_among(value: float, knots: Array) -> float:
    """Return the position of one value; see `locate`."""
    last = len(knots) - 1
    if np.isnan(value):
        return last + 1.0
    if value >= knots[last]:
        return float(last)
    if value <= knots[0]:
        return 0.0
    low = np.uint64(0)
    width = np.uint64(last)
    while width > np.uint64(1):  # a binary search in which a product takes the place of a branch
        half = width >> np.uint64(1)
        low += half * np.uint64(knots[low + half] <= value)
        width -= half
    return float(low) + (value - knots[low]) / (knots[low + np.uint64(1)] - knots[low])


@kernel
def _locate(values: Array, knots: Array, positions: Array) -> None:
    for i in range(len(values)):
        positions[i] = position_among(values[i], knots)


def locate(values: Array, knots: Array) -> Array:
    """Return each value's position: 2.25 is a quarter of the way from knot 2 to knot 3.

    Values past an end are at that end. A missing value is at `len(knots)`.
    """
    positions = np.empty(len(values), np.float32)
    _locate(np.array(values, np.float64), knots, positions)
    return positions


def level_slots(codes: Array, levels: int) -> Array:
    """Return each code as an integer, or `levels` for one that is missing or unknown."""
    return np.where((codes >= 0) & (codes < levels), codes, levels).astype(np.intp)
