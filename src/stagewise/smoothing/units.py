"""Exact changes of unit."""

import math

from stagewise.runtime.arrays import Array


def binary_scale(values: Array) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact, and keeps squares in range."""
    largest = max(-float(values.min()), float(values.max()))
    return math.ldexp(0.5, math.frexp(largest)[1])
