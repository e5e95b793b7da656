"""Curvature for the pinball loss, which has none of its own."""

import numpy as np

from stagewise.learners.additive.design import sample_rows
from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array

_SCALE_ROWS = 10_000  # a scale is needed only roughly


def _bandwidth(distances: Array, scale: float) -> float:
    """Return half of the typical distance from the target, but not so little that steps come to a halt."""
    return max(float(np.median(distances)) / 2, scale / 1000)


class CurvedPinball(Loss):
    """A pinball loss whose Hessian makes a row's Newton step as long as its residual.

    That is iteratively reweighted least squares. Residuals within a bandwidth, which the `training` rows
    set, count as that large.
    """

    def __init__(self, loss: Loss, training: Array) -> None:
        self._loss = loss
        self._sample = training[sample_rows(len(training), _SCALE_ROWS)]

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        self._loss.derivatives(y, raw, gradient, hessian)
        for k, level in enumerate(self._loss.quantiles or ()):
            distances = np.abs(y[k % len(y)] - raw[k])
            bandwidth = _bandwidth(distances[self._sample], self._loss.scales[k])
            slopes = np.maximum(np.abs(gradient[k]), min(level, 1 - level))
            hessian[k] = slopes / np.maximum(distances, bandwidth)

    def values(self, y: Array, raw: Array) -> Array:
        return self._loss.values(y, raw)


def residual_density(loss: Loss, y: Array, raw: Array) -> Array:
    """Return each output's density of residuals at zero, which is the curvature of the expected loss."""
    densities = []
    for k, scale in enumerate(loss.scales):
        distances = np.abs(y[k % len(y)] - raw[k])
        bandwidth = _bandwidth(distances, scale)
        densities.append((np.count_nonzero(distances <= bandwidth) + 1) / (2 * bandwidth * len(distances)))
    return np.array(densities)
