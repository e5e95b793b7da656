"""Any scikit-learn estimator as a base system."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from stagewise.learners.matrices import Matrix
from stagewise.learners.sklearn.copies import LinearModels, SklearnTrees, is_linear, is_tree
from stagewise.learners.systems import Fit, Members, System, bootstrap, class_codes
from stagewise.runtime.arrays import Array

_BLOCK_VALUES = 2**23  # each call of an estimator's `predict` has a high fixed cost
_TOLERANCE = 1e-5  # of the largest prediction: a line fitted in single precision rounds at about 1e-7


def _predict(model: BaseEstimator, X: Matrix, codes: Array | None) -> Array:
    predicted = np.asarray(model.predict(X)).reshape(X.shape[0])
    values = predicted.astype(np.float64) if codes is None else codes[predicted.astype(np.intp)]
    if not np.isfinite(values).all():
        raise ValueError(f"The estimator, a {type(model).__name__}, predicted NaN or infinity.")
    return values


@dataclass(frozen=True, eq=False)
class FittedEstimators(Members):
    """Fitted estimators as they are. They can be pickled, but no model file can hold them."""

    models: Sequence[BaseEstimator]
    codes: Array | None

    def __len__(self) -> int:
        return len(self.models)

    def check(self, width: int) -> None:
        """Each estimator checks its own input."""

    def block_rows(self) -> int:
        return max(super().block_rows(), _BLOCK_VALUES // max(1, len(self)))

    def values(self, view: Matrix, which: slice) -> Array:
        return np.array([_predict(model, view, self.codes) for model in self.models[which]])

    def importances(self, credit: Array, width: int) -> Array | None:
        shares = [getattr(model, "feature_importances_", ()) for model in self.models]
        if not shares or any(np.shape(one) != (width,) for one in shares):
            return None
        return credit @ np.nan_to_num(np.array(shares))


class SklearnSystem(System):
    """An estimator that takes no weights gets its rows repeated, or drawn by weight."""

    def __init__(self, X: Matrix, estimator: BaseEstimator, classes: int) -> None:
        self._X = X
        self._estimator = estimator
        self._codes = class_codes(classes) if classes else None
        self._weighs = has_fit_parameter(estimator, "sample_weight")
        self._seeded = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]

    def fitter(self, weight: Array, fixed: bool, threads: int) -> Fit:
        return self._fit

    def _fit(self, target: Array, weight: Array, seed: int) -> tuple[BaseEstimator, Array]:
        model = clone(self._estimator).set_params(**dict.fromkeys(self._seeded, seed))
        y = target if self._codes is None else target.clip(min=0).astype(np.intp)
        rows = np.flatnonzero(weight)
        counted = weight.sum() <= len(weight) and not (weight % 1).any()  # as in a bootstrap sample
        if self._weighs and (weight[rows] != 1).any():
            own = weight[rows] if counted else weight[rows] / weight[rows].mean()
            model.fit(self._X[rows], y[rows], sample_weight=own)
        else:
            counts = weight
            if not counted:
                counts = bootstrap(weight / weight.max(), len(rows), np.random.RandomState(seed))
            rows = np.arange(len(weight)).repeat(counts.astype(np.intp))
            model.fit(self._X[rows], y[rows])
        return model, _predict(model, self._X, self._codes)

    def collect(self, models: Sequence[BaseEstimator]) -> Members:
        """Copy the models into arrays if the copies predict like them, and otherwise keep them whole."""
        copies = self._copy(models)
        if copies is not None and self._agree(copies, models):
            return copies
        return FittedEstimators(models, self._codes)

    def _copy(self, models: Sequence[BaseEstimator]) -> Members | None:
        if not models:
            return None
        if is_linear(self._estimator):
            return LinearModels.of([LinearModels.part(model, self._codes) for model in models], self._codes)
        # A split by sets of levels can equal a threshold on every training row, and differ on a new level.
        if is_tree(self._estimator) and getattr(self._estimator, "categorical_features", None) is None:
            return SklearnTrees.of([SklearnTrees.part(model, self._codes) for model in models])
        return None

    def _agree(self, copies: Members, models: Sequence[BaseEstimator]) -> bool:
        """Whether each copy predicts like its original on every training row."""
        # In single precision, a row on a line's class boundary could round to either side.
        X = self._X.astype(np.float64, copy=False) if is_linear(self._estimator) else self._X
        for copied, model in zip(copies.each(X), models, strict=True):
            original = _predict(model, X, self._codes)
            if not np.abs(copied - original).max() <= _TOLERANCE * np.abs(original).max():
                return False
        return True
