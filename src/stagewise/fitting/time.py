"""Settling which column, if any, orders the rows of a fit in time."""

from dataclasses import replace

from sklearn.model_selection import TimeSeriesSplit

from stagewise.boosting.dataset import Dataset
from stagewise.fitting.arguments import Pieces
from stagewise.fitting.rows import TrainingRows
from stagewise.tables.schema import Schema, listing
from stagewise.temporal.column import TimeColumn, detected_time, named_time, unsorted_dates


def settle_time(
    key: object, studied: bool, schema: Schema, dataset: Dataset, training: TrainingRows
) -> tuple[Dataset, TimeColumn | None]:
    """The dataset with the times that the user named; and, if time is `studied`, the column to check in.

    Without a `key`, that is a date column that is plainly the table's time.
    """
    X = training.arguments.X
    if isinstance(X, Pieces) and X.times is not None:
        return replace(dataset, times=training.keep(X.times)), None
    if (named := named_time(key, schema, dataset)) is not None:
        return replace(dataset, times=named.values), named if studied else None
    return dataset, detected_time(schema, dataset) if studied else None


def order_notes(cv: object, schema: Schema, dataset: Dataset) -> tuple[str, ...]:
    """A note if `cv` takes the rows' order for that of time, and the table's dates say otherwise."""
    if not isinstance(cv, TimeSeriesSplit) or not (names := unsorted_dates(schema, dataset)):
        return ()
    return (
        f"TimeSeriesSplit takes the rows to be in time order, but they are not sorted by {listing(names)}, "
        f"so its folds may train on later rows than they hold out. Pass time={names[0]!r} in place of cv.",
    )
