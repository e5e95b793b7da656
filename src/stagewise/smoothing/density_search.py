"""Choosing the bandwidth and the rounds of a density and of its cdf, by least-squares cross-validation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stagewise.learners.kernels.spectrum import Sample, Spectrum
from stagewise.runtime.arrays import Array

MOST_NODES = 2**22  # 32 MB for each array over the lattice
_SEARCH_NODES = 2**20  # fewer, since a search may build several lattices
_WINDOW = 64  # the ratio of the widest to the narrowest bandwidth on one lattice
_STEP = 2**0.25  # between bandwidths; the error changes by about 1% over half a step
_LEAST_ON_GRID = 1 / 3  # of the gaps near the median one; unrounded values have a sixth there by chance
_TEMPERATURE = 2.0  # as in Akaike's weights
_MOST_ROWS = 1e15  # for one value; it keeps their sum finite
_CAUTION = 0.5  # extra variance charged in averaging: cross-validation now and then undersmooths badly


@dataclass(frozen=True)
class Choice:
    """A filter, with the bandwidth and the rounds that count most in it."""

    gain: Array
    bandwidth: float
    rounds: int


class Resolution(NamedTuple):
    """What the ties of a sample say about it."""

    unit: float
    """What the values are rounded to, or 0."""
    noise: float
    """The share of all pairs that count as a point with itself."""
    row_mass: float
    """The mass of one observation, with its copies."""


def resolution(sample: Sample) -> Resolution:
    """Find the unit that the values are rounded to, and the noise level that their ties imply.

    Cross-validation takes tied pairs for a spike. Rounding explains as many of them as the neighbouring
    values predict; the rest (copied rows, favourite numbers) count as a point paired with itself.
    """
    x = sample.x
    changes = x[1:] != x[:-1]
    distinct = 1 + np.count_nonzero(changes)
    rows = sample.rows or len(x)
    if rows - distinct <= rows // 10_000 or distinct == 1:
        return Resolution(0.0, sample.noise, sample.noise)
    first = np.flatnonzero(np.r_[True, changes])
    mass = np.add.reduceat(np.broadcast_to(sample.weight, x.shape), first)
    gaps = np.diff(x[first])
    unit = float(np.median(gaps))
    near = np.abs(gaps - unit) < 0.25 * unit
    rough = mass @ mass
    if near.mean() >= _LEAST_ON_GRID:
        # A sixth of the squared second differences of the masses, which a smooth density hardly enters.
        rough -= 4 / 3 * (mass[1:] * mass[:-1]) @ near
        rough += (mass[2:] * mass[:-2]) @ (near[1:] & near[:-1]) / 3
    noise = max(sample.noise, float(rough))
    return Resolution(unit, noise, max(sample.noise, min(noise, float(np.median(mass)))))


def rows_counted(x: Array, weight: Array) -> float | None:
    """How many rows the positive weights of ascending x stand for. None if they are not counts.

    Whole numbers are counts. So are other weights on a grid of distinct values: the least is one row.
    """
    least = weight.min()
    if least == weight.max() and least <= 1:
        return None
    if not (weight % 1).any():
        return float(np.minimum(weight, _MOST_ROWS).sum())
    gaps = np.diff(x)
    if len(gaps) < 4 or not gaps.all():
        return None
    unit = np.median(gaps)
    if np.mean(np.abs(gaps - unit) < 0.01 * unit) < _LEAST_ON_GRID:
        return None
    shares = weight / weight.max()
    return float(shares.sum() / max(shares.min(), 1 / _MOST_ROWS))


def robust_scale(sample: Sample) -> float:
    """A deviation that far outliers do not inflate."""
    x = sample.x
    if len(sample.weight) == 1:
        low = x[len(x) // 20]
        high = x[-1 - len(x) // 20]
    else:
        low, high = x[np.searchsorted(np.cumsum(sample.weight), [0.05 + 1e-12, 0.95 - 1e-12])]
    if high > low:
        return float(high - low) / 3.3  # the middle 90% of a normal variable spans 3.3 deviations
    if x[-1] > x[0]:
        return float(x[-1] - x[0]) / 8
    return abs(float(x[0])) * 1e-3 or 1e-3


class DensitySearch:
    """Every pair of `bandwidths` and `rounds`, scored on one lattice."""

    def __init__(
        self, spectrum: Spectrum, bandwidths: Array, rounds: Array, ties: Resolution, cdf_noise: float
    ) -> None:
        self.spectrum = spectrum
        self.bandwidths = bandwidths
        self.rounds = rounds
        self.ties = ties
        self.gains = [spectrum.gains(bandwidth, rounds) for bandwidth in bandwidths]
        squared, linear = spectrum.risk_terms(ties.noise, cdf_noise)
        sums = [one**2 @ squared[: one.shape[1]] - one @ linear[: one.shape[1]] for one in self.gains]
        self.risk, self.cdf_risk, self.variance = np.array(sums).transpose(2, 0, 1)

    def _best(self, risk: Array) -> Choice:
        row, column = np.unravel_index(risk.argmin(), risk.shape)
        return Choice(self.gains[row][column], float(self.bandwidths[row]), int(self.rounds[column]))

    def best(self) -> Choice:
        return self._best(self.risk)

    def cdf(self) -> Choice:
        return self._best(self.cdf_risk)

    def average(self) -> Choice:
        """Weight the filters by Akaike's rule: the noise level times the density's height is a variance."""
        best = self.best()
        cosines = best.gain * self.spectrum.cosines[: len(best.gain)]
        height = (2 * np.sum(cosines**2) - 1) / self.spectrum.length
        risk = self.risk / self.ties.noise + _CAUTION * self.variance
        weights = np.exp((risk.min() - risk) / (_TEMPERATURE * height))
        gain = np.zeros(max(gains.shape[1] for gains in self.gains))
        for row, gains in zip(weights / weights.sum(), self.gains, strict=True):
            gain[: gains.shape[1]] += row @ gains
        return Choice(gain, best.bandwidth, best.rounds)


def search(sample: Sample, bandwidth: float | None, rounds: Array) -> DensitySearch:
    """Score the candidates, moving to a finer lattice for as long as the narrowest bandwidths win."""
    ties = resolution(sample)
    finest = float(np.spacing(np.abs(sample.x[len(sample.x) // 2]))) * 256
    if bandwidth is None and sample.x[0] == sample.x[-1]:
        bandwidth = robust_scale(sample)
        rounds = rounds[:1]
    if bandwidth is not None:
        return DensitySearch(_fixed(sample, bandwidth), np.array([bandwidth]), rounds, ties, sample.noise)
    floor = max(ties.unit, finest)
    widest = max(2.5 * robust_scale(sample), floor)
    while True:
        starts, ends = sample.cover(widest)
        affordable = 4 * float(np.sum(ends - starts)) / _SEARCH_NODES
        narrowest = min(max(widest / _WINDOW, floor, affordable), widest)
        count = 1 + round(np.log(widest / narrowest) / np.log(_STEP))
        spacing = max(min(narrowest / 4, widest / 64), affordable / 4)
        if spacing > widest / 2:
            raise ValueError("The values' tails are too long for one bandwidth. Estimate their logarithm.")
        spectrum = Spectrum(sample, starts, ends, spacing)
        found = DensitySearch(spectrum, np.geomspace(widest, narrowest, count), rounds, ties, sample.noise)
        best = found.best().bandwidth
        if best > 8 * spacing or 4 * best > widest / 2:
            return found
        widest = 4 * best


def _fixed(sample: Sample, bandwidth: float) -> Spectrum:
    starts, ends = sample.cover(bandwidth)
    length = float(np.sum(ends - starts))
    if not 0 < length / bandwidth * 4 <= MOST_NODES:
        raise ValueError(
            f"bandwidth={bandwidth:g} is too narrow for these values: the lattice has {MOST_NODES:,} nodes."
        )
    return Spectrum(sample, starts, ends, max(bandwidth / 128, length / MOST_NODES))
