"""From the filters that a search chose to a density and a distribution function."""

import numpy as np

from stagewise.learners.kernels.guards import sharpening
from stagewise.learners.kernels.spectrum import Sample, Spectrum
from stagewise.runtime.arrays import Array
from stagewise.smoothing.density_search import Choice, DensitySearch
from stagewise.smoothing.density_tails import sparse_part
from stagewise.smoothing.polyline import Polyline

# Of the ordinary estimate at the same level of detail. Boosting's negative lobes may not dig below it.
_FLOOR = 0.2


def estimate(
    sample: Sample, found: DensitySearch, pdf: Choice, cdf: Choice, *, multiply: bool, adapt_tails: bool
) -> tuple[Polyline, Polyline]:
    """Return the density and the distribution function.

    With `adapt_tails`, isolated values get wider kernels of their own, and the density is positive
    throughout the support.
    """
    spectrum = found.spectrum
    if multiply:
        cdf_mass = _filtered(spectrum, cdf, multiply)
    elif adapt_tails:
        cdf_mass = _without_echoes(spectrum, spectrum.smooth(cdf.gain), sample, cumulative=True)
    else:
        cdf_mass = spectrum.smooth(cdf.gain)
    if adapt_tails:
        density = _adaptive_density(sample, found, pdf, multiply)
    else:
        density = _density(spectrum, _filtered(spectrum, pdf, multiply))
    return density, _distribution(spectrum, cdf_mass)


def _plain_gain(spectrum: Spectrum, bandwidth: float) -> Array:
    return spectrum.gains(bandwidth, np.array([1]))[0]


def _filtered(spectrum: Spectrum, choice: Choice, multiply: bool, counts: Array | None = None) -> Array:
    if multiply:
        return spectrum.correct(_plain_gain(spectrum, choice.bandwidth), counts)
    return spectrum.smooth(choice.gain, counts)


def _adaptive_density(sample: Sample, found: DensitySearch, choice: Choice, multiply: bool) -> Polyline:
    """The boosted estimate of the values that have close neighbours, plus the sparse part."""
    spectrum = found.spectrum
    detail = choice.bandwidth / sharpening(choice.rounds)
    sparse, sparse_mass, counts = sparse_part(sample, spectrum, detail, found.ties.row_mass)
    mass = _filtered(spectrum, choice, multiply, counts)
    if not multiply:
        mass = _without_echoes(spectrum, mass, sample, cumulative=False)
        # Half as wide, or the floor itself would spill over sharp edges.
        floor = _FLOOR * spectrum.smooth(_plain_gain(spectrum, detail / 2), counts)
        mass = np.maximum(mass, floor)
    dense = _density(spectrum, mass)
    x = np.union1d(dense.x, sparse.x)
    height = (1 - sparse_mass) * dense(x) + sparse_mass * sparse(x)
    return Polyline(x, height)


def _density(spectrum: Spectrum, mass: Array) -> Polyline:
    x = spectrum.lattice.nodes()
    height = np.maximum(mass, 0.0) / spectrum.lattice.steps()
    return Polyline.through(x, height / np.trapezoid(height, x), [0.0])


def _distribution(spectrum: Spectrum, mass: Array) -> Polyline:
    """Accumulated before clipping, which would move mass into the tails; then made monotone by sorting."""
    total = np.r_[0.0, np.cumsum(mass[1:] + mass[:-1])]
    levels = np.sort(np.clip(total / total[-1], 0.0, 1.0).round(13))
    return Polyline.through(spectrum.lattice.nodes(), levels, [0.0, 1.0])


def _without_echoes(spectrum: Spectrum, mass: Array, sample: Sample, cumulative: bool) -> Array:
    """Many rounds ripple on beyond the data. End each tail where its mass, or its sum, first runs out."""
    mass = mass.copy()
    x = spectrum.lattice.nodes()
    below = mass[: np.searchsorted(x, sample.x[0])]
    above = mass[np.searchsorted(x, sample.x[-1], "right") :][::-1]
    for tail in (below, above):
        spent = np.flatnonzero((np.cumsum(tail) if cumulative else tail) < 0)
        if len(spent):
            tail[: spent[-1] + 1] = 0.0
    return mass
