"""Matching pursuit."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from stagewise.boosting.folds import Fold
from stagewise.boosting.oversight import Schedule
from stagewise.boosting.run import Run
from stagewise.estimators.classic import ClassicEstimator, column_shares, fold_weights
from stagewise.estimators.design import Design, require_finite
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.inputs import check_choice, check_number
from stagewise.estimators.numeric import is_auto
from stagewise.estimators.screening import Screened
from stagewise.learners.dictionaries.columns import Columns, Threshold
from stagewise.learners.dictionaries.gram import GramPursuit
from stagewise.learners.dictionaries.screening import ScreenedPursuit
from stagewise.learners.matrices import Matrix, is_sparse
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.tables.schema import Schema

_MOST_AUTOMATIC_ROUNDS, _TUNED_RATE, _TOLERANCE = 20_000, 0.1, 1e-5
_FEW_ATOMS, _ROWS_PER_ATOM = 128, 4
_FITTING, _PREDICTING = Design(indicators=True), Design(finite=True, indicators=True)


class MatchingPursuit(RegressorMixin, ClassicEstimator):
    """Least-squares boosting over the columns of X, of which there may be far more than rows.

    By default, held-out folds choose the number of rounds, which then run on all rows. docs/pursuit.md
    describes every parameter.
    """

    _saved = (
        *ClassicEstimator._saved,
        "coef_",
        "intercept_",
        "selected_",
        "steps_",
        "intercept_path_",
        "learning_rate_",
    )
    coef_: Array
    intercept_: float
    selected_: Array
    steps_: Array
    intercept_path_: Array

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        learning_rate: float | str = "auto",
        threshold: float | str | None = None,
        fit_intercept: bool = True,
        n_iter_no_change: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators, self.learning_rate, self.threshold = n_estimators, learning_rate, threshold
        self.fit_intercept, self.n_iter_no_change = fit_intercept, n_iter_no_change
        self.scoring, self.cv, self.categorical_features = scoring, cv, categorical_features
        self.random_state, self.n_jobs = random_state, n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, 0, 1, also=["auto"])
        check_number("threshold", self.threshold, zero=True, also=[None, "universal"])
        check_choice("fit_intercept", self.fit_intercept, [True, False])

    def _unscreened(self, schema: Schema) -> set[int]:
        """Every column of numbers is an atom that the user chose."""
        return set(np.flatnonzero(schema.level_counts == 0).tolist())

    def _learn(self, screened: Screened, X: Matrix, plan: FoldPlan) -> dict[str, Any]:
        schema = screened.schema
        problem, tuned = plan.problem, is_auto(self.n_estimators) and self.threshold is None
        rate = (_TUNED_RATE if tuned else 1.0) if is_auto(self.learning_rate) else float(self.learning_rate)
        atoms = _FITTING(schema, X)
        wide = not is_sparse(atoms) and atoms.shape[1] > max(_FEW_ATOMS, problem.size // _ROWS_PER_ATOM)
        if not (wide and atoms.flags.c_contiguous):
            atoms = atoms.astype(np.float64, copy=False)
        most = _MOST_AUTOMATIC_ROUNDS if is_auto(self.n_estimators) else int(self.n_estimators)

        def start(fold: Fold, number: int, threads: int) -> Run[Any]:
            weight, held = fold_weights(problem, fold), fold.held
            rows = int(np.count_nonzero(weight))
            weight *= rows / weight.sum()
            threshold = self._threshold(rows, atoms.shape[1])
            columns = Columns(atoms, problem.y[0], weight, self.fit_intercept, threshold, threads)
            learner = (ScreenedPursuit if wide else GramPursuit)(columns, held)
            return Run(
                problem.loss,
                learner,
                learner.goal,
                learner.start,
                rate,
                learner.judged,
                problem.weights[held],
            )

        try:
            schedule = Schedule(most, np.clip(10 / rate, 20, 500), _TOLERANCE)
            _, run, history = self._boost(plan, start, schedule, needs_folds=tuned)
        except FloatingPointError:  # found on the way, which saves a pass over X
            require_finite(schema, X)
            raise
        return _path(run, rate, schema) | {"history_": history, "learning_rate_": rate}

    def _threshold(self, rows: int, atoms: int) -> Threshold | None:
        if self.threshold is None:
            return None
        if not isinstance(self.threshold, str):
            fixed = float(self.threshold)
            return lambda left, used: fixed
        factor, spare = 2 * math.log(max(2, atoms)), rows - 1 - self.fit_intercept
        return lambda left, used: math.sqrt(factor * max(left, 0) / max(1, spare - used))

    def _atoms(self, X: Any) -> Matrix:
        encoded = self._encode(X)
        return _PREDICTING(self.schema_, encoded)

    def predict(self, X: Any) -> Array:
        return self._atoms(X) @ self.coef_ + self.intercept_

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        atoms = self._atoms(X)
        atoms = atoms.tocsc() if is_sparse(atoms) else atoms
        return _stages(atoms, self.selected_, self.steps_, self.intercept_path_)

    @property
    def coef_path_(self) -> Array:
        """The coefficients after each round, shape (rounds, len(coef_))."""
        selected = self.selected_
        path = np.zeros((len(selected), len(self.coef_)))
        path[np.arange(len(selected)), selected] = self.steps_
        return path.cumsum(axis=0, out=path)

    @property
    def coef_names_(self) -> list[str]:
        """What each coefficient multiplies: a number, a part of a date, or `column=level`."""
        names: list[str] = []
        for column in self.schema_.columns:
            names += [f"{column.name}={level}" for level in column.levels] or column.feature_names
        return names

    def _check_loaded(self) -> None:
        width = len(_FITTING.features(self.schema_))
        expect(self.coef_, "coefficients", np.float64, width)
        expect(self.selected_, "atoms", np.int64, None)
        expect_within(self.selected_, "an atom", 0, width)
        for path in self.steps_, self.intercept_path_:
            expect(path, "the path", np.float64, len(self.selected_))


def _path(run: Any, rate: float, schema: Schema) -> dict[str, Any]:
    selected = np.array([atom for (atom, _), _ in run.stages], np.int64)
    lengths = np.array([coefficient for (_, coefficient), _ in run.stages], np.float64)
    columns = run.learner.columns
    steps, means = columns.in_own_units(selected, rate * lengths)
    intercepts = columns.level - np.cumsum(steps * means)
    return {
        "selected_": selected,
        "steps_": steps,
        "coef_": np.bincount(selected, steps, columns.count).astype(np.float64, copy=False),
        "intercept_": float(intercepts[-1]) if len(selected) else columns.level,
        "intercept_path_": intercepts,
        "n_estimators_": len(selected),
        "feature_importances_": column_shares(schema, _FITTING.features(schema)[selected], lengths**2),
    }


def _stages(X: Matrix, selected: Array, steps: Array, intercepts: Array) -> Iterator[Array]:
    total = np.zeros(X.shape[0])
    for atom, step, intercept in zip(selected.tolist(), steps, intercepts, strict=True):
        total += step * (X[:, [atom]].toarray()[:, 0] if is_sparse(X) else X[:, atom])
        yield total + intercept
