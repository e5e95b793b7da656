"""Checks shared by the methods that take only finite numbers: smoothing, densities and denoising."""

from numbers import Real
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.tables.schema import as_vector
from stagewise.validation.inputs import check_weights


def finite_array(values: Any, name: str) -> Array:
    """An array, column or frame as float64. The error for a missing value gives its position."""
    array = np.asarray(values) if isinstance(values, np.ndarray | Real) else as_vector(values)
    if array.dtype.kind not in "biufO":
        kind = {"c": "Complex data", "M": "Dates", "m": "Durations"}.get(array.dtype.kind, "Text")
        raise ValueError(f"{kind} not supported: {name} must hold real numbers.")
    try:
        array = array.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"{name} must hold real numbers: {error}.") from None
    if np.ma.is_masked(values) or not np.isfinite(array).all():
        bad = ~np.isfinite(array) | np.ma.getmask(values)
        first = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{name} has {np.count_nonzero(bad):,} missing (NaN) or infinite value(s), "
            f"the first at position {first[0] if len(first) == 1 else tuple(first)}."
        )
    return array


def is_auto(value: Any) -> bool:
    """Whether a parameter is "auto". An array is never compared with it."""
    return isinstance(value, str) and value == "auto"


def relative_weights(sample_weight: Any, rows: int) -> Array:
    """Weights whose positive ones have mean 1."""
    weight = check_weights(sample_weight, rows)
    if weight is None:
        return np.ones(rows)
    if not weight.any():
        raise ValueError("sample_weight must have at least one weight above zero.")
    weight = weight / weight.max()
    weight[weight < 1e-100] = 0.0  # its square would underflow
    return weight / weight[weight > 0].mean()
