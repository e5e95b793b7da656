"""The survival task: risk scores, and the curves that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.results import FitResult
from stagewise.learners.matrices import take_rows
from stagewise.losses.base import Loss
from stagewise.losses.survival.aft import AFTLoss
from stagewise.losses.survival.cox import CoxLoss
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Peers
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record
from stagewise.tasks.base import Calibration, Task, TaskSpec
from stagewise.tasks.metrics import Predicted, Score
from stagewise.tasks.survival.curves import (
    Curves,
    TimeDistribution,
    fit_baseline_hazard,
    fit_time_distribution,
)
from stagewise.tasks.survival.estimates import observed_curve
from stagewise.tasks.survival.metrics import brier_times, concordance, integrated_brier_score
from stagewise.tasks.survival.risk_groups import SurvivalEvaluation, risk_groups
from stagewise.tasks.survival.targets import (
    decode_times,
    encode_times,
    has_intervals,
    interval_censored,
    read_times,
)
from stagewise.validation.inputs import check_choice

COX = "cox"
AFT = "aft"
_ALIGNED_ROWS = 5000  # of a fold; they fix the mean gap between two similar models to well under 0.01
_SCORED_ROWS = 100_000  # where none are held out; curves from more would differ by under half a percent


@record("survival", "loss intervals curves")
@dataclass(frozen=True)
class Survival(Task):
    """The time to an event, under the `loss` "cox" or "aft". A score is a risk: higher means sooner.

    `intervals` says that the fit's targets were `lower` and `upper`. A fit to too few rows has no `curves`.
    """

    loss: str
    intervals: bool
    curves: Curves | None = None

    link = "identity"
    targets = 1

    def __post_init__(self) -> None:
        if not (
            self.loss in (COX, AFT)
            and type(self.intervals) is bool
            and isinstance(self.curves, Curves | None)
        ):
            raise ValueError("the survival task is not valid")

    def read(self, y: object, rows: int) -> Array:
        return read_times(y, rows)

    def outcomes(self, y: Array) -> Array:
        """The times and the events. An entry is known beforehand."""
        return y[:2]

    def encode(self, target: Array, name: str = "y") -> Array:
        y = encode_times(target, name)
        if self.loss == COX and (count := np.count_nonzero(interval_censored(y))):
            raise ValueError(
                f"Cox's loss needs exact times, but {name} has {count:,} intervals. Use loss='aft'."
            )
        if self.loss == AFT and (count := np.count_nonzero((y[1] > 0) & (y[3] == 0))):
            raise ValueError(
                f"Accelerated failure time needs events after time 0, but {name} has {count:,} at 0. "
                "Give them a lower time of 0 and a positive upper time."
            )
        return y

    def decode(self, y: Array) -> Array:
        return decode_times(y, self.intervals)

    def difference(self, earlier: Task) -> str | None:
        return (
            None if isinstance(earlier, Survival) and earlier.loss == self.loss else "kind of loss and target"
        )

    def output_names(self, target_names: Sequence[str]) -> list[str]:
        return ["risk"]

    def fitted_curves(self) -> Curves:
        """The `curves`, or an error that says why there are none."""
        if self.curves is None:
            raise ValueError(
                f"This model has no survival curves: they need {MIN_ROWS} held-out rows, with an event."
            )
        return self.curves

    def evaluate(self, rows: Predicted) -> SurvivalEvaluation:
        """The constant that the model is compared with is these rows' own curve."""
        risk = rows.values[:, 0]
        weight = rows.weights
        if not rows.y[1].any():
            raise ValueError(
                f"There are no events in these {len(risk):,} rows, so they cannot score a model."
            )
        scores = [Score("Concordance", None, concordance(rows.y, risk, weight), 0.5)]
        groups = []
        if self.curves is not None:
            scores.append(_curve_score(self.curves, rows.y, risk, weight))
            groups = risk_groups(rows.y, risk, weight, self.curves)
        return SurvivalEvaluation(len(risk), rows.weight is not None, scores, [], np.empty(0), None, groups)

    def baseline(self, has_offset: bool) -> str:
        return "one survival curve for all rows, estimated from those rows"

    def corrected(self, result: FitResult, weight: Array, self_stopped: bool, threads: int) -> FitResult:
        """Cox's loss leaves each fold's scores at a level of their own. Move them to the final model's."""
        folds = result.folds
        if self.loss != COX or not folds.holds_training_rows:
            return result
        scores = result.scores.copy()
        ends = np.cumsum([len(fold.held) for fold in folds])
        for fold, own in zip(folds, np.split(scores[0], ends[:-1]), strict=True):
            some = slice(None, None, 1 + len(own) // _ALIGNED_ROWS)
            own += np.mean(_final_scores(result, fold.held[some], threads) - own[some])
        return replace(result, scores=scores)

    def completed(self, result: FitResult, threads: int) -> "Survival":
        """The task with curves. Without held-out rows they come from the training rows' own scores."""
        dataset = result.folds.dataset
        y, weight, scores = _held_out(result) if result.folds.total else _in_sample(result, dataset, threads)
        if result.folds.total and not result.folds.holds_training_rows and not y[1].any():
            raise ValueError("The validation set (eval_set) has no events, so it cannot judge a model.")
        if len(scores) < MIN_ROWS or not y[1].any():
            return self
        fit_curves = fit_baseline_hazard if self.loss == COX else fit_time_distribution
        return replace(self, curves=fit_curves(y, weight, scores))

    def calibrate(self, result: FitResult, threads: int) -> None:
        return None

    def check_model(self, outputs: int, calibration: Calibration | None) -> None:
        if outputs != 1 or calibration is not None:
            raise ValueError("the model does not match its task")


def _curve_score(curves: Curves, y: Array, risk: Array, weight: Array) -> Score:
    """The Brier score needs each row's state at each time, which intervals hide. They get the log loss."""
    if isinstance(curves, TimeDistribution) and interval_censored(y).any():
        flat = np.zeros(len(risk))
        model = np.average(curves.losses(y, risk), weights=weight)
        constant = np.average(fit_time_distribution(y, weight, flat).losses(y, flat), weights=weight)
        return Score("Log loss", None, float(model), float(constant))

    def predicted(times: Array | float) -> Array:
        return np.exp(-curves.cumulative_hazard(risk, np.asarray(times)))

    times = brier_times(y)
    return Score(
        "Integrated Brier score",
        None,
        integrated_brier_score(y, predicted, weight, times),
        integrated_brier_score(y, observed_curve(y, weight).at, weight, times),
    )


def _held_out(result: FitResult) -> tuple[Array, Array, Array]:
    """The targets, weights and mean out-of-fold scores of held-out rows. Each row comes once."""
    folds = result.folds
    rows, means = folds.mean_by_row(result.scores)
    keys = folds.collect(folds.dataset.keys[folds.rows][None])[0]
    once = np.unique(keys, return_index=True)[1]
    scores = folds.collect(means[:, np.searchsorted(rows, folds.rows)])[0]
    return folds.y[:, once], folds.weight[once], scores[once]


def _in_sample(result: FitResult, dataset: Dataset, threads: int) -> tuple[Array, Array, Array]:
    chosen = dataset.sample(_SCORED_ROWS)
    rows = dataset.row_info(dataset.rows, chosen)
    scores = np.zeros(dataset.size)
    scores[chosen] = _final_scores(result, chosen, threads)
    return rows.y, rows.weight, dataset.rows.gather(scores, chosen)


def _final_scores(result: FitResult, rows: Array, threads: int) -> Array:
    dataset = result.folds.dataset
    scores = result.model.raw(take_rows(dataset.X, rows), threads)[0]
    return scores if dataset.offset is None else scores + dataset.offset[0, rows]


@dataclass(frozen=True)
class SurvivalSpec(TaskSpec):
    """A survival estimator's `loss`: "cox", "aft", or "auto" to choose by the columns of the targets."""

    loss: str = "auto"

    def read(self, y: object, rows: int, name: str = "y") -> Array:
        return read_times(y, rows, name)

    def settle(self, target: Array, weight: Array | None, peers: Peers) -> tuple[Task, Loss]:
        name = check_choice("loss", self.loss, ["auto", COX, AFT])
        intervals = has_intervals(target)
        if name == "auto":
            name = AFT if intervals else COX
        if name == COX and peers.count > 1:
            raise ValueError(
                "Cox's loss compares each event with all rows at risk, so it cannot be fitted on a Dask "
                "cluster. Fit on one machine, or use loss='aft'."
            )
        happened = encode_times(target)[1] > 0
        if weight is not None:
            happened &= weight > 0
        if not peers.reduce(np.array([happened.any()]), np.logical_or)[0]:
            weighted = "" if weight is None else " with a positive weight"
            raise ValueError(
                f"y has no events: every row{weighted} is censored, so there is nothing to learn."
            )
        return Survival(name, intervals), CoxLoss() if name == COX else AFTLoss()
