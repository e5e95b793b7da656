"""Shapley values of a whole model, by the columns of the user's table."""

from weakref import WeakKeyDictionary

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.models.explainer import ModelExplainer
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.threads import parallel_map

# A job is long enough to hide the cost of handing it to a thread, and small enough for the cache.
_JOB_NANOSECONDS = 4_000_000
_JOB_CELLS = 2**20
_LEAST_ROWS = 64  # the trees' kernel works on this many at a time

_PREPARED: WeakKeyDictionary[Model, ModelExplainer] = WeakKeyDictionary()


def attribute(model: Model, sources: Array, X: Matrix, out: Array, threads: int) -> Array:
    """Write the values into `out`, (rows, columns, outputs), and return each output's base value.

    `sources` names the column that each of the table's features comes from.
    """
    if model not in _PREPARED:
        with serial_blas():
            _PREPARED[model] = ModelExplainer(model, sources, threads)
    explainer = _PREPARED[model]
    rows = min(_JOB_NANOSECONDS // explainer.cost, _JOB_CELLS // (len(explainer.players) * model.outputs))
    step = max(1, rows // _LEAST_ROWS) * _LEAST_ROWS  # not by threads: few rows round differently
    starts = range(0, X.shape[0], step)

    def fill(start: int) -> None:
        values = explainer.values(X[start : start + step], max(1, threads // len(starts)))
        out[start : start + step] = _with_floor(model, values, explainer.base)

    parallel_map(fill, starts, threads)
    return explainer.base


def _with_floor(model: Model, values: Array, base: Array) -> Array:
    """Share what the floor changes in a score among the columns, in proportion to their values' sizes."""
    if model.floor is None:
        return values
    scores = (values.sum(axis=1) + base).T
    sizes = np.abs(values) + 1e-300
    return values + (model.floored(scores) - scores).T[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
