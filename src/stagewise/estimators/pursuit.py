"""Matching pursuit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Fold
from stagewise.boosting.run import Run
from stagewise.classic.booster import ClassicFit, fold_weights, history_of
from stagewise.classic.design import Design, require_finite
from stagewise.estimators.classic import ClassicEstimator, column_shares
from stagewise.fitting.screening import Screened
from stagewise.learners.dictionaries.columns import Columns, Threshold
from stagewise.learners.dictionaries.gram import GramPursuit
from stagewise.learners.dictionaries.pruning import MOST_CANDIDATES, significant_columns
from stagewise.learners.dictionaries.screening import ScreenedPursuit
from stagewise.learners.matrices import Matrix, require_dense
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.sparse import is_sparse
from stagewise.tables.schema import Schema
from stagewise.validation.inputs import check_choice, check_number
from stagewise.validation.numeric import is_auto

_MOST_AUTOMATIC_ROUNDS = 20_000  # a backstop for nearly collinear columns
_TUNED_RATE = 0.1  # small enough for the path to be close to the lasso's
_TOLERANCE = 1e-5  # rounds are cheap, so even slight gains are followed
_FEW_ATOMS = 128  # their Gram matrix costs less than screening would
_ROWS_PER_ATOM = 4  # with fewer, a pass over the rows costs less than the Gram rows that a run needs
_FITTING = Design(indicators=True)
_PREDICTING = Design(finite=True, indicators=True)


@dataclass
class _Pursuits:
    """Starts the runs of one fit: over all atoms, or over those of an earlier run that proved significant."""

    atoms: Matrix
    plan: ClassicFit
    rate: float
    centred: bool
    threshold: Callable[[int, int], Threshold | None]
    _first: dict[tuple[int, int], list[Any]] = field(default_factory=dict)
    """The stages of each fold's run over all atoms."""
    supports: dict[Run[Any], Array] = field(default_factory=dict)
    """For each pruned run, the atoms that it may use."""

    def over_all(self, fold: Fold, number: int, threads: int) -> Run[Any]:
        run = self._run(self.atoms, fold, threads)
        self._first[number, len(fold.held)] = run.stages
        return run

    def pruned(self, fold: Fold, number: int, threads: int) -> Run[Any]:
        """Each fold selects from its own training rows, so that its held-out rows test the selection."""
        taken = list(dict.fromkeys(atom for (atom, _), _ in self._first[number, len(fold.held)]))
        most = min(MOST_CANDIDATES, max(1, int(np.count_nonzero(fold.train)) // 2))
        candidates = np.sort(taken[:most] or [0])
        columns = self._columns(self._subset(candidates), fold, threads)
        support = candidates[significant_columns(columns, self.atoms.shape[1])]
        run = self._run(self._subset(support), fold, threads)
        self.supports[run] = support
        return run

    def _subset(self, positions: Array) -> Matrix:
        atoms = self.atoms[:, positions]
        return atoms if is_sparse(atoms) else np.ascontiguousarray(atoms, np.float64)

    def _columns(self, atoms: Matrix, fold: Fold, threads: int) -> Columns:
        dataset = self.plan.dataset
        weight = fold_weights(dataset, fold)
        rows = int(np.count_nonzero(weight))
        weight *= rows / weight.sum()
        threshold = self.threshold(rows, atoms.shape[1])
        return Columns(atoms, dataset.y[0], weight, self.centred, threshold, threads)

    def _run(self, atoms: Matrix, fold: Fold, threads: int) -> Run[Any]:
        dataset = self.plan.dataset
        kind = ScreenedPursuit if _is_wide(atoms, dataset.size) else GramPursuit
        learner = kind(self._columns(atoms, fold, threads), fold.held)
        held_weight = dataset.weights[fold.held]
        return Run(dataset.loss, learner, learner.goal, learner.start, self.rate, learner.held, held_weight)


def _is_wide(atoms: Matrix, rows: int) -> bool:
    return not is_sparse(atoms) and atoms.shape[1] > max(_FEW_ATOMS, rows // _ROWS_PER_ATOM)


class MatchingPursuit(RegressorMixin, ClassicEstimator):
    """Least-squares boosting over the columns of X, of which there may be far more than rows.

    By default, held-out folds choose the number of rounds, and whether to drop the columns that came in by
    chance. docs/pursuit.md describes every parameter.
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
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.threshold = threshold
        self.fit_intercept = fit_intercept
        self.n_iter_no_change = n_iter_no_change
        self.scoring = scoring
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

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

    @property
    def _stops_itself(self) -> bool:
        return super()._stops_itself and self.threshold is None

    def _learn(self, screened: Screened, X: Matrix, plan: ClassicFit) -> dict[str, Any]:
        schema = screened.schema
        tuned = self._stops_itself
        rate = _TUNED_RATE if tuned else 1.0
        if not is_auto(self.learning_rate):
            rate = float(self.learning_rate)
        most = _MOST_AUTOMATIC_ROUNDS if is_auto(self.n_estimators) else int(self.n_estimators)
        schedule = self._schedule(plan, Schedule(most, np.clip(10 / rate, 20, 500), _TOLERANCE))
        atoms = _FITTING(schema, X)
        if not (_is_wide(atoms, plan.dataset.size) and require_dense(atoms).flags.c_contiguous):
            atoms = atoms.astype(np.float64, copy=False)

        pursuits = _Pursuits(atoms, plan, rate, self.fit_intercept, self._threshold)
        try:
            fit = plan.boost(pursuits.over_all, schedule)
        except FloatingPointError:  # found on the way, which saves a pass over X
            require_finite(schema, X)
            raise
        support = np.arange(atoms.shape[1])
        if tuned and len(fit.history) > 1 and not plan.control.halted:
            pruned = plan.boost(pursuits.pruned, schedule)
            if pruned.history[1:].min(initial=np.inf) <= fit.history[1:].min() and not plan.control.halted:
                fit = pruned
                support = pursuits.supports[pruned.model]
        return _path(fit.model, support, rate, schema) | {"history_": history_of(fit), "learning_rate_": rate}

    def _threshold(self, rows: int, atoms: int) -> Threshold | None:
        if self.threshold is None:
            return None
        if not isinstance(self.threshold, str):
            fixed = float(self.threshold)
            return lambda left, used: fixed
        factor = 2 * math.log(max(2, atoms))
        spare = rows - 1 - self.fit_intercept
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


def _path(run: Run[Any], support: Array, rate: float, schema: Schema) -> dict[str, Any]:
    """The fitted attributes, from a run over the atoms at the positions `support`."""
    assert isinstance(run.learner, GramPursuit | ScreenedPursuit)
    features = _FITTING.features(schema)
    taken = np.array([atom for (atom, _), _ in run.stages], np.int64)
    selected = support[taken].astype(np.int64)
    lengths = np.array([coefficient for (_, coefficient), _ in run.stages], np.float64)
    columns = run.learner.columns
    steps, means = columns.in_own_units(taken, rate * lengths)
    intercepts = columns.level - np.cumsum(steps * means)
    return {
        "selected_": selected,
        "steps_": steps,
        "coef_": np.bincount(selected, steps, len(features)).astype(np.float64, copy=False),
        "intercept_": float(intercepts[-1]) if len(selected) else columns.level,
        "intercept_path_": intercepts,
        "n_estimators_": len(selected),
        "feature_importances_": column_shares(schema, features[selected], lengths**2),
    }


def _stages(X: Matrix, selected: Array, steps: Array, intercepts: Array) -> Iterator[Array]:
    total = np.zeros(X.shape[0])
    for atom, step, intercept in zip(selected.tolist(), steps, intercepts, strict=True):
        total += step * (X[:, [atom]].toarray()[:, 0] if is_sparse(X) else X[:, atom])
        yield total + intercept
