"""A table in a file, a folder or a glob, read whole or in batches, with each column in one type."""

import copy
import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from stagewise.io import paths
from stagewise.io.delimited import Delimited
from stagewise.io.jsonlines import JsonLines
from stagewise.io.letor import Letor, is_letor
from stagewise.io.options import ReadOptions
from stagewise.io.parquet import Parquet
from stagewise.io.rows import RowRules, data_rows
from stagewise.io.survey import Habits, Survey
from stagewise.io.workbook import Workbook
from stagewise.runtime.files import StrPath
from stagewise.runtime.notes import note
from stagewise.runtime.text import fold
from stagewise.runtime.threads import parallel_map
from stagewise.tables.schema import listing
from stagewise.tables.spellings import Spelling

Kinds = Mapping[str, str | None]
"""The columns to read, each with the kind of `Column` that it must be, or None to let its cells decide.

The kind "quantity" takes numbers or durations.
"""
Reader = Delimited | Workbook | Parquet | JsonLines | Letor
"""Each has a `separator`, `remarks` on the layout, `batches` of rows, and the `schemas` of those."""
_UNREADABLE = (
    *(ValueError, OSError, EOFError, RuntimeError, pa.ArrowException),
    *(csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
# With less work than this, threads mostly wait for each other.
_LEAST_THREADED_ROWS = 10_000
_LEAST_THREADED_CELLS = 750_000
_MOST_REFUSALS = 20


class _Part(NamedTuple):
    """One file, and the constant columns that its folders give it."""

    path: Path
    reader: Reader
    keys: dict[str, str | None]


def read_table(path: StrPath, options: ReadOptions | None = None) -> pa.Table:
    """Read all columns, cleaned and typed. Those with neither a name nor a value are left out."""
    file = TableFile(path, options)
    table = file.read(dict.fromkeys(file.names))
    empty = [name for name in file.names if is_unnamed(name) and table[name].null_count == len(table)]
    return table.drop_columns(empty) if empty else table


def is_unnamed(name: str) -> bool:
    """Whether this is what a column is called if its file gives it no name."""
    return re.fullmatch(r"column\d+", name) is not None


class TableFile:
    """`read` gives the table whole. For batches, call `settle` once and `batches` any number of times."""

    def __init__(self, path: StrPath, options: ReadOptions | None = None, rules: RowRules | None = None):
        self.path = path
        self.options = options or ReadOptions()
        self.rules = rules or RowRules()
        self.paths = paths.find_files(path)
        self.spellings: dict[str, Spelling] = {}
        """How each settled column of text is written."""
        self.habits = Habits()
        self.types: dict[str, pa.DataType] = {}
        """The types as they stand in the files."""
        self._parts: list[_Part] = []
        for file in self.paths:
            self._add_part(file)
        self.names = list(self.types)
        self.separator = self._parts[0].reader.separator
        self.remarks = self._parts[0].reader.remarks
        """What was skipped or assumed above the data of the first file."""
        self.typed = all(isinstance(part.reader, Parquet) for part in self._parts)
        """Whether the files hold typed columns, which are cheap to read again."""

    def _add_part(self, file: Path) -> None:
        with _reading(file):
            reader = _open(file.absolute(), self.options, alone=len(self.paths) == 1)
        names = {name for schema in reader.schemas for name in schema.names}
        keys = {key: value for key, value in paths.folder_keys(file, self.path).items() if key not in names}
        odd = (names | keys.keys()) ^ self.types.keys()
        if self._parts and odd and not isinstance(reader, JsonLines | Letor):
            raise ValueError(f"{file} and {self.paths[0]} differ in the columns {listing(sorted(odd))}.")
        for schema in *reader.schemas, pa.schema(dict.fromkeys(keys, pa.string())):
            for name, stored in zip(schema.names, schema.types, strict=True):
                self.types[name] = _common_type(self.types[name], stored) if name in self.types else stored
        self._parts.append(_Part(file, reader, keys))

    def part(self, number: int) -> "TableFile":
        """One of the files alone, read in the types and spellings of them all."""
        one = copy.copy(self)
        one.paths = [self.paths[number]]
        one._parts = [self._parts[number]]
        return one

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(fold(name), []).append(name)
        return found

    def _type_of(self, name: str) -> pa.DataType | None:
        """A column's type in the files, which may hold it without listing it; None if they lack it."""
        if name in self.types:
            return self.types[name]
        sparse = all(isinstance(part.reader, Letor) for part in self._parts)
        return pa.float64() if sparse and Letor.implies(name) else None

    def find(self, *names: str) -> list[str]:
        """The file's own names for these columns, which may differ in letter case and outer spaces."""
        found = [
            [name] if self._type_of(name) is not None else self._by_folded_name.get(fold(name), [])
            for name in names
        ]
        absent = [name for name, matches in zip(names, found, strict=True) if len(matches) != 1]
        if not absent:
            return [matches[0] for matches in found]
        sentences = [f"{self.path} has no column {listing(absent)}. It has {listing(self.names, 30)}."]
        sentences += self.remarks
        if self.separator and len(self.names) == 1:
            sentences.append("If it has more, pass --separator, such as --separator space.")
        elif isinstance(self._parts[0].reader, Delimited | Workbook) and len(absent) == len(names):
            sentences.append("If those are not the names, pass --skip-rows or --header.")
        raise ValueError(" ".join(sentences))

    def raw_batches(self, names: Iterable[str]) -> Iterator[pa.Table]:
        """These columns as they stand in the file."""
        schema = pa.schema({name: self._type_of(name) for name in names})
        for part in self._parts:
            for remark in part.reader.remarks:
                note(remark)
            with _reading(part.path):
                batches = part.reader.batches(schema.names)
                if isinstance(part.reader, Delimited | Workbook):
                    batches = data_rows(batches, self.rules)
                for batch in filter(len, batches):
                    yield _conformed(batch, schema, part.keys)

    def convert(self, raw: pa.Table) -> pa.Table:
        """A raw batch in the types that have been settled for its columns."""
        return _read_text(raw, self.spellings, lambda name, text: self.spellings[name].parse(text))

    def batches(self, names: Iterable[str]) -> Iterator[pa.Table]:
        """These columns in their settled types."""
        return map(self.convert, self.raw_batches(names))

    def settle(self, kinds: Kinds, habits: Habits | None = None) -> None:
        """Pass over the columns of text, to find their spellings."""
        if texts := {name: kind for name, kind in kinds.items() if self._is_text(name, kind)}:
            self.scan(texts, lambda: lambda batch: None, habits)

    def read(self, kinds: Kinds, habits: Habits | None = None) -> pa.Table:
        """Settle these columns and return them."""
        batches: list[pa.Table] = []

        def begin() -> Callable[[pa.Table], None]:
            batches.clear()
            return batches.append

        self.require_rows(self.scan(kinds, begin, habits))
        return pa.concat_tables(batches)

    def require_rows(self, rows: int) -> None:
        if not rows:
            raise ValueError(f"{self.path} has no rows of data.")

    def scan(
        self, kinds: Kinds, begin: Callable[[], Callable[[pa.Table], None]], habits: Habits | None = None
    ) -> int:
        """Settle these columns, handing each batch to the function that `begin` returns; count the rows.

        That takes one pass, unless a late cell changes a column's type. Then it begins again.
        """
        texts = (name for name, kind in kinds.items() if self._is_text(name, kind))
        surveys = {name: Survey(name, kinds[name], self.options, habits) for name in texts}
        while True:
            rows = self._pass(list(kinds), surveys, begin())
            proven = {survey.proven for survey in surveys.values()}
            if not any(survey.stale for survey in surveys.values()):
                for survey in surveys.values():
                    survey.settle(proven, self.separator)
            if not any(survey.stale for survey in surveys.values()):
                break
        self._raise_refusals(surveys.values())
        self.spellings |= {name: survey.spelling for name, survey in surveys.items()}
        self.habits = Habits(
            spellings={name: habit for name, survey in surveys.items() if (habit := survey.habit(proven))},
            units={name: spelling.unit for name, spelling in self.spellings.items() if spelling.unit},
        )
        return rows

    def _is_text(self, name: str, kind: str | None) -> bool:
        """Whether cells must be parsed. A file's own categories stay so, unless another kind is asked for."""
        stored = self._type_of(name)
        assert stored is not None  # `find` has checked the name
        if pa.types.is_dictionary(stored):
            return stored.value_type in _TEXT and kind is not None
        return stored in _TEXT

    def _pass(self, names: list[str], surveys: dict[str, Survey], take: Callable[[pa.Table], None]) -> int:
        rows = 0
        for survey in surveys.values():
            survey.stale = False

        def read(name: str, text: pa.ChunkedArray) -> pa.Array:
            return surveys[name].read(text, rows)

        for raw in self.raw_batches(names):
            batch = _read_text(raw, surveys, read)
            if not any(survey.stale or survey.refusal for survey in surveys.values()):
                take(batch)
            rows += len(raw)
        return rows

    def _raise_refusals(self, surveys: Iterable[Survey]) -> None:
        """Name all columns that cannot be read, so that one run shows everything there is to correct."""
        refusals = []
        for survey in surveys:
            survey.check_text()
            refusals += [survey.refusal] if survey.refusal else []
        if len(refusals) > _MOST_REFUSALS:
            refusals[_MOST_REFUSALS:] = [f"And {len(refusals) - _MOST_REFUSALS:,} more columns."]
        if refusals:
            raise ValueError(f"Cannot read {self.path}: " + "\n".join(refusals))


@contextmanager
def _reading(path: StrPath) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a ValueError that names it."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"Cannot read {path}: It is not text in the expected encoding, which is UTF-8 unless you pass "
            "another, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except _UNREADABLE as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _open(path: Path, options: ReadOptions, alone: bool) -> Reader:
    suffix, _ = paths.split_suffix(path)
    if suffix in paths.PARQUET_SUFFIXES:
        return Parquet(path)
    if suffix in paths.JSON_SUFFIXES:
        return JsonLines(path, options, alone)
    if suffix in paths.WORKBOOK_SUFFIXES:
        return Workbook(path, options)
    return Letor(path, options) if is_letor(path, options) else Delimited(path, options)


def _common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds the values of both: text, if no other does."""
    if one == other:
        return one
    if pa.types.is_dictionary(one) and pa.types.is_dictionary(other):
        return pa.dictionary(pa.int32(), _common_type(one.value_type, other.value_type))
    plain = [stored.value_type if pa.types.is_dictionary(stored) else stored for stored in (one, other)]
    try:
        schemas = [pa.schema({"": stored}) for stored in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _conformed(batch: pa.Table, schema: pa.Schema, keys: Mapping[str, str | None]) -> pa.Table:
    """One file's batch in the columns and types of the whole table."""
    if batch.schema == schema:
        return batch
    present = dict(zip(batch.column_names, batch.columns, strict=True))
    columns = []
    for name, wanted in zip(schema.names, schema.types, strict=True):
        values = present[name] if name in present else pa.repeat(keys.get(name), len(batch))
        columns.append(values if values.type == wanted else values.cast(wanted, safe=False))
    return pa.table(columns, schema.names)


def _read_text(
    raw: pa.Table, texts: Mapping[str, object], read: Callable[[str, pa.ChunkedArray], pa.Array]
) -> pa.Table:
    """Replace each column that is among `texts` by what `read` makes of its name and its text."""

    def converted(column: tuple[str, pa.ChunkedArray]) -> pa.Array:
        name, values = column
        if name not in texts:
            return values
        return read(name, values if values.type == pa.string() else values.cast(pa.string()))

    names = raw.column_names
    cells = len(raw) * len(texts.keys() & names)
    if not cells:
        return raw
    threads = pa.cpu_count() if len(raw) > _LEAST_THREADED_ROWS and cells > _LEAST_THREADED_CELLS else 1
    return pa.table(parallel_map(converted, zip(names, raw.columns, strict=True), threads), names)
