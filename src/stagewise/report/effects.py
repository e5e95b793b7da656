"""Partial dependence: how the mean prediction moves when one feature is set to each of some values."""

from typing import NamedTuple

import numpy as np

from stagewise.estimators.base import TableEstimator
from stagewise.report.rows import Table, predict_encoded
from stagewise.report.summaries import common_values, local_means
from stagewise.runtime.arrays import Array
from stagewise.tables.columns import Column

_FEATURES = 6  # as many pictures as a reader takes in at once
_POINTS = 24  # along a curve: enough for a picture a few inches wide
_LEVELS = 12  # as many names as fit along its axis
_ROWS = 200  # averaged at each point; every point uses the same rows, so their noise mostly cancels
_CELLS = 2**23  # the varied rows of a wide table stay within 64 MB


class Effect(NamedTuple):
    """`means` has a row for each value of `grid`, and a column for each column of the predictions."""

    name: str
    column: Column
    grid: Array
    means: Array


def strongest_effects(model: TableEstimator, table: Table) -> list[Effect]:
    """Compute the partial dependence on each of the most important columns."""
    schema = model.schema_
    importances = model.feature_importances_
    rows = table.sample(int(np.clip(_CELLS // (_POINTS * table.X.shape[1]), 10, _ROWS)))
    sample = table.X[rows] if isinstance(table.X, np.ndarray) else table.X[rows].toarray()
    wider = table.sample(20_000)
    effects = []
    for position in np.argsort(-importances, kind="stable")[: min(_FEATURES, np.count_nonzero(importances))]:
        feature = _strongest_feature(model, position)
        column = schema.columns[position]
        name = column.feature_names[feature - schema.first_features[position]]
        if column.text is not None and name != column.name:  # its words get a table instead
            continue
        column = column if name == column.name else Column(name, "number")
        if len(grid := _grid(table.feature(feature, wider), column)) > 1:
            effects.append(Effect(name, column, grid, _means(model, table, rows, sample, feature, grid)))
    return effects


def _strongest_feature(model: TableEstimator, position: int) -> int:
    """A date has several: its instant and its calendar parts."""
    features = np.flatnonzero(model.schema_.sources == position)
    gains = sum(group.forest.importances()[features] for group in model.model_.tree_groups())
    return int(features[np.argmax(gains)])


def _grid(x: Array, column: Column) -> Array:
    """Common levels or values; or means of neighbours, at quantiles and even steps between the tails."""
    if column.kind in ("category", "boolean"):
        return common_values(x, _LEVELS)
    ordered = np.sort(x[np.abs(x) < 1e300])
    if len(np.unique(ordered)) <= _POINTS and len(common := common_values(ordered, _POINTS)) > 1:
        return common
    if not len(ordered):
        return ordered
    last = len(ordered) - 1
    quantiles = (np.linspace(0.01, 0.99, 2 * _POINTS // 3) * last).round().astype(np.intp)
    if ordered[quantiles[0]] == ordered[quantiles[-1]]:
        quantiles[[0, -1]] = 0, last
    steps = np.linspace(ordered[quantiles[0]], ordered[quantiles[-1]], _POINTS // 3)
    return local_means(ordered, np.union1d(quantiles, np.searchsorted(ordered, steps)))


def _means(
    model: TableEstimator, table: Table, rows: Array, sample: Array, feature: int, grid: Array
) -> Array:
    varied = np.tile(sample.astype(np.float64), (len(grid), 1))
    varied[:, feature] = np.repeat(grid, len(rows))
    offset = None if table.offset is None else table.offset[np.tile(rows, len(grid))]
    predicted = predict_encoded(model, varied, offset).reshape(len(grid), len(rows), -1)
    return np.average(predicted, axis=1, weights=None if table.weight is None else table.weight[rows])
