"""Denoising by orthogonal boosting."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.estimators.inputs import check_choice, check_integer, check_number
from stagewise.estimators.numeric import binary_scale, finite_array
from stagewise.learners.dictionaries import orthonormal
from stagewise.learners.dictionaries.orthonormal import Basis, MatrixBasis
from stagewise.learners.dictionaries.wavelets import WaveletBasis, default_levels
from stagewise.runtime.arrays import Array

_MOST_CHANNELS = 4
_MOST_AXES = 4


@dataclass(frozen=True)
class Denoiser:
    """The arguments of `denoise`, for one channel at a time."""

    basis: Any = "sym8"
    sigma: float | None = None
    noise: str = "median"
    threshold: float | None = None
    n_estimators: int | None = None
    levels: int | None = None
    translation_invariant: bool = True

    def __post_init__(self) -> None:
        check_choice("noise", self.noise, ("median", "jiang"))
        for name in ("sigma", "threshold"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), zero=True)
        if self.n_estimators is not None:
            check_integer("n_estimators", self.n_estimators, 0)
        if sum(given is not None for given in (self.sigma, self.threshold, self.n_estimators)) > 1:
            raise ValueError("Give only one of sigma, threshold and n_estimators: each says where to stop.")

    def _basis(self, shape: tuple[int, ...]) -> Basis:
        if not isinstance(self.basis, str):
            return MatrixBasis(finite_array(self.basis, "basis"), int(np.prod(shape)))
        if self.basis == "cosine":
            return Basis()
        if self.levels is None:
            return WaveletBasis(self.basis, default_levels(shape))
        return WaveletBasis(self.basis, check_integer("levels", self.levels, 1, min(shape).bit_length()))

    def noise_level(
        self, signal: Array, basis: Basis | None = None, coefficients: Array | None = None
    ) -> float:
        """The deviation of the noise, as given or as estimated."""
        if self.sigma is not None:
            return float(self.sigma)
        basis = basis or self._basis(signal.shape)
        if self.noise == "median":
            return orthonormal.median_noise(basis.finest(signal, coefficients))
        return orthonormal.smaller_half_noise(
            basis.analyse(basis.pad(signal)) if coefficients is None else coefficients
        )

    def _threshold(self, signal: Array, basis: Basis, coefficients: Array | None) -> float:
        if self.threshold is not None:
            return float(self.threshold)
        return orthonormal.universal_threshold(self.noise_level(signal, basis, coefficients), signal.size)

    def _kept(self, signal: Array, padded: Array, basis: Basis) -> tuple[Array, float]:
        """The coefficients after the last round, and a threshold that stops there."""
        coefficients = basis.analyse(padded)
        details = coefficients[basis.coarse(padded.shape) :]
        if self.n_estimators is not None:
            threshold = orthonormal.keep_largest(details, self.n_estimators)
            return coefficients, threshold * (1 + 1e-9) if self.n_estimators else np.inf
        threshold = self._threshold(signal, basis, coefficients)
        details *= np.abs(details) > threshold
        return coefficients, threshold

    def __call__(self, signal: Array) -> Array:
        basis = self._basis(signal.shape)
        if signal.size == 1 or (self.n_estimators or 0) >= signal.size or 0 in (self.threshold, self.sigma):
            return signal.copy()
        padded = basis.pad(signal)
        if not (self.translation_invariant and isinstance(basis, WaveletBasis)):
            clean = basis.synthesise(self._kept(signal, padded, basis)[0], padded.shape)
        elif self.n_estimators is None:
            clean = basis.threshold_every_shift(padded, self._threshold(signal, basis, None))
        else:
            clean = basis.threshold_every_shift(padded, self._kept(signal, padded, basis)[1])
        return np.ascontiguousarray(clean[tuple(map(slice, signal.shape))])


def denoise(
    signal: Any,
    basis: Any = "sym8",
    *,
    sigma: float | None = None,
    noise: str = "median",
    threshold: float | None = None,
    n_estimators: int | None = None,
    levels: int | None = None,
    translation_invariant: bool = True,
) -> Array:
    """Remove white noise from an evenly sampled signal or an image, by boosting on an orthonormal basis.

    Parameters
    ----------
    signal : array, column or frame
        An axis of at most four entries, beside a longer one, holds channels that are cleaned separately.
    basis : str or array
        An orthogonal wavelet of PyWavelets, "cosine", or a square matrix with one orthogonal atom a row.
    sigma : float, optional
        The noise's deviation, in the signal's units. Boosting stops at sigma * sqrt(2 log n).
    noise : {"median", "jiang"}
        How to estimate sigma: from the median of the finest coefficients, or from the smaller half of all.
    threshold : float, optional
        Stop at the first coefficient no larger than this.
    n_estimators : int, optional
        Stop after this many rounds. The coarsest coefficients are the starting value, and take no round.
    levels : int, optional
        The depth of the wavelet transform.
    translation_invariant : bool
        Average over every circular shift of the wavelets. Other bases are not shifted.

    Returns
    -------
    A float64 array of the signal's shape, in its units.
    """
    denoiser = Denoiser(basis, sigma, noise, threshold, n_estimators, levels, translation_invariant)
    values = finite_array(signal, "signal")
    if values.ndim == 0 or values.size == 0:
        raise ValueError(f"signal must be an array with at least one value; its shape is {values.shape}.")
    if values.ndim > _MOST_AXES:
        raise ValueError(f"signal has {values.ndim} axes, and the limit is {_MOST_AXES}.")
    if binary_scale(values) > 1e300:
        raise ValueError("signal has values beyond 1e300, whose sums would overflow. Scale it down.")
    if not isinstance(basis, str):
        return denoiser(values)
    longest = max(values.shape)
    channels = [axis for axis, size in enumerate(values.shape) if size <= min(_MOST_CHANNELS, longest - 1)]
    if not channels:
        return denoiser(values)
    out = np.empty(values.shape)
    source, target = (np.moveaxis(array, channels, range(len(channels))) for array in (values, out))
    for channel in np.ndindex(source.shape[: len(channels)]):
        target[channel] = denoiser(source[channel])
    return out
