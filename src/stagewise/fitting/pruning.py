"""Removing from a fitted model whatever its predictions do not depend on, since it describes the rows."""

from dataclasses import replace

import numpy as np

from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Calibration


def prune(
    schema: Schema, model: Model, calibration: Calibration | None, keep_names: bool
) -> tuple[Schema, Model, Calibration | None]:
    """The same predictions and intervals, without unused bin edges, levels, statistics and scales."""
    used = model.used_features()
    if calibration is not None:
        used[calibration.used_features()] = True
        calibration = calibration.pruned()
    return prune_schema(schema, used, keep_names), model.pruned(), calibration


def prune_schema(schema: Schema, used: Array, keep_names: bool = False) -> Schema:
    """Drop the levels of the categories, and the terms of the texts, whose features are not `used`."""
    columns = dict(schema.special)
    for position, column in schema.special.items():
        first = schema.first_features[position]
        if column.levels and not used[first]:
            columns[position] = column.keeping(np.zeros(len(column.levels), bool), keep_names)
        if column.text is not None:
            text = column.text.pruned(used[first + 1 : first + len(column.feature_names)])
            columns[position] = replace(columns[position], text=text)
    return schema if columns == schema.special else replace(schema, special=columns)
