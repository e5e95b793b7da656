"""Where one worker's rows stand in the whole table."""

from dataclasses import dataclass
from typing import overload

import numpy as np

from stagewise.learners.matrices import Blocks, Matrix, MatrixOrBlocks, take_rows
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.peers import ALONE, Peers, collective_property

_DRAWS_AT_A_TIME = 2**20  # so that sampling a vast table takes little memory


@dataclass(frozen=True)
class RowNumbers:
    """Each local row's number in the whole table. Samples are keyed on it, so any division gives the same."""

    numbers: Array
    peers: Peers = ALONE

    @classmethod
    def local(cls, size: int) -> "RowNumbers":
        """The rows of a table that is all here."""
        return cls(np.arange(size, dtype=np.uint32))

    @collective_property
    def total(self) -> int:
        """How many rows all workers have."""
        return int(self.peers.reduce(np.array([len(self.numbers)]))[0])

    def among(self, kept: Array | None) -> "RowNumbers":
        """The rows at the `kept` positions, or all, numbered as if no worker had any others."""
        if self.peers.count == 1:
            return self if kept is None else RowNumbers(self.numbers[: len(kept)], self.peers)
        if kept is None:
            kept = np.arange(len(self.numbers))
        # Each run of consecutive rows moves up by what the runs before it have lost.
        firsts = np.flatnonzero(np.diff(self.numbers.astype(np.int64), prepend=-2) != 1)
        sizes = np.diff(np.searchsorted(kept, firsts), append=len(kept))
        runs = self.peers.gather((self.numbers[firsts], sizes))
        begins, counts = map(np.concatenate, zip(*runs, strict=True))
        order = np.argsort(begins)
        rows_before = np.cumsum(counts[order]) - counts[order]
        before = rows_before[np.searchsorted(begins[order], self.numbers[firsts])]
        shifts = np.repeat(before - (np.cumsum(sizes) - sizes), sizes)
        return RowNumbers((np.arange(len(kept)) + shifts).astype(np.uint32), self.peers)

    def sample(self, size: int, seed: int = 0, groups: Array | None = None) -> Array:
        """The positions here of about `size` of the table's rows. Given `groups`, it takes whole groups."""
        if self.total <= size:
            return np.arange(len(self.numbers))
        if groups is not None:
            draws = uniforms(seed, groups)
            least = self.peers.reduce(np.array([draws.min(initial=1)]), np.minimum)[0]
            return np.flatnonzero(draws <= max(least, size / self.total))  # at least one group
        chosen = []
        for start in range(0, max(1, len(self.numbers)), _DRAWS_AT_A_TIME):
            draws = uniforms(seed, self.numbers[start : start + _DRAWS_AT_A_TIME])
            chosen.append(start + np.flatnonzero(draws < size / self.total))
        return np.concatenate(chosen)

    @overload
    def gather(self, array: Array | Blocks, chosen: Array) -> Array: ...
    @overload
    def gather(self, array: MatrixOrBlocks, chosen: Array) -> Matrix: ...
    def gather(self, array: MatrixOrBlocks, chosen: Array) -> Matrix:
        """The chosen rows of every worker's `array`, in the table's order."""
        own = take_rows(array, chosen)
        if self.peers.count == 1:
            return own
        parts, numbers = zip(*self.peers.gather((own, self.numbers[chosen])), strict=True)
        return np.concatenate(parts)[np.argsort(np.concatenate(numbers), kind="stable")]  # quick on runs

    def gather_columns(self, array: Array, chosen: Array) -> Array:
        """`gather` for an array that has the rows along its second axis, as targets and scores do."""
        return np.ascontiguousarray(self.gather(array.T, chosen).T)
