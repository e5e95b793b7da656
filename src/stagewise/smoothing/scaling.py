"""The coordinates in which a kernel or a smooth step measures distance."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.smoothing.units import binary_scale
from stagewise.storage.registry import record

# A range of more interquartile ranges than this leaves one bandwidth too wide for the bulk, or too narrow
# for the tail. A normal sample spans 4 to 7, an exponential one 5 to 12.
_LONG_TAIL = 12
_LEAST_DISTINCT = 20  # fewer values have no bulk and tail to tell apart
_FURTHEST = 1e6  # ranges past the data; it keeps a band finite


def box_of(points: Array) -> Array:
    """The least and the greatest value of each column, shape (2, columns)."""
    return np.array([points.min(axis=0), points.max(axis=0)])


def _bend(column: Array) -> tuple[float, float]:
    """The origin and the width that spread a long-tailed column most evenly. Zeros for any other."""
    values = np.unique(column[:: 1 + len(column) // 4096])
    if len(values) < _LEAST_DISTINCT:
        return 0.0, 0.0
    low = column.min()
    high = column.max()
    first, lower, middle, upper, last = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    with np.errstate(over="ignore"):
        if not _LONG_TAIL < (high - low) / (upper - lower) < 1e100:
            return 0.0, 0.0

    def unevenness(bend: tuple[float, float]) -> float:
        origin, width = bend
        places = np.arcsinh((np.array([first, lower, upper, last]) - origin) / width)
        return float((places[3] - places[0]) / max(places[2] - places[1], 1e-200))

    # A logarithm from the lower end, one from the upper end, and one for two tails.
    choices = [(low, first - low), (high, high - last), (middle, (upper - lower) / 2)]
    usable = [(origin, width) for origin, width in choices if width > 1e-100 * (upper - lower)]
    return min(usable, key=unevenness)


def _bent(points: Array, bends: Array) -> Array:
    origins, widths = bends
    columns = widths > 0
    bent = points.astype(np.float64)
    bent[:, columns] = np.arcsinh((bent[:, columns] - origins[columns]) / widths[columns])
    return bent


@record("scaling", "box centre scale bends")
@dataclass(frozen=True)
class Scaling:
    """Clamps each column to `box`, its training range, then shifts and scales it.

    `bends` has an origin and a width for each column. Where the width is positive, the column first goes
    through asinh((x - origin) / width), which is linear near the origin and logarithmic far from it.
    """

    box: Array
    centre: Array
    scale: Array
    bends: Array | None = None

    def __post_init__(self) -> None:
        expect(self.centre, "centres", np.float64, None)
        expect(self.scale, "scales", np.float64, len(self.centre))
        expect(self.box, "ranges", np.float64, 2, len(self.centre))
        if not (np.isfinite([*self.box, self.centre, self.scale]).all() and (self.scale > 0).all()):
            raise ValueError("a centre or a scale is out of range")
        if self.bends is not None:
            expect(self.bends, "bends", np.float64, 2, len(self.centre))
            if not np.isfinite(self.bends).all():
                raise ValueError("a bend is not finite")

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

    @classmethod
    def compressing(cls, points: Array, weight: Array, is_level: Array) -> "Scaling | None":
        """As `standardising`, with the long tails compressed first. None if no column has one."""
        bends = np.array([_bend(column) for column in points.T]).T
        if not bends[1].any():
            return None
        plain = cls.standardising(_bent(points, bends), weight, is_level)
        return cls(box_of(points), plain.centre, plain.scale, bends)

    def __call__(self, points: Array) -> Array:
        return self._unclamped(np.clip(points, *self.box))

    def _unclamped(self, points: Array) -> Array:
        bent = points if self.bends is None else _bent(points, self.bends)
        return (bent - self.centre) / self.scale

    def unit_lengths(self, points: Array) -> Array:
        """For each column, the length in its own units of a step of 1; if that varies, at its median."""
        if self.bends is None:
            return self.scale
        origins, widths = self.bends
        return self.scale * np.where(widths > 0, np.hypot(widths, np.median(points, axis=0) - origins), 1.0)

    def overshoot(self, points: Array) -> Array:
        """How far each point lies outside the box, as a share of the box's longest side."""
        with np.errstate(over="ignore"):
            longest = np.ptp(self(self.box), axis=0).max()
            if longest == 0:
                return np.zeros(len(points))
            distances = np.abs(self._unclamped(points) - self(points)).max(axis=1)
            return np.minimum(distances / longest, _FURTHEST)
