"""Survival curves of a set of rows that assume no model: Kaplan and Meier's, and Turnbull's."""

from typing import NamedTuple

import numpy as np

from stagewise.losses.survival.cox import RiskSets
from stagewise.runtime.arrays import Array
from stagewise.tasks.survival.targets import interval_censored

_TURNBULL_CELLS = 200  # finer than a picture shows
_TURNBULL_ROUNDS = 200  # the curve then moves by less than a thousandth a round


class StepCurve(NamedTuple):
    """A curve that falls at each of some rising `times`. `levels` starts with the one before them all."""

    times: Array
    levels: Array

    def at(self, times: Array | float) -> Array:
        """The level just after these times."""
        return self.levels[np.searchsorted(self.times, times, side="right")]

    def before(self, times: Array) -> Array:
        """The level just before these times."""
        return self.levels[np.searchsorted(self.times, times, side="left")]


def kaplan_meier(time: Array, event: Array, entry: Array, weight: Array) -> StepCurve:
    """The product-limit estimate, with delayed entry."""
    sets = RiskSets(time, event, entry, weight)
    surviving = np.maximum(1 - sets.events / sets.weight_at_risk, 0)
    return StepCurve(sets.times, np.append(1, np.cumprod(surviving)))


def observed_curve(y: Array, weight: Array) -> StepCurve:
    """Kaplan and Meier's curve of encoded targets; or Turnbull's, if some are intervals."""
    time, event, entry, _ = y
    return _turnbull(y, weight) if interval_censored(y).any() else kaplan_meier(time, event, entry, weight)


def _turnbull(y: Array, weight: Array) -> StepCurve:
    """Share each row among the cells of time that it allows, until the cells' masses reproduce themselves."""
    time, event, entry, upper = y
    levels = np.linspace(0, 1, _TURNBULL_CELLS)
    ends = np.unique(np.quantile(np.concatenate([time, upper]), levels, method="lower"))
    cells = len(ends) + 1  # cell k ends at ends[k], and the last never does
    stop = np.where(event > 0, np.searchsorted(ends, upper) + 1, cells)
    first = np.minimum(np.searchsorted(ends, time, side="right"), stop - 1)
    entered = np.where(entry > 0, np.minimum(np.searchsorted(ends, entry, side="right"), first), 0)

    def spread(starts: Array, stops: Array, values: Array) -> Array:
        changes = np.bincount(starts, values, cells + 1) - np.bincount(stops, values, cells + 1)
        return np.cumsum(changes)[:cells].clip(min=0)

    mass = np.full(cells, 1 / cells)
    for _ in range(_TURNBULL_ROUNDS):
        below = np.append(0, np.cumsum(mass))
        seen = spread(first, stop, weight / np.maximum(below[stop] - below[first], 1e-12))
        # Each late entrant stands for others like it, who had their event too early to be seen.
        unseen = spread(0 * entered, entered, weight / np.maximum(1 - below[entered], 1e-12))
        mass *= seen + unseen
        mass /= mass.sum()
    return StepCurve(ends, np.append(1, 1 - np.cumsum(mass[:-1])).clip(min=0))
