"""Keeping a boosted smoother sane away from its data.

Many rounds put large coefficients of both signs on the nodes. They cancel among the data, and not elsewhere.
"""

import math
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from stagewise.learners.kernels.smoothers import BLOCK_CELLS, LinearSmoother
from stagewise.runtime.arrays import Array

_NARROW = 0.5  # bandwidths: a narrower gap is always trusted
_WIDE = 10.0  # bandwidths: a wider gap is never trusted
_STRAY = 1 / 3  # of the range of the responses


def sharpening(rounds: float) -> float:
    """How many times finer than the bandwidth the detail is that these rounds, at rate 1, resolve."""
    return math.sqrt(1 + 2 * math.log(max(rounds, 1)))


def _responses(smoother: LinearSmoother) -> Array:
    return smoother.nodes.response / smoother.nodes.weight


class LineFit:
    """Columns of coefficients on a line: flat beyond the data, and straight across a gap that they leave."""

    def __init__(self, smoother: LinearSmoother, coefficients: Array) -> None:
        self.smoother = smoother
        self.coefficients = coefficients
        x = smoother.nodes.x[:, 0]
        h = smoother.bandwidth
        gaps = np.flatnonzero(np.diff(x) > _NARROW * h)
        probes = np.linspace(x[gaps], x[gaps + 1], 9, axis=1)
        with np.errstate(all="ignore"):
            values = smoother.evaluate(probes.reshape(-1, 1), coefficients)
        values = values.reshape(len(gaps), 9, coefficients.shape[1])
        ends = values[:, [0, -1]]
        stray = np.maximum(values.max(axis=1) - ends.max(axis=1), ends.min(axis=1) - values.min(axis=1))
        bridged = ~(stray <= _STRAY * np.ptp(_responses(smoother))) | (np.diff(x)[gaps] > _WIDE * h)[:, None]
        some = bridged.any(axis=1)
        self.edges = probes[some][:, [0, -1]]
        self.ends = ends[some]
        self.bridged = bridged[some]

    def _crossing(self, x: Array) -> tuple[Array, Array, Array]:
        """Which of x lie in a bridged gap, in which, and what share of the way across."""
        place = np.searchsorted(self.edges.reshape(-1), x, "right")
        inside = np.flatnonzero(place % 2)
        gap = place[inside] // 2
        low, high = self.edges[gap].T
        return inside, gap, (x[inside] - low) / (high - low)

    def pulled(self, X: Array) -> Array:
        return np.clip(X, *self.smoother.nodes.x[[0, -1], 0])

    def doubt(self, X: Array) -> Array:
        """From 0 among the data to 1 where they say nothing."""
        inside, _, share = self._crossing(X[:, 0])
        doubt = np.zeros(len(X))
        doubt[inside] = 4 * share * (1 - share)
        return doubt

    def __call__(self, X: Array) -> Array:
        X = self.pulled(X)
        with np.errstate(all="ignore"):
            values = self.smoother.evaluate(X, self.coefficients)
        if not len(self.edges):
            return values
        inside, gap, share = self._crossing(X[:, 0])
        chord = self.ends[gap, 0] * (1 - share[:, None]) + self.ends[gap, 1] * share[:, None]
        values[inside] = np.where(self.bridged[gap], chord, values[inside])
        return values

    unlimited = __call__


class SpaceFit:
    """Columns of coefficients in several dimensions. A far query moves toward the nearest `support`."""

    def __init__(self, smoother: LinearSmoother, coefficients: Array, support: Array, rounds: int) -> None:
        self.smoother = smoother
        self.coefficients = coefficients
        self.support = support
        self.rounds = rounds
        responses = _responses(smoother)
        margin = _STRAY * np.ptp(responses)
        self.limits = responses.min() - margin, responses.max() + margin

    @cached_property
    def reach(self) -> float:
        """The detail that the fit resolves, or if larger, how far nearly all nodes are from other support."""
        x = self.smoother.nodes.x
        distances = cdist(x[:: 1 + len(x) // 512], self.support)
        nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
        usual = np.quantile(np.where(np.isfinite(nearest), nearest, 0.0), 0.995)
        return max(float(usual), 2 * self.smoother.bandwidth / sharpening(self.rounds))

    def pulled(self, X: Array) -> Array:
        X = X.copy()
        halves = 0.5 * np.square(self.support).sum(axis=1)
        step = max(1, BLOCK_CELLS // len(self.support))
        for start in range(0, len(X), step):
            block = X[start : start + step]
            nearest = self.support[(block @ self.support.T - halves).argmax(axis=1)]
            distance = np.linalg.norm(block - nearest, axis=1)
            far = distance > self.reach
            block[far] = nearest[far] + (block[far] - nearest[far]) * (self.reach / distance[far, None])
        return X

    def doubt(self, X: Array) -> Array:
        """From 0 among the data to 1 where they say nothing."""
        return np.minimum(np.linalg.norm(self.pulled(X) - X, axis=1) / self.reach, 1.0) ** 2

    def unlimited(self, X: Array) -> Array:
        return self.smoother.evaluate(self.pulled(X), self.coefficients)

    def __call__(self, X: Array) -> Array:
        return np.clip(self.unlimited(X), *self.limits)
