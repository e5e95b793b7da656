"""Huber's loss."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.losses.quantile import typical_deviation, weighted_quantile
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record

_EFFICIENT = 1.345 * 1.4826  # median deviations at which the loss is 95% efficient for Gaussian data
_LONGEST_STEP = 8  # in units of delta, so that a leaf of outliers cannot run after them


@record("huber_loss", delta="given_delta")
class HuberLoss(Loss):
    """Squared error up to `delta` and linear beyond. By default `delta` follows the target's spread.

    The linear part has no curvature, so the Hessian is that of the least parabola above the loss.
    """

    name = "huber"

    def __init__(self, delta: float | Array | None = None) -> None:
        if delta is not None and not np.all(np.asarray(delta) > 0):
            raise ValueError(f"delta must be positive, not {delta!r}.")
        self.given_delta = delta
        self.delta = np.reshape(1.0 if delta is None else delta, (-1, 1))
        self.max_step = _LONGEST_STEP * float(self.delta.max())

    def adapted(self, y: Array, weight: Array) -> Loss:
        if self.given_delta is not None:
            return self
        return HuberLoss(_EFFICIENT * np.array([typical_deviation(target, weight) for target in y]))

    def by_target(self, targets: int) -> list[Loss]:
        return [HuberLoss(delta) for delta in np.broadcast_to(self.delta[:, 0], targets).tolist()]

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        np.abs(np.subtract(raw, y, out=gradient), out=hessian).clip(min=self.delta, out=hessian)
        gradient *= np.divide(self.delta, hessian, out=hessian)

    def values(self, y: Array, raw: Array) -> Array:
        distance = np.abs(raw - y)
        inner = np.minimum(distance, self.delta)
        return (inner * (distance - inner / 2)).sum(axis=0)

    def guess(self, y: Array, weight: Array) -> Array:
        median = np.array([weighted_quantile(target, weight, 0.5) for target in y])
        return median + self._descend(y, weight, np.broadcast_to(median[:, None], y.shape))
