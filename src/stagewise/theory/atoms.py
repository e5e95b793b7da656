"""The base systems as matrices: one atom a row, one design point a column.

X holds one point a row, or is a vector of points on a line.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.theory.arguments import numbers

MOST_VALUES = 2**25  # 256 MB


def _points(X: Any) -> Array:
    points = numbers("X", X)
    if points.ndim not in (1, 2):
        raise ValueError(
            f"X must be a vector, or a matrix with one point a row, not of shape {points.shape}."
        )
    return points.reshape(len(points), -1)


def _check_size(atoms: int, points: Array) -> None:
    if atoms * len(points) > MOST_VALUES:
        raise ValueError(
            f"The atoms on these {len(points):,} points would pass the limit of {MOST_VALUES:,} values."
        )


def _signs(mask: Array) -> Array:
    return np.where(mask, 1.0, -1.0)


def stump_atoms(X: Any, constant: bool = True) -> Array:
    """+1 at and above a cut of one feature and -1 below, for every cut; first of all, the constant."""
    points = _points(X)
    cuts = [np.unique(column)[1:, None] for column in points.T]
    _check_size(sum(map(len, cuts)), points)
    stumps = [_signs(column >= own) for column, own in zip(points.T, cuts, strict=True)]
    return np.vstack([np.ones((int(constant), len(points))), *stumps])


def tree_atoms(X: Any, max_depth: int = 2) -> Array:
    """Every distinct tree up to this depth whose leaves hold +1 or -1, one of each opposite pair."""
    points = _points(X)
    sides = stump_atoms(points) > 0
    trees = np.ones((1, len(points)), bool)
    for _ in range(min(int(numbers("max_depth", max_depth, 1)), len(points))):
        _check_size(2 * len(sides) * len(trees) ** 2, points)
        grown = np.where(sides[:, None, None], trees[:, None], np.vstack([trees, ~trees]))
        grown = grown.reshape(-1, len(points))
        trees = np.unique(grown == grown[:, :1], axis=0)
    return _signs(trees)


def orthant_atoms(X: Any) -> Array:
    """+1 where x >= p in every feature and -1 elsewhere, for each p on the grid of X's values."""
    points = _points(X)
    axes = [np.unique(column) for column in points.T]
    _check_size(math.prod(map(len, axes)), points)
    return _signs(np.array([(points >= corner).all(axis=1) for corner in product(*axes)]))


def cell_atoms(X: Any) -> Array:
    """The constant, then for each distinct point +1 there and -1 elsewhere."""
    points = _points(X)
    distinct, cell = np.unique(points, axis=0, return_inverse=True)
    _check_size(len(distinct), points)
    return np.vstack([np.ones(len(points)), _signs(cell.reshape(-1) == np.arange(len(distinct))[:, None])])


def step_atoms(X: Any, cdf: str = "logistic", scales: float | Sequence[float] | None = None) -> Array:
    """The constant, then 2F((x - centre) / scale) - 1 for each feature, scale and midpoint.

    `cdf` is "logistic" (tanh nodes) or "gaussian". The default scale is a quarter of the least gap
    between a feature's values. The whole system is a continuum, whose span is at least that of these.
    """
    from scipy.special import expit, ndtr

    if cdf not in ("logistic", "gaussian"):
        raise ValueError(f"cdf must be 'logistic' or 'gaussian', not {cdf!r}.")
    points = _points(X)
    atoms = [np.ones((1, len(points)))]
    for column in points.T:
        values = np.unique(column)
        centres = values[1:, None] / 2 + values[:-1, None] / 2
        least_gap = np.diff(values).min(initial=np.inf)
        for scale in [least_gap / 4] if scales is None else numbers("scales", scales, 1e-300).reshape(-1):
            _check_size(sum(map(len, atoms)) + len(centres), points)
            atoms.append(2 * (expit if cdf == "logistic" else ndtr)((column - centres) / scale) - 1)
    return np.vstack(atoms)


def expert_atoms(X: Any, scales: float | Sequence[float] | None = None) -> Array:
    """Mixtures of two opposite experts, a constant or one feature, under each gate of `step_atoms`."""
    points = _points(X)
    gates = step_atoms(points, "logistic", scales)
    experts = np.vstack([np.ones(len(points)), points.T])
    _check_size(len(gates) * len(experts), points)
    return (experts[:, None] * gates).reshape(-1, len(points))
