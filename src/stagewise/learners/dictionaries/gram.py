"""Matching pursuit on a tall or sparse matrix.

The loop's scores are not the fit, but its inner products with the atoms. A round then needs one row of
the Gram matrix in place of a pass over the data, and rows are computed many at a time.
"""

import numpy as np

from stagewise.learners.dictionaries.columns import TIE, Columns
from stagewise.learners.matrices import densified, require_dense
from stagewise.learners.systems import add_multiple
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.vectors import peek

_BATCH = 32  # Gram rows that share one pass over X
_SPARSE_BATCH = 4  # fewer, since each costs a dense column
_ALL_AT_ONCE = 256  # up to this many atoms, one symmetric product beats batches
_CACHED_VALUES = 2**17  # 1 MB, so that a weighted block stays in cache
_LEAST_STORE = 2**23  # values of Gram rows that may be kept, however small X is


@kernel
def _strongest(products: Array, atoms: int, rounding: float) -> int:
    best, bar = 0, 0.0
    for j in range(atoms):
        if abs(peek(products, j)) > bar:
            best, bar = j, abs(peek(products, j)) * (1 + TIE) + rounding
    return best


class GramPursuit:
    """`goal` and `start` are its run's targets and scores: one for each atom, then the `held` rows."""

    def __init__(self, columns: Columns, held: Array) -> None:
        self.columns = columns
        self._held = held
        self.held = columns.count + np.arange(len(held))
        self.goal = np.concatenate([columns.products, columns.y[held]])[None]
        self.start = np.concatenate([np.zeros(columns.count), np.full(len(held), columns.level)])[None]
        self._rows: dict[int, Array] = {}

    def fit(self, gradient: Array, hessian: Array) -> tuple[int, float] | None:
        atom = _strongest(gradient, self.columns.count, self.columns.floor / 10)
        if not self.columns.admits(coefficient := -gradient.item(atom)):
            return None
        if atom not in self._rows:
            self._fetch(atom, np.abs(gradient[0, : self.columns.count]))
        return atom, coefficient

    def add(self, weak: tuple[int, float], size: float, scores: Array) -> None:
        add_multiple(self._rows[weak[0]], size * weak[1], scores)
        self.columns.record(*weak, size)

    def _fetch(self, atom: int, strength: Array) -> None:
        """Compute the Gram rows of `atom` and of the atoms that are likeliest to follow it."""
        columns = self.columns
        X = columns.X
        mean = columns.mean
        atoms = columns.count
        if not is_sparse(X) and atoms <= min(_ALL_AT_ONCE, X.shape[0]):
            chosen = np.arange(atoms)
            held = X[self._held]
            gram = columns.tiled(self._square) - columns.total * np.outer(mean, mean)
        else:
            if len(self._rows) * self.goal.size >= max(X.size, _LEAST_STORE):
                self._rows.clear()
            count = min(_SPARSE_BATCH if is_sparse(X) else _BATCH, atoms - len(self._rows))
            strength[list(self._rows)] = -1
            strength[atom] = np.inf
            chosen = np.sort(np.argpartition(strength, -count)[-count:])
            gram = self._products(chosen)
            held = densified(X[np.ix_(self._held, chosen)])
        rows = np.empty((len(chosen), self.goal.size))
        np.multiply(gram, columns.inverse, out=rows[:, :atoms])
        rows[:, atoms:] = (held - mean[chosen]).T
        rows *= columns.inverse[chosen, None]
        self._rows.update(zip(chosen.tolist(), rows, strict=True))

    def _square(self, rows: slice, atoms: slice) -> Array:
        X = require_dense(self.columns.X)[rows]
        weight = self.columns.weight[rows]
        if (weight == 1).all():
            return X.T @ X
        total = np.zeros((X.shape[1], X.shape[1]))
        step = _CACHED_VALUES // X.shape[1]
        for at in range(0, len(X), step):
            block = X[at : at + step] * np.sqrt(weight[at : at + step, None])
            total += block.T @ block
        return total

    def _products(self, chosen: Array) -> Array:
        """The chosen columns are centred, so the others need not be."""
        X = self.columns.X
        mean = self.columns.mean[chosen]
        weight = self.columns.weight[:, None]
        if is_sparse(X):
            centred = (
                densified(X[:, chosen]) - mean
            ) * weight  # up to rounding, which far means would magnify
            return centred.T @ X - np.outer(centred.sum(axis=0), self.columns.mean)
        return self.columns.tiled(
            lambda rows, atoms: ((X[rows, chosen] - mean) * weight[rows]).T @ X[rows, atoms]
        )
