"""The parts of an effect, and the scratch space in which kernels fit them."""

from typing import NamedTuple

import numpy as np

from stagewise.learners.additive.splines import BAND, FUNCTIONS
from stagewise.runtime.arrays import Array

LINE, SMOOTH, STEPS, LEVELS = range(4)
PARTS = 4
"""A block's effect is the sum of these parts. A missing value's own effect counts among the levels."""

SMOOTHERS = 3
"""How many smoothers, from stiff to supple, compete for a number."""


class Evidence(NamedTuple):
    """What a term's gain is measured against."""

    line_threshold: float
    threshold: float  # for every other term
    noise: float  # the variance of a gradient over the mean Hessian
    row_hessian: float  # that of an average row


class Workspace(NamedTuple):
    """Arrays that one block after another overwrites."""

    gradient: Array  # the negative gradient in each slot
    before: Array  # the block's effect before a visit, and then its change
    direction: Array
    spare: Array  # (4, slots)
    firsts: Array
    basis: Array
    gram: Array
    factors: Array
    moments: Array
    coefficients: Array

    @classmethod
    def of(cls, slots: int) -> "Workspace":
        """Make room for blocks of up to this many slots."""
        slots += 1  # a row in the last slot adds zero to the one after it
        return cls(
            gradient=np.zeros(slots),
            before=np.zeros(slots),
            direction=np.zeros(slots),
            spare=np.zeros((4, 2 * slots + 128)),
            firsts=np.zeros(slots, np.int64),
            basis=np.zeros((slots, BAND)),
            gram=np.zeros((FUNCTIONS, BAND)),
            factors=np.zeros((SMOOTHERS, FUNCTIONS, BAND)),
            moments=np.zeros(FUNCTIONS),
            coefficients=np.zeros((SMOOTHERS, FUNCTIONS)),
        )
