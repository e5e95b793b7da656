"""What fitted regressors and classifiers of tables predict."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from stagewise.boosting.calibration.intervals import IntervalCalibration
from stagewise.boosting.calibration.sets import SetCalibration
from stagewise.distributed import is_dask
from stagewise.estimators.inspection import Inspectable
from stagewise.estimators.lazy import lazy_for_dask, lazy_score
from stagewise.estimators.scoring import chosen_labels, predictions, probabilities
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import thread_count
from stagewise.storage.intervals import holds_intervals, intervals_as_text
from stagewise.tables.schema import as_vector


class TableRegressor(RegressorMixin, Inspectable):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def oof_prediction_(self) -> Array:
        """Each training row's prediction by the folds that held it out, or NaN if none did."""
        raw = self._held_out_raw()
        return predictions(self.model_.link, raw)

    @lazy_for_dask
    def predict(self, X: Any, offset: Any = None) -> Array:
        """A vector, or a column for each target or quantile."""
        raw = self._scores(X, offset)
        return predictions(self.model_.link, raw)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The R² of the predictions: a float, or a Dask scalar for Dask input."""
        return lazy_score(self, X, y, sample_weight) if is_dask(X) else super().score(X, y, sample_weight)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return (predictions(self.model_.link, raw) for raw in self._staged_raw(X, offset))

    @lazy_for_dask
    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """Conformal intervals of shape (rows, 2), or (rows, 2, targets). They widen where the noise does."""
        matrix = self._encode(X)
        calibration = self._calibration(coverage)
        assert not isinstance(calibration, SetCalibration)
        raw = self._raw(matrix, offset)
        bounds = calibration.intervals(matrix, self.model_.link, raw, coverage, thread_count(self.n_jobs))
        return bounds[:, :, 0] if bounds.shape[2] == 1 else bounds


class TableClassifier(ClassifierMixin, Inspectable):
    classes_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if self.classes_.shape != (max(2, len(self.model_.base)),):
            raise ValueError("the model does not match its classes")

    @property
    def oof_prediction_(self) -> Array:
        """Each training row's probabilities from the folds that held it out, or NaN if none did."""
        raw = self._held_out_raw()
        return probabilities(self.model_.link, raw)

    @lazy_for_dask
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class of each row or, for several labels, a matrix of 0 and 1."""
        raw = self._scores(X, offset)
        return chosen_labels(self.model_.link, raw, self.classes_)

    @lazy_for_dask
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of `classes_`."""
        raw = self._scores(X, offset)
        return probabilities(self.model_.link, raw)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The accuracy of the predictions: a float, or a Dask scalar for Dask input."""
        if is_dask(X):
            return lazy_score(self, X, y, sample_weight)
        predicted = self.predict(X)
        if holds_intervals(predicted):  # scikit-learn's metrics refuse them
            y, predicted = intervals_as_text(as_vector(y)), intervals_as_text(predicted)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def decision_function(self, X: Any) -> Array:
        """scikit-learn's name for `predict_raw`."""
        return self.predict_raw(X)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The labels after each round."""
        return (chosen_labels(self.model_.link, raw, self.classes_) for raw in self._staged_raw(X, offset))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The probabilities after each round."""
        return (probabilities(self.model_.link, raw) for raw in self._staged_raw(X, offset))

    @lazy_for_dask
    def predict_set(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """Conformal sets that cover each class: a mask with a column for each of `classes_`.

        The likeliest class is always in.
        """
        chances = self.predict_proba(X, offset)
        if self.model_.link != "softmax" and len(self.model_.base) > 1:
            raise ValueError("Prediction sets need a single column of labels.")
        calibration = self._calibration(coverage)
        assert not isinstance(calibration, IntervalCalibration)
        return calibration.sets(chances, coverage)
