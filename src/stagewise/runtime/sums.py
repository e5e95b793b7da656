"""Sums of floats that do not depend on their order, or on how the rows are divided.

A sum is an int64 array of 32-bit limbs that spans every float64. Adding two such arrays is exact.
"""

import math

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel

_LIMBS = 67  # 2,046 exponents and 53 bits of mantissa, then a count of the values that are not finite
_LOW = 2**32 - 1


@kernel
def _accumulate(bits: Array, limbs: Array) -> None:
    """Add floats, given as their bits, to the limbs that their exponents select."""
    for i in range(len(bits)):
        exponent = (bits[i] >> 52) & 2047
        sign = (bits[i] >> 63) | 1
        mantissa = (bits[i] & (2**52 - 1)) | (min(exponent, 1) << 52)
        limb = np.uint64(max(exponent, 1) >> 5)
        shift = max(exponent, 1) & 31
        upper = mantissa >> (32 - shift)
        limbs[limb] += sign * ((mantissa << shift) & _LOW)
        limbs[limb + np.uint64(1)] += sign * (upper & _LOW)
        limbs[limb + np.uint64(2)] += sign * (upper >> 32)
        if exponent == 2047:
            limbs[_LIMBS - 1] += 1


@kernel
def _round(limbs: Array) -> float:
    """The float nearest to the sum of the limbs, within rounding."""
    total = 0.0
    for limb in range(_LIMBS - 2, -1, -1):
        if limbs[limb]:
            total += math.ldexp(float(limbs[limb]), 32 * limb - 1075)
    return math.inf if limbs[_LIMBS - 1] else total


def exact_sum(values: Array) -> Array:
    """Sum fewer than 2**31 values, in a form that `+` combines exactly."""
    limbs = np.zeros(_LIMBS, np.int64)
    _accumulate(np.ascontiguousarray(values, np.float64).reshape(-1).view(np.int64), limbs)
    return limbs


def as_float(limbs: Array) -> float:
    """The value of an exact sum; infinite if any term was not finite."""
    return float(_round(limbs))
