"""Removing from a fitted model whatever its predictions do not depend on, since it describes the rows."""

from dataclasses import replace

import numpy as np

from stagewise.boosting.calibration.choice import Calibration
from stagewise.boosting.calibration.intervals import IntervalCalibration
from stagewise.boosting.derived import Derived, Statistic
from stagewise.boosting.model import TableModel
from stagewise.boosting.smoothing import Smoother
from stagewise.learners.trees.rebinning import used_features, without_unused_bins
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema


def features_in_use(model: TableModel) -> Array:
    """A mask of the table's features that the predictions depend on."""
    read = _read_features(model)
    used = read[: model.width].copy()
    for feature, parents in enumerate(model.derived.parents if model.derived else (), model.width):
        used[list(parents)] |= read[feature]
    return used


def prune(
    schema: Schema, model: TableModel, calibration: Calibration | None, keep_names: bool
) -> tuple[Schema, TableModel, Calibration | None]:
    """The same predictions and intervals, without unused bin edges, levels, statistics and scales."""
    used = features_in_use(model)
    if isinstance(calibration, IntervalCalibration) and (trees := calibration.noise.forest) is not None:
        noise = calibration.noise
        used[noise.features] |= used_features(trees)[: len(noise.features)]
        calibration = replace(calibration, noise=replace(noise, forest=without_unused_bins(trees)))
    model = replace(
        model,
        forest=without_unused_bins(model.forest),
        derived=model.derived and _pruned_statistics(model.derived, _read_features(model)),
        smoother=model.smoother and _pruned_axes(model.smoother),
    )
    return prune_schema(schema, used, keep_names), model, calibration


def prune_schema(schema: Schema, used: Array, keep_names: bool = False) -> Schema:
    """Drop the levels of the categories whose features are not `used`."""
    columns = dict(schema.special)
    for position, column in schema.special.items():
        if column.levels and not used[schema.first_features[position]]:
            columns[position] = column.keeping(np.zeros(len(column.levels), bool), keep_names)
    return schema if columns == schema.special else replace(schema, special=columns)


def _read_features(model: TableModel) -> Array:
    """A mask of the features, derived ones included, that the trees or the smoother read."""
    read = used_features(model.forest)
    if model.smoother is not None:
        embedding = model.smoother.embedding
        read[embedding.features[embedding.weights != 0]] = True
    return read


def _pruned_statistics(derived: Derived, read: Array) -> Derived:
    """An unread table becomes an empty one, so that the later features keep their numbers."""
    tables = []
    first = derived.width + len(derived.arithmetic)
    for table in derived.statistics:
        last = first + table.values.shape[1]
        tables.append(table if read[first:last].any() else _emptied(table))
        first = last
    used = np.zeros(derived.width, bool)
    for feature, parents in enumerate(derived.parents, derived.width):
        used[list(parents)] |= read[feature] and len(parents) > 1
    computed = read[derived.width :][: len(derived.arithmetic), None, None]
    return replace(
        derived,
        limits=np.where(computed, derived.limits, 0.0),
        statistics=tuple(tables),
        sample=None if derived.sample is None else np.where(used, derived.sample, np.nan),
    )


def _emptied(table: Statistic) -> Statistic:
    return replace(
        table,
        radices=np.ones_like(table.radices),
        keys=np.zeros(1, np.int64),
        values=np.zeros((2, table.values.shape[1]), np.float32),
    )


def _pruned_axes(smoother: Smoother) -> Smoother:
    embedding = smoother.embedding
    read = embedding.weights != 0
    centres = np.where(read, embedding.centres, 0)
    spreads = np.where(read, embedding.spreads, 1)
    limits = np.where(read[:, None], embedding.limits, 0)
    return replace(smoother, embedding=replace(embedding, centres=centres, spreads=spreads, limits=limits))
