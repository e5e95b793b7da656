"""AdaBoost for classes and for numbers."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from stagewise.boosting.committee import Committee
from stagewise.boosting.folds import Fold
from stagewise.boosting.medians import LOSSES, Medians
from stagewise.boosting.oversight import Schedule
from stagewise.boosting.run import Run
from stagewise.boosting.votes import Votes
from stagewise.estimators.classic import fold_weights
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.inputs import check_choice, check_number
from stagewise.estimators.scoring import chosen_labels, predictions, probabilities
from stagewise.estimators.systems import SystemBooster, SystemRegressor
from stagewise.learners.sklearn.adapter import SklearnSystem
from stagewise.learners.systems import System
from stagewise.losses.exponential import ExponentialLoss
from stagewise.runtime.arrays import Array

_MOST_VOTES, _MOST_MEDIANS, _CELL_ROUNDS = 5000, 1000, 500
_HIGHEST_RATE = 100


def _outcome(run: Any, system: System, share: float, **rule: Any) -> tuple[Committee, Array, dict[str, Any]]:
    """What `_train` returns. `share` takes a step to the weight that users see."""
    sizes = np.array([size for _, size in run.stages], np.float64)
    committee = Committee(system.collect([weak.model for weak, _ in run.stages]), sizes, **rule)
    cut_short = len(run.learner.errors) > len(sizes)
    fitted = {
        "estimator_weights_": sizes * share,
        "estimator_errors_": np.array(run.learner.errors[: len(sizes)]),
        "stop_reason_": (not cut_short and run.learner.reason)
        or "it ran the rounds that were given or chosen",
    }
    return committee, np.abs(sizes), fitted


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

    def _train(
        self, system: System, target: Array, plan: FoldPlan
    ) -> tuple[Committee, Array, dict[str, Any]]:
        problem, rate, classes = plan.problem, float(self.learning_rate), max(2, len(plan.problem.base))

        def start(fold: Fold, number: int, threads: int) -> Run[Any]:
            weight = fold_weights(problem, fold)
            votes = Votes(system.fitter(weight, False, threads), target, rate, plan.seed + number)
            loss, scores = ExponentialLoss(classes, weight), problem.start_scores()
            return Run(loss, votes, problem.y, scores, votes.step, fold.held, problem.weights[fold.held])

        quantized = self._system == "cells"  # its limit is the aim, so nothing needs to stop it
        patience = np.clip(100 / rate, 100, 500)
        schedule = Schedule(
            round(min(_CELL_ROUNDS / rate, _MOST_VOTES)) if quantized else _MOST_VOTES, patience
        )
        _, run, history = self._boost(plan, start, schedule, needs_folds=not quantized)
        committee, credit, fitted = _outcome(run, system, 0.5, classes=classes)
        if isinstance(system, SklearnSystem) and not len(credit):
            raise ValueError("The estimator is no better than chance on these rows, so it cannot be boosted.")
        return committee, credit, fitted | {"history_": history}

    def _labels(self, raw: Array) -> Array:
        return chosen_labels(self.committee_.link, raw, self.classes_)

    def predict(self, X: Any) -> Array:
        """The class with the most weight of votes."""
        return self._labels(self._raw(X))

    def predict_proba(self, X: Any) -> Array:
        """The probabilities that the exponential loss implies: 1 / (1 + exp(-2F)), or a softmax."""
        return probabilities("softmax", self._raw(X))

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
        return (probabilities("softmax", raw) for raw in self._staged_raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The scores after each round."""
        return map(_decisions, self._staged_raw(X))


def _decisions(raw: Array) -> Array:
    return raw[0] / 2 if len(raw) == 1 else predictions("identity", raw)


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
        self, system: System, target: Array, plan: FoldPlan
    ) -> tuple[Committee, Array, dict[str, Any]]:
        problem, rate = plan.problem, float(self.learning_rate)
        # Our own systems keep more digits about the mean. A scikit-learn estimator may care where zero is.
        base = 0.0 if isinstance(system, SklearnSystem) else float(problem.base[0])

        def start(fold: Fold, number: int, threads: int) -> Run[Any]:
            weight, held = fold_weights(problem, fold), fold.held
            fit = system.fitter(weight, False, threads)
            medians = Medians(fit, target - base, rate, plan.seed + number, weight, self.loss, held, base)
            scores = problem.start_scores()
            return Run(problem.loss, medians, problem.y, scores, medians.step, held, problem.weights[held])

        _, run, history = self._boost(plan, start, Schedule(_MOST_MEDIANS, np.clip(30 / rate, 30, 200)))
        committee, credit, fitted = _outcome(run, system, 1.0, base=base, median=True)
        return committee, credit, fitted | {"history_": history}
