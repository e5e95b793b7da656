"""A fitted smooth: a weighted mean of boosted smoothers, over bandwidths and rounds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from stagewise.learners.kernels.anchors import MOST_ANCHORS, MOST_DENSE, AnchorSmoother
from stagewise.learners.kernels.bands import Bands
from stagewise.learners.kernels.guards import LineFit, SpaceFit
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.learners.kernels.nystrom import NystromSmoother
from stagewise.learners.kernels.smoothers import DEVIATIONS, ExactSmoother, LinearSmoother, Matrix
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record

MOST_EXACT = 4096  # nodes; each dense power of the smoother then takes 128 MB
MOST_ROUNDS = 10**6  # twenty squarings
MOST_DEGREE = 3  # higher ones are not known to stay stable under boosting
MOST_TERMS = 66  # of a local polynomial: a quadratic in ten features
_MOST_MEMBERS = 1024  # more than any search tries, so a file with more is damaged
_BLOCK = 2**16  # rows predicted at a time


@record("kernel_settings", "kernel degree rate landmarks")
@dataclass(frozen=True)
class Family:
    """All that defines a boosted smoother but its nodes, bandwidth and rounds."""

    kernel: str
    degree: int
    rate: float
    landmarks: Array | None = None

    def __post_init__(self) -> None:
        if (
            self.kernel not in DEVIATIONS
            or self.degree not in range(MOST_DEGREE + 1)
            or not 0 < self.rate <= 1
        ):
            raise ValueError("the smoother's kernel, degree or rate is out of range")
        if self.landmarks is not None:
            expect(self.landmarks, "landmarks", np.float64, None, None)
            if not 0 < len(self.landmarks) <= MOST_EXACT:
                raise ValueError("the number of landmarks is out of range")

    def smoother(self, nodes: KernelNodes, bandwidth: float) -> LinearSmoother:
        """The cheapest form of the smoother."""
        count, features = nodes.x.shape
        if self.landmarks is not None:
            return NystromSmoother(nodes, bandwidth, self.landmarks)
        if features == 1 and self.kernel == "gaussian":
            anchored = AnchorSmoother(nodes, bandwidth, self.degree)
            if anchored.rank > MOST_ANCHORS:
                raise ValueError(
                    f"The bandwidth is too narrow: the data may span {MOST_ANCHORS // 4:,} bandwidths."
                )
            if count > min(anchored.rank, MOST_DENSE):
                return anchored
        if count > MOST_EXACT or math.comb(features + self.degree, features) > MOST_TERMS:
            raise ValueError("the smoother is too large")
        return ExactSmoother(nodes, bandwidth, self.kernel, self.degree)

    def guarded(self, smoother: LinearSmoother, coefficients: Array, rounds: int) -> LineFit | SpaceFit:
        if smoother.nodes.x.shape[1] == 1:
            return LineFit(smoother, coefficients)
        support = smoother.nodes.x if self.landmarks is None else self.landmarks
        return SpaceFit(smoother, coefficients, support, rounds)


@record("bandwidth_fit", "bandwidth rounds weights coefficients system")
@dataclass(frozen=True)
class BandwidthFit:
    """The fits of one bandwidth: a weight and a column of coefficients for each count of rounds.

    `system` is kept, with the target as its last column, only if the smooth's nodes are a sample.
    """

    bandwidth: float
    rounds: Array
    weights: Array
    coefficients: Array
    system: Array | None = None

    def __post_init__(self) -> None:
        expect(self.rounds, "rounds", np.int64, None)
        expect_within(self.rounds, "rounds", 1, MOST_ROUNDS + 1)
        expect(self.weights, "weights", np.float64, len(self.rounds))
        expect(self.coefficients, "coefficients", np.float64, None, len(self.rounds))
        if self.system is not None:
            expect(self.system, "system", np.float64, len(self.coefficients), len(self.coefficients) + 1)
        if not (0 < self.bandwidth < math.inf and self.weights.sum() > 0):
            raise ValueError("a bandwidth or its weight is not positive")

    @property
    def mean(self) -> Array:
        """The coefficients of the weighted mean of these fits, as a column."""
        return self.coefficients @ (self.weights / self.weights.sum())[:, None]

    @property
    def typical_rounds(self) -> int:
        return int(self.rounds[self.weights.argmax()])

    def equations(self, smoother: LinearSmoother) -> tuple[Matrix, Array]:
        return smoother.system() if self.system is None else (self.system[:, :-1], self.system[:, -1])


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
