"""A table to learn from, as arrays."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stagewise.learners.matrices import Matrix, take_rows
from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.peers import ALONE, Peers, collective_property

TARGET_SAMPLE = 2**20


@dataclass(frozen=True)
class RowNumbers:
    """Where this holder's training rows stand in the whole table. Every sample is keyed on that."""

    numbers: Array
    peers: Peers = ALONE

    @collective_property
    def total(self) -> int:
        return int(self.peers.reduce(np.array([len(self.numbers)]))[0])

    def among(self, kept: Array | None) -> "RowNumbers":
        """The rows at the `kept` positions, numbered as if no holder had any others."""
        kept = np.arange(len(self.numbers)) if kept is None and self.peers.count > 1 else kept
        if kept is None or self.peers.count == 1:
            return self if kept is None else RowNumbers(self.numbers[: len(kept)], self.peers)
        # Each run of consecutive rows moves up by what the runs before it have lost.
        firsts = np.flatnonzero(np.diff(self.numbers.astype(np.int64), prepend=-2) != 1)
        sizes = np.diff(np.searchsorted(kept, firsts), append=len(kept))
        begins, counts = map(
            np.concatenate, zip(*self.peers.gather((self.numbers[firsts], sizes)), strict=True)
        )
        order = np.argsort(begins)
        before = (np.cumsum(counts[order]) - counts[order])[
            np.searchsorted(begins[order], self.numbers[firsts])
        ]
        shifts = np.repeat(before - (np.cumsum(sizes) - sizes), sizes)
        return RowNumbers((np.arange(len(kept)) + shifts).astype(np.uint32), self.peers)

    def sample(self, size: int, seed: int = 0) -> Array:
        """The positions here of about `size` of the table's rows."""
        if self.total <= size:
            return np.arange(len(self.numbers))
        parts = range(0, max(1, len(self.numbers)), TARGET_SAMPLE)
        draws = ((at, uniforms(seed, self.numbers[at : at + TARGET_SAMPLE])) for at in parts)
        return np.concatenate([at + np.flatnonzero(draw < size / self.total) for at, draw in draws])

    def gather(self, array: Matrix, chosen: Array) -> Matrix:
        """The chosen rows of every holder's `array`, in the table's order."""
        own = take_rows(array, chosen)
        if self.peers.count == 1:
            return own
        parts, numbers = zip(*self.peers.gather((own, self.numbers[chosen])), strict=True)
        return np.concatenate(parts)[np.argsort(np.concatenate(numbers), kind="stable")]  # quick on runs


@dataclass
class Problem:
    """Training rows, followed by any rows that the user gave for validation.

    `y` has shape (targets, rows) and `offset` (outputs, rows). Weights are positive, and None if equal.
    """

    X: Matrix
    level_counts: Array
    y: Array
    weight: Array | None
    offset: Array | None
    rows: RowNumbers
    loss: Loss
    groups: Array | None = None
    """For each training row, a key shared by the rows that must stay in one fold."""
    stratified: bool = False
    """Whether `y[0]` holds class numbers."""
    judging: Array | None = None
    """The numbers of the validation rows here, among those of all holders."""
    identifiers: tuple[int, ...] = ()
    """The features that look like ids. Rows that differ only in those are copies."""
    base: Array = field(init=False)
    """The best constant scores."""

    def __post_init__(self) -> None:
        chosen = self.rows.sample(TARGET_SAMPLE)
        y = self.gather_scores(self.y, chosen)
        weight = (
            np.ones(y.shape[1]) if self.weight is None else np.array(self.rows.gather(self.weight, chosen))
        )
        self.loss = self.loss.adapted(y, weight)
        self.base = self.loss.start(
            y, weight, None if self.offset is None else self.gather_scores(self.offset, chosen)
        )

    def restated(self, X: Matrix, y: Any, weight: Array, offset: Array | None) -> "Problem":
        """The same loss and base scores on other rows, all of them held here."""
        other = copy.copy(self)
        vars(other).pop("keys", None)
        other.X, other.y, other.weight, other.offset = X, np.ascontiguousarray(y), weight, offset
        other.rows, other.groups = RowNumbers(np.arange(X.shape[0], dtype=np.uint32)), None
        other.judging = None
        return other

    @property
    def size(self) -> int:
        """How many of the rows here are training rows."""
        return len(self.rows.numbers)

    @property
    def peers(self) -> Peers:
        return self.rows.peers

    @collective_property
    def keys(self) -> Array:
        """A number for each row here, validation rows included."""
        own = (
            np.arange(self.X.shape[0] - self.size, dtype=np.uint32) if self.judging is None else self.judging
        )
        extra = own + np.uint32(self.rows.total)
        return np.concatenate([self.rows.numbers, extra]) if len(extra) else self.rows.numbers

    @property
    def weights(self) -> Array:
        """`weight`, or ones that take no memory."""
        return np.broadcast_to(1.0, self.X.shape[0]) if self.weight is None else self.weight

    def gather_scores(self, array: Array, chosen: Array) -> Array:
        """`rows.gather` for an array that has rows along its second axis."""
        return np.ascontiguousarray(self.rows.gather(array.T, chosen).T)

    def start_scores(self, start: int = 0, stop: int | None = None) -> Array:
        """The base plus the offset, for a range of rows."""
        scores = np.repeat(self.base[:, None], self.y[0, start:stop].size, axis=1)
        return scores if self.offset is None else scores + self.offset[:, start:stop]
