"""The members of the default model: each is boosted on the folds, then brought up to all rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.folds import Judges, whole
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.recipes import GREEDY, KERNEL, TreeRecipe
from stagewise.boosting.seasons import DAYS_IN_YEAR, DateFeatures
from stagewise.boosting.smoothing import Smoother, View, boost_smoothers
from stagewise.boosting.trees import Stages, TreeBooster
from stagewise.boosting.workbench import Workbench
from stagewise.learners.trees.forest import Forest
from stagewise.runtime.arrays import Array

_FOLDS_IN_BLEND = 6
# With this many rows, importances from all folds no longer flatter, so the folds can share one basis.
_ROWS_PER_FEATURE = 50
_MOST_SEPARATE_ROWS = 20_000
_SEPARATE_QUANTILE_ROWS = 5000  # ten for each landmark; beyond that, no row has much pull on its own score
_TREND_ROUNDS, _TREND_REACH, _LOSING = 30, 10, 0.1


@dataclass
class KernelMember:
    """`starts` are all rows' scores under each fold's smoother and, last, under the one fitted to all."""

    smoother: Smoother
    starts: list[Array]
    outcome: Outcome
    name: str = KERNEL


def fit_kernel(
    greedy: "TreeMember", dates: Sequence[DateFeatures], seed: int, oversight: Oversight
) -> KernelMember | None:
    """Boost the smoother, on features scaled by the trees' importances. None if no feature varies."""
    bench = greedy.bench
    judges, problem = bench.judges, bench.judges.problem
    importances = np.array([forest.importances() for forest in greedy.forests()])
    overall = importances.mean(axis=0)
    rows_to_share = min(_ROWS_PER_FEATURE * len(overall), _MOST_SEPARATE_ROWS)
    if problem.loss.quantiles is not None:
        # A shared basis damps each fold's steps at its held-out rows. Their band of quantiles is then wider
        # than that of new rows, and would be corrected the wrong way.
        rows_to_share = max(rows_to_share, _SEPARATE_QUANTILE_ROWS)
    if problem.rows.total >= rows_to_share:
        strength = _strength(bench, overall, bench.unused.any(axis=0), dates)
        views = [View(bench.shared_matrix(), strength, len(judges.folds) + 1)]
    else:
        views = [
            View(bench.matrix(k), _strength(bench, importances[k], bench.unused[k], dates), 1)
            for k in range(len(judges.folds))
        ]
        views.append(View(bench.matrix(-1), _strength(bench, overall, bench.unused.any(axis=0), dates), 1))
    periods = {date.part("day_of_year"): DAYS_IN_YEAR for date in dates}
    found = boost_smoothers(judges, views, bench.level_counts, periods, seed, oversight)
    if found is None:
        return None
    smoothers, outcome = found
    starts = [
        problem.start_scores() + values
        for smoother, view in zip(smoothers, views, strict=True)
        for values in np.split(smoother.all_values(view.X, oversight.threads), view.folds)
    ]
    scores = np.hstack([start[:, fold.held] for start, fold in zip(starts, judges.folds, strict=False)])
    return KernelMember(smoothers[-1].last(len(problem.base)), starts, replace(outcome, scores=scores))


def _strength(bench: Workbench, importances: Array, unused: Array, dates: Sequence[DateFeatures]) -> Array:
    """Each feature's share of the smoother's distances."""
    importances = importances.copy()
    for feature, (_, *parents) in zip(bench.arithmetic_features, bench.derived.arithmetic, strict=True):
        importances[parents] += importances[feature] / 2
        importances[feature] = 0
    for date in dates:  # the day of the year says all that the month does, and its ends meet
        importances[date.part("day_of_year")] += importances[date.part("month")]
    # With few rows for each feature, importances are mostly noise, so the scales stay nearly equal.
    floor = (10 * np.count_nonzero(~unused) / bench.judges.problem.rows.total) ** 2
    strength = np.sqrt(importances / (importances.mean() or 1) + floor)
    strength[unused] = strength[bench.arithmetic_features] = 0
    strength[[date.part("month") for date in dates]] = 0
    return strength


@dataclass(frozen=True)
class TreeMember:
    """Trees on each fold, started from a `kernel` member if there is one."""

    name: str
    bench: Workbench
    booster: TreeBooster
    folds: list[Stages]
    outcome: Outcome
    kernel: KernelMember | None = None

    def forests(self) -> list[Forest]:
        """Each fold's model."""
        outputs = len(self.bench.judges.problem.base)
        pairs = zip(self.booster.bins, self.folds, strict=True)
        return [Forest.of(bins.layout, stages, outputs) for bins, stages in pairs]

    def forest(self) -> Forest:
        """The mean of the folds' models."""
        return Forest.join(self.forests()).scaled(1 / len(self.folds))

    def on_all_rows(self, weight: float, oversight: Oversight) -> "TreeMember":
        """Fit the folds' leaves again, to all rows. Rows in time order get new trees altogether.

        A member of little `weight` keeps fewer folds, since their noise then hardly shows in the blend.
        If time runs out first, the folds' own models stay: of those in time order, the latest.
        """
        problem, rounds = self.bench.judges.problem, self.outcome.rounds
        numbers = list(range(len(self.folds)))[-1 if self.bench.in_time else 0 :]
        unchanged = replace(
            self,
            booster=replace(self.booster, bins=[self.booster.bins[k] for k in numbers]),
            folds=[self.folds[k] for k in numbers],
        )
        if oversight.over(problem.peers):
            return unchanged
        count = min(len(numbers), math.ceil(_FOLDS_IN_BLEND * weight))
        kept = numbers[:count] if self.name == GREEDY else numbers[-count:]
        booster = replace(
            self.booster,
            bins=self.bench.whole_bins(kept),
            starts=None if self.kernel is None else self.kernel.starts[-1:] * count,
            shapes=() if self.bench.in_time else [self.folds[k] for k in kept],
        )
        everything = Judges(problem, [whole(problem)] * count)
        teams, outcome = booster.boost(f"{self.name}, on all rows", everything, Schedule(rounds), oversight)
        if outcome.rounds < rounds:
            return unchanged
        return replace(self, booster=booster, folds=[team[0].stages for team in teams])


def tree_booster(bench: Workbench, recipe: TreeRecipe, kernel: KernelMember | None = None) -> TreeBooster:
    starts = None if kernel is None else kernel.starts[:-1]
    return TreeBooster(bench.bins, bench.derived.constrained(recipe.settings), recipe.rate, starts)


def fit_trees(
    name: str,
    bench: Workbench,
    recipe: TreeRecipe,
    oversight: Oversight,
    kernel: KernelMember | None = None,
    rival: float | None = None,
) -> TreeMember:
    """Boost trees, which give up once it is clear that they will stay far behind a `rival` criterion."""
    schedule = replace(recipe.schedule, gives_up=None if rival is None else _hopeless(rival))
    booster = tree_booster(bench, recipe, kernel)
    teams, outcome = booster.boost(
        name, bench.judges, schedule if bench.judges.total else Schedule(1), oversight
    )
    return TreeMember(name, bench, booster, [team[0].stages for team in teams], outcome, kernel)


def _hopeless(rival: float) -> Callable[[list[float]], bool]:
    def judge(history: list[float]) -> bool:
        if len(history) <= _TREND_ROUNDS:
            return False
        reach = history[-1] - _TREND_REACH * max(0.0, history[-1 - _TREND_ROUNDS] - history[-1])
        return reach > rival + _LOSING * abs(rival)

    return judge
