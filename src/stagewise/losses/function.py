"""A user's function as a loss."""

from collections.abc import Callable

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


class FunctionLoss(Loss):
    """Wraps `function(y, raw) -> (gradient, hessian)`, and keeps the link and outputs of `default`.

    The function sees one row a row: vectors, or (rows, outputs) matrices. The loss itself, which stopping
    needs, is the integral of the gradient from the target (from zero scores, for a classifier).
    """

    def __init__(self, function: Callable[[Array, Array], tuple[Array, Array]], default: Loss) -> None:
        self.function = function
        self.default = default
        self.link = default.link
        self.max_step = np.inf if default.unit_hessian else default.max_step

    def outputs(self, targets: int) -> int:
        return self.default.outputs(targets)

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        result = self.function(*(a[0].copy() if len(a) == 1 else a.T.copy() for a in (y, raw)))
        try:
            gradient[:], hessian[:] = (np.transpose(part) for part in result)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "A loss function must return (gradient, hessian), shaped like the scores."
            ) from error
        np.maximum(hessian, 0, out=hessian)

    def values(self, y: Array, raw: Array) -> Array:
        origin = y if self.link == "identity" else np.zeros(raw.shape)
        gradient = np.empty(raw.shape)
        hessian = np.empty(raw.shape)
        mean = np.zeros(raw.shape)
        for node, weight in zip((_NODES + 1) / 2, _WEIGHTS / 2, strict=True):
            self.derivatives(y, origin + node * (raw - origin), gradient, hessian)
            mean += weight * gradient
        return (mean * (raw - origin)).sum(axis=0)

    def guess(self, y: Array, weight: Array) -> Array:
        guess = self.default.guess(y, weight)
        return guess + self._descend(y, weight, np.repeat(guess[:, None], y.shape[1], axis=1))
