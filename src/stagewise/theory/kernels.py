"""What boosting does to a Gaussian smoother, in the interior of an equispaced design."""

import math
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.theory.arguments import numbers

_NEGLIGIBLE = 40.0  # e to the minus this is below rounding error
_BLOCK = 1024  # distances at a time, to bound the table of cosines


def _log_factor(scaled_frequency: Array, rounds: Any, learning_rate: float) -> Array:
    gain = numbers("learning_rate", learning_rate, 0, 1) * np.exp(-(scaled_frequency**2) / 2)
    with np.errstate(divide="ignore"):
        return numbers("rounds", rounds, 1) * np.log1p(-gain)


def residual_factor(frequency: Any, bandwidth: float, rounds: Any, learning_rate: float = 1.0) -> Any:
    """The share of cos(ωx) that is left after k rounds: (1 - ν exp(-ω²h²/2))^k."""
    scaled = numbers("frequency", frequency) * numbers("bandwidth", bandwidth, 1e-300)
    return np.exp(_log_factor(scaled, rounds, learning_rate))


def equivalent_kernel(x: Any, bandwidth: float, rounds: int, learning_rate: float = 1.0) -> Any:
    """The one kernel that does the work of k rounds, at distances x. At ν = 1 its order is 2k.

    It is found from its Fourier transform, since its alternating sum of Gaussians cancels for large k.
    """
    distances = np.abs(numbers("x", x)) / numbers("bandwidth", bandwidth, 1e-300)
    top = math.sqrt(2 * (_NEGLIGIBLE + math.log(numbers("rounds", rounds, 1, 1e15))))
    reach = _NEGLIGIBLE * top  # in bandwidths; the kernel vanishes beyond it
    step = math.pi / reach
    frequencies = np.arange(0, top, step)
    terms = -np.expm1(_log_factor(frequencies, rounds, learning_rate)) * step / (math.pi * bandwidth)
    terms[0] /= 2
    blocks = np.array_split(np.minimum(distances, reach).reshape(-1, 1), 1 + distances.size // _BLOCK)
    values = np.concatenate([np.cos(block * frequencies) @ terms for block in blocks])
    return (values.reshape(distances.shape) * (distances < reach))[()]
