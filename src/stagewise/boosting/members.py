"""The members of the default model: each is boosted on the folds, then brought up to all rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.folds import Judges, whole
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.recipes import GREEDY, KERNEL, TreeRecipe
from stagewise.boosting.smoothing import Smoother, boost_smoother
from stagewise.boosting.trees import Bins, Stages, boost_trees, mean_forest
from stagewise.boosting.workbench import Workbench
from stagewise.learners.trees.forest import Forest
from stagewise.runtime.arrays import Array

_FOLDS_IN_BLEND = 6
_TREND_ROUNDS, _TREND_REACH, _LOSING = 30, 10, 0.1


@dataclass
class KernelMember:
    """`starts` are all rows' scores under each fold's smoother and, last, under the one fitted to all."""

    smoother: Smoother
    starts: list[Array]
    outcome: Outcome
    name: str = KERNEL


def fit_kernel(bench: Workbench, importances: Array, seed: int, oversight: Oversight) -> KernelMember | None:
    """Boost the smoother, on features scaled by the trees' `importances`. None if no feature varies."""
    judges, problem, X = bench.judges, bench.judges.problem, bench.shared_matrix()
    importances = importances.copy()
    for feature, (_, *parents) in zip(bench.arithmetic_features, bench.derived.arithmetic, strict=True):
        importances[parents] += importances[feature] / 2
        importances[feature] = 0
    # With few rows for each feature, importances are mostly noise, so the scales stay nearly equal.
    floor = (10 * len(importances) / problem.rows.total) ** 2
    strength = np.sqrt(importances / (importances.mean() or 1) + floor)
    strength[bench.replaced] = strength[bench.arithmetic_features] = 0
    found = boost_smoother(judges, X, bench.level_counts, strength, seed, oversight)
    if found is None:
        return None
    smoothers, outcome = found
    values = np.split(smoothers.all_values(X, oversight.threads), len(judges.folds) + 1)
    starts = [problem.start_scores() + part for part in values]
    scores = np.hstack([start[:, fold.held] for start, fold in zip(starts, judges.folds, strict=False)])
    return KernelMember(smoothers.last(len(problem.base)), starts, replace(outcome, scores=scores))


class TreeMember:
    """Trees on each fold, started from a `kernel` member if one is given.

    They give up once it is clear that they will stay far behind a `rival` held-out criterion.
    """

    def __init__(
        self,
        name: str,
        bench: Workbench,
        recipe: TreeRecipe,
        oversight: Oversight,
        kernel: KernelMember | None = None,
        rival: float | None = None,
    ) -> None:
        self.name, self.bench, self.recipe, self.kernel = name, bench, recipe, kernel
        schedule = replace(recipe.schedule, gives_up=None if rival is None else _hopeless(rival))
        self.folds, self.outcome = self._boost(
            name,
            bench.judges,
            bench.bins,
            schedule if bench.judges.total else Schedule(1),
            oversight,
            None if kernel is None else kernel.starts[:-1],
        )

    def _boost(
        self,
        name: str,
        judges: Judges,
        bins: list[Bins],
        schedule: Schedule,
        oversight: Oversight,
        starts: list[Array] | None,
        shapes: list[Stages] | None = None,
    ) -> tuple[list[Stages], Outcome]:
        layout, settings = self.bench.layout, self.bench.derived.constrained(self.recipe.settings)
        return boost_trees(
            name,
            judges,
            layout,
            bins,
            settings,
            self.recipe.rate,
            schedule,
            oversight,
            starts,
            0,
            shapes or (),
        )

    def forest(self) -> Forest:
        """The mean of the folds' models."""
        return mean_forest(self.bench.layout, self.folds, len(self.bench.judges.problem.base))

    def take_all_rows(self, weight: float, oversight: Oversight) -> None:
        """Fit the folds' leaves again, to all rows. Rows in time order get new trees altogether.

        A member of little `weight` keeps fewer folds, since their noise then hardly shows in the blend.

        If time runs out first, the folds' own models stay: of those in time order, the latest.
        """
        problem, rounds = self.bench.judges.problem, self.outcome.rounds
        if self.bench.in_time:
            self.folds = self.folds[-1:]
        if oversight.over(problem.peers):
            return
        count = min(len(self.folds), math.ceil(_FOLDS_IN_BLEND * weight))
        kept = self.folds[:count] if self.name == GREEDY else self.folds[-count:]
        shapes = None if self.bench.in_time else kept
        folds, outcome = self._boost(
            f"{self.name}, on all rows",
            Judges(problem, [whole(problem)] * count),
            [self.bench.whole_bins] * count,
            Schedule(rounds),
            oversight,
            None if self.kernel is None else self.kernel.starts[-1:] * count,
            shapes,
        )
        if outcome.rounds == rounds:
            self.folds = folds


def _hopeless(rival: float) -> Callable[[list[float]], bool]:
    def judge(history: list[float]) -> bool:
        if len(history) <= _TREND_ROUNDS:
            return False
        reach = history[-1] - _TREND_REACH * max(0.0, history[-1 - _TREND_ROUNDS] - history[-1])
        return reach > rival + _LOSING * abs(rival)

    return judge
