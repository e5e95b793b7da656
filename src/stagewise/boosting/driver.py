"""The one driver: choose the number of rounds on folds, then use all rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from stagewise.boosting.control import FitControl, Progress
from stagewise.boosting.folds import Folds
from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.boosting.stopping import HeldOutLoss
from stagewise.runtime.arrays import Array

Fitted = TypeVar("Fitted", covariant=True)
REFIT = "refit"
"""What callbacks hear of the fit to all rows."""


@dataclass(frozen=True)
class Schedule:
    """How long to boost: from `least` to `rounds`, or until `patience` rounds bring no improvement."""

    rounds: int
    patience: float = math.inf
    tolerance: float = 1e-4
    least: int = 1
    gives_up: Callable[[list[float]], bool] | None = None
    """Shown the held-out losses so far; ends a run that is not worth finishing."""


@dataclass(frozen=True)
class FoldRuns(Generic[Fitted]):
    """Runs that are ready to boost."""

    runs: Sequence[Run[Any]]
    collect: Callable[[], Fitted]
    """Makes the model from the stages that the runs have then."""
    abandon: Callable[[], None] | None = None
    """Releases runs that wait for each other, when one of them has failed."""
    after_round: Callable[[int], None] | None = None
    held_order: Array | None = None
    """Takes the runs' held-out rows, end to end, to the order of the folds'. None if they are in it."""

    def held_scores(self, parts: Sequence[Array]) -> Array:
        """The scores of `Folds.rows`, from those of each run's held-out rows."""
        scores = np.hstack(parts)
        return scores if self.held_order is None else scores.take(self.held_order, axis=1)


class Booster(Protocol[Fitted]):
    """A learner with its settings, which can be started on any folds of a dataset."""

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[Fitted]:
        """Prepare the runs. `name` tells this pass through the loop from others in a checkpoint."""


@dataclass(frozen=True)
class FoldFit(Generic[Fitted]):
    """A model, its rounds, the held-out criterion before and after each round, and the held-out scores."""

    model: Fitted
    rounds: int
    history: Array
    scores: Array
    on_folds: Fitted | None = None
    """The folds' own model, if `model` is that of a later fit to all rows."""

    @property
    def best(self) -> float:
        """The held-out criterion at the chosen round; NaN if no rows were held out."""
        return float(self.history[self.rounds]) if len(self.history) else math.nan


def fit_folds(
    name: str, booster: Booster[Fitted], folds: Folds, schedule: Schedule, control: FitControl
) -> FoldFit[Fitted]:
    """Choose the rounds on `folds`. If they hold training rows out, fit that many rounds to all rows.

    A callback that stops the folds leaves their own model.
    """
    fit = boost_folds(name, booster, folds, schedule, control)
    if not folds.holds_training_rows or control.halted:
        return fit
    refit = boost_folds(REFIT, booster, Folds.of_all_rows(folds.dataset), Schedule(fit.rounds), control)
    return replace(fit, model=refit.model, on_folds=fit.model)


def boost_folds(
    name: str, booster: Booster[Fitted], folds: Folds, schedule: Schedule, control: FitControl
) -> FoldFit[Fitted]:
    """Boost all folds in lockstep until their held-out rows say stop, and cut them back to the best round."""
    started = booster.start(name, folds, control)
    stop = _stopping_rule(started, folds, schedule)

    def after_round(done: int) -> bool:
        if started.after_round is not None:
            started.after_round(done)
        control.callbacks.notify(Progress(name, done, stop.history[-1] if stop else math.nan))
        if control.over():
            return True
        if stop is None or schedule.gives_up is None or stop.waits_for_metric:
            return False
        return schedule.gives_up(stop.history)

    done = boost(
        started.runs,
        schedule.rounds,
        stop,
        threads=control.threads,
        abandon=started.abandon,
        after_round=after_round,
        peers=folds.dataset.peers,
    )
    if stop is None:
        return FoldFit(started.collect(), done, np.empty(0), np.empty((folds.dataset.outputs, 0)))
    for run in started.runs:
        del run.stages[stop.best_round :]
    return FoldFit(
        started.collect(), stop.best_round, np.array(stop.history), started.held_scores(stop.best_scores)
    )


def _stopping_rule(started: FoldRuns[Any], folds: Folds, schedule: Schedule) -> HeldOutLoss | None:
    if not folds.total:
        return None

    def metric(scores: list[Array]) -> float:
        return folds.criterion(folds.collect(started.held_scores(scores)))

    return HeldOutLoss(
        started.runs,
        schedule.patience,
        metric if folds.scorer else None,
        schedule.tolerance,
        schedule.least,
        folds.dataset.peers,
    )
