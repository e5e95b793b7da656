"""The parts of a smooth: its family of smoothers, and the fits of one bandwidth."""

import math
from dataclasses import dataclass

import numpy as np

from stagewise.learners.kernels.anchors import MOST_ANCHORS, MOST_DENSE, AnchorSmoother
from stagewise.learners.kernels.guards import LineFit, SpaceFit
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.learners.kernels.nystrom import NystromSmoother
from stagewise.learners.kernels.smoothers import DEVIATIONS, DenseOrSparse, ExactSmoother, LinearSmoother
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record

MOST_EXACT = 4096  # nodes; each dense power of the smoother then takes 128 MB
MOST_ROUNDS = 10**6  # twenty squarings
MOST_DEGREE = 3  # higher ones are not known to stay stable under boosting
MOST_TERMS = 66  # of a local polynomial: a quadratic in ten features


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

    def equations(self, smoother: LinearSmoother) -> tuple[DenseOrSparse, Array]:
        return smoother.system() if self.system is None else (self.system[:, :-1], self.system[:, -1])
