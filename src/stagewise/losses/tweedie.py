"""The Tweedie deviance, for amounts that are often zero."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel
from stagewise.storage.registry import record


@kernel
def _derivatives(y: Array, raw: Array, power: float, unit: float, gradient: Array, hessian: Array) -> None:
    for k in range(raw.shape[0]):
        for i in range(raw.shape[1]):
            observed = y[k, i] * exp((1 - power) * raw[k, i]) * unit
            expected = exp((2 - power) * raw[k, i]) * unit
            gradient[k, i] = expected - observed
            hessian[k, i] = (2 - power) * expected + (power - 1) * observed


@record("tweedie_loss", "power unit")
class TweedieLoss(Loss):
    """Half the deviance under a log link, for variance proportional to the mean to a `power` in [1, 2].

    Once adapted it is divided by `unit`, so that penalties mean the same in any unit of the target.
    """

    name = "tweedie"
    link = "log"
    max_step = 2.0

    def __init__(self, power: float = 1.5, unit: float = 1.0) -> None:
        if not 1 <= power <= 2:
            raise ValueError(f"The Tweedie power must lie between 1 and 2, not {power!r}.")
        self.power = float(power)
        self.unit = unit

    def check(self, y: Array) -> None:
        bad, kind = (y <= 0, "positive") if self.power == 2 else (y < 0, "zero or more")
        if count := np.count_nonzero(bad.any(axis=0)):
            raise ValueError(
                f"The {self.name} loss needs targets that are {kind}, but {count:,} rows are not."
            )

    def adapted(self, y: Array, weight: Array) -> Loss:
        positive = y.sum(axis=0) > 0
        if not positive.any():
            raise ValueError(f"The {self.name} loss needs some positive targets, but all are zero.")
        typical = np.average(y.mean(axis=0)[positive], weights=weight[positive])
        return TweedieLoss(self.power, float(typical ** (2 - self.power)))

    def by_target(self, targets: int) -> list[Loss]:
        return [self] * targets

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        _derivatives(y, raw, self.power, 1 / self.unit, gradient, hessian)

    def values(self, y: Array, raw: Array) -> Array:
        a = 1 - self.power
        b = 2 - self.power
        raw = raw.clip(-700, 700)
        log_y = np.log(np.where(y > 0, y, 1))
        expected = (np.exp(b * raw) - y**b) / b if b else raw - log_y
        observed = (y * np.exp(a * raw) - y**b) / a if a else y * (raw - log_y)
        return (expected - observed).sum(axis=0) / self.unit

    def guess(self, y: Array, weight: Array) -> Array:
        return np.log(np.maximum(np.average(y, axis=1, weights=weight), 1e-300))
