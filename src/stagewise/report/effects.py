"""Partial dependence: how the mean prediction moves when one feature is set to each of some values."""

from typing import Any, NamedTuple

import numpy as np

from stagewise.report.rows import Table, from_raw
from stagewise.runtime.arrays import Array
from stagewise.tables.columns import Column

_FEATURES, _POINTS, _LEVELS = 6, 24, 12
_ROWS, _CELLS = 200, 2**23


class Effect(NamedTuple):
    """`means` has a row for each value of `grid`, and a column for each column of the predictions."""

    name: str
    column: Column
    grid: Array
    means: Array


def strongest_effects(model: Any, table: Table) -> list[Effect]:
    schema, importances = model.schema_, model.feature_importances_
    rows = table.sample(int(np.clip(_CELLS // (_POINTS * table.X.shape[1]), 10, _ROWS)))
    sample = table.X[rows] if isinstance(table.X, np.ndarray) else table.X[rows].toarray()
    wider, effects = table.sample(20_000), []
    for position in np.argsort(-importances, kind="stable")[: min(_FEATURES, np.count_nonzero(importances))]:
        feature, column = _strongest_feature(model, position), schema.columns[position]
        name = column.feature_names[feature - schema.first_features[position]]
        column = column if name == column.name else Column(name, "number")
        if len(grid := _grid(table.feature(feature, wider), column)) > 1:
            effects.append(Effect(name, column, grid, _means(model, table, rows, sample, feature, grid)))
    return effects


def _strongest_feature(model: Any, position: int) -> int:
    """A date has several: its instant and its calendar parts."""
    features = np.flatnonzero(model.schema_.sources == position)
    return int(features[model.model_.forest.importances()[features].argmax()])


def _grid(x: Array, column: Column) -> Array:
    """The commonest levels, with NaN if that is common; or quantiles and even steps between the tails."""
    if column.kind in ("category", "boolean"):
        values, counts = np.unique(x, return_counts=True)
        return np.sort(values[np.argsort(-counts, kind="stable")[:_LEVELS]])
    values = np.unique(x := x[np.abs(x) < 1e300])
    if len(values) <= _POINTS:
        return values
    quantiles = np.quantile(x, np.linspace(0.01, 0.99, 2 * _POINTS // 3), method="nearest")
    if quantiles[0] == quantiles[-1]:
        quantiles[[0, -1]] = values[[0, -1]]
    steps = np.linspace(quantiles[0], quantiles[-1], _POINTS // 3)
    return np.union1d(quantiles, values.take(np.searchsorted(values, steps), mode="clip"))


def _means(model: Any, table: Table, rows: Array, sample: Array, feature: int, grid: Array) -> Array:
    varied = np.tile(sample.astype(np.float64), (len(grid), 1))
    varied[:, feature] = np.repeat(grid, len(rows))
    offset = None if table.offset is None else table.offset[np.tile(rows, len(grid))]
    predicted = from_raw(model, model._raw(varied, offset)).reshape(len(grid), len(rows), -1)
    return np.average(predicted, axis=1, weights=None if table.weight is None else table.weight[rows])
