"""Matching pursuit on a wide dense matrix.

A round reads a 16-bit copy of the atoms, a quarter of the bytes. Its rounding error is bounded, so only
the atoms that come within that bound of the best are tried exactly, and the choice is the exact one.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from stagewise.learners.dictionaries.columns import TIE, Columns
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.runtime.vectors import VectorType, load, peek, select, splat, store

_BLOCK = 64  # atoms whose values for one row lie together
_LENGTH = 32_000.0  # of a rounded vector, so that a product of two fits in 32 bits
_ROWS_AT_ONCE = 8  # streams that the prefetcher can follow
_VALUES_PER_THREAD = 2**22  # enough work to pay for a thread in every round


@kernel
def _round_atoms(
    X: Array, rows: Array, roots: Array, mean: Array, inverse: Array, first: int, last: int, rough: Array
) -> None:
    for top in range(0, len(rows), _ROWS_AT_ONCE):  # few enough streams for the prefetcher to follow
        for block in range(first, last):
            at = block * _BLOCK
            centres, scales = mean[at : at + _BLOCK], inverse[at:]
            for i in range(top, min(top + _ROWS_AT_ONCE, len(rows))):
                source, target, factor = X[rows[i], at:], rough[block, i], roots[i] * _LENGTH
                for j in range(len(centres)):
                    target[j] = np.int32(np.rint((source[j] - centres[j]) * scales[j] * factor))


@kernel
def _round_residuals(gradient: Array, rows: Array, roots: Array, weighted: Array, rough: Array) -> bool:
    """Write them times their weights, and rounded at the atoms' length. Return whether any is left."""
    squares = 0.0
    for i in range(len(rows)):
        weighted[i] = -peek(gradient, rows[i]) * roots[i]
        squares += weighted[i] ** 2
    factor = _LENGTH / math.sqrt(squares) if squares else 0.0
    for i in range(len(rows)):
        rough[i] = np.int32(np.rint(weighted[i] * factor))
        weighted[i] *= roots[i]
    return squares > 0


@intrinsic
def _widened(typing: Any, vector: Any) -> Any:
    """Signed lanes as int32."""
    kind = VectorType(types.int32, vector.lanes)
    return kind(vector), lambda context, builder, _, args: builder.sext(args[0], context.get_value_type(kind))


@kernel
def _screen(rough: Array, residuals: Array, first: int, last: int, estimates: Array) -> None:
    for block in range(first, last):
        total = zero = splat(np.int32(0), _BLOCK)
        for i in range(len(residuals)):
            total = (
                total + _widened(load(rough, (block * len(residuals) + i) * _BLOCK, _BLOCK)) * residuals[i]
            )
        store(estimates, block * _BLOCK, select(total < 0, zero - total, total))


@kernel
def _confirm(
    X: Array, rows: Array, weighted: Array, mean: Array, inverse: Array, estimates: Array, least: float
) -> tuple[int, float]:
    """The best of the atoms whose estimate reaches `least`, and its product with the residuals."""
    best, coefficient = 0, 0.0
    for j in range(len(mean)):
        if estimates[j] >= least and inverse[j]:
            total = 0.0
            for i in range(len(rows)):
                total += (X[rows[i], j] - mean[j]) * weighted[i]
            if abs(total * inverse[j]) > abs(coefficient) * (1 + TIE):
                best, coefficient = j, total * inverse[j]
    return best, coefficient


@kernel
def _add_column(X: Array, atom: int, mean: float, factor: float, scores: Array) -> None:
    for i in range(len(X)):
        scores[0, i] += factor * (X[i, atom] - mean)


class ScreenedPursuit:
    """`goal` and `start` are its run's targets and scores, one for each row."""

    def __init__(self, columns: Columns, held: Array) -> None:
        self.columns = columns
        self.held = held
        self.goal = columns.y[None]
        self.start = np.full((1, len(columns.y)), columns.level)
        self._rows = rows = np.flatnonzero(columns.weight)
        self._roots = np.sqrt(columns.weight[rows])
        self._weighted = np.empty(len(rows))
        self._residuals = np.empty(len(rows), np.int16)
        # Rounding moves each of two vectors by at most √n / 2, in each of the two products compared.
        self._doubt = 2 * _LENGTH * math.sqrt(len(rows)) + len(rows)
        blocks = math.ceil(columns.count / _BLOCK)
        self._rough = np.zeros((blocks, len(rows), _BLOCK), np.int16)
        self._estimates = np.empty(blocks * _BLOCK, np.int32)
        self._spans = ranges(blocks, max(1, min(columns.threads, self._rough.size // _VALUES_PER_THREAD)))
        atoms = columns.X, rows, self._roots, columns.mean, columns.inverse
        spans = ranges(blocks, max(1, min(columns.threads, 8 * self._rough.size // _VALUES_PER_THREAD)))
        parallel_map(lambda span: _round_atoms(*atoms, *span, self._rough), spans, len(spans))

    def fit(self, gradient: Array, hessian: Array) -> tuple[int, float] | None:
        columns = self.columns
        residuals = self._residuals
        estimates = self._estimates
        if not _round_residuals(gradient, self._rows, self._roots, self._weighted, residuals):
            return None
        parallel_map(
            lambda span: _screen(self._rough, residuals, *span, estimates), self._spans, len(self._spans)
        )
        least = int(estimates.max()) - self._doubt
        weak = _confirm(
            columns.X, self._rows, self._weighted, columns.mean, columns.inverse, estimates, least
        )
        return weak if columns.admits(weak[1]) else None

    def add(self, weak: tuple[int, float], size: float, scores: Array) -> None:
        atom, coefficient = weak
        columns = self.columns
        _add_column(columns.X, atom, columns.mean[atom], size * coefficient * columns.inverse[atom], scores)
        columns.record(atom, coefficient, size)
