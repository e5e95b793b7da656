"""A model's scores beside those of the best constant prediction.

Every fit that holds rows out computes them, so they are plain NumPy: scikit-learn's checks of its
arguments would take a visible share of a small fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record

Metric = Callable[[Array, Array, Array], float]
"""A function of the targets, the predictions and the weights."""


@dataclass(frozen=True)
class Predicted:
    """Targets of shape (targets, rows), and values or probabilities of shape (rows, columns)."""

    y: Array
    values: Array
    weight: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    """A key for each row, if the task's metrics are by group."""

    @property
    def weights(self) -> Array:
        return np.ones(len(self.values)) if self.weight is None else self.weight


@record("score", "metric target model constant")
@dataclass(frozen=True)
class Score:
    """One metric of the model and of the baseline. `target` is a position, if there are several."""

    metric: str
    target: int | None
    model: float
    constant: float

    def __post_init__(self) -> None:
        kinds = type(self.metric), type(self.model), type(self.constant)
        if kinds != (str, float, float) or not isinstance(self.target, int | None):
            raise ValueError("a score is not valid")

    def label(self, target_names: Sequence[str]) -> str:
        if self.target is None:
            return self.metric
        name = target_names[self.target] if len(target_names) else f"target {self.target}"
        return f"{self.metric} of {name}"


def score_each_target(
    rows: Predicted, scores: Callable[[int, Array], dict[str, tuple[float, float]]]
) -> list[Score]:
    """Collect `scores(target, its columns of the values)`: each metric of the model and of a constant."""
    if len(rows.y) == 1:
        return [Score(name, None, *pair) for name, pair in scores(0, rows.values).items()]
    return [
        Score(name, target, *pair)
        for target in range(len(rows.y))
        for name, pair in scores(target, rows.values[:, [target]]).items()
    ]


def _compare(
    metrics: dict[str, Metric], y: Array, values: Array, baseline: Array, weight: Array
) -> dict[str, tuple[float, float]]:
    baseline = np.broadcast_to(baseline, values.shape)
    with np.errstate(over="ignore", invalid="ignore"):  # the squares of vast targets are infinite
        return {
            name: (float(metric(y, values, weight)), float(metric(y, baseline, weight)))
            for name, metric in metrics.items()
        }


def quantile_scores(
    levels: Sequence[float], y: Array, values: Array, weight: Array
) -> dict[str, tuple[float, float]]:
    """Score predicted quantiles, each beside the best constant."""
    constants = np.quantile(y, levels, weights=weight, method="inverted_cdf")
    scores: dict[str, tuple[float, float]] = {}
    for level, column, constant in zip(levels, values.T, constants, strict=True):
        metric: dict[str, Metric] = {f"Pinball loss at {level:g}": partial(_pinball, level)}
        scores |= _compare(metric, y, column, constant, weight)
    return scores


def mean_scores(
    power: float | None, y: Array, values: Array, weight: Array, offset: Array | None
) -> dict[str, tuple[float, float]]:
    """Score predicted means, each metric beside a constant's."""
    baseline = np.average(y, weights=weight)
    metrics: dict[str, Metric] = {}
    if power is not None:
        if offset is not None:  # under a log link, the baseline is one flat rate
            exposure = np.exp(offset - offset.max())
            baseline = baseline * exposure / np.average(exposure, weights=weight)
        in_range = (y > 0 if power == 2 else y >= 0).all()
        if in_range and _all_positive(values) and _all_positive(baseline):
            name = {1.0: "Poisson", 2.0: "Gamma"}.get(power, "Tweedie")
            metrics[f"{name} deviance"] = partial(_deviance, power)
    metrics |= {"RMSE": _rmse, "MAE": _mae}
    if len(y) > 1:
        metrics["R2"] = _r2
    return _compare(metrics, y, values, baseline, weight)


def class_scores(
    y: Array, shares: Array, weight: Array, chosen: Array | None = None
) -> dict[str, tuple[float, float]]:
    """Score predicted probabilities, each metric beside that of the classes' shares.

    `chosen` is the number of each row's predicted class, if a threshold decides between two.
    """
    if shares.shape[1] == 1:
        shares = np.column_stack([1 - shares, shares])
    totals = np.bincount(y, weight, shares.shape[1])
    scores = _compare(
        {"Log loss": _log_loss, "Accuracy": _accuracy}, y, shares, totals / totals.sum(), weight
    )
    if len(totals) == np.count_nonzero(totals) == 2:
        scores["ROC AUC"] = _roc_auc(y, shares[:, 1], weight), 0.5
    if chosen is not None:
        scores["Accuracy"] = float(np.average(chosen == y, weights=weight)), scores["Accuracy"][1]
        always = _detection(y, np.ones_like(y), weight)  # the best constant for these
        scores |= {name: (value, always[name]) for name, value in _detection(y, chosen, weight).items()}
    return scores


def _detection(y: Array, chosen: Array, weight: Array) -> dict[str, float]:
    """How well the second class is found. A share of no rows is 0, as in scikit-learn."""
    found = (weight * y * chosen).sum()
    flagged = (weight * chosen).sum()
    present = (weight * y).sum()
    wholes = {"Precision": flagged, "Recall": present, "F1": (flagged + present) / 2}
    return {name: float(found / whole) if whole else 0.0 for name, whole in wholes.items()}


def _all_positive(values: Array) -> bool:
    return bool(np.all(np.isfinite(values) & (values > 0)))


def _pinball(level: float, y: Array, values: Array, weight: Array) -> float:
    return np.average((y - values) * (level - (y < values)), weights=weight)


def _deviance(power: float, y: Array, values: Array, weight: Array) -> float:
    from sklearn.metrics import mean_tweedie_deviance

    return mean_tweedie_deviance(y, values, sample_weight=weight, power=power)


def _rmse(y: Array, values: Array, weight: Array) -> float:
    return np.sqrt(np.average(np.square(y - values), weights=weight))


def _mae(y: Array, values: Array, weight: Array) -> float:
    return np.average(np.abs(y - values), weights=weight)


def _r2(y: Array, values: Array, weight: Array) -> float:
    """For a constant target it is 1 if the predictions are exact and 0 if not, as in scikit-learn."""
    left = np.average(np.square(y - values), weights=weight)
    total = np.average(np.square(y - np.average(y, weights=weight)), weights=weight)
    return 1 - left / total if total else float(left == 0)


def _log_loss(y: Array, shares: Array, weight: Array) -> float:
    given = shares[np.arange(len(y)), y].clip(np.finfo(np.float64).eps)
    return np.average(np.log(1 / given), weights=weight)


def _accuracy(y: Array, shares: Array, weight: Array) -> float:
    return np.average(shares.argmax(axis=1) == y, weights=weight)


def _roc_auc(y: Array, chances: Array, weight: Array) -> float:
    """The chance that a positive row outranks a negative one. A tie counts as half."""
    ranks = np.unique(chances, return_inverse=True)[1]
    positive = np.bincount(ranks, weight * y)
    negative = np.bincount(ranks, weight * (1 - y))
    outranked = np.cumsum(negative) - negative / 2
    return float((positive * outranked).sum() / (positive.sum() * negative.sum()))
