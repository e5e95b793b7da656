"""An additive model as a table in which a person, or a pricing system, can look a row up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from stagewise.explain.terms import AdditiveTerm
from stagewise.io.writing import write_table
from stagewise.learners.additive.terms import Axis, Curve, Surface
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_TOLERANCE = 0.05  # of the terms' combined size. It bounds a sum of errors that mostly cancel.
_MOST_BANDS = 1_000_000  # about as many rows as a sheet has
_ROUNDING = 0.02  # an edge may move by this share of the bands beside it, to have fewer digits


@dataclass(frozen=True, eq=False)
class RatingTable:
    """A base, and an entry for each band, level or cell of each term."""

    table: pa.Table
    unit: str
    """"factor" if a row's entries multiply to its prediction, or "points" if they add up to its score."""
    tolerance: float
    """The most by which the table can differ from the model, on the link scale."""

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table as a dataframe."""
        return self.table.to_pandas()

    def write(self, path: StrPath | None) -> None:
        """Write CSV, Excel or Parquet, as the name's ending says. With None, print CSV."""
        write_table(path, self.table)


class _Entry(NamedTuple):
    """Which values of one column a line of the table is for."""

    kind: str
    level: str | None = None
    lower: float | None = None
    upper: float | None = None


class _Lines(NamedTuple):
    """One term's part of the table."""

    entries: list[tuple[_Entry, ...]]
    points: Array  # (outputs, entries)
    error: float = 0.0


_SIDE_TYPES = {"kind": pa.string(), "level": pa.string(), "lower": pa.float64(), "upper": pa.float64()}


def rating_table(
    terms: Sequence[AdditiveTerm],
    base: Array,
    multiplies: bool,
    outputs: Sequence[str],
    tolerance: float | None,
) -> RatingTable:
    """Tabulate a model, with bands so narrow that their errors add up to `tolerance` at most.

    A model that `multiplies` gets factors, and any other gets points.
    """
    if tolerance is None:
        tolerance = _DEFAULT_TOLERANCE * math.hypot(*(term.size for term in terms))
    elif not 0 < tolerance < math.inf:
        raise ValueError(f"tolerance must be a positive number, not {tolerance!r}.")
    # Sharing the tolerance by the root of each curve's variation gives the fewest bands.
    shares = np.sqrt([_variation(term)[-1] for term in terms])
    parts = [_Lines([(_Entry("base"),)], base[:, None])]
    for term, share in zip(terms, shares, strict=True):
        parts.append(_band_lines(term, tolerance * share / shares.sum()) if share else _exact_lines(term))

    counts = [len(part.entries) for part in parts]
    entries = [entry for part in parts for entry in part.entries]
    columns = {
        "term": pa.array(np.repeat(np.array(["(base)", *(term.name for term in terms)], object), counts))
    }
    for side in range(max(map(len, entries))):
        suffix = "_2" if side else ""
        names = [None, *(term.columns[side] if side < len(term.columns) else None for term in terms)]
        columns[f"column{suffix}"] = pa.array(np.repeat(np.array(names, object), counts), pa.string())
        for name, kind in _SIDE_TYPES.items():
            cells = [getattr(entry[side], name) if side < len(entry) else None for entry in entries]
            columns[f"{name}{suffix}"] = pa.array(cells, kind)
    unit = "factor" if multiplies else "points"
    for output, points in zip(outputs, np.hstack([part.points for part in parts]), strict=True):
        name = unit if len(outputs) == 1 else f"{unit}_{output}"
        columns[name] = pa.array(np.exp(points) if multiplies else points)
    return RatingTable(pa.table(columns), unit, float(sum(part.error for part in parts)))


def _variation(term: AdditiveTerm) -> Array:
    """Return how far a quantity's curve has risen and fallen by each knot, or zero for any other term."""
    if not isinstance(term.function, Curve) or term.levels[0] is not None:
        return np.zeros(1)
    return np.append(0, np.abs(np.diff(term.function.values[:, :-1])).max(axis=0).cumsum())


def _bands(edges: Array) -> list[_Entry]:
    bounds = [None, *edges.tolist(), None]
    bands = [_Entry("band", None, bounds[k], bounds[k + 1]) for k in range(len(edges) + 1)]
    return [*bands, _Entry("missing")]


def _band_lines(term: AdditiveTerm, tolerance: float) -> _Lines:
    curve = term.function
    assert isinstance(curve, Curve)
    variation = _variation(term)
    count = math.ceil(variation[-1] / (2 * tolerance) * (1 + 4 * _ROUNDING))
    if count > _MOST_BANDS:
        raise ValueError(f"{term.name!r} would need {count:,} bands. Choose a larger tolerance.")
    exact = np.interp(np.linspace(0, variation[-1], count + 1), variation, curve.knots)
    if term.summary.whole:
        edges = np.unique(np.ceil(exact[1:-1]))
        return _lines_between(
            curve, edges, edges - 1, np.union1d(np.floor(curve.knots), np.ceil(curve.knots))
        )
    widths = np.diff(exact)
    digits = -np.floor(np.log10(2 * _ROUNDING * np.minimum(widths[1:], widths[:-1]) + 1e-300))
    edges = np.unique([round(edge, int(n)) for edge, n in zip(exact[1:-1].tolist(), digits, strict=True)])
    lines = _lines_between(curve, edges, edges, curve.knots)
    if lines.error > tolerance:  # an edge on a steep stretch needs all its digits
        edges = np.unique(exact[1:-1])
        return _lines_between(curve, edges, edges, curve.knots)
    return lines


def _lines_between(curve: Curve, edges: Array, tops: Array, corners: Array) -> _Lines:
    """Give each band the middle of the curve's range on it. `tops` are the last values under the `edges`."""
    numbers = np.arange(len(edges))
    bands = np.concatenate([numbers + 1, numbers, np.searchsorted(edges, corners, side="right")])
    effects = curve(np.concatenate([edges, tops, corners]))[:, np.argsort(bands)]
    starts = np.searchsorted(np.sort(bands), np.arange(len(edges) + 1))
    low = np.minimum.reduceat(effects, starts, axis=1)
    high = np.maximum.reduceat(effects, starts, axis=1)
    points = np.hstack([(low + high) / 2, curve.values[:, -1:]])
    return _Lines([(entry,) for entry in _bands(edges)], points, float((high - low).max() / 2))


def _side(levels: tuple[object, ...] | None, axis: Axis | None) -> tuple[list[_Entry], Array]:
    """Return the entries of a column on which an effect is constant, and a value that lies in each."""
    if levels is None:
        edges = np.empty(0) if axis is None or axis.edges is None else axis.edges
        return _bands(edges), np.concatenate([[-np.inf], edges, [np.nan]])
    codes = np.arange(len(levels))
    if axis is not None and axis.level_cells is not None:
        codes = codes[axis(codes) != axis.level_cells[-1]]
    entries = [_Entry("level", str(levels[code])) for code in codes]
    return [*entries, _Entry("other")], np.append(codes, np.nan)


def _exact_lines(term: AdditiveTerm) -> _Lines:
    function = term.function
    if not isinstance(function, Surface):
        entries, values = _side(term.levels[0], None)
        return _Lines([(entry,) for entry in entries], function(values))
    first, first_values = _side(term.levels[0], function.first)
    second, second_values = _side(term.levels[1], function.second)
    points = function(np.repeat(first_values, len(second)), np.tile(second_values, len(first)))
    return _Lines(list(product(first, second)), points)
