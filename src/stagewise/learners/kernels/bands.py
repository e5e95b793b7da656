"""How uncertain a smooth is, and how noisy its responses are, from place to place."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add
from statistics import median
from typing import Protocol

import numpy as np
from scipy.special import stdtrit

from stagewise.learners.kernels.family import BandwidthFit, Family
from stagewise.learners.kernels.guards import LineFit, SpaceFit, sharpening
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.learners.kernels.path import Path, identity_like
from stagewise.learners.kernels.smoothers import BLOCK_CELLS, DenseOrSparse
from stagewise.learners.matrices import densified
from stagewise.runtime.arrays import Array

_PRIOR = 0.1  # where fitting leaves less than this of the usual residual, the overall variance makes it up
_LEAST_FREEDOM = 3.0  # of Student's t under correlated errors; with less it has no variance


class FittedSmooth(Protocol):
    """What the bands read of a `Smooth`, which documents each part."""

    @property
    def family(self) -> Family: ...

    @property
    def nodes(self) -> KernelNodes: ...

    @property
    def regions(self) -> tuple[tuple[BandwidthFit, ...], ...]: ...

    @property
    def fits(self) -> list[list[tuple[BandwidthFit, LineFit | SpaceFit]]]: ...

    @property
    def freedom(self) -> float: ...

    @property
    def inflation(self) -> float: ...

    @property
    def widens(self) -> bool: ...

    def blend(self, X: Array, local: Callable[[int, Array], Array]) -> Array: ...

    def mean(self, region: int, X: Array) -> Array: ...

    def __call__(self, X: Array) -> Array: ...


def _solvers(smooth: FittedSmooth) -> list[list[DenseOrSparse]]:
    """For each member of each region, the matrix from a target to the member's weighted coefficients."""
    by_bandwidth = defaultdict(list)
    for region, fits in enumerate(smooth.fits):
        for position, (member, fit) in enumerate(fits):
            by_bandwidth[fit.smoother].append((region, position, member))
    solvers: list[list[DenseOrSparse]] = [[None] * len(fits) for fits in smooth.fits]
    for smoother, users in by_bandwidth.items():
        matrix, _ = users[0][2].equations(smoother)
        rounds = np.unique(np.concatenate([member.rounds for *_, member in users]))
        found = Path(matrix, smooth.family.rate).coefficients(identity_like(matrix), rounds)
        parts = dict(zip(rounds, found, strict=True))
        for region, position, member in users:
            terms = (
                parts[count] * weight for count, weight in zip(member.rounds, member.weights, strict=True)
            )
            solvers[region][position] = reduce(add, terms)
    return solvers


class Bands:
    """The smooth at x is a sum of l_i(x) y_i, so its variance is the sum of l_i(x)² times the noise at x_i.

    To that is added the spread of the averaged fits, which stands for the doubt about bandwidth and rounds.
    """

    def __init__(self, smooth: FittedSmooth) -> None:
        self.smooth = smooth
        self.nodes = smooth.nodes
        self.solvers = _solvers(smooth)
        self.noise_fit, self.freedom = self._fit_noise()
        self.node_variance = self.noise(self.nodes.x)
        self.unknown = float(self.nodes.sums[3].sum() / self.nodes.weight.sum())
        """Away from the data, the curve could be anywhere that the responses are."""
        self.probes = self._probes() if self.nodes.x.shape[1] == 1 else None
        if self.probes is not None:
            self.table = self._variance(self.probes[:, None])

    def _leverages(self) -> Array:
        """What each node's own responses count in its fitted value. On a line, it is smooth in x."""
        x = self.nodes.x
        own = np.arange(0, len(x), 1 + len(x) // self._detail() if x.shape[1] == 1 else 1)
        own = np.union1d(own, [len(x) - 1])

        def local(region: int, tagged: Array) -> Array:
            total = np.zeros(len(tagged))
            rows = tagged[:, 1].astype(np.intp)
            for (_, fit), solver in zip(self.smooth.fits[region], self.solvers[region], strict=True):
                solved = fit.smoother.rows(x[rows]) @ solver
                total += (fit.smoother.basis[rows] * solved).sum(axis=1)
            return total

        sampled = self.smooth.blend(np.c_[x[own, 0], own], local)
        return np.interp(np.arange(len(x)), own, sampled) * self.nodes.weight

    def _detail(self) -> int:
        """How many points on the line follow every wiggle of the fit."""
        return int(max(200, 2 * self.smooth.freedom))

    def _fit_noise(self) -> tuple[LineFit | SpaceFit, float]:
        """Smooth the squared residuals and the share of each that the fit leaves; count a window's rows."""
        nodes = self.nodes
        family = self.smooth.family
        squares = nodes.squared_errors(self.smooth(nodes.x)[:, None], power=2)[:, 0]
        left = nodes.sums[4] * np.clip(1 - self._leverages() / nodes.sums[0], 1e-6, 1.0) ** 1.25
        self.overall = float(squares.sum() / left.sum())
        leaders = [max(members, key=lambda one: one.weights.max()) for members in self.smooth.regions]
        rows = float(nodes.sums[0].sum())
        resolved = median(one.bandwidth / sharpening(one.typical_rounds * family.rate) for one in leaders)
        # A window of the fit's own detail holds about rows / freedom points. A variance needs more.
        held = rows / max(self.smooth.freedom, 1.0)
        widening = max(1.0, (2 * math.sqrt(rows) / held) ** (1 / min(nodes.x.shape[1], 4)))
        plain = replace(family, degree=0)
        smoother = plain.smoother(nodes, resolved * widening)
        coefficients = smoother.basis.T @ np.c_[squares, left]
        self.floor = _PRIOR * float(left.sum() / nodes.weight.sum())
        window = min(max(held, 2 * math.sqrt(rows)), rows - self.smooth.freedom)
        if self.smooth.inflation > 1:  # the estimate of a long-run variance is itself this uncertain
            window = min(window, max(rows / (2 * self.smooth.inflation), _LEAST_FREEDOM))
        return plain.guarded(smoother, coefficients, 1), max(window, 1.0)

    def noise(self, X: Array) -> Array:
        """The variance of a response about the curve."""
        squares, left = np.maximum(self.noise_fit.unlimited(X), 0.0).T
        prior = np.maximum(self.floor - left, 0.0)
        return (squares + prior * self.overall) / (left + prior)

    def _probes(self) -> Array:
        """Enough places on the line to interpolate the variance between."""
        x = self.nodes.x[:, 0]
        count = self._detail()
        return np.unique(np.r_[x[:: 1 + len(x) // count], np.linspace(x[0], x[-1], count)])

    def _variance(self, X: Array) -> Array:
        return self.smooth.blend(X, self._local_variance)

    def _local_variance(self, region: int, X: Array) -> Array:
        step = max(1, 4 * BLOCK_CELLS // len(self.nodes.x))
        blocks = [self._sampling_variance(region, X[at : at + step]) for at in range(0, len(X), step)]
        mean = self.smooth.mean(region, X)
        total = np.concatenate([np.empty(0), *blocks])
        for member, fit in self.smooth.fits[region]:
            each = self.smooth.family.guarded(fit.smoother, member.coefficients, member.typical_rounds)
            total += np.square(each(X) - mean[:, None]) @ member.weights
            total += member.weights.sum() * fit.doubt(X) * self.unknown
        return total

    def _sampling_variance(self, region: int, X: Array) -> Array:
        weights = np.zeros((len(self.nodes.x), len(X)))
        with np.errstate(all="ignore"):
            for (_, fit), solver in zip(self.smooth.fits[region], self.solvers[region], strict=True):
                weights += densified(fit.smoother.basis @ (fit.smoother.rows(fit.pulled(X)) @ solver).T)
            variance = (self.node_variance * self.nodes.sums[4]) @ np.square(weights)
        return np.fmin(self.smooth.inflation * variance, max(self.unknown, self.node_variance.max()))

    def variance(self, X: Array) -> Array:
        """The variance of the smooth about the curve."""
        return self._variance(X) if self.probes is None else np.interp(X[:, 0], self.probes, self.table)

    def _variance_outside(self, overshoot: Array) -> Array:
        """What the curve may have done over a distance past the data, given as a share of their range.

        Over one wiggle it can go anywhere that the responses are, and a trend can go on without limit.
        """
        wiggles = max(self.smooth.freedom ** (1 / self.nodes.x.shape[1]), 2.0)
        return self.unknown * (np.minimum(wiggles * overshoot, 1.0) ** 2 + (2 * overshoot) ** 2)

    def half_widths(self, X: Array, overshoot: Array, coverage: float, with_noise: bool) -> Array:
        """Half the width of the limits at points that were clamped to X from `overshoot` further out."""
        variance = self.variance(X)
        if with_noise:
            variance = variance + self.noise(X)
        if self.smooth.widens:
            variance = variance + self._variance_outside(overshoot)
        return stdtrit(self.freedom, (1 + coverage) / 2) * np.sqrt(variance)
