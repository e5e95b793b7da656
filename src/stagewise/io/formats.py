"""One file of each format, as batches of Arrow columns that are text or have the file's own types."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from stagewise.io import grids
from stagewise.io.options import ReadOptions
from stagewise.runtime.extras import require
from stagewise.runtime.notes import note
from stagewise.tables.schema import listing
from stagewise.tables.values import from_numpy, spell, without_extension

BATCH_BYTES = 2**24
BATCH_CELLS = 2**22
LEAST_BATCH_ROWS = 1024
LONGEST_LINE = 2**26
MOST_COLUMNS = 200_000
_NO_SEPARATOR = "\x1f"
_NUMBER_WITH_COMMAS = re.compile(r"\W{0,2}([\d.]+,\d+(e.?\d+)?|\d+(,\d{3})+(\.\d+)?)\W{0,2}", re.IGNORECASE)


def _open_zstd(path: Path, mode: str) -> Any:
    return (pa.input_stream if mode == "rb" else pa.output_stream)(str(path), compression="zstd")


COMPRESSIONS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
}


def split_suffix(path: Path) -> tuple[str, str]:
    """The extensions that name the format and the compression, in lower case. Either may be empty."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in (*COMPRESSIONS, ".zip") else (last, "")


def _open_text(path: Path, encoding: str) -> IO[str]:
    compression = split_suffix(path)[1]
    if compression != ".zip":
        return io.TextIOWrapper(COMPRESSIONS.get(compression, open)(path, "rb"), encoding)
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(members) != 1:
            raise ValueError(f"It holds {len(members)} files, not one. Unpack it first.")
        return io.TextIOWrapper(archive.open(members[0]), encoding)


def _line(stream: IO[str]) -> str:
    line = stream.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise ValueError(f"It has a line of more than {LONGEST_LINE:,} characters.")
    return line


def _chunks(stream: IO[str]) -> Iterator[str]:
    while chunk := stream.read(BATCH_BYTES):
        yield chunk + _line(stream)


def _named(names: list[str]) -> list[str]:
    if len(names) > MOST_COLUMNS:
        raise ValueError(f"It has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}.")
    names = [name or f"column{position}" for position, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Its header has more than one column called {listing(repeated)}.")
    return names


class Format(ABC):
    """An opened file."""

    types: dict[str, pa.DataType]
    separator: str | None = None

    @abstractmethod
    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        """At least the named columns. It may be called again and again."""


class Delimited(Format):
    """CSV and its relatives. Arrow parses; Python's stricter reader takes any chunk that is irregular."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.encoding = path, options.encoding
        csv.field_size_limit(LONGEST_LINE)
        with _open_text(path, self.encoding) as stream:
            head = stream.read(2**18) + _line(stream)
            head += "".join(_line(stream) for _ in range(5 - head.count("\n")))
        lines = list(islice(io.StringIO(head), grids.HEAD_ROWS))
        if "\0" in head[:200].partition("\n")[0] or head.startswith("PAR1\x15"):
            raise UnicodeError
        declared = re.fullmatch(r"sep=(.)\s*", lines[0]) if lines else None
        if declared:
            lines[0] = "\n"
        self.separator = options.separator or (declared[1] if declared else _likeliest_separator(lines))
        self.padded = f"{self.separator} " in head  # Arrow takes a quote after a space for text
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows, ends = [], [0]
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
        if all(map(grids.is_blank, rows)):
            raise ValueError("It is empty.")
        start, names = grids.find_header(rows)
        self.skipped = ends[start]
        self.types = dict.fromkeys(_named(names), pa.string())

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        return grids.data_rows(self._all_rows())

    def _all_rows(self) -> Iterator[pa.Table]:
        with _open_text(self.path, self.encoding) as stream:
            for _ in range(line := self.skipped):
                _line(stream)
            for chunk in _chunks(stream):
                count = chunk.count("\n") + (not chunk.endswith("\n"))
                table = self._regular(chunk, count)
                if table is None:
                    table, count = self._irregular(chain(io.StringIO(chunk), stream), count, line)
                line += count
                yield table

    def _regular(self, chunk: str, lines: int) -> pa.Table | None:
        from pyarrow import csv as arrow_csv

        if self.padded and f'{self.separator} "' in chunk:
            return None
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer((chunk if chunk.endswith("\n") else chunk + "\n").encode()),
                arrow_csv.ReadOptions(column_names=list(self.types), block_size=BATCH_BYTES // 4),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=self.types, null_values=[""], strings_can_be_null=True, check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table if len(table) == lines and "\n" not in (table[-1][-1].as_py() or "") else None

    def _irregular(self, lines: Iterator[str], count: int, before: int) -> tuple[pa.Table, int]:
        """Read `count` lines, and more if a quoted cell runs on. Return the rows and the lines used."""
        reader = csv.reader(lines, delimiter=str(self.separator), skipinitialspace=True, strict=True)
        rows, width = [], len(self.types)
        while reader.line_num < count:
            number = before + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise ValueError(
                    f"Line {number} has a quote that is not closed properly ({error})."
                ) from None
            if not grids.is_blank(row[width:]) or (len(row) < width and not grids.is_blank(row)):
                start = str(self.separator).join(row)[:60]
                raise ValueError(f"Line {number} has {len(row)} cells, but the header has {width}: {start!r}")
            rows.append(row[:width] + [""] * (width - len(row)))
        return grids.to_table(rows, list(self.types)), reader.line_num


def _likeliest_separator(lines: list[str]) -> str:
    """The one that cuts most rows into equally many cells. A comma loses ties: it may be a decimal mark."""

    def regularity(separator: str) -> float:
        parsed = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [row for row in parsed if not grids.is_blank(row)]
        width = grids.usual_width(rows) if rows else 1
        regular = [row for row in rows if len(row) == width]
        if width == 1 or (len(rows[0]) == 1 and _NUMBER_WITH_COMMAS.fullmatch(separator.join(regular[0]))):
            return 0  # a lone column, whose numbers may have commas
        return len(regular) / len(rows)

    scores = {separator: regularity(separator) for separator in "\t;|," if any(separator in x for x in lines)}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else _NO_SEPARATOR


class Workbook(Format):
    """One sheet of a spreadsheet."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        calamine = require("python_calamine", "excel")
        try:
            with path.open("rb") as file:
                book = calamine.CalamineWorkbook.from_filelike(file)
            sheets = book.sheet_names
            if options.sheet not in (None, *sheets):
                raise ValueError(f"It has no sheet {options.sheet!r}. Its sheets are {listing(sheets)}.")
            if options.sheet is None and len(sheets) > 1:
                note(f"Read the first of the sheets {listing(sheets)}. --sheet chooses another.")
            cells = book.get_sheet_by_name(options.sheet or sheets[0]).to_python()
        except calamine.CalamineError as error:
            raise ValueError(f"It is not a readable workbook: {error}") from None
        rows = [list(map(spell, row)) for row in cells]
        if all(map(grids.is_blank, rows[: grids.HEAD_ROWS])):
            raise ValueError("The sheet is empty.")
        start, names = grids.find_header(rows[: grids.HEAD_ROWS])
        self.table = grids.to_table(rows[start:], _named(names))
        self.types = dict.fromkeys(self.table.column_names, pa.string())

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        return grids.data_rows([self.table])


class Parquet(Format):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        with self._open() as file:
            schema = file.schema_arrow
        types = (without_extension(pa.nulls(0, kind)).type for kind in schema.types)
        self.types = dict(zip(_named(schema.names), types, strict=True))
        self.stored = dict(zip(self.types, schema.names, strict=True))

    def _open(self) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(pa.OSFile(str(self.path)), pre_buffer=False, buffer_size=2**16)

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        names = [name for name in names if name in self.types] or list(self.types)[:1]
        stored = [self.stored[name] for name in names]
        with self._open() as file:
            for batch in file.iter_batches(
                max(LEAST_BATCH_ROWS, BATCH_CELLS // max(len(names), 16)), columns=stored
            ):
                yield pa.table(list(map(without_extension, batch.select(stored).columns)), names)


class JsonLines(Format):
    """One object a line, or one array of objects. A key may be absent from any of them."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.encoding = path, options.encoding
        self.types = {}
        for batch in self.batches([]):
            for field in batch.schema:
                self.types[field.name] = common_type(self.types.get(field.name, field.type), field.type)
        if not self.types:
            raise ValueError("It is empty.")

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        from pyarrow import json as arrow_json

        with _open_text(self.path, self.encoding) as stream:
            line = 0
            for chunk in _chunks(stream):
                if line == 0 and chunk.lstrip().startswith("["):
                    yield _from_objects(json.loads(chunk + stream.read()))
                    return
                try:
                    yield arrow_json.read_json(pa.py_buffer(chunk.encode()))
                except pa.ArrowInvalid:  # Arrow refuses a key that holds both numbers and text
                    lines = enumerate(chunk.split("\n"), line + 1)
                    yield _from_objects([_json_line(text, number) for number, text in lines if text.strip()])
                line += chunk.count("\n")


def _json_line(text: str, number: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"Line {number} is not valid JSON: {error.msg}.") from None


def _from_objects(objects: list[Any]) -> pa.Table:
    if not all(isinstance(item, dict) for item in objects):
        raise ValueError("Each row must be a JSON object, from column names to values.")
    columns = {}
    for name in dict.fromkeys(chain.from_iterable(objects)):
        cells = (item.get(name) for item in objects)
        flat = (json.dumps(cell) if isinstance(cell, dict | list) else cell for cell in cells)
        values = from_numpy(np.fromiter(flat, object))
        columns[name] = pa.nulls(len(values)) if values.null_count == len(values) else values
    return pa.table(columns)


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds the values of both: text, if no other does."""
    if one == other:
        return one
    try:
        schemas = [pa.schema({"": one}), pa.schema({"": other})]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


FORMATS: dict[str, Callable[[Path, ReadOptions], Format]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), Delimited),
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JsonLines),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), Workbook),
}
