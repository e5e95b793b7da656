"""Kernel smoothers as products of two matrices, and the learner that boosts them."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.runtime.arrays import Array

DenseOrSparse: TypeAlias = Array | sparse.sparray
"""A matrix for linear algebra. It is sparse where the kernel has a short reach."""

DEVIATIONS = {"gaussian": 1.0, "laplace": 2**0.5, "triangular": 6**-0.5}
"""The positive-definite kernels, and the deviation of each at bandwidth 1."""
INDEFINITE = ("epanechnikov", "biweight", "triweight", "tricube", "uniform")
BLOCK_CELLS = 2**19  # 4 MB of kernel values at a time
_RIDGE = 1e-9  # well above rounding error, and too small to bias a fit


class SmootherLearner:
    """Smooths the residuals with a fixed matrix. A weak model is the residuals that it smooths."""

    def __init__(self, matrix: DenseOrSparse) -> None:
        self.matrix = matrix

    def fit(self, gradient: Array, hessian: Array) -> Array:
        return -gradient

    def add(self, weak: Array, size: float, scores: Array) -> None:
        scores += size * (self.matrix @ weak.T).T


class LinearSmoother(ABC):
    """The smooth of values v on the nodes is `rows(X) @ basis.T @ (weight * v)`.

    So boosting needs only the square matrix `basis.T @ diag(weight) @ rows(nodes)`, and a fit is a vector
    of coefficients for `rows`.
    """

    width: int
    """The cells that one query takes in `rows`."""

    def __init__(self, nodes: KernelNodes, bandwidth: float) -> None:
        self.nodes = nodes
        self.bandwidth = bandwidth

    @property
    @abstractmethod
    def basis(self) -> DenseOrSparse: ...

    @abstractmethod
    def rows(self, X: Array) -> DenseOrSparse: ...

    @abstractmethod
    def system(self) -> tuple[DenseOrSparse, Array]:
        """That square matrix, and `basis.T` times the nodes' responses."""

    def evaluate(self, X: Array, coefficients: Array) -> Array:
        """One column of values for each column of coefficients."""
        out = np.empty((len(X), coefficients.shape[1]))
        step = max(1, BLOCK_CELLS // self.width)
        for start in range(0, len(X), step):
            out[start : start + step] = self._evaluate_block(X[start : start + step], coefficients)
        return out

    def _evaluate_block(self, X: Array, coefficients: Array) -> Array:
        return self.rows(X) @ coefficients

    def fitted(self, coefficients: Array) -> Array:
        return self.evaluate(self.nodes.x, coefficients)


def intercept(gram: Array) -> Array:
    """The first row of the inverse of each matrix of local moments, whose first term is the constant.

    A slight ridge on the other terms lowers the degree where the points are too few to fix them.
    """
    terms = gram.shape[-1]
    ridge = np.diag(np.r_[0.0, np.full(terms - 1, _RIDGE)]) * (1 + np.abs(gram[:, -1:, -1:]))
    return np.linalg.solve(gram + ridge, np.eye(terms)[0])


class ExactSmoother(LinearSmoother):
    """Any kernel and degree in any dimension, with one coefficient for each node."""

    def __init__(self, nodes: KernelNodes, bandwidth: float, kernel: str, degree: int) -> None:
        super().__init__(nodes, bandwidth)
        self.kernel = kernel
        features = range(nodes.x.shape[1])
        self.terms = [term for p in range(degree + 1) for term in combinations_with_replacement(features, p)]
        self.width = len(nodes.x) * len(self.terms)

    @cached_property
    def basis(self) -> DenseOrSparse:
        return sparse.eye_array(len(self.nodes.x), format="csr")

    def _weights(self, X: Array) -> Array:
        """Kernel values, each row over its largest, so that no row is all zero."""
        points = self.nodes.x
        h = self.bandwidth
        if self.kernel == "triangular":
            weights = np.ones((len(X), len(points)))
            for query, point in zip(X.T, points.T, strict=True):
                weights *= np.maximum(1 - np.abs(query[:, None] - point) / h, 0.0)
            lonely = np.flatnonzero(~weights.any(axis=1))
            weights[lonely, cdist(X[lonely], points).argmin(axis=1)] = 1.0
            return weights
        gaussian = self.kernel == "gaussian"
        exponents = cdist(X, points, "sqeuclidean" if gaussian else "cityblock")
        exponents -= exponents.min(axis=1, keepdims=True)
        exponents /= -h
        if gaussian:
            exponents /= 2 * h
        return np.exp(np.maximum(exponents, -200.0, out=exponents), out=exponents)

    def rows(self, X: Array) -> Array:
        weights = self._weights(X)
        weights /= (weights @ self.nodes.weight)[:, None]
        if len(self.terms) == 1:
            return weights
        unit = np.minimum(self.bandwidth, np.where((span := np.ptp(self.nodes.x, axis=0)) > 0, span, np.inf))
        offsets = np.clip((self.nodes.x.T[:, None] - X.T[:, :, None]) / unit[:, None, None], -1e3, 1e3)
        design = np.stack([offsets[list(term)].prod(axis=0) for term in self.terms], axis=1)
        gram = (design * (weights * self.nodes.weight)[:, None]) @ design.transpose(0, 2, 1)
        return weights * (intercept(gram)[:, None] @ design)[:, 0]

    def system(self) -> tuple[Array, Array]:
        step = max(1, BLOCK_CELLS // self.width)
        x = self.nodes.x
        rows = np.concatenate([self.rows(x[start : start + step]) for start in range(0, len(x), step)])
        rows *= self.nodes.weight[:, None]
        return rows, self.nodes.response
