"""Which rows under the header of a CSV file or a sheet are data."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.runtime.text import fold

TAIL_ROWS = 100  # at least this many rows are in view when the last one is judged
_LABEL_COLUMNS = 3  # a footer has its label in one of the first columns
_TOTAL = re.compile(r"(?i)^\s*((grand )?totals?|sum):?\s*$")


@dataclass(frozen=True)
class RowRules:
    """What a model adds to the rules for a file."""

    keep_empty: bool = False
    """Whether a row of empty cells is data, if more data follows."""
    levels: Mapping[str, Collection[object]] = field(default_factory=dict)
    """The known levels of columns, by folded name. A last row labelled with one of them is data."""


def data_rows(batches: Iterable[pa.Table], rules: RowRules) -> Iterator[pa.Table]:
    """Leave out empty rows and a closing row of totals. In a lone column, an empty row is a missing value."""
    held = None  # the last rows wait until it is known that they are the last
    empty_rows = 0
    for batch in batches:
        empty = _are_empty(batch)
        if batch.num_columns > 1 and empty.any():
            empty_rows += int(empty.sum())
            batch = batch if rules.keep_empty else batch.filter(~empty)
        if held is not None:
            settled = max(_end_of_data(held) - TAIL_ROWS, 0)
            yield held.slice(0, settled)
            batch = pa.concat_tables([held.slice(settled), batch])
        held = batch
    if held is None:
        return
    end = _end_of_data(held)
    if end and _ends_in_total(held.slice(0, end), rules):
        end = _end_of_data(held.slice(0, end - 1))
    if rules.keep_empty and held.num_columns > 1:
        trailing = int(_are_empty(held.slice(end)).sum())
        if empty_rows > trailing:
            note(f"Read {empty_rows - trailing:,} row(s) of empty cells as data in which all is missing.")
        empty_rows = trailing
    if empty_rows:
        note(f"Skipped {empty_rows:,} empty row(s).")
    yield held.slice(0, end)


def _are_empty(table: pa.Table) -> Array:
    empty = np.ones(len(table), bool)
    for column in table.itercolumns():
        if not empty.any():
            break
        empty &= np.asarray(pc.or_kleene(column.is_null(), pc.utf8_is_space(column)).fill_null(True))
    return empty


def _end_of_data(table: pa.Table) -> int:
    """The number of rows up to the last one that is not empty."""
    filled = np.flatnonzero(~_are_empty(table))
    return int(filled[-1]) + 1 if len(filled) else 0


def _ends_in_total(table: pa.Table, rules: RowRules) -> bool:
    """Whether the last row, and no other near it, is labelled as a total. Says so if it is."""
    if len(table) < 3 or table.num_columns == 1:
        return False
    for name in table.column_names[:_LABEL_COLUMNS]:
        label = table[name][-1].as_py() or ""
        if not _TOTAL.match(label):
            continue
        known = {fold(str(level)) for level in rules.levels.get(fold(name), ())}
        count = pc.sum(pc.match_substring_regex(table[name][-1000:], _TOTAL.pattern)).as_py()
        if count == 1 and fold(label) not in known:
            note(f"Skipped the last row, which is labelled {label.strip()!r}.")
            return True
    return False
