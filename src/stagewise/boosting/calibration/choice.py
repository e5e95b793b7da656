"""Which correction and which calibration a fit gets. Nothing else in this package asks about the task."""

from dataclasses import replace

from stagewise.boosting.calibration.format1 import OrderStatistics
from stagewise.boosting.calibration.intervals import IntervalCalibration, calibrate_intervals
from stagewise.boosting.calibration.quantiles import quantile_shift
from stagewise.boosting.calibration.sets import SetCalibration, calibrate_sets
from stagewise.boosting.calibration.totals import total_shift
from stagewise.boosting.results import Result, mean_by_row
from stagewise.losses.tweedie import TweedieLoss
from stagewise.runtime.arrays import Array

Calibration = IntervalCalibration | SetCalibration | OrderStatistics


def corrected(result: Result, weight: Array, self_stopped: bool, threads: int) -> Result:
    """The result with its loss's correction added to the base scores and to the out-of-fold scores.

    `weight` is the user's weight of each row. A given number of rounds keeps its total as it is.
    """
    judges = result.judges
    loss = judges.problem.loss
    if not judges.total:
        return result
    if loss.quantiles is not None and result.importances.any():  # a constant is the targets' own quantile
        shift = quantile_shift(judges, result.scores)
    elif isinstance(loss, TweedieLoss) and self_stopped:
        shift = total_shift(result.model, judges.problem, weight, threads)
    else:
        return result
    model = replace(result.model, base=result.model.base + shift)
    return replace(result, model=model, scores=result.scores + shift[:, None])


def calibrate(result: Result, classifier: bool, threads: int) -> Calibration | None:
    """What intervals or sets need, from the out-of-fold scores. None if no row was held out."""
    problem = result.judges.problem
    if not result.judges.total:
        return None
    rows, scores = mean_by_row(result.judges, result.scores)
    if not classifier:
        return calibrate_intervals(problem, rows, scores, result.importances, threads)
    if len(problem.y) > 1:  # several labels have no sets
        return SetCalibration(())
    return calibrate_sets(problem, rows, scores)
