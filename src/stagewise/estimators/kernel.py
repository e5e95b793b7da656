"""Boosted kernel regression."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils.validation import check_is_fitted, column_or_1d

from stagewise.estimators.persistence import Saveable
from stagewise.learners.kernels.family import MOST_DEGREE, MOST_ROUNDS, MOST_TERMS, Family
from stagewise.learners.kernels.nodes import moments
from stagewise.learners.kernels.smoothers import DEVIATIONS, INDEFINITE
from stagewise.runtime.arrays import Array
from stagewise.smoothing.coordinates import raw_points, source_columns
from stagewise.smoothing.curve_fit import ScaledSearch, allowing_for_correlation, blocked_folds, search_curve
from stagewise.smoothing.curve_plans import CurveData
from stagewise.smoothing.curve_search import round_counts
from stagewise.smoothing.curve_stages import staged_values
from stagewise.smoothing.units import binary_scale
from stagewise.tables.schema import Schema, as_vector
from stagewise.validation.inputs import check_choice, check_integer, check_number, seed_of
from stagewise.validation.numeric import (
    finite_array,
    is_auto,
    relative_weights,
)

_FOLDS = 5  # as in scikit-learn


class KernelBoostRegressor(RegressorMixin, Saveable):
    """Boosted Nadaraya–Watson or local polynomial regression, which chooses its bandwidth and rounds.

    Parameters
    ----------
    bandwidth : float, one float for each column, or "auto"
        The Gaussian's deviation, in the units of X.
    n_estimators : int or "auto"
        The number of fits; 1 is the unboosted smoother.
    learning_rate : float in (0, 1]
        The share of each fit that is added, starting from the mean of y.
    degree : int from 0 to 3
        The degree of the local polynomial.
    kernel : {"gaussian", "laplace", "triangular"}
    criterion : {"aicc", "gcv", "cv", "blocked"}
        What chooses the bandwidth and rounds. "blocked" holds out runs of neighbours, for correlated errors.
    cv : int or splitter, optional
        Cross-validate with these folds, whatever the criterion.
    average : bool
        Average the fits that score well, instead of taking the best one.
    random_state : int, RandomState or None
        Shuffles the folds.

    Attributes
    ----------
    bandwidth_, n_estimators_ : the best pair. With several columns, the bandwidth has an entry for each.
    df_ : the degrees of freedom of the fit.
    search_ : dict of columns, with a row for each pair tried.
    """

    _saved = (
        *Saveable._saved,
        "schema_",
        "scaling_",
        "smooth_",
        "y_scale_",
        "intercept_",
        "bandwidth_",
        "n_estimators_",
        "df_",
        "search_",
    )

    def __init__(
        self,
        bandwidth: Any = "auto",
        n_estimators: Any = "auto",
        *,
        learning_rate: float = 1.0,
        degree: int = 0,
        kernel: str = "gaussian",
        criterion: str = "aicc",
        cv: Any = None,
        average: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.degree = degree
        self.kernel = kernel
        self.criterion = criterion
        self.cv = cv
        self.average = average
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "KernelBoostRegressor":
        """With `groups`, cross-validation that keeps each group in one fold chooses the fit."""
        family = self._family()
        rounds = self._rounds()
        criterion = check_choice("criterion", self.criterion, ("aicc", "gcv", "cv", "blocked"))
        schema = Schema.infer(X)
        points = raw_points(schema, X)
        y = _targets(y, len(points))
        weight = relative_weights(sample_weight, len(points))
        if math.comb(points.shape[1] + family.degree, family.degree) > MOST_TERMS or not points.size:
            raise ValueError(
                f"degree={family.degree} in {points.shape[1]} features must have 1 to {MOST_TERMS} terms."
            )
        folds = self._folds(points, y, weight, groups)
        if not weight.all():
            points = points[weight > 0]
            y = y[weight > 0]
            weight = weight[weight > 0]
        bandwidths = self._bandwidths(schema, points)
        is_level = np.array([schema.columns[at].kind == "category" for at in source_columns(schema)])

        unit = binary_scale(y)
        y = y / unit
        mean = float(y[0] + (y - y[0]) @ weight / len(y))
        curve = CurveData(points, moments(y - mean, weight), family, rounds, criterion, folds)
        found = search_curve(curve, is_level, bandwidths)
        fit_weights = found.search.weights(self.average)
        smooth = found.search.smooth(fit_weights)
        if criterion == "blocked":
            smooth = allowing_for_correlation(smooth, found.scaling(points), y - mean, weight)

        self.schema_ = schema
        self.scaling_ = found.scaling
        self.smooth_ = smooth
        self.y_scale_ = unit
        self.intercept_ = mean * unit
        self._describe(found, fit_weights, points)
        return self

    def _family(self) -> Family:
        if isinstance(self.kernel, str) and self.kernel in INDEFINITE:
            raise ValueError(
                f"Boosting diverges with the {self.kernel} kernel, at any learning rate: it is not positive "
                f"definite, so its smoother has negative eigenvalues. Use one of {', '.join(DEVIATIONS)}."
            )
        kernel = check_choice("kernel", self.kernel, DEVIATIONS)
        degree = check_integer("degree", self.degree, 0, MOST_DEGREE)
        return Family(kernel, degree, check_number("learning_rate", self.learning_rate, 0, 1))

    def _rounds(self) -> Array:
        if is_auto(self.n_estimators):
            return round_counts(self.learning_rate)
        return np.array([check_integer("n_estimators", self.n_estimators, 1, MOST_ROUNDS)], np.int64)

    def _bandwidths(self, schema: Schema, points: Array) -> Array | None:
        """The user's bandwidth for each coordinate of the points, or None if it is to be chosen."""
        if is_auto(self.bandwidth):
            return None
        given = np.asarray(self.bandwidth, object)
        if given.ndim and given.shape != (schema.width,):
            raise ValueError(
                f"bandwidth has {given.size} values, but X has {schema.width} feature(s). "
                "Give one number, or one for each feature."
            )
        checked = [check_number("bandwidth", one, 0) for one in np.broadcast_to(given, schema.width)]
        each = np.array(checked, np.float64)[source_columns(schema)]
        if (each < 1e-100 * np.abs(points).max(axis=0)).any():
            raise ValueError("bandwidth must be at least 1e-100 of the largest value in its column.")
        return each

    def _folds(self, points: Array, y: Array, weight: Array, groups: Any) -> list[tuple[Array, Array]]:
        """Training and held rows, numbered among the rows of positive weight."""
        if self.cv is None and groups is None and self.criterion in ("aicc", "gcv"):
            return []
        present = weight > 0
        groups = None if groups is None else as_vector(groups)
        if groups is not None and groups.shape != y.shape:
            raise ValueError(f"groups has shape {groups.shape}, but there are {len(y):,} rows.")
        if self.cv is not None and not isinstance(self.cv, Integral):
            place = np.cumsum(present) - 1
            splits = [
                [np.asarray(rows) for rows in fold] for fold in check_cv(self.cv).split(points, y, groups)
            ]
            return [
                (place[train[present[train]]], place[held[present[held]]])
                for train, held in splits
                if present[train].any() and present[held].any()
            ]
        points = points[present]
        if self.cv is None:
            count = min(_FOLDS, max(len(points), 2))
        else:
            count = check_integer("cv", self.cv, 2, len(points))
        if groups is not None:
            labels = np.unique(groups[present].astype(str), return_inverse=True)[1]
            return list(GroupKFold(max(min(count, labels.max() + 1), 2)).split(points, groups=labels))
        if self.criterion == "blocked":
            return blocked_folds(points, count)
        return list(KFold(count, shuffle=True, random_state=seed_of(self.random_state) % 2**32).split(points))

    def _describe(self, found: ScaledSearch, weights: Array, points: Array) -> None:
        """Set the attributes that report on the search, in the units of X and y."""
        schema = self.schema_
        search = found.search
        trial, column = search.best()
        self.n_features_in_ = schema.width
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, object)
        scale = np.full(schema.width, np.inf)
        np.minimum.at(scale, source_columns(schema), found.scaling.unit_lengths(points))
        tried = np.array([one.bandwidth for one in search.trials])[:, None] * scale
        tried = tried[:, 0] if schema.width == 1 else tried
        self.bandwidth_ = tried[trial].copy() if schema.width > 1 else float(tried[trial])
        self.n_estimators_ = int(search.rounds[column])
        self.df_ = self.smooth_.freedom
        self.search_ = {
            "bandwidth": np.repeat(tried, len(search.rounds), axis=0),
            "n_estimators": np.tile(search.rounds, len(tried)),
            "df": np.concatenate([one.freedom for one in search.trials]),
            "score": search.scores()[0].reshape(-1) + 2 * math.log(self.y_scale_),
            "weight": weights.mean(axis=0).reshape(-1),
        }

    def _check_loaded(self) -> None:
        width = len(source_columns(self.schema_))
        nodes = self.smooth_.nodes
        if not width == len(self.scaling_.scale) == nodes.x.shape[1]:
            raise ValueError("its parts have different numbers of features")
        check_integer("n_estimators_", self.n_estimators_, 1, MOST_ROUNDS)
        values = [self.smooth_.mean(at, self.smooth_.nodes.x[:1]) for at in range(len(self.smooth_.knots))]
        if not np.isfinite(self.intercept_ + self.y_scale_ * np.array(values)).all():
            raise ValueError("its predictions are not finite")

    def _points(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.scaling_(raw_points(self.schema_, X))

    def predict(self, X: Any) -> Array:
        """Beyond the training data, the prediction stays near that at their edge."""
        points = self._points(X)
        return self.intercept_ + self.y_scale_ * self.smooth_(points)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The prediction after each of `n_estimators_` rounds. Averaged fits advance in proportion."""
        points = self._points(X)
        for values in staged_values(self.smooth_, points, self.n_estimators_):
            yield self.intercept_ + self.y_scale_ * values

    def confidence_band(self, X: Any, coverage: float = 0.95) -> Array:
        """Pointwise limits for the curve itself, shape (rows, 2). They widen past the data."""
        return self._limits(X, coverage, with_noise=False)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Limits for a new response, shape (rows, 2), if the noise is about normal."""
        return self._limits(X, coverage, with_noise=True)

    def _limits(self, X: Any, coverage: float, with_noise: bool) -> Array:
        if check_number("coverage", coverage, 0, 1) == 1:
            raise ValueError("coverage must be below 1.")
        check_is_fitted(self)
        raw = raw_points(self.schema_, X)
        points = self.scaling_(raw)
        half = self.smooth_.bands.half_widths(points, self.scaling_.overshoot(raw), coverage, with_noise)
        return self.intercept_ + self.y_scale_ * (self.smooth_(points)[:, None] + half[:, None] * [-1, 1])


def _targets(y: Any, rows: int) -> Array:
    if y is None:
        raise ValueError("KernelBoostRegressor requires y to be passed, but the target y is None.")
    y = column_or_1d(finite_array(y, "y"), warn=True)
    if len(y) != rows:
        raise ValueError(f"X has {rows:,} rows, but y has {len(y):,}.")
    return y
