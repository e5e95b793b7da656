"""What a split is worth. Sums are in the units of `fixed_point`, eight candidates to a vector."""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.trees.bins import WIDTH
from stagewise.runtime.jit import inline
from stagewise.runtime.vectors import lane_of, select, splat, to_float

Vector = Any
NEVER = -np.inf


class SplitRules(NamedTuple):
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
def rules_of(control: Any, node: Any) -> SplitRules:
    """Collect a node's sums, and convert the penalties and bounds to their units."""
    to_units = control.hessian_unit / control.gradient_unit
    return SplitRules(
        control.gradient_shift,
        control.low_mask,
        control.count_mask,
        control.sure_low,
        control.least_low,
        control.min_rows,
        node.a >> control.gradient_shift,
        node.b & control.low_mask,
        control.l1 / control.gradient_unit,
        control.l2 / control.hessian_unit,
        node.floor * to_units,
        node.ceiling * to_units,
        control.by_error > 0,
        (control.by_error > 0) | (control.constrained > 0) | (control.l1 > 0),
    )


@inline
def _clip(x: Vector, low: float, high: float) -> Vector:
    x = select(x < low, low, x)
    return select(x > high, high, x)


@inline
def _side(rules: SplitRules, g: Vector, h: Vector) -> tuple[Vector, Vector]:
    """The best value for some rows, and twice the loss that it saves."""
    g = g - _clip(g, -rules.l1, rules.l1)
    value = _clip((0.0 - g) / h, rules.floor, rules.ceiling)
    worth = select(g < 0, 0.0 - g, g) if rules.by_error else (0.0 - value) * (g + g + h * value)
    return value, worth


@inline
def value_and_worth(rules: SplitRules, gradient: int, low: int) -> tuple[float, float]:
    """Return the best value of an unsplit node, and twice the loss that it saves."""
    value, worth = _side(rules, splat(float(gradient), WIDTH), splat(low + rules.l2, WIDTH))
    return lane_of(value, 0), lane_of(worth, 0)


@inline
def _enough(rules: SplitRules, low: Vector) -> Vector:
    """Whether each side has the least Hessian and the least number of rows."""
    return (low >= rules.least_low) & ((low >= rules.sure_low) | ((low & rules.count_mask) >= rules.min_rows))


@inline
def worth_of_split(rules: SplitRules, a: Vector, b: Vector, direction: Vector) -> Vector:
    """The two sides' worth if the rows with packed sums `a` and `b` go left; NEVER if that is barred."""
    low = b & rules.low_mask
    allowed = _enough(rules, low) & _enough(rules, rules.low - low)
    g_left = to_float(a >> rules.shift)
    g_right = to_float(rules.gradient - (a >> rules.shift))
    h_left = to_float(low) + rules.l2
    h_right = to_float(rules.low - low) + rules.l2
    if rules.general:
        left, left_worth = _side(rules, g_left, h_left)
        right, right_worth = _side(rules, g_right, h_right)
        return select(allowed & ((right - left) * direction >= 0), left_worth + right_worth, NEVER)
    return select(
        allowed, (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right), NEVER
    )
