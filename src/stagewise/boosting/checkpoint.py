"""A record of the trees grown so far, from which an interrupted fit is replayed."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from stagewise.boosting.run import Run
from stagewise.learners.trees import tree as fields
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.learner import TreeLearner
from stagewise.learners.trees.tree import Tree
from stagewise.learners.trees.vector_learner import VectorLearner
from stagewise.runtime.arrays import Array, expect, expect_within

ADVICE = "Delete it or choose another path."
_SHARE_OF_TIME = 1 / 20  # the most that writing may take, however large the model grows


@dataclass(frozen=True)
class Pass:
    """One pass through the loop: what it was, and its trees by fold, by round and by output."""

    label: str
    folds: list[list[list[Tree]]]

    @property
    def rounds(self) -> int:
        return len(self.folds[0])

    @property
    def trees(self) -> list[Tree]:
        return [tree for rounds in self.folds for weak in rounds for tree in weak]


class Checkpoint:
    """A fit is deterministic, so it resumes by starting again and taking known trees in place of new ones.

    Only a time limit or a callback can make it take another course. What followed the fork is forgotten.
    `write` is given everything known, at most every `interval` seconds, and for a small share of the time.
    """

    def __init__(self, known: list[Pass], write: Callable[[list[Pass]], None], interval: float) -> None:
        self.passes = known
        self.write = write
        self.interval = interval
        self._begun = self._reached = 0
        self._runs: Sequence[Run[Any]] = ()
        self._due = time.monotonic() + interval

    def open(self, runs: Sequence[Run[Any]], layouts: Sequence[Layout], label: str) -> list[list[list[Tree]]]:
        """Begin the next pass, with one run for each fold; return the rounds already known for each."""
        arrays = [*(layout.features for layout in layouts), *vars(layouts[0].binner).values()]
        bins = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
        label = f"{label} {len(runs)} {bins.hexdigest()[:16]}"
        number = self._begun
        cut_short = number and self._reached < self.passes[number - 1].rounds
        if cut_short or number == len(self.passes) or self.passes[number].label != label:
            self.passes[number:] = [Pass(label, [[] for _ in runs])]
        self._begun = number + 1
        self._reached = 0
        self._runs = runs
        try:
            _check(self.passes[number], runs, layouts)
        except ValueError as error:
            raise ValueError(f"The checkpoint is damaged: {error}. {ADVICE}") from None
        return self.passes[number].folds

    def update(self, rounds: int) -> None:
        """Note that the current pass has reached this many rounds."""
        current = self.passes[self._begun - 1]
        self._reached = rounds
        if rounds <= current.rounds:
            return
        del self.passes[self._begun :]
        for fold, run in zip(current.folds, self._runs, strict=True):
            fold.append(run.stages[rounds - 1][0])
        if (began := time.monotonic()) >= self._due:
            self.write(self.passes)
            self._due = time.monotonic() + max(self.interval, (time.monotonic() - began) / _SHARE_OF_TIME)


def _check(known: Pass, runs: Sequence[Run[Any]], layouts: Sequence[Layout]) -> None:
    """Raise unless the kernels of these runs can follow every known tree without leaving an array."""
    for rounds, run, layout in zip(known.folds, runs, layouts, strict=True):
        learner = cast(TreeLearner | VectorLearner, run.learner)
        if any(len(weak) != learner.trees_per_round for weak in rounds):
            raise ValueError("a round has the wrong number of trees")
        if rounds:
            _check_trees([tree for weak in rounds for tree in weak], layout.heights, learner)


def _check_trees(trees: list[Tree], heights: Array, learner: TreeLearner | VectorLearner) -> None:
    splits, leaves, subsets = map(np.concatenate, zip(*trees, strict=True))
    sizes, leaf_counts, subset_counts = np.array([list(map(len, tree)) for tree in trees]).T
    expect(splits, "splits", np.int32, None, fields.SPLIT_FIELDS)
    expect(leaves, "leaves", np.float64, None, learner.leaf_fields)
    expect(subsets, "subsets", np.uint8, None, fields.SUBSET_BYTES)
    expect_within(sizes, "the size of a tree", 0, learner.capacity - 1)
    expect_within(splits[:, fields.LANE], "a lane", 0, len(heights))
    lane, low, high, subset, slot, *children = splits.T
    owner = np.repeat(np.arange(len(trees)), sizes)
    position = np.arange(len(splits)) - (np.cumsum(sizes) - sizes)[owner]
    size = sizes[owner]
    conditions = (
        leaf_counts == sizes + 1,
        np.isfinite(leaves[:, fields.VALUE]),
        np.isfinite(leaves[:, fields.LEAF_FIELDS :]),
        (low >= 0) & (low <= high) & (high < heights[lane]),
        (subset >= -1) & (subset < subset_counts[owner]),
        np.bincount(owner[subset >= 0], minlength=len(trees)) == subset_counts,
        (slot >= 0) & (slot <= position),
        *(np.where(child < 0, ~child <= size, (child > position) & (child < size)) for child in children),
    )
    if not all(condition.all() for condition in conditions):
        raise ValueError("a tree is not valid")
