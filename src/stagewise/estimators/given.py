"""The rows of a fit as the user gave them, for scorers and splitters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stagewise.boosting.problem import Problem
from stagewise.estimators.inputs import check_weights
from stagewise.estimators.preparation import Preparation, validation_parts
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import row_count, take_rows


def concatenate_tables(pieces: Iterable[Any]) -> Any:
    """Join arrays, or dataframes of one library, end to end."""
    tables = list(pieces)
    if len(tables) == 1:
        return tables[0]
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    import narwhals

    return narwhals.concat([narwhals.from_native(table) for table in tables]).to_native()


class JudgingRows:
    """Finds rows by their `Problem.keys`: those of the validation set if there is one, or else of X.

    On a cluster the methods are collective, and every holder gets all the rows.
    """

    def __init__(self, preparation: Preparation, problem: Problem) -> None:
        self._preparation = preparation
        self._validated = preparation.data.eval_set is not None
        self._keys = problem.keys[problem.size :] if self._validated else problem.keys

    def table(self, keys: Array) -> Any:
        """These rows of X, in the user's own kind of container."""
        positions = self._positions(keys)
        if self._validated:
            X = validation_parts(self._preparation.data.eval_set)[0]
            own = [take_rows(X, self._preparation.validation_kept[positions])]
        else:
            own = list(self._preparation.tables(positions))
        return self._gather(own, positions, keys)

    def weights(self, keys: Array) -> Array | None:
        """The `sample_weight` of these rows, without class weights. None if the user gave none."""
        preparation = self._preparation
        if self._validated:
            X, _, given, _ = validation_parts(preparation.data.eval_set)
            weight = check_weights(given, row_count(X))
            weight = None if weight is None else weight[preparation.validation_kept]
        else:
            weight = check_weights(preparation.data.sample_weight, preparation.size)
            weight = None if weight is None else preparation.keep(weight)
        if weight is None:
            return None
        positions = self._positions(keys)
        return self._gather([weight[positions]], positions, keys)

    def _positions(self, keys: Array) -> Array:
        return np.flatnonzero(np.isin(self._keys, keys))

    def _gather(self, own: list[Any], positions: Array, keys: Array) -> Any:
        parts = self._preparation.peers.gather((own, self._keys[positions]))
        found = np.concatenate([numbers for _, numbers in parts])
        rows = concatenate_tables(piece for pieces, _ in parts for piece in pieces if row_count(piece))
        order = np.argsort(found)
        return take_rows(rows, order[np.searchsorted(found[order], keys)])
