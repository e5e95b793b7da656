"""Least-squares boosting of a base system."""

from typing import NamedTuple

import numpy as np

from stagewise.learners.systems import Fit, add_multiple
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.jit import kernel


class Weak(NamedTuple):
    """A weak model, and the drop in the sum of squares that a full step of it brings."""

    model: object
    gain: float = 1.0


@kernel
def _gain(residuals: Array, values: Array, weight: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weight[i] * values[i] * (2 * residuals[i] - values[i])
    return total


class Residuals:
    """A learner that fits the residuals of all rows, or of a fresh `subsample` in each round."""

    def __init__(self, fit: Fit, weight: Array, subsample: float, seed: int) -> None:
        self._fit = fit
        self._weight = weight
        self._subsample = subsample
        self._seed = seed
        self._residuals = self._values = np.empty(len(weight))

    def fit(self, gradient: Array, hessian: Array) -> Weak:
        self._seed = (self._seed + 1) % 2**31
        weight = self._weight
        residuals = np.negative(gradient[0], out=self._residuals)
        if self._subsample < 1:
            draws = np.where(weight > 0, uniforms(self._seed, np.arange(len(weight))), np.inf)
            weight = weight * (draws <= max(self._subsample, draws.min()))
        model, self._values = self._fit(residuals, weight, self._seed)
        return Weak(model, max(0.0, _gain(residuals, self._values, weight)))

    def add(self, weak: Weak, size: float, scores: Array) -> None:
        add_multiple(self._values, size, scores)
