"""What the report may show of a column: nothing that rests on fewer than `MIN_ROWS` rows."""

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.storage.privacy import MIN_ROWS
from stagewise.tasks.evaluation import largest

_TAIL_SHARE = 0.05  # wide enough that one outlier cannot be read off its mean


def common_values(x: Array, most: int) -> Array:
    """Up to `most` of the commonest values that enough rows share, in rising order with NaN last."""
    values, counts = np.unique(x, return_counts=True)
    common = counts >= MIN_ROWS
    return values[common][largest(counts[common], most)]


def tail_means(x: Array) -> Array:
    """The means of the lowest and of the highest finite values, or nothing if they are too few."""
    ordered = np.sort(x[np.isfinite(x)])
    size = max(MIN_ROWS, int(_TAIL_SHARE * len(ordered)))
    if len(ordered) < 2 * size:
        return np.empty(0)
    return np.array([_mean(ordered[:size]), _mean(ordered[-size:])])


def local_means(ordered: Array, positions: Array) -> Array:
    """The means of the runs of `MIN_ROWS` sorted values that hold these positions. Runs do not overlap."""
    runs = len(ordered) // MIN_ROWS
    if not runs:
        return np.empty(0)
    starts = MIN_ROWS * np.unique(np.minimum(positions // MIN_ROWS, runs - 1))
    return np.unique([_mean(ordered[start : start + MIN_ROWS]) for start in starts])


def _mean(ordered: Array) -> float:
    """Exact for equal values, and finite for vast ones."""
    return float(np.clip((ordered / len(ordered) / 2).sum(), ordered[0] / 2, ordered[-1] / 2) * 2)
