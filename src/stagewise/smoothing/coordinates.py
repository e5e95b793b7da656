"""From a table's features to the points between which a kernel measures distance."""

from typing import Any

import numpy as np
from scipy import sparse

from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema
from stagewise.validation.numeric import finite_array

MOST_LEVELS = 256  # each becomes a coordinate in every distance


def raw_points(schema: Schema, X: Any) -> Array:
    """A number or an instant for each column, and an indicator for each level of a category."""
    if sparse.issparse(X):
        raise TypeError("KernelBoostRegressor does not take sparse input. Pass X.toarray().")
    encoded = np.asarray(schema.encode(X, estimator="KernelBoostRegressor"), np.float64)
    if not schema.special and np.isfinite(encoded).all():
        return encoded
    parts = []
    for column, values in zip(schema.columns, encoded.T[schema.first_features], strict=True):
        if column.kind != "category":
            parts.append(finite_array(values, f"Column {column.name!r}")[:, None])
        elif len(column.levels) <= MOST_LEVELS:
            parts.append(values[:, None] == np.arange(len(column.levels)))
        else:
            raise ValueError(
                f"Column {column.name!r} has {len(column.levels):,} levels; the limit is {MOST_LEVELS}. "
                "Drop it, or use StagewiseRegressor."
            )
    return np.hstack(parts, dtype=np.float64)


def source_columns(schema: Schema) -> Array:
    """For each coordinate of `raw_points`, the position of its column."""
    widths = [len(column.levels) if column.kind == "category" else 1 for column in schema.columns]
    return np.repeat(np.arange(schema.width), widths)
