"""Where boosting ends up if it is never stopped (Jiang 2001)."""

from typing import Any

import numpy as np

from stagewise.theory.arguments import numbers


def regression_limit(sigma: Any) -> Any:
    """The error on fresh responses of a fit that interpolates noise of deviation `sigma`: 2σ²."""
    return 2 * numbers("sigma", sigma, 0) ** 2


def bayes_error(probabilities: Any) -> float:
    """The least possible error rate, given each point's probability of the positive class."""
    p = numbers("probabilities", probabilities, 0, 1)
    return float(np.minimum(p, 1 - p).mean())


def classification_limit(probabilities: Any) -> float:
    """The error rate of endless AdaBoost, which is that of the nearest neighbour: the mean of 2p(1 - p)."""
    p = numbers("probabilities", probabilities, 0, 1)
    return float((2 * p * (1 - p)).mean())


def cell_log_odds(positives: Any, negatives: Any) -> Any:
    """The limit of quantised AdaBoost's score, ½ log(N₊/N₋): infinite if a cell is pure, NaN if empty."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(numbers("positives", positives, 0) / numbers("negatives", negatives, 0)) / 2


def quantized_rate(rows: Any, features: Any) -> Any:
    """n^(-1/(d+2)): the cells' width, and the order of quantised AdaBoost's excess over the Bayes error."""
    return numbers("rows", rows, 1) ** (-1 / (numbers("features", features, 1) + 2))


def cells_per_axis(rows: int, features: int) -> int:
    """What `quantize="auto"` uses: n^(1/(d+2)), rounded, and at least 2."""
    return max(2, round(1 / float(quantized_rate(rows, features))))
