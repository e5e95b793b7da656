"""Opening a file for a saved model, with what the fit was told about its own file."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from stagewise.cli.expected import Expected
from stagewise.io.files import TableFile, is_unnamed
from stagewise.io.options import ReadOptions
from stagewise.io.paths import WORKBOOK_SUFFIXES, find_files
from stagewise.io.rows import RowRules
from stagewise.io.streams import is_utf8
from stagewise.io.survey import Habits
from stagewise.io.workbook import sheet_names
from stagewise.runtime.text import fold

_LAYOUT_FLAGS = {"separator": str, "header": int, "skip_rows": int}


def source_notes(file: TableFile) -> dict[str, Any]:
    """What a model keeps of how its file was written."""
    flags = {name: value for name, value in asdict(file.options).items() if value is not None}
    return {
        "missing": list(flags.pop("missing")),
        "flags": flags,
        "separator": file.separator,
        "spellings": dict(file.habits.spellings),
        "units": dict(file.habits.units),
    }


def open_for(expected: Expected, data: Path, options: ReadOptions, keep_empty: bool = False) -> TableFile:
    """Open a file with these `options`, and with those flags of the fit that suit it.

    A new file may come from another program. So the fit's layout counts only if it finds the model's columns.
    """
    flags = expected.noted("flags", dict)
    features = [str(name) for name in expected.noted("features", list)]
    marks = map(str, expected.noted("missing", list))
    plain = _with_encoding_and_sheet(replace(options, missing=(*options.missing, *marks)), flags, data)
    layout = {name: flags[name] for name, kind in _LAYOUT_FLAGS.items() if isinstance(flags.get(name), kind)}
    headerless = bool(features) and all(map(is_unnamed, features))
    if headerless:
        layout.setdefault("header", 0)
    told = replace(plain, **{name: value for name, value in layout.items() if getattr(options, name) is None})
    untitled = replace(told, skip_rows=options.skip_rows)
    rules = RowRules(keep_empty, _levels(expected))

    def attempt(options: ReadOptions) -> TableFile | None:
        with suppress(ValueError):
            file = TableFile(data, options, rules)
            file.find(*features)
            return file
        return None

    if told == plain:
        return TableFile(data, plain, rules)
    # Any file has the columns column1 and so on. The fit's flags must neither turn a header of such names
    # into data, nor skip rows of data unnoticed.
    if headerless and (file := attempt(plain)) and (not file.remarks or told != untitled):
        return file
    return attempt(told) or attempt(untitled) or TableFile(data, plain, rules)


def _with_encoding_and_sheet(options: ReadOptions, flags: dict[str, Any], data: Path) -> ReadOptions:
    """Add the fit's encoding unless the text is valid UTF-8, and its sheet if the workbook has that one."""
    encoding = None if options.encoding else flags.get("encoding")
    if encoding and not all(map(is_utf8, find_files(data))):
        options = replace(options, encoding=encoding)
    sheet = None if options.sheet else flags.get("sheet")
    books = [path for path in find_files(data) if path.suffix.lower() in WORKBOOK_SUFFIXES] if sheet else []
    if books and sheet in sheet_names(books[0]):
        options = replace(options, sheet=sheet)
    return options


def _levels(expected: Expected) -> dict[str, Any]:
    """The levels of each category, and the classes of the target."""
    columns = expected.schema.special.values()
    levels = {fold(column.name): column.recognised.levels for column in columns}
    classes = () if expected.labels is None else expected.labels
    return levels | {fold(expected.noted("target", str)): classes}


def habits_for(expected: Expected, file: TableFile) -> Habits:
    """The spellings and units of the fit's columns, under this file's names."""
    own_names = {fold(name): name for name in file.names}

    def renamed(key: str) -> dict[str, str]:
        notes: dict[str, str] = expected.noted(key, dict)
        return {
            name if name in file.types else own_names.get(fold(name), name): notes[name] for name in notes
        }

    # A file with another separator comes from another program, which may spell numbers and dates otherwise.
    alike = file.separator == expected.source.get("separator")
    return Habits(renamed("spellings") if alike else {}, renamed("units"))
