"""Quantization, and the base system that may take any value in each occupied cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.learners.matrices import (
    Matrix,
    require_dense,
)
from stagewise.learners.systems import Fit, Members, System, class_codes, class_totals
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

MOST_CELLS_PER_AXIS = 1_000_000  # finer cells would each hold one value
_TIE = 1e-12  # class totals this close differ only by rounding
_NUDGE = 1e-9  # breaks a tie without visibly moving a probability


@record("grid", "cells low high cut")
@dataclass(frozen=True, eq=False)
class Grid:
    """`cells` equal cells from `low` to `high` on each axis that is `cut`. Outer cells reach to infinity."""

    cells: int
    low: Array
    high: Array
    cut: Array

    def __post_init__(self) -> None:
        expect(self.cut, "axes", np.bool_, None)
        expect(self.low, "lower ends", np.float64, len(self.cut))
        expect(self.high, "upper ends", np.float64, len(self.cut))
        if type(self.cells) is not int or not 0 < self.cells <= MOST_CELLS_PER_AXIS:
            raise ValueError("the number of cells is out of range")

    @classmethod
    def over(cls, X: Array, cells: int, cut: Array) -> "Grid":
        """Over each feature's range, or over [0, 1] if the feature reaches both outer cells of that."""
        finite = np.isfinite(X)
        low = X.min(axis=0, initial=np.inf, where=finite).astype(np.float64)
        high = X.max(axis=0, initial=-np.inf, where=finite).astype(np.float64)
        unit = (low >= 0) & (low < 1 / cells) & (high >= 1 - 1 / cells) & (high <= 1) | (low > high)
        return cls(cells, np.where(unit, 0.0, low), np.where(unit, 1.0, high), cut)

    def __call__(self, X: Array) -> Array:
        """Move each point to the centre of its cell. A missing value stays missing."""
        half = self.high / 2 - self.low / 2
        share = (np.clip(X, self.low, self.high) / 2 - self.low / 2) / np.where(half > 0, half, 1)
        centre = (np.minimum(np.floor(share * self.cells), self.cells - 1) + 0.5) / self.cells
        return np.where(self.cut, self.low + centre * half + centre * half, X)


def _keys(points: Array) -> Array:
    """One sortable item for each row, equal where the rows are."""
    plain = np.ascontiguousarray(np.where(np.isnan(points), np.nan, points + 0.0), ">f8")
    return plain.view(f"V{8 * points.shape[1]}")[:, 0]


@record("cell_table", "points table totals")
@dataclass(frozen=True, eq=False)
class Cells(Members):
    """`table` has a column for each of the occupied `points`, and a last one for all empty cells.

    For classes, `totals` holds the weight of each class in each occupied cell.
    """

    points: Array
    table: Array
    totals: Array

    def __post_init__(self) -> None:
        expect(self.points, "cells", np.float64, None, None)
        expect(self.totals, "class totals", np.float64, len(self.points), None)
        kind = np.int16 if self.totals.shape[1] else np.float64
        expect(self.table, "values of cells", kind, None, len(self.points) + 1)

    def __len__(self) -> int:
        return len(self.table)

    def check(self, width: int) -> None:
        if self.points.shape[1] != width or not len(self.points):
            raise ValueError("the cells do not match the columns")

    def view(self, X: Matrix) -> Array:
        known = _keys(self.points)
        keys = _keys(require_dense(X))
        found = np.searchsorted(known[:-1], keys)
        return np.where(known[found] == keys, found, len(known))

    def values(self, view: Array, which: slice) -> Array:
        return self.table[which].take(view, axis=1).astype(np.float64)

    def combined(self, X: Matrix, combine: Callable[[Array], Array], threads: int) -> Array:
        cells, inverse = np.unique(self.view(X), return_inverse=True)
        parts = np.array_split(cells, 1 + len(cells) // self.block_rows())
        combined = [combine(self.values(part, slice(None))) for part in parts]
        return np.concatenate(combined, axis=-1)[..., inverse]

    def settle(self, X: Matrix, scores: Array) -> Array:
        """An empty cell gets the overall log-odds, and a tie goes to the class that is commoner overall."""
        cells = self.view(X)
        overall = self.totals.sum(axis=0)
        prior = np.log(np.maximum(overall / overall.sum(), _TIE))[:, None]
        leading = self.totals >= self.totals.max(axis=1, keepdims=True) * (1 - _TIE)
        tied = (leading & (leading.sum(axis=1, keepdims=True) > 1)).take(cells, axis=0, mode="clip").T
        full = scores if len(scores) > 1 else np.vstack([-scores, scores]) / 2
        level = (full * tied).sum(axis=0) / np.maximum(tied.sum(axis=0), 1)
        full = np.where(cells == len(self.points), prior, np.where(tied, level + _NUDGE * prior, full))
        return full - full.mean(axis=0) if len(scores) > 1 else full[1:] - full[:1]


class CellSystem(System):
    """Each cell takes its weighted mean or majority. Every labelling is an atom, so the span is 1.

    `target` and `weight` are those of the first rows of X, which are the training rows.
    """

    def __init__(self, X: Array, target: Array, weight: Array, classes: int) -> None:
        _, first, cells = np.unique(_keys(X[: len(target)]), return_index=True, return_inverse=True)
        self._classes = classes
        self._points = X[first].astype(np.float64)
        self._totals = np.empty((len(first), 0))
        if classes:
            self._totals = class_totals(cells, len(first), target, weight, classes)
        self._cells = np.concatenate([cells, self.collect([]).view(X[len(target) :])])

    def fitter(self, weight: Array, fixed: bool, threads: int) -> Fit:
        return self._majorities if self._classes else self._means

    def _majorities(self, target: Array, weight: Array, seed: int) -> tuple[Array, Array]:
        totals = class_totals(self._cells, len(self._points) + 1, target, weight, self._classes)
        totals[~totals.any(axis=1)] = totals.sum(axis=0)
        votes = class_codes(self._classes)[totals.argmax(axis=1)]
        return votes.astype(np.int16), votes.take(self._cells)

    def _means(self, target: Array, weight: Array, seed: int) -> tuple[Array, Array]:
        sums, mass = (np.bincount(self._cells, w, len(self._points) + 1) for w in (weight * target, weight))
        means = sums / np.where(mass > 0, mass, 1)
        return means, means.take(self._cells)

    def collect(self, models: Sequence[Array]) -> Cells:
        table = np.array(models, np.int16 if self._classes else np.float64).reshape(-1, len(self._points) + 1)
        return Cells(self._points, table, self._totals)
