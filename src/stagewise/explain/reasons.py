"""Each row's largest Shapley values in words, such as `debt_to_income = 41 (+0.8)`."""

import datetime
from collections.abc import Sequence

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.text import shortened
from stagewise.tables.schema import Schema


def readable_cells(schema: Schema, X: object, matrix: Matrix) -> Array:
    """The user's own cells as objects, shape (rows, columns). `matrix` is X as the schema encodes it.

    A missing number is NaN, and any other missing cell is None.
    """
    cells = first_features(schema, matrix).astype(object)
    if is_sparse(matrix):
        return cells
    for position in schema.special:
        cells[:, position] = list(map(_plain, schema.cells(X, position).to_pylist()))
    return cells


def first_features(schema: Schema, matrix: Matrix) -> Array:
    """A new dense array with one number for each of the user's cells."""
    features = matrix[:, schema.first_features]
    return (features.toarray() if is_sparse(features) else features).astype(np.float64)


def _plain(cell: object) -> object:
    """Midnight as its date, and text as one short line."""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date()
    if isinstance(cell, str):
        return shortened(" ".join(cell.split())) or None
    return None if isinstance(cell, float) and np.isnan(cell) else cell


def strongest_columns(schema: Schema, importances: Array, count: int) -> list[tuple[str, float]]:
    """The names and importances of up to `count` columns that have any, the largest first."""
    order = np.argsort(-importances, kind="stable")[:count].tolist()
    return [(schema.column(at).name, float(importances[at])) for at in order if importances[at]]


def strongest_reasons(
    names: Sequence[str], cells: Array, values: Array, count: int
) -> list[list[str | None]]:
    """For each of the first `count` places, every row's reason; None where no further column had an effect.

    `cells` and the Shapley `values` have shape (rows, columns).
    """
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    return [
        [_reason(names[at], cells[row, at], values[row, at]) for row, at in enumerate(columns)]
        for columns in order.T.tolist()
    ]


def _reason(name: str, cell: object, value: float) -> str | None:
    if not value:
        return None
    effect = f"{float(f'{value:.2g}'):+.12g}"  # two digits, and no exponent in a price
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return f"{name} is missing ({effect})"
    if isinstance(cell, float):
        cell = f"{cell:.0f}" if 1e5 <= abs(cell) < 1e15 else f"{cell:.6g}"
    return f"{name} = {cell} ({effect})"
