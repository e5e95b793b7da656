"""Absolute error."""

from stagewise.losses.quantile import QuantileLoss
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("absolute_loss")
class AbsoluteError(QuantileLoss):
    """Twice the pinball loss at the median."""

    name = "absolute_error"

    def values(self, y: Array, raw: Array) -> Array:
        return 2 * super().values(y, raw)
