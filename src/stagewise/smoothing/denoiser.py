"""Boosting one channel of a signal on an orthonormal basis, until only noise is left."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stagewise.learners.dictionaries import orthonormal
from stagewise.learners.dictionaries.orthonormal import Basis, MatrixBasis
from stagewise.learners.dictionaries.wavelets import WaveletBasis, default_levels
from stagewise.runtime.arrays import Array
from stagewise.smoothing.noise import flat_samples, noise_between_tones, noise_outside

# Of the noise's variance. On a signal that suits the basis, thresholding removes 0.9 to 1.2 of it.
_MOST_REMOVED = 1.25
_BLOCK_VALUES = 16  # neighbouring cosines that shrink together: enough to measure their power
_BLOCK_CHARGE = 2.0  # of the noise's power; a block of 16 passes by chance once in a hundred times
_SEED = 2_718_281_828  # the step must be independent of the noise, which a user may draw from a small seed
_PROBE = 0.3  # of the noise's deviation: a smaller step would seldom cross a hard threshold


@dataclass(frozen=True)
class Denoiser:
    """The checked arguments of `denoise`, for one channel at a time."""

    basis: str | Array = "sym8"
    sigma: float | None = None
    noise: str = "median"
    threshold: float | None = None
    n_estimators: int | None = None
    levels: int | None = None
    translation_invariant: bool = True

    def __call__(self, signal: Array) -> Array:
        basis = self._basis(signal.shape)
        if signal.size == 1 or (self.n_estimators or 0) >= signal.size or 0 in (self.threshold, self.sigma):
            return signal.copy()
        if self.n_estimators is not None:
            return self._after_rounds(signal, basis, self.n_estimators)
        if self.threshold is not None:
            return self._thresholded(signal, basis, float(self.threshold))
        return self._down_to_noise(signal, basis)

    def noise_level(self, signal: Array) -> float:
        """The deviation of the noise, as given or as estimated."""
        return self._noise_level(signal, self._basis(signal.shape), self._flat(signal))[0]

    def _basis(self, shape: tuple[int, ...]) -> Basis:
        if not isinstance(self.basis, str):
            return MatrixBasis(self.basis, math.prod(shape))
        if self.basis == "cosine":
            return Basis()
        return WaveletBasis(self.basis, self.levels or default_levels(shape))

    def _flat(self, signal: Array) -> Array | None:
        """The samples that hold no noise. With a user's matrix, samples need not be neighbours."""
        return flat_samples(signal) if isinstance(self.basis, str) and self.sigma is None else None

    def _noise_level(self, signal: Array, basis: Basis, flat: Array | None) -> tuple[float, bool]:
        """Also return whether the finest coefficients turned out to be full of signal."""
        if self.sigma is not None:
            return float(self.sigma), False
        if flat is not None:
            sigma = noise_outside(signal, flat)
        elif self.noise == "median":
            sigma = orthonormal.median_noise(basis.finest(signal))
        else:
            sigma = orthonormal.smaller_half_noise(basis.analyse(basis.pad(signal)))
        lowered = noise_between_tones(signal, flat, sigma) if isinstance(self.basis, str) else sigma
        return lowered, lowered < sigma

    def _down_to_noise(self, signal: Array, basis: Basis) -> Array:
        """Stop at the universal threshold, and look further if that takes away more than noise."""
        flat = self._flat(signal)
        sigma, oscillates = self._noise_level(signal, basis, flat)
        if sigma == 0:
            return signal.copy()
        threshold = orthonormal.universal_threshold(sigma, signal.size)
        clean = self._thresholded(signal, basis, threshold)
        if isinstance(self.basis, str) and (oscillates or _removes_signal(signal, clean, sigma, flat)):
            clean = _with_cosines(signal, sigma, lambda values: self._thresholded(values, basis, threshold))
        return clean if flat is None else np.where(flat, signal, clean)

    def _thresholded(self, signal: Array, basis: Basis, threshold: float) -> Array:
        padded = basis.pad(signal)
        if self.translation_invariant and isinstance(basis, WaveletBasis):
            return _cropped(basis.threshold_every_shift(padded, threshold), signal.shape)
        coefficients = basis.analyse(padded)
        details = coefficients[basis.coarse(padded.shape) :]
        details *= np.abs(details) > threshold
        return _cropped(basis.synthesise(coefficients, padded.shape), signal.shape)

    def _after_rounds(self, signal: Array, basis: Basis, rounds: int) -> Array:
        padded = basis.pad(signal)
        coefficients = basis.analyse(padded)
        threshold = orthonormal.keep_largest(coefficients[basis.coarse(padded.shape) :], rounds)
        if self.translation_invariant and isinstance(basis, WaveletBasis):
            # Just above the first coefficient left out, so that rounding does not let it in.
            return self._thresholded(signal, basis, threshold * (1 + 1e-9) if rounds else np.inf)
        return _cropped(basis.synthesise(coefficients, padded.shape), signal.shape)


def _cropped(padded: Array, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(padded[tuple(map(slice, shape))])


def _removes_signal(signal: Array, clean: Array, sigma: float, flat: Array | None) -> bool:
    """Whether the part taken away has more power than the noise, beyond sampling error."""
    removed = (signal - clean).reshape(-1) if flat is None else (signal - clean)[~flat]
    with np.errstate(over="ignore"):
        removed /= sigma
        power = np.einsum("i,i", removed, removed) / len(removed)
    return bool(power > _MOST_REMOVED + 2 / math.sqrt(len(removed)))


def _shrunken_cosines(signal: Array, sigma: float) -> Array:
    """James and Stein's rule on sliding blocks of cosines, which need not be sparse for it to gain."""
    from scipy.ndimage import convolve

    basis = Basis()
    coefficients = basis.analyse(signal).reshape(signal.shape)
    block = np.ones([round(_BLOCK_VALUES ** (1 / signal.ndim))] * signal.ndim)
    # Past a million deviations nothing shrinks, and the square could overflow.
    sizes = np.minimum(np.abs(coefficients), 1e6 * sigma) / sigma
    power = convolve(sizes**2, block / block.size)
    gain = 1 - 1 / np.maximum(power, 1.0)
    gain[power < _BLOCK_CHARGE] = 0.0
    gain.flat[0] = 1.0
    return basis.synthesise(gain * coefficients, signal.shape)


def _with_cosines(signal: Array, sigma: float, thresholded: Callable[[Array], Array]) -> Array:
    """Thresholding, shrunken cosines, or one after the other: whichever has the least estimated error.

    The estimate is Stein's, with the degrees of freedom measured by one random step. Leaving the signal
    as it is takes part too.
    """

    def candidates(values: Array) -> list[Array]:
        first = thresholded(values)
        both = first + _shrunken_cosines(values - first, sigma)
        return [first, both, _shrunken_cosines(values, sigma), values.copy()]

    step = np.random.default_rng(_SEED).choice([-1.0, 1.0], signal.shape)
    fits = candidates(signal)
    risks = []
    for fit, moved in zip(fits, candidates(signal + _PROBE * sigma * step), strict=True):
        freedom = np.sum(step * ((moved - fit) / sigma)) / _PROBE
        risks.append(np.sum(((signal - fit) / sigma) ** 2) + 2 * freedom)
    return fits[int(np.argmin(risks))]
