"""The columns of a matrix as a dictionary.

The loop's scores are not the fit, but its inner products with the atoms. A round then needs one row of
the Gram matrix in place of a pass over the data, and rows are computed many at a time.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stagewise.learners.matrices import Matrix, is_sparse
from stagewise.learners.systems import add_multiple
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.runtime.vectors import lane_of, load, peek, splat

_TIE, _ROUNDING = 1e-12, 1e-13
_BATCH, _SPARSE_BATCH = 32, 4
_TILE_VALUES, _MOST_TILES, _CACHED_VALUES = 2**19, 8, 2**17
_LEAST_STORE = 2**23  # values of Gram rows that may be kept, however small X is
_FAR = 100.0  # a mean this many deviations from zero would cost digits


@kernel
def _strongest(products: Array, atoms: int) -> int:
    """The first of the largest magnitudes, where rounding does not count."""
    best, bar = 0, 0.0
    for j in range(atoms):
        if abs(peek(products, j)) > bar:
            best, bar = j, abs(peek(products, j)) * (1 + _TIE)
    return best


@kernel
def _sums_by_row(X: Array, origin: Array, weight: Array, weighted: Array, first: int, sums: Array) -> None:
    """Add up w·x, w·x² and w·y·x for the columns from `first` on, each measured from its `origin`."""
    plain, squares, products = sums[0], sums[1], sums[2]
    for i in range(len(X)):
        row, w, wy = X[i, first:], weight[i], weighted[i]
        for j in range(len(origin)):
            x = row[j] - origin[j]
            plain[j] += w * x
            squares[j] += w * x * x
            products[j] += wy * x


@kernel
def _sums_by_column(
    columns: Array, origin: Array, weight: Array, weighted: Array, first: int, sums: Array
) -> None:
    """The same for a transposed matrix, over its rows from `first` on."""
    whole = len(weight) // 8 * 8
    for j in range(len(columns)):
        column = columns[j, first:]
        plain = squares = products = splat(0.0, 8)
        for i in range(0, whole, 8):
            x = load(column, i, 8) - origin[j]
            wx = load(weight, i, 8) * x
            plain, squares, products = plain + wx, squares + wx * x, products + load(weighted, i, 8) * x
        for lane in range(8):
            sums[0, j] += lane_of(plain, lane)
            sums[1, j] += lane_of(squares, lane)
            sums[2, j] += lane_of(products, lane)
        for i in range(whole, len(weight)):
            last = column[i] - origin[j]
            sums[0, j] += weight[i] * last
            sums[1, j] += weight[i] * last * last
            sums[2, j] += weighted[i] * last


class Columns:
    """A learner whose atoms are the columns of a float64 matrix, centred if asked, at weighted length 1.

    `goal` and `start` are the run's targets and first scores: one entry for each atom, then the `held`
    rows themselves. `stop` is given the residual sum of squares that a full step would leave and the
    number of atoms so far, and returns the coefficient that the step must exceed.
    """

    def __init__(
        self,
        X: Matrix,
        y: Array,
        weight: Array,
        held: Array,
        centred: bool,
        rounds: int,
        stop: Callable[[float, int], float] | None = None,
        threads: int = 1,
    ) -> None:
        self._X, self._weight, self._held, self._stop, self._threads = X, weight, held, stop, threads
        self._first, self._total, self._centred = int(weight.argmax()), float(weight.sum()), centred
        self.atoms, self._unit, self._origin = X.shape[1], np.ones(1), np.zeros(1)
        self.level = float(y[self._first] + (y - y[self._first]) @ weight / self._total) if centred else 0.0
        weighted = weight * (y - self.level)
        self._left = float(weighted @ (y - self.level))
        self._floor = _ROUNDING * math.sqrt(self._left)
        with np.errstate(over="ignore", invalid="ignore"):
            self._mean, squares, products = self._measure(weighted)
            if not self._well_scaled(squares):
                self._rescale()
                self._mean, squares, products = self._measure(weighted)
        self._inverse = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
        self.goal = np.concatenate([products * self._inverse, y[held]])[None]
        self.start = np.concatenate([np.zeros(self.atoms), np.full(len(held), self.level)])[None]
        self._rows: dict[int, Array] = {}
        self._used: set[int] = set()
        self._whole = not is_sparse(X) and self.atoms <= min(len(y), 4 * max(rounds, _BATCH), 256)

    def _tiled(self, function: Callable[[slice, slice], Array], by_rows: bool = False) -> Array:
        """Sum over tiles of rows, or join tiles of columns. Tiles do not depend on the threads."""
        (rows, atoms), every = self._X.shape, slice(0, None)
        parts = min(_MOST_TILES, 2 * (rows * atoms // (2 * _TILE_VALUES))) or 1
        if by_rows or rows >= atoms:
            tiles = ranges(rows, parts)
            return np.add.reduce(parallel_map(lambda s: function(slice(*s), every), tiles, self._threads))
        return np.hstack(
            parallel_map(lambda s: function(every, slice(*s)), ranges(atoms, parts), self._threads)
        )

    def _measure(self, weighted: Array) -> tuple[Array, Array, Array]:
        """Each column's mean, and its sum of squares and product with the target once centred."""
        X, weight = self._X, self._weight
        if is_sparse(X):
            mean = weight @ X / self._total * self._centred
            raw = weight @ X.multiply(X)
            squares = raw - self._total * mean**2
            return mean, np.where(squares < _TIE * raw, 0, squares), weighted @ X
        origin = X[self._first] * self._centred

        def tile(rows: slice, atoms: slice) -> Array:
            sums = np.zeros((3, len(origin[atoms])))
            if X.flags.c_contiguous:
                _sums_by_row(X[rows], origin[atoms], weight[rows], weighted[rows], atoms.start, sums)
            else:
                _sums_by_column(X.T[atoms], origin[atoms], weight[rows], weighted[rows], rows.start, sums)
            return sums

        sums, squares, products = self._tiled(tile)
        shift = sums / self._total * self._centred
        return origin + shift, squares - shift * sums, products

    def _well_scaled(self, squares: Array) -> bool:
        if not squares.max() < 1e200:
            return False
        if (faint := np.flatnonzero(squares < 1e-200)).size:
            peaks = _peaks(self._X[:, faint])
            if ((peaks > 0) & (peaks < 1e-80)).any():
                return False
        far = (self._mean**2 * self._total > _FAR**2 * squares) & (squares > 0)
        return is_sparse(self._X) or not far.any()

    def _rescale(self) -> None:
        """Work on a copy whose columns lie near zero and have magnitudes near 1."""
        X, peaks = self._X, _peaks(self._X)
        if not np.isfinite(peaks).all():
            raise FloatingPointError("X is not finite.")
        self._unit = np.ldexp(0.5, np.frexp(peaks)[1])
        if is_sparse(X):
            self._X = X.copy()
            self._X.data /= self._unit[X.indices]
        else:
            self._X, self._origin = X / self._unit, X[self._first] / self._unit * self._centred
            self._X -= self._origin

    def fit(self, gradient: Array, hessian: Array) -> tuple[int, float] | None:
        atom = _strongest(gradient, self.atoms)
        coefficient = -gradient.item(atom)
        bar = 0.0 if self._stop is None else self._stop(self._left - coefficient**2, len(self._used))
        if abs(coefficient) <= max(bar, self._floor):
            return None
        if atom not in self._rows:
            self._fetch(atom, np.abs(gradient[0, : self.atoms]))
        return atom, coefficient

    def add(self, weak: tuple[int, float], size: float, scores: Array) -> None:
        atom, coefficient = weak
        add_multiple(self._rows[atom], size * coefficient, scores)
        self._left -= size * (2 - size) * coefficient**2
        self._used.add(atom)

    def _fetch(self, atom: int, strength: Array) -> None:
        """Compute the Gram rows of `atom` and of the atoms that are likeliest to follow it."""
        X, room = self._X, max(self._X.size, _LEAST_STORE) // self.goal.size
        if len(self._rows) >= room:
            self._rows.clear()
        if self._whole:
            chosen = np.arange(self.atoms)
            gram = self._tiled(self._square, by_rows=True) - self._total * np.outer(self._mean, self._mean)
            held = X[self._held] - self._mean
        else:
            count = min(_SPARSE_BATCH if is_sparse(X) else _BATCH, self.atoms - len(self._rows), room + 1)
            strength[list(self._rows)], strength[atom] = -1, np.inf
            chosen = np.sort(np.argpartition(strength, -count)[-count:])
            gram, held = self._products(chosen), _dense(X[self._held][:, chosen]) - self._mean[chosen]
        rows = np.empty((len(chosen), self.goal.size))
        np.multiply(gram, self._inverse, out=rows[:, : self.atoms])
        rows[:, self.atoms :] = held.T
        rows *= self._inverse[chosen, None]
        self._rows.update(zip(chosen.tolist(), rows, strict=True))

    def _square(self, rows: slice, atoms: slice) -> Array:
        X, weight = self._X[rows], self._weight[rows]
        if (weight == 1).all():
            return X.T @ X
        total, step = np.zeros((self.atoms, self.atoms)), _CACHED_VALUES // self.atoms
        for at in range(0, len(X), step):
            block = X[at : at + step] * np.sqrt(weight[at : at + step, None])
            total += block.T @ block
        return total

    def _products(self, chosen: Array) -> Array:
        """The chosen columns are centred, so the others need not be."""
        X, mean = self._X, self._mean[chosen]

        def tile(rows: slice, atoms: slice) -> Array:
            block = X if is_sparse(X) else X[rows]
            columns = _dense(block[:, chosen]) - mean
            columns *= self._weight[rows, None]
            return columns.T @ (block if is_sparse(X) else block[:, atoms])

        return tile(slice(None), slice(None)) if is_sparse(X) else self._tiled(tile)

    def in_own_units(self, atoms: Array, steps: Array) -> tuple[Array, Array]:
        """Steps along atoms as steps of the columns' coefficients, and those columns' means."""
        unit = np.broadcast_to(self._unit, self.atoms)[atoms]
        return steps * self._inverse[atoms] / unit, (self._mean + self._origin)[atoms] * unit


def _dense(X: Any) -> Array:
    return X.toarray() if is_sparse(X) else X


def _peaks(X: Matrix) -> Array:
    return _dense(abs(X).max(axis=0)).reshape(-1) if is_sparse(X) else np.abs(X).max(axis=0)
