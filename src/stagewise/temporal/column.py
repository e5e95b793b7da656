"""Finding the column that orders the rows in time."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.features.seasons import date_features
from stagewise.learners.matrices import take_columns
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.tables.schema import Schema

_PROFILED_ROWS = 20_000  # an unsorted column cannot look sorted in this many
_ORDERED_KINDS = ("datetime", "number", "duration")


@dataclass(frozen=True)
class TimeColumn:
    """A column's name, the number of its feature, and its value in each training row here."""

    name: str
    feature: int
    values: Array


def named_time(key: object, schema: Schema, dataset: Dataset) -> TimeColumn | None:
    """Look up and check the parameter `time`: a column's name or position, or None."""
    if key is None:
        return None
    if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
        raise ValueError(f"time must be the name or position of a column of X, not {type(key).__name__}.")
    if dataset.on_cluster:
        raise ValueError("time needs all rows on one machine. On a cluster, pass later rows as eval_set.")
    if is_sparse(dataset.X):
        raise ValueError("time needs a dense table. For a sparse one, sort it and pass cv=TimeSeriesSplit().")
    if dataset.groups is not None:
        raise ValueError("time and groups each decide the folds, so pass only one. A panel needs only time.")
    try:
        position = schema.position(key)
    except ValueError as error:
        raise ValueError(f"time: {error}") from None
    if (kind := schema.column(position).kind) not in _ORDERED_KINDS:
        raise ValueError(f"time: column {key!r} must hold dates or numbers, but it is read as a {kind}.")
    column = _read(int(schema.first_features[position]), schema, dataset)
    if count := np.count_nonzero(~np.isfinite(column.values)):
        raise ValueError(f"The time column {column.name!r} is missing or infinite in {count:,} row(s).")
    return column


def detected_time(schema: Schema, dataset: Dataset) -> TimeColumn | None:
    """The table's only date column, or else the first by which it is sorted, in either direction."""
    columns = _date_columns(schema, dataset)
    if len(columns) == 1:
        return columns[0]
    for column in columns:
        sample = dataset.rows.gather(column.values, dataset.rows.sample(_PROFILED_ROWS))
        if _rises(sample) or _rises(sample[::-1]):
            return column
    return None


def unsorted_dates(schema: Schema, dataset: Dataset) -> list[str]:
    """The names of the table's date columns, if it is in the rising order of none of them."""
    columns = _date_columns(schema, dataset)
    return [] if any(_rises(column.values) for column in columns) else [column.name for column in columns]


def _date_columns(schema: Schema, dataset: Dataset) -> list[TimeColumn]:
    return [_read(date.instant, schema, dataset) for date in date_features(schema)]


def _read(feature: int, schema: Schema, dataset: Dataset) -> TimeColumn:
    values = take_columns(dataset.X, np.array([feature]), np.float64)[0, : dataset.size]
    return TimeColumn(schema.column(int(schema.sources[feature])).name, feature, values)


def _rises(values: Array) -> bool:
    """Whether the known values never fall, and are not all the same."""
    steps = np.diff(values[np.isfinite(values)])
    return bool((steps >= 0).all() and steps.any())
