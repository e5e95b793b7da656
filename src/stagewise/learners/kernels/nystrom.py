"""The Gaussian smoother of a large table, through its kernel's values at landmark points."""

from functools import cached_property

import numpy as np

from stagewise.learners.kernels.gaussian import gaussian
from stagewise.learners.kernels.landmarks import whitener
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.learners.kernels.smoothers import BLOCK_CELLS, LinearSmoother
from stagewise.runtime.arrays import Array


class NystromSmoother(LinearSmoother):
    """Time is linear in the nodes, and no array has a row for each node and a column for each landmark."""

    def __init__(self, nodes: KernelNodes, bandwidth: float, landmarks: Array) -> None:
        super().__init__(nodes, bandwidth)
        self.landmarks = landmarks
        self.width = len(landmarks)
        self.gamma = 0.5 / bandwidth**2
        self._white = whitener(landmarks, self.gamma)

    def _similarities(self, X: Array) -> Array:
        return gaussian(X, self.landmarks, self.gamma)

    @cached_property
    def _mass(self) -> Array:
        sample = self.nodes.thinned()
        return sample.weight @ self._similarities(sample.x) @ self._white @ self._white.T

    def _totals(self, similarities: Array) -> Array:
        """Each point's kernel sum. A row counts itself, though the landmarks may not see that."""
        return np.maximum(similarities @ self._mass, 1.0)

    @cached_property
    def basis(self) -> Array:
        return self._similarities(self.nodes.x) @ self._white

    def rows(self, X: Array) -> Array:
        similarities = self._similarities(X)
        return similarities @ self._white / self._totals(similarities)[:, None]

    def evaluate(self, X: Array, coefficients: Array) -> Array:
        return super().evaluate(X, self._white @ coefficients)

    def _evaluate_block(self, X: Array, coefficients: Array) -> Array:
        similarities = self._similarities(X)
        return similarities @ coefficients / self._totals(similarities)[:, None]

    def system(self) -> tuple[Array, Array]:
        gram = np.zeros((self.width, self.width))
        target = np.zeros(self.width)
        step = max(1, BLOCK_CELLS // self.width)
        for start in range(0, len(self.nodes.x), step):
            block = slice(start, start + step)
            similarities = self._similarities(self.nodes.x[block])
            target += self.nodes.response[block] @ similarities
            similarities *= np.sqrt(self.nodes.weight[block] / self._totals(similarities))[:, None]
            gram += similarities.T @ similarities
        return self._white.T @ gram @ self._white, target @ self._white
