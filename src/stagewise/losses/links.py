"""From scores of shape (outputs, rows) to predictions of the same shape."""

from collections.abc import Callable

import numpy as np

from stagewise.runtime.arrays import Array


def _logistic(raw: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-raw, 700)))


def _softmax(raw: Array) -> Array:
    odds = np.exp(raw - raw.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


INVERSE: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "sorted": lambda raw: np.sort(raw, axis=0),  # quantiles, put in order so that they never cross
    "log": np.exp,
    "logit": _logistic,
    "softmax": _softmax,
}
