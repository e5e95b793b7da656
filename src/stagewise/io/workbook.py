"""One sheet of a spreadsheet, as columns of text."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pyarrow as pa

from stagewise.io.header import HEAD_ROWS, find_header
from stagewise.io.options import ReadOptions
from stagewise.runtime.extras import require
from stagewise.tables.schema import listing
from stagewise.tables.values import spell

_Place = tuple[int, int]
"""A row and a column of a sheet, counted from 0."""
# An empty text is a result, and has t="str".
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_TYPED_DATE = re.compile(r"\s*\d\d?[-/.]\d\d?[-/.]\d{2,4}\b")


class _Sheet(NamedTuple):
    name: str
    all_names: list[str]
    cells: list[list[object]]
    corner: _Place
    """Where the first of the `cells` is."""


def sheet_names(path: Path) -> list[str]:
    """The sheets of a workbook, or none if it is damaged."""
    calamine = require("python_calamine", "excel")
    with path.open("rb") as file, suppress(calamine.CalamineError):
        return calamine.CalamineWorkbook.from_filelike(file).sheet_names
    return []


class Workbook:
    """The sheet is held in memory whole."""

    separator: str | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        sheet = _load_sheet(path, options.sheet)
        skipped = max((options.skip_rows or 0) - sheet.corner[0], 0)
        rows = [list(map(spell, row)) for row in sheet.cells[skipped:]]
        header = find_header(rows[: HEAD_ROWS + (options.header or 0)], options)
        body = rows[header.start :]
        columns = {
            name: pa.array([row[position] or None for row in body], pa.string())
            for position, name in enumerate(header.names)
        }
        self._table = pa.table(columns)
        self.schemas = [self._table.schema]

        self.remarks = header.remarks
        if options.sheet is None and len(sheet.all_names) > 1:
            names = listing(sheet.all_names)
            self.remarks.append(f"Read the first of the sheets {names}. --sheet chooses another.")
        for position, name in enumerate(header.names):
            if _may_have_swapped_days([row[position] for row in sheet.cells]):
                self.remarks.append(
                    f"Column {name!r} has dates as text beside date cells, none past the 12th of a month. "
                    "Check that the spreadsheet did not swap their days and months."
                )

        first_row = sheet.corner[0] + skipped + header.start
        name_at = dict(enumerate(header.names, sheet.corner[1]))
        self._uncomputed: dict[str, str] = {}  # for a column, the first such cell
        for cell, (row, column) in _uncomputed_formulas(path, sheet.name).items():
            if row >= first_row and column in name_at:
                self._uncomputed.setdefault(name_at[column], cell)

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        """All rows and columns."""
        if cells := [self._uncomputed[name] for name in names if name in self._uncomputed]:
            raise ValueError(
                f"Formulas have no stored value in {listing(cells)}. Open the workbook in a spreadsheet "
                "program and save it, which computes them."
            )
        yield self._table


def _load_sheet(path: Path, name: str | None) -> _Sheet:
    calamine = require("python_calamine", "excel")
    knows_merges = path.suffix.lower() != ".ods"
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        if name not in (None, *book.sheet_names):
            raise ValueError(f"It has no sheet {name!r}. Its sheets are {listing(book.sheet_names)}.")
        sheet = book.get_sheet_by_name(name or book.sheet_names[0], load_merged_cells=knows_merges)
        cells = sheet.to_python()
    except calamine.CalamineError as error:
        raise ValueError(f"It is not a readable workbook: {error}") from None
    corner = sheet.start or (0, 0)
    _fill_merged(cells, corner, sheet.merged_cell_ranges if knows_merges else [])
    return _Sheet(sheet.name, book.sheet_names, cells, corner)


def _fill_merged(cells: list[list[object]], corner: _Place, ranges: list[tuple[_Place, _Place]]) -> None:
    """Copy each value that is merged downwards into the other rows of its range, unless they are empty."""
    filled = {number for number, row in enumerate(cells) if any(cell != "" for cell in row)}
    for (top, left), (bottom, _) in ranges:
        first = top - corner[0]
        column = left - corner[1]
        if first in filled and 0 <= column < len(cells[first]):
            for row in filled.intersection(range(first + 1, bottom - corner[0] + 1)):
                cells[row][column] = cells[first][column]


def _may_have_swapped_days(column: Sequence[object]) -> bool:
    """A spreadsheet set to the other order converts the dates that it can, and leaves the rest as text."""
    days = [cell.day for cell in column if isinstance(cell, datetime.date)]
    if not days or max(days) > 12:
        return False
    return any(isinstance(cell, str) and _TYPED_DATE.match(cell) for cell in column)


def _uncomputed_formulas(path: Path, sheet: str) -> dict[str, _Place]:
    """The cells, such as B2, whose formula a program wrote with no value. Calamine reads them as empty."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return {}
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        attributes = next(entry.attrib for entry in sheets if entry.get("name") == sheet)
        link = next(value for key, value in attributes.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    places = {}
    for letters, row in _UNCOMPUTED.findall(content):
        column = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
        places[(letters + row).decode()] = (int(row) - 1, column - 1)
    return places
