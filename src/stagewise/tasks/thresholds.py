"""Choosing the probability above which the second of two classes is predicted."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, get_scorer_names

from stagewise.runtime.arrays import Array
from stagewise.tasks.metrics import Predicted

_DECIMALS = range(3, 10)  # three digits of the distance from 0 or 1, down to a class of one row in 10 million
_EVEN_CUTS = 50  # for each class. Each costs a call of the scorer, which takes a millisecond or two


def check_threshold(threshold: Any, name: str = "threshold") -> None:
    """Raise unless this is a probability, or a score that depends on the predicted labels."""
    if isinstance(threshold, float | np.floating) and 0 < threshold < 1:
        return
    if not (callable(threshold) or (isinstance(threshold, str) and threshold in get_scorer_names())):
        raise ValueError(
            f"{name} must be a probability above 0 and below 1, or a scikit-learn score such as 'f1', "
            f"not {threshold!r}."
        )
    if isinstance(threshold, str):
        score_counts(threshold, np.arange(2), np.ones(4))


@dataclass(repr=False, eq=False)
class _Decisions(ClassifierMixin, BaseEstimator):
    """Stands in for a model. Its X is the number of the class that it predicts."""

    classes_: Array

    def predict(self, X: Array) -> Array:
        return self.classes_[X]


def score_counts(scoring: Any, labels: Array, counts: Array) -> float:
    """Score a confusion matrix, flattened with the true class first, as four weighted rows."""
    predicted = np.array([0, 1, 0, 1])
    truth = labels[[0, 0, 1, 1]]
    try:
        return float(get_scorer(scoring)(_Decisions(labels), predicted, truth, sample_weight=counts))
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The score {scoring!r} cannot choose a threshold. That needs a scorer of predicted labels which "
            f"takes sample_weight, such as 'f1' or 'balanced_accuracy'. It said: {error}"
        ) from error


def best_threshold(scoring: Any, labels: Array, rows: Predicted) -> float:
    """The round probability with the best score on these rows; of equal ones, that nearest to a half."""
    grid = np.setdiff1d(_round_probabilities(), rows.values[:, 1])  # a model holds no row's own value
    cells, cell_of_row = np.unique(np.searchsorted(grid, rows.values[:, 1]), return_inverse=True)
    negative, positive = (np.bincount(cell_of_row, rows.weights * (rows.y[0] == k)) for k in (0, 1))
    if not (negative.any() and positive.any()):
        raise ValueError(f"threshold={scoring!r} needs held-out rows of both classes, and one has none.")

    # Cut k predicts the second class from the k-th cell that has rows. It lies midway in the gap below it.
    edges = np.concatenate([[0], cells, [len(grid)]])
    cuts = _promising_cuts(negative, positive)
    cuts = cuts[edges[cuts] < edges[cuts + 1]]
    thresholds = grid[(edges[cuts] + edges[cuts + 1] - 1) // 2]

    scores = np.empty(len(cuts))
    for at, cut in enumerate(cuts):
        counts = [negative[:cut].sum(), negative[cut:].sum(), positive[:cut].sum(), positive[cut:].sum()]
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):  # at the outer cuts
            scores[at] = score_counts(scoring, labels, np.array(counts))
    if np.isnan(scores).all():
        raise ValueError(f"threshold={scoring!r} gave NaN on the held-out rows.")
    best = thresholds[scores == np.nanmax(scores)]
    return float(best[np.abs(best - 0.5).argmin()])


def _round_probabilities() -> Array:
    """Numbers of three digits, and their distances from 1. Each is the double nearest to its decimal."""
    digits = np.arange(100, 1000)
    return np.concatenate(
        [part / 10**decimals for decimals in _DECIMALS for part in (digits, 10**decimals - digits)]
    )


def _promising_cuts(negative: Array, positive: Array) -> Array:
    """The corners of the ROC curve's convex hull, where the usual scores peak, and even steps for others."""
    total = negative + positive
    corners = isotonic_regression(positive / total, weights=total).blocks
    shares = np.arange(_EVEN_CUTS) / _EVEN_CUTS
    even = [np.searchsorted(np.cumsum(weight), shares * weight.sum()) for weight in (negative, positive)]
    return np.unique(np.concatenate([corners, *even]))
