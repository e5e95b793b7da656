"""Wider intervals for rows with values of which the fit saw few or none.

Such a value says nothing that the model can trust. So the row is predicted again with typical values in its
place, and the spread of those predictions around its own is added to the interval, as variances add.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from stagewise.checks.monitor import Monitor
from stagewise.checks.profile import HIGH, LOW, TYPICAL_VALUES
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.tables.calendar import calendar_features
from stagewise.tables.schema import Schema

_FAMILIAR_MISSING = 0.02  # of the training rows; with more, the held-out errors speak for such rows too
# Sixteen quantiles miss the tails, and columns that are replaced together lose their correlation.
_ALLOWANCE = 1.15

Centres = Callable[[Array, Array], Array]
"""The predictions, of shape (targets, rows), for new features of the rows at some positions."""


def widened(
    monitor: Monitor,
    schema: Schema,
    X: Array,
    centre: Array,
    bounds: Array,
    coverage: float,
    predict: Centres,
) -> Array:
    """The `bounds`, of shape (rows, 2, targets), around predictions of shape (targets, rows)."""
    unfamiliar = _unfamiliar(monitor, X)
    rows = np.flatnonzero(unfamiliar.any(axis=0))
    if not len(rows):
        return bounds
    centre = centre[:, rows]
    spread = np.zeros(centre.shape)
    for draw in range(TYPICAL_VALUES):
        filled = _with_typical_values(monitor, schema, X[rows], unfamiliar[:, rows], draw)
        spread = np.hypot(spread, predict(filled, rows) - centre)
    reach = _ALLOWANCE * NormalDist().inv_cdf((1 + coverage) / 2) * spread.T / np.sqrt(TYPICAL_VALUES)
    bounds = bounds.copy()
    bounds[rows, 0] = centre.T - np.hypot(centre.T - bounds[rows, 0], reach)
    bounds[rows, 1] = centre.T + np.hypot(bounds[rows, 1] - centre.T, reach)
    return bounds


def _unfamiliar(monitor: Monitor, X: Array) -> Array:
    """A mask of shape (columns, rows). A text has no typical values, and is never in it."""
    profile = monitor.profile
    values = X[:, monitor.features].T
    outside = (values < profile.limits[:, [LOW]]) | (values > profile.limits[:, [HIGH]])
    return outside | (np.isnan(values) & (profile.missing < _FAMILIAR_MISSING)[:, None])


def _with_typical_values(monitor: Monitor, schema: Schema, X: Array, unfamiliar: Array, draw: int) -> Array:
    """A copy of X. Over the draws, each column takes each of its typical values, in an order of its own."""
    filled = X.astype(np.float64)
    for at in np.flatnonzero(unfamiliar.any(axis=1)).tolist():
        order = np.argsort(uniforms(at, np.arange(TYPICAL_VALUES)))
        features = monitor.profile.typical[at, [order[draw]]]
        column = schema.column(int(monitor.profile.positions[at]))
        if column.kind == "datetime":
            features = calendar_features(features, column.zone)[:, 0]
        first = monitor.features[at]
        filled[unfamiliar[at], first : first + len(features)] = features
    return filled
