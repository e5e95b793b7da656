"""Residuals on the link scale, for any loss on single rows."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array

_LEAST_CURVATURE = 1e-12


def working_residuals(loss: Loss, y: Array, raw: Array) -> tuple[Array, Array]:
    """Each row's Newton step from the scores `raw`, and its curvature. Both have the shape of `raw`.

    Least squares on the steps, weighted by the curvatures, approximates the loss. A loss for quantiles
    has no curvature, and gets the plain residuals.
    """
    curvature = np.ones(raw.shape)
    if loss.quantiles is not None:
        return y - raw, curvature
    gradient = np.empty(raw.shape)
    loss.derivatives(np.ascontiguousarray(y), np.ascontiguousarray(raw), gradient, curvature)
    curvature = np.maximum(curvature, _LEAST_CURVATURE * curvature.max(initial=0) or _LEAST_CURVATURE)
    return -gradient / curvature, curvature
