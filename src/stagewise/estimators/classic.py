"""What matching pursuit, least-squares boosting and AdaBoost share: reading the table, and stopping."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from stagewise.boosting.control import Callback, Callbacks, FitControl
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import fold_counts
from stagewise.classic.booster import ClassicFit
from stagewise.estimators.persistence import Saveable
from stagewise.fitting.arguments import FitArguments
from stagewise.fitting.cv import CrossValidation
from stagewise.fitting.rows import TrainingRows, read_rows
from stagewise.fitting.scorers import held_out_scorer
from stagewise.fitting.screening import Screened, screen
from stagewise.fitting.watching import watching
from stagewise.learners.matrices import Matrix, take_rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema, row_count
from stagewise.tasks.base import Task
from stagewise.tasks.regression import Regression, RegressionSpec
from stagewise.validation.inputs import check_integer, seed_of
from stagewise.validation.numeric import is_auto
from stagewise.validation.targets import read_target

MOST_ROUNDS = 1_000_000  # far past any useful fit, so it refuses only mistakes
_ROWS_FOR_ALL_FOLDS = 20_000  # with more, one fold's held-out loss is smooth enough to stop on
_HELD_ROWS = 50_000  # enough to choose a round; any more are better used in training
_LARGEST_TARGET = 1e140  # so that sums of squares stay finite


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
    verbose: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        eval_set: Any = None,
        callbacks: Callback | Sequence[Callback] | None = None,
    ) -> Self:
        """Fit to an array, a dataframe or a sparse matrix.

        Only the ratios of `sample_weight` matter. Rows of one of the `groups` stay in one fold.
        `eval_set`, as (X, y[, weight]), replaces the folds. Each callback gets a `Progress` after every
        round, and stops the fit by returning True.
        """
        self._check_parameters()
        name = type(self).__name__
        target = read_target(y, row_count(X), warn=True)
        if target.ndim > 1:
            raise ValueError(f"{name} takes one target, but y has {target.shape[1]} columns.")
        training = self._read_rows(FitArguments(X, target, sample_weight, groups, None, eval_set))
        schema = training.schema(self.categorical_features)
        dataset = training.dataset(schema, name)
        scorer = held_out_scorer(self.scoring, training, dataset, schema)
        screened = screen(schema, dataset, settled=self._unscreened(schema))
        cv = CrossValidation(training, self.cv, scorer, seed_of(self.random_state))
        counts = fold_counts(dataset.total, _ROWS_FOR_ALL_FOLDS, _HELD_ROWS)
        folds, notes = cv.folds(
            screened.dataset, counts if self._stops_itself or self.cv is not None else None
        )
        matrix = take_rows(screened.dataset.X, np.arange(dataset.X.shape[0]))
        with watching(callbacks, self.verbose) as functions, serial_blas():
            control = FitControl(thread_count(self.n_jobs), Callbacks(functions))
            learned = self._learn(screened, matrix, ClassicFit(folds, training.task, cv.seed, control))
        fitted = {"schema_": screened.schema, "n_features_in_": schema.width, **learned}
        fitted["notes_"] = [*screened.notes, *notes]
        fitted["feature_names_in_"] = None if schema.names is None else np.array(schema.names, object)
        self._replace_fitted({key: value for key, value in fitted.items() if value is not None})
        return self

    def _read_rows(self, arguments: FitArguments) -> TrainingRows:
        training = read_rows(arguments, RegressionSpec())
        if (top := float(np.abs(training.y).max())) and not 1 / _LARGEST_TARGET <= top <= _LARGEST_TARGET:
            raise ValueError(f"The largest magnitude in y is {top:g}, too extreme to square. Rescale y.")
        return training

    @property
    def task_(self) -> Task:
        """What the model predicts."""
        self._check_fitted()
        return Regression()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_estimators", self.n_estimators, 1, MOST_ROUNDS, also=["auto"])
        check_integer("n_iter_no_change", self.n_iter_no_change, also=[None])
        thread_count(self.n_jobs)

    @property
    def _stops_itself(self) -> bool:
        """Whether held-out rows choose the number of rounds."""
        return is_auto(self.n_estimators)

    def _unscreened(self, schema: Schema) -> Collection[int]:
        """The features that stay as they are, even if they look like ids."""
        return ()

    @abstractmethod
    def _learn(self, screened: Screened, X: Matrix, plan: ClassicFit) -> dict[str, Any]:
        """Return the fitted attributes. Those that are None are left out."""

    def _schedule(self, plan: ClassicFit, automatic: Schedule) -> Schedule:
        """The user's number of rounds, or else the `automatic` schedule with the user's patience."""
        if not is_auto(self.n_estimators):
            return Schedule(self.n_estimators, least=self.n_estimators)
        if self._stops_itself and not plan.folds.total:  # a single row
            return Schedule(1)
        return replace(automatic, patience=self.n_iter_no_change or automatic.patience)

    def _check_fitted(self) -> None:
        if "schema_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _encode(self, X: Any) -> Matrix:
        self._check_fitted()
        return self.schema_.encode(X, estimator=type(self).__name__)


def column_shares(schema: Schema, features: Array, values: Array | None) -> Array | None:
    """Importances of a matrix's columns, which come from these `features`, as shares of the user's."""
    if values is None:
        return None
    totals = np.bincount(schema.sources[features], values, schema.width)
    return totals / (totals.sum() or 1)
