"""Shapley values of a whole model, by the columns of the user's table."""

from weakref import WeakKeyDictionary

import numpy as np

from stagewise.boosting.model import TableModel
from stagewise.boosting.sharing import Sharing, columns_of
from stagewise.learners.kernels.shapley import LandmarkGame
from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.shapley import TreeGame
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.threads import parallel_map

_JOB_NANOSECONDS, _JOB_CELLS, _LEAST_ROWS = 4_000_000, 2**20, 64


class _Games:
    """The games of a model's parts. Players are the columns, then the sets of them that features combine."""

    def __init__(self, model: TableModel, sources: Array, threads: int) -> None:
        derived, self.width = model.derived, int(sources[-1]) + 1
        origins = [columns_of(np.array(features), sources) for features in derived.parents] if derived else []
        self._sets = sorted({columns for columns in origins if len(columns) > 1})
        added = [self.width + self._sets.index(one) if len(one) > 1 else one[0] for one in origins]
        owners = np.append(sources, np.array(added, np.int64))
        self._trees, self._smoother = TreeGame(model.forest, owners), model.smoother
        self.base, self.cost = model.base + self._trees.base, 1 + self._trees.cost
        if smoother := self._smoother:
            axes = owners[smoother.embedding.features]
            self._kernel = LandmarkGame(smoother.landmarks, smoother.bounds, axes, threads)
            self.base, self.cost = self.base + self._kernel.base, self.cost + self._kernel.cost
        self._sharings: dict[tuple[int, ...], Sharing] = {}
        if derived and self._sets and derived.sample is not None:
            values = self._by_player(derived.extend(derived.sample), threads)
            for player, columns in enumerate(self._sets, self.width):
                self._sharings[columns] = Sharing(
                    derived, sources, columns, derived.sample, values[:, player]
                )
        self.cost += sum(one.cost for one in self._sharings.values())

    def _by_player(self, features: Matrix, threads: int) -> Array:
        values = np.zeros((features.shape[0], self.width + len(self._sets), len(self.base)))
        values[:, self._trees.players] = self._trees.values(features, threads)
        if self._smoother:
            values[:, self._kernel.players] += self._kernel.values(
                self._smoother.embedding(features), threads
            )
        return values

    def by_column(self, features: Matrix, threads: int) -> Array:
        values = self._by_player(features, threads)
        for player, columns in enumerate(self._sets, self.width):
            values[:, columns] += values[:, player, None] / len(columns)
        for columns, sharing in self._sharings.items():
            values[:, columns] += sharing.shifts(features)
        return values[:, : self.width]


def _with_floor(model: TableModel, values: Array, base: Array) -> Array:
    """Share what the floor changes in a score among the columns, in proportion to their values' sizes."""
    if not model.floor:
        return values
    scores = (values.sum(axis=1) + base).T
    sizes = np.abs(values) + 1e-300
    return values + (model.floored(scores) - scores).T[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))


_PREPARED: WeakKeyDictionary[TableModel, _Games] = WeakKeyDictionary()


def attribute(model: TableModel, sources: Array, X: Matrix, out: Array, threads: int) -> Array:
    """Write the values into `out`, (rows, columns, outputs), and return each output's base value.

    `sources` names the column that each of the table's features comes from.
    """
    if (games := _PREPARED.get(model)) is None:
        with serial_blas():
            games = _PREPARED[model] = _Games(model, sources, threads)
    rows = min(_JOB_NANOSECONDS // games.cost, _JOB_CELLS // (games.width * len(games.base)))
    step = max(1, rows // _LEAST_ROWS) * _LEAST_ROWS  # not by threads: few rows round differently
    starts = range(0, X.shape[0], step)

    def fill(start: int) -> None:
        features = model.features(X[start : start + step])
        values = games.by_column(features, max(1, threads // len(starts)))
        out[start : start + step] = _with_floor(model, values, games.base)

    parallel_map(fill, starts, threads)
    return games.base
