"""Pinball loss, at one quantile or several."""

import copy
from collections.abc import Sequence

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.storage.registry import record


def weighted_quantile(values: Array, weight: Array, level: float) -> float:
    """Return the least value with at least the share `level` of the weight at or below it."""
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


def typical_deviation(values: Array, weight: Array) -> float:
    """The median distance from the median, among the values that differ from it."""
    distance = np.abs(values - weighted_quantile(values, weight, 0.5))
    return weighted_quantile(distance[distance > 0], weight[distance > 0], 0.5) if distance.any() else 1.0


@kernel
def _slopes(y: Array, raw: Array, level: float, gradient: Array) -> None:
    for i in range(len(raw)):
        gradient[i] = (1.0 - level if raw[i] > y[i] else 0.0) - (level if raw[i] < y[i] else 0.0)


@record("quantile_loss", "levels")
class QuantileLoss(Loss):
    """With several levels there is one target, and a score for each level."""

    name = "quantile"
    unit_hessian = True

    def __init__(self, levels: Sequence[float] = (0.5,)) -> None:
        self.levels = self.quantiles = tuple(map(float, levels))
        self.link = "sorted" if len(self.levels) > 1 else "identity"

    def outputs(self, targets: int) -> int:
        if targets > 1 and len(self.levels) > 1:
            raise ValueError("Several quantiles need a single target.")
        return max(targets, len(self.levels))

    def adapted(self, y: Array, weight: Array) -> Loss:
        loss = copy.copy(self)
        loss.quantiles = self.levels * len(y)
        loss.scales = [typical_deviation(target, weight) for target in y] * len(self.levels)
        return loss

    def by_target(self, targets: int) -> list[Loss]:
        return [self] * targets

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        for k in range(len(raw)):
            _slopes(y[k % len(y)], raw[k], self.levels[k % len(self.levels)], gradient[k])

    def values(self, y: Array, raw: Array) -> Array:
        residual = y - raw
        return (residual * (np.array(self.levels)[:, None] - (residual < 0))).mean(axis=0)

    def start(self, y: Array, weight: Array, offset: Array | None = None) -> Array:
        residuals = np.broadcast_to(y if offset is None else y - offset, (self.outputs(len(y)), y.shape[1]))
        levels = self.levels * len(y)
        return np.array(
            [weighted_quantile(r, weight, level) for r, level in zip(residuals, levels, strict=True)]
        )
