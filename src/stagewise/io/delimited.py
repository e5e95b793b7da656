"""CSV and its relatives, as columns of text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from stagewise.io import streams
from stagewise.io.header import HEAD_ROWS, find_header
from stagewise.io.options import SPACES, ReadOptions
from stagewise.io.separators import NO_SEPARATOR, find_separator, split_lines, unaligned
from stagewise.io.streams import LONGEST_LINE, Block, read_line
from stagewise.runtime.notes import note

_HEAD_CHARACTERS = 2**18  # enough lines to tell the layout, and quick to read twice
_LEAST_HEAD_LINES = 5  # a header and some rows, however long they are
_LONGEST_FOOTER = 20  # lines
_LARGEST_BLOCK = 2**25  # bounds the memory for a very wide file
_COLUMNS_PER_BLOCK = 1600  # each column has a fixed cost in each block, so a wide file takes larger blocks
_INSIDE_QUOTES = r'[^"]*+(?:""[^"]*+)*+'


class _OpenQuoteError(ValueError):
    """A block ends inside a quoted cell, which the next block may close."""


class _Cells(NamedTuple):
    """The rows of a block, and its irregular lines."""

    table: pa.Table
    blank_lines: int = 0
    short_rows: int = 0
    first_short: str = ""
    """A sentence on the first short row."""
    short_ending: tuple[int, ...] = ()
    """The numbers of cells in the short rows with which the block ends."""


class Delimited:
    """Arrow splits the cells. Rows that it sets aside for their number of cells are mended or refused."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding
        lines = _first_lines(path, options)
        declared = re.fullmatch(r"sep=(.)\s*", lines[0]) if lines else None  # a line for Excel
        if declared:
            lines[0] = "\n"
        self.separator: str | None = options.separator or (declared[1] if declared else find_separator(lines))
        self._aligned = self.separator == SPACES
        self._delimiter = NO_SEPARATOR if self._aligned else self.separator
        self._padded = any(f"{self.separator} " in line for line in lines)
        rows = split_lines(lines, self.separator)
        header = find_header([row for row, _ in rows], options)
        self._skipped = (options.skip_rows or 0) + (rows[header.start - 1][1] if header.start else 0)
        self.remarks = header.remarks
        self.schemas = [pa.schema(dict.fromkeys(header.names, pa.string()))]

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        """All rows and columns, without blank lines."""
        blank_lines = 0
        short_rows = 0
        first_short = ""
        ending: tuple[int, ...] = ()
        for batch in self._parsed_batches():
            for cells in batch:
                blank_lines += cells.blank_lines
                short_rows += cells.short_rows
                first_short = first_short or cells.first_short
                all_short = len(cells.short_ending) == len(cells.table)
                ending = (ending + cells.short_ending if all_short else cells.short_ending)[-_LONGEST_FOOTER:]
            yield pa.concat_tables(cells.table for cells in batch)
        is_footer = set(ending) == {1} and len(self.schemas[0]) > 2
        if short_rows == len(ending) and (short_rows == 1 or is_footer):
            raise ValueError(f"{first_short} The file may have been cut off, or end in remarks.")
        if short_rows:
            note(f"{short_rows:,} row(s) lack their last cells, which count as missing. {first_short}")
        if blank_lines:
            note(f"Skipped {blank_lines:,} empty line(s).")

    def _parsed_batches(self) -> Iterator[list[_Cells]]:
        """Blocks are parsed as if each began a row. One that does not is parsed again with the one before."""
        size = min(streams.BLOCK_BYTES * (1 + len(self.schemas[0]) // _COLUMNS_PER_BLOCK), _LARGEST_BLOCK)
        blocks = streams.read_blocks(self.path, self.encoding, size, self._skipped)
        unfinished = None
        for batch in streams.parse_in_batches(self._parse, blocks, size):
            parsed = []
            for block, future in batch:
                block = unfinished.followed_by(block) if unfinished else block
                try:
                    parsed.append(self._parse(block) if unfinished else future.result())
                    unfinished = None
                except _OpenQuoteError:
                    if len(block.data) > size + LONGEST_LINE:
                        raise
                    unfinished = block
            if parsed:
                yield parsed
        if unfinished:
            self._parse(unfinished)  # raises, now that no block is left to close the quote

    def _parse(self, block: Block) -> _Cells:
        block = block._replace(data=self._without_padding(block.data))
        table, ragged = self._split(block.data)
        if len(table) == block.lines and "\n" not in (table[-1][-1].as_py() or ""):
            return _Cells(table)  # one row in each line
        empty_lines = block.lines - len(table) - len(ragged) - self._count_quoted_line_ends(block)
        return self._mend(block, table, ragged, empty_lines)

    def _without_padding(self, data: bytes) -> bytes:
        """Arrow knows no aligned columns, and takes a quote after a space for text."""
        if self._aligned:
            return unaligned(data.decode()).encode()
        if self._padded and b' "' in data:
            quoted = rf'(?<![^{re.escape(self._delimiter)}\n]) *+("{_INSIDE_QUOTES}"?)'
            return re.sub(quoted.encode(), rb"\1", data)
        return data

    def _split(self, data: bytes) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        """The rows that have as many cells as the header, and the others."""
        schema = self.schemas[0]
        ragged = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=schema.names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter,
                ignore_empty_lines=len(schema) > 1,  # in a lone column, it is a missing value
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )
        return table, ragged

    def _count_quoted_line_ends(self, block: Block) -> int:
        """Also refuse a stray quote, with which Arrow would silently swallow the rows up to the next one."""
        end_of_cell = rf"{re.escape(self._delimiter)}\n"
        quoted = rf'"(?<![^{end_of_cell}]")({_INSIDE_QUOTES})("?)( *[{end_of_cell}])?'
        count = 0
        for cell in re.finditer(quoted.encode(), block.data):
            text, closing_quote, end = cell.groups()
            if b"\n" in text and not end:
                message = f"Line {block.line_at(cell.start())} has a quote that is not closed properly."
                raise ValueError(message) if closing_quote else _OpenQuoteError(message)
            count += text.count(b"\n")
        return count

    def _mend(self, block: Block, table: pa.Table, ragged: list[arrow_csv.InvalidRow], empty: int) -> _Cells:
        """Put the ragged rows back in their places. Those of only spaces are blank lines."""
        rows = [row for row in ragged if row.actual_columns > 1 or row.text.strip()]
        blank_lines = empty + len(ragged) - len(rows)
        if not rows:
            return _Cells(table, blank_lines)
        mended, _ = self._split("".join(self._at_full_width(row, block) + "\n" for row in rows).encode())
        numbers = np.arange(1, len(table) + len(ragged) + 1)
        regular = np.setdiff1d(numbers, [row.number for row in ragged])
        places = np.concatenate([regular, [row.number for row in rows]])
        table = pa.concat_tables([table, mended]).take(np.argsort(places))
        short = [
            row
            for row in rows
            if row.actual_columns < row.expected_columns and row.text.strip(f" {self._delimiter}")
        ]
        if not short:
            return _Cells(table, blank_lines)
        last_whole = np.setdiff1d(places, [row.number for row in short]).max(initial=0)
        ending = tuple(row.actual_columns for row in short if row.number > last_whole)
        return _Cells(table, blank_lines, len(short), self._describe(short[0], block), ending)

    def _at_full_width(self, row: arrow_csv.InvalidRow, block: Block) -> str:
        """Add the cells that a row leaves off, or take away empty ones past the last column."""
        extra = row.actual_columns - row.expected_columns
        is_comment = row.text.startswith(("# ", "##", "//"))
        if extra < 0 and not is_comment and not self._aligned:  # if aligned, any cell may be the absent one
            return row.text + self._delimiter * -extra
        kept, *others = row.text.rsplit(self._delimiter, abs(extra))
        if extra < 0 or any(cell.strip() not in ("", '""') for cell in others):
            raise ValueError(self._describe(row, block))
        return kept

    def _describe(self, row: arrow_csv.InvalidRow, block: Block) -> str:
        line = block.line_at((b"\n" + block.data).find(f"\n{row.text}\n".encode()))
        start = row.text[:60].replace(NO_SEPARATOR, " ")
        return f"Line {line} has {row.actual_columns} cells, not {row.expected_columns}: {start!r}."


def _first_lines(path: Path, options: ReadOptions) -> list[str]:
    csv.field_size_limit(LONGEST_LINE)
    with streams.open_text(path, options.encoding) as stream:
        for _ in islice(iter(lambda: read_line(stream), ""), options.skip_rows or 0):
            pass
        head = stream.read(_HEAD_CHARACTERS) + read_line(stream)
        head += "".join(read_line(stream) for _ in range(_LEAST_HEAD_LINES - head.count("\n")))
    if "\0" in head[:200].partition("\n")[0] or head.startswith("PAR1\x15"):  # UTF-16, or no text at all
        raise UnicodeError
    return list(islice(io.StringIO(head), HEAD_ROWS + (options.header or 0)))
