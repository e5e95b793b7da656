"""Predicting one of some classes, or any number of labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult
from stagewise.calibration.format1 import OrderStatistics
from stagewise.calibration.sets import SetCalibration, calibrate_sets
from stagewise.losses.base import Loss
from stagewise.losses.function import FunctionLoss
from stagewise.losses.links import class_probabilities
from stagewise.losses.logistic import LogisticLoss
from stagewise.losses.softmax import SoftmaxLoss
from stagewise.models.floor import ProbabilityFloor
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.peers import Peers
from stagewise.storage.intervals import intervals_as_text
from stagewise.storage.registry import record
from stagewise.tables.values import spell
from stagewise.tasks.base import Calibration, Task, TaskSpec
from stagewise.tasks.decisions import AlertCurve, DecisionTable, alert_table, rare_class_curves
from stagewise.tasks.evaluation import Evaluation, bins_by_class, bins_by_target, confusion, summarize
from stagewise.tasks.metrics import Predicted, Score, class_scores, score_each_target
from stagewise.validation.inputs import check_choice, missing
from stagewise.validation.targets import class_numbers, class_weights, find_classes, label_matrix, read_target


class Classification(Task):
    """What classes and labels share."""

    discrete = True
    classes: Array

    def labels(self) -> Array:
        return self.classes

    def output_keys(self, count: int) -> Sequence[object]:
        return list(self.classes)

    def floor(self, dataset: Dataset) -> ProbabilityFloor | None:
        """One row's worth of the classes' shares. With an offset, the base scores are not those shares."""
        if not dataset.loss.separable or dataset.offset is not None:
            return None
        return ProbabilityFloor(1 / max(2, dataset.total), exclusive=self.link == "softmax")

    def difference(self, earlier: Task) -> str | None:
        if isinstance(earlier, Classification) and not np.array_equal(self.classes, earlier.classes):
            return "classes"
        return super().difference(earlier)

    def check_model(self, outputs: int, calibration: Calibration | None) -> None:
        if max(2, outputs) != len(self.classes):
            raise ValueError("the model does not match its classes")
        if not isinstance(calibration, SetCalibration | OrderStatistics | None):
            raise ValueError("the calibration is not that of a classifier")

    def alert_curves(self, evaluation: Evaluation, target_names: Sequence[str]) -> list[AlertCurve]:
        choices = len(self.classes) if self.targets == 1 else 2
        return rare_class_curves(evaluation, self.output_names(target_names), choices)

    def decision_tables(self, evaluation: Evaluation, target_names: Sequence[str]) -> list[DecisionTable]:
        return list(map(alert_table, self.alert_curves(evaluation, target_names)))

    def _scores(self, rows: Predicted, chosen: Array | None = None) -> list[Score]:
        y = rows.y.astype(np.intp)
        return score_each_target(
            rows, lambda target, values: class_scores(y[target], values, rows.weights, chosen)
        )


@record("classes", "classes weights threshold")
@dataclass(frozen=True, eq=False)
class Classes(Classification):
    """Each row has one of the sorted `classes`. Two have one score, the log-odds of the second."""

    classes: Array
    weights: Array | None = None
    """The user's factor for each class, which steers the fit but does not say how much a row counts."""
    threshold: float | None = None
    """The second of two classes is predicted where its probability is above this. None is a half."""

    targets = 1
    stratified = True

    def __post_init__(self) -> None:
        if not (isinstance(self.classes, np.ndarray) and self.classes.ndim == 1 and len(self.classes) > 1):
            raise ValueError("the classes are not valid")
        if self.weights is not None:
            expect(self.weights, "the class weights", np.float64, len(self.classes))
        if self.threshold is not None:
            if not (type(self.threshold) is float and 0 < self.threshold < 1 and len(self.classes) == 2):
                raise ValueError("the threshold is not valid")
        object.__setattr__(self, "link", "logit" if len(self.classes) == 2 else "softmax")

    def encode(self, target: Array, name: str = "y") -> Array:
        if target.ndim != 1:
            raise ValueError(f"{name} has {target.shape[1]} column(s), but the model has 1 target(s).")
        return class_numbers(target, self.classes, name).astype(np.float32)[None]  # exact, in half the memory

    def decode(self, y: Array) -> Array:
        return self.classes[y[0].astype(np.intp)]

    def as_text(self) -> "Classes":
        return replace(self, classes=intervals_as_text(self.classes))

    def for_scorer(self, scoring: object) -> "Classes":
        """The task with the labels that a scikit-learn scorer sees.

        A named score takes 1 as the positive label. If there is none, the second class is positive.
        """
        if isinstance(scoring, str) and 1 not in self.classes.tolist():
            return replace(self, classes=np.arange(len(self.classes)))
        return self.as_text()

    def weigh(self, target: Array, weight: Array | None, name: str = "y") -> Array | None:
        if self.weights is None:
            return weight
        weight = np.ones(len(target)) if weight is None else weight.copy()
        weight[weight > 0] *= self.weights[class_numbers(target[weight > 0], self.classes, name)]
        return weight

    def unweigh(self, y: Array, weight: Array) -> Array:
        return weight if self.weights is None else weight / self.weights[y[0].astype(np.intp)]

    def values(self, raw: Array) -> Array:
        return class_probabilities(raw)

    def predict(self, raw: Array) -> Array:
        if self.threshold is not None:
            return self.decide(self.values(raw))
        return self.classes[(raw[0] > 0).astype(np.intp) if len(raw) == 1 else raw.argmax(axis=0)]

    def decide(self, values: Array) -> Array:
        return self.classes[self._chosen(values)]

    def _chosen(self, values: Array) -> Array:
        """The number of each row's predicted class."""
        if self.threshold is None:
            return values.argmax(axis=1)
        return (values[:, 1] > self.threshold).astype(np.intp)

    def decision_rule(self) -> str | None:
        if self.threshold is None:
            return None
        return f"The model predicts {spell(self.classes[1])} where its probability is above {self.threshold}."

    def output_names(self, target_names: Sequence[str]) -> list[str]:
        return [spell(name) for name in self.classes]

    def evaluate(self, rows: Predicted) -> Evaluation:
        chosen = self._chosen(rows.values)
        scores = self._scores(rows, None if self.threshold is None else chosen)
        return summarize(rows, scores, bins_by_class(rows), confusion=confusion(rows, chosen))

    def calibrate(self, result: FitResult, threads: int) -> Calibration:
        return calibrate_sets(result.folds.dataset, *result.folds.mean_by_row(result.scores))


@record("labels", "targets")
@dataclass(frozen=True)
class Labels(Classification):
    """Each row has or lacks each of several labels, and each label has a score, its log-odds."""

    targets: int

    link = "logit"

    def __post_init__(self) -> None:
        if type(self.targets) is not int or not 1 < self.targets < 2**24:
            raise ValueError("the number of labels is not valid")
        object.__setattr__(self, "classes", np.arange(self.targets))

    def encode(self, target: Array, name: str = "y") -> Array:
        return label_matrix(target.reshape(len(target), -1), name).astype(np.float32)

    def predict(self, raw: Array) -> Array:
        return (raw.T > 0).astype(np.int64)

    def decide(self, values: Array) -> Array:
        return (values > 0.5).astype(np.int64)

    def output_names(self, target_names: Sequence[str]) -> list[str]:
        return list(target_names)

    def evaluate(self, rows: Predicted) -> Evaluation:
        return summarize(rows, self._scores(rows), bins_by_target(rows))

    def calibrate(self, result: FitResult, threads: int) -> Calibration:
        """Labels have no sets, so this only records that rows were held out."""
        return SetCalibration(())


@dataclass(frozen=True)
class ClassificationSpec(TaskSpec):
    """A classifier's parameters: `loss` is "log_loss", a `Loss` or a function.

    `threshold` is None, a probability, or a score to maximise on the held-out rows.
    """

    loss: Any = "log_loss"
    class_weight: Any = None
    threshold: Any = None

    def read(self, y: object, rows: int, name: str = "y") -> Array:
        return read_target(y, rows, warn=name == "y", name=name)

    def settle(self, target: Array, weight: Array | None, peers: Peers) -> tuple[Task, Loss]:
        task = self._labels(target) if target.ndim == 2 else self._classes(target, weight, peers)
        if self.threshold is not None:
            task = self._with_threshold(task)
        default = SoftmaxLoss(len(task.classes)) if task.link == "softmax" else LogisticLoss()
        if isinstance(self.loss, Loss):
            if self.loss.link != default.link:
                raise ValueError(f"A loss for these labels needs the link {default.link!r}.")
            if self.loss.outputs(task.targets) != (wanted := default.outputs(task.targets)):
                raise ValueError(f"A loss for these labels needs {wanted} score(s) for each row.")
            return task, self.loss
        if callable(self.loss):
            return task, FunctionLoss(self.loss, default)
        check_choice("loss", self.loss, ["log_loss"])
        return task, default

    @property
    def _chooses_threshold(self) -> bool:
        return isinstance(self.threshold, str) or callable(self.threshold)

    def _with_threshold(self, task: Classification) -> Classes:
        from stagewise.tasks.thresholds import check_threshold, score_counts  # it imports scikit-learn

        check_threshold(self.threshold)
        if not isinstance(task, Classes) or len(task.classes) != 2:
            found = f"{len(task.classes):,} {'classes' if isinstance(task, Classes) else 'columns of labels'}"
            raise ValueError(f"A threshold decides between two classes, but the target has {found}.")
        if not self._chooses_threshold:
            return replace(task, threshold=float(self.threshold))
        labels = task.for_scorer(self.threshold).classes
        score_counts(self.threshold, labels, np.ones(4))  # a scorer that fails does so before boosting
        return task

    def check_folds(self, folds: Folds) -> None:
        if self._chooses_threshold and not folds.total:
            raise ValueError(
                f"threshold={self.threshold!r} is chosen on held-out rows, and this fit has none. "
                "Fit with n_estimators='auto', with cv or with eval_set, or give a probability."
            )

    def tuned(self, task: Task, held_out: Callable[[], Predicted]) -> Task:
        if not self._chooses_threshold:
            return task
        from stagewise.tasks.thresholds import best_threshold

        assert isinstance(task, Classes)
        labels = task.for_scorer(self.threshold).classes
        return replace(task, threshold=best_threshold(self.threshold, labels, held_out()))

    def _labels(self, target: Array) -> Classification:
        if self.class_weight is not None:
            raise ValueError("class_weight needs a single column of labels. Use sample_weight.")
        return Labels(target.shape[1])

    def _classes(self, target: Array, weight: Array | None, peers: Peers) -> Classification:
        known = slice(None) if weight is None else (weight > 0) | ~missing(target)
        classes = find_classes(target[known], peers)
        if self.class_weight is None:
            return Classes(classes)
        numbers = class_numbers(target[known], classes)
        totals = np.bincount(numbers, None if weight is None else weight[known], len(classes))
        return Classes(classes, class_weights(self.class_weight, classes, peers.reduce(totals)))
