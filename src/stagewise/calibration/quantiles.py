"""The correction that makes predicted quantiles hold on new rows.

Boosting fits the quantiles of its training residuals, which are smaller than those of new rows.
"""

import numpy as np

from stagewise.boosting.folds import Folds
from stagewise.runtime.arrays import Array

_PASSES = 3  # a shift changes which quantiles cross, and so their sorted values


def quantile_shift(folds: Folds, scores: Array) -> Array:
    """What to add to each output, so that its level's share of the held-out targets lies below it."""
    sample = folds.collect(scores)
    shifts = [_residual_quantiles(folds, sample)]
    if len(sample) == len(folds.y):  # each target has one level, so none cross
        return shifts[0]

    def predictions(shift: Array) -> Array:
        return np.sort(sample + shift[:, None], axis=0)

    for _ in range(_PASSES):
        shifts.append(shifts[-1] + _residual_quantiles(folds, predictions(shifts[-1])))
    # Levels so close that they often cross never settle: each pass only drives them further past each other.
    return min(shifts, key=lambda shift: folds.mean_loss(predictions(shift)))


def _residual_quantiles(folds: Folds, predictions: Array) -> Array:
    levels = folds.dataset.loss.quantiles or ()
    pairs = zip(folds.y - predictions, levels, strict=True)
    return np.array([_predictive_quantile(residuals, folds.weight, level) for residuals, level in pairs])


def _predictive_quantile(residuals: Array, weight: Array, level: float) -> float:
    """The value that a new residual falls below with probability `level`.

    For the kth smallest of n that is k / (n + 1). A level beyond those ranks is only ever moved outwards.
    """
    order = np.argsort(residuals, kind="stable")
    values = residuals[order]
    shares = weight[order] / weight.mean()
    levels = (np.cumsum(shares) - shares / 2 + 0.5) / (len(values) + 1)
    return float(np.interp(level, levels, values, left=min(0, values[0]), right=max(0, values[-1])))
