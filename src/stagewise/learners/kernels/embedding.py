"""Placing a table's rows in a space where distance means something."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stagewise.learners.kernels.summaries import summary_limits, summary_quantiles
from stagewise.runtime.arrays import Array, expect, expect_within, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record

SOFT_LIMIT = 3.0  # spreads; an outlier then lies no further out than the tail of a Gaussian
NUMBER = -1
IS_MISSING = -2
PHASE = -3
_MOST_AXES = 256  # bounds the time that a prediction takes, and the size of the landmarks
_RARE = 0.002  # a smaller share of the rows has no landmark of its own among 500


@kernel
def _embed(X: Array, levels: Array, centres: Array, spreads: Array, weights: Array, limits: Array) -> None:
    for i in range(len(X)):
        for j in range(len(levels)):
            x = X[i, j]
            x = limits[j, 0] if x < limits[j, 0] else x
            x = limits[j, 1] if x > limits[j, 1] else x
            z = (x / 2 - centres[j] / 2) / spreads[j] * 2  # halved, so that the difference cannot overflow
            z = 1e8 if z > 1e8 else z
            z = -1e8 if z < -1e8 else z
            z = z if z == z else 0.0
            if levels[j] == NUMBER:
                value = z / np.sqrt(1 + z * z / SOFT_LIMIT**2)
            elif levels[j] == PHASE:
                value = np.sin(z)
            elif levels[j] == IS_MISSING:
                value = (x != x) - centres[j]
            else:
                value = (x == levels[j]) - centres[j]
            X[i, j] = value * weights[j]


class _Axis(NamedTuple):
    feature: int
    level: int
    centre: float
    spread: float = 1.0
    low: float = -np.inf
    high: float = np.inf


@record("embedding", "features levels centres spreads weights limits")
@dataclass(frozen=True, eq=False)
class Embedding:
    """Axis j reads feature `features[j]`, as `levels[j]` says, and is multiplied by `weights[j]`.

    The feature is first clipped to its row of `limits`, so that the smoother is flat past the data. With
    z = (x - centre) / spread, or 0 if x is missing, a NUMBER is z / sqrt(1 + z² / 9) and a PHASE is sin z.
    IS_MISSING, or a category's level, is 1 if so and 0 if not, less the centre.
    """

    features: Array
    levels: Array
    centres: Array
    spreads: Array
    weights: Array
    limits: Array

    def __post_init__(self) -> None:
        expect(self.features, "features", np.int64, None)
        expect_within(self.features, "features", 0, 2**31)
        expect(self.levels, "levels", np.int64, len(self.features))
        expect(self.limits, "limits", np.float64, len(self.features), 2)
        for array in self.centres, self.spreads, self.weights:
            expect(array, "the scaling", np.float64, len(self.features))

    def __call__(self, X: Array) -> Array:
        """The embedded rows, shape (rows, axes)."""
        chosen = X.take(self.features, axis=1) if X.flags.c_contiguous else X[:, self.features]
        out = np.ascontiguousarray(chosen, np.float64)
        _embed(out, *map(for_kernel, (self.levels, self.centres, self.spreads, self.weights, self.limits)))
        return out

    @classmethod
    def fit(
        cls, X: Array, level_counts: Array, strength: Array, periods: Mapping[int, float] | None = None
    ) -> "Embedding":
        """Scale each feature of positive `strength` to that share of a total variance of 1.

        A feature that has one of the `periods` goes round a circle, so that its ends meet.
        """
        periods = periods or {}
        strongest = np.argsort(-strength, kind="stable")[: min(_MOST_AXES, np.count_nonzero(strength))]
        axes: list[_Axis] = []
        for feature in strongest.tolist():
            x = X[:, feature].astype(np.float64)
            axes += _axes(feature, x, bool(level_counts[feature]), periods.get(feature))
        table = np.array(axes[:_MOST_AXES], np.float64).reshape(-1, len(_Axis._fields))
        features, levels = table[:, :2].T.astype(np.int64, "C")
        centres, spreads = table[:, 2:4].T.copy()
        unweighted = cls(features, levels, centres, spreads, np.ones(len(table)), table[:, 4:].copy())
        variance = np.bincount(features, unweighted(X).var(axis=0), len(strength))
        share = strength * (variance > 1e-12)
        weights = np.sqrt(share / (share.sum() or 1) / np.maximum(variance, 1e-12))
        return replace(unweighted, weights=weights[features])


def _axes(feature: int, x: Array, categorical: bool, period: float | None) -> list[_Axis]:
    """The axes of one feature, given its values."""
    axes = []
    missing = np.isnan(x)
    if _RARE < missing.mean() < 1:
        axes.append(_Axis(feature, IS_MISSING, missing.mean()))
    if categorical:
        shares = np.bincount(x[~missing].astype(np.intp)) / len(x)
        axes += [_Axis(feature, level, shares[level]) for level in np.flatnonzero(shares > _RARE).tolist()]
    elif period is not None:
        axes += [_Axis(feature, PHASE, start, period / (2 * np.pi)) for start in (0, period / 4)]
    elif len(finite := x[np.isfinite(x)]) >= MIN_ROWS:
        axes.append(_Axis(feature, NUMBER, *_centre_and_spread(finite), *summary_limits(finite)))
    return axes


def _centre_and_spread(x: Array) -> tuple[float, float]:
    """The median, and a robust standard deviation."""
    halves = x / 2  # so that differences cannot overflow
    low, centre, high = summary_quantiles(halves, np.array([0.1, 0.5, 0.9]))
    spread = (high - low) / 1.28  # a Gaussian's ninth decile lies 1.28 deviations out
    if not spread:  # most values are equal: take a scale between the mean distance and the greatest
        distances = np.abs(halves - centre)
        spread = 2.5 * np.sum(distances / len(x)) ** 0.5 * distances.max() ** 0.5
    return 2 * centre, spread or 1.0
