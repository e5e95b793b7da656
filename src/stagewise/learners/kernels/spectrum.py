"""The boosted Gaussian smoother on binned counts, as a filter on their cosine transform.

The cosine transform reflects at both ends of the lattice. An end is either a bound of the support, or so
far from the data that nothing reaches it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct, next_fast_len

from stagewise.learners.kernels.binning import Lattice, stretches
from stagewise.runtime.arrays import Array

PADDING = 16  # bandwidths beyond the data
_CUTOFF = 9.0  # of frequency times bandwidth: past it the Gaussian's transform is below 3e-18


@dataclass(frozen=True)
class Sample:
    """Sorted values, with weights that sum to 1, and the bounds of their support."""

    x: Array
    weight: Array
    bounds: tuple[float, float]

    def cover(self, widest: float) -> tuple[Array, Array]:
        """The stretches of the axis that bandwidths up to `widest` reach."""
        starts, ends = stretches(self.x, 2.01 * PADDING * widest)
        return np.clip(starts - PADDING * widest, *self.bounds), np.clip(
            ends + PADDING * widest, *self.bounds
        )


class Spectrum:
    """A sample binned on the given stretches, with nodes about `spacing` apart."""

    def __init__(self, sample: Sample, starts: Array, ends: Array, spacing: float) -> None:
        lengths = np.cumsum(np.r_[0.0, ends - starts])
        cells = next_fast_len(max(int(lengths[-1] / spacing) + 1, 256), real=True)
        shares = np.diff(np.round(lengths / lengths[-1] * (cells + 1 - len(starts)))).astype(np.int64)
        self.lattice = Lattice(starts, ends, shares)
        self.counts = self.lattice.spread(sample.x, sample.weight[None])[0]
        self.counts[[0, -1]] *= 2  # the end nodes own half a cell
        self.cosines = dct(self.counts, 1) / 2
        """The mean of cos(frequency * (x - start)) over the sample."""
        self.length = float(lengths[-1])
        self.frequencies = np.arange(cells + 1) * np.pi / self.length

    def gains(self, bandwidth: float, rounds: Array) -> Array:
        """The filter 1 - (1 - Gaussian)^rounds, one row for each count, where it is not yet zero."""
        scaled = self.frequencies[: int(_CUTOFF / bandwidth / self.frequencies[1]) + 2] * bandwidth
        with np.errstate(divide="ignore"):
            gains = -np.expm1(rounds[:, None] * np.log1p(-np.exp(-0.5 * scaled**2)))
        gains[:, 0] = 1.0
        return gains

    def risks(self, gains: Array, noise: float, cdf_noise: float) -> tuple[Array, Array]:
        """Cross-validated integrated squared errors of the density and of the cdf, each up to a constant.

        A noise level is the share of all pairs that are a point with itself: 1/n for a plain sample.
        """
        gains, index = gains[:, 1:], np.arange(1, gains.shape[1])
        power = self.cosines[index] ** 2
        own = (1 + self.cosines[np.minimum(2 * index, 2 * (len(self.cosines) - 1 - index))]) / 2
        squares = gains**2 * power

        def risk(level: float, weight: Array) -> Array:
            signal = (power - level * own) / max(1 - level, 0.5)
            return (squares @ weight - 2 * gains @ (signal * weight)) * 2 / self.length

        return risk(noise, np.ones(len(index))), risk(cdf_noise, self.frequencies[index] ** -2.0)

    def smooth(self, gain: Array, counts: Array | None = None) -> Array:
        """The filtered mass at each node."""
        transform = 2 * self.cosines if counts is None else dct(counts, 1)
        mass = idct(transform[: len(gain)] * gain, 1, len(transform))
        mass[np.abs(mass) < 1e-14 * mass.max()] = 0.0  # the transform's rounding errors
        return mass

    def correct(self, gain: Array) -> Array:
        """The estimate times the smooth of the counts over it: Jones, Linton and Nielsen's correction."""
        pilot = self.smooth(gain)
        ratio = np.divide(self.counts, pilot, out=np.zeros_like(pilot), where=pilot > 0)
        mass = np.maximum(pilot * self.smooth(gain, ratio), 0.0)
        return mass / np.trapezoid(mass)
