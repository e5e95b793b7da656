"""Checking a fitted model forward in time, and preparing it for later rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Fold, Folds
from stagewise.boosting.results import FitResult
from stagewise.calibration.horizon import CALIBRATED_COVERAGE, fit_horizon
from stagewise.calibration.intervals import IntervalCalibration
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.tasks.base import Calibration, Task
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.metrics import Predicted
from stagewise.tasks.regression import Regression
from stagewise.temporal.backtest import Backtest, run_backtest, scores_for
from stagewise.temporal.column import TimeColumn
from stagewise.temporal.scores import TimeScores
from stagewise.temporal.trends import fit_trends

SHARE_BEFORE_STUDY = 0.8
"""Of a time limit: what the model may take if a study is to follow."""

Calibrate = Callable[[FitResult], tuple[FitResult, Calibration | None]]
"""Corrects a result by its out-of-fold scores, and calibrates it."""


class Studied(NamedTuple):
    """A corrected result with any trend, its calibration, and its scores through time if it has any."""

    result: FitResult
    calibration: Calibration | None
    scores: TimeScores | None = None


def study_time(
    result: FitResult,
    time: TimeColumn,
    task: Task,
    calibrate: Calibrate,
    constraints: TreeSettings,
    control: FitControl,
) -> Studied:
    """Score a result on later rows. A regression also gets a trend for them, and wider intervals."""
    loss = result.folds.dataset.loss
    if loss.scope != "row":  # a forward cut would part rows that the loss couples
        return Studied(*calibrate(result))
    if control.over():
        note = f"The fit ended before it was checked forward in {time.name!r}. Later rows get no trend."
        return Studied(*calibrate(_with_notes(result, note)))
    with serial_blas():
        backtest = run_backtest(result, time, constraints.seed, control.threads)
        if backtest is None:
            return Studied(*calibrate(result))
        later = [scores_for(fit.model, fit.later) for fit in backtest.forward]
        notes = []
        if isinstance(task, Regression):
            result, calibration = _calibrated_inside(result, backtest, calibrate)
            fit = fit_trends(result.model, backtest, task, constraints, control.threads)
            later = [scores + correction for scores, correction in zip(later, fit.corrections, strict=True)]
            components = (*fit.trends, *result.model.components)
            result = replace(result, model=replace(result.model, components=components))
            if isinstance(calibration, IntervalCalibration):
                calibration = _widened(calibration, backtest, list(map(task.centres, later)))
            if fit.trends:
                change = "follow a trend" if fit.slopes else "get the recent mean level, but no trend"
                notes.append(f"Rows later than the training period {change}.")
        else:
            result, calibration = calibrate(result)
    held = np.concatenate([fit.held for fit in backtest.forward])
    scores = TimeScores(
        time.name,
        _evaluate(task, backtest.sample, *backtest.random.folds.mean_by_row(backtest.random.scores)),
        _evaluate(task, backtest.sample, held, np.hstack(later)),
        tuple(notes),
    )
    return Studied(_with_notes(result, *scores.notes()), calibration, scores)


def _with_notes(result: FitResult, *notes: str) -> FitResult:
    return replace(result, notes=(*result.notes, *notes))


def _calibrated_inside(
    result: FitResult, backtest: Backtest, calibrate: Calibrate
) -> tuple[FitResult, Calibration | None]:
    """Correct and calibrate for rows inside the period.

    The errors of forward folds hold the drift, which those rows do not have and which a trend would count
    again. So the backtest's random folds take their place.
    """
    if not result.folds.in_time_order:
        return calibrate(result)
    dataset = result.folds.dataset
    rows, scores = backtest.random.folds.mean_by_row(backtest.random.scores)
    held = backtest.positions[rows]
    train = np.ones(dataset.size, bool)
    train[held] = False
    inside, calibration = calibrate(replace(result, folds=Folds(dataset, [Fold(train, held)]), scores=scores))
    return replace(result, model=inside.model), calibration


def _widened(
    calibration: IntervalCalibration, backtest: Backtest, centres: list[Array]
) -> IntervalCalibration:
    """The calibration with a factor for later rows, from each forward fold's predictions."""
    distances = []
    needed = []
    for fit, centre in zip(backtest.forward, centres, strict=True):
        distances.append(fit.period.distances(fit.later.array) * fit.period.length / backtest.period.length)
        X = backtest.sample.array[fit.held]
        X[:, backtest.period.feature] = fit.period.end  # the noise of later times would not have been known
        needed.append(calibration.needed_factors(X, centre, fit.later.y, CALIBRATED_COVERAGE))
    return replace(calibration, horizon=fit_horizon(backtest.period, distances, needed))


def _evaluate(task: Task, sample: Dataset, rows: Array, scores: Array) -> Evaluation:
    y = sample.y[:, rows].astype(np.float64)
    weight = None if sample.weight is None else task.unweigh(y, sample.weight[rows])
    offset = None if sample.offset is None else sample.offset[:, rows]
    return task.evaluate(Predicted(y, task.value_columns(scores), weight, offset))
