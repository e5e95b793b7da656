"""Plots. Each draws on `ax`, or on a new figure, and returns the Matplotlib axes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stagewise.explain.terms import AdditiveTerm
from stagewise.report.term_plots import draw_term
from stagewise.report.tree_picture import plot_tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.extras import require
from stagewise.tables.schema import as_vector

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from stagewise.estimators.density import BoostedDensity
    from stagewise.estimators.kernel import KernelBoostRegressor

Axes = Any
Metric = Callable[[Any, Any], float]

_DATA = "0.55"
_FIT = "C0"
_MARK = "C3"
_MOST_DOTS = 20_000  # more only overlap, and draw slowly
_GRID = 1000  # points on a curve: about one a pixel

__all__ = [
    "cdf",
    "denoised",
    "density",
    "importances",
    "learning_curves",
    "learning_rates",
    "plot_tree",
    "prediction",
    "residuals",
    "smooth",
    "term",
]


def _axes(ax: Axes, x_label: str, y_label: str) -> Axes:
    if ax is None:
        ax = require("matplotlib.pyplot", "report").subplots(layout="constrained")[1]
    # Column names are text: a dollar sign must not start a formula.
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _legend(ax: Axes, place: str = "best") -> Axes:
    ax.legend(loc=place, framealpha=0.8, edgecolor="none")
    return ax


def _dots(ax: Axes, x: Array, y: Array, color: str, label: str | None = None) -> None:
    """A scatter plot, of a fixed random sample if the points are too many to tell apart."""
    if len(x) != len(y):
        raise ValueError(f"The two columns have different lengths: {len(x):,} and {len(y):,}.")
    if len(x) > _MOST_DOTS:
        kept = np.random.default_rng(0).choice(len(x), _MOST_DOTS, replace=False)
        x = x[kept]
        y = y[kept]
        label = label and f"{label} (a sample of {_MOST_DOTS:,})"
    size = float(np.clip(6000 / max(len(x), 1), 2, 16))
    ax.scatter(x, y, size, color, alpha=0.6, linewidths=0, label=label, rasterized=len(x) > 2000)


def _flat(values: Any) -> Array:
    return as_vector(values).reshape(-1)


def _metric(model: "BaseEstimator", metric: Metric | None) -> tuple[Metric, str]:
    from sklearn.base import is_classifier
    from sklearn.metrics import accuracy_score, r2_score

    if metric is not None:
        return metric, getattr(metric, "__name__", "score").replace("_", " ")
    return (accuracy_score, "accuracy") if is_classifier(model) else (r2_score, "R²")


def _staged(model: "BaseEstimator", X: Any, y: Any, metric: Metric) -> Array:
    from sklearn import config_context

    if not hasattr(model, "staged_predict"):
        raise TypeError(f"{type(model).__name__} has no staged_predict, so it has no curve over rounds.")
    y = as_vector(y)
    with config_context(skip_parameter_validation=True):
        return np.array([metric(y, stage) for stage in model.staged_predict(X)])


def learning_curves(
    model: "BaseEstimator",
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    metric: Metric | None = None,
    greater_is_better: bool | None = None,
    ax: Axes = None,
) -> Axes:
    """Train and test scores of a fitted model after each round, with the best test round marked.

    `metric(y, prediction)` defaults to R² or accuracy.
    """
    metric, name = _metric(model, metric)
    train = _staged(model, X_train, y_train, metric)
    test = _staged(model, X_test, y_test, metric)
    best = _best(test, metric, y_test, model.predict(X_test), greater_is_better)
    ax = _axes(ax, "rounds", name)
    rounds = np.arange(1, len(test) + 1)
    ax.plot(rounds, train, color=_FIT, label="train")
    ax.plot(rounds, test, color="C1", label="test")
    ax.axvline(best + 1, color=_MARK, linestyle=":", label=f"best test round ({best + 1})")
    return _legend(ax)


def _best(scores: Array, metric: Metric, y: Any, predicted: Any, greater_is_better: bool | None) -> int:
    """Unless told which way is better, see which way the metric moves for a perfect prediction."""
    if not len(scores):
        raise ValueError("The model has no rounds to plot.")
    if greater_is_better is None:
        y = as_vector(y)
        greater_is_better = metric(y, y) >= max(metric(y, predicted), scores[0])
    return int(np.nanargmax(scores if greater_is_better else -scores))


def learning_rates(
    model: "BaseEstimator",
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    settings: Sequence[tuple[float, int]] = ((0.5, 50), (0.1, 200), (0.05, 400), (0.01, 1000)),
    metric: Metric | None = None,
    greater_is_better: bool | None = None,
    ax: Axes = None,
) -> Axes:
    """Fit a copy of `model` for each pair of learning rate and rounds, and draw its test score by round."""
    from sklearn.base import clone

    metric, name = _metric(model, metric)
    ax = _axes(ax, "rounds", f"test {name}")
    for rate, rounds in settings:
        fitted = clone(model).set_params(learning_rate=rate, n_estimators=rounds).fit(X_train, y_train)
        scores = _staged(fitted, X_test, y_test, metric)
        best = _best(scores, metric, y_test, fitted.predict(X_test), greater_is_better)
        label = f"rate {rate:g}: {scores[best]:.3g} at round {best + 1}"
        ax.plot(np.arange(1, len(scores) + 1), scores, marker="o", markevery=[best], label=label)
    ax.set_xscale("log")
    return _legend(ax)


def prediction(y: Any, predicted: Any, *, ax: Axes = None) -> Axes:
    """Predictions against the truth, with the diagonal on which they would be perfect."""
    y = _flat(y)
    predicted = _flat(predicted)
    ax = _axes(ax, "truth", "prediction")
    _dots(ax, y, predicted, _FIT)
    ends = min(np.nanmin(y), np.nanmin(predicted)), max(np.nanmax(y), np.nanmax(predicted))
    ax.plot(ends, ends, color=_MARK, linestyle="--", linewidth=1, label="perfect")
    return _legend(ax, "upper left")


def residuals(y: Any, predicted: Any, *, ax: Axes = None) -> Axes:
    """The truth less the prediction, against the prediction."""
    y = _flat(y)
    predicted = _flat(predicted)
    if len(y) != len(predicted):
        raise ValueError(f"y has {len(y):,} values, but there are {len(predicted):,} predictions.")
    ax = _axes(ax, "prediction", "truth − prediction")
    _dots(ax, predicted, y - predicted, _FIT)
    ax.axhline(0, color=_MARK, linestyle="--", linewidth=1)
    return ax


def smooth(model: "KernelBoostRegressor", X: Any, y: Any, *, coverage: float = 0.95, ax: Axes = None) -> Axes:
    """A `KernelBoostRegressor` of one feature over the data X and y, with its confidence band."""
    if model.n_features_in_ != 1:
        raise ValueError(f"A smooth can be drawn for one feature, and this model has {model.n_features_in_}.")
    x = _flat(X)
    if x.dtype.kind not in "biufMm":
        raise ValueError("A smooth can be drawn over numbers or times, not over categories.")
    ordered = np.sort(x)
    count = int(max(_GRID, 4 * model.df_))
    even = ordered[0] + (ordered[-1] - ordered[0]) * np.linspace(0, 1, count)
    grid = np.unique(np.r_[even, ordered[:: 1 + len(x) // count]])[:, None]
    ax = _axes(ax, getattr(model, "feature_names_in_", ["x"])[0], str(getattr(y, "name", None) or "y"))
    _dots(ax, x, _flat(y), _DATA, "data")
    low, high = model.confidence_band(grid, coverage).T
    ax.fill_between(grid[:, 0], low, high, color=_FIT, alpha=0.25, lw=0, label=f"{100 * coverage:g}% band")
    ax.plot(grid[:, 0], model.predict(grid), color=_FIT, linewidth=1.3, label=f"smooth, {model.df_:.1f} df")
    return _legend(ax)


def _support(model: "BoostedDensity", x: Array | None) -> Array:
    """Where nearly all the mass is: equispaced points, and quantiles that find narrow peaks."""
    low, high = model.ppf([0.002, 0.998]) if x is None else np.quantile(x, [0.001, 0.999])
    margin = 0.08 * (high - low) or 4 * model.bandwidth_
    quantiles = model.ppf(np.linspace(0.005, 0.995, _GRID // 2))
    inside = quantiles[(low < quantiles) & (quantiles < high)]
    return np.unique(np.r_[np.linspace(low - margin, high + margin, _GRID), inside])


def density(model: "BoostedDensity", x: Any = None, *, ax: Axes = None) -> Axes:
    """A `BoostedDensity`'s pdf, over a histogram of the sample x if that is given."""
    x = None if x is None else _flat(x)
    grid = _support(model, x)
    ax = _axes(ax, "x", "density")
    if x is not None:
        edges = _histogram_edges(x, grid[0], grid[-1])
        heights = np.histogram(x, edges)[0] / len(x) / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=_DATA, alpha=0.4, label="data")
    ax.plot(grid, model.pdf(grid), color=_FIT, label="boosted density")
    ax.set_ylim(bottom=0)
    return _legend(ax)


def _histogram_edges(x: Array, low: float, high: float) -> Array:
    """Each bin holds the same number of the values that rounded data can take."""
    width = (high - low) / np.clip(2 * np.sqrt(len(x)), 10, 100)
    distinct = np.unique(x)
    if 1 < len(distinct) < len(x) / 2:
        unit = float(np.median(np.diff(distinct)))
        width = unit * np.ceil(width / unit)
        middle = distinct[len(distinct) // 2] - unit / 2
        low = middle - width * np.ceil((middle - low) / width)
    return low + width * np.arange(np.ceil((high - low) / width) + 1)


def cdf(model: "BoostedDensity", x: Any = None, *, ax: Axes = None) -> Axes:
    """A `BoostedDensity`'s distribution function, over the empirical one of x if that is given."""
    x = None if x is None else np.sort(_flat(x))
    grid = _support(model, x)
    ax = _axes(ax, "x", "cumulative probability")
    if x is not None:
        steps = np.union1d(x[:: 1 + len(x) // _MOST_DOTS].clip(grid[0], grid[-1]), grid[[0, -1]])
        ax.step(steps, np.searchsorted(x, steps, "right") / len(x), where="post", color=_DATA, label="data")
    ax.plot(grid, model.cdf(grid), color=_FIT, label="boosted cdf")
    return _legend(ax, "lower right")


def denoised(signal: Any, clean: Any, *, x: Any = None, ax: Axes = None) -> Axes:
    """A signal under its denoised form; for an image, the two side by side."""
    signal, clean = (np.squeeze(np.asarray(as_vector(values), float)) for values in (signal, clean))
    if signal.shape != clean.shape:
        raise ValueError(f"The signal has shape {signal.shape}, but its denoised form has {clean.shape}.")
    if signal.ndim > 2 or (signal.ndim == 2 and signal.shape[1] > 4):
        ax = _axes(ax, "noisy | denoised", "")
        low = clean.min()
        high = clean.max()
        ax.imshow(np.clip((np.hstack([signal, clean]) - low) / (high - low or 1), 0, 1), cmap="gray")
        ax.set(xticks=[], yticks=[])
        return ax
    ax = _axes(ax, "sample" if x is None else "x", "value")
    x = np.arange(len(np.atleast_1d(signal))) if x is None else _flat(x)
    ax.plot(x, signal, color="0.7", linewidth=0.6)[0].set_label("signal")
    ax.plot(x, clean, linewidth=1)[0].set_label("denoised")
    return _legend(ax, "best" if signal.size <= _MOST_DOTS else "upper right")


def importances(
    model: "BaseEstimator | Array", *, names: Sequence[str] | None = None, top: int = 20, ax: Axes = None
) -> Axes:
    """The largest of a model's `feature_importances_`, or of an array of them, with the largest on top."""
    values = np.asarray(getattr(model, "feature_importances_", model), float)
    if names is None:
        names = getattr(model, "feature_names_in_", [f"x{position}" for position in range(len(values))])
    if len(names) != len(values):
        raise ValueError(f"There are {len(names)} names for {len(values)} importances.")
    shown = np.argsort(-values, kind="stable")[:top][::-1]
    labels = [text if len(text := str(list(names)[at])) <= 40 else text[:39] + "…" for at in shown]
    ax = _axes(ax, "importance", "")
    ax.barh(np.arange(len(shown)), values[shown], color=_FIT)
    ax.set_yticks(np.arange(len(shown)), labels, parse_math=False)
    return ax


def term(model: "BaseEstimator", name: str, output: int = 0, coverage: float = 0.95, ax: Axes = None) -> Axes:
    """One term of an additive model: its effect and band over a histogram of the data, or a pair's cells."""
    if not hasattr(model, "term"):
        raise TypeError(f"A {type(model).__name__} has no terms. Only an additive model has.")
    outputs = model.output_names_
    if output not in range(len(outputs)):
        raise ValueError(f"output must be a number from 0 to {len(outputs) - 1}, not {output!r}.")
    if name not in model.terms_:
        raise ValueError(f"The model has no term {name!r}. terms_ lists its terms.")
    return draw_labelled_term(model.term(name), outputs, output, coverage, ax)


def draw_labelled_term(one: AdditiveTerm, outputs: list[str], output: int, coverage: float, ax: Axes) -> Axes:
    """Draw a term's effect on one of the named `outputs`."""
    effect = "effect" if len(outputs) == 1 else f"effect on {outputs[output]}"
    ax = _axes(ax, *[*one.columns, effect][:2])
    draw_term(one, ax, output, coverage)
    return ax
