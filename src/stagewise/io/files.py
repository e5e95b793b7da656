"""A table in a file, a folder or a glob, read whole or in batches, with each column in one type."""

import copy
import csv
import glob
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from stagewise.io.formats import FORMATS, Delimited, JsonLines, Parquet, common_type, split_suffix
from stagewise.io.options import ReadOptions
from stagewise.io.spellings import parse
from stagewise.io.survey import RIVALS, Survey
from stagewise.io.writing import write_batches, write_table
from stagewise.runtime.files import StrPath
from stagewise.runtime.text import fold
from stagewise.runtime.threads import parallel_map
from stagewise.tables.schema import listing

__all__ = ["ReadOptions", "TableFile", "find_files", "read_table", "write_batches", "write_table"]

Kinds = Mapping[str, str | None]
"""The columns to read, each with the kind of `Column` that it must be, or None to let its cells decide."""
_UNREADABLE = (
    *(ValueError, OSError, EOFError, RuntimeError, pa.ArrowException),
    *(csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)
_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def read_table(path: StrPath, options: ReadOptions | None = None) -> pa.Table:
    """Read all columns, cleaned and typed. Those with neither a name nor a value are left out."""
    file = TableFile(path, options)
    table = file.read(dict.fromkeys(file.names))
    empty = [
        name
        for name in file.names
        if re.fullmatch(r"column\d+", name) and table[name].null_count == len(table)
    ]
    return table.drop_columns(empty)


def find_files(path: StrPath) -> list[Path]:
    """The file itself, or the tables in a folder or a glob, with part-2 before part-10."""
    root = Path(path)
    if root.is_file():
        return [root]
    if root.is_dir():
        inside = (
            file for file in root.rglob("*") if not re.search("(^|/)[._]", file.relative_to(root).as_posix())
        )
        found = [file for file in inside if split_suffix(file)[0] in FORMATS.keys() - {".txt", ".json"}]
    elif root.exists():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 - it may be absolute
    if not (files := [file for file in found if file.is_file()]):
        raise FileNotFoundError(f"{path} holds no table." if root.is_dir() else f"{path} does not exist.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


@contextmanager
def _reading(path: StrPath) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"Cannot read {path}: It is not text in the expected encoding, which is UTF-8 unless you pass "
            "another, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except _UNREADABLE as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


class TableFile:
    """`read` gives the table whole. For batches, call `settle` once and `batches` any number of times."""

    def __init__(self, path: StrPath, options: ReadOptions | None = None) -> None:
        self.path, self.options = path, options or ReadOptions()
        self.paths = find_files(path)
        self.spellings: dict[str, str] = {}
        self.habits: dict[str, str] = {}  # the spellings that can decide an ambiguous column of a later file
        self.types: dict[str, pa.DataType] = {}
        self._parts = []
        for file in self.paths:
            with _reading(file):
                part = FORMATS.get(split_suffix(file)[0], Delimited)(file.absolute(), self.options)
            keys = {key: value for key, value in self._folder_keys(file).items() if key not in part.types}
            types = part.types | dict.fromkeys(keys, pa.string())
            if self.types and (odd := types.keys() ^ self.types.keys()) and not isinstance(part, JsonLines):
                raise ValueError(f"{file} and {self.paths[0]} differ in the columns {listing(sorted(odd))}.")
            self.types |= {
                name: common_type(self.types.get(name, kind), kind) for name, kind in types.items()
            }
            self._parts.append((file, part, keys))
        self.names = list(self.types)
        self.separator = self._parts[0][1].separator
        self.typed = all(isinstance(part, Parquet) for _, part, _ in self._parts)
        """Whether the files hold typed columns, which are cheap to read again."""

    def _folder_keys(self, file: Path) -> dict[str, str | None]:
        """The columns that a partitioned folder holds in names such as year=2024."""
        folders = file.relative_to(self.path).parts[:-1] if Path(self.path).is_dir() else ()
        pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
        return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(fold(name), []).append(name)
        return found

    def part(self, number: int) -> "TableFile":
        """One of the files alone, read in the types and spellings of them all."""
        one = copy.copy(self)
        one.paths, one._parts = [self.paths[number]], [self._parts[number]]
        return one

    def find(self, *names: str) -> list[str]:
        """The file's own names for these columns, which may differ in letter case and outer spaces."""
        found = [[name] if name in self.types else self._folded.get(fold(name), []) for name in names]
        if absent := [name for name, matches in zip(names, found, strict=True) if len(matches) != 1]:
            raise ValueError(
                f"{self.path} has no column {listing(absent)}. It has {listing(self.names, 30)}."
            )
        return [matches[0] for matches in found]

    def raw_batches(self, names: Iterable[str]) -> Iterator[pa.Table]:
        """These columns as they stand in the file."""
        names = list(names)
        for file, part, keys in self._parts:
            with _reading(file):
                for batch in filter(len, part.batches(names)):
                    present = dict(zip(batch.column_names, batch.columns, strict=True))
                    yield pa.table({name: self._raw(name, present, keys, len(batch)) for name in names})

    def _raw(self, name: str, present: dict[str, pa.ChunkedArray], keys: Kinds, rows: int) -> pa.Array:
        values = present[name] if name in present else pa.repeat(keys.get(name), rows)
        return values if values.type == self.types[name] else values.cast(self.types[name], safe=False)

    def convert(self, raw: pa.Table) -> pa.Table:
        """A raw batch in the types that have been settled for its columns."""

        def converted(name: str) -> pa.Array:
            if name not in self.spellings:
                return raw[name]
            return parse(_text(raw[name]), self.spellings[name], self.options.missing)

        if self.spellings.keys().isdisjoint(raw.column_names):
            return raw
        return pa.table(_each(converted, raw), raw.column_names)

    def batches(self, names: Iterable[str]) -> Iterator[pa.Table]:
        """These columns in their settled types."""
        return map(self.convert, self.raw_batches(names))

    def settle(self, kinds: Kinds, usual: Mapping[str, str] | None = None) -> None:
        """Pass over the columns of text, to find their spellings. `usual` ones decide ambiguous columns."""
        texts = {name: kind for name, kind in kinds.items() if self._is_text(name, kind)}
        if texts:
            self.scan(texts, lambda: lambda batch: None, usual)

    def read(self, kinds: Kinds, usual: Mapping[str, str] | None = None) -> pa.Table:
        """Settle these columns and return them."""
        batches: list[pa.Table] = []

        def begin() -> Callable[[pa.Table], None]:
            batches.clear()
            return batches.append

        self.require_rows(self.scan(kinds, begin, usual))
        return pa.concat_tables(batches)

    def require_rows(self, rows: int) -> None:
        if not rows:
            raise ValueError(f"{self.path} has no rows of data.")

    def scan(
        self,
        kinds: Kinds,
        begin: Callable[[], Callable[[pa.Table], None]],
        usual: Mapping[str, str] | None = None,
    ) -> int:
        """Settle these columns, handing each batch to the function that `begin` returns; count the rows.

        That takes one pass, unless a late cell changes a column's type. Then it begins again.
        """
        texts = (name for name, kind in kinds.items() if self._is_text(name, kind))
        surveys = {name: Survey(name, kinds[name], self.options) for name in texts}
        while True:
            rows = self._pass(list(kinds), surveys, begin())
            if not _any_stale(surveys):
                self._decide(surveys, usual or {})
            if not _any_stale(surveys):
                break
        with _reading(self.path):
            for name, survey in surveys.items():
                survey.check_text()
                self.spellings[name] = survey.spelling
        return rows

    def _is_text(self, name: str, kind: str | None) -> bool:
        """Whether cells must be parsed. A file's own categories stay so, unless another kind is asked for."""
        stored = self.types[name]
        if pa.types.is_dictionary(stored):
            return stored.value_type in _TEXT and kind is not None
        return stored in _TEXT

    def _decide(self, surveys: dict[str, Survey], usual: Mapping[str, str]) -> None:
        """Settle the ambiguous columns. Those that must be read again become stale."""
        proven = {survey.spelling for survey in surveys.values() if survey.proven}
        with _reading(self.path):
            for name, survey in surveys.items():
                if survey.spelling not in RIVALS:
                    continue
                shown = proven & {survey.spelling, RIVALS[survey.spelling]}
                habit = shown.pop() if len(shown) == 1 else None
                if survey.ambiguous:
                    survey.decide(self._likeliest(survey, habit, usual.get(name)))
                if habit := habit if RIVALS[survey.spelling] in survey.candidates else survey.spelling:
                    self.habits[name] = habit

    def _pass(self, names: list[str], surveys: dict[str, Survey], take: Callable[[pa.Table], None]) -> int:
        start = 0
        for survey in surveys.values():
            survey.stale = False

        def read(name: str) -> pa.Array:
            return surveys[name].read(_text(raw[name]), start) if name in surveys else raw[name]

        for raw in self.raw_batches(names):
            with _reading(self.path):
                batch = pa.table(_each(read, raw), names) if surveys else raw
            if not _any_stale(surveys):
                take(batch)
            start += len(raw)
        return start

    def _likeliest(self, survey: Survey, habit: str | None, usual: str | None) -> str | None:
        """The spelling of an ambiguous column: as the file's other columns show, or as it was before."""
        assert survey.ambiguous is not None
        plain = survey.spelling == "." and "," not in survey.ambiguous[1]
        if plain and self.separator is None:  # outside CSV, this may be a true number beside cells of text
            return "."
        if habit or usual in (survey.spelling, RIVALS[survey.spelling]):
            return habit or usual
        return "." if plain and self.separator != ";" else None


def _any_stale(surveys: dict[str, Survey]) -> bool:
    return any(survey.stale for survey in surveys.values())


def _each(function: Callable[[str], Any], batch: pa.Table) -> list[Any]:
    """Apply a function to each column's name, on several threads if the columns are long."""
    return parallel_map(function, batch.column_names, pa.cpu_count() if len(batch) > 10_000 else 1)


def _text(values: pa.ChunkedArray) -> pa.Array:
    return (values if values.type == pa.string() else values.cast(pa.string())).combine_chunks()
