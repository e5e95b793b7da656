"""Reading a Dask collection with no cluster, one partition at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from dask.optimization import cull

from stagewise.distributed.partitions import (
    LocalRows,
    PartitionedTable,
    PartitionSummary,
    check_unchanged,
    summarize,
)


def _compute(graph: dict[Any, Any], keys: list[Any]) -> Any:
    return dask.get(cull(graph, keys)[0], keys)


@dataclass
class _Recomputed:
    """Partitions that are computed again for each pass over them."""

    graph: dict[Any, Any]
    summaries: list[tuple[Any, PartitionSummary]]

    def __iter__(self) -> Iterator[Any]:
        for key, known in self.summaries:
            (piece,) = _compute(self.graph, [key])
            check_unchanged(known, summarize(piece))
            yield piece


def all_rows(table: PartitionedTable) -> LocalRows:
    """All rows. The columns beside the features are kept in memory, and the features are not."""
    graph = dict(table.graph)
    summaries: dict[str, list[PartitionSummary]] = {name: [] for name in table.keys}
    kept: dict[str, Any] = {name: [] for name in table.keys if name != table.first}
    for keys in zip(*table.keys.values(), strict=True):
        for name, piece in zip(table.keys, _compute(graph, list(keys)), strict=True):
            summaries[name].append(summarize(piece))
            if name in kept and len(piece):
                kept[name].append(piece.copy())  # a view could keep the features alive
    rows = table.starts(summaries)[-1]
    features = zip(table.keys[table.first], summaries[table.first], strict=True)
    kept[table.first] = _Recomputed(graph, [(key, found) for key, found in features if found.rows])
    kept |= {name: [column] for name, column in table.in_memory.items()}
    return LocalRows(kept, table.blanks, np.arange(rows, dtype=np.uint32))
