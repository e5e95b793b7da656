"""A fitted smooth: a weighted mean of boosted smoothers, over bandwidths and rounds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from stagewise.learners.kernels.bands import Bands
from stagewise.learners.kernels.family import BandwidthFit, Family
from stagewise.learners.kernels.guards import LineFit, SpaceFit
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record

_MOST_MEMBERS = 1024  # more than any search tries, so a file with more is damaged
_BLOCK = 2**16  # rows predicted at a time


def shares(knots: Array, X: Array) -> Iterator[tuple[int, Array | slice, Array]]:
    """For each knot: its position, the rows near it, and its share in each. A row's shares sum to 1."""
    if len(knots) == 1:
        yield 0, slice(None), np.ones(len(X))
        return
    place = np.interp(X[:, 0], knots, np.arange(len(knots), dtype=float))
    for region in range(len(knots)):
        if len(rows := np.flatnonzero((place > region - 1) & (place < region + 1))):
            yield region, rows, 1 - np.abs(place[rows] - region)


@record("kernel_fit", "family nodes knots regions freedom inflation widens")
@dataclass(frozen=True)
class Smooth(Cached):
    """Each knot on the first feature has its own members, whose weights sum to 1; between knots they blend.

    `freedom` is the trace of the matrix from responses to fitted values, with the weights held fixed.
    `inflation` multiplies the sampling variance, for correlated errors. `widens` says whether the band
    grows past the edge of the data.
    """

    family: Family
    nodes: KernelNodes
    knots: Array
    regions: tuple[tuple[BandwidthFit, ...], ...]
    freedom: float
    inflation: float = 1.0
    widens: bool = True

    def __post_init__(self) -> None:
        expect(self.knots, "knots", np.float64, len(self.regions))
        if not (self.regions and all(self.regions) and (np.diff(self.knots) > 0).all()):
            raise ValueError("a knot has no members, or is out of order")
        if sum(map(len, self.regions)) > _MOST_MEMBERS:
            raise ValueError("the smooth has more members than a search tries")
        if not (isinstance(self.nodes, KernelNodes) and (self.nodes.weight > 0).all()):
            raise ValueError("a node has no weight")
        if not 1 <= self.inflation < math.inf:
            raise ValueError("the allowance for correlated errors is out of range")

    @cached_property
    def fits(self) -> list[list[tuple[BandwidthFit, LineFit | SpaceFit]]]:
        """For each region, its members, each with the guarded mean of its fits."""
        smoother = cache(partial(self.family.smoother, self.nodes))
        return [
            [
                (one, self.family.guarded(smoother(one.bandwidth), one.mean, one.typical_rounds))
                for one in members
            ]
            for members in self.regions
        ]

    @cached_property
    def bands(self) -> Bands:
        return Bands(self)

    def blend(self, X: Array, local: Callable[[int, Array], Array]) -> Array:
        """Blend what `local(region, points)` gives, with a row for each point."""
        total = np.zeros(len(X))
        for region, rows, share in shares(self.knots, X):
            values = local(region, X[rows])
            total = total if total.ndim == values.ndim else np.zeros((len(X), values.shape[1]))
            total[rows] += (share * values.T).T
        return total

    def mean(self, region: int, X: Array) -> Array:
        total = np.zeros(len(X))
        for member, fit in self.fits[region]:
            total += member.weights.sum() * fit(X)[:, 0]
        return total

    def _for_batch(self, rows: int) -> Callable[[int, Array], Array]:
        """`mean`, or if that is cheaper for so many rows, splines that lie within 1e-8 of it."""
        if rows < _BLOCK or self.nodes.x.shape[1] > 1 or self.family.kernel != "gaussian":
            return self.mean
        x = self.nodes.x[:, 0]
        narrowest = min(one.bandwidth for members in self.regions for one in members)
        count = 512 + 64 * float(x[-1] - x[0]) / narrowest
        if count > rows / 8 or not 0 < np.diff(x).max(initial=0) <= narrowest / 2:
            return self.mean
        from scipy.interpolate import CubicSpline

        ends = np.r_[x[0], self.knots, x[-1]] if len(self.knots) > 1 else x[[0, 0, -1]]
        splines = []
        for region, (low, high) in enumerate(zip(ends[:-2], ends[2:], strict=True)):
            grid = np.unique(np.linspace(low, high, 8 + int(count * (high - low) / (x[-1] - x[0]))))
            splines.append(CubicSpline(grid, self.mean(region, grid[:, None])))
        return lambda region, X: splines[region](np.clip(X[:, 0], x[0], x[-1]))

    def __call__(self, X: Array) -> Array:
        local = self._for_batch(len(X))
        blocks = [self.blend(X[start : start + _BLOCK], local) for start in range(0, len(X), _BLOCK)]
        return np.concatenate([np.empty(0), *blocks])
