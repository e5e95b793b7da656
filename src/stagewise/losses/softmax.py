"""Log loss for three classes or more."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.losses.logistic import LEAST_PROBABILITY
from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel
from stagewise.storage.registry import record

_BLOCK = 512  # rows whose scores stay in the cache between the passes


@kernel
def _derivatives(y: Array, raw: Array, gradient: Array, hessian: Array, scratch: Array) -> None:
    for start in range(0, raw.shape[1], _BLOCK):
        size = min(_BLOCK, raw.shape[1] - start)
        top, total, label = scratch[0], scratch[1], y[0, start:]
        for i in range(size):
            top[i], total[i] = -np.inf, 0.0
        for k in range(raw.shape[0]):
            score = raw[k, start:]
            for i in range(size):
                top[i] = score[i] if score[i] > top[i] else top[i]
        for k in range(raw.shape[0]):
            score, odds = raw[k, start:], gradient[k, start:]
            for i in range(size):
                odds[i] = exp(score[i] - top[i])
                total[i] += odds[i]
        for i in range(size):
            total[i] = 1 / total[i]
        for k in range(raw.shape[0]):
            first, second = gradient[k, start:], hessian[k, start:]
            for i in range(size):
                p = first[i] * total[i]
                first[i] = p - (1.0 if label[i] == k else 0.0)
                second[i] = p * (1.0 - p) + LEAST_PROBABILITY


@record("softmax_loss", "classes")
class SoftmaxLoss(Loss):
    """Log loss of one target that holds class numbers, with a score for each class."""

    link = "softmax"
    separable = True

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def outputs(self, targets: int) -> int:
        return self.classes

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        _derivatives(y, raw, gradient, hessian, np.empty((2, _BLOCK)))

    def values(self, y: Array, raw: Array) -> Array:
        centred = raw - raw.max(axis=0)
        observed = centred[y[0].astype(np.intp), np.arange(raw.shape[1])]
        return np.log(np.exp(centred, out=centred).sum(axis=0)) - observed

    def guess(self, y: Array, weight: Array) -> Array:
        share = np.bincount(y[0].astype(np.intp), weight, self.classes) / weight.sum()
        return np.log(np.maximum(share, LEAST_PROBABILITY))
