"""Periodised orthogonal wavelets, and thresholding averaged over every shift of them."""

import math

import numpy as np
import pywt

from stagewise.learners.dictionaries.orthonormal import Basis
from stagewise.runtime.arrays import Array

_MODE = "periodization"


def default_levels(shape: tuple[int, ...]) -> int:
    """Leave about 32 approximation coefficients along the shortest axis; short axes get up to 4 levels."""
    octaves = int(math.log2(min(shape)))
    return max(1, min(octaves - 1, 4), min(octaves - 5, 10 if len(shape) == 1 else 5))


class WaveletBasis(Basis):
    """Orthonormal on arrays that `pad` has brought to a multiple of 2**levels along every axis."""

    def __init__(self, name: str, levels: int) -> None:
        if name not in pywt.wavelist(kind="discrete"):
            raise ValueError(
                f"basis must be 'cosine', a matrix, or a wavelet such as 'sym8' or 'haar', not {name!r}."
            )
        self.wavelet = pywt.Wavelet(name)
        self.levels = levels
        if not self.wavelet.orthogonal or name == "dmey":  # dmey's filters are only nearly orthogonal
            raise ValueError(f"The wavelet {name!r} is not orthogonal. Use one of haar, db, sym or coif.")

    def pad(self, signal: Array) -> Array:
        widths = [(0, -length % 2**self.levels) for length in signal.shape]
        return np.pad(signal, widths, mode="symmetric") if np.any(widths) else signal

    def analyse(self, signal: Array) -> Array:
        bands: list[Array] = []
        for _ in range(self.levels):
            split = pywt.dwtn(signal, self.wavelet, _MODE)
            signal, *details = (split[key] for key in sorted(split))
            bands = details + bands
        return np.concatenate([band.reshape(-1) for band in (signal, *bands)])

    def synthesise(self, coefficients: Array, shape: tuple[int, ...]) -> Array:
        axes = len(shape)
        keys = ["".join("ad"[bit] for bit in bits) for bits in np.ndindex((2,) * axes)]
        signal = coefficients[: self.coarse(shape)].reshape([length >> self.levels for length in shape])
        for _ in range(self.levels):
            details = coefficients[signal.size : signal.size << axes].reshape(-1, *signal.shape)
            signal = pywt.idwtn(dict(zip(keys, (signal, *details), strict=True)), self.wavelet, _MODE)
        return signal

    def coarse(self, shape: tuple[int, ...]) -> int:
        return math.prod(length >> self.levels for length in shape)

    def finest(self, signal: Array) -> Array:
        signal = np.require(signal, requirements="W")
        for axis in reversed(range(signal.ndim)):
            signal = pywt.dwt(signal, self.wavelet, _MODE, axis)[1]
        return signal

    def threshold_every_shift(self, signal: Array, threshold: float) -> Array:
        """The mean, over all circular shifts, of shifting, thresholding and shifting back."""
        from stagewise.learners.dictionaries.stationary import threshold_stationary

        filters = np.array([self.wavelet.rec_lo, self.wavelet.rec_hi])
        return threshold_stationary(signal, filters, self.levels, threshold)
