"""scikit-learn's scorers, applied to held-out scores."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import hash_rows
from stagewise.boosting.folds import Scorer
from stagewise.fitting.given import HeldOutRows
from stagewise.fitting.rows import TrainingRows
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Task, by_row
from stagewise.tasks.classification import Classes, Classification


@dataclass(repr=False, eq=False)
class _HeldOutModel(BaseEstimator):
    """Stands in for a model. It knows the scores `raw` of the rows `X`, and of no others."""

    task: Task
    schema: Schema
    X: Any
    raw: Array

    def _scores(self, X: Any) -> Array:
        if X is self.X:
            return self.raw
        known = self._hashes(self.X)
        wanted = self._hashes(X)
        if np.array_equal(known, wanted):
            return self.raw
        if not np.isin(wanted, known).all():
            raise ValueError("during a fit, a scorer can predict only rows of the X that it is given")
        order = np.argsort(known, kind="stable")
        return self.raw[:, order[np.searchsorted(known[order], wanted)]]

    def _hashes(self, X: Any) -> Array:
        matrix = self.schema.encode(X)
        return hash_rows(matrix, np.zeros((matrix.shape[0], 1)))


class _Regressor(RegressorMixin, _HeldOutModel):
    def predict(self, X: Any) -> Array:
        return self.task.predict(self._scores(X))


class _Classifier(ClassifierMixin, _HeldOutModel):
    @property
    def classes_(self) -> Array:
        return cast(Classification, self.task).classes

    def predict(self, X: Any) -> Array:
        return self.task.predict(self._scores(X))

    def predict_proba(self, X: Any) -> Array:
        return self.task.values(self._scores(X))

    def decision_function(self, X: Any) -> Array:
        return by_row(self._scores(X))


class _HeldOutScorer:
    """Calls a scorer as cross-validation would: with the user's own rows, labels and weights."""

    def __init__(self, scoring: Any, training: TrainingRows, dataset: Dataset, schema: Schema) -> None:
        self._scoring = scoring
        self._scorer = get_scorer(scoring)
        task = training.task
        self._task = task.for_scorer(scoring) if isinstance(task, Classes) else task
        self._schema = schema
        self._rows = HeldOutRows(training, dataset)
        self._found: dict[bytes, tuple[Any, dict[str, Array]]] = {}

    def __call__(self, y: Array, raw: Array, keys: Array) -> float:
        X, keywords = self._arguments(keys)
        model = (_Classifier if self._task.discrete else _Regressor)(self._task, self._schema, X, raw)
        truth = self._task.decode(y)
        try:
            value = float(self._scorer(model, X, truth, **keywords))
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"scoring={self._scoring!r} cannot judge this model: {error}") from error
        if np.isnan(value):
            raise ValueError(f"scoring={self._scoring!r} gave NaN on the held-out rows.")
        return value

    def _arguments(self, keys: Array) -> tuple[Any, dict[str, Array]]:
        """X and the scorer's keywords. Every round scores the same rows, so they are looked up once."""
        name = keys.tobytes()
        if name not in self._found:
            # scikit-learn's own scorers only hand X on to the model, so a large table need not be read.
            X = np.empty((len(keys), 0)) if _is_metric(self._scorer) else self._rows.table(keys)
            self._found[name] = X, self._keywords(self._rows.weights(keys))
        return self._found[name]

    def _keywords(self, weight: Array | None) -> dict[str, Array]:
        if weight is None:
            return {}
        if _takes_weights(self._scorer):
            return {"sample_weight": weight}
        warnings.warn(f"scoring={self._scoring!r} takes no sample_weight, so it is unweighted.", stacklevel=2)
        return {}


def held_out_scorer(scoring: Any, training: TrainingRows, dataset: Dataset, schema: Schema) -> Scorer | None:
    """The user's `scoring` as a function of held-out scores, or None to stop on the loss."""
    if scoring is None or (isinstance(scoring, str) and scoring == "loss"):
        return None
    if isinstance(scoring, str):
        if scoring not in get_scorer_names():
            raise ValueError(f"scoring={scoring!r} is unknown. See sklearn.metrics.get_scorer_names().")
    elif not callable(scoring) or not _accepts(scoring, None, None, None):
        raise ValueError(
            "scoring must be a scikit-learn name or scorer. Wrap a function of (y_true, y_pred) in "
            "sklearn.metrics.make_scorer, which also says whether higher is better."
        )
    return _HeldOutScorer(scoring, training, dataset, schema)


def _is_metric(scorer: Callable[..., float]) -> bool:
    """Whether this scorer came from `make_scorer`, as the named ones do."""
    return type(scorer) is type(get_scorer("r2"))


def _takes_weights(scorer: Any) -> bool:
    if _is_metric(scorer):  # its own signature takes any keyword; the routing lists those of its metric
        return "sample_weight" in scorer.get_metadata_routing().score.requests
    return _accepts(scorer, None, None, None, sample_weight=None)


def _accepts(function: Callable[..., Any], *arguments: object, **keywords: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True
