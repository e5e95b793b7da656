"""Denoising by orthogonal boosting."""

from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.smoothing.denoiser import Denoiser
from stagewise.smoothing.units import binary_scale
from stagewise.validation.inputs import check_choice, check_integer, check_number
from stagewise.validation.numeric import finite_array

_MOST_CHANNELS = 4  # red, green, blue and opacity
_MOST_AXES = 4  # a volume through time


def _check_stopping(sigma: float | None, threshold: float | None, n_estimators: int | None) -> None:
    if sigma is not None:
        check_number("sigma", sigma, zero=True)
    if threshold is not None:
        check_number("threshold", threshold, zero=True)
    if n_estimators is not None:
        check_integer("n_estimators", n_estimators, 0)
    if sum(given is not None for given in (sigma, threshold, n_estimators)) > 1:
        raise ValueError("Give only one of sigma, threshold and n_estimators: each says where to stop.")


def _checked_signal(signal: Any) -> Array:
    values = finite_array(signal, "signal")
    if values.ndim == 0 or values.size == 0:
        raise ValueError(f"signal must be an array with at least one value; its shape is {values.shape}.")
    if values.ndim > _MOST_AXES:
        raise ValueError(f"signal has {values.ndim} axes, and the limit is {_MOST_AXES}.")
    if binary_scale(values) > 1e300:
        raise ValueError("signal has values beyond 1e300, whose sums would overflow. Scale it down.")
    return values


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
    check_choice("noise", noise, ("median", "jiang"))
    _check_stopping(sigma, threshold, n_estimators)
    values = _checked_signal(signal)
    channels = []
    if isinstance(basis, str):
        short = min(_MOST_CHANNELS, max(values.shape) - 1)
        channels = [axis for axis, size in enumerate(values.shape) if size <= short]
    else:
        basis = finite_array(basis, "basis")
    if levels is not None and isinstance(basis, str) and basis != "cosine":
        shortest = min(size for axis, size in enumerate(values.shape) if axis not in channels)
        levels = check_integer("levels", levels, 1, shortest.bit_length())

    denoiser = Denoiser(basis, sigma, noise, threshold, n_estimators, levels, translation_invariant)
    if not channels:
        return denoiser(values)
    out = np.empty(values.shape)
    source = np.moveaxis(values, channels, range(len(channels)))
    target = np.moveaxis(out, channels, range(len(channels)))
    for channel in np.ndindex(source.shape[: len(channels)]):
        target[channel] = denoiser(source[channel])
    return out
