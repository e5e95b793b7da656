"""Which rows train and which judge."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.boosting.problem import Problem
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.peers import collective_property

DEALT_ROWS = 200_000
"""Up to this many rows or groups are dealt evenly into folds. Beyond it, each draws its fold alone."""
_JUDGING_ROWS = 200_000

Scorer = Callable[[Array, Array, Array], float]
"""Takes some rows' targets, scores and `Problem.keys`. Higher is better."""


@dataclass(frozen=True)
class Fold:
    train: Array
    """A mask over the problem's rows."""
    held: Array
    """Rising positions."""


def whole(problem: Problem) -> Fold:
    """Every training row trains, and the user's validation rows, if any, judge."""
    train = np.zeros(problem.X.shape[0], bool)
    train[: problem.size] = True
    return Fold(train, np.arange(problem.size, len(train)))


def deal(problem: Problem, parts: int, seed: int, stratified: bool) -> Array:
    """Each training row's part, or -1 for a row that must always train. There may be fewer parts.

    Groups stay whole and classes are spread evenly. The result does not depend on who holds the rows.
    """
    units = problem.rows.numbers if problem.groups is None else problem.groups
    labels = problem.y[0, : problem.size] if stratified else np.zeros(problem.size, np.int8)
    if problem.groups is not None or problem.rows.total <= DEALT_ROWS:
        own, first, inverse = np.unique(units, return_index=True, return_inverse=True)
        most = np.array([len(own)])
        if problem.groups is None or problem.peers.reduce(most)[0] <= DEALT_ROWS * problem.peers.count:
            found = problem.peers.gather((own, labels[first], problem.rows.numbers[first]))
            every, label, number = (np.concatenate(part) for part in zip(*found, strict=True))
            order = np.lexsort((number, every))  # a group counts under the class of its first row
            every, first = np.unique(every[order], return_index=True)
            if len(every) <= DEALT_ROWS:
                part = _deal_evenly(every, label[order][first], parts, seed)
                part = part[np.searchsorted(every, own)][inverse]
                return _spare_lone_classes(problem, part) if stratified else part
    return (uniforms(seed, units) * parts).astype(np.int16)


def _deal_evenly(units: Array, labels: Array, parts: int, seed: int) -> Array:
    part = np.empty(len(units), np.int16)
    # Classes go in the order in which they first occur, so that their names do not change the folds.
    _, firsts, classes = np.unique(labels, return_index=True, return_inverse=True)
    part[np.lexsort((uniforms(seed, units), firsts[classes]))] = np.arange(len(units)) % parts
    return part if len(units) > 1 else part - 1


def _spare_lone_classes(problem: Problem, part: Array) -> Array:
    labels, classes = problem.y[0, : problem.size].astype(np.intp), max(2, len(problem.base))
    part[problem.peers.reduce(np.bincount(labels, minlength=classes))[labels] == 1] = -1
    return part


def dealt_folds(problem: Problem, parts: int, count: int, seed: int) -> list[Fold]:
    """Hold out each of the first `count` of `parts` parts in turn. Empty parts are left out."""
    part = deal(problem, parts, seed, problem.stratified)
    sizes = problem.peers.reduce(np.bincount(part[(part >= 0) & (part < count)], minlength=count))
    return [
        Fold(part != k, np.flatnonzero(part == k)) for k in range(count) if 0 < sizes[k] < problem.rows.total
    ]


def given_folds(splits: Iterable[tuple[Any, Any]], size: int) -> list[Fold]:
    """Folds from a splitter's pairs of training and validation positions."""
    folds = []
    for fitted, judging in splits:
        train, held = np.zeros((2, size), bool)
        try:
            train[fitted] = held[judging] = True
        except IndexError as error:
            raise ValueError(f"cv names rows that X does not have: {error}.") from None
        if (train & held).any():
            raise ValueError("cv puts some rows in both the training and the validation part of one fold.")
        folds.append(Fold(train, np.flatnonzero(held)))
    return folds


def time_ordered(folds: list[Fold]) -> bool:
    """Whether every fold is judged on rows that come after all of its training rows."""
    return all(len(fold.held) and not fold.train[fold.held[0] :].any() for fold in folds)


class Judges:
    """The held-out rows of some folds, end to end. Out-of-fold scores are kept in this order.

    If `problem` restates the rows of another, `origins` are their keys there, by which the scorer knows them.
    """

    def __init__(
        self, problem: Problem, folds: list[Fold], scorer: Scorer | None = None, origins: Array | None = None
    ) -> None:
        self.problem, self.folds, self.scorer = problem, folds, scorer
        self._origins = problem.keys if origins is None else origins
        self.rows = np.concatenate([np.empty(0, np.intp), *(fold.held for fold in folds)])
        fold_of = np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds])
        keys = problem.keys[self.rows] + fold_of * 2**32
        self.total = int(problem.peers.reduce(np.array([len(keys)]))[0])
        self._chosen = np.flatnonzero(uniforms(1, keys) * self.total < _JUDGING_ROWS)
        self._order = np.argsort(np.concatenate(problem.peers.gather(keys[self._chosen])))

    @collective_property
    def holds_training_rows(self) -> bool:
        held = np.array([(self.rows < self.problem.size).any()])
        return bool(self.problem.peers.reduce(held, np.logical_or)[0])

    def collect(self, scores: Array) -> Array:
        """A bounded sample of the held-out rows' values, the same for every holder; rows are columns."""
        parts = self.problem.peers.gather(scores.take(self._chosen, axis=1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1).take(self._order, axis=1)

    @collective_property
    def y(self) -> Array:
        return self.collect(self.problem.y[:, self.rows])

    @collective_property
    def weight(self) -> Array:
        return self.collect(self.problem.weights[self.rows][None])[0]

    @collective_property
    def _sample_origins(self) -> Array:
        return self.collect(self._origins[self.rows][None])[0]

    def mean_loss(self, sample: Array) -> float:
        """The loss of scores that `collect` returned."""
        return float(np.average(self.problem.loss.values(self.y, sample), weights=self.weight))

    def criterion(self, sample: Array) -> float:
        """What stopping minimises: the loss, or the user's score with its sign changed."""
        if self.scorer is None:
            return self.mean_loss(sample)
        return -self.scorer(self.y, sample, self._sample_origins)
