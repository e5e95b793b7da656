"""Finding the table in rows of text, as a CSV file or a spreadsheet holds them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.io.spellings import MISSING
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note

Row = Sequence[str]
HEAD_ROWS, TAIL_ROWS = 200, 100
_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*")
_UNIT = re.compile(r"(?!(?i:[-+]?inf|true|false))[^\d]{1,12}[23]?[\])]?")
_TOTAL = r"^(?i)\s*((grand )?totals?|sum):?\s*$"


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def has_numbers(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells in the rows that hold most cells."""
    counts = Counter(len(row) for row in rows if not is_blank(row))
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width))


def find_header(rows: Sequence[Row]) -> tuple[int, list[str]]:
    """Return the position of the first row of data, and the column names, which may be empty."""
    filled = {at: {i for i, cell in enumerate(row) if cell.strip()} for at, row in enumerate(rows)}
    filled = {at: cells for at, cells in filled.items() if cells}
    width = usual_width(rows)
    used = {i for cells in filled.values() for i in cells if i < width} or {0}
    # A header names most columns, or all but the row labels. A title fills few.
    full = (
        at for at, cells in filled.items() if len(cells) >= 0.75 * len(used) or used - cells == {min(used)}
    )
    at = next(full, min(filled))
    if has_numbers(rows[at]) and at > min(filled):
        above = max((row for row in filled if row < at), key=lambda row: len(filled[row]))
        at = above if 2 * len(filled[above]) >= len(used) else at
    if titles := [" ".join(rows[row]).strip() for row in filled if row < at]:
        note(f"Skipped {len(titles)} line(s) above the header, starting with {titles[0][:60]!r}.")
    names = [cell.strip() for cell in rows[at]]
    given = [name for name in names if name]
    counted = len(given) > 1 and given == list(map(str, range(len(given))))  # as pandas writes an array
    if all(map(_NUMBER.fullmatch, given)) and not counted:
        note("The first row holds only numbers, so it is read as data. Columns are called column1 and so on.")
        return at, [""] * len(names)
    below = [rows[row] for row in filled if row > at]
    if below and all(len(row) == len(names) + 1 for row in below):
        if not any(row[-1].strip() for row in below):
            names.append("")
        elif len({row[0] for row in below}) == len(below):  # R writes row labels under no name
            note("Each row has one cell more than the header, so its first cell is read as its label.")
            names.insert(0, "")
    if len(below) > 2 and _holds_units(below[0], below[1:]):
        note(f"Skipped a row of units under the header: {' '.join(' '.join(below[0]).split())[:60]!r}.")
        at = min(row for row in filled if row > at)
    return at + 1, names


def _holds_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has no number, and short words such as kg only in columns that hold numbers."""
    words = {at: cell.strip() for at, cell in enumerate(row) if cell.strip().lower() not in ("", *MISSING)}
    if len(row) < 2 or not words or not all(map(_UNIT.fullmatch, words.values())):
        return False
    cells = (other[at] for other in below for at in words if at < len(other))
    filled = [cell for cell in cells if cell.strip().lower() not in ("", *MISSING)]
    numeric = [at for at in range(len(row)) if has_numbers(below[0][at : at + 1])]
    marked = all(row[at].strip() for at in numeric)  # a row of data with gaps leaves some of them empty
    return marked and bool(filled) and all(map(_NUMBER.fullmatch, filled))


def to_table(rows: Sequence[Row], names: list[str]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array(column, pa.string()) for column in columns], names)


def _blank_rows(table: pa.Table) -> Array:
    blank = np.ones(len(table), bool)
    for column in table.itercolumns():
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))
        if not blank.any():
            break
    return blank


def data_rows(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Leave out empty rows and a closing row of totals. In a lone column, an empty row is a missing value."""
    held: list[pa.Table] = []  # the last rows wait until it is known that they are the last
    blanks = 0
    for batch in batches:
        blank = _blank_rows(batch)
        if batch.num_columns > 1 and blank.any():
            batch, blanks = batch.filter(~blank), blanks + blank.sum()
        if not blank.all():
            yield from held[:-1]
            held = [*held[-1:], batch]
            if len(batch) < TAIL_ROWS:  # a footer is judged among the rows above it
                joined = pa.concat_tables(held)
                held = [joined[:-TAIL_ROWS], joined[-TAIL_ROWS:]] if len(joined) > TAIL_ROWS else [joined]
        elif len(batch) and held:
            held[-1] = pa.concat_tables([held[-1], batch])
    if blanks:
        note(f"Skipped {blanks:,} empty row(s).")
    yield from held[:-1]
    if held:
        yield _without_footer(held[-1])


def _without_footer(table: pa.Table) -> pa.Table:
    table = table.slice(0, np.flatnonzero(~_blank_rows(table))[-1] + 1)
    for column in table.columns[:3] if len(table) > 2 and table.num_columns > 1 else ():
        totals = pc.match_substring_regex(column[-1000:], _TOTAL)
        if totals[-1].as_py() and pc.sum(totals).as_py() == 1:
            note(f"Skipped the last row, which is labelled {column[-1].as_py().strip()!r}.")
            return table.slice(0, len(table) - 1)
    return table
