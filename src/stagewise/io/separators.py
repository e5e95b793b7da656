"""Choosing the separator of a CSV file from its first lines.

The sniffers of Python and DuckDB do not know titles, decimal commas or aligned columns.
"""

import csv
import re

import pyarrow as pa

from stagewise.io.header import NUMBER, Row, is_blank, usual_width
from stagewise.io.options import SPACES
from stagewise.tables.spellings import Spelling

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
    may_be_aligned = best in (NO_SEPARATOR, "\t") or scores[best] < 1
    return SPACES if may_be_aligned and _is_aligned(lines, best) else best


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
    rows = _rows(lines, SPACES)
    if len(rows) < 2 or (width := usual_width(rows)) == 1:
        return False
    body = rows[len(rows) // 2 :]  # surely below titles and header
    if any(len(row) != width for row in body[:-1]) or any(
        cell.endswith(tuple(",;|")) for cell in body[0][:-1]
    ):
        return False
    rival_rows = _rows(lines, rival)[-len(body) :]
    if rival == "\t" and any(len(row) >= width for row in rival_rows):
        return False
    numbers = sum(all(map(NUMBER.fullmatch, column)) for column in zip(*body, strict=False))
    joined = [column for column in zip(*rival_rows, strict=False) if not _reads_as_values(column)]
    freed = numbers - (usual_width(rival_rows) - len(joined))
    if rival != NO_SEPARATOR:
        return numbers >= 2 and freed >= 1 and (rival != "\t" or len(rows[0]) == width)
    quoted = all(re.search(r'"[ \t]+\S|\S[ \t]+"', line) for line in lines[:3] if line.strip())
    under_header = len(rows[0]) == width or (quoted and len(rows[0]) == width - 1)
    return bool(joined) and (numbers >= 2 or (under_header and (numbers > 0 or quoted)))


def _reads_as_values(column: Row) -> bool:
    """Whether each cell is one number, date or duration, though it may hold spaces."""
    text = pa.chunked_array([column])
    return any(Spelling(name).try_parse(text) is not None for name in (".", ",", "dmy", "mdy", "duration"))
