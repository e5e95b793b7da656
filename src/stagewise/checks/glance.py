"""A quick first look at new rows, which lets the usual ones pass."""

import numpy as np

from stagewise.learners.trees.predict_rows import predict_rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel

_OUTSIDE_SHARE = 0.25  # half of what raises an alarm, since the rows may be a sample
GLANCE = np.dtype(
    [
        ("feature", np.int64),
        ("blank", np.float64),  # a value that means missing
        ("far_low", np.float64),
        ("low", np.float64),
        ("high", np.float64),
        ("far_high", np.float64),
        ("missing_share", np.float64),
        ("missing_rows", np.float64),
    ]
)


@kernel
def looks_unusual(table: Array, X: Array) -> bool:
    """Whether a feature in the `GLANCE` table is ever far outside its range, or often outside or missing."""
    for column in table:
        missing = 0
        outside = 0
        far = False
        for row in range(len(X)):
            value = X[row, column.feature]
            outside += (value < column.low) | (value > column.high)
            far |= (value < column.far_low) | (value > column.far_high)
            missing += np.isnan(value) | (value == column.blank)
        if far or outside > _OUTSIDE_SHARE * len(X):
            return True
        if missing >= column.missing_rows and missing > column.missing_share * len(X):
            return True
    return False


@kernel
def predict_and_glance(nodes: Array, table: Array, X: Array, scores: Array) -> bool:
    """`predict_rows`, then `looks_unusual`. For one row, a second call would cost a fifth of the time."""
    predict_rows(nodes, X, scores)
    return looks_unusual(table, X)
