"""The Gaussian kernel between rows of many features."""

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel

_NEGLIGIBLE = -60.0  # smaller exponents would give subnormal float32 products, which are slow


@kernel
def _finish(products: Array, row_norms: Array, point_norms: Array, gamma: float) -> None:
    for i in range(len(products)):
        row, norm = products[i], row_norms[i]
        for j in range(len(row)):
            exponent = gamma * (2 * row[j] - norm - point_norms[j])
            row[j] = exp(exponent if exponent < 0 else 0.0) if exponent > _NEGLIGIBLE else 0.0


def gaussian(rows: Array, points: Array, gamma: float) -> Array:
    """exp(-gamma * squared distance) from each row to each point. Both should be centred and float64."""
    values = rows @ points.T
    _finish(values, np.einsum("ij,ij->i", rows, rows), np.einsum("ij,ij->i", points, points), gamma)
    return values
