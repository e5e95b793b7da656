"""Finding the header among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest
from typing import NamedTuple

from stagewise.io.options import ReadOptions
from stagewise.tables.schema import listing
from stagewise.tables.spellings import MISSING

Row = Sequence[str]
HEAD_ROWS = 200  # room for titles and a header, with rows below to compare them with
MOST_COLUMNS = 200_000  # a longer row is more likely a file without line breaks
_INSPECTED_COLUMNS = 100  # enough to tell names from data
_INSPECTED_CELLS = 40  # enough to tell numbers from words
_MOST = 0.75  # a share that allows for a few odd cells
_DEEPEST_HEADER = 4  # three levels of names and the name of an index
NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*")
_VALUE = re.compile(r"[-+−(]?[$€£]?\.?\d([-+\d.,:/ %)]|[eET][-+\d]|Z$)*")  # a number, a date or a time
_UNIT = re.compile(r"(?!(?i:[-+]?inf|true|false))[^\d]{1,12}[23]?[\])]?")


class Header(NamedTuple):
    """The column names, the position of the first row of data, and what the user should know of both."""

    names: list[str]
    start: int
    remarks: list[str]


def is_blank(row: Row) -> bool:
    """Whether a row holds nothing but white space."""
    return not "".join(row).strip()


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Rows of one or two cells, which may be titles, count less."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width))


def unique_names(names: Row, advice: str = "") -> list[str]:
    """Call a column without a name after its position, and refuse names that repeat."""
    if len(names) > MOST_COLUMNS:
        raise ValueError(f"It has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}.")
    names = [name or f"column{position}" for position, name in enumerate(names, 1)]
    if repeated := _repeated(names):
        raise ValueError(f"Its header has more than one column called {listing(repeated)}.{advice}")
    return names


def find_header(head: Sequence[Row], options: ReadOptions) -> Header:
    """Find titles, header and units in the first rows, from which `options.skip_rows` are gone."""
    positions = [position for position, row in enumerate(head) if not is_blank(row)]
    if not positions:
        raise ValueError("It has no rows after --skip-rows." if options.skip_rows else "It is empty.")
    rows = [[cell.strip() for cell in head[position]] for position in positions]
    missing = {"", *MISSING, *map(str.lower, options.missing)}
    blanked = [["" if cell.lower() in missing else cell for cell in row[:_INSPECTED_COLUMNS]] for row in rows]
    top, depth = _locate(rows, blanked, options)
    first = _quoted(rows[top])
    body = rows[top + depth :]

    remarks = []
    if options.skip_rows:
        remarks.append(f"Skipped the first {options.skip_rows} line(s), as --skip-rows says.")
    if top:
        remarks.append(f"Skipped {top} line(s) above the header, starting with {_quoted(rows[0])}.")
    if depth == 0:
        if options.header is None:
            remarks.append(
                f"The first row, {first}, is read as data, and the columns are called column1 and so on. "
                "If it is the header, pass --header 1."
            )
        return Header(unique_names([""] * max(len(body[0]), usual_width(body))), positions[top], remarks)

    names = _joined(rows[top : top + depth])
    start = positions[top + depth - 1] + 1 if body else len(head)
    if depth > 1 and body:
        remarks.append(f"Joined {depth} header rows into names such as {names[-1]!r}.")
        start = positions[top + depth]  # in a sheet, pandas leaves an empty row under such a header
    elif options.header is None and _starts_with_units(body, missing):
        remarks.append(f"Skipped a row of units under the header: {_quoted(body[0])}.")
        start = positions[top + depth] + 1
    elif options.header is None and _reads_as_data(blanked[top], blanked[top + 1 :]):
        remarks.append(f"The row {first} is read as the header. If it is data, pass --header 0.")

    if body and all(len(row) == len(names) + 1 for row in body):
        if not any(row[-1] for row in body):  # each row ends in a separator
            names.append("")
        elif len({row[0] for row in body}) == len(body):  # R writes row labels under no name
            remarks.append("Each row has one cell more than the header, so its first cell is its label.")
            names.insert(0, "")
    advice = " If the header has several rows, or none, pass their number to --header."
    return Header(unique_names(names, advice), start, remarks)


def _locate(rows: Sequence[Row], blanked: Sequence[Row], options: ReadOptions) -> tuple[int, int]:
    """Count the titles and the rows of names. In `blanked`, the marks of missing values are empty cells."""
    counted_from_top = options.skip_rows is not None or (options.header or 0) > 1
    top = 0 if counted_from_top else _count_titles(rows)
    depth = _header_depth(blanked[top:]) if options.header is None else options.header
    while depth == 0 and top and len(rows[top - 1]) == len(rows[top]):  # sparse data looks like a title
        if options.header is None and not _reads_as_data(blanked[top - 1], blanked[top:]):
            break
        top -= 1
    return top, depth


def _quoted(row: Row) -> str:
    return repr(" ".join(filter(None, row))[:60])


def _repeated(names: Row) -> list[str]:
    return [name for name, count in Counter(names).items() if name and count > 1]


def _count_titles(rows: Sequence[Row]) -> int:
    """A header names most columns, or all but the row labels. A title fills few."""
    filled = [{column for column, cell in enumerate(row) if cell} for row in rows]
    used = set().union(*filled) & set(range(usual_width(rows))) or {0}
    full = (len(columns) >= _MOST * len(used) or used - columns == {min(used)} for columns in filled)
    top = next((position for position, is_full in enumerate(full) if is_full), 0)
    if top and any(map(NUMBER.fullmatch, rows[top])):  # this is data, so the header may have gaps
        fullest = max(range(top), key=lambda position: len(filled[position]))
        return fullest if 2 * len(filled[fullest]) >= len(used) else top
    if top and _repeated(rows[top]) and len(filled[top - 1]) > 1:  # groups above tell these names apart
        return top - 1
    return top


def _columns(rows: Sequence[Row]) -> list[list[str]]:
    """The filled cells of each column."""
    return [list(filter(None, column)) for column in zip_longest(*rows)]


def _holds_values(column: Row) -> bool:
    """Whether most cells are numbers, dates or times."""
    cells = column[:_INSPECTED_CELLS]
    return sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > _MOST * len(cells)


def _over_values(row: Row, below: Sequence[Row]) -> list[bool]:
    """For each filled cell above a column of numbers or dates, whether it is one too."""
    pairs = zip(row, _columns(below), strict=False)
    return [bool(_VALUE.fullmatch(cell)) for cell, column in pairs if cell and _holds_values(column)]


def _reads_as_data(row: Row, below: Sequence[Row]) -> bool:
    values = _over_values(row, below)
    return bool(values) and all(values)


def _reads_as_names(row: Row, below: Sequence[Row]) -> bool:
    values = _over_values(row, below)
    return bool(values) and not any(values)


def _header_depth(rows: Sequence[Row]) -> int:
    """How many of the first rows hold names."""
    first = rows[0]
    if _is_data(first, [row for row in rows[1:] if row != first]):
        return 0
    body = rows[_DEEPEST_HEADER:] or rows[-1:]
    levels = list(takewhile(lambda row: _reads_as_names(row, body), rows[1:_DEEPEST_HEADER]))
    repeats = bool(_repeated(first))
    for depth in range(3, min(_DEEPEST_HEADER + 1, len(rows))):
        if (levels or repeats) and _names_index(rows[depth - 1]):
            return depth
    gaps = levels and any(lower and not upper for upper, lower in zip(first[1:], levels[0][1:], strict=False))
    return 1 + len(levels) if repeats or gaps else 1


def _is_data(first: Row, below: Sequence[Row]) -> bool:
    """Whether the first row is like those below it. Names may be numbers too, such as years."""
    cells = list(filter(None, first))
    if len(cells) > 1 and cells == list(map(str, range(len(cells)))):  # as pandas names an array's columns
        return False
    if cells and all(map(NUMBER.fullmatch, cells)) and first[0]:
        return True
    over_values = _over_values(first, below)
    if not all(over_values):
        return False
    pairs = [(cell, column) for cell, column in zip(first, _columns(below), strict=False) if cell and column]
    words = [(cell, column) for cell, column in pairs if not _holds_values(column)]
    recurring = sum(cell in column for cell, column in words)
    if not over_values:
        return 2 * recurring > len(words) > 1
    if recurring:
        return True
    values = [(cell, column) for cell, column in pairs if _holds_values(column)]
    if all(cell.isdecimal() for cell, _ in values):  # whole numbers make likelier names than fractions do
        among_few_levels = any(2 * len(set(column)) < len(column) for _, column in words)
        if among_few_levels or _are_labels([int(cell) for cell, _ in values]):
            return False
    return 2 * sum(_is_in_range(cell, column) for cell, column in values) >= len(values)


def _form(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_in_range(cell: str, column: Row) -> bool:
    """Whether a number lies within one span of the column's range, or a date has the form of the others."""
    try:
        number = float(cell)
        others = [float(other) for other in column if _VALUE.fullmatch(other)]
    except ValueError:
        return _form(cell) in map(_form, column)
    span = max(others) - min(others)
    return min(others) - span <= number <= max(others) + span


def _are_labels(numbers: list[int]) -> bool:
    """Whether these are years, or count up or down in even steps."""
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    years = all(1900 <= number <= 2100 for number in numbers)
    return years or steps == {1} or (len(numbers) > 2 and len(steps) == 1 and steps != {0})


def _names_index(row: Row) -> bool:
    """Whether only the first cells hold words, as when pandas names the index under several header rows."""
    words = list(takewhile(bool, row))
    return 0 < 2 * len(words) <= len(row) and not any(row[len(words) :]) and not _VALUE.fullmatch(row[0])


def _joined(rows: Sequence[Row]) -> list[str]:
    """One name for each column. The name of a group also stands for the empty cells to its right."""
    if len(rows) == 1:
        return list(rows[0])
    if len(rows) > 2 and _names_index(rows[-1]):
        return [index or name for index, name in zip_longest(rows[-1], _joined(rows[:-1]), fillvalue="")]
    names = []
    groups = [""] * (len(rows) - 1)
    for *upper, lowest in zip_longest(*rows, fillvalue=""):
        if lowest:
            upper = [cell or group for cell, group in zip(upper, groups, strict=True)]
        groups = upper if lowest else [""] * len(upper)
        names.append("_".join(dict.fromkeys(filter(None, [*upper, lowest]))))
    return names


def _starts_with_units(body: Sequence[Row], missing: set[str]) -> bool:
    """Whether the first row has no number, and short words such as kg only in columns that hold numbers."""
    if len(body) < 3:
        return False
    row, *below = body
    words = {column: cell for column, cell in enumerate(row) if cell.lower() not in missing}
    if len(row) < 2 or not words or not all(map(_UNIT.fullmatch, words.values())):
        return False
    if any(NUMBER.fullmatch(lower) and not cell for cell, lower in zip(row, below[0], strict=False)):
        return False  # a row of data with gaps
    cells = (other[column] for other in below for column in words if column < len(other))
    filled = [cell for cell in cells if cell.lower() not in missing]
    return bool(filled) and all(map(NUMBER.fullmatch, filled))
