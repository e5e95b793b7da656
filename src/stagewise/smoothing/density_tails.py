"""The density where values are too sparse for the bandwidth that suits the bulk of them.

One bandwidth leaves a spike on each value of a long tail, and nothing between them. Here such a value gets
a heavy-tailed kernel as wide as the distance to its neighbours.
"""

import numpy as np

from stagewise.learners.kernels.spectrum import Sample, Spectrum
from stagewise.runtime.arrays import Array
from stagewise.smoothing.density_search import robust_scale
from stagewise.smoothing.polyline import Polyline

_NEIGHBOURS = 4  # rows that measure how sparse a place is
_ISOLATED = 2.0  # times the detail of the bulk: with neighbours nearer than this, its kernels overlap
_WIDTH = 0.5  # a kernel's scale, as a share of the distance to the last of those rows
_MOST_KERNELS = 128  # more are pooled, since every kernel is evaluated at the knots of all
_UNSEEN = 0.25  # rows' worth of mass in one wide kernel, for draws from where none has come yet
_OFFSETS = np.r_[0.0, 0.25, 0.5, np.geomspace(0.75, 1e3, 30), np.geomspace(2e3, 1e30, 60)]
"""A kernel's knots, in units of its scale: close enough for straight lines wherever it has mass."""


def sparse_part(
    sample: Sample, spectrum: Spectrum, detail: float, row_mass: float
) -> tuple[Polyline, float, Array]:
    """Return the density of the isolated values, their share of the mass, and the counts without them.

    `detail` is the width that the bulk's estimate resolves, and `row_mass` the mass of one observation.
    """
    occupied = np.flatnonzero(spectrum.counts > 0)
    x = spectrum.lattice.nodes()[occupied]
    mass = spectrum.counts[occupied]
    mass[(occupied == 0) | (occupied == len(spectrum.counts) - 1)] /= 2  # the counts double them
    ranks = np.cumsum(mass) - mass / 2

    def spacing(at: Array, reach: float) -> Array:
        """The distance within which `reach` of the mass lies, on the side where that is less."""
        here = np.interp(at, ranks, x)
        below = here - np.interp(at - reach, ranks, x, left=-np.inf)
        above = np.interp(at + reach, ranks, x, right=np.inf) - here
        return np.minimum(np.minimum(below, above), x[-1] - x[0])

    reach = _NEIGHBOURS * row_mass
    isolation = np.clip(spacing(ranks, reach) / detail - _ISOLATED, 0.0, 1.0)
    # A node that holds many rows is a peak, however far its neighbours are.
    isolation *= np.clip(2 - mass / reach, 0.0, 1.0) * (1 - 1e-6)
    counts = spectrum.counts.copy()
    counts[occupied] *= 1 - isolation

    chosen, weights = _pooled(mass * isolation)
    reach = max(reach, float(np.median(weights)) * _NEIGHBOURS) if len(chosen) else reach
    scales = _WIDTH * np.maximum(spacing(ranks[chosen], reach), detail)
    centres = np.r_[x[chosen], np.interp(0.5, ranks, x)]
    scales = np.r_[scales, max(robust_scale(sample), detail)]
    weights = np.r_[weights, _UNSEEN * row_mass]
    share = weights.sum() / (1 + weights[-1])
    return _mixture(centres, scales, weights, sample.bounds), float(share), counts


def _pooled(mass: Array) -> tuple[Array, Array]:
    """The positions of a bounded number of nodes, and the mass that each stands for."""
    held = np.flatnonzero(mass > 0)
    if len(held) <= _MOST_KERNELS:
        return held, mass[held]
    # Pools shrink toward both ends, where the values lie furthest apart.
    places = (1 - np.cos(np.linspace(0, np.pi, _MOST_KERNELS + 1))) / 2
    edges = np.unique(np.round(places * len(held)).astype(np.intp))
    return held[(edges[:-1] + edges[1:]) // 2], np.add.reduceat(mass[held], edges[:-1])


def _mixture(centres: Array, scales: Array, weights: Array, bounds: tuple[float, float]) -> Polyline:
    """Student's kernels of two degrees of freedom, each cut off at the bounds, as a density."""
    x = _knots(centres, scales, bounds)
    ends = (x[[0, -1], None] - centres) / scales
    inside = np.diff(ends / np.sqrt(2 + ends**2), axis=0)[0] / 2
    base = 2 + np.minimum(np.abs(x[:, None] - centres) / scales, 1e50) ** 2
    height = (1 / (base * np.sqrt(base))) @ (weights / scales / inside)
    return Polyline(x, height / np.trapezoid(height, x))


def _knots(centres: Array, scales: Array, bounds: tuple[float, float]) -> Array:
    """Each kernel's own knots, as far as the next kernel's centre."""
    order = np.argsort(centres)
    centres = centres[order, None]
    offsets = scales[order, None] * _OFFSETS
    left = centres - offsets
    right = centres + offsets
    left[1:] = np.maximum(left[1:], centres[:-1])
    right[:-1] = np.minimum(right[:-1], centres[1:])
    return np.unique(np.clip([left, right], *bounds))
