"""Bounds on the error after some rounds, and the risks that a stopped fit is judged by (Jiang 2001).

`span` must be the exact span or a lower bound on it. `rounds` may be an array.
"""

import math
from typing import Any

import numpy as np

from stagewise.theory.arguments import numbers
from stagewise.theory.limits import classification_limit, regression_limit


def residual_bound(span: float, rounds: Any, learning_rate: float = 1.0) -> Any:
    """The largest share of ‖y‖² that least-squares boosting can leave: (1 - ν(2 - ν)a)^t."""
    rate = numbers("learning_rate", learning_rate, 0, 1)
    return (1 - rate * (2 - rate) * numbers("span", span, 0, 1)) ** numbers("rounds", rounds, 0)


def regression_error_bounds(span: float, rounds: Any, mean: Any, sigma: float) -> tuple[Any, Any]:
    """The least and the greatest squared error on fresh responses, at a fixed design with this true mean."""
    limit = regression_limit(sigma)
    decay = np.exp(-numbers("span", span, 0, 1) * numbers("rounds", rounds, 0) / 2)
    reach = np.sqrt(np.square(numbers("mean", mean)).mean() + limit / 2) * decay
    return np.maximum(np.sqrt(limit) - reach, 0) ** 2, (np.sqrt(limit) + reach) ** 2


def training_error_bound(span: float, rounds: Any) -> Any:
    """A bound on AdaBoost's exponential loss, and so on its training error: exp(-c²t/2)."""
    return np.exp(-(numbers("span", span, 0, 1) ** 2) * numbers("rounds", rounds, 0) / 2)


def classification_error_bounds(span: float, rounds: Any, probabilities: Any) -> tuple[Any, Any]:
    """The least and the greatest error rate of AdaBoost on fresh labels, at a fixed design."""
    limit = classification_limit(probabilities)
    unfitted = training_error_bound(span, rounds)
    return np.maximum(math.sqrt(limit) - np.sqrt(unfitted), 0) ** 2, np.minimum(limit + unfitted, 1)


def nearest_neighbour_rounds(points: int) -> int:
    """Rounds that surely make boosted stumps the nearest-neighbour rule on a line: 2n² log(n + 1)."""
    n = float(numbers("points", points, 1))
    return math.ceil(2 * n**2 * math.log(n + 1))


def oracle_risk(coefficients: Any, sigma: float) -> float:
    """The mean squared error of keeping just the coefficients that exceed the noise: mean min(w², σ²).

    `coefficients` are those of the true signal under a Euclidean-orthonormal transform.
    """
    return float(
        np.minimum(numbers("coefficients", coefficients) ** 2, numbers("sigma", sigma, 0) ** 2).mean()
    )


def oracle_bound(coefficients: Any, sigma: float) -> float:
    """2 log n × (σ²/n + oracle risk): as n grows, a bound on the risk at the universal threshold."""
    risk = oracle_risk(coefficients, sigma)
    size = np.size(coefficients)
    return 2 * math.log(size) * (sigma**2 / size + risk)


def sparse_risk(atoms: Any, points: Any, sigma: float) -> Any:
    """Jσ²/n: the risk after J rounds on a signal of J orthogonal atoms, each well above the threshold."""
    return numbers("atoms", atoms, 0) * numbers("sigma", sigma, 0) ** 2 / numbers("points", points, 1)
