"""What regressors and classifiers of tables add to their base class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from stagewise.distributed import is_dask
from stagewise.estimators.base import TableEstimator
from stagewise.inference.lazy import lazy_for_dask, lazy_score
from stagewise.runtime.arrays import Array
from stagewise.storage.intervals import holds_intervals, intervals_as_text
from stagewise.tables.schema import as_vector
from stagewise.tasks.base import TaskSpec
from stagewise.tasks.classification import Classes, Classification, ClassificationSpec
from stagewise.tasks.regression import Regression, RegressionSpec


@dataclass(kw_only=True, repr=False, eq=False)
class TableRegressor(RegressorMixin, TableEstimator):
    loss: Any = "squared_error"
    quantile: Any = None

    def _task_spec(self) -> TaskSpec:
        return RegressionSpec(self.loss, self.quantile)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if not isinstance(self.task_, Regression):
            raise ValueError("its task is not that of a regressor")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The R² of the predictions: a float, or a Dask scalar for Dask input."""
        return lazy_score(self, X, y, sample_weight) if is_dask(X) else super().score(X, y, sample_weight)

    @lazy_for_dask
    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """Conformal intervals of shape (rows, 2), or (rows, 2, targets). They widen where the noise does."""
        return self.predictor().intervals(X, coverage, offset)


@dataclass(kw_only=True, repr=False, eq=False)
class TableClassifier(ClassifierMixin, TableEstimator):
    loss: Any = "log_loss"
    class_weight: Any = None
    threshold: Any = None

    def _task_spec(self) -> TaskSpec:
        return ClassificationSpec(self.loss, self.class_weight, self.threshold)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if not isinstance(self.task_, Classification):
            raise ValueError("its task is not that of a classifier")

    @property
    def classes_(self) -> Array:
        """The sorted labels or, for several columns of labels, their numbers."""
        return cast(Classification, self.task_).classes

    @property
    def threshold_(self) -> float:
        """The second of two classes is predicted where its probability is above this."""
        task = self.task_
        if not isinstance(task, Classes) or len(task.classes) != 2:
            raise AttributeError("threshold_ exists only for two classes.")
        return 0.5 if task.threshold is None else task.threshold

    @lazy_for_dask
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of `classes_`."""
        raw = self._raw(X, offset)
        return self.task_.values(raw)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The accuracy of the predictions: a float, or a Dask scalar for Dask input."""
        if is_dask(X):
            return lazy_score(self, X, y, sample_weight)
        predicted = self.predict(X)
        if holds_intervals(predicted):  # scikit-learn's metrics refuse them
            y = intervals_as_text(as_vector(y))
            predicted = intervals_as_text(predicted)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def decision_function(self, X: Any) -> Array:
        """scikit-learn's name for `predict_raw`."""
        return self.predict_raw(X)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The probabilities after each round."""
        return (self.task_.values(raw) for raw in self._staged_raw(X, offset))

    @lazy_for_dask
    def predict_set(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """Conformal sets that cover each class: a mask with a column for each of `classes_`.

        The likeliest class is always in, whatever the `threshold`.
        """
        return self.predictor().sets(X, coverage, offset)
