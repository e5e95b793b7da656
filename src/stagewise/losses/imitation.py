"""The loss of one model that imitates another."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.losses.links import INVERSE
from stagewise.losses.logistic import LEAST_PROBABILITY
from stagewise.runtime.arrays import Array


class ImitationLoss(Loss):
    """The targets are a teacher's scores. Probabilities are matched by log loss, other scores by squares."""

    def __init__(self, link: str) -> None:
        self.link = link
        self.unit_hessian = link not in ("logit", "softmax")

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        if self.unit_hessian:
            np.subtract(raw, y, out=gradient)
            return
        chances = INVERSE[self.link](raw)
        gradient[:] = chances - INVERSE[self.link](y)
        hessian[:] = chances * (1 - chances) + LEAST_PROBABILITY

    def values(self, y: Array, raw: Array) -> Array:
        if self.unit_hessian:
            return np.square(raw - y).sum(axis=0) / 2
        normaliser = np.logaddexp(0, raw).sum(axis=0) if self.link == "logit" else np.logaddexp.reduce(raw)
        return normaliser - (INVERSE[self.link](y) * raw).sum(axis=0)

    def guess(self, y: Array, weight: Array) -> Array:
        return np.average(y, axis=1, weights=weight)
