"""The classic methods on the one driver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldFit, FoldRuns, Schedule, boost_folds, fit_folds
from stagewise.boosting.folds import Fold, Folds
from stagewise.boosting.run import Run
from stagewise.runtime.arrays import Array
from stagewise.tasks.base import Task

NAME = "held_out"
"""The key of `history_`, and what callbacks hear of the folds."""

RunStarter = Callable[[Fold, int, int], Run[Any]]
"""Starts a run on a fold, given its number and its threads."""


@dataclass(frozen=True)
class _OneRunEach:
    """A booster with one run for each fold. Its model is the first fold's run."""

    starter: RunStarter

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[Run[Any]]:
        threads = max(1, control.threads // len(folds))
        runs = [self.starter(fold, number, threads) for number, fold in enumerate(folds)]
        return FoldRuns(runs, lambda: runs[0])


@dataclass(frozen=True)
class ClassicFit:
    """What one call of a classic estimator's `fit` has settled before it boosts."""

    folds: Folds
    task: Task
    seed: int
    control: FitControl

    @property
    def dataset(self) -> Dataset:
        return self.folds.dataset

    def boost(self, starter: RunStarter, schedule: Schedule, refit: bool = True) -> FoldFit[Run[Any]]:
        """Choose the rounds and, with `refit`, run them on all rows."""
        drive = fit_folds if refit else boost_folds
        return drive(NAME, _OneRunEach(starter), self.folds, schedule, self.control)


def history_of(fit: FoldFit[Any]) -> dict[str, Array]:
    """The learning curve, as `history_` holds it."""
    return {NAME: fit.history[1:]} if len(fit.history) else {}


def fold_weights(dataset: Dataset, fold: Fold) -> Array:
    """Zero for the rows that do not train."""
    weight = np.zeros(dataset.X.shape[0])
    weight[: len(fold.train)] = fold.train * dataset.weights[: len(fold.train)]
    return weight
