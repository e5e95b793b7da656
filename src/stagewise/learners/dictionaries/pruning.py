"""Dropping the columns that a pursuit took up by chance."""

import math

import numpy as np

from stagewise.learners.dictionaries.columns import Columns
from stagewise.learners.matrices import densified
from stagewise.runtime.arrays import Array

MOST_CANDIDATES = 400  # elimination takes time in their cube, and a truth with more is not sparse
_RIDGE = 1e-9  # on atoms of length 1: it lets dependent ones, such as a category's levels, be inverted
_BLOCK_VALUES = 2**20  # 8 MB of dense rows at a time


def significant_columns(candidates: Columns, searched: int) -> Array:
    """The positions of the candidates that are needed, at least one, by backward elimination.

    They were the best of `searched` columns, so each is charged 2 log(searched) in the log-likelihood:
    Foster and George's risk inflation criterion, which lets in a false column about one time in five.
    """
    rows = int(np.count_nonzero(candidates.weight))
    charge = 2 * math.log(max(searched, 2))
    inverse = np.linalg.inv(_gram(candidates) + _RIDGE * np.eye(candidates.count))
    coefficients = inverse @ candidates.products
    total = float(candidates.weight @ (candidates.y - candidates.level) ** 2)
    residual = max(total - float(coefficients @ candidates.products), _RIDGE * total, 1e-300)
    kept = np.arange(candidates.count)
    best = kept
    best_score = math.inf
    while len(kept):
        # The last factor is AICc's: with few rows to spare, the residuals understate the noise.
        score = rows * math.log(residual) + charge * len(kept) * rows / max(rows - len(kept) - 1, 1)
        if score < best_score:
            best = kept
            best_score = score
        pivots = np.maximum(np.diag(inverse), _RIDGE)
        costs = coefficients**2 / pivots
        weakest = int(costs.argmin())
        residual += float(costs[weakest])
        others = np.arange(len(kept)) != weakest
        column = inverse[others, weakest]
        coefficients = coefficients[others] - column * (coefficients[weakest] / pivots[weakest])
        inverse = inverse[others][:, others] - np.outer(column, column / pivots[weakest])
        kept = kept[others]
    return best


def _gram(columns: Columns) -> Array:
    """The weighted products of the atoms with each other."""
    gram = np.zeros((columns.count, columns.count))
    step = _BLOCK_VALUES // columns.count
    for start in range(0, len(columns.weight), step):
        rows = slice(start, start + step)
        atoms = (densified(columns.X[rows]) - columns.mean) * columns.inverse
        atoms *= np.sqrt(columns.weight[rows, None])
        gram += atoms.T @ atoms
    return gram
