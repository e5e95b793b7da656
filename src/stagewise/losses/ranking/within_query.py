"""Squared error that ignores the level of each query."""

import numpy as np

from stagewise.losses.base import Loss, RowInfo
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import kernel


@kernel
def _center(query: Array, shares: Array, means: Array, residuals: Array) -> None:
    """Take from each residual the mean of its query. `means` comes as zeros."""
    for row in range(len(query)):
        means[query[row]] += shares[row] * residuals[row]
    for row in range(len(query)):
        residuals[row] -= means[query[row]]


class WithinQueryError(Loss):
    """Half the squared error of the labels, after each query's scores get the shift that suits it best.

    Some queries have better rows than others. That changes no order, so no effort goes into predicting it.
    """

    scope = "group"
    unit_hessian = True

    def __init__(self, rows: RowInfo | None = None) -> None:
        if rows is not None:
            assert rows.groups is not None
            self._query = np.unique(rows.groups, return_inverse=True)[1]
            totals = np.bincount(self._query, rows.weight)
            self._shares = rows.weight / totals[self._query]
            self._count = len(totals)

    def bind(self, rows: RowInfo) -> Loss:
        return WithinQueryError(rows)

    def start(self, y: Array, weight: Array, offset: Array | None = None) -> Array:
        return np.zeros(1)  # no constant changes an order

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        gradient[0] = self._residuals(y, raw)

    def values(self, y: Array, raw: Array) -> Array:
        return np.square(self._residuals(y, raw)) / 2

    def _residuals(self, y: Array, raw: Array) -> Array:
        residuals = for_kernel(raw[0] - y[0], np.float64)
        _center(self._query, self._shares, np.zeros(self._count), residuals)
        return residuals
