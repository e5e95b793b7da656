"""Angular spans (Jiang 2001): how well a dictionary can answer the residual that suits it least."""

import math
from itertools import product
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.theory.arguments import numbers

MOST_POINTS = {"regression": 8, "classification": 12}
_MOST_CORNERS = {5: 3000, 6: 600, 7: 200, 8: 128}  # a hull's facets multiply with its dimension
_MOST_ATOMS = 20_000  # each is two constraints of every linear programme
_QUICK_RANK = 10**8  # atoms times points squared
_LARGEST_DECOMPOSITION = 10**11  # atoms times points squared


def angular_span(atoms: Any, kind: str = "regression") -> float:
    """The exact span of a dictionary: one atom a row, one design point a column.

    It is 0 unless the atoms span every direction. Otherwise the points are limited to 8 for
    "regression" and 12 for "classification", whose atoms hold only +1 and -1. See `span_bounds` for more.
    """
    matrix = _read(atoms, kind)
    count, points = matrix.shape
    if count < points or (count * points**2 <= _QUICK_RANK and np.linalg.matrix_rank(matrix) < points):
        return 0.0
    if points > MOST_POINTS[kind]:
        raise ValueError(
            f"The exact {kind} span is limited to {MOST_POINTS[kind]} points, and the atoms have "
            f"{points:,}. Use span_bounds."
        )
    leading = matrix[np.arange(count), (matrix != 0).argmax(axis=1)]
    matrix = np.unique(matrix * np.sign(leading)[:, None], axis=0)
    most = _MOST_CORNERS.get(points, _MOST_ATOMS) if kind == "regression" else _MOST_ATOMS
    if len(matrix) > most:
        raise ValueError(
            f"On {points} points the exact {kind} span is limited to {most:,} distinct atoms, and there "
            f"are {len(matrix):,}. Use span_bounds."
        )
    if np.linalg.matrix_rank(matrix) < points:
        return 0.0
    return _nearest_facet(matrix) if kind == "regression" else _least_edge(matrix)


def span_bounds(atoms: Any, kind: str = "regression") -> tuple[float, float]:
    """A lower and an upper bound on the span. Only the lower one may feed a convergence guarantee."""
    matrix = _read(atoms, kind)
    count, points = matrix.shape
    if count < points:
        return 0.0, 0.0
    if count * points**2 > _LARGEST_DECOMPOSITION:
        raise ValueError(
            f"{count:,} atoms on {points:,} points are too many: atoms × points² is limited to "
            f"{_LARGEST_DECOMPOSITION:.0e}."
        )
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    rounding = singular[0] * count * np.finfo(float).eps
    if singular[-1] <= rounding:
        return 0.0, 0.0
    sure = 1 - rounding / singular[-1]  # a lower bound can be tight, so rounding must not lift it
    answer = np.abs(matrix @ right[-1]).max()  # to the weakest direction, as a trial residual
    if kind == "regression":
        return float((sure * singular[-1]) ** 2 / count), float(answer**2)
    inverse = (left / singular) @ right
    lower = max(singular[-1] / math.sqrt(count * points), 1 / np.abs(inverse).sum())
    return float(sure * lower), float(answer / np.abs(right[-1]).sum())


def _read(atoms: Any, kind: str) -> Array:
    """Signs as they are; for regression, the non-zero atoms at Euclidean length 1."""
    if kind not in MOST_POINTS:
        raise ValueError(f"kind must be 'regression' or 'classification', not {kind!r}.")
    matrix = numbers("atoms", atoms)
    if matrix.ndim != 2:
        raise ValueError(f"atoms must be a matrix with one atom a row, not of shape {matrix.shape}.")
    if kind == "classification":
        if (np.abs(matrix) != 1).any():
            raise ValueError("For the classification span, atoms must hold only +1 and -1.")
        return matrix
    peaks = np.abs(matrix).max(axis=1)
    matrix = matrix[peaks > 0] / peaks[peaks > 0, None]
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _nearest_facet(units: Array) -> float:
    """The squared distance from the origin to the hull of the atoms and their negatives."""
    from scipy.spatial import ConvexHull, QhullError

    if units.shape[1] == 1:
        return 1.0
    # Nearly dependent atoms make a hull too flat for Qhull, so it is built in whitened coordinates.
    round_, singular, _ = np.linalg.svd(units, full_matrices=False)
    corners = np.vstack([round_, -round_])
    try:
        facets = ConvexHull(corners).equations
    except QhullError:  # facets that all but coincide: a joggle of about 1e-11 parts them
        facets = ConvexHull(corners, qhull_options="QJ").equations
    return float((facets[:, -1] ** 2 / np.square(facets[:, :-1] / singular).sum(axis=1)).min())


def _least_edge(signs: Array) -> float:
    """The least, over weights and labels, of the best atom's edge: a linear programme for each labeling.

    For labels z the edge is 1 / max{z·v : |signs @ v| <= 1}. Any solution of the dual bounds that
    maximum, which rules out most labelings unsolved.
    """
    from scipy.optimize import linprog

    labelings = np.array([(1, *rest) for rest in product((1, -1), repeat=signs.shape[1] - 1)], float)
    ceilings = np.abs(labelings @ np.linalg.pinv(signs)).sum(axis=1)
    limits = np.vstack([signs, -signs])
    best = 0.0
    for at in np.argsort(-ceilings):
        if ceilings[at] <= best * (1 + 1e-12):
            break
        best = max(best, -linprog(-labelings[at], limits, np.ones(len(limits)), bounds=(None, None)).fun)
    return float(1 / best)
