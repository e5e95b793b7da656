"""Hashes of a sample of the training rows, by which a model can tell them from new ones."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.copies import hash_rows
from stagewise.boosting.problem import Problem
from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record

_ROWS = 10_000


def rounded_hashes(X: Matrix, y: Array) -> Array:
    """A hash of each row and its targets (one a row), in float32 so that it survives a trip through text."""
    with np.errstate(over="ignore"):
        return hash_rows(X.astype(np.float32, copy=False), y.T.astype(np.float32))


@record("row_hashes", "size trained rows hashes")
@dataclass(frozen=True, eq=False)
class Imprint:
    """The `hashes` of some `rows` of a table of `size` rows, of which `trained` had a positive weight."""

    size: int
    trained: int
    rows: Array
    hashes: Array

    def __post_init__(self) -> None:
        expect(self.rows, "imprinted rows", np.uint32, None)
        expect(self.hashes, "row hashes", np.int64, len(self.rows))
        expect_within(self.rows, "imprinted rows", 0, self.size)
        if not 0 < len(self.rows) <= self.trained <= self.size:
            raise ValueError("the count of training rows is not valid")

    @classmethod
    def of(cls, problem: Problem, numbers: Array, size: int) -> "Imprint":
        """`numbers` are the places of the problem's training rows among the user's `size` rows."""
        table = problem.rows
        chosen = table.sample(_ROWS, seed=5)
        hashes = rounded_hashes(table.gather(problem.X, chosen), problem.gather_scores(problem.y, chosen))
        return cls(size, table.total, table.gather(numbers, chosen).astype(np.uint32), hashes)

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.trained

    def places(self, hashes: Array, numbers: Array, size: int) -> Array | None:
        """If rows `numbers` of a table of `size` are the training table, their places in the fit's order."""
        if self.complete and len(hashes) == self.trained:
            own, other = np.argsort(self.hashes, kind="stable"), np.argsort(hashes, kind="stable")
            if np.array_equal(self.hashes[own], hashes[other]):
                return self.rows[own][np.argsort(other)].astype(np.int64)
        at = np.searchsorted(numbers, self.rows).clip(max=len(numbers) - 1)
        same = size == self.size and np.array_equal(numbers[at], self.rows)
        return numbers if same and np.array_equal(hashes[at], self.hashes) else None

    def overlap(self, hashes: Array) -> int:
        """How many of these rows equal a training row: an estimate, unless the imprint is `complete`."""
        found = np.count_nonzero(np.isin(hashes, self.hashes))
        return min(len(hashes), round(found * self.trained / len(self.rows)))
