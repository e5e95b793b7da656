"""Checks shared by the methods that take only finite numbers: smoothing, densities and denoising."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.tables.schema import as_vector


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
    bad = ~np.isfinite(array) | np.ma.getmask(values)
    if bad.any():
        first = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{name} has {np.count_nonzero(bad):,} missing (NaN) or infinite value(s), "
            f"the first at position {first[0] if len(first) == 1 else tuple(first)}."
        )
    return array


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def number(value: Any, name: str, low: float, high: float = math.inf, *, closed: bool = False) -> float:
    """A finite number above `low` (or equal to it, if `closed`) and at most `high`."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(given := float(value)):
        if (low <= given if closed else low < given) and given <= high:
            return given
    limit = "" if high == math.inf else f" and at most {high:g}"
    raise ValueError(
        f"{name} must be a number {'of at least' if closed else 'above'} {low:g}{limit}, not {value!r}."
    )


def integer(value: Any, name: str, low: int, high: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high:,}, not {value!r}.")
    return int(value)


def one_of(value: Any, name: str, options: Any) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def relative_weights(sample_weight: Any, rows: int) -> Array:
    """Weights whose positive ones have mean 1."""
    if sample_weight is None:
        return np.ones(rows)
    weight = finite_array(sample_weight, "sample_weight")
    weight = np.full(rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but there are {rows:,} rows.")
    if weight.min() < 0 or weight.max() == 0:
        raise ValueError("sample_weight must not be negative, and at least one weight must be above zero.")
    weight = weight / weight.max()
    weight[weight < 1e-100] = 0.0  # its square would underflow
    return weight / weight[weight > 0].mean()


def binary_scale(values: Array) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact, and keeps squares in range."""
    return math.ldexp(0.5, math.frexp(max(-float(values.min()), float(values.max())))[1])
