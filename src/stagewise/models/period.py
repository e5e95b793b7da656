"""The stretch of time that a model was trained on."""

import math
from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("period", "feature end length")
@dataclass(frozen=True)
class Period:
    """The training rows' values of the time `feature` cover this `length`, up to `end`."""

    feature: int
    end: float
    length: float

    def __post_init__(self) -> None:
        kinds = type(self.feature), type(self.end), type(self.length)
        if kinds != (int, float, float) or not (math.isfinite(self.end) and 0 < self.length < math.inf):
            raise ValueError("the training period is not valid")

    def distances(self, X: Array) -> Array:
        """How many lengths past the end each row lies: 0 inside the period, or if its time is missing."""
        return np.fmax((X[:, self.feature].astype(np.float64) - self.end) / self.length, 0)
