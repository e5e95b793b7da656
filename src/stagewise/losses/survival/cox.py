"""Cox's partial likelihood, with Breslow's ties, weights and delayed entry.

The targets have four rows: `time`, `event`, `entry` and `upper` (see `tasks.survival.targets`). A row is at
risk after its entry, up to and including its time. An entry of 0 means at risk from the start.
"""

from functools import cached_property

import numpy as np

from stagewise.losses.base import Loss, RowInfo
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import kernel

_WIDEST_GAP = 200.0  # below the highest score; the risks' sums and their inverses then stay finite
_LEAST_HESSIAN = 1e-12  # for a row that left before the first event


@kernel
def _sum_at_risk(first: Array, stop: Array, values: Array, sums: Array) -> None:
    """Add each row's value to `sums[first + 1 : stop + 1]`, which start at zero."""
    for i in range(len(values)):
        sums[stop[i]] += values[i]
        if first[i]:
            sums[first[i]] -= values[i]
    for k in range(len(sums) - 2, 0, -1):
        sums[k] += sums[k + 1]


@kernel
def _expect_events(first: Array, stop: Array, cumulative: Array, risk: Array, expected: Array) -> None:
    """Write each row's risk times the hazard that accumulates while it is at risk."""
    for i in range(len(risk)):
        expected[i] = risk[i] * (cumulative[stop[i]] - cumulative[first[i]])


class RiskSets:
    """Which rows are at risk at each of the distinct event `times`: row i at `times[first[i] : stop[i]]`.

    Making one takes a sort. Every method then takes linear time.
    """

    def __init__(self, time: Array, event: Array, entry: Array, weight: Array) -> None:
        self.weight = np.array(weight, np.float64)
        self.event_rows = np.flatnonzero(event)
        distinct, places = np.unique(time, return_inverse=True)
        has_event = np.bincount(places[self.event_rows], minlength=len(distinct)) > 0
        self.times = distinct[has_event]
        self.stop = np.cumsum(has_event, dtype=np.uint32)[places]
        self.first = np.zeros(len(time), np.uint32)
        self.first[entry > 0] = np.searchsorted(self.times, entry[entry > 0], side="right")
        self.event_places = self.stop[self.event_rows].astype(np.intp) - 1
        """For each of the `event_rows`, the position of its time."""
        self.events = self.sum_of_events(self.weight)
        """The weight of the events at each time."""

    def sum_of_events(self, values: Array) -> Array:
        """For each event time, the sum of `values` over the rows that have an event then."""
        return np.bincount(self.event_places, values[self.event_rows], len(self.times))

    def sum_at_risk(self, values: Array) -> Array:
        """For each event time, the sum of positive `values` over the rows at risk."""
        sums = np.zeros(len(self.times) + 1)
        _sum_at_risk(self.first, self.stop, for_kernel(values, np.float64), sums)
        if self._has_late_entries:  # subtracting those can cancel all digits
            return np.maximum(sums[1:], self.sum_of_events(values))
        return sums[1:]

    @cached_property
    def _has_late_entries(self) -> bool:
        return bool(self.first.any())

    @cached_property
    def weight_at_risk(self) -> Array:
        """For each event time, the weight of the rows at risk."""
        return self.sum_at_risk(self.weight)

    def expected_events(self, risk: Array, out: Array) -> None:
        """Write the number of events that Breslow's hazard expects of each row, given its relative risk."""
        cumulative = np.zeros(len(self.times) + 1)
        np.cumsum(self.events / self.sum_at_risk(risk * self.weight), out=cumulative[1:])
        _expect_events(self.first, self.stop, cumulative, risk, out)

    def hazard_steps(self, risk: Array) -> Array:
        """The rise of the baseline's cumulative hazard at each event time.

        Rows with tied events leave the risk set one after another. Breslow's steps keep them all in, and
        overstate survival where ties are many. With equal risks these steps give the Kaplan-Meier curve.
        """
        at_risk = self.sum_at_risk(risk * self.weight)
        leaving = self.sum_of_events(risk * self.weight)
        tied = np.bincount(self.event_places, minlength=len(self.times))
        share = leaving / at_risk
        share = np.where(share < 1 - 1e-9, share, 1 - 0.5 / tied)  # if all leave, half a row stays
        return -np.log1p(-share) * self.events / leaving


def _below_top(scores: Array) -> Array:
    return np.maximum(scores - scores.max(), -_WIDEST_GAP)


class CoxLoss(Loss):
    """The score is the log of the hazard ratio. Only differences between rows' scores matter."""

    scope = "table"
    numeric_targets = False
    max_step = 2.0  # as for the Poisson loss, which this is once the baseline hazard is fixed

    def __init__(self, risk_sets: RiskSets | None = None) -> None:
        self._risk_sets = risk_sets

    def bind(self, rows: RowInfo) -> "CoxLoss":
        time, event, entry, _ = rows.y
        return CoxLoss(RiskSets(time, event, entry, rows.weight))

    @property
    def risk_sets(self) -> RiskSets:
        """Those of the rows that the loss is bound to."""
        if self._risk_sets is None:
            raise RuntimeError("Cox's loss must be bound to its rows first.")
        return self._risk_sets

    def outputs(self, targets: int) -> int:
        return 1

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        """The Hessian is that at a fixed baseline hazard, which bounds the partial likelihood's."""
        risk = _below_top(raw[0])
        expected = hessian[0]
        self.risk_sets.expected_events(np.exp(risk, out=risk), expected)
        np.subtract(expected, y[1], out=gradient[0])
        expected += _LEAST_HESSIAN

    def values(self, y: Array, raw: Array) -> Array:
        """The negative log partial likelihood, shifted so that equal scores give 1 in a table of any size."""
        sets = self.risk_sets
        scores = _below_top(raw[0])
        mean_risk = sets.sum_at_risk(np.exp(scores) * sets.weight) / sets.weight_at_risk
        values = np.ones(len(scores))
        values[sets.event_rows] += np.log(mean_risk)[sets.event_places] - scores[sets.event_rows]
        return values

    def start(self, y: Array, weight: Array, offset: Array | None = None) -> Array:
        """No constant is better than another, so the average row starts at zero."""
        return np.zeros(1) if offset is None else -np.average(offset, axis=1, weights=weight)
