"""Squared error."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("squared_loss", importance="_importance")
class SquaredError(Loss):
    """Half the squared error, summed over the targets. Several are each measured on their own scale."""

    name = "squared_error"
    unit_hessian = True

    def __init__(self, importance: Array | float = 1.0) -> None:
        self._importance = importance

    def adapted(self, y: Array, weight: Array) -> Loss:
        variance = np.average(np.square(y - self.guess(y, weight)[:, None]), axis=1, weights=weight)
        return SquaredError(1 / np.where(variance > 0, variance, 1)[:, None]) if len(y) > 1 else self

    def by_target(self, targets: int) -> list[Loss] | None:
        return [SquaredError()] * targets if type(self) is SquaredError else None

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        np.subtract(raw, y, out=gradient)

    def values(self, y: Array, raw: Array) -> Array:
        return (np.square(raw - y) * (self._importance / 2)).sum(axis=0)

    def guess(self, y: Array, weight: Array) -> Array:
        # Measured from the first row, so that a constant target gives exactly that constant.
        return y[:, 0] + np.average(y - y[:, :1], axis=1, weights=weight)
