"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult
from stagewise.losses.base import Loss
from stagewise.losses.links import INVERSE
from stagewise.models.floor import ProbabilityFloor
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Peers
from stagewise.tasks.decisions import AlertCurve, DecisionTable
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.metrics import Predicted
from stagewise.validation.targets import read_target

_SCALES = {"log": "on the log scale", "logit": "in log-odds", "softmax": "in log-odds between classes"}


class Calibration(Protocol):
    """What a task learns from out-of-fold scores, beside the model. It is saved with it."""

    def used_features(self) -> Array:
        """The numbers of the table's features that it reads."""

    def pruned(self) -> "Calibration":
        """The same, without whatever it knows of other features."""


class Task(ABC):
    """What is predicted: its targets, outputs, metrics and calibration. It is saved with the model.

    A subclass is a frozen dataclass under `storage.registry.record`. Scores `raw` have shape
    (outputs, rows), and encoded targets (targets, rows).
    """

    link: str
    """A key of `losses.links.INVERSE`."""
    targets: int
    """How many columns of targets there are."""
    stratified: ClassVar[bool] = False
    """Whether the one encoded target holds class numbers, which folds spread evenly."""
    discrete: ClassVar[bool] = False
    """Whether the targets are labels, and `values` their probabilities."""
    by_group: ClassVar[bool] = False
    """Whether its metrics compare the rows of a group, so that `evaluate` needs `Predicted.groups`."""

    def read(self, y: object, rows: int) -> Array:
        """A user's targets for a fitted model, as `encode` takes them."""
        target = read_target(y, rows)
        if (columns := 1 if target.ndim == 1 else target.shape[1]) != self.targets:
            raise ValueError(f"y has {columns} column(s), but the model has {self.targets} target(s).")
        return target

    def outcomes(self, y: Array) -> Array:
        """The rows of encoded targets that no feature should give away."""
        return y

    @abstractmethod
    def encode(self, target: Array, name: str = "y") -> Array:
        """The user's targets as the loss takes them. `name` is for messages."""

    def decode(self, y: Array) -> Array:
        """The inverse of `encode`."""
        return by_row(y)

    def as_text(self) -> "Task":
        """This task with any labels that are intervals spelled as text, as files and metrics need them."""
        return self

    def labels(self) -> Array | None:
        """What each probability is for, or None if the task predicts no probabilities."""
        return None

    @property
    def multiplies(self) -> bool:
        """Whether scores are logarithms, so that each term of a sum of scores stands for a factor."""
        return self.link == "log"

    @property
    def takes_exposure(self) -> bool:
        """Whether predictions are rates, which an exposure multiplies."""
        return False

    @property
    def score_scale(self) -> str:
        """What the scores are measured in, as words that follow a number."""
        return _SCALES.get(self.link, "in the units of the prediction")

    def difference(self, earlier: "Task") -> str | None:
        """In words, what keeps a fit of this task from continuing one of the `earlier`; None if nothing."""
        same = (type(self), self.link, self.targets) == (type(earlier), earlier.link, earlier.targets)
        return None if same else "kind of loss and target"

    def weigh(self, target: Array, weight: Array | None, name: str = "y") -> Array | None:
        """The rows' weights in the fit, given the user's."""
        return weight

    def unweigh(self, y: Array, weight: Array) -> Array:
        """The inverse of `weigh`, for encoded targets."""
        return weight

    def values(self, raw: Array) -> Array:
        """Predictions or probabilities: a vector, or a column for each output."""
        return by_row(raw if self.link == "identity" else INVERSE[self.link](raw))

    def value_columns(self, raw: Array) -> Array:
        """`values`, always of shape (rows, columns)."""
        return self.values(raw).reshape(raw.shape[1], -1)

    def predict(self, raw: Array) -> Array:
        """What the estimator's `predict` gives."""
        return self.values(raw)

    def decide(self, values: Array) -> Array:
        """What `predict` gives for rows that have these `values`."""
        return values

    def decision_rule(self) -> str | None:
        """A sentence on how `predict` decides, if that is not the usual way."""
        return None

    @abstractmethod
    def output_names(self, target_names: Sequence[str]) -> list[str]:
        """A name for each of the `value_columns`."""

    def output_keys(self, count: int) -> Sequence[object]:
        """What each of `count` outputs for one target stands for, as a suffix for a column's name."""
        return range(count)

    @abstractmethod
    def evaluate(self, rows: Predicted) -> Evaluation:
        """The task's metrics for some predictions, beside a constant's, and summaries for plots."""

    def alert_curves(self, evaluation: Evaluation, target_names: Sequence[str]) -> list[AlertCurve]:
        """Precision and recall by alert rate, for each class that is rare in the evaluation."""
        return []

    def decision_tables(self, evaluation: Evaluation, target_names: Sequence[str]) -> list[DecisionTable]:
        """What someone who acts on the predictions needs, beside the scores."""
        return []

    def baseline(self, has_offset: bool) -> str:
        """In words, the prediction that `evaluate` sets beside the model's."""
        return "the best constant prediction for the same rows"

    def floor(self, dataset: Dataset) -> ProbabilityFloor | None:
        """The floor that a dataset of this size puts under probabilities, if the task has any."""
        return None

    def corrected(self, result: FitResult, weight: Array, self_stopped: bool, threads: int) -> FitResult:
        """The result with any bias removed that early stopping leaves. `weight` is the user's."""
        return result

    def completed(self, result: FitResult, threads: int) -> "Task":
        """This task with whatever its own outputs and metrics must learn from the finished fit."""
        return self

    @abstractmethod
    def calibrate(self, result: FitResult, threads: int) -> Calibration | None:
        """Learn what intervals or sets need from a result that has out-of-fold scores."""

    @abstractmethod
    def check_model(self, outputs: int, calibration: Calibration | None) -> None:
        """Raise a ValueError unless these parts of a file belong to this task."""


class TaskSpec(ABC):
    """What an estimator's parameters say of its task, before it has seen the targets."""

    def read(self, y: object, rows: int, name: str = "y") -> Array:
        """The user's targets as an array with an entry, or a row, for each row of X."""
        return read_target(y, rows, name=name)

    @abstractmethod
    def settle(self, target: Array, weight: Array | None, peers: Peers) -> tuple[Task, Loss]:
        """The task and the loss for these targets, which are one worker's."""

    def check_folds(self, folds: Folds) -> None:
        """Raise if `tuned` will lack the rows that it needs. It comes before boosting."""
        return None

    def tuned(self, task: Task, held_out: Callable[[], Predicted]) -> Task:
        """The task with whatever the parameters leave to be chosen on the held-out predictions."""
        return task


def by_row(values: Array) -> Array:
    """An array of shape (outputs, rows) as users get it: transposed, and a vector for one output."""
    return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)
