"""A record of the trees grown so far, from which an interrupted fit is replayed."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from stagewise.boosting.run import Run
from stagewise.learners.trees.tree import Tree

Passes = list[list[list[list[Tree]]]]
"""Trees by pass through the loop, by fold, by round and by output."""


class Journal:
    """A fit is deterministic, so it resumes by starting again and taking known trees in place of new ones.

    `write` is given everything known, at most every `interval` seconds, and for at most a twentieth of
    the time.
    """

    def __init__(self, known: Passes, write: Callable[[Passes], None], interval: float) -> None:
        self.passes, self.write, self.interval = known, write, interval
        self._number = -1
        self._runs: Sequence[Run[Any]] = ()
        self._due = time.monotonic() + interval

    def open(self, runs: Sequence[Run[Any]]) -> list[list[list[Tree]]]:
        """Begin the next pass, with one run for each fold; return the rounds already known for each."""
        self._number, self._runs = self._number + 1, runs
        if self._number == len(self.passes):
            self.passes.append([[] for _ in runs])
        return self.passes[self._number]

    def update(self, rounds: int) -> None:
        """Note that the current pass has reached this many rounds."""
        known = self.passes[self._number]
        if rounds <= len(known[0]):
            return
        for fold, run in zip(known, self._runs, strict=True):
            fold.append(run.stages[rounds - 1][0])
        if (began := time.monotonic()) >= self._due:
            self.write(self.passes)
            self._due = time.monotonic() + max(self.interval, 20 * (time.monotonic() - began))
