"""scikit-learn's scorers, applied to held-out scores."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from stagewise.losses.links import INVERSE, class_probabilities
from stagewise.runtime.arrays import Array


def predictions(link: str, raw: Array) -> Array:
    """Scores of shape (outputs, rows) as users get them: one row a row, and a vector for one output."""
    values = raw if link == "identity" else INVERSE[link](raw)
    return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)


def probabilities(link: str, raw: Array) -> Array:
    """As `predictions`, with a column for each of two classes."""
    return class_probabilities(raw) if link == "softmax" or len(raw) == 1 else predictions(link, raw)


def chosen_labels(link: str, raw: Array, classes: Array) -> Array:
    """The likeliest class of each row or, for several labels, a matrix of 0 and 1."""
    if link == "softmax":
        return classes[raw.argmax(axis=0)]
    return classes[(raw[0] > 0).astype(np.intp)] if len(raw) == 1 else (raw.T > 0).astype(np.int64)


class _Regressor(RegressorMixin, BaseEstimator):
    """Stands in for a model: its "X" is the scores that the model gave."""

    def __init__(self, link: str) -> None:
        self.link = link

    def predict(self, X: Array) -> Array:
        return predictions(self.link, X.T)


class _Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, link: str, classes_: Array) -> None:
        self.link, self.classes_ = link, classes_

    def predict(self, X: Array) -> Array:
        return chosen_labels(self.link, X.T, self.classes_)

    def predict_proba(self, X: Array) -> Array:
        return probabilities(self.link, X.T)


def held_out_scorer(scoring: Any, link: str, classes: Array | None) -> Callable[..., float] | None:
    """A function of (y, raw, weight) where higher is better, or None to stop on the loss."""
    if scoring is None or (isinstance(scoring, str) and scoring == "loss"):
        return None
    if isinstance(scoring, str):
        if scoring not in get_scorer_names():
            raise ValueError(f"scoring={scoring!r} is unknown. See sklearn.metrics.get_scorer_names().")
        classes = (
            None if classes is None else np.arange(len(classes))
        )  # so that text labels need no pos_label
    elif not callable(scoring) or not _takes_three(scoring):
        raise ValueError(
            "scoring must be a scikit-learn name or scorer. Wrap a function of (y_true, y_pred) in "
            "sklearn.metrics.make_scorer, which also says whether higher is better."
        )
    scorer = get_scorer(scoring)
    model = _Regressor(link) if classes is None else _Classifier(link, classes)

    def score(y: Array, raw: Array, weight: Array | None) -> float:
        truth = y.T if len(y) > 1 else y[0] if classes is None else classes[y[0].astype(np.intp)]
        try:
            value = float(
                scorer(model, raw.T, truth, **({} if weight is None else {"sample_weight": weight}))
            )
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"scoring={scoring!r} cannot judge this model: {error}") from error
        if np.isnan(value):
            raise ValueError(f"scoring={scoring!r} gave NaN on the held-out rows.")
        return value

    return score


def _takes_three(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        return False
    return True
