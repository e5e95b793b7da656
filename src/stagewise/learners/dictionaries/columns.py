"""The columns of a matrix as atoms: centred if asked, and of weighted length 1."""

import math
from collections.abc import Callable

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.runtime.vectors import lane_of, load, splat

TIE = 1e-12
"""Products with the residual that differ by less than this share are equal, and the first atom wins."""

Threshold = Callable[[float, int], float]
"""From the sum of squares that a full step would leave, and the atoms so far, to the least coefficient."""

_ROUNDING = 1e-13  # of the target's length: a smaller coefficient is rounding error
_TILE_VALUES = 2**18  # enough work to pay for a thread
_MOST_TILES = 8  # a pass is bound by memory, so more threads gain nothing
_FAR = 100.0  # a mean this many deviations from zero would cost digits


@kernel
def _sums_by_row(X: Array, origin: Array, weight: Array, weighted: Array, first: int, sums: Array) -> None:
    """Add up w·x, w·x² and w·y·x for the columns from `first` on, each measured from its `origin`."""
    plain, squares, products = sums[0], sums[1], sums[2]
    for i in range(0, len(X), 2):  # two rows share each pass over the sums
        k = min(i + 1, len(X) - 1)
        one, other, w, wy = X[i, first:], X[k, first:], weight[i], weighted[i]
        v, vy = weight[k] * (k - i), weighted[k] * (k - i)
        for j in range(len(origin)):
            x, z = one[j] - origin[j], other[j] - origin[j]
            plain[j] += w * x + v * z
            squares[j] += w * x * x + v * z * z
            products[j] += wy * x + vy * z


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
    """What one pass says about each column, and when a pursuit of `y` should stop.

    Atom j is (X[:, j] - mean[j]) * inverse[j]. `X` may be a rescaled copy of the matrix that was given.
    """

    def __init__(
        self, X: Matrix, y: Array, weight: Array, centred: bool, threshold: Threshold | None, threads: int
    ) -> None:
        self.X = X
        self.y = y
        self.weight = weight
        self.threads = threads
        self.count = X.shape[1]
        self.total = float(weight.sum())
        self._first = int(weight.argmax())
        self._centred = centred
        self._unit = np.ones(self.count)
        self._origin = np.zeros(self.count)
        self.level = float(y[self._first] + (y - y[self._first]) @ weight / self.total) if centred else 0.0
        weighted = weight * (y - self.level)
        self._left = float(weighted @ (y - self.level))
        self._threshold = threshold
        self.floor = _ROUNDING * math.sqrt(self._left)
        self._used: set[int] = set()
        with np.errstate(over="ignore", invalid="ignore"):
            self.mean, squares, products = self._measure(weighted)
            if not self._well_scaled(squares):
                self._rescale()
                self.mean, squares, products = self._measure(weighted)
        self.inverse = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
        self.products = products * self.inverse

    def tiled(self, function: Callable[[slice, slice], Array]) -> Array:
        """Sum over tiles of rows, or join tiles of columns. Tiles do not depend on the threads."""
        rows, atoms = self.X.shape
        every = slice(0, None)
        parts = min(_MOST_TILES, 2 * (rows * atoms // (2 * _TILE_VALUES)))
        if not parts:
            return function(every, every)
        if rows >= atoms:
            return np.add.reduce(
                parallel_map(lambda s: function(slice(*s), every), ranges(rows, parts), self.threads)
            )
        return np.hstack(
            parallel_map(lambda s: function(every, slice(*s)), ranges(atoms, parts), self.threads)
        )

    def _measure(self, weighted: Array) -> tuple[Array, Array, Array]:
        """Each column's mean, and its sum of squares and product with the target once centred."""
        X = self.X
        weight = self.weight
        if is_sparse(X):
            mean = weight @ X / self.total * self._centred
            stored = weight.repeat(np.diff(X.indptr))
            zeros = self.total - np.bincount(X.indices, stored, self.count)
            squares = np.bincount(X.indices, stored * (X.data - mean[X.indices]) ** 2, self.count)
            squares = squares + np.where(zeros > TIE * self.total, zeros, 0) * mean**2
            squares[squares < self.total * (TIE * mean) ** 2] = 0
            return mean, squares, weighted @ X - weighted.sum() * mean
        origin = X[self._first].astype(np.float64) * self._centred

        def tile(rows: slice, atoms: slice) -> Array:
            sums = np.zeros((3, len(origin[atoms])))
            if X.flags.c_contiguous:
                _sums_by_row(X[rows], origin[atoms], weight[rows], weighted[rows], atoms.start, sums)
            else:
                _sums_by_column(X.T[atoms], origin[atoms], weight[rows], weighted[rows], rows.start, sums)
            return sums

        sums, squares, products = self.tiled(tile)
        shift = sums / self.total * self._centred
        return origin + shift, squares - shift * sums, products

    def _well_scaled(self, squares: Array) -> bool:
        if not squares.max() < 1e200:
            return False
        if (faint := np.flatnonzero(squares < 1e-200)).size:
            peaks = _peaks(self.X[:, faint])
            if ((peaks > 0) & (peaks < 1e-80)).any():
                return False
        far = (self.mean**2 * self.total > _FAR**2 * squares) & (squares > 0)
        return is_sparse(self.X) or not far.any()

    def _rescale(self) -> None:
        """Work on a copy whose columns lie near zero and have magnitudes near 1."""
        X = self.X
        peaks = _peaks(self.X)
        if not np.isfinite(peaks).all():
            raise FloatingPointError("X is not finite.")
        self._unit = np.ldexp(0.5, np.frexp(peaks.astype(np.float64))[1])
        if is_sparse(X):
            self.X = X.copy()
            self.X.data /= self._unit[X.indices]
        else:
            self.X = X / self._unit
            self._origin = X[self._first] / self._unit * self._centred
            self.X -= self._origin

    def admits(self, coefficient: float) -> bool:
        """Whether a step with this coefficient is above both the threshold and rounding error."""
        if self._threshold is None:
            return abs(coefficient) > self.floor
        return abs(coefficient) > max(
            self.floor, self._threshold(self._left - coefficient**2, len(self._used))
        )

    def record(self, atom: int, coefficient: float, size: float) -> None:
        self._left -= size * (2 - size) * coefficient**2
        self._used.add(atom)

    def in_own_units(self, atoms: Array, steps: Array) -> tuple[Array, Array]:
        """Steps along atoms as steps of the given columns' coefficients, and those columns' means."""
        unit = self._unit[atoms]
        with np.errstate(over="ignore"):
            steps = steps * self.inverse[atoms] / unit
        if not np.isfinite(steps).all():
            raise ValueError("A column is so small beside y that its coefficient overflows. Rescale it.")
        return steps, (self.mean[atoms] + self._origin[atoms]) * unit


def _peaks(X: Matrix) -> Array:
    if is_sparse(X):
        return abs(X).max(axis=0).toarray().reshape(-1)
    return abs(X).max(axis=0).reshape(-1)
