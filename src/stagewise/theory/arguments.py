"""The one check that the formulas' arguments need."""

import math
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array


def numbers(name: str, values: Any, low: float = -math.inf, high: float = math.inf) -> Array:
    """`values` as a float64 array of one or more finite numbers in [low, high]."""
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a real number, or an array of them.") from None
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must not be empty, missing (NaN) or infinite.")
    if array.min() < low or array.max() > high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {span}.")
    return array
