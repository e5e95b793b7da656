"""Squared error."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array


class SquaredError(Loss):
    """Half the squared error, summed over the targets."""

    name = "squared_error"
    unit_hessian = True

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        np.subtract(raw, y, out=gradient)

    def values(self, y: Array, raw: Array) -> Array:
        return 0.5 * np.square(raw - y).sum(axis=0)

    def guess(self, y: Array, weight: Array) -> Array:
        # Measured from the first row, so that a constant target gives exactly that constant.
        return y[:, 0] + np.average(y - y[:, :1], axis=1, weights=weight)
