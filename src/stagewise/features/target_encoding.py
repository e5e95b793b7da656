"""Target statistics of categories, cross-fitted so that no row sees its own target."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import Duplicates
from stagewise.boosting.folds import Fold, deal
from stagewise.models.derived import TargetEncoding, combined_keys
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import collective_property

_PARTS = 10  # a row's statistics then rest on 90% of the rows that a new row's do
_PARTS_IN_TIME = 24  # more, since the first part has no past and the others lag by a part
_MOST_OUTPUTS = 8  # each adds a feature for every encoded category
_DIRECT_KEYS = 2**16  # up to here, counting into an array is cheap however few the rows
_SMOOTHING = (2.0, 50.0)  # the least and most rows of prior that a level's mean is mixed with


@dataclass(frozen=True)
class Levels:
    """The combinations of some categorical features that occur, and each row's number among them.

    A row whose combination is not among the `keys` has the number after the last.
    """

    features: tuple[int, ...]
    radices: Array
    keys: Array
    codes: Array

    @classmethod
    def of(cls, dataset: Dataset, features: tuple[int, ...], columns: dict[int, Array]) -> "Levels":
        radices = dataset.level_counts[list(features)].astype(np.int64) + 1
        keys = combined_keys([columns[f] for f in features], radices)
        size = np.prod(radices, dtype=float)
        if len(features) == 1 or size <= max(_DIRECT_KEYS, 4 * len(keys)):
            seen = dataset.peers.reduce(np.bincount(keys, minlength=int(size)) > 0, np.logical_or)
            return cls(features, radices, np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[keys])
        distinct, codes = np.unique(keys, return_inverse=True)
        return cls(features, radices, distinct, codes.astype(np.int32))

    def shared(self, records: Duplicates) -> "Levels":
        """Only the combinations that more than one record has."""
        kept = records.shared_levels(self.codes[: records.dataset.size], len(self.keys))
        numbers = np.where(kept, np.cumsum(kept) - 1, max(1, kept.sum())).astype(np.int32)
        keys = self.keys[kept] if kept.any() else np.zeros(1, np.int64)  # a table needs one key
        return replace(self, keys=keys, codes=numbers[self.codes])

    @property
    def unseen(self) -> int:
        """The number that a new row gets if the fit did not keep its level."""
        return 0 if len(self.features) == 1 and self.keys[0] == 0 else len(self.keys)


def cells_of(groups: Array, codes: Array) -> Array:
    """A key for each pair of a group and a level."""
    return groups * np.int64(0x2545F4914F6CDD1D) + codes


def negative_gradients(
    dataset: Dataset, rows: Array | slice, scores: Array, parts: list[Array] | None = None
) -> Array:
    """The negative gradients at some rows, for the outputs that vary most, scaled to a mean square of 1."""
    gradient = dataset.loss_on(rows, parts).derivatives_at(dataset.y[:, rows], scores)[0]
    top = dataset.peers.reduce(np.abs(gradient).max(axis=1, initial=1e-300), np.maximum)[:, None]
    squares = dataset.peers.reduce(np.append(np.square(gradient / top).sum(axis=1), scores.shape[1]))
    size = np.sqrt(squares[:-1] / squares[-1])[:, None] * top
    chosen = np.sort(np.argsort(-size[:, 0], kind="stable")[:_MOST_OUTPUTS])
    return -gradient[chosen] / np.maximum(size[chosen], 1e-300)


class CrossFitter:
    """Gives each level the shrunken mean of its rows' gradients at the base scores, and its count.

    A fold's training rows are cut into parts, and each part gets the statistics of the others: of the
    earlier ones alone if the rows are `in_time` order. Held-out rows get those of all training rows.
    """

    def __init__(self, dataset: Dataset, in_time: bool, seed: int) -> None:
        self.dataset = dataset
        self.in_time = in_time
        self.seed = seed
        self._parts: dict[int, Array] = {}
        self._seen: dict[tuple[int, ...], tuple[Array, Array]] = {}

    @collective_property
    def weighted_gradients(self) -> Array:
        """Each row's negative gradients at the base scores, times its weight."""
        dataset = self.dataset
        parts = None
        if dataset.loss.scope == "table":  # the targets of an eval_set must not reach a training row
            parts = np.split(np.arange(dataset.X.shape[0]), [dataset.size])
        return negative_gradients(dataset, slice(None), dataset.start_scores(), parts) * dataset.weights

    def _part(self, number: int, fold: Fold) -> tuple[Array, int]:
        """Each row's part. Rows that do not train get the one after the last."""
        count = _PARTS_IN_TIME if self.in_time else _PARTS
        dataset = self.dataset
        if number not in self._parts:
            part = np.zeros(len(fold.train), np.int16)
            if self.in_time and dataset.times is not None:  # rows of one instant share a part
                times = dataset.times[fold.train]
                part[fold.train] = np.searchsorted(np.sort(times), times) * count // len(times)
            elif self.in_time:
                part[fold.train] = np.arange(fold.train.sum()) * count // fold.train.sum()
            else:  # not stratified, which would tie a part's statistics to its own labels
                part[: dataset.size] = deal(dataset, count, self.seed + 1 + number, stratified=False).clip(
                    min=0
                )
            self._parts[number] = np.where(fold.train, part, count).astype(np.int16)
        return self._parts[number], count

    def _sums(self, cells: Array, size: int, mask: Array | slice = slice(None)) -> Array:
        """Sum the weights and the gradients by cell, shape (1 + outputs, size)."""
        weights = [self.dataset.weight, *self.weighted_gradients]
        sums = [np.bincount(cells[mask], None if w is None else w[mask], size) for w in weights]
        return self.dataset.peers.reduce(np.array(sums, np.float64))

    @staticmethod
    def _smoothing(sums: Array) -> float:
        """The ratio of the variance within levels to that between them, by the method of moments."""
        weight = sums[0, sums[0] > 0]
        gradient = sums[1:, sums[0] > 0]
        if not len(weight):
            return _SMOOTHING[1]
        between = ((np.square(gradient) / weight).sum(axis=1).mean() - len(weight)) / weight.sum()
        return float(np.clip((1 - between) / max(between, 1e-9), *_SMOOTHING))

    def table(self, levels: Levels) -> TargetEncoding:
        """What new rows look up: the statistics of all training rows."""
        sums = self._sums(levels.codes, len(levels.keys) + 1, slice(self.dataset.size))
        sums[:, -1] = 0
        values = sums[1:] / (sums[0] + self._smoothing(sums))
        if not self.in_time:
            values = np.vstack([values, self._counts(levels)])
        return TargetEncoding(
            np.array(levels.features), levels.radices, levels.keys, values.T.astype(np.float32, "C")
        )

    def _counts(self, levels: Levels) -> Array:
        """Each level's training rows. A group counts once, or its size could give its target away."""
        codes = levels.codes[: self.dataset.size]
        groups = self.dataset.groups
        if groups is not None:
            codes = codes[np.unique(cells_of(groups, codes), return_index=True)[1]]
        counts = self.dataset.peers.reduce(np.bincount(codes, minlength=len(levels.keys) + 1))
        counts[-1] = 0
        return counts

    def _seen_as(self, levels: Levels) -> tuple[Array, Array]:
        """The level that each row would have as a new row, and its count apart from the row itself.

        A level that one training row has is not kept. So a row with only one other in its level must
        look unseen too, or its held-out score would know more than a new row's does.
        """
        if levels.features not in self._seen:
            counts = self._counts(levels)
            others = counts[levels.codes]
            others[: self.dataset.size] -= 1
            unseen = others < 2
            others[unseen] = counts[levels.unseen]
            self._seen[levels.features] = (
                np.where(unseen, levels.unseen, levels.codes),
                others.astype(np.int32),
            )
        return self._seen[levels.features]

    def counts(self, levels: Levels) -> Array:
        """For each row, the count of its level apart from itself."""
        return self._seen_as(levels)[1]

    def statistics(self, levels: Levels, number: int, fold: Fold) -> Array:
        """What stands in for the columns of `table` in one fold, one a row: the means, and any counts."""
        means = self.means(levels, number, fold)
        return means if self.in_time else np.vstack([means, self.counts(levels)])

    def means(self, levels: Levels, number: int, fold: Fold) -> Array:
        """Each row's statistics in one fold, shape (outputs, rows)."""
        part, count = self._part(number, fold)
        size = len(levels.keys) + 1
        first_cells = part * np.int64(size)
        sums = self._sums(first_cells + levels.codes, (count + 1) * size).reshape(-1, count + 1, size)
        sums[:, count] = sums[:, :, -1] = 0
        total = sums.sum(axis=1)
        sums = np.cumsum(sums, axis=1) - sums if self.in_time else total[:, None] - sums
        means = sums[1:] / (sums[0] + self._smoothing(total))
        return means.reshape(len(means), -1).take(first_cells + self._seen_as(levels)[0], axis=1)
