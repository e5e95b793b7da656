"""A model's scores beside those of the best constant prediction."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, metrics

from stagewise.estimators.inputs import finite_numbers
from stagewise.estimators.targets import class_numbers, label_matrix
from stagewise.losses import named_losses
from stagewise.runtime.arrays import Array

_ERRORS = {
    "RMSE": metrics.root_mean_squared_error,
    "MAE": metrics.mean_absolute_error,
    "R2": metrics.r2_score,
}


class Score(NamedTuple):
    name: str
    model: float
    constant: float


def encode_targets(model: Any, y: Array, name: str = "y") -> Array:
    """Numbers or class numbers, as the fit had them: float64 of shape (targets, rows)."""
    if not hasattr(model, "classes_"):
        return np.atleast_2d(finite_numbers(name, y).T)
    if y.ndim == 2:
        return label_matrix(y, name)
    return class_numbers(y, model.classes_, name).astype(np.float64)[None]


def quantile_levels(model: Any) -> list[float]:
    """The quantiles that a model predicts, if it predicts any."""
    loss = getattr(model, "loss", None)
    if loss == "quantile":
        return np.atleast_1d(0.5 if model.quantile is None else model.quantile).tolist()
    return list(getattr(loss, "quantiles", None) or ())


def score_table(
    model: Any, y: Array, predicted: Array, weight: Array | None, names: Sequence[str] = ()
) -> list[Score]:
    """Score values or probabilities against `encode_targets`. Several targets go by their `names`."""
    predicted = predicted.reshape(y.shape[1], -1)
    measure = _class_scores if hasattr(model, "classes_") else partial(_number_scores, model)
    with config_context(skip_parameter_validation=True):
        if len(y) == 1:
            return measure(y[0], predicted, weight)
        return [
            score._replace(name=f"{score.name} of {names[at] if len(names) else f'target {at}'}")
            for at in range(len(y))
            for score in measure(y[at], predicted[:, at, None], weight)
        ]


def _compare(measures: dict[str, Any], y: Array, guess: Array, constant: Any, weight: Any) -> list[Score]:
    guesses = guess, np.broadcast_to(constant, guess.shape)
    return [
        Score(name, *(float(measure(y, one, sample_weight=weight)) for one in guesses))
        for name, measure in measures.items()
    ]


def _number_scores(model: Any, y: Array, predicted: Array, weight: Array | None) -> list[Score]:
    if levels := quantile_levels(model):
        constants = np.quantile(y, levels, weights=weight, method="inverted_cdf")
        return [
            score
            for level, guess, constant in zip(levels, predicted.T, constants, strict=True)
            for score in _compare(_pinball(level), y, guess, constant, weight)
        ]
    measures = _deviance(model, y) | _ERRORS
    if len(y) < 2:
        del measures["R2"]
    return _compare(measures, y, predicted[:, predicted.shape[1] // 2], np.average(y, weights=weight), weight)


def _pinball(level: float) -> dict[str, Any]:
    return {f"Pinball loss at {level:g}": partial(metrics.mean_pinball_loss, alpha=level)}


def _deviance(model: Any, y: Array) -> dict[str, Any]:
    """The deviance that the model was fitted to, if it is defined for these targets."""
    loss = getattr(model, "loss", None)
    if isinstance(loss, str) and loss in ("poisson", "gamma", "tweedie"):
        loss = named_losses()[loss]()
    power = getattr(loss, "power", None)
    if power is None or not (y.any() and (y > 0 if power == 2 else y >= 0).all()):
        return {}
    name = {1: "Poisson", 2: "Gamma"}.get(power, "Tweedie")
    return {f"{name} deviance": partial(metrics.mean_tweedie_deviance, power=power)}


def _class_scores(y: Array, shares: Array, weight: Array | None) -> list[Score]:
    y, shares = y.astype(np.intp), np.column_stack([1 - shares, shares]) if shares.shape[1] == 1 else shares
    totals = np.bincount(y, weight, shares.shape[1])
    measures = {"Log loss": _log_loss, "Accuracy": _accuracy}
    if len(totals) == np.count_nonzero(totals) == 2:
        measures["ROC AUC"] = _roc_auc
    return _compare(measures, y, shares, totals / totals.sum(), weight)


def _log_loss(y: Array, shares: Array, sample_weight: Array | None) -> float:
    """scikit-learn's would copy a matrix of rows by classes several times."""
    given = shares[np.arange(len(y)), y].clip(np.finfo(np.float64).eps)
    return np.average(np.log(1 / given), weights=sample_weight)


def _accuracy(y: Array, shares: Array, sample_weight: Array | None) -> float:
    return np.average(shares.argmax(axis=1) == y, weights=sample_weight)


def _roc_auc(y: Array, shares: Array, sample_weight: Array | None) -> float:
    return metrics.roc_auc_score(y, shares[:, 1], sample_weight=sample_weight)


def spell_number(value: float) -> str:
    """Four digits, or all those before the point."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
