"""What matching pursuit, least-squares boosting and AdaBoost share: reading the table, and stopping."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from stagewise.boosting.folds import Fold
from stagewise.boosting.loop import boost
from stagewise.boosting.oversight import Oversight, Schedule
from stagewise.boosting.problem import Problem
from stagewise.boosting.run import Run
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.inputs import check_integer, seed_of
from stagewise.estimators.numeric import is_auto
from stagewise.estimators.persistence import Saveable, Unsaved
from stagewise.estimators.preparation import Data, Preparation
from stagewise.estimators.scorers import held_out_scorer
from stagewise.estimators.screening import Screened, screen
from stagewise.estimators.targets import read_target
from stagewise.learners.matrices import Matrix, take_rows
from stagewise.losses.exponential import ExponentialLoss
from stagewise.losses.squared import SquaredError
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema, row_count

MOST_ROUNDS = 1_000_000
_ROWS_FOR_ALL_FOLDS, _MOST_JUDGES = 20_000, 50_000
_LARGEST_TARGET = 1e140

Runs = Callable[[Fold, int, int], Run[Any]]
"""Starts a run on a fold, given its number and its threads."""


class ClassicEstimator(Saveable, ABC):
    _saved: ClassVar[tuple[str, ...]] = (
        *Saveable._saved,
        "schema_",
        "n_estimators_",
        "feature_importances_",
        "history_",
        "notes_",
    )
    schema_: Schema
    n_estimators: Any
    n_iter_no_change: Any
    scoring: Any
    cv: Any
    categorical_features: Any
    random_state: Any
    n_jobs: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, eval_set: Any = None
    ) -> Self:
        """Fit to an array, a dataframe or a sparse matrix.

        Only the ratios of `sample_weight` matter. Rows of one of the `groups` stay in one fold.
        `eval_set`, as (X, y[, weight]), replaces the folds.
        """
        self._check_parameters()
        name, target = type(self).__name__, read_target(y, row_count(X), warn=True)
        if target.ndim > 1:
            raise ValueError(f"{name} takes one target, but y has {target.shape[1]} columns.")
        preparation = Preparation(Data(X, target, sample_weight, groups, None, eval_set), is_classifier(self))
        schema, classes = preparation.schema(self.categorical_features), preparation.classes
        if (top := float(np.abs(preparation.y).max())) and not 1 / _LARGEST_TARGET <= top <= _LARGEST_TARGET:
            raise ValueError(f"The largest magnitude in y is {top:g}, too extreme to square. Rescale y.")
        loss = SquaredError() if classes is None else ExponentialLoss(len(classes))
        problem = preparation.problem(schema, loss, name)
        scorer = held_out_scorer(self.scoring, preparation, problem, schema)
        screened = screen(schema, problem, settled=self._unscreened(schema))
        schema, problem = screened.schema, screened.problem
        plan = FoldPlan(problem, preparation, self.cv, scorer, seed_of(self.random_state))
        X = problem.X if eval_set is None else take_rows(problem.X, np.arange(problem.X.shape[0]))
        with serial_blas():
            fitted = {"schema_": schema, "n_features_in_": schema.width} | self._learn(screened, X, plan)
        fitted |= {"notes_": screened.notes + plan.notes, "classes_": classes}
        fitted["feature_names_in_"] = None if schema.names is None else np.array(schema.names, object)
        for stale in [key for key in vars(self) if key.endswith("_")]:
            delattr(self, stale)
        self.__dict__.update({key: value for key, value in fitted.items() if value is not None})
        return self

    def _check_parameters(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Unsaved):
                raise ValueError(f"{name} was {value.description}, which a file cannot hold. Set it again.")
        check_integer("n_estimators", self.n_estimators, 1, MOST_ROUNDS, also=["auto"])
        check_integer("n_iter_no_change", self.n_iter_no_change, also=[None])
        thread_count(self.n_jobs)

    def _unscreened(self, schema: Schema) -> Collection[int]:
        """The features that stay as they are, even if they look like ids."""
        return ()

    @abstractmethod
    def _learn(self, screened: Screened, X: Matrix, plan: FoldPlan) -> dict[str, Any]:
        """Return the fitted attributes. Those that are None are left out."""

    def _boost(
        self, plan: FoldPlan, start: Runs, automatic: Schedule, needs_folds: bool = True, refit: bool = True
    ) -> tuple[int, Run[Any] | None, dict[str, Array]]:
        """Choose the rounds. Return them, a run of that length on all rows, and the learning curve."""
        problem, threads = plan.problem, thread_count(self.n_jobs)
        judges = plan.none() if plan.validated else None
        schedule = Schedule(self.n_estimators, least=self.n_estimators)
        if is_auto(self.n_estimators):
            schedule = Schedule(
                automatic.rounds, self.n_iter_no_change or automatic.patience, automatic.tolerance
            )
            if needs_folds or self.cv is not None:
                rows = problem.rows.total
                judges = plan.judges(max(5, rows // _MOST_JUDGES), 5 if rows <= _ROWS_FOR_ALL_FOLDS else 1)
                if not judges.total:  # a single row
                    schedule = Schedule(1)
        run, rounds, history = None, schedule.rounds, {}
        if judges is not None and judges.total:
            each = max(1, threads // len(judges.folds))
            runs = [start(fold, number, each) for number, fold in enumerate(judges.folds)]
            outcome = Oversight(threads).run("", runs, schedule, judges)
            rounds, history = max(1, outcome.rounds), {"held_out": outcome.history[1:]}
            run = None if judges.holds_training_rows else runs[0]
            del runs
        if run is None and refit:
            run = start(training_rows(problem), 0, threads)
            rounds = boost([run], rounds)
        return rounds, run, history

    def _encode(self, X: Any) -> Matrix:
        if "schema_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.schema_.encode(X, estimator=type(self).__name__)


def training_rows(problem: Problem) -> Fold:
    """All of them train, and nothing judges."""
    return Fold(np.arange(problem.X.shape[0]) < problem.size, np.empty(0, np.intp))


def fold_weights(problem: Problem, fold: Fold) -> Array:
    """Zero for the rows that do not train."""
    weight = np.zeros(problem.X.shape[0])
    weight[: len(fold.train)] = fold.train * problem.weights[: len(fold.train)]
    return weight


def column_shares(schema: Schema, features: Array, values: Array | None) -> Array | None:
    """Importances of a matrix's columns, which come from these `features`, as shares of the user's."""
    if values is None:
        return None
    totals = np.bincount(schema.sources[features], values, schema.width)
    return totals / (totals.sum() or 1)
