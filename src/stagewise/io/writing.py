"""Writing a table in the format that the file's extension names. Text stays text in all of them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from stagewise.io.paths import split_suffix
from stagewise.runtime.extras import require
from stagewise.runtime.files import StrPath, replacing
from stagewise.tables.values import decoded

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_WHOLE_FILES = (".parquet", ".pq", ".xlsx")


def check_format(path: StrPath) -> tuple[str, str]:
    """Return the extensions of format and compression, if such a file can be written."""
    suffix, compression = split_suffix(Path(path))
    is_text = suffix in _SEPARATORS or suffix in _JSON_LINES
    if compression == ".zip" or not (is_text or (suffix in _WHOLE_FILES and not compression)):
        raise ValueError(
            f"Cannot write {path}: end its name in .csv, .tsv, .csv.gz, .parquet, .jsonl or .xlsx."
        )
    if suffix == ".xlsx":
        require("xlsxwriter", "excel")
    return suffix, compression


def write_table(path: StrPath | None, table: pa.Table) -> None:
    """Write atomically. With no path, CSV goes to standard output."""
    write_batches(path, [table])


def write_batches(path: StrPath | None, batches: Iterable[pa.Table]) -> None:
    """Write one or more tables of the same columns as one, holding a single batch at a time."""
    if path is None:
        _write_csv(sys.stdout.buffer, iter(batches), ",")
        sys.stdout.buffer.flush()
        return
    suffix, compression = check_format(path)
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            _write_excel(scratch, iter(batches))
        elif suffix in _WHOLE_FILES:
            _write_parquet(scratch, iter(batches))
        else:
            with scratch.open("wb") as stored, _compressing(stored, compression, Path(path).name) as file:
                if suffix in _JSON_LINES:
                    _write_json_lines(file, iter(batches))
                else:
                    _write_csv(file, iter(batches), _SEPARATORS[suffix])


def _compressing(file: IO[bytes], compression: str, name: str) -> Any:
    """A stream that compresses into `file`. Gzip records a `name`, which must not be the scratch file's."""
    if compression == ".gz":
        return gzip.GzipFile(name, "wb", fileobj=file)
    if compression == ".zst":
        return pa.CompressedOutputStream(file, "zstd")
    if compression == ".bz2":
        return bz2.open(file, "wb")
    return lzma.open(file, "wb") if compression == ".xz" else file


def _for_csv(values: pa.Array) -> pa.Array:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    values = decoded(values)
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"\.0+(Z|[-+]\d+)?$", r"\1")
    if values.type not in (pa.string(), pa.large_string(), pa.string_view(), pa.binary()):
        return values
    values = values.cast(pa.string())
    formula = pc.match_substring_regex(values, r"(?s)^\s*[-+=@].|^[\t\r]")
    if not pc.any(formula).as_py():
        return values
    number = pc.match_substring_regex(values, r"^\s*[-+][\d.,]+([eE][-+]?\d+)?$")
    return pc.if_else(pc.and_not(formula, number), pc.binary_join_element_wise("'", values, ""), values)


def _write_csv(file: IO[bytes], batches: Iterator[pa.Table], separator: str) -> None:
    for number, batch in enumerate(batches):
        if number == 0:
            header = io.StringIO()
            names = _for_csv(pa.array(batch.column_names)).to_pylist()
            csv.writer(header, delimiter=separator).writerow(names)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        batch = pa.table([_for_csv(column.combine_chunks()) for column in batch.columns], batch.column_names)
        text = (column for column in batch.columns if column.type == pa.string())
        quote = any(pc.any(pc.match_substring_regex(column, '[,;\t"\r\n]')).as_py() for column in text)
        style = "needed" if quote else "none"
        arrow_csv.write_csv(
            batch,
            file,
            arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style),
        )


def _write_parquet(path: Path, batches: Iterator[pa.Table]) -> None:
    from pyarrow import parquet

    first = next(batches)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _rows(batch: pa.Table) -> Iterator[list[object]]:
    """Rows of Python values, for formats that have no NaN and no infinity."""
    for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
        yield list(map(_finite, row))


def _finite(cell: object) -> object:
    if not isinstance(cell, float) or math.isfinite(cell):
        return cell
    return None if math.isnan(cell) else str(cell)


def _write_json_lines(file: IO[bytes], batches: Iterator[pa.Table]) -> None:
    dump = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for batch in batches:
        names = batch.column_names
        file.write("".join(dump(dict(zip(names, row, strict=True))) + "\n" for row in _rows(batch)).encode())


def _write_excel(path: Path, batches: Iterator[pa.Table]) -> None:
    options = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "remove_timezone": True,  # a sheet has no zones, so it gets the local clock time
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    first = next(batches)
    rows = chain([first.column_names], chain.from_iterable(map(_rows, chain([first], batches))))
    with require("xlsxwriter", "excel").Workbook(path, options) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            for position, cell in enumerate(row):
                long = isinstance(cell, int) and abs(cell) >= 10**15  # a sheet would round it
                if long or isinstance(cell, str | bytes | list | dict):
                    failed = sheet.write_string(number, position, str(cell))
                else:
                    failed = sheet.write(number, position, cell)
                if failed:
                    raise ValueError("A sheet has too few rows, columns or characters for this. Write CSV.")
