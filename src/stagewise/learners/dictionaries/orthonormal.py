"""Orthonormal bases, on which least-squares boosting has a closed form.

The atoms do not interact, so round t keeps the t largest coefficients, and stopping is hard thresholding.
"""

import math

import numpy as np

from stagewise.runtime.arrays import Array

_MEDIAN_DEVIATION = 0.6745  # the median of |z| for a standard normal z
_SMALLER_HALF_DEVIATION = 0.37769  # the deviation of z, given that |z| is below that median


class Basis:
    """An orthonormal transform of arrays of one shape. This base class is the cosine basis."""

    def pad(self, signal: Array) -> Array:
        """The signal, extended at its far ends to a shape that the transform takes."""
        return signal

    def analyse(self, signal: Array) -> Array:
        """The coefficients, as a new flat array."""
        from scipy.fft import dctn

        return dctn(signal, norm="ortho").reshape(-1)

    def synthesise(self, coefficients: Array, shape: tuple[int, ...]) -> Array:
        from scipy.fft import idctn

        return idctn(coefficients.reshape(shape), norm="ortho")

    def coarse(self, shape: tuple[int, ...]) -> int:
        """How many leading coefficients are the starting value, which is never thresholded."""
        return 1

    def finest(self, signal: Array) -> Array:
        """The coefficients that hold the least signal."""
        upper = tuple(slice(length // 2, None) for length in signal.shape)
        return self.analyse(signal).reshape(signal.shape)[upper]


class MatrixBasis(Basis):
    """A user's basis, one atom a row. The atoms may have any length."""

    def __init__(self, atoms: Array, size: int) -> None:
        if atoms.shape != (size, size):
            raise ValueError(f"basis must hold {size} atoms of {size} values, not have shape {atoms.shape}.")
        with np.errstate(all="ignore"):
            self.atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
            probes = np.random.default_rng(0).normal(size=(size, 4))  # quadratic, where AAᵀ = I is cubic
            error = np.abs(self.atoms @ (self.atoms.T @ probes) - probes).max()
        if not error < 1e-5:
            raise ValueError("The rows of basis are not orthogonal. MatchingPursuit takes any dictionary.")

    def analyse(self, signal: Array) -> Array:
        return self.atoms @ signal.reshape(-1)

    def synthesise(self, coefficients: Array, shape: tuple[int, ...]) -> Array:
        return (coefficients @ self.atoms).reshape(shape)

    def coarse(self, shape: tuple[int, ...]) -> int:
        return 0

    def finest(self, signal: Array) -> Array:
        return self.analyse(signal)


def median_noise(finest: Array) -> float:
    """Donoho and Johnstone's estimate of the noise's deviation."""
    sizes = np.abs(finest).reshape(-1)
    middle = finest.size // 2
    sizes.partition(middle)  # several times quicker than np.median, which partitions at three places
    return float(sizes[middle] + sizes[: finest.size - middle].max()) / 2 / _MEDIAN_DEVIATION


def smaller_half_noise(coefficients: Array) -> float:
    """Jiang's estimate, the deviation of the smaller half of the coefficients, made consistent."""
    half = coefficients[np.argsort(np.abs(coefficients))[: len(coefficients) // 2]]
    return float(half.std(ddof=1)) / _SMALLER_HALF_DEVIATION if len(half) > 1 else 0.0


def universal_threshold(sigma: float, size: int) -> float:
    """The level that `size` coefficients of pure noise rarely exceed."""
    return sigma * math.sqrt(2 * math.log(size))


def keep_largest(coefficients: Array, rounds: int) -> float:
    """Zero, in place, what `rounds` rounds leave out; return the threshold that would do the same."""
    left_out = np.argsort(-np.abs(coefficients), kind="stable")[rounds:]
    threshold = abs(float(coefficients[left_out[0]])) if len(left_out) else 0.0
    coefficients[left_out] = 0.0
    return threshold
