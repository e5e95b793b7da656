"""The report's pictures, as SVG files in data addresses. Their labels stay text, which the browser draws."""

import base64
import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stagewise.estimators.base import TableEstimator
from stagewise.report import plots
from stagewise.report.effects import Effect
from stagewise.report.plots import Axes
from stagewise.runtime.arrays import Array
from stagewise.runtime.extras import require
from stagewise.runtime.text import shortened
from stagewise.tables.values import spell
from stagewise.tasks.decisions import AlertCurve
from stagewise.tasks.prediction_bins import PredictionBins

COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b")
"""Matplotlib's first, for the page's own legends."""
MOST_LINES = len(COLORS)
_CALIBRATION_BINS = 10  # deciles, as is usual
_ROWS_PER_POINT = 40  # a share of fewer is mostly noise
_REGRESSION_BINS = 20  # as many error bars as stay apart in a small picture
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "stagewise",  # the same report twice is the same file
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.edgecolor": "none",
}
_DRAWING = threading.Lock()  # Matplotlib's settings are global


class Picture(NamedTuple):
    address: str
    caption: str


def picture(caption: str, draw: Callable[[Axes], Any], width: float = 4.8, height: float = 3.4) -> Picture:
    """Draw in our own style, whatever the user's settings, and without pyplot's windows."""
    figures = require("matplotlib.figure", "report")
    style = require("matplotlib.style", "report")
    file = io.BytesIO()
    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = figures.Figure((width, height), dpi=150)
        figure.subplots_adjust(0.85 / width, 0.45 / height, 1 - 0.25 / width, 1 - 0.3 / height)
        draw(figure.add_subplot())
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}", caption)


def label(value: Any, most: int = 32) -> str:
    """Short text that XML can hold: a control character is spelled out."""
    text = shortened(spell(value), most)
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], text)


def _make_room(ax: Axes) -> None:
    """For names along an axis. The other pictures keep fixed margins, which take a third less time."""
    ax.figure.tight_layout()
    ax.figure.set_layout_engine(None)  # or saving would draw it twice


def criterion(model: TableEstimator) -> str:
    """What the fit stopped on. Lower is better, so a score has its sign changed."""
    if model.scoring in (None, "loss"):
        return "loss"
    return f"−{model.scoring}".replace("−neg_", "") if isinstance(model.scoring, str) else "−score"


def learning_curves(model: TableEstimator, ax: Axes) -> None:
    """Draw each member's held-out criterion by round, and mark where it stopped."""
    rounds = {member.name: member.rounds for member in model.members_}
    marks = []
    curves = {name: curve for name, curve in model.history_.items() if len(curve)}
    for name, curve in curves.items():
        # After a warm start the curve covers the last fit only, and the member counts all rounds.
        stop = rounds[name] if 0 < rounds.get(name, 0) <= len(curve) else int(curve.argmin()) + 1
        marks += ax.plot(np.arange(1, len(curve) + 1), curve, marker="o", markevery=[stop - 1])
        ax.axvline(stop, color=marks[-1].get_color(), linestyle=":", linewidth=1)
        marks[-1].set_label(f"{name}: round {stop:,}")
    values = np.concatenate(list(curves.values()))
    low = values.min()
    high = max(np.quantile(values, 0.9), *(curve.min() for curve in curves.values()))
    if (
        len(values) > 50 and 0 < 2 * (high - low) < values.max() - low
    ):  # the first rounds would flatten the rest
        ax.set_ylim(low - 0.1 * (high - low), low + 2 * (high - low))
    ax.set(xlabel="round", ylabel=f"held-out {criterion(model)}")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(loc="upper right")


def truth(bins: PredictionBins, ax: Axes) -> None:
    """The mean truth against the mean prediction."""
    bins = bins.merged(_REGRESSION_BINS)
    _means_with_spread(bins, bins.actual, ax)
    ends = bins.predicted[[0, -1]]
    ax.plot(ends, ends, color="0.5", linestyle="--", linewidth=1)
    ax.set_ylabel("truth")


def residuals(bins: PredictionBins, ax: Axes) -> None:
    """The mean residual against the mean prediction."""
    bins = bins.merged(_REGRESSION_BINS)
    _means_with_spread(bins, bins.actual - bins.predicted, ax)
    ax.axhline(0, color="0.5", linestyle="--", linewidth=1)
    ax.set_ylabel("truth − prediction")


def _means_with_spread(bins: PredictionBins, means: Array, ax: Axes) -> None:
    ax.errorbar(bins.predicted, means, bins.spread, fmt="o", markersize=4, elinewidth=1)
    ax.set_xlabel("prediction")
    ax.locator_params(nbins=5)


def importances(model: TableEstimator, ax: Axes) -> None:
    """Draw a bar for each of the most important columns."""
    shown = np.argsort(-model.feature_importances_, kind="stable")[:20]
    names = [label(model.schema_.columns[position].name) for position in shown]
    plots.importances(model.feature_importances_[shown], names=names, ax=ax)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set_xlim(left=0)
    _make_room(ax)


def calibration(lines: list[PredictionBins], ax: Axes) -> None:
    """The observed share against the predicted probability, for each class."""
    top = 0.0
    for bins in lines:
        rows = bins.rows.sum()
        mass = bins.weight
        if len(lines) > 1:  # most rows have a chance near zero, so points hold equal sums of chances
            rows = (bins.rows * bins.actual).sum()
            mass = bins.weight * bins.predicted
        points = bins.merged(int(np.clip(rows // _ROWS_PER_POINT, 3, _CALIBRATION_BINS)), mass)
        ax.plot(points.predicted, points.actual, marker="o", markersize=4)
        top = max(top, points.predicted.max(), points.actual.max())
    ax.plot([0, top], [0, top], color="0.5", linestyle="--", linewidth=1)
    ax.set(xlabel="predicted probability", ylabel="observed share")


def precision_recall(curves: list[AlertCurve], ax: Axes) -> None:
    """A line for each class, over its share of the rows."""
    lines = []
    for curve in curves:
        lines += ax.plot(curve.recall, curve.precision, marker=".", markersize=3)
        ax.axhline(curve.share, color=lines[-1].get_color(), linestyle="--", linewidth=1)
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1))
    ax.set_ylim(bottom=0)
    ax.legend(lines, [label(curve.name) for curve in curves], loc="upper right")


def effect(found: Effect, measure: str, ends: Array, ax: Axes) -> None:
    """A line for each column of `found.means`, on an axis that reaches both `ends`."""
    ax.set_title(label(found.name), fontsize=10, y=1)
    if found.column.kind in ("category", "boolean"):
        _effect_of_levels(found, ax)
        ax.update_datalim(np.column_stack([ends, ends]), updatey=False)
        ax.set_xlabel(label(measure))
        _make_room(ax)
    else:
        _effect_of_numbers(found, ax)
        ax.update_datalim(np.column_stack([ends, ends]), updatex=False)
        ax.set_ylabel(label(measure))


def _effect_of_levels(found: Effect, ax: Axes) -> None:
    levels = found.column.levels or ("false", "true")
    places = np.arange(len(found.grid))
    ax.plot(found.means, places, "o", markersize=5)
    ax.set_yticks(places, ["(missing)" if np.isnan(x) else label(levels[int(x)], 20) for x in found.grid])
    ax.set_ylim(len(places) - 0.5, -0.5)
    ax.locator_params("x", nbins=3)
    ax.grid(axis="y", color="0.92")


def _effect_of_numbers(found: Effect, ax: Axes) -> None:
    kind = found.column.kind
    grid = found.grid
    dated = kind == "datetime" and -5e10 < grid[0] and grid[-1] < 2e11  # within Matplotlib's calendar
    ax.plot((grid * 1e3).astype("M8[ms]") if dated else grid, found.means, marker=".", markersize=4)
    ax.locator_params("y" if dated else "both", nbins=4)
    if dated:
        dates = require("matplotlib.dates", "report")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif kind == "duration":
        ax.set_xlabel("seconds")
