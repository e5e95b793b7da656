"""Smooth steps, and mixtures of two experts under such a step (Jiang 2001, Remark 1).

With g a step in one feature and x any feature, a smooth step is a + b·g, and a mixture is
a + b·g + (c + d·g)·x. Features come standardised.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erf

from stagewise.learners.matrices import (
    Matrix,
    require_dense,
)
from stagewise.learners.systems import Fit, Members, System
from stagewise.learners.trees.edges import find_edges
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record

SHAPES = {"tanh": np.tanh, "gaussian": erf}
EXACT_VALUES = 512  # up to this many distinct values each get a node; the table is their square
_NODES = 128  # for a feature with more values
_LEAST_NODES = 16  # however wide the table
_MOST_VALUES = 2**24  # of all candidate steps at all nodes; there are about three steps for each node
_SHARPNESS = 8  # the sharpest step is within 0.1% of ±1 at the nodes on either side
_DEPENDENT = 1e-9  # of a term's sum of squares: if earlier terms leave less of it, that is rounding error
# What earlier terms must leave of a term, in typical rows. Less is only the far tail of a gate, whose
# coefficient would be enormous, and so would its value on any other row that does cross the gate.
_LEAST_SUPPORT = 0.05


@record("smooth_steps", "shape features gates coefficients")
@dataclass(frozen=True, eq=False)
class Steps(Members):
    """For each model: the features of its gate and experts, the gate's centre and scale, and a, b, c, d."""

    shape: str
    features: Array
    gates: Array
    coefficients: Array

    def __post_init__(self) -> None:
        expect(self.features, "features", np.int64, None, 2)
        expect(self.gates, "gates", np.float64, len(self), 2)
        expect(self.coefficients, "coefficients", np.float64, len(self), 4)
        if self.shape not in SHAPES:
            raise ValueError("a step has an unknown shape")

    def __len__(self) -> int:
        return len(self.features)

    def check(self, width: int) -> None:
        expect_within(self.features, "a feature", 0, width)

    def view(self, X: Matrix) -> Array:
        return np.ascontiguousarray(require_dense(X).T)

    def values(self, view: Array, which: slice) -> Array:
        gated, expert = self.features[which].T
        centre, scale = self.gates[which].T[:, :, None]
        a, b, c, d = self.coefficients[which].T[:, :, None]
        gate = view[gated]
        gate -= centre
        gate /= scale
        SHAPES[self.shape](gate, out=gate)
        if c.any() or d.any():
            return a + b * gate + (c + d * gate) * view[expert]
        return a + b * gate

    def importances(self, credit: Array, width: int) -> Array:
        return np.bincount(self.features.reshape(-1), credit.repeat(2), width)


class _Candidates:
    """One feature's steps: a sharp one at every edge, and ever wider ones at every 1st, 2nd, 4th..."""

    def __init__(self, column: Array, fitted: int, most: int, shape: str) -> None:
        distinct = len(np.unique(column[:fitted]))
        edges = find_edges(column[:fitted], None, distinct if distinct <= most else min(most, _NODES))
        self.bins = np.searchsorted(edges, column)
        known = self.bins[:fitted]
        self.nodes = nodes = np.bincount(known, column[:fitted]) / np.maximum(np.bincount(known), 1)
        edges = edges[: len(nodes) - 1]
        # The first is there for a constant feature, which has no edge.
        centres = [nodes[:1], edges]
        scales = [np.ones(1), np.diff(nodes) / _SHARPNESS]
        stride = 1
        while stride < len(edges):
            at = np.arange(stride // 2, len(edges), stride)
            centres.append(edges[at])
            scales.append(nodes[np.minimum(at + stride, len(edges))] - nodes[np.maximum(at + 1 - stride, 0)])
            stride *= 2
        self.gates = np.column_stack([np.concatenate(centres), np.concatenate(scales).clip(min=1e-300)])
        self.table = SHAPES[shape]((nodes[:, None] - self.gates[:, 0]) / self.gates[:, 1])
        self.squares = np.square(self.table)

    def products(self, values: Array, powers: int, squared: bool = False) -> Array:
        """Sums of values·gⁱ·xʲ for each step, shape (2 or 3, powers, steps)."""
        sums = np.bincount(self.bins, values, len(self.nodes)) * self.nodes ** np.arange(powers)[:, None]
        first = sums @ self.table
        plain = np.broadcast_to(sums.sum(axis=1)[:, None], first.shape)
        return np.array([plain, first, sums @ self.squares] if squared else [plain, first])


def _least_squares(
    moments: Array, products: Array, count: int
) -> tuple[Array, list[list[Array]], list[Array]]:
    """Eliminate the normal equations of many candidates at once, passing over terms that add nothing.

    `moments[i, j]` holds the sums of w·gⁱ·xʲ, and `products[i, j]` those of w·y·gⁱ·xʲ, over `count` rows.
    Return the drop in the sum of squares, and a triangular system with a unit diagonal for the coefficients.
    """
    terms = [(i, j) for j in range(products.shape[1]) for i in range(2)]
    rows = [[moments[i + k, j + m] for k, m in terms] + [products[i, j]] for i, j in terms]
    gain = np.zeros(products.shape[2])
    spread = moments[0, 0]
    if products.shape[1] > 1:
        spread = moments[0, 2] - moments[0, 1] ** 2 / moments[0, 0]
    for at, (i, j) in enumerate(terms):
        row = rows[at]
        typical_row = (moments[0, 0] if j == 0 else spread) / count
        least = np.maximum(_DEPENDENT * moments[2 * i, 2 * j], _LEAST_SUPPORT * typical_row)
        pivot = np.where(row[at] > least, row[at], np.inf)
        rows[at] = [entry / pivot for entry in row]
        gain += row[-1] * rows[at][-1]
        for below in range(at + 1, len(terms)):
            for column in range(below, len(row)):
                rows[below][column] = rows[below][column] - row[below] * rows[at][column]
    return gain, [row[:-1] for row in rows], [row[-1] for row in rows]


def _best(moments: Array, products: Array, count: int) -> tuple[int, Array]:
    """The best candidate and its coefficients."""
    gain, upper, right = _least_squares(moments, products, count)
    best = int(gain.argmax())
    coefficients = np.zeros(4)
    for at in reversed(range(len(right))):
        later = sum(upper[at][k][best] * coefficients[k] for k in range(at + 1, len(right)))
        coefficients[at] = right[at][best] - later
    return best, coefficients


class StepSystem(System):
    """Gates are compared on binned features. The best is then fitted to the rows themselves."""

    def __init__(self, X: Array, fitted: int, shape: str, experts: bool) -> None:
        most = int(np.clip(np.sqrt(_MOST_VALUES / (3 * X.shape[1])), _LEAST_NODES, EXACT_VALUES))
        self._columns = np.ascontiguousarray(X.T)
        self._shape = shape
        self._powers = 1 + experts
        self._squares = np.square(self._columns) if experts else None
        self._candidates = [_Candidates(column, fitted, most, shape) for column in self._columns]
        self._gates = np.vstack([one.gates for one in self._candidates])
        self._owners = np.arange(X.shape[1]).repeat([len(one.gates) for one in self._candidates])

    def fitter(self, weight: Array, fixed: bool, threads: int) -> Fit:
        known = self._sums(weight, 2 * self._powers - 1, True) if fixed else None
        # Held-out rows are clamped to the range of the rows that train, as new rows will be.
        training = self._columns[:, weight > 0]
        ranges = np.column_stack([training.min(axis=1), training.max(axis=1)])
        return lambda target, weight, seed: self._fit(target, weight, known, ranges)

    def _sums(self, values: Array, powers: int, squared: bool = False) -> Array:
        return np.concatenate([one.products(values, powers, squared) for one in self._candidates], axis=2)

    def _fit(self, target: Array, weight: Array, moments: Array | None, ranges: Array) -> tuple[Any, Array]:
        count = int(np.count_nonzero(weight))
        weighted = weight * target
        moments = self._sums(weight, 2 * self._powers - 1, True) if moments is None else moments
        best = _least_squares(moments, self._sums(weighted, self._powers), count)[0].argmax()
        feature = self._owners[best]
        centre, scale = self._gates[best]
        gate = SHAPES[self._shape]((self._columns[feature].clip(*ranges[feature]) - centre) / scale)
        sums = self._with_experts(
            np.array([weight, weight * gate, weight * gate**2, weighted, weighted * gate])
        )
        expert, (a, b, c, d) = _best(sums[:3], sums[3:, : self._powers], count)
        expert = feature if self._squares is None else expert
        values = a + b * gate + (c + d * gate) * self._columns[expert].clip(*ranges[expert])
        return (feature, expert, centre, scale, a, b, c, d), values

    def _with_experts(self, rows: Array) -> Array:
        """The sums of each of `rows` times xʲ, for every feature x that may serve the experts."""
        plain = rows.sum(axis=1)[:, None]
        if self._squares is None:
            return plain[:, None]
        return np.stack(np.broadcast_arrays(plain, rows @ self._columns.T, rows @ self._squares.T), axis=1)

    def collect(self, models: Sequence[Any]) -> Steps:
        table = np.array(models, np.float64).reshape(-1, 8)
        return Steps(self._shape, table[:, :2].astype(np.int64), table[:, 2:4], table[:, 4:])
