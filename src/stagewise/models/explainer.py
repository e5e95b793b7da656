"""Shapley values of the sum of a model's components."""

from dataclasses import replace

import numpy as np

from stagewise.learners.matrices import (
    Matrix,
    require_dense,
)
from stagewise.models.model import Model
from stagewise.models.sharing import Sharing, columns_of
from stagewise.runtime.arrays import Array


class ModelExplainer:
    """Credits the columns that the table's features come from, their `sources`.

    The components' players are the columns, and then each set of columns that derived features combine.
    The value of such a set is shared among its columns afterwards.
    """

    def __init__(self, model: Model, sources: Array, threads: int) -> None:
        derived = model.derived
        self._model = replace(model)  # a copy, so that a cache keyed on the model does not keep it alive
        self._width = int(sources.max()) + 1
        self.players = np.arange(self._width)
        origins = [columns_of(np.array(features), sources) for features in derived.parents] if derived else []
        self._sets = sorted({columns for columns in origins if len(columns) > 1})
        added = [self._width + self._sets.index(one) if len(one) > 1 else one[0] for one in origins]
        owners = np.append(sources, np.array(added, np.int64))
        self._parts = [component.explainer(owners, threads) for component in model.components]
        self.base = sum((part.base for part in self._parts), model.base)
        self._sharings: dict[tuple[int, ...], Sharing] = {}
        if derived and self._sets and derived.sample is not None:
            values = self._by_player(derived.extend(derived.sample), threads)
            for player, columns in enumerate(self._sets, self._width):
                self._sharings[columns] = Sharing(
                    derived, sources, columns, derived.sample, values[:, player]
                )
        self.cost = 1 + sum(part.cost for part in self._parts) + sum(s.cost for s in self._sharings.values())

    def _by_player(self, features: Matrix, threads: int) -> Array:
        values = np.zeros((features.shape[0], self._width + len(self._sets), len(self.base)))
        for part in self._parts:
            values[:, part.players] += part.values(features, threads)
        return values

    def values(self, X: Matrix, threads: int) -> Array:
        """Shape (rows, columns, outputs), for the table's own features."""
        features = self._model.features(X)
        values = self._by_player(features, threads)
        for player, columns in enumerate(self._sets, self._width):
            values[:, columns] += values[:, player, None] / len(columns)
        for columns, sharing in self._sharings.items():
            values[:, columns] += sharing.shifts(require_dense(features))
        return values[:, : self._width]
