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
_CUTOFF = 8.5  # of frequency times bandwidth: past it the Gaussian's transform is below 3e-16


@dataclass(frozen=True)
class Sample:
    """Sorted values, their weights (which sum to 1; just one if they are equal), and the support's bounds.

    `rows` is the number of rows that the values stand for, if their weights are counts.
    """

    x: Array
    weight: Array
    bounds: tuple[float, float]
    rows: float | None = None

    @property
    def noise(self) -> float:
        """The share of all pairs of rows that are a row with itself."""
        if self.rows is not None:
            return 1 / self.rows
        return float(self.weight @ self.weight) * len(self.x) / len(self.weight)

    def cover(self, widest: float) -> tuple[Array, Array]:
        """The stretches of the axis that bandwidths up to `widest` reach."""
        starts, ends = stretches(self.x, 2.01 * PADDING * widest)
        margin = PADDING * widest
        return np.clip(starts - margin, *self.bounds), np.clip(ends + margin, *self.bounds)


class Spectrum:
    """A sample binned on the given stretches, with nodes about `spacing` apart."""

    def __init__(self, sample: Sample, starts: Array, ends: Array, spacing: float) -> None:
        lengths = np.cumsum(np.r_[0.0, ends - starts])
        cells = next_fast_len(max(int(lengths[-1] / spacing) + 1, 256), real=True)
        shares = np.diff(np.round(lengths / lengths[-1] * (cells + 1 - len(starts)))).astype(np.int64)
        self.lattice = Lattice(starts, ends, shares)
        self.counts = self.lattice.spread_sorted(sample.x, sample.weight)
        self.counts[[0, -1]] *= 2  # the end nodes own half a cell
        self.cosines = dct(self.counts, 1) / 2
        """The mean of cos(frequency * (x - start)) over the sample."""
        self.length = float(lengths[-1])
        self.frequencies = np.arange(cells + 1) * np.pi / self.length

    def gains(self, bandwidth: float, rounds: Array) -> Array:
        """The filter 1 - (1 - Gaussian)^rounds, one row for each count, where it is not yet zero."""
        scaled = self.frequencies[: int(_CUTOFF / bandwidth / self.frequencies[1]) + 2] * bandwidth
        gains = np.empty((len(rounds), len(scaled)))
        gain = np.exp(-0.5 * scaled**2)
        done = 1
        for row, count in zip(gains, rounds, strict=True):
            if count == 2 * done:
                gain = gain * (2 - gain)
            elif count != done:
                with np.errstate(divide="ignore"):
                    gain = -np.expm1(count / done * np.log1p(-gain))
            row[:] = gain
            done = count
        return gains

    def risk_terms(self, noise: float, cdf_noise: float) -> tuple[Array, Array]:
        """A and B such that gains² @ A - gains @ B has three columns: the cross-validated integrated squared
        errors of the density and of the cdf, each up to a constant, and the density's variance over `noise`.

        A noise level is the share of all pairs that are a point with itself: 1/n for a plain sample.
        """
        power = self.cosines**2
        doubled = np.r_[self.cosines, self.cosines[-2::-1]][::2]
        signal = [(power - level * (1 + doubled) / 2) / max(1 - level, 0.5) for level in (noise, cdf_noise)]
        slow = np.r_[0.0, self.frequencies[1:] ** -2.0]
        squared = np.stack([power, power * slow, np.ones(len(power))], axis=1) * (2 / self.length)
        linear = np.stack([signal[0], signal[1] * slow, np.zeros(len(power))], axis=1) * (4 / self.length)
        squared[0] = linear[0] = 0.0
        return squared, linear

    def smooth(self, gain: Array, counts: Array | None = None) -> Array:
        """The filtered mass at each node."""
        transform = 2 * self.cosines if counts is None else dct(counts, 1)
        mass = idct(transform[: len(gain)] * gain, 1, len(transform))
        mass[np.abs(mass) < 1e-14 * mass.max()] = 0.0  # the transform's rounding errors
        return mass

    def correct(self, gain: Array, counts: Array | None = None) -> Array:
        """The estimate times the smooth of the counts over it: Jones, Linton and Nielsen's correction."""
        pilot = self.smooth(gain, counts)
        counts = self.counts if counts is None else counts
        ratio = np.divide(counts, pilot, out=np.zeros_like(pilot), where=pilot > 0)
        mass = np.maximum(pilot * self.smooth(gain, ratio), 0.0)
        return mass / np.trapezoid(mass)
