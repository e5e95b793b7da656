"""Predicted and observed survival in groups of rows by risk, in a summary that shows no single row."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.survival.curves import Curves
from stagewise.tasks.survival.estimates import observed_curve

_MOST_GROUPS = 4  # more curves than this cannot be told apart
_ROWS_PER_GROUP = 30  # a curve of fewer is mostly noise
_MOST_TIMES = 40  # enough steps for a small picture
_AVERAGED_ROWS = 20_000  # of a group; they fix its curve to a third of a percent


@record("risk_group", "rows times predicted observed")
@dataclass(frozen=True, eq=False)
class RiskGroup:
    """The mean `predicted` survival of some rows and the `observed` one, at round `times`.

    From each time to the next, five rows or more leave observation, and five are left after the last.
    """

    rows: int
    times: Array
    predicted: Array
    observed: Array

    def __post_init__(self) -> None:
        for values in self.times, self.predicted, self.observed:
            expect(values, "the curves of a risk group", np.float64, len(self.times))
        if type(self.rows) is not int or self.rows < MIN_ROWS:
            raise ValueError("a risk group is not valid")


@record("survival_evaluation", "rows weighted scores bins coverage confusion risk_groups")
@dataclass(frozen=True, eq=False)
class SurvivalEvaluation(Evaluation):
    """An evaluation with the curves of groups of rows, by rising risk."""

    risk_groups: list[RiskGroup]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(isinstance(group, RiskGroup) for group in self.risk_groups):
            raise ValueError("the risk groups are not valid")


def risk_groups(y: Array, scores: Array, weight: Array, curves: Curves) -> list[RiskGroup]:
    """Cut the rows at quantiles of their scores. Groups with too few rows for a curve are left out."""
    count = int(np.clip(len(scores) // _ROWS_PER_GROUP, 1, _MOST_GROUPS))
    numbers = np.searchsorted(np.quantile(scores, np.arange(1, count) / count), scores)
    end = float(f"{np.quantile(y[3], 0.98):.2g}")  # rounded, so that it is no row's own time
    grid = np.linspace(0, end, _MOST_TIMES + 1)[1:]
    groups = []
    for number in range(count):
        rows = np.flatnonzero(numbers == number)
        times = _spaced(grid, y[3, rows])
        if len(times):
            some = rows[:: 1 + len(rows) // _AVERAGED_ROWS]
            predicted = np.average(curves.survival(scores[some], times), axis=0, weights=weight[some])
            observed = observed_curve(y[:, some], weight[some]).at(times)
            groups.append(RiskGroup(len(rows), times, predicted, observed))
    return groups


def _spaced(grid: Array, exits: Array) -> Array:
    """Those times of the grid that have `MIN_ROWS` exits since the last one kept, and as many to come."""
    kept = []
    last = 0
    for time, gone in zip(grid, np.searchsorted(np.sort(exits), grid, side="right"), strict=True):
        if last + MIN_ROWS <= gone <= len(exits) - MIN_ROWS:
            kept.append(time)
            last = gone
    return np.array(kept, np.float64)
