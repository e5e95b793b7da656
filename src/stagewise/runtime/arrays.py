"""The array type, and the check that guards kernels against arrays from a file."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


def expect(array: object, name: str, dtype: DTypeLike, *shape: int | None) -> None:
    """Raise unless `array` has this dtype and shape; None stands for any length."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} has the wrong type or shape")


def expect_within(array: Array, name: str, low: int, high: int) -> None:
    """Raise unless every value lies in range(low, high)."""
    if array.size and not (low <= array.min() and array.max() < high):
        raise ValueError(f"{name} is out of range")


def for_kernel(array: Array, dtype: DTypeLike | None = None) -> Array:
    """The array or a copy, contiguous and writable, so that one compiled version of a kernel serves all."""
    return np.require(array, dtype, ["C", "W"])


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that begin on a cache line. Memory is claimed only as it is touched."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)
