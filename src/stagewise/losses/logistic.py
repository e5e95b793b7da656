"""Log loss for two classes."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel
from stagewise.storage.registry import record

LEAST_PROBABILITY = 1e-12  # keeps the Hessian above zero, and so the steps finite


@kernel
def _derivatives(y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
    for k in range(raw.shape[0]):
        for i in range(raw.shape[1]):
            p = 1.0 / (1.0 + exp(-raw[k, i]))
            gradient[k, i] = p - y[k, i]
            hessian[k, i] = p * (1.0 - p) + LEAST_PROBABILITY


@record("logistic_loss")
class LogisticLoss(Loss):
    """Log loss of targets in {0, 1}, summed over the targets."""

    link = "logit"
    separable = True

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        _derivatives(y, raw, gradient, hessian)

    def values(self, y: Array, raw: Array) -> Array:
        return (np.log(1 + np.exp(-np.abs(raw))) + np.maximum(raw, 0) - y * raw).sum(axis=0)

    def guess(self, y: Array, weight: Array) -> Array:
        share = np.average(y, axis=1, weights=weight).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return np.log(share / (1 - share))
