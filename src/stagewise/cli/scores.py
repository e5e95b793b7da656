"""A model's scores beside those of the best constant prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics

from stagewise.cli.terminal import print_table
from stagewise.runtime.arrays import Array


def print_scores(title: str, model: Any, y: Array, predicted: Array, weight: Array | None) -> None:
    """`predicted` holds values or class probabilities. Rows where it is NaN were never held out."""
    rows = ~np.isnan(predicted.reshape(len(y), -1)).any(axis=1)
    if weight is not None:
        rows &= weight > 0
        weight = weight[rows]
    if not rows.any():
        return
    y, predicted = y[rows], predicted[rows]
    measures: dict[str, Callable[..., float]]
    if hasattr(model, "classes_"):
        y = _class_numbers(model.classes_, y)
        predicted = np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted
        constant = np.bincount(y, weight, len(model.classes_)) / (len(y) if weight is None else weight.sum())
        measures = _class_measures(len(constant), int(np.count_nonzero(constant)))
    elif getattr(model, "loss", None) == "quantile":
        levels = np.atleast_1d(model.quantile)
        constant = np.quantile(y, levels, weights=weight, method="inverted_cdf")
        predicted, measures = predicted.reshape(len(y), -1), _quantile_measures(levels)
    else:
        constant = np.average(y, axis=0, weights=weight)
        measures = {
            "RMSE": metrics.root_mean_squared_error,
            "MAE": metrics.mean_absolute_error,
            "R2": metrics.r2_score,
        }
    guesses = (predicted, np.broadcast_to(constant, predicted.shape))
    print_table(
        (f"{title} ({len(y):,} rows)", "Model", "Constant"),
        [
            (name, *(float(measure(y, guess, sample_weight=weight)) for guess in guesses))
            for name, measure in measures.items()
        ],
    )


def _class_numbers(classes: Array, y: Array) -> Array:
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    try:
        return np.fromiter(map(numbers.__getitem__, y.tolist()), np.intp)
    except KeyError as error:
        raise ValueError(f"The target holds the label {error}, which did not occur in the fit.") from None


def _class_measures(classes: int, present: int) -> dict[str, Callable[..., float]]:
    def log_loss(y: Array, shares: Array, sample_weight: Array | None) -> float:
        return metrics.log_loss(y, shares, sample_weight=sample_weight, labels=np.arange(classes))

    measures: dict[str, Callable[..., float]] = {
        "Log loss": log_loss,
        "Accuracy": lambda y, shares, **weight: metrics.accuracy_score(y, shares.argmax(axis=1), **weight),
    }
    if classes == present == 2:
        measures["ROC AUC"] = lambda y, shares, **weight: metrics.roc_auc_score(y, shares[:, 1], **weight)
    return measures


def _quantile_measures(levels: Array) -> dict[str, Callable[..., float]]:
    def pinball(at: int) -> Callable[..., float]:
        return lambda y, guess, **weight: metrics.mean_pinball_loss(
            y, guess[:, at], alpha=levels[at], **weight
        )

    return {f"Pinball loss at {level:g}": pinball(at) for at, level in enumerate(levels)}
