"""Drawing one term of an additive model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stagewise.explain.terms import AdditiveTerm
from stagewise.learners.additive.terms import Axis, Surface
from stagewise.runtime.arrays import Array
from stagewise.runtime.text import shortened

_MOST_LEVELS = 20  # as many names as fit along an axis
_MOST_TICKS = 7  # as many numbers as fit along an axis
_DATA = "0.85"
_HISTOGRAM_HEIGHT = 0.22  # as a share of the plot's


def draw_term(term: AdditiveTerm, ax: Any, output: int = 0, coverage: float = 0.95) -> None:
    """Draw one output's effect: a curve or levels with bands over the data's histogram, or a pair's cells."""
    if isinstance(term.function, Surface):
        _draw_pair(term, term.function, ax, output)
        return
    ax.axhline(0, color="0.6", linewidth=0.6)
    if term.levels[0] is None:
        _draw_curve(term, ax, output, coverage)
    else:
        _draw_levels(term, ax, output, coverage)
    low, high = ax.get_ylim()
    ax.set_ylim(low - _HISTOGRAM_HEIGHT * (high - low), high)


def _bands(term: AdditiveTerm, x: Any, output: int, coverage: float) -> tuple[Array, ...]:
    x, *bands = term.curve(x, coverage)
    return x, *(band.reshape(len(x), -1)[:, output] for band in bands)


def _draw_bars(ax: Any, lefts: Array, widths: Array | float, heights: Array) -> None:
    scaled = 0.9 * _HISTOGRAM_HEIGHT / (1 + _HISTOGRAM_HEIGHT) * heights / (heights.max() or 1)
    for left, width, height in zip(lefts, np.broadcast_to(widths, len(lefts)), scaled, strict=True):
        ax.axvspan(left, left + width, 0, height, facecolor=_DATA, edgecolor="white", linewidth=0.3, zorder=0)


def _draw_points(
    ax: Any, x: Array, effect: Array, lower: Array, color: str, label: str | None = None
) -> None:
    ax.errorbar(x, effect, effect - lower, fmt="o", color=color, markersize=4, label=label)


def _draw_curve(term: AdditiveTerm, ax: Any, output: int, coverage: float) -> None:
    x, effect, lower, upper = _bands(term, None, output, coverage)
    ax.fill_between(x, lower, upper, color="C0", alpha=0.25, linewidth=0)
    ax.plot(x, effect, color="C0")
    edges = term.summary.edges
    _draw_bars(ax, edges[:-1], np.diff(edges), term.summary.counts[:-1] / np.diff(edges))
    if term.summary.counts[-1]:
        _, effect, lower, _ = _bands(term, [np.nan], output, coverage)
        _draw_points(ax, edges[-1:] + 0.05 * np.ptp(edges), effect, lower, "C1", "missing")
        ax.legend(loc="best")


def _level_counts(term: AdditiveTerm, count: int) -> Array:
    """Return the rows at each of the first `count` levels, the last of which may be a missing value."""
    summary = term.summary
    if not len(summary.edges):
        return summary.counts[:count]
    # Ordered levels are counted as a number is, so a bar may span several.
    codes = np.arange(len(term.levels[0] or ()))
    bars = np.searchsorted(summary.edges[1:-1], codes, side="right")
    return np.append(summary.counts[bars] / np.bincount(bars)[bars], summary.counts[-1])[:count]


def _label(level: object) -> str:
    return "missing" if level is None else shortened(str(level), 14)


def _draw_levels(term: AdditiveTerm, ax: Any, output: int, coverage: float) -> None:
    levels, effect, lower, _ = _bands(term, None, output, coverage)
    counts = _level_counts(term, len(levels))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    places = np.arange(len(shown))
    _draw_points(ax, places, effect[shown], lower[shown], "C0")
    _draw_bars(ax, places - 0.4, 0.8, counts[shown])
    _name_ticks(ax.xaxis, places, [_label(level) for level in levels[shown]])
    if len(shown) < len(levels):
        ax.set_title(f"The {len(shown)} commonest of {len(levels):,} levels", loc="right", fontsize="small")


def _name_ticks(axis: Any, places: Array, labels: Sequence[str]) -> None:
    crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels), default=0) > 40
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(places, labels, parse_math=False, **slanted)


def _mark_cells(ruler: Any, axis: Axis, levels: tuple[object, ...] | None) -> None:
    """Name a side's levels at their cells, or some edges between its cells."""
    if levels is None:
        assert axis.edges is not None
        shown = np.arange(len(axis.edges))[:: len(axis.edges) // _MOST_TICKS + 1]
        _name_ticks(ruler, shown + 1.0, [f"{edge:.3g}" for edge in axis.edges[shown]])
        return
    cells, firsts = np.unique(axis(np.arange(len(levels))), return_index=True)
    names = {cell: _label(levels[first]) for cell, first in zip(cells.tolist(), firsts, strict=True)}
    names[axis.size - 1] = "other"
    _name_ticks(ruler, np.array(list(names)) + 0.5, list(names.values()))


def _draw_pair(term: AdditiveTerm, surface: Surface, ax: Any, output: int) -> None:
    # Cells hold about as many rows each, so they are drawn alike. A number's missing values are left out.
    values = surface.values[output, : surface.first.ordered or None, : surface.second.ordered or None]
    reach = np.abs(values).max() or 1.0
    _mark_cells(ax.xaxis, surface.first, term.levels[0])
    _mark_cells(ax.yaxis, surface.second, term.levels[1])
    mesh = ax.pcolormesh(values.T, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
    ax.set(xlim=(0, values.shape[0]), ylim=(0, values.shape[1]))
    ax.figure.colorbar(mesh, ax=ax)
