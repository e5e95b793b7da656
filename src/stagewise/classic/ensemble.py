"""Weak models of one base system, and the rule that combines them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stagewise.classic.medians import RunningMedian, weighted_median
from stagewise.classic.votes import add_votes
from stagewise.learners.matrices import Matrix
from stagewise.learners.systems import Members, Total
from stagewise.losses.exponential import ExponentialLoss
from stagewise.runtime.arrays import Array, expect, for_kernel
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record


@record("ensemble", "members sizes base classes median bags")
@dataclass(frozen=True, eq=False)
class Ensemble(Cached):
    """A weighted sum, a weighted `median`, or a vote among `classes`. A round has a member for each bag."""

    members: Members
    sizes: Array
    base: float = 0.0
    classes: int = 0
    median: bool = False
    bags: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.members, Members):
            raise ValueError("the weak models are of an unknown kind")
        expect(self.sizes, "the weak models' weights", np.float64, len(self.members))
        if not (type(self.base) is float and type(self.classes) is int and type(self.bags) is int):
            raise ValueError("a setting has the wrong type")
        if self.bags < 1 or self.classes < 0 or (self.median and not len(self.sizes)):
            raise ValueError("a setting is out of range")

    @property
    def link(self) -> str:
        return ExponentialLoss(self.classes).link if self.classes else "identity"

    @cached_property
    def _total(self) -> Total:
        return self.members.weighted(self.sizes)

    def raw(self, X: Matrix, threads: int) -> Array:
        """Scores of shape (outputs, rows), on the scale of the link."""
        if self.median:
            scores = self.members.combined(X, lambda values: weighted_median(values, self.sizes), threads)[
                None
            ]
        elif self.classes > 2:
            scores = self.members.combined(X, lambda values: self._votes(values, self.sizes), threads)
        else:
            scores = self._total(X, threads)[None]
        return self._finished(X, scores)

    def staged_raw(self, X: Matrix) -> Iterator[Array]:
        """The scores after each round."""
        scores = np.zeros((self.classes if self.classes > 2 else 1, X.shape[0]))
        running = RunningMedian(X.shape[0] if self.median else 0)
        for at, values in enumerate(self.members.each(X)):
            if self.median:
                scores[0] = running.add(values, self.sizes[at])
            elif self.classes > 2:
                scores += self._votes(values[None], self.sizes[at : at + 1])
            else:
                scores += self.sizes[at] * values
            if (at + 1) % self.bags == 0:
                yield self._finished(X, scores)

    def _votes(self, values: Array, sizes: Array) -> Array:
        scores = np.zeros((self.classes, values.shape[1]))
        add_votes(for_kernel(values), for_kernel(sizes), scores)
        return scores

    def _finished(self, X: Matrix, scores: Array) -> Array:
        scores = scores - scores.mean(axis=0) if self.classes > 2 else scores + self.base
        return self.members.settle(X, scores) if self.classes else scores
