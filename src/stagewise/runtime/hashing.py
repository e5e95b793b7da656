"""Random numbers that are a function of a key, so that they do not depend on who draws them or when."""

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel


@inline
def mix(seed: int, key: int) -> int:
    """A well-spread int64, by the SplitMix64 finalizer."""
    x = np.uint64(seed) + (np.uint64(key) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


@inline
def uniform(seed: int, key: int) -> float:
    """A number in [0, 1)."""
    return (mix(seed, key) & (2**53 - 1)) * 2.0**-53


@kernel
def _draw(seed: int, keys: Array, out: Array) -> None:
    for i in range(len(keys)):
        out[i] = uniform(mix(seed, 0), keys[i])


def uniforms(seed: int, keys: Array) -> Array:
    """One number in [0, 1) for each integer key."""
    out = np.empty(len(keys))
    _draw(seed, np.ascontiguousarray(keys, np.int64), out)
    return out
