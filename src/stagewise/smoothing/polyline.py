"""The form in which a density and a distribution function are kept."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record


@record("polyline", "x y")
@dataclass(frozen=True)
class Polyline:
    """A function that is linear between ascending knots."""

    x: Array
    y: Array

    def __post_init__(self) -> None:
        expect(self.x, "knots", np.float64, None)
        expect(self.y, "values", np.float64, len(self.x))
        if len(self.x) < 2 or not (np.all(np.diff(self.x) >= 0) and np.isfinite(self.y).all()):
            raise ValueError("the knots are not in order, or a value is not finite")

    @classmethod
    def through(cls, x: Array, y: Array, flat: list[float]) -> "Polyline":
        """Without the knots that only continue a run of `flat` values."""
        idle = np.isin(y, flat)
        idle[1:] &= y[1:] == y[:-1]
        idle[:-1] &= y[:-1] == y[1:]
        needed = ~idle
        return cls(x[needed], y[needed])

    def __call__(self, x: Array, left: float = 0.0, right: float = 0.0) -> Array:
        """The values at x, which are `left` before the first knot and `right` after the last."""
        return np.interp(x, self.x, self.y, left, right)
