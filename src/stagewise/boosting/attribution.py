"""Shapley values of a whole model, by the columns of the user's table."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from stagewise.boosting.model import TableModel
from stagewise.learners.kernels.shapley import LandmarkGame
from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.shapley import TreeGame
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.threads import parallel_map

_JOB_NANOSECONDS, _JOB_CELLS = 10**7, 2**20


class _Games:
    """The games of a model's parts. A player is a column, or a set of columns that features combine."""

    def __init__(self, model: TableModel, sources: Array) -> None:
        self.width = int(sources[-1]) + 1
        parents = model.derived.parents if model.derived else []
        sets = [tuple(np.unique(sources[list(features)]).tolist()) for features in parents]
        self.sets = sorted({one for one in sets if len(one) > 1})
        added = [self.width + self.sets.index(one) if len(one) > 1 else one[0] for one in sets]
        owners = np.append(sources, np.array(added, np.int64))
        self.trees, self.smoother = TreeGame(model.forest, owners), model.smoother
        self.base, self.cost = model.base + self.trees.base, self.trees.cost + 1
        if model.smoother is not None:
            self.kernel = LandmarkGame(model.smoother.landmarks, owners[model.smoother.embedding.features])
            self.base, self.cost = (
                self.base + self.kernel.base.clip(*model.smoother.bounds.T),
                self.cost + self.kernel.cost,
            )

    def smoother_values(self, features: Any) -> Array:
        assert self.smoother is not None
        values, start, bounds = (
            self.kernel.values(self.smoother.embedding(features)),
            self.kernel.base,
            self.smoother.bounds.T,
        )
        change = values.sum(axis=1)
        allowed = (start + change).clip(*bounds) - start.clip(*bounds)
        inside = (start + change).clip(*bounds) - (start + change) == start.clip(*bounds) - start
        return values * np.divide(allowed, change, out=np.ones_like(change), where=~inside)[:, None]

    def values(self, features: Any) -> Array:
        out = np.zeros((features.shape[0], self.width + len(self.sets), len(self.base)))
        out[:, self.trees.players] = self.trees.values(features)
        if self.smoother is not None:
            out[:, self.kernel.players] += self.smoother_values(features)
        for at, columns in enumerate(self.sets, self.width):
            out[:, columns] += out[:, at, None] / len(columns)
        return out[:, : self.width]


_PREPARED: WeakKeyDictionary[TableModel, _Games] = WeakKeyDictionary()


def attribute(model: TableModel, sources: Array, X: Matrix, out: Array, threads: int) -> Array:
    """Write the values into `out`, (rows, columns, outputs), and return each output's base value."""
    if (games := _PREPARED.get(model)) is None:
        with serial_blas():
            games = _PREPARED[model] = _Games(model, sources)
    step = 64 * max(
        1, min(_JOB_NANOSECONDS // games.cost, _JOB_CELLS // (games.width * len(games.base))) // 64
    )

    def fill(start: int) -> None:
        out[start : start + step] = games.values(model.features(X[start : start + step]))

    parallel_map(fill, range(0, X.shape[0], step), threads)
    return games.base
