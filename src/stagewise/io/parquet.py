"""A Parquet file, in its own types."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from stagewise.io.header import unique_names
from stagewise.tables.values import without_extension

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

BATCH_CELLS = 2**22  # 32 MB of doubles
LEAST_BATCH_ROWS = 1024  # with fewer, the fixed cost of each column would dominate
_LEAST_COUNTED_COLUMNS = 16  # a narrow file would otherwise come in batches of millions of rows


class Parquet:
    """Only the columns that are asked for are read."""

    separator: str | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.remarks: list[str] = []
        with self._open() as file:
            schema = file.schema_arrow
        names = unique_names(schema.names)
        types = [without_extension(pa.nulls(0, stored)).type for stored in schema.types]
        self.schemas = [pa.schema(zip(names, types, strict=True))]
        self._stored_names = dict(zip(names, schema.names, strict=True))

    def _open(self) -> "ParquetFile":
        from pyarrow.parquet import ParquetFile

        return ParquetFile(
            pa.OSFile(str(self.path)),
            pre_buffer=False,  # with the small buffer, so that a row group is never in memory whole
            buffer_size=2**16,
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after the year 2262
        )

    def batches(self, names: list[str]) -> Iterator[pa.Table]:
        """The named columns that the file has, or else its first, which gives the number of rows."""
        names = [name for name in names if name in self._stored_names] or list(self._stored_names)[:1]
        stored = [self._stored_names[name] for name in names]
        rows = max(LEAST_BATCH_ROWS, BATCH_CELLS // max(len(names), _LEAST_COUNTED_COLUMNS))
        with self._open() as file:
            for batch in file.iter_batches(rows, columns=stored):
                yield pa.table(list(map(without_extension, batch.select(stored).columns)), names)
