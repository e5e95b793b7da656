"""Rows that name their own cells: dicts and pandas Series."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from stagewise.runtime.arrays import Array

Record = Mapping[Any, object]


def is_record(row: object) -> bool:
    """Whether a row names its cells, as a dict or a pandas Series does."""
    return isinstance(row, Mapping) or is_pandas_series(row)


def is_record_list(X: object) -> bool:
    """Whether X is a list or tuple of records."""
    return isinstance(X, list | tuple) and len(X) > 0 and is_record(X[0])


def as_mapping(row: Any) -> Record:
    """Return a dict as it is, and a pandas Series as a dict of its labels."""
    if isinstance(row, Mapping):
        return row
    if not is_pandas_series(row):
        raise TypeError(f"X mixes rows that have names with a {type(row).__name__}, which has none.")
    record = dict(zip(row.index.tolist(), row.tolist(), strict=True))
    if len(record) < len(row):
        raise ValueError("Cells are matched by name, but a Series has the same label more than once.")
    return record


def labels_of(record: Record) -> list[str]:
    """Return a record's keys as text."""
    return list(map(str, record))


def select_cells(records: Sequence[Record], names: Sequence[str]) -> Array:
    """Return an array of objects, with a row for each record and a column for each name."""
    rows = [_cells_of(record, names, number) for number, record in enumerate(records)]
    return np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), len(names))


def _cells_of(record: Record, names: Sequence[str], number: int) -> list[object]:
    if type(record) is not dict or not all(map(record.__contains__, names)):
        record = {str(key): cell for key, cell in record.items()}
        if absent := [name for name in names if name not in record]:
            raise ValueError(f"Row {number} of X lacks {absent[0]!r}. Give None for a missing value.")
    return [record[name] for name in names]
