"""Target statistics of categories, cross-fitted so that no row sees its own target."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.derived import Statistic, combined_keys
from stagewise.boosting.folds import Fold, deal
from stagewise.boosting.problem import Problem
from stagewise.runtime.arrays import Array

_PARTS, _PARTS_IN_TIME = 10, 24
_MOST_OUTPUTS = 8
_DIRECT_KEYS = 2**16
_SMOOTHING = (2.0, 50.0)  # the least and most rows of prior that a level's mean is mixed with


@dataclass(frozen=True)
class Levels:
    """The combinations of some categorical features that occur, and each row's number among them."""

    features: tuple[int, ...]
    radices: Array
    keys: Array
    codes: Array

    @classmethod
    def of(cls, problem: Problem, features: tuple[int, ...], columns: dict[int, Array]) -> "Levels":
        radices = problem.level_counts[list(features)].astype(np.int64) + 1
        keys, size = combined_keys([columns[f] for f in features], radices), np.prod(radices, dtype=float)
        if len(features) == 1 or size <= max(_DIRECT_KEYS, 4 * len(keys)):
            seen = problem.peers.reduce(np.bincount(keys, minlength=int(size)) > 0, np.logical_or)
            return cls(features, radices, np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[keys])
        distinct, codes = np.unique(keys, return_inverse=True)
        return cls(features, radices, distinct, codes.astype(np.int32))


def cells_of(groups: Array, codes: Array) -> Array:
    """A key for each pair of a group and a level."""
    return groups * np.int64(0x2545F4914F6CDD1D) + codes


def pulls(problem: Problem, rows: Array | slice, scores: Array) -> Array:
    """The negative gradients at some rows, for the outputs that vary most, scaled to a mean square of 1."""
    gradient, hessian = np.empty(scores.shape), np.empty(scores.shape)
    problem.loss.derivatives(np.ascontiguousarray(problem.y[:, rows]), scores, gradient, hessian)
    top = problem.peers.reduce(np.abs(gradient).max(axis=1, initial=1e-300), np.maximum)[:, None]
    squares = problem.peers.reduce(np.append(np.square(gradient / top).sum(axis=1), scores.shape[1]))
    size = np.sqrt(squares[:-1] / squares[-1])[:, None] * top
    chosen = np.sort(np.argsort(-size[:, 0], kind="stable")[:_MOST_OUTPUTS])
    return -gradient[chosen] / np.maximum(size[chosen], 1e-300)


class CrossFitter:
    """Gives each level the shrunken mean of its rows' gradients at the base scores, and its count.

    A fold's training rows are cut into parts, and each part gets the statistics of the others: of the
    earlier ones alone if the rows are `in_time` order. Held-out rows get those of all training rows.
    """

    def __init__(self, problem: Problem, in_time: bool, seed: int) -> None:
        self.problem, self.in_time, self.seed = problem, in_time, seed
        self.pulls = pulls(problem, slice(None), problem.start_scores()) * problem.weights
        self._parts: dict[int, Array] = {}

    def _part(self, number: int, fold: Fold) -> tuple[Array, int]:
        """Each row's part. Rows that do not train get the one after the last."""
        count, problem = _PARTS_IN_TIME if self.in_time else _PARTS, self.problem
        if number not in self._parts:
            part = np.zeros(len(fold.train), np.int16)
            if self.in_time:
                part[fold.train] = np.arange(fold.train.sum()) * count // fold.train.sum()
            else:  # not stratified, which would tie a part's statistics to its own labels
                part[: problem.size] = deal(problem, count, self.seed + 1 + number, stratified=False).clip(
                    min=0
                )
            self._parts[number] = np.where(fold.train, part, count).astype(np.int16)
        return self._parts[number], count

    def _sums(self, cells: Array, size: int, mask: Array | slice = slice(None)) -> Array:
        """Weight and pulls by cell, shape (1 + outputs, size)."""
        weights = [self.problem.weight, *self.pulls]
        sums = [np.bincount(cells[mask], None if w is None else w[mask], size) for w in weights]
        return self.problem.peers.reduce(np.array(sums, np.float64))

    @staticmethod
    def _smoothing(sums: Array) -> float:
        """The ratio of the variance within levels to that between them, by the method of moments."""
        weight, pull = sums[0, sums[0] > 0], sums[1:, sums[0] > 0]
        between = ((np.square(pull) / weight).sum(axis=1).mean() - len(weight)) / weight.sum()
        return float(np.clip((1 - between) / max(between, 1e-9), *_SMOOTHING))

    def table(self, levels: Levels) -> Statistic:
        """What new rows look up: the statistics of all training rows."""
        sums = self._sums(levels.codes, len(levels.keys) + 1, slice(self.problem.size))
        values = sums[1:] / (sums[0] + self._smoothing(sums))
        if not self.in_time:
            values = np.vstack([values, self._counts(levels)])
        return Statistic(
            np.array(levels.features), levels.radices, levels.keys, values.T.astype(np.float32, "C")
        )

    def _counts(self, levels: Levels) -> Array:
        """Each level's training rows. A group counts once, or its size could give its target away."""
        codes, groups = levels.codes[: self.problem.size], self.problem.groups
        if groups is not None:
            codes = codes[np.unique(cells_of(groups, codes), return_index=True)[1]]
        return self.problem.peers.reduce(np.bincount(codes, minlength=len(levels.keys) + 1))

    def counts(self, levels: Levels) -> Array:
        """For each row, the count of its level apart from itself."""
        counts = self._counts(levels)[levels.codes]
        counts[: self.problem.size] -= 1
        return counts

    def means(self, levels: Levels, number: int, fold: Fold) -> Array:
        """Each row's statistics in one fold, shape (outputs, rows)."""
        (part, count), size = self._part(number, fold), len(levels.keys)
        cells = part * np.int64(size) + levels.codes
        sums = self._sums(cells, (count + 1) * size).reshape(-1, count + 1, size)
        sums[:, count] = 0
        total = sums.sum(axis=1)
        sums = np.cumsum(sums, axis=1) - sums if self.in_time else total[:, None] - sums
        return (sums[1:] / (sums[0] + self._smoothing(total))).reshape(len(sums) - 1, -1).take(cells, axis=1)
