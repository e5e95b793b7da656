"""What a column holds, gathered batch by batch in bounded memory."""

from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.tables.values import decoded, to_keys, to_numpy

MOST_COUNTED = 1000  # bounds the memory for a column of ids
_FIRST_TEXTS = 200  # enough to tell phrases from ids
DISTINCT_ROWS = 1_000_000
"""A column is taken to differ in every row if it does so in this many."""


class Profile:
    """Counts missing cells. With `counted`, also each value; with `distinct`, looks for a repeated one."""

    def __init__(self, stored: pa.DataType, kind: str, counted: bool, distinct: bool) -> None:
        self.type = stored
        self.kind = kind
        self.rows = self.missing = 0
        self.counts: Counter[Any] | None = Counter() if counted else None
        """How often each value occurs, as a key, unless there are more than `MOST_COUNTED`."""
        self.examples: list[Any] = []
        self.first_texts: list[str] = []
        """The first cells, if they are text and `distinct` is asked."""
        self.infinite = 0
        self.whole = True
        """Of numbers that are `counted` or `distinct`."""
        self._closely = counted or distinct
        self._seen: list[pa.Array] | None = [] if distinct else None
        self._distinct = False

    def add(self, column: pa.ChunkedArray) -> None:
        self.missing += column.null_count
        for chunk in column.chunks if self._closely else ():
            if self.kind == "number":
                self._measure(chunk)
            if self.counts is not None:
                self._count(self.counts, chunk)
        if self._seen is not None and self.kind == "category" and not self.first_texts:
            self.first_texts = [cell for cell in column[:_FIRST_TEXTS].to_pylist() if isinstance(cell, str)]
        if self._seen is not None:
            self._seen += map(decoded, column[: min(len(column), DISTINCT_ROWS - self.rows)].chunks)
        self.rows += len(column)
        if self._seen is not None:
            if self.rows == len(column) and not _all_differ([decoded(column[:999].combine_chunks())]):
                self._seen = None
            elif self.rows >= DISTINCT_ROWS:
                self._distinct = self.distinct
                self._seen = None

    @property
    def distinct(self) -> bool:
        return self._distinct if self._seen is None else _all_differ(self._seen)

    def _measure(self, chunk: pa.Array) -> None:
        values = to_numpy(chunk)
        if values.dtype.kind == "f":
            self.infinite += int(np.count_nonzero(np.isinf(values)))
            self.whole &= bool(np.all((values == np.floor(values)) & (np.abs(values) < 2.0**63)))

    def _count(self, counts: Counter[Any], chunk: pa.Array) -> None:
        found = pc.value_counts(chunk.drop_null())
        values, sizes = (part[: MOST_COUNTED + 1] for part in found.flatten())
        for key, size in zip(to_keys(values).to_pylist(), sizes.to_pylist(), strict=True):
            counts[key] += size
        self.examples = list(islice(counts, 4))
        if len(counts) > MOST_COUNTED:
            self.counts = None


def _all_differ(chunks: list[pa.Array]) -> bool:
    values = pa.chunked_array(chunks)
    return len(pc.unique(values)) == len(values)
