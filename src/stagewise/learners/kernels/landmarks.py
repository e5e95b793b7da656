"""A Gaussian-kernel learner on landmark points, linear in the rows in both time and memory."""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads a subpackage on first use, so prediction does not wait for one

from stagewise.learners.kernels.gaussian import gaussian
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.threads import parallel_map
from stagewise.storage.registry import record

_CHUNK = 1024  # rows at a time. Fixed, so that sums do not depend on the number of threads
_DOUBLE_CELLS = 2**20  # a larger basis is held in float32
_JITTER = 1e-10  # keeps the matrix positive definite when landmarks nearly coincide
_DECAY = 0.6  # of the penalty in a round, so that few rounds span smooth to detailed fits


def _inner_products(points: Array, gamma: float) -> Array:
    return gaussian(points, points, gamma) + _JITTER * len(points) * np.eye(len(points))


def whitener(points: Array, gamma: float) -> Array:
    """W such that the features `gaussian(rows, points, gamma) @ W` have about the kernel as inner product."""
    return np.linalg.inv(np.linalg.cholesky(_inner_products(points, gamma))).T


class LandmarkLearner:
    """Each round is a ridge step in the span of the landmarks, with a penalty that shrinks round by round.

    It fits several folds at once, which share the basis: `train` has a mask for each, and the loop's rows
    are the folds' rows end to end. A weak model is its coefficients, (outputs, folds, landmarks).
    Call it under `serial_blas`.
    """

    def __init__(
        self, rows: Array, points: Array, gamma: float, weight: Array, train: Array, threads: int
    ) -> None:
        self._spans = [slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK)]
        self._threads = min(threads, len(rows) * len(points) // 2**22 + 1)
        self._dtype = np.float64 if len(rows) * len(points) <= _DOUBLE_CELLS else np.float32
        self._weight = train * weight
        fitted = np.sqrt(weight * train.any(axis=0))

        def prepare(span: slice) -> tuple[Array, Array]:
            basis = gaussian(rows[span], points, gamma)
            weighted = basis * fitted[span, None]
            return basis.astype(self._dtype, copy=False), weighted.T @ weighted

        self._basis = []
        gram = np.zeros((len(points), len(points)))
        for first in range(0, len(self._spans), 8 * threads):
            for basis, part in parallel_map(prepare, self._spans[first : first + 8 * threads], threads):
                self._basis.append(basis)
                gram += part
        # The Gram matrix of all rows exceeds that of each fold, so a step based on it is never too long.
        spectrum, self._axes = scipy.linalg.eigh(gram, _inner_products(points, gamma), check_finite=False)
        self._spectrum = spectrum.clip(min=0)
        self._penalty = self._spectrum[-min(2, len(spectrum))] + 1e-9 * self._spectrum[-1]
        self._least_penalty = self._spectrum[-1] * (1e-12 if self._dtype is np.float64 else 1e-8)
        self._values = np.empty(0)

    def fit(self, gradient: Array, hessian: Array) -> Array:
        shape = (len(gradient), *self._weight.shape)
        descent = -gradient.reshape(shape) * self._weight
        curvature = hessian.reshape(shape) * self._weight
        flat = descent.reshape(-1, shape[2])
        top = max(np.abs(flat).max(), 1e-300)
        flat = (flat / top).astype(self._dtype)
        jobs = list(zip(self._spans, self._basis, strict=True))
        products = np.sum(
            parallel_map(lambda job: flat[:, job[0]] @ job[1], jobs, self._threads), 0, np.float64
        )
        direction = (products @ self._axes / (self._spectrum + self._penalty)) @ self._axes.T
        values = self.values(direction).reshape(shape)
        # A Newton step at the mean curvature, or shorter where the curvature along it is greater.
        longest = top * self._weight.sum(axis=1) / (curvature.sum(axis=2) + 1e-300)
        along = np.einsum("kfn,kfn->kf", descent, values) / (
            np.einsum("kfn,kfn,kfn->kf", curvature, values, values) + 1e-300
        )
        size = np.minimum(longest, along).clip(min=0)[:, :, None]
        self._values = (values * size).reshape(gradient.shape)
        self._penalty = max(self._penalty * _DECAY, self._least_penalty)
        return direction.reshape(*shape[:2], -1) * size

    def values(self, coefficients: Array) -> Array:
        """The sums at the learner's rows, shape (len(coefficients), rows)."""
        narrow = coefficients.T.astype(self._dtype)
        values = np.vstack(parallel_map(lambda basis: basis @ narrow, self._basis, self._threads))
        return values.T.astype(np.float64, "C")

    def add(self, weak: Array, size: float, scores: Array) -> None:
        scores += size * self._values


@record("kernel_expansion", "points gamma coefficients typical")
@dataclass(frozen=True, eq=False)
class LandmarkSum:
    """A sum of Gaussians about `points`, with a row of `coefficients` for each output.

    The first `typical` points are spread as the rows are, so Shapley values average over those.
    """

    points: Array
    gamma: float
    coefficients: Array
    typical: int

    def __post_init__(self) -> None:
        expect(self.points, "landmarks", np.float64, None, None)
        expect(self.coefficients, "coefficients", np.float64, None, len(self.points))
        if not (type(self.typical) is int and 0 < self.typical <= len(self.points)):
            raise ValueError("the count of typical landmarks is not valid")
        if not (isinstance(self.gamma, float) and 0 < self.gamma < np.inf):
            raise ValueError("the kernel's width is not valid")

    def values(self, rows: Array) -> Array:
        """Shape (outputs, rows)."""
        starts = range(0, max(1, len(rows)), _CHUNK // 4)
        parts = (gaussian(rows[start : start + _CHUNK // 4], self.points, self.gamma) for start in starts)
        return np.hstack([self.coefficients @ part.T for part in parts])
