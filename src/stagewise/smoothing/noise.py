"""Estimates of white noise for signals on which the median of the finest coefficients fails."""

import math
from functools import lru_cache

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view

from stagewise.learners.dictionaries.orthonormal import median_noise
from stagewise.runtime.arrays import Array

_LEAST_FLAT = 0.03  # of the samples: fewer flat ones move a median by less than its own error
_FLAT_RUN = 9  # equal samples, which coarsely rounded noise seldom gives by chance
_LEAST_INSIDE = 0.9  # of a wavelet's energy; one that straddles the edge of a flat part measures that edge
_LEAST_COEFFICIENTS = 8  # fewer are the corners of a clean signal
_LEAST_FRAME_VALUES = 32  # a tone fills about 8 of a frame's coefficients
_MOST_FRAME_VALUES = 256  # longer frames would seldom fit between flat parts
_MOST_VALUES = 2048  # of all frames: enough to give the deviation within 4%
_CLEARLY_BELOW = 1.08  # a smaller excess of the threshold costs less than the search that follows
_OUTLYING = 3.0  # deviations; normal noise has 0.3% beyond


def flat_samples(signal: Array) -> Array | None:
    """Mark the runs or patches of equal samples, which hold no noise. None if there are hardly any."""
    if np.count_nonzero(signal[1:] == signal[:-1]) < _LEAST_FLAT * signal.size:
        return None
    from scipy import ndimage

    size = _FLAT_RUN if signal.ndim == 1 else 3
    centres = ndimage.maximum_filter(signal, size) == ndimage.minimum_filter(signal, size)
    flat = ndimage.maximum_filter(centres, size)
    return flat if flat.mean() >= _LEAST_FLAT else None


def noise_outside(signal: Array, flat: Array) -> float:
    """The median estimate, from those of the finest wavelets that lie outside the flat parts."""
    wavelet = pywt.Wavelet("db2")  # short, so that it fits into small noisy patches
    squared = pywt.Wavelet(filter_bank=[np.square(taps) for taps in wavelet.filter_bank])
    details = signal.copy()
    inside = 1.0 - flat
    for axis in range(signal.ndim):
        details = pywt.dwt(details, wavelet, "periodization", axis)[1]
        inside = pywt.dwt(inside, squared, "periodization", axis)[1]
    used = details[inside > _LEAST_INSIDE]
    return median_noise(used) if len(used) >= _LEAST_COEFFICIENTS else 0.0


def noise_between_tones(signal: Array, flat: Array | None, sigma: float) -> float:
    """The noise in the spectra of short frames, if that is clearly below `sigma`, and otherwise `sigma`.

    A fast oscillation fills every one of the finest wavelet coefficients, but few of a frame's cosines.
    """
    from scipy.fft import dctn

    if signal.size < _LEAST_FRAME_VALUES:
        return sigma
    corners, window = _frames(signal.shape)
    if flat is not None:
        touched = sliding_window_view(flat, window.shape)[tuple(corners)]
        corners = corners[:, ~touched.reshape(len(touched), -1).any(axis=1)]
        if not corners.size:
            return sigma
    frames = sliding_window_view(signal, window.shape)[tuple(corners)] * window
    sizes = np.abs(dctn(frames, axes=range(1, frames.ndim), norm="ortho")).reshape(-1)
    sizes = sizes[sizes <= _OUTLYING * median_noise(sizes)]
    found = median_noise(sizes)
    # A median's relative error is 1.17 / √n, and the window multiplies it by 1.4 for each axis.
    error = 1.17 * 1.4**signal.ndim / math.sqrt(len(sizes))
    return found if found * (_CLEARLY_BELOW + 3 * error) < sigma else sigma


@lru_cache(maxsize=16)
def _frames(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The first corners of evenly spread frames, a column for each, and Hann's window of mean square 1."""
    # At about 3√n values, a chirp across all frequencies fills the least share of a frame's spectrum.
    values = min(max(3 * math.sqrt(math.prod(shape)), _LEAST_FRAME_VALUES), _MOST_FRAME_VALUES)
    if len(shape) > 1:
        values = _MOST_FRAME_VALUES
    wanted = 8 * math.ceil(math.pow(values, 1 / len(shape)) / 8 - 1e-9)  # a quick length to transform
    window: Array = np.ones(())
    for length in shape:
        side = min(length, wanted)
        window = np.multiply.outer(window, np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2)
    counts = [length // window.shape[axis] for axis, length in enumerate(shape)]
    total = math.prod(counts)
    chosen = np.linspace(0, total - 1, min(total, 1 + _MOST_VALUES // window.size)).astype(np.intp)
    corners = np.array(np.unravel_index(chosen, counts)) * np.array(window.shape)[:, None]
    return corners, window / np.sqrt(np.mean(window**2))
