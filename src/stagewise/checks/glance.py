"""A quick first look at new rows, which lets the usual ones pass."""

import numpy as np

from stagewise.learners.trees.predict_rows import predict_rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel

GLANCE = np.dtype(
    [
        ("feature", np.int64),
        ("blank", np.float64),  # a value that means missing
        ("low", np.float64),
        ("high", np.float64),
        ("missing_share", np.float64),
        ("missing_rows", np.float64),
    ]
)


@kernel
def looks_unusual(table: Array, X: Array) -> bool:
    """Whether a feature in the `GLANCE` table leaves its limits, or is missing often enough."""
    for column in table:
        missing = 0
        outside = False
        for row in range(len(X)):
            value = X[row, column.feature]
            outside |= (value < column.low) | (value > column.high)
            missing += np.isnan(value) | (value == column.blank)
        if outside or (missing >= column.missing_rows and missing > column.missing_share * len(X)):
            return True
    return False


@kernel
def predict_and_glance(nodes: Array, table: Array, X: Array, scores: Array) -> bool:
    """`predict_rows`, then `looks_unusual`. For one row, a second call would cost a fifth of the time."""
    predict_rows(nodes, X, scores)
    return looks_unusual(table, X)
