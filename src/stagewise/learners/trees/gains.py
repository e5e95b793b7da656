"""What a split is worth. Sums are in the units of `fixed_point`, eight candidates to a vector."""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.trees.bins import WIDTH
from stagewise.runtime.jit import inline
from stagewise.runtime.vectors import lane_of, select, splat, to_float

Vector = Any
NEVER = -np.inf


class Judge(NamedTuple):
    """A node's sums and the rules for splitting it, held where the compiler can keep them in registers."""

    shift: int
    low_mask: int
    count_mask: int
    sure_low: int
    least_low: int
    min_rows: int
    gradient: int
    low: int
    l1: float
    l2: float
    floor: float
    ceiling: float
    by_error: bool
    general: bool


@inline
def judge_of(c: Any, node: Any) -> Judge:
    to_units = c.hessian_unit / c.gradient_unit
    return Judge(
        c.gradient_shift,
        c.low_mask,
        c.count_mask,
        c.sure_low,
        c.least_low,
        c.min_rows,
        node.a >> c.gradient_shift,
        node.b & c.low_mask,
        c.l1 / c.gradient_unit,
        c.l2 / c.hessian_unit,
        node.floor * to_units,
        node.ceiling * to_units,
        c.by_error > 0,
        (c.by_error > 0) | (c.constrained > 0) | (c.l1 > 0),
    )


@inline
def _clip(x: Vector, low: float, high: float) -> Vector:
    x = select(x < low, low, x)
    return select(x > high, high, x)


@inline
def _side(judge: Judge, g: Vector, h: Vector) -> tuple[Vector, Vector]:
    """The best value for some rows, and twice the loss that it saves."""
    g = g - _clip(g, -judge.l1, judge.l1)
    value = _clip((0.0 - g) / h, judge.floor, judge.ceiling)
    return value, select(g < 0, 0.0 - g, g) if judge.by_error else (0.0 - value) * (g + g + h * value)


@inline
def value_and_worth(judge: Judge, gradient: int, low: int) -> tuple[float, float]:
    value, worth = _side(judge, splat(float(gradient), WIDTH), splat(low + judge.l2, WIDTH))
    return lane_of(value, 0), lane_of(worth, 0)


@inline
def _enough(judge: Judge, low: Vector) -> Vector:
    return (low >= judge.least_low) & ((low >= judge.sure_low) | ((low & judge.count_mask) >= judge.min_rows))


@inline
def worth_of_split(judge: Judge, a: Vector, b: Vector, direction: Vector) -> Vector:
    """The two sides' worth if the rows with packed sums `a` and `b` go left; NEVER if that is barred."""
    low = b & judge.low_mask
    allowed = _enough(judge, low) & _enough(judge, judge.low - low)
    g_left, g_right = to_float(a >> judge.shift), to_float(judge.gradient - (a >> judge.shift))
    h_left, h_right = to_float(low) + judge.l2, to_float(judge.low - low) + judge.l2
    if judge.general:
        left, left_worth = _side(judge, g_left, h_left)
        right, right_worth = _side(judge, g_right, h_right)
        return select(allowed & ((right - left) * direction >= 0), left_worth + right_worth, NEVER)
    return select(
        allowed, (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right), NEVER
    )
