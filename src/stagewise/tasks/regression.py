"""Predicting numbers: their mean or the like, or their quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.boosting.results import FitResult
from stagewise.calibration.format1 import OrderStatistics
from stagewise.calibration.intervals import IntervalCalibration, calibrate_intervals
from stagewise.calibration.quantiles import quantile_shift
from stagewise.calibration.totals import total_shift
from stagewise.losses import named_losses
from stagewise.losses.base import Loss
from stagewise.losses.function import FunctionLoss
from stagewise.losses.links import INVERSE
from stagewise.losses.quantile import QuantileLoss
from stagewise.losses.squared import SquaredError
from stagewise.losses.tweedie import TweedieLoss
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Peers
from stagewise.storage.registry import record
from stagewise.tasks.base import Calibration, Task, TaskSpec
from stagewise.tasks.decisions import DecisionTable, actual_against_expected
from stagewise.tasks.evaluation import Evaluation, bins_by_target, summarize
from stagewise.tasks.metrics import Predicted, mean_scores, quantile_scores, score_each_target
from stagewise.validation.inputs import check_choice, check_number, finite_numbers

_LINKS = ("identity", "log", "logit")


@record("regression", "link targets outputs power")
@dataclass(frozen=True)
class Regression(Task):
    """One number for each target. `power` is that of the loss's Tweedie deviance, if it has one."""

    link: str = "identity"
    targets: int = 1
    outputs: int = 1
    power: float | None = None

    def __post_init__(self) -> None:
        if self.link not in INVERSE or type(self.targets) is not int or self.targets not in (1, self.outputs):
            raise ValueError("the regression task is not valid")
        if self.power is not None and not 1 <= self.power <= 2:
            raise ValueError("the Tweedie power is not valid")

    def encode(self, target: Array, name: str = "y") -> Array:
        return np.ascontiguousarray(np.atleast_2d(finite_numbers(name, target).T))

    @property
    def takes_exposure(self) -> bool:
        return self.power is not None

    def difference(self, earlier: Task) -> str | None:
        same = isinstance(earlier, Regression) and (self.link, self.outputs) == (
            earlier.link,
            earlier.outputs,
        )
        return None if same else "kind of loss and target"

    def centres(self, raw: Array) -> Array:
        """What intervals are centred on: the predictions or, of several for one target, the middle one."""
        values = INVERSE[self.link](raw)
        return values if self.outputs == self.targets else values[self.outputs // 2][None]

    def output_names(self, target_names: Sequence[str]) -> list[str]:
        if self.outputs == self.targets:
            return list(target_names)
        return [f"output {number}" for number in range(self.outputs)]

    def evaluate(self, rows: Predicted) -> Evaluation:
        def scores(target: int, values: Array) -> dict[str, tuple[float, float]]:
            offset = None
            if rows.offset is not None and self.power is not None:
                offset = np.broadcast_to(rows.offset, rows.y.shape)[target]
            middle = values[:, values.shape[1] // 2]
            return mean_scores(self.power, rows.y[target], middle, rows.weights, offset)

        return summarize(rows, score_each_target(rows, scores), bins_by_target(rows))

    def decision_tables(self, evaluation: Evaluation, target_names: Sequence[str]) -> list[DecisionTable]:
        """Actual against expected, for counts and amounts."""
        if self.link != "log":
            return []
        return actual_against_expected(evaluation, self.output_names(target_names))

    def baseline(self, has_offset: bool) -> str:
        if has_offset and self.takes_exposure:
            return "one flat rate, times each row's exposure"
        return super().baseline(has_offset)

    def corrected(self, result: FitResult, weight: Array, self_stopped: bool, threads: int) -> FitResult:
        """Make quantiles hold on new rows, and a model that stopped itself match the training total."""
        dataset = result.folds.dataset
        if dataset.loss.quantiles is not None and result.importances.any():  # a constant needs no shift
            return result.shifted(quantile_shift(result.folds, result.scores))
        if self.power is not None and self_stopped:
            return result.shifted(total_shift(result.model, dataset, weight, threads))
        return result

    def calibrate(self, result: FitResult, threads: int) -> Calibration:
        rows, scores = result.folds.mean_by_row(result.scores)
        return calibrate_intervals(
            result.folds.dataset, rows, self.centres(scores), result.importances, threads
        )

    def check_model(self, outputs: int, calibration: Calibration | None) -> None:
        if outputs != self.outputs or not isinstance(
            calibration, IntervalCalibration | OrderStatistics | None
        ):
            raise ValueError("the model does not match its task")


@record("quantiles", "link targets outputs power levels")
@dataclass(frozen=True)
class Quantiles(Regression):
    """Several `levels` of one target, or one level of each of several."""

    levels: tuple[float, ...] = (0.5,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.levels) * self.targets != self.outputs or not all(0 < one < 1 for one in self.levels):
            raise ValueError("the quantiles do not match the outputs")

    def output_names(self, target_names: Sequence[str]) -> list[str]:
        return list(target_names) if self.targets > 1 else [f"quantile {level:g}" for level in self.levels]

    def output_keys(self, count: int) -> Sequence[object]:
        return self.levels

    def evaluate(self, rows: Predicted) -> Evaluation:
        scores = score_each_target(
            rows, lambda target, values: quantile_scores(self.levels, rows.y[target], values, rows.weights)
        )
        coverage = None
        if self.targets == 1:
            coverage = np.average(rows.y.T <= rows.values, axis=0, weights=rows.weights)
        return summarize(rows, scores, bins_by_target(rows), coverage=coverage)


@dataclass(frozen=True)
class RegressionSpec(TaskSpec):
    """A regressor's parameters: `loss` is a name, a `Loss` or a function."""

    loss: Any = "squared_error"
    quantile: Any = None

    def settle(self, target: Array, weight: Array | None, peers: Peers) -> tuple[Task, Loss]:
        loss = self._loss()
        targets = 1 if target.ndim == 1 else target.shape[1]
        outputs = loss.outputs(targets)
        if type(loss) is QuantileLoss:
            return Quantiles(loss.link, targets, outputs, None, loss.levels), loss
        if outputs != targets:
            raise ValueError(
                f"The loss has {outputs} scores for {targets} target(s). Predictions, intervals and metrics "
                "need one score for each target."
            )
        if loss.link not in _LINKS:
            raise ValueError(f"The loss has the link {loss.link!r}, but a regressor's is one of {_LINKS}.")
        power = loss.power if isinstance(loss, TweedieLoss) else None
        return Regression(loss.link, targets, outputs, power), loss

    def _loss(self) -> Loss:
        if self.quantile is not None and self.loss != "quantile":
            raise ValueError(f"quantile is set, but it needs loss='quantile', not {self.loss!r}.")
        if isinstance(self.loss, Loss):
            return self.loss
        if callable(self.loss):
            return FunctionLoss(self.loss, SquaredError())
        if check_choice("loss", self.loss, named_losses()) != "quantile":
            return named_losses()[self.loss]()
        given = np.atleast_1d(0.5 if self.quantile is None else self.quantile).tolist()
        levels = [check_number("quantile", level, 0, 1) for level in given]
        if not levels or levels[-1] == 1 or (np.diff(levels) <= 0).any():
            raise ValueError(f"quantile must be below 1, and several must rise; not {self.quantile!r}.")
        return QuantileLoss(levels)
