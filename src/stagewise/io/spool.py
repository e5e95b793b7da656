"""Batches that have been parsed once, kept so that they can be read again cheaply."""

import os
import tempfile
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

MEMORY_BYTES = 2**27  # 128 MB: ordinary tables never touch the disk


class Spool:
    """Tables in memory while they are few, and past `MEMORY_BYTES` in a temporary file.

    The file has no name, so the system frees it however the process ends. Unless it `spills`, a spool that
    grows too large drops its tables and stays empty.
    """

    def __init__(self, spills: bool = True) -> None:
        self.spills = spills
        self._tables: list[pa.Table] = []
        self._file: IO[bytes] | None = None
        self._spans: list[tuple[int, int]] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._tables) + len(self._spans)

    @property
    def in_memory(self) -> bool:
        return self._file is None

    def append(self, table: pa.Table) -> None:
        self._tables.append(table)
        self._bytes += table.nbytes
        if self._bytes > MEMORY_BYTES and not self.spills:
            self._tables.clear()
        elif self._bytes > MEMORY_BYTES:
            try:
                self._spill()
            except OSError as error:
                raise OSError(
                    f"Cannot keep the parsed table in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with more room."
                ) from None

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()
        file = self._file
        for table in self._tables:
            start = file.seek(0, os.SEEK_END)
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            self._spans.append((start, file.tell() - start))
        file.flush()
        self._tables.clear()

    def __getitem__(self, number: int) -> pa.Table:
        if self._file is None:
            return self._tables[number]
        start, size = self._spans[number]
        buffer = pa.allocate_buffer(size)
        self._file.seek(start)
        self._file.readinto(buffer)  # type: ignore[attr-defined]
        return pa.ipc.open_stream(buffer).read_all()

    def __iter__(self) -> Iterator[pa.Table]:
        """The rows in order. Those in memory come as one table."""
        if self._tables:
            return iter([pa.concat_tables(self._tables)])
        return map(self.__getitem__, range(len(self)))

    def __del__(self) -> None:
        self.clear()

    def clear(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None
        self._tables = []
        self._spans = []
        self._bytes = 0
