"""A table to learn from, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stagewise.boosting.row_numbers import RowNumbers
from stagewise.learners.matrices import (
    MatrixOrBlocks,
    require_dense,
    require_in_memory,
)
from stagewise.losses.base import Loss, RowInfo
from stagewise.losses.scope import restricted
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Peers, collective_property

TARGET_SAMPLE = 2**20
"""Rows that fix the base scores and the scale of the weights, to about a thousandth."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows, followed by any rows that the user gave for validation.

    `y` has shape (targets, rows) and `offset` (outputs, rows). Weights are positive, and None if equal.
    A new dataset has no `base`: `started` gives one that does.
    """

    X: MatrixOrBlocks
    level_counts: Array
    y: Array
    loss: Loss
    rows: RowNumbers
    """The numbers of the training rows."""
    weight: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    """For each training row, a key from 0 up, shared by the rows that must stay in one fold."""
    stratified: bool = False
    """Whether `y[0]` holds class numbers."""
    validation_numbers: Array | None = None
    """The numbers of the validation rows here, among those of all workers."""
    validation_groups: Array | None = None
    """If the loss couples the rows of a group: those of the validation rows, with keys of their own."""
    identifiers: tuple[int, ...] = ()
    """The features that look like ids. Rows that differ only in those are duplicates."""
    times: Array | None = None
    """Each training row's time, if the user has named the order of the rows."""
    base: Array = field(default_factory=lambda: np.empty(0))
    """The constant scores that boosting starts from."""
    texts: tuple[object, ...] = ()
    """A `features.text.scores.TextColumn` for each column of text. X has zeros for their scores."""

    @property
    def array(self) -> Array:
        """`X`, for a dataset that is known to be dense and in memory, as a gathered sample is."""
        return require_dense(require_in_memory(self.X))

    def started(self) -> "Dataset":
        """This dataset with its loss adapted to the targets' scale, and the best constant as its base."""
        rows = self.row_info(self.rows, self.sample(TARGET_SAMPLE))
        offset = None
        if self.offset is not None:
            offset = self.rows.gather_columns(self.offset, self.sample(TARGET_SAMPLE))
        loss = self.loss.adapted(rows.y, rows.weight)
        return replace(self, loss=loss, base=loss.bind(rows).start(rows.y, rows.weight, offset))

    @property
    def size(self) -> int:
        """How many of the rows here are training rows."""
        return len(self.rows.numbers)

    @property
    def total(self) -> int:
        """How many training rows all workers have."""
        return self.rows.total

    @property
    def outputs(self) -> int:
        """How many scores a row has."""
        return len(self.base)

    @property
    def peers(self) -> Peers:
        return self.rows.peers

    @property
    def on_cluster(self) -> bool:
        return self.peers.count > 1

    @collective_property
    def keys(self) -> Array:
        """A number for each row here, validation rows included."""
        own = self.validation_numbers
        if own is None:
            own = np.arange(self.X.shape[0] - self.size, dtype=np.uint32)
        extra = own + np.uint32(self.total)
        return np.concatenate([self.rows.numbers, extra]) if len(extra) else self.rows.numbers

    @property
    def weights(self) -> Array:
        """`weight`, or ones that take no memory."""
        return np.broadcast_to(1.0, self.X.shape[0]) if self.weight is None else self.weight

    @collective_property
    def loss_groups(self) -> Array | None:
        """The groups within which the loss couples rows, if it does; validation rows included."""
        if self.groups is None or self.loss.scope != "group":
            return None
        if self.validation_groups is None:
            return self.groups
        return np.concatenate([self.groups, self.validation_groups])

    def sample(self, size: int, seed: int = 0) -> Array:
        """The positions of about `size` training rows, in whole groups if the loss needs them."""
        return self.rows.sample(size, seed, None if self.loss_groups is None else self.groups)

    def row_info(self, numbers: RowNumbers, chosen: Array) -> RowInfo:
        """What a loss may know of the `chosen` rows of all workers, in the order of their `numbers`."""
        groups = None if self.loss_groups is None else numbers.gather(self.loss_groups, chosen)
        weight = np.array(numbers.gather(self.weights, chosen))
        return RowInfo(numbers.gather_columns(self.y, chosen), weight, groups)

    def loss_on(self, rows: Array | slice, parts: Sequence[Array] | None = None) -> Loss:
        """The loss for arrays of just these `rows`.

        If it couples rows, it takes each of the `parts`, positions among them, as a table of its own.
        Rows in no part then count for nothing.
        """
        if self.loss.scope == "row":
            return self.loss
        groups = None if self.loss_groups is None else self.loss_groups[rows]
        return restricted(self.loss, RowInfo(self.y[:, rows], self.weights[rows], groups), parts)

    def start_scores(self, start: int = 0, stop: int | None = None) -> Array:
        """The base plus the offset, for a range of rows."""
        scores = np.repeat(self.base[:, None], self.y[0, start:stop].size, axis=1)
        return scores if self.offset is None else scores + self.offset[:, start:stop]

    def start_scores_at(self, rows: Array | slice) -> Array:
        """The base plus the offset, for the rows at some positions."""
        scores = np.repeat(self.base[:, None], self.y[0, rows].size, axis=1)
        return scores if self.offset is None else scores + self.offset[:, rows]
