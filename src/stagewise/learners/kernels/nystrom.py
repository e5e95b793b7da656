"""The Gaussian smoother of a large table, through its kernel's values at landmark points."""

from functools import cached_property

import numpy as np

from stagewise.learners.kernels.nodes import Nodes
from stagewise.learners.kernels.smoothers import BLOCK_CELLS, Smoother
from stagewise.runtime.arrays import Array


class NystromSmoother(Smoother):
    """Time is linear in the nodes, and no array has a row for each node and a column for each landmark."""

    def __init__(self, nodes: Nodes, bandwidth: float, landmarks: Array) -> None:
        super().__init__(nodes, bandwidth)
        self.landmarks, self.width = landmarks, len(landmarks)

    def _similarities(self, X: Array) -> Array:
        from scipy.spatial.distance import cdist

        return np.exp(-cdist(X, self.landmarks, "sqeuclidean") / (2 * self.bandwidth**2))

    @cached_property
    def _inverse_root(self) -> Array:
        """Similarities times this are features whose products approximate the kernel.

        It is symmetric, so that saved coefficients do not depend on which eigenvectors a machine finds.
        """
        values, vectors = np.linalg.eigh(self._similarities(self.landmarks))
        return vectors / np.sqrt(np.maximum(values, 0.0) + 1e-9 * values[-1]) @ vectors.T

    @cached_property
    def _mass(self) -> Array:
        sample = self.nodes.thinned()
        return sample.weight @ self._similarities(sample.x) @ self._inverse_root @ self._inverse_root

    def _totals(self, similarities: Array) -> Array:
        """Each point's kernel sum. A row counts itself, though the landmarks may not see that."""
        return np.maximum(similarities @ self._mass, 1.0)

    @cached_property
    def basis(self) -> Array:
        return self._similarities(self.nodes.x) @ self._inverse_root

    def rows(self, X: Array) -> Array:
        similarities = self._similarities(X)
        return similarities @ self._inverse_root / self._totals(similarities)[:, None]

    def evaluate(self, X: Array, coefficients: Array) -> Array:
        return super().evaluate(X, self._inverse_root @ coefficients)

    def _evaluate_block(self, X: Array, coefficients: Array) -> Array:
        similarities = self._similarities(X)
        return similarities @ coefficients / self._totals(similarities)[:, None]

    def system(self) -> tuple[Array, Array]:
        gram, target = np.zeros((self.width, self.width)), np.zeros(self.width)
        step = max(1, BLOCK_CELLS // self.width)
        for start in range(0, len(self.nodes.x), step):
            block = slice(start, start + step)
            similarities = self._similarities(self.nodes.x[block])
            target += self.nodes.response[block] @ similarities
            similarities *= np.sqrt(self.nodes.weight[block] / self._totals(similarities))[:, None]
            gram += similarities.T @ similarities
        return self._inverse_root @ gram @ self._inverse_root, target @ self._inverse_root
