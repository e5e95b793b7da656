"""A table as the additive learner sees it.

A *block* is a feature or a pair of features. Its effect is a value in each of its *slots*: the knots of a
number, the levels of a category or the cells of a pair. A feature's last slot is for missing values. A row
has a position among a block's slots, and between two knots the effect is interpolated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stagewise.learners.additive.knots import find_knots, level_slots, locate
from stagewise.learners.additive.terms import Axis
from stagewise.learners.matrices import MatrixOrBlocks, take_columns
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.sparse import SparseMatrix, is_sparse
from stagewise.runtime.threads import parallel_map
from stagewise.storage.privacy import MIN_ROWS

NUMBER, CATEGORY, PAIR = range(3)
_KNOT_ROWS = 100_000  # knots are placed on a sample of about this many rows
_BATCH_CELLS = 2**25
_THREADED_ROWS = 20_000  # shorter columns are binned faster than a thread can be handed them


@dataclass(frozen=True, eq=False)
class SlotBlock:
    """The slots of a feature or a pair, and the positions of the rows among them."""

    features: tuple[int, ...]
    kind: int
    size: int
    """The number of slots."""
    positions: Array
    rows: Array | None = None
    """If given, only these rows have `positions`, and all others are in `common_slot`."""
    common_slot: int = -1
    knots: Array | None = None
    inner: tuple[int, int] = (0, 0)
    """The range of the knots that are means of rows. Beyond them only a line goes on."""
    whole: bool = False
    """Whether the feature has only whole numbers."""
    direction: int = 0
    """1 or -1, if the effect must rise or fall."""
    axes: tuple[Axis, Axis] | None = None
    """The two sides of a pair, whose slots are its cells, row by row."""

    def all_positions(self, rows: int) -> Array:
        """Return a position for each of the table's `rows`."""
        if self.rows is None:
            return self.positions
        positions = np.full(rows, self.common_slot, np.float32)
        positions[self.rows] = self.positions
        return positions

    @cached_property
    def coordinates(self) -> Array:
        """Each slot's coordinate for a line, and for a smooth curve; shape (2, slots)."""
        coordinates = np.zeros((2, self.size))
        if self.knots is None:
            return coordinates
        inner = self.knots[slice(*self.inner)]
        coordinates[0, :-1] = (self.knots - inner.mean()) / (self.knots[-1] - self.knots[0])
        if len(inner) > 1:
            # Halfway between ranks, which starve the tails of detail, and values, which starve the middle.
            spread = (np.linspace(0, 1, len(inner)) + (inner - inner[0]) / (inner[-1] - inner[0])) / 2
            coordinates[1, :-1] = np.interp(self.knots, inner, spread)
        return coordinates


class PackedBlocks(NamedTuple):
    """Blocks end to end, for kernels."""

    layout: Array  # a row for each block, with the columns named below
    positions: Array
    rows: Array
    coordinates: Array  # (2, slots)


KIND, FIRST_SLOT, SLOTS, FIRST_POSITION, POSITIONS, FIRST_ROW, COMMON_SLOT, DIRECTION, SHAPE = range(9)


@dataclass(frozen=True, eq=False)
class AdditiveDesign:
    """The blocks that a model may use."""

    blocks: Sequence[SlotBlock]
    rows: int

    @classmethod
    def of(
        cls,
        X: MatrixOrBlocks,
        level_counts: Array,
        training_rows: int,
        margin: float = 0.0,
        monotone: Array | None = None,
        threads: int = 1,
    ) -> "AdditiveDesign":
        """Make a block of each feature that varies in the first `training_rows` of a dense or sparse `X`.

        Lines go on for `margin` times a feature's range past its ends. `monotone` has -1, 0 or 1 for each
        feature.
        """

        def block_of(column: _Column) -> SlotBlock | None:
            if levels := int(level_counts[column.feature]):
                return _category_block(column, levels)
            direction = 0 if monotone is None else int(monotone[column.feature])
            return _number_block(column, training_rows, margin, direction)

        threads = threads if X.shape[0] > _THREADED_ROWS else 1
        blocks = [block for batch in _column_batches(X) for block in parallel_map(block_of, batch, threads)]
        return cls([block for block in blocks if block is not None], X.shape[0])

    def extended(self, blocks: Sequence[SlotBlock]) -> "AdditiveDesign":
        """Return this design with more blocks after its own."""
        return AdditiveDesign([*self.blocks, *blocks], self.rows)

    @cached_property
    def starts(self) -> Array:
        """The first slot of each block, and then the number of slots."""
        return np.cumsum([0, *(block.size for block in self.blocks)])

    def slots(self, block: int) -> slice:
        """Return the range of one block's slots."""
        return slice(self.starts[block], self.starts[block + 1])

    @cached_property
    def packed(self) -> PackedBlocks:
        """The blocks in the form that kernels take."""
        layout = np.zeros((len(self.blocks), SHAPE + 4), np.int64)
        first_position = 0
        first_row = 0
        for entry, block, first_slot in zip(layout, self.blocks, self.starts, strict=False):
            count = len(block.positions)
            entry[:FIRST_ROW] = block.kind, first_slot, block.size, first_position, count
            entry[FIRST_ROW:SHAPE] = first_row, block.common_slot, block.direction
            if block.axes is not None:
                entry[SHAPE:] = [axis.size for axis in block.axes] + [axis.ordered for axis in block.axes]
            first_position += count
            first_row += 0 if block.rows is None else count
        listed = [block.rows for block in self.blocks if block.rows is not None]
        return PackedBlocks(
            layout,
            np.concatenate([np.empty(0, np.float32), *(block.positions for block in self.blocks)]),
            np.concatenate([np.empty(0, np.uint32), *listed]),
            np.hstack([np.empty((2, 0)), *(block.coordinates for block in self.blocks)]),
        )


def sample_rows(rows: int, size: int) -> Array:
    """Return the rising numbers of `size` rows, or all: one at random from each of as many even stretches."""
    if rows <= size:
        return np.arange(rows)
    starts = np.arange(size + 1) * rows // size
    return starts[:-1] + (uniforms(0, starts[:-1]) * np.diff(starts)).astype(np.intp)


class _Column(NamedTuple):
    feature: int
    values: Array
    rows: Array | None  # those that have `values`, if the others are zero
    length: int


def _column_batches(X: MatrixOrBlocks) -> Iterator[Iterator[_Column]]:
    """Yield the columns in batches. A table that is read in blocks is read once for each."""
    length, width = X.shape
    if is_sparse(X):
        yield _sparse_columns(X)
    elif isinstance(X, np.ndarray):
        yield (_Column(feature, X[:, feature], None, length) for feature in range(width))
    else:
        for features in np.array_split(np.arange(width), min(width, length * width // _BATCH_CELLS + 1)):
            columns = zip(features.tolist(), take_columns(X, features, np.float64), strict=True)
            yield (_Column(feature, values, None, length) for feature, values in columns)


def _sparse_columns(X: SparseMatrix) -> Iterator[_Column]:
    length = X.shape[0]
    X = X.tocsc(copy=True)
    X.sum_duplicates()
    for feature in np.flatnonzero(np.diff(X.indptr) >= MIN_ROWS).tolist():
        stored = slice(X.indptr[feature], X.indptr[feature + 1])
        yield _Column(feature, X.data[stored], X.indices[stored].astype(np.uint32), length)


def _category_block(column: _Column, levels: int) -> SlotBlock:
    positions = level_slots(column.values, levels).astype(np.float32)
    common_slot = -1 if column.rows is None else 0
    return SlotBlock((column.feature,), CATEGORY, levels + 1, positions, column.rows, common_slot)


def _number_block(column: _Column, training_rows: int, margin: float, direction: int) -> SlotBlock | None:
    rows = column.rows
    if rows is None:
        sample = column.values[:training_rows]
        if training_rows > _KNOT_ROWS:  # at random, since every k-th row may follow a cycle in the table
            sample = sample[sample_rows(training_rows, _KNOT_ROWS)]
        zeros = 0
    else:
        sample = column.values[rows < training_rows]
        zeros = training_rows - len(sample)
    knots, inner = find_knots(sample, zeros, margin)
    missing = np.isnan(sample)
    if len(knots) == 1 and missing.any():  # only its presence can matter, but a curve needs two knots
        knots = np.append(knots, knots[0] + max(1.0, abs(knots[0])))
    if len(knots) < 2:
        return None

    positions = locate(column.values, knots)
    common_slot = -1
    if rows is not None:
        if 0 in knots:
            common_slot = int(np.searchsorted(knots, 0))
        else:  # zeros too few for a knot of their own
            listed = positions
            positions = np.repeat(locate(np.zeros(1), knots), column.length)
            positions[rows] = listed
            rows = None
    else:
        # A value that most rows share is left out, as the zeros of a sparse matrix are.
        probe = np.sort(positions[:: len(positions) // 64 + 1])
        middle = probe[len(probe) // 2]
        if middle == int(middle) and np.count_nonzero(probe == middle) > len(probe) / 2:
            common_slot = int(middle)
            rows = np.flatnonzero(positions != middle).astype(np.uint32)
            positions = positions[rows]
    whole = bool(((sample == np.rint(sample)) | missing).all())
    span = (inner.start, inner.stop)
    return SlotBlock(
        (column.feature,), NUMBER, len(knots) + 1, positions, rows, common_slot, knots, span, whole, direction
    )
