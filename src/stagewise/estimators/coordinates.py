"""From a table's features to the points between which a kernel measures distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stagewise.estimators.numeric import binary_scale, finite_array
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record
from stagewise.tables.schema import Schema

MOST_LEVELS = 256


def raw_points(schema: Schema, X: Any) -> Array:
    """A number or an instant for each column, and an indicator for each level of a category."""
    if sparse.issparse(X):
        raise TypeError("KernelBoostRegressor does not take sparse input. Pass X.toarray().")
    encoded = np.asarray(schema.encode(X, estimator="KernelBoostRegressor"), np.float64)
    if not schema.special and np.isfinite(encoded).all():
        return encoded
    parts = []
    for column, values in zip(schema.columns, encoded.T[schema.first_features], strict=True):
        if column.kind != "category":
            parts.append(finite_array(values, f"Column {column.name!r}")[:, None])
        elif len(column.levels) <= MOST_LEVELS:
            parts.append(values[:, None] == np.arange(len(column.levels)))
        else:
            raise ValueError(
                f"Column {column.name!r} has {len(column.levels):,} levels; the limit is {MOST_LEVELS}. "
                "Drop it, or use StagewiseRegressor."
            )
    return np.hstack(parts, dtype=np.float64)


def source_columns(schema: Schema) -> Array:
    """For each coordinate of `raw_points`, the position of its column."""
    widths = [len(column.levels) if column.kind == "category" else 1 for column in schema.columns]
    return np.repeat(np.arange(schema.width), widths)


def box_of(points: Array) -> Array:
    return np.array([points.min(axis=0), points.max(axis=0)])


@record("scaling", "box centre scale")
@dataclass(frozen=True)
class Scaling:
    """Clamps each column to `box`, its training range, then shifts and scales it."""

    box: Array
    centre: Array
    scale: Array

    def __post_init__(self) -> None:
        expect(self.centre, "centres", np.float64, None)
        expect(self.scale, "scales", np.float64, len(self.centre))
        expect(self.box, "ranges", np.float64, 2, len(self.centre))
        if not (
            np.isfinite([*self.box, self.centre]).all()
            and np.isfinite(self.scale).all()
            and (self.scale > 0).all()
        ):
            raise ValueError("a centre or a scale is out of range")

    @classmethod
    def standardising(cls, points: Array, weight: Array, is_level: Array) -> "Scaling":
        """To deviation 1. Two levels lie as far apart as two typical values of a number."""
        size = np.array([binary_scale(column) for column in points.T])
        shifted = points / size - points[0] / size
        mean = np.average(shifted, axis=0, weights=weight)
        deviation = np.sqrt(np.average((shifted - mean) ** 2, axis=0, weights=weight)) * size
        # A constant column gets so large a scale that no query's value of it matters.
        scale = np.where(deviation > 0, np.where(is_level, 1.0, deviation), np.finfo(float).max)
        return cls(box_of(points), (mean + points[0] / size) * size, scale)

    def __call__(self, points: Array) -> Array:
        return (np.clip(points, *self.box) - self.centre) / self.scale
