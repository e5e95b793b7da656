"""Hard thresholding of the stationary wavelet transform.

PyWavelets has this transform, but it holds every band at once and inverts them shift by shift in Python.
Here a detail band is thresholded and folded back as soon as it is made.
"""

import math

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel

_TILE = 2**16  # values; it bounds the memory of a long signal's bands
_BLOCK = 1024  # values that stay in the first-level cache while every tap passes over them


@inline
def _add_pair(out: Array, first: Array, a: float, second: Array, b: float) -> None:
    for i in range(len(out)):
        out[i] += a * first[i] + b * second[i]


@kernel
def _filter(source: Array, taps: Array, shifts: Array, threshold: float, add: bool, out: Array) -> None:
    """Put in, or add to, each row of `out` the sum of taps times circular shifts of that row of `source`."""
    length = source.shape[1]
    for row in range(len(source)):
        line = source[row]
        for start in range(0, length, _BLOCK):
            block = out[row, start : start + _BLOCK]
            if not add:
                for i in range(len(block)):
                    block[i] = 0.0
            for tap in range(0, len(taps), 2):
                done, p, q = 0, start + shifts[tap], start + shifts[tap + 1]
                while done < len(block):
                    p, q = p - length if p >= length else p, q - length if q >= length else q
                    run = min(len(block) - done, length - max(p, q))
                    _add_pair(block[done : done + run], line[p:], taps[tap], line[q:], taps[tap + 1])
                    done, p, q = done + run, p + run, q + run
            if threshold > 0:
                for i in range(len(block)):
                    block[i] = block[i] if abs(block[i]) > threshold else 0.0


def _workspace(shape: tuple[int, ...], count: int) -> list[Array]:
    """Arrays on cache-line boundaries in one allocation, which gets huge pages and so few page faults."""
    size = math.prod(shape)
    stride = -(-size // 8) * 8
    arena = np.empty(count * stride + 8)
    start = -arena.ctypes.data % 64 // 8
    return [arena[start + at * stride :][:size].reshape(shape) for at in range(count)]


def threshold_stationary(signal: Array, filters: Array, levels: int, threshold: float) -> Array:
    """`filters` holds the low-pass and the high-pass taps, of even length.

    A long signal goes tile by tile, each with the margins that its values depend on, to bound the memory.
    """
    margin = (filters.shape[1] - 1) * (2**levels - 1)
    count = (levels + 1) * signal.ndim + 2
    tile = max(8 * margin, _TILE * len(signal) // signal.size)
    if len(signal) <= 2 * tile:
        return _threshold(signal, filters, levels, threshold, _workspace(signal.shape, count)).copy()
    out = np.empty(signal.shape)
    space = _workspace((tile + 2 * margin, *signal.shape[1:]), count)
    for start in range(0, len(signal), tile):
        piece = signal.take(np.arange(start - margin, start + tile + margin), axis=0, mode="wrap")
        part = out[start : start + tile]
        part[...] = _threshold(piece, filters, levels, threshold, space.copy())[margin : margin + len(part)]
    return out


def _threshold(signal: Array, filters: Array, levels: int, threshold: float, spare: list[Array]) -> Array:
    shape = signal.shape

    def apply(source: Array, axis: int, taps: Array, step: int, cut: float, onto: Array | None) -> Array:
        rows = math.prod(shape[:axis])
        stride = math.prod(shape[axis + 1 :])
        shifts = np.arange(len(taps)) * step % shape[axis] * stride
        out = onto if onto is not None else spare.pop()
        _filter(source.reshape(rows, -1), taps, shifts, cut, onto is not None, out.reshape(rows, -1))
        return out

    def descend(band: Array, level: int, axis: int, is_detail: bool) -> Array:
        """Split `band` along `axis`, clean both halves, and join them again. `band` is used up."""
        if axis == len(shape):
            return band if is_detail or level + 1 == levels else descend(band, level + 1, 0, False)
        last = axis + 1 == len(shape)
        low = apply(band, axis, filters[0], 2**level, threshold if last and is_detail else 0.0, None)
        high = apply(band, axis, filters[1], 2**level, threshold if last else 0.0, None)
        spare.append(band)
        high = descend(high, level, axis + 1, True)
        joined = apply(high, axis, filters[1] / 2, -(2**level), 0.0, None)
        spare.append(high)
        low = descend(low, level, axis + 1, is_detail)
        apply(low, axis, filters[0] / 2, -(2**level), 0.0, joined)
        spare.append(low)
        return joined

    first = spare.pop()
    first[...] = signal
    return descend(first, 0, 0, False)
