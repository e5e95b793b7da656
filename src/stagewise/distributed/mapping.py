"""Applying a function to each partition, lazily."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from stagewise.distributed.partitions import Table, check_aligned, mark
from stagewise.runtime.arrays import Array


def _apply(function: Callable[..., Array], number: int, names: str, *pieces: Any) -> Array:
    columns = dict(zip(names.split(), pieces, strict=True))
    if len(columns) > 1:
        check_aligned(number, {name: mark(piece) for name, piece in columns.items()})
    return function(**columns)


def map_rows(function: Callable[..., Array], columns: Mapping[str, Any], label: str) -> da.Array:
    """The Dask array of `function`'s results. It takes the columns by name, and gives a row for each row.

    It is called at once with no rows, for the result's shape and type, and is sent to each worker once.
    """
    table = Table(columns)
    blank, features = function(**table.blanks), columns[table.first]
    sizes: Any = features.chunks[0] if isinstance(features, da.Array) else (np.nan,) * table.count
    pieces = dict(table.keys)
    if table.in_memory:
        if np.isnan(sizes).any():
            sizes = dask.compute(*map(dask.delayed(len), table.parts[table.first]), optimize_graph=False)
        starts = table.starts_of(sizes)
        pieces |= {name: np.split(column, starts[1:-1]) for name, column in table.in_memory.items()}
    name = f"{label}-{uuid.uuid4().hex}"
    shared, rest = f"model-{name}", (0,) * (blank.ndim - 1)
    tasks: dict[Any, Any] = {shared: (cloudpickle.loads, cloudpickle.dumps(function))}
    for number, own in enumerate(zip(*pieces.values(), strict=True)):
        tasks[name, number, *rest] = (_apply, shared, number, " ".join(pieces), *own)
    graph = HighLevelGraph.from_collections(name, tasks, table.sources)  # type: ignore[arg-type]
    return da.Array(graph, name, (tuple(sizes), *((size,) for size in blank.shape[1:])), meta=blank)
