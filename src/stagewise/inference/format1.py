"""The hashes of training rows that a model of format 1 holds. A new fit keeps a digest in their place."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.duplicates import hash_rows
from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record


def rounded_hashes(X: Matrix, y: Array) -> Array:
    """A hash of each row and its targets (one a row), in float32 so that it survives a trip through text."""
    with np.errstate(over="ignore"):
        return hash_rows(X.astype(np.float32, copy=False), y.T.astype(np.float32))


@record("row_hashes", "size trained rows hashes")
@dataclass(frozen=True, eq=False)
class RowHashes:
    """The `hashes` of some `rows` of a table of `size` rows, of which `trained` had a positive weight."""

    size: int
    trained: int
    rows: Array
    hashes: Array

    def __post_init__(self) -> None:
        expect(self.rows, "hashed rows", np.uint32, None)
        expect(self.hashes, "row hashes", np.int64, len(self.rows))
        expect_within(self.rows, "hashed rows", 0, self.size)
        if not 0 < len(self.rows) <= self.trained <= self.size:
            raise ValueError("the count of training rows is not valid")

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.trained

    def places(self, hashes: Array) -> Array | None:
        """If rows with these hashes are the training table, their places in the fit's order."""
        if len(hashes) != self.trained:
            return None
        if self.complete:
            own = np.argsort(self.hashes, kind="stable")
            other = np.argsort(hashes, kind="stable")
            same = np.array_equal(self.hashes[own], hashes[other])
            return self.rows[own][np.argsort(other)].astype(np.int64) if same else None
        same = self.trained == self.size and np.array_equal(hashes[self.rows], self.hashes)
        return np.arange(self.size) if same else None

    def overlap(self, hashes: Array) -> int:
        """How many of these rows equal a training row: an estimate, unless the hashes are `complete`."""
        found = np.count_nonzero(np.isin(hashes, self.hashes))
        return min(len(hashes), round(found * self.trained / len(self.rows)))
