"""Which rows train, and which are held out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.losses.base import Loss, RowInfo
from stagewise.losses.scope import restricted
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.peers import collective_property

Scorer = Callable[[Array, Array, Array], float]
"""A function of the targets, the scores and the rows' `Dataset.keys`. Higher is better."""

DEALT_ROWS = 200_000
"""Up to this many rows or groups are dealt evenly into folds. Beyond it, each draws its fold alone."""
_SCORED_ROWS = 200_000  # enough to compare members, and few enough to send to every worker
_PARTS = 5  # each fold trains on 80% of the rows, so its rounds suit a fit to all


@dataclass(frozen=True)
class Fold:
    train: Array
    """A mask over the dataset's rows."""
    held: Array
    """Rising positions."""


def whole(dataset: Dataset) -> Fold:
    """Every training row trains, and the user's validation rows, if any, are held out."""
    train = np.zeros(dataset.X.shape[0], bool)
    train[: dataset.size] = True
    return Fold(train, np.arange(dataset.size, len(train)))


def fold_counts(rows: int, rows_for_all_folds: int, held_rows: int = 100_000) -> tuple[int, int]:
    """Into how many parts to deal the rows, and how many of those to hold out in turn.

    A small table gets five folds. A larger one gets one, of a fifth of its rows or about `held_rows`.
    """
    return max(_PARTS, rows // held_rows), _PARTS if rows <= rows_for_all_folds else 1


def deal(dataset: Dataset, parts: int, seed: int, stratified: bool) -> Array:
    """Each training row's part, or -1 for a row that must always train. There may be fewer parts.

    Groups stay whole and classes are spread evenly. The result does not depend on who holds the rows.
    """
    units = dataset.rows.numbers if dataset.groups is None else dataset.groups
    part = None
    if dataset.groups is not None or dataset.total <= DEALT_ROWS:
        labels = dataset.y[0, : dataset.size] if stratified else np.zeros(dataset.size, np.int8)
        part = _deal_units(dataset, units, labels, parts, seed)
    if part is None:
        return (uniforms(seed, units) * parts).astype(np.int16)
    return _spare_lone_classes(dataset, part) if stratified else part


def _deal_units(dataset: Dataset, units: Array, labels: Array, parts: int, seed: int) -> Array | None:
    """Deal the rows or groups of all workers evenly; None if they are too many to gather."""
    peers = dataset.peers
    own, first, inverse = np.unique(units, return_index=True, return_inverse=True)
    if dataset.groups is not None and peers.reduce(np.array([len(own)]))[0] > DEALT_ROWS * peers.count:
        return None
    found = peers.gather((own, labels[first], dataset.rows.numbers[first]))
    every, label, number = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.lexsort((number, every))  # a group counts under the class of its first row
    every, first = np.unique(every[order], return_index=True)
    if len(every) > DEALT_ROWS:
        return None
    part = _deal_evenly(every, label[order][first], parts, seed)
    return part[np.searchsorted(every, own)][inverse]


def _deal_evenly(units: Array, labels: Array, parts: int, seed: int) -> Array:
    part = np.empty(len(units), np.int16)
    # Classes go in the order in which they first occur, so that their names do not change the folds.
    _, firsts, classes = np.unique(labels, return_index=True, return_inverse=True)
    part[np.lexsort((uniforms(seed, units), firsts[classes]))] = np.arange(len(units)) % parts
    return part if len(units) > 1 else part - 1


def _spare_lone_classes(dataset: Dataset, part: Array) -> Array:
    labels = dataset.y[0, : dataset.size].astype(np.intp)
    sizes = dataset.peers.reduce(np.bincount(labels, minlength=max(2, dataset.outputs)))
    return np.where(sizes[labels] == 1, np.int16(-1), part)


def dealt_folds(dataset: Dataset, parts: int, count: int, seed: int) -> list[Fold]:
    """Hold out each of the first `count` of `parts` parts in turn. Empty parts are left out."""
    part = deal(dataset, parts, seed, dataset.stratified)
    sizes = dataset.peers.reduce(np.bincount(part[(part >= 0) & (part < count)], minlength=count))
    return [Fold(part != k, np.flatnonzero(part == k)) for k in range(count) if 0 < sizes[k] < dataset.total]


def given_folds(splits: Iterable[tuple[Array, Array]], size: int) -> list[Fold]:
    """Folds from a splitter's pairs of training and validation positions."""
    folds = []
    for training, validation in splits:
        train, held = np.zeros((2, size), bool)
        try:
            train[training] = held[validation] = True
        except IndexError as error:
            raise ValueError(f"cv names rows that X does not have: {error}.") from None
        if (train & held).any():
            raise ValueError("cv puts some rows in both the training and the validation part of one fold.")
        folds.append(Fold(train, np.flatnonzero(held)))
    return folds


class Folds:
    """Some folds of a dataset. `rows` are their held-out rows end to end, the order of out-of-fold scores.

    If `dataset` repeats the rows of another, `origins` are their keys there, by which the scorer knows them.
    """

    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[Fold],
        scorer: Scorer | None = None,
        origins: Array | None = None,
    ) -> None:
        self.dataset = dataset
        self.scorer = scorer
        self._folds = list(folds)
        self._origins = dataset.keys if origins is None else origins
        self.rows = np.concatenate([np.empty(0, np.intp), *(fold.held for fold in folds)])
        self.total = int(dataset.peers.reduce(np.array([len(self.rows)]))[0])
        """How many held-out rows all workers have."""
        self._fold_of = np.repeat(np.arange(len(folds), dtype=np.int32), [len(fold.held) for fold in folds])
        keys = dataset.keys[self.rows] + self._fold_of * np.int64(2**32)
        units = keys if dataset.loss_groups is None else dataset.loss_groups[self.rows]
        self._chosen = np.flatnonzero(uniforms(1, units) * self.total < _SCORED_ROWS)
        self._order = np.argsort(np.concatenate(dataset.peers.gather(keys[self._chosen])))

    @classmethod
    def of_all_rows(cls, dataset: Dataset, copies: int = 1) -> "Folds":
        """Folds in which every training row trains."""
        return cls(dataset, [whole(dataset)] * copies)

    def __len__(self) -> int:
        return len(self._folds)

    def __iter__(self) -> Iterator[Fold]:
        return iter(self._folds)

    def __getitem__(self, number: int) -> Fold:
        return self._folds[number]

    @collective_property
    def holds_training_rows(self) -> bool:
        """Whether some training rows are held out, so that a fit to all rows must follow."""
        held = np.array([(self.rows < self.dataset.size).any()])
        return bool(self.dataset.peers.reduce(held, np.logical_or)[0])

    @collective_property
    def in_time_order(self) -> bool:
        """Whether every fold holds out training rows that come after all those that it trains on."""
        if not self.holds_training_rows or self.dataset.on_cluster:
            return False
        times = self.dataset.times
        if times is not None:
            return all(len(fold.held) and times[fold.train].max() <= times[fold.held].min() for fold in self)
        return all(len(fold.held) and not fold.train[fold.held[0] :].any() for fold in self)

    def mean_by_row(self, scores: Array) -> tuple[Array, Array]:
        """The rows that were held out, in order, and each one's mean score over the folds that held it."""
        rows, inverse, counts = np.unique(self.rows, return_inverse=True, return_counts=True)
        means = np.array([np.bincount(inverse, output, len(rows)) / counts for output in scores])
        return rows.astype(np.int64), means

    def collect(self, scores: Array) -> Array:
        """A bounded sample of the held-out rows' values, the same for every worker; rows are columns."""
        parts = self.dataset.peers.gather(scores.take(self._chosen, axis=1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1).take(self._order, axis=1)

    def _collect_vector(self, values: Array) -> Array:
        return self.collect(values[self.rows][None])[0]

    @collective_property
    def y(self) -> Array:
        """The targets of the sample."""
        return self.collect(self.dataset.y[:, self.rows])

    @collective_property
    def weight(self) -> Array:
        """The weights of the sample."""
        return self._collect_vector(self.dataset.weights)

    @collective_property
    def groups(self) -> Array | None:
        """The groups of the sample, if it has any."""
        groups = self.dataset.groups
        return self._collect_vector(groups) if groups is not None and self.holds_training_rows else None

    @collective_property
    def loss(self) -> Loss:
        """The loss of the sample. It never couples rows of different folds, whose models differ."""
        if self.dataset.loss.scope == "row":
            return self.dataset.loss
        fold_of = self.collect(self._fold_of[None])[0]
        parts = [np.flatnonzero(fold_of == number) for number in range(len(self))]
        groups = None if self.dataset.loss_groups is None else self._collect_vector(self.dataset.loss_groups)
        return restricted(self.dataset.loss, RowInfo(self.y, self.weight, groups), parts)

    @collective_property
    def _sample_origins(self) -> Array:
        return self._collect_vector(self._origins)

    def mean_loss(self, sample: Array) -> float:
        """The loss of scores that `collect` returned."""
        return float(np.average(self.loss.values(self.y, sample), weights=self.weight))

    def criterion(self, sample: Array) -> float:
        """What stopping minimises: the loss, or the user's score with its sign changed."""
        if self.scorer is None:
            return self.mean_loss(sample)
        return -self.scorer(self.y, sample, self._sample_origins)
