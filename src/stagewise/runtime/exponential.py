"""An exponential that vectorizes, where a call to the C library does not."""

import numpy as np

from stagewise.runtime.jit import inline

_ROUNDER = 1.5 * 2.0**52 + 1023  # adding this leaves the biased exponent of 2**round(x) in the low bits


@inline
def exp(x: float) -> float:
    """e**x within a relative 1e-13, for x clipped to [-700, 700]."""
    x = x if x > -700.0 else -700.0
    x = x if x < 700.0 else 700.0
    shifted = x * 1.4426950408889634 + _ROUNDER
    r = x - (shifted - _ROUNDER) * 0.6931471805599453
    s = r * r
    even = 1.0 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s * (1 / 3628800)))))
    odd = 1.0 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s * (1 / 39916800)))))
    return (even + r * odd) * np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
