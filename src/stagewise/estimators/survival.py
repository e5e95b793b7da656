"""Estimators of the time to an event."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from stagewise.blend.recipes import blend_fold_counts
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import fold_counts
from stagewise.distributed import is_dask
from stagewise.estimators.additive import AdditiveEstimator
from stagewise.estimators.base import TableEstimator
from stagewise.estimators.default import boost_blend
from stagewise.estimators.gradient import ROWS_FOR_ALL_FOLDS, BaseGradientBoosting
from stagewise.explain.ratios import Ratios, ratio_rows, term_ratios
from stagewise.inference.lazy import lazy_for_dask
from stagewise.runtime.arrays import Array
from stagewise.tasks.base import TaskSpec
from stagewise.tasks.survival.metrics import concordance_index
from stagewise.tasks.survival.targets import check_times
from stagewise.tasks.survival.task import COX, Survival, SurvivalSpec

# For each leaf, counted at its learning rate. With this many, training scores are a few percent too sharp.
_EVENTS_PER_LEAF = 100
_DEEPEST_COUNTED = 30  # no table has rows for more leaves


@dataclass(kw_only=True, repr=False, eq=False)
class TableSurvival(TableEstimator):
    """What survival estimators add to their base class. `predict` gives risk: higher means sooner."""

    loss: str = "auto"

    def _task_spec(self) -> TaskSpec:
        return SurvivalSpec(self.loss)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if not isinstance(self.task_, Survival):
            raise ValueError("its task is not that of a survival model")

    @property
    def _task(self) -> Survival:
        return cast(Survival, self.predictor().task)

    @lazy_for_dask
    def predict_survival(self, X: Any, times: ArrayLike, offset: Any = None) -> Array:
        """Each row's probability of no event up to and including each of the `times`: shape (rows, times)."""
        risk = self._raw(X, offset)[0]
        return self._task.fitted_curves().survival(risk, check_times(times))

    @lazy_for_dask
    def predict_median(self, X: Any, offset: Any = None) -> Array:
        """The time at which each row's survival curve falls to one half; infinite if it never does."""
        risk = self._raw(X, offset)[0]
        return self._task.fitted_curves().median(risk)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance of the risks: 1 for a perfect order, and one half by chance."""
        if is_dask(X):
            raise TypeError(
                "The concordance compares all pairs of rows, so it needs them in memory, not in Dask."
            )
        return concordance_index(y, self.predict(X), sample_weight)


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingSurvival(BaseGradientBoosting, TableSurvival):
    """Gradient-boosted trees for the time to an event.

    `y` is as for `StagewiseSurvival`, and the parameters as for `GradientBoostingRegressor`.
    """

    l2_regularization: float = 1.0

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int] | None:
        """Curves need held-out scores even for fixed rounds, unless the trees are too few to overfit."""
        if (counts := super()._fold_counts(dataset)) is not None:
            return counts
        depth = min(self.max_depth or _DEEPEST_COUNTED, _DEEPEST_COUNTED)
        leaves = int(self.n_estimators) * self.learning_rate * min(self.max_leaf_nodes or math.inf, 2**depth)
        events = dataset.peers.reduce(np.array([np.count_nonzero(dataset.y[1, : dataset.size])]))[0]
        return None if events >= _EVENTS_PER_LEAF * leaves else fold_counts(dataset.total, ROWS_FOR_ALL_FOLDS)


@dataclass(kw_only=True, repr=False, eq=False)
class StagewiseSurvival(TableSurvival):
    """The default blend, for the time to an event.

    `y` is a table with the columns `time` and `event`, or `lower` and `upper`, and optionally `entry`; or
    scikit-survival's record array. `loss` is "cox", "aft" or "auto", which takes Cox's for `time` and
    `event`. The other parameters are those of `StagewiseRegressor`; see docs/survival.md.
    """

    time_limit: float | None = None

    _boost = boost_blend
    _reads_text = True

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int]:
        return blend_fold_counts(dataset)

    def compact(self, X: Any, n_estimators: int = 300, max_depth: int = 6) -> GradientBoostingSurvival:
        """One small tree ensemble that imitates this model on rows like X. It keeps the survival curves."""
        return GradientBoostingSurvival.imitating(self, X, n_estimators, max_depth)


@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveSurvival(AdditiveEstimator, TableSurvival):
    """A sum of curves, effects of levels and pairs, for the time to an event.

    `y` and `loss` are as for `StagewiseSurvival`, and the other parameters as for `AdditiveRegressor`.
    """

    def hazard_ratios(
        self, name: str, x: ArrayLike | None = None, reference: object = None, coverage: float = 0.95
    ) -> Ratios:
        """Return `x`, `ratio`, `lower` and `upper`: the hazard at a column's values over that at `reference`.

        By default `x` runs along the column or through its levels, and the reference is the average row.
        """
        if self._task.loss != COX:
            raise ValueError("Hazard ratios need loss='cox'. This model has time_ratios.")
        return term_ratios(self.term(name), self._ratio_factor, x, reference, coverage)

    def time_ratios(
        self, name: str, x: ArrayLike | None = None, reference: object = None, coverage: float = 0.95
    ) -> Ratios:
        """As `hazard_ratios`, for accelerated failure time: how many times as long the event takes."""
        if self._task.loss == COX:
            raise ValueError("Time ratios need loss='aft'. This model has hazard_ratios.")
        return term_ratios(self.term(name), self._ratio_factor, x, reference, coverage)

    @property
    def _ratio_factor(self) -> float:
        """What turns a difference of risks into the log of the ratio that the curves have."""
        curves = self._task.curves
        slope = 1.0 if curves is None else curves.slope
        return slope if self._task.loss == COX else -slope

    def further_tables(self) -> list[list[tuple[str, ...]]]:
        """The ratios between a number's quartiles, and between a category's commonest level and the next."""
        ratio = "Hazard ratio" if self._task.loss == COX else "Time ratio"
        rows = list(ratio_rows(self.terms_.values(), self._ratio_factor))
        return [[("Column", "Comparison", ratio, "95% band"), *rows]] if rows else []
