"""Applying a function to each partition, lazily."""

import functools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from stagewise.distributed.partitions import (
    PartitionedTable,
    check_aligned,
    is_dask_frame,
    may_reorder,
    summarize,
)
from stagewise.runtime.arrays import Array

RowFunction = Callable[..., Array]


def map_rows(function: RowFunction, columns: Mapping[str, Any], label: str) -> da.Array:
    """Return the Dask array of `function`'s results. It takes columns by name, and gives a row for each row.

    It is called at once with no rows, for the result's shape and type, and is sent to each worker once.
    """
    table = PartitionedTable(columns)
    blank = function(**table.blanks)
    given = {name: column for name, column in columns.items() if column is not None}
    if all(map(is_dask_frame, given.values())) and may_reorder(given[table.first]):
        return _map_frames(function, given, blank)
    return _map_table(function, table, given[table.first], blank, label)


def _apply(function: RowFunction, number: int, names: str, *pieces: Any) -> Array:
    """Call `function` on partition `number` of each column. `names` is text, so that Dask leaves it be."""
    columns = dict(zip(names.split(), pieces, strict=True))
    if len(columns) > 1:
        check_aligned(number, {name: summarize(piece) for name, piece in columns.items()})
    return function(**columns)


def _map_table(
    function: RowFunction, table: PartitionedTable, features: Any, blank: Array, label: str
) -> da.Array:
    """Add a task for each partition to the table's graph."""
    sizes: Any = features.chunks[0] if isinstance(features, da.Array) else (np.nan,) * table.count
    pieces = dict(table.keys)
    if table.in_memory:
        if np.isnan(sizes).any():
            sizes = dask.compute(*map(dask.delayed(len), table.parts[table.first]), optimize_graph=False)
        starts = table.starts_of(sizes)
        pieces |= {name: np.split(column, starts[1:-1]) for name, column in table.in_memory.items()}
    name = f"{label}-{uuid.uuid4().hex}"
    function_key = f"model-{name}"
    other_axes = (0,) * (blank.ndim - 1)
    tasks: dict[Any, Any] = {function_key: (cloudpickle.loads, cloudpickle.dumps(function))}
    for number, own in enumerate(zip(*pieces.values(), strict=True)):
        tasks[name, number, *other_axes] = (_apply, function_key, number, " ".join(pieces), *own)
    graph = HighLevelGraph.from_collections(name, tasks, table.sources)  # type: ignore[arg-type]
    return da.Array(graph, name, _chunks(sizes, blank), meta=blank)


def _chunks(sizes: Sequence[float], blank: Array) -> tuple[tuple[float, ...], ...]:
    return (tuple(sizes), *((size,) for size in blank.shape[1:]))


def _map_frames(function: RowFunction, columns: Mapping[str, Any], blank: Array) -> da.Array:
    """Map through `map_partitions`, so that rows come in the order that Dask's optimizer gives them."""
    features, *others = columns.values()
    sent = dask.delayed(cloudpickle.loads)(
        cloudpickle.dumps(function), dask_key_name=f"model-{uuid.uuid4().hex}"
    )
    boxes = features.map_partitions(
        _apply_boxed, sent, " ".join(columns), *others, meta=(None, object), enforce_metadata=False
    )
    blocks = [
        da.from_delayed(dask.delayed(_unbox)(box), (np.nan, *blank.shape[1:]), meta=blank)
        for box in boxes.to_delayed()
    ]
    return _FrameResults.of(da.concatenate(blocks), boxes, ())


def _apply_boxed(
    features: Any, function: RowFunction, names: str, *others: Any, partition_info: dict[str, Any]
) -> Any:
    """Return a partition's results as the one item of a series, which can carry any shape."""
    import pandas

    box = np.empty(1, object)
    box[0] = _apply(function, partition_info["number"], names, features, *others)
    return pandas.Series(box)


def _unbox(box: Any) -> Array:
    return box.iloc[0]


def _as_column(frame: Any, box: Any, position: tuple[int, ...]) -> Any:
    import pandas

    index: Any = (slice(None), *position)
    return pandas.Series(_unbox(box)[index], frame.index)


class _FrameResults(da.Array):
    """Results for a dataframe that has been merged or shuffled, which stay with their rows in `assign`.

    Assigning a plain array would run the shuffle once for the array and once for the dataframe, each with its
    own order of rows. `assign` calls a value that is callable, so this one can join the dataframe's own plan.
    """

    _boxes: Any = None
    _position: tuple[int, ...] = ()

    @classmethod
    def of(cls, array: da.Array, boxes: Any, position: tuple[int, ...]) -> "_FrameResults":
        """Wrap `array`, which is `[:, *position]` of the results in `boxes`."""
        results = cls(array.dask, array.name, array.chunks, array.dtype)
        results._boxes = boxes
        results._position = position
        return results

    def __reduce__(self) -> Any:
        return da.Array, (self.dask, self.name, self.chunks, self.dtype)

    def __getitem__(self, index: Any) -> da.Array:
        selected = super().__getitem__(index)
        if not (isinstance(index, tuple) and index):
            return selected
        rows, *position = index
        all_rows = isinstance(rows, slice) and rows == slice(None)
        if all_rows and all(isinstance(item, int | np.integer) for item in position):
            return self.of(selected, self._boxes, (*self._position, *position))
        return selected

    def __call__(self, frame: Any) -> Any:
        if self.ndim > 1:
            raise ValueError("Only one column of results can be assigned at a time, as in results[:, 0].")
        column = functools.partial(_as_column, position=self._position)
        return frame.map_partitions(column, self._boxes, meta=(None, self.dtype), enforce_metadata=False)
