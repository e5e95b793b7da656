"""How much serial correlation in the errors adds to the variance of a smooth."""

import math

import numpy as np
from scipy.linalg import solve_toeplitz

from stagewise.runtime.arrays import Array

_MOST_LAGS = 6  # enough for the usual low-order processes
_ROWS_PER_LAG = 10  # with fewer, a coefficient is mostly noise
_CORRECTIONS = 4  # each is smaller than the last; more could run away near a unit root


def variance_inflation(residuals: Array, freedom: float) -> float:
    """The errors' long-run variance over their plain one, at least 1, from an autoregression.

    `residuals` are in order, and come from a fit with `freedom` degrees of freedom.
    """
    rows = len(residuals)
    lags = min(_MOST_LAGS, rows // _ROWS_PER_LAG)
    if not lags or not residuals @ residuals > 0 or freedom >= rows / 2:
        return 1.0
    covariances = np.array([residuals[lag:] @ residuals[: rows - lag] for lag in range(lags + 1)])
    covariances /= covariances[0]

    def bic(order: int) -> float:
        return rows * math.log(_autoregression(covariances, order)[0]) + order * math.log(rows)

    order = min(range(1, lags + 1), key=bic)
    # The fit has absorbed the slowest `freedom` waves of the errors. Put their power back at every lag.
    absorbed = freedom / rows
    long_run = 1.0
    for _ in range(_CORRECTIONS):
        innovation, persistence = _autoregression(covariances + long_run * absorbed, order)
        long_run = min(innovation / max(1 - persistence, 1e-6) ** 2, float(rows))
    return max(1.0, long_run * (1 - absorbed))


def _autoregression(covariances: Array, order: int) -> tuple[float, float]:
    """Yule and Walker's fit: the variance of the innovations, and the sum of the coefficients."""
    coefficients = solve_toeplitz(covariances[:order], covariances[1 : order + 1])
    innovation = covariances[0] - coefficients @ covariances[1 : order + 1]
    return max(float(innovation), 1e-12), float(coefficients.sum())
