"""Finding a column that all but gives the target away."""

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.tasks.base import Task

_LEAST_ROWS = 30  # on fewer, chance alone can explain nearly everything
_OUTPUTS = 20  # targets or classes tested, to bound the time
# Shares of the variation explained. A cell that straddles two classes costs more than one on a smooth trend.
_OF_NUMBERS = 0.97
_OF_CLASSES = 0.9


def leaking_shares(columns: Array, is_category: Array, y: Array, task: Task) -> Array:
    """The share of a target's variation that each of some columns explains alone; 0 unless it is nearly all.

    `columns` has shape (columns, rows), and the encoded targets `y` (targets, rows).
    """
    if y.shape[1] < _LEAST_ROWS:
        return np.zeros(len(columns))
    targets = [
        _indicators(outcome) if task.discrete else np.array([_scaled(outcome), _ranks(outcome)])
        for outcome in task.outcomes(y)[:_OUTPUTS]
    ]
    cells = map(_cells, columns, is_category)
    shares = np.array([max(_explained(own, one, task.discrete) for one in targets) for own in cells])
    return shares * (shares >= (_OF_CLASSES if task.discrete else _OF_NUMBERS))


def _ranks(values: Array) -> Array:
    """Ties share the lowest of their ranks, and missing values come last."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts)[inverse]


def _scaled(y: Array) -> Array:
    return y / (np.abs(y).max() or 1)


def _indicators(labels: Array) -> Array:
    commonest = np.argsort(-np.bincount(labels.astype(np.intp)), kind="stable")[:_OUTPUTS]
    return (labels == commonest[:, None]).astype(np.float64)


def _cells(x: Array, category: bool) -> Array:
    """A cell for each level, or for each few neighbouring numbers. A common value has one to itself."""
    ranks = _ranks(x)
    size = 1 if category else int(np.clip(len(x) // 25, 3, 16))
    alone = (np.bincount(ranks)[ranks] >= size) | np.isnan(x)
    return np.where(alone, len(x) + ranks, ranks // size)


def _explained(cells: Array, outputs: Array, pooled: bool) -> float:
    """The R² of predicting each row by the other rows of its cell: of all outputs together, or the best."""
    others = np.bincount(cells)[cells] - 1
    errors = []
    outputs = outputs - outputs.mean(axis=1, keepdims=True)
    for y in outputs:
        errors.append(np.square(y - (np.bincount(cells, y)[cells] - y) / np.maximum(others, 1)).sum())
    left = np.array(errors)
    total = np.square(outputs).sum(axis=1)
    if not np.ptp(outputs, axis=1).all() and not (pooled and np.ptp(outputs, axis=1).any()):
        return 0.0
    return float(1 - (left.sum() / total.sum() if pooled else (left / total).min()))
