"""The rows of a fit as the user gave them, for scorers and splitters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.fitting.rows import TrainingRows
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import row_count, take_rows
from stagewise.validation.inputs import check_weights


def concatenate_tables(pieces: Iterable[Any]) -> Any:
    """Join arrays, or dataframes of one library, end to end."""
    tables = list(pieces)
    if len(tables) == 1:
        return tables[0]
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    import narwhals

    return narwhals.concat([narwhals.from_native(table) for table in tables]).to_native()


class HeldOutRows:
    """Finds rows by their `Dataset.keys`: those of the validation set if there is one, or else of X.

    On a cluster the methods are collective, and every worker gets all the rows.
    """

    def __init__(self, training: TrainingRows, dataset: Dataset) -> None:
        self._training = training
        self._keys = dataset.keys if training.validation is None else dataset.keys[dataset.size :]

    def table(self, keys: Array) -> Any:
        """These rows of X, in the user's own kind of container."""
        positions = self._positions(keys)
        validation = self._training.validation
        if validation is None:
            own = list(self._training.tables(positions))
        else:
            own = [take_rows(validation.given.X, validation.kept[positions])]
        return self._gather(own, positions, keys)

    def weights(self, keys: Array) -> Array | None:
        """The `sample_weight` of these rows, without class weights. None if the user gave none."""
        training = self._training
        validation = training.validation
        if validation is None:
            weight = check_weights(training.arguments.sample_weight, training.size)
            weight = None if weight is None else training.keep(weight)
        else:
            weight = check_weights(validation.given.weight, row_count(validation.given.X))
            weight = None if weight is None else weight[validation.kept]
        if weight is None:
            return None
        positions = self._positions(keys)
        return self._gather([weight[positions]], positions, keys)

    def _positions(self, keys: Array) -> Array:
        return np.flatnonzero(np.isin(self._keys, keys))

    def _gather(self, own: list[Any], positions: Array, keys: Array) -> Any:
        parts = self._training.peers.gather((own, self._keys[positions]))
        found = np.concatenate([numbers for _, numbers in parts])
        rows = concatenate_tables(piece for pieces, _ in parts for piece in pieces if row_count(piece))
        order = np.argsort(found)
        return take_rows(rows, order[np.searchsorted(found[order], keys)])
