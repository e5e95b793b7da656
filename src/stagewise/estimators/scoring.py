"""From scores on the link scale to predictions, probabilities and labels."""

import numpy as np

from stagewise.losses.links import INVERSE, class_probabilities
from stagewise.runtime.arrays import Array


def predictions(link: str, raw: Array) -> Array:
    """Scores of shape (outputs, rows) as users get them: one row a row, and a vector for one output."""
    values = raw if link == "identity" else INVERSE[link](raw)
    return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)


def probabilities(link: str, raw: Array) -> Array:
    """As `predictions`, with a column for each of two classes."""
    return class_probabilities(raw) if link == "softmax" or len(raw) == 1 else predictions(link, raw)


def chosen_labels(link: str, raw: Array, classes: Array) -> Array:
    """The likeliest class of each row or, for several labels, a matrix of 0 and 1."""
    if link == "softmax":
        return classes[raw.argmax(axis=0)]
    return classes[(raw[0] > 0).astype(np.intp)] if len(raw) == 1 else (raw.T > 0).astype(np.int64)
