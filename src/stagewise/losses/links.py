"""From scores of shape (outputs, rows) to predictions of the same shape."""

from collections.abc import Callable

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel
from stagewise.runtime.vectors import peek, poke


@kernel
def _normalise(raw: Array, out: Array) -> None:
    if len(raw) == 1:
        for i in range(raw.shape[1]):
            odds = exp(raw[0, i]) + (raw[0, i] - raw[0, i])  # NaN stays NaN
            poke(out, 2 * i, 1 / (1 + odds))
            poke(out, 2 * i + 1, odds / (1 + odds))
        return
    for i in range(raw.shape[1]):
        top = raw[0, i]
        for k in range(len(raw)):
            top = raw[k, i] if raw[k, i] > top else top
        for k in range(len(raw)):
            out[i, k] = raw[k, i] - top
    for at in range(out.size):
        poke(out, at, exp(peek(out, at)) + 0 * peek(out, at))
    for i in range(raw.shape[1]):
        total = 0.0
        for k in range(len(raw)):
            total += out[i, k]
        for k in range(len(raw)):
            out[i, k] /= total


def class_probabilities(raw: Array) -> Array:
    """Shape (rows, classes), from the log-odds of two classes or a score for each of more."""
    out = np.empty((raw.shape[1], 2 if len(raw) == 1 else len(raw)))
    _normalise(np.ascontiguousarray(raw), out)
    return out


INVERSE: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "sorted": lambda raw: np.sort(raw, axis=0),  # quantiles, put in order so that they never cross
    "log": np.exp,
    "logit": lambda raw: class_probabilities(raw.reshape(1, -1))[:, 1].reshape(raw.shape),
    "softmax": lambda raw: class_probabilities(raw).T,
}
