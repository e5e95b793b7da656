"""Dask dataframes and arrays as partitions of rows that line up."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from stagewise.distributed import is_dask
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.tables.containers import as_vector, check_two_dimensions, open_container, row_count

_SUMMARY_ROWS = 16  # enough to notice another order, and quick to hash
_REORDERING_STEP = re.compile("Merge|Join|Shuffle")  # Dask does not export the classes of these steps


class PartitionSummary(NamedTuple):
    """What tells one partition from another: its length, a hash of its index, and one of a few rows."""

    rows: int
    labels: int | None
    content: int


def summarize(piece: Any) -> PartitionSummary:
    """Summarize one partition."""
    if is_sparse(piece):
        raise TypeError(
            "Dask arrays must have dense blocks. Use X.map_blocks(lambda block: block.toarray())."
        )
    rows = row_count(piece)
    labels = None
    if rows and hasattr(piece, "iloc"):
        from pandas.util import hash_pandas_object

        labels = zlib.crc32(hash_pandas_object(piece.index).to_numpy().tobytes())
    few = cut(piece, slice(None, None, 1 + rows // _SUMMARY_ROWS))
    is_table = len(getattr(few, "shape", ())) == 2
    cells = open_container(few).cells(exact=True) if is_table else np.asarray(few)
    return PartitionSummary(rows, labels, zlib.crc32(repr(cells.tolist()).encode()))


def cut(piece: Any, rows: slice) -> Any:
    """Take rows by position from a dataframe, a series or an array."""
    return getattr(piece, "iloc", piece)[rows]


def check_aligned(number: int, summaries: Mapping[str, PartitionSummary]) -> None:
    """Refuse one partition of several collections, unless it holds the same rows in each."""
    (first, ours), *others = summaries.items()
    for name, theirs in others:
        if theirs.rows != ours.rows:
            raise _misaligned(first, name, f"partition {number} has {ours.rows:,} and {theirs.rows:,} rows")
        if theirs.labels != ours.labels and None not in (theirs.labels, ours.labels):
            raise ValueError(
                f"{first} and {name} are not aligned: their indexes differ in partition {number}. Take both "
                f"from one dataframe or, to match rows by position, pass {name} as a Dask array."
            )


def check_unchanged(before: Any, after: Any) -> None:
    """Raise unless two summaries of the same partitions agree."""
    if before != after:
        raise RuntimeError(
            "A partition came out differently when it was computed again, as after a shuffle or an unseeded "
            "random step. Write the table to Parquet, and fit to that."
        )


def _misaligned(first: str, name: str, reason: str) -> ValueError:
    return ValueError(
        f"{first} and {name} are not aligned: {reason}. Take both from one dataframe, or give arrays the "
        "same row chunks, as with y.rechunk({0: X.chunks[0]})."
    )


def is_dask_frame(value: Any) -> bool:
    """Whether this is a Dask dataframe or series."""
    return is_dask(value) and hasattr(type(value), "divisions")  # reading them may start a computation


def may_reorder(frame: Any) -> bool:
    """Whether a dataframe's plan has a merge or a shuffle, whose order of rows the optimizer may change."""
    steps = frame.expr.lower_completely().walk()
    return any(_REORDERING_STEP.search(type(step).__name__) for step in steps)


def _parts(name: str, collection: Any, beside_frames: bool) -> tuple[list[Delayed], Any]:
    """Return the partitions, and one with no rows.

    Dataframes that stand beside each other are not optimized. That would merge the files of a narrow y but
    not those of X, and would run a step that they share, such as a shuffle, once for each. A dataframe that
    is matched to arrays by position must give its rows in the order of `compute`, which does optimize.
    """
    if isinstance(collection, da.Array):
        if not collection.ndim or np.isnan(collection.shape[1:]).any():
            raise ValueError(
                f"{name} needs rows and a known number of columns, not shape {collection.shape}."
            )
        blank = np.empty((0, *collection.shape[1:]), collection.dtype)
        whole = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return whole.to_delayed(optimize_graph=False).ravel().tolist(), blank
    if not is_dask(collection):
        return [dask.delayed(collection, traverse=False)], cut(collection, slice(0))
    if not is_dask_frame(collection):
        raise TypeError(f"{name} must be a Dask dataframe, series or array, not {type(collection).__name__}.")
    from dask.dataframe.utils import make_meta

    optimize = not beside_frames and may_reorder(collection)
    return collection.to_delayed(optimize_graph=optimize), make_meta(collection)


def _check_no_positions(columns: Mapping[str, Any]) -> None:
    """Refuse an array beside several dataframes whose rows have no fixed order."""
    frames = [name for name, column in columns.items() if is_dask_frame(column)]
    arrays = [name for name, column in columns.items() if column is not None and name not in frames]
    if arrays and may_reorder(columns[frames[0]]):
        raise ValueError(
            f"{arrays[0]} is matched by position, but the rows of {frames[0]} have no fixed order after a "
            f"merge or a shuffle. Make {arrays[0]} a column of the same dataframe, or persist that first."
        )


class PartitionedTable:
    """Features, and by name the columns beside them. A column in memory is cut to match the partitions."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.first = next(iter(columns))
        self.parts: dict[str, list[Delayed]] = {}
        self.in_memory: dict[str, Array] = {}
        self.blanks: dict[str, Any] = {}
        several_frames = sum(map(is_dask_frame, columns.values())) > 1
        for name, column in columns.items():
            if name == self.first or is_dask(column):
                parts, self.blanks[name] = _parts(name, column, several_frames)
                self.parts[name] = parts
                if len(parts) != self.count:
                    raise _misaligned(self.first, name, f"they have {self.count} and {len(parts)} partitions")
            elif column is not None:
                self.in_memory[name] = np.atleast_1d(as_vector(column))
                self.blanks[name] = self.in_memory[name][:0]
        if several_frames:
            _check_no_positions(columns)
        check_two_dimensions(np.shape(self.blanks[self.first]))
        self.keys = {name: [part.key for part in parts] for name, parts in self.parts.items()}
        self.sources = [parts[0] for parts in self.parts.values()]  # each has its whole collection's graph

    @property
    def count(self) -> int:
        return len(self.parts[self.first])

    @property
    def graph(self) -> HighLevelGraph:
        return HighLevelGraph.merge(*(source.dask for source in self.sources))

    def starts(self, summaries: Mapping[str, Sequence[PartitionSummary]]) -> list[int]:
        """Check that the partitions line up. Return each one's first row, and then the number of rows."""
        for number in range(self.count):
            check_aligned(number, {name: summaries[name][number] for name in self.keys})
        return self.starts_of([found.rows for found in summaries[self.first]])

    def starts_of(self, sizes: Sequence[int]) -> list[int]:
        """Check the columns in memory against partitions of these sizes, and return their bounds."""
        starts = np.cumsum([0, *sizes]).tolist()
        for name, column in self.in_memory.items():
            if len(column) != starts[-1]:
                raise ValueError(
                    f"Found inconsistent numbers of samples: {self.first} has {starts[-1]:,} rows "
                    f"and {name} has {len(column):,}."
                )
        return starts


@dataclass
class LocalRows:
    """One thread's rows of a table: the pieces of each column, and the rows' rising places in the table."""

    pieces: dict[str, Iterable[Any]]
    blanks: dict[str, Any]
    numbers: Array

    def vector(self, name: str) -> Array | None:
        """A column beside the features, or None if the table has none of this name."""
        if name not in self.pieces:
            return None
        return np.concatenate([as_vector(piece) for piece in list(self.pieces[name]) or [self.blanks[name]]])

    def whole(self, name: str) -> Any:
        """The features, in one piece."""
        first, *rest = list(self.pieces[name]) or [self.blanks[name]]
        if not rest:
            return first
        if isinstance(first, np.ndarray):
            return np.concatenate([first, *rest])
        import pandas

        return pandas.concat([first, *rest])
