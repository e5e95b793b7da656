"""AdaBoost for classes and for numbers."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.base import ClassifierMixin

from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Fold
from stagewise.boosting.run import Run
from stagewise.classic.booster import ClassicFit, fold_weights, history_of
from stagewise.classic.ensemble import Ensemble
from stagewise.classic.medians import LOSSES, Medians
from stagewise.classic.votes import Votes
from stagewise.estimators.systems import SystemBooster, SystemRegressor
from stagewise.fitting.arguments import FitArguments
from stagewise.fitting.rows import TrainingRows, read_rows
from stagewise.learners.sklearn.adapter import SklearnSystem
from stagewise.learners.systems import System
from stagewise.losses.exponential import ExponentialLoss
from stagewise.losses.links import class_probabilities
from stagewise.runtime.arrays import Array
from stagewise.tasks.base import by_row
from stagewise.tasks.classification import Classes, ClassificationSpec
from stagewise.validation.inputs import check_choice, check_number

_MOST_VOTES = 5000  # bounds the time of a fit whose held-out error keeps creeping down
_MOST_MEDIANS = 1000  # fewer, since a median must hold every member's prediction
_CELL_ROUNDS = 500  # at a rate of 1; a fixed set of cells has only so much to learn
_HIGHEST_RATE = 100  # far past any useful rate, so it refuses only mistakes


def _outcome(run: Any, system: System, share: float, **rule: Any) -> tuple[Ensemble, Array, dict[str, Any]]:
    """What `_train` returns. `share` takes a step to the weight that users see."""
    sizes = np.array([size for _, size in run.stages], np.float64)
    ensemble = Ensemble(system.collect([weak.model for weak, _ in run.stages]), sizes, **rule)
    cut_short = len(run.learner.errors) > len(sizes)
    fitted = {
        "estimator_weights_": sizes * share,
        "estimator_errors_": np.array(run.learner.errors[: len(sizes)]),
        "stop_reason_": (not cut_short and run.learner.reason)
        or "it ran the rounds that were given or chosen",
    }
    return ensemble, np.abs(sizes), fitted


@dataclass(repr=False, eq=False)
class AdaBoostClassifier(ClassifierMixin, SystemBooster):
    """Discrete AdaBoost for two classes, and SAMME for more, on stumps unless told otherwise.

    By default, held-out folds choose the number of rounds, which then run on all rows. docs/adaboost.md
    describes every parameter.
    """

    _default_system = "stumps"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, 0, _HIGHEST_RATE)

    @property
    def _stops_itself(self) -> bool:
        """For cells the limit is the aim, so nothing needs to stop them."""
        return super()._stops_itself and self._system != "cells"

    def _read_rows(self, arguments: FitArguments) -> TrainingRows:
        training = read_rows(arguments, ClassificationSpec())
        return replace(training, loss=ExponentialLoss(len(cast(Classes, training.task).classes)))

    @property
    def task_(self) -> Classes:
        """What the model predicts."""
        self._check_fitted()
        return Classes(self.classes_)

    def _train(
        self, system: System, target: Array, plan: ClassicFit
    ) -> tuple[Ensemble, Array, dict[str, Any]]:
        dataset = plan.dataset
        rate = float(self.learning_rate)
        classes = max(2, plan.dataset.outputs)

        def start(fold: Fold, number: int, threads: int) -> Run[Any]:
            weight = fold_weights(dataset, fold)
            votes = Votes(system.fitter(weight, False, threads), target, rate, plan.seed + number)
            loss = ExponentialLoss(classes, weight)
            scores = dataset.start_scores()
            return Run(loss, votes, dataset.y, scores, votes.step, fold.held, dataset.weights[fold.held])

        patience = np.clip(100 / rate, 100, 500)
        schedule = Schedule(
            round(min(_CELL_ROUNDS / rate, _MOST_VOTES)) if self._system == "cells" else _MOST_VOTES, patience
        )
        fit = plan.boost(start, self._schedule(plan, schedule))
        ensemble, credit, fitted = _outcome(fit.model, system, 0.5, classes=classes)
        if isinstance(system, SklearnSystem) and not len(credit):
            raise ValueError("The estimator is no better than chance on these rows, so it cannot be boosted.")
        return (
            ensemble,
            credit,
            fitted | {"history_": history_of(fit), "classes_": cast(Classes, plan.task).classes},
        )

    def _labels(self, raw: Array) -> Array:
        return self.task_.predict(raw)

    def predict(self, X: Any) -> Array:
        """The class with the most weight of votes."""
        return self._labels(self._raw(X))

    def predict_proba(self, X: Any) -> Array:
        """The probabilities that the exponential loss implies: 1 / (1 + exp(-2F)), or a softmax."""
        return class_probabilities(self._raw(X))

    def decision_function(self, X: Any) -> Array:
        """F, half the log-odds of the second class. For more classes, a score for each; they sum to 0."""
        return _decisions(self._raw(X))

    def predict_raw(self, X: Any) -> Array:
        """The same as `decision_function`."""
        return self.decision_function(X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The labels after each round."""
        return map(self._labels, self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """The probabilities after each round."""
        return (class_probabilities(raw) for raw in self._staged_raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The scores after each round."""
        return map(_decisions, self._staged_raw(X))


def _decisions(raw: Array) -> Array:
    return raw[0] / 2 if len(raw) == 1 else by_row(raw)


@dataclass(repr=False, eq=False)
class AdaBoostRegressor(SystemRegressor):
    """AdaBoost.R2: fits to weighted bootstrap samples, and predicts their weighted median.

    By default, held-out folds choose the number of rounds, which then run on all rows. docs/adaboost.md
    describes every parameter.
    """

    _: KW_ONLY
    loss: str = "linear"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, 0, _HIGHEST_RATE)
        check_choice("loss", self.loss, LOSSES)

    def _train(
        self, system: System, target: Array, plan: ClassicFit
    ) -> tuple[Ensemble, Array, dict[str, Any]]:
        dataset = plan.dataset
        rate = float(self.learning_rate)
        # Our own systems keep more digits about the mean. A scikit-learn estimator may care where zero is.
        base = 0.0 if isinstance(system, SklearnSystem) else float(dataset.base[0])

        def start(fold: Fold, number: int, threads: int) -> Run[Any]:
            weight = fold_weights(dataset, fold)
            held = fold.held
            fit = system.fitter(weight, False, threads)
            medians = Medians(fit, target - base, rate, plan.seed + number, weight, self.loss, held, base)
            scores = dataset.start_scores()
            return Run(dataset.loss, medians, dataset.y, scores, medians.step, held, dataset.weights[held])

        fit = plan.boost(start, self._schedule(plan, Schedule(_MOST_MEDIANS, np.clip(30 / rate, 30, 200))))
        ensemble, credit, fitted = _outcome(fit.model, system, 1.0, base=base, median=True)
        return ensemble, credit, fitted | {"history_": history_of(fit)}
