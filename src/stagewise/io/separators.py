"""Choosing the separator of a CSV file from its first lines.

The sniffers of Python and DuckDB are misled by titles, decimal commas and aligned columns: of 35 small files
from the tests, they chose another separator for 12 and for 8.
"""

import csv
import re

import pyarrow as pa

from stagewise.io.header import NUMBER, Row, is_blank, usual_width
from stagewise.io.options import SPACES
from stagewise.tables.numbers import find_unit
from stagewise.tables.spellings import MISSING, Spelling

NO_SEPARATOR = "\x1f"
"""A control character that no ordinary file holds."""
_NUMBER_WITH_COMMAS = re.compile(r"\W{0,2}([\d.]+,\d+(e.?\d+)?|\d+(,\d{3})+(\.\d+)?)\W{0,2}", re.IGNORECASE)
_ALIGNED_CELL = re.compile(r'[ \t]*+("(?:[^"]|"")*+"?|[^ \t\n]+)[ \t]*')


def unaligned(text: str) -> str:
    """Put `NO_SEPARATOR` in the place of the spaces and tabs between cells."""
    return _ALIGNED_CELL.sub(rf"\1{NO_SEPARATOR}", text).replace(f"{NO_SEPARATOR}\n", "\n")


def split_lines(lines: list[str], separator: str) -> list[tuple[Row, int]]:
    """Each row among a file's first lines, with the number of lines up to its end."""
    if separator == SPACES:
        lines = [unaligned(line.removesuffix("\n") + "\n") for line in lines]
        separator = NO_SEPARATOR
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(row, reader.line_num) for row in reader]


def find_separator(lines: list[str]) -> str:
    """The one that cuts most rows into equally many cells. A comma loses ties: it may be a decimal mark."""
    present = [separator for separator in "\t;|," if any(separator in line for line in lines)]
    scores = {separator: _regularity(_rows(lines, separator), separator) for separator in present}
    best = max(scores, key=scores.__getitem__) if any(scores.values()) else NO_SEPARATOR
    return SPACES if _is_aligned(lines, best) else best


def _rows(lines: list[str], separator: str) -> list[Row]:
    return [row for row, _ in split_lines(lines, separator) if not is_blank(row)]


def _regularity(rows: list[Row], separator: str) -> float:
    """The share of rows that have the usual number of cells."""
    widths = list(map(len, rows))
    if len(rows) > 1 and widths[0] == max(widths[1:]) > 1:  # shorter rows leave off their empty last cells
        return 0.9 + 0.1 * widths.count(widths[0]) / len(rows)
    width = usual_width(rows) if rows else 1
    if width == 1:
        return 0
    if widths[0] == 1 and _NUMBER_WITH_COMMAS.fullmatch(separator.join(rows[widths.index(width)])):
        return 0  # a lone column, whose numbers have commas
    return widths.count(width) / len(rows)


def _is_aligned(lines: list[str], rival: str) -> bool:
    """Whether spaces cut the lines evenly, and bring out columns that the `rival` separator leaves joined."""
    rival_rows = _rows(lines, rival)
    if len(rival_rows) < 2 or _is_plain_csv(rival_rows, rival):
        return False
    rows = _rows(lines, SPACES)
    width = usual_width(rows)
    lower_half = rows[len(rows) // 2 :]  # surely below titles and header
    if width == 1 or any(len(row) != width for row in lower_half[:-1]):
        return False
    rival_columns = list(zip(*rival_rows[-len(lower_half) :], strict=False))
    spaced = [column for column in rival_columns if re.search("[ \t]", "".join(column))]
    if all(map(_reads_as_values, spaced)):
        return False

    numbers = sum(map(_holds_numbers, zip(*lower_half, strict=False)))
    if rival == "\t":
        gained = numbers - sum(map(_holds_numbers, rival_columns))
        padded = "  " in "".join(spaced[0]) or any(map(NUMBER.fullmatch, rows[0]))
        return gained >= 2 and len(rows[0]) == width and padded
    # A lone column of addresses or telephone numbers is cut evenly too, but its header is not.
    quoted = bool(re.search(r'"[ \t]+"', "".join(lines[:3])))
    row_labels = len(rows[0]) == width - 1 and (quoted or (width > 2 and numbers >= 2))  # as R writes them
    if len(rows[0]) == width or row_labels:
        return numbers > 0 or quoted
    has_header = len(rows[1]) == width and not any(map(NUMBER.fullmatch, rows[1]))
    return numbers >= 2 and (has_header or len(rows[0]) > 2 or lines[0].startswith("#"))  # under a title


def _is_plain_csv(rows: list[Row], separator: str) -> bool:
    """Whether a comma, semicolon or bar cuts the rows below any titles evenly, and is no decimal mark."""
    width = usual_width(rows)
    if separator == "\t" or width == 1:
        return False
    first = next(position for position, row in enumerate(rows) if len(row) == width)
    decimal_commas = first > 0 and re.search(r"\d,\d", separator.join(rows[first])) and separator == ","
    return not decimal_commas and all(len(row) > 1 for row in rows[first:])


def _holds_numbers(column: Row) -> bool:
    filled = [cell for cell in column if cell.lower() not in MISSING]
    return bool(filled) and all(map(NUMBER.fullmatch, filled))


def _reads_as_values(column: Row) -> bool:
    """Whether each cell is one number, date or duration, though it may hold spaces."""
    text = pa.chunked_array([column])
    unit = find_unit(list(column), certain=False)
    spellings = [
        Spelling(".", unit=unit),
        Spelling(",", unit=unit),
        *map(Spelling, ("dmy", "mdy", "duration")),
    ]
    return any(spelling.try_parse(text) is not None for spelling in spellings)
