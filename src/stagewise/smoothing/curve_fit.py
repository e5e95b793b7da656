"""Fitting a boosted smoother to finite points, from the choice of coordinates to the finished curve."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.kernels.smooth import Smooth
from stagewise.runtime.arrays import Array
from stagewise.smoothing.correlation import variance_inflation
from stagewise.smoothing.curve_plans import CurveData, search_line, search_space
from stagewise.smoothing.curve_search import CurveSearch
from stagewise.smoothing.scaling import Scaling, box_of
from stagewise.smoothing.units import binary_scale


@dataclass(frozen=True)
class ScaledSearch:
    """A finished search, and the coordinates that it ran in."""

    search: CurveSearch
    scaling: Scaling

    @property
    def score(self) -> float:
        return float(self.search.scores()[0].min())


def search_curve(curve: CurveData, is_level: Array, bandwidths: Array | None) -> ScaledSearch:
    """Score bandwidths and rounds. `data.X` and the user's `bandwidths` are in the columns' own units.

    If a column has a long tail, the search runs again with that compressed, and the better score wins.
    """
    found = _search_in(_plain_scaling(curve, is_level, bandwidths), curve, bandwidths)
    if bandwidths is not None:
        return found
    compressed = Scaling.compressing(curve.X, curve.weight, is_level)
    if compressed is None:
        return found
    other = _search_in(compressed, curve, None)
    return other if other.score < found.score else found


def _plain_scaling(curve: CurveData, is_level: Array, bandwidths: Array | None) -> Scaling:
    points = curve.X
    if points.shape[1] == 1:  # it is only divided by a power of two, so that no digit is lost
        box = box_of(points)
        return Scaling(box, np.zeros(1), np.full(1, binary_scale(box)))
    if bandwidths is None:
        return Scaling.standardising(points, curve.weight, is_level)
    centre = np.median(points[:: 1 + len(points) // 1000], axis=0)
    return Scaling(box_of(points), centre, bandwidths)


def _search_in(scaling: Scaling, curve: CurveData, bandwidths: Array | None) -> ScaledSearch:
    scaled = replace(curve, X=scaling(curve.X))
    bandwidth = None if bandwidths is None else float(bandwidths[0] / scaling.scale[0])
    if curve.X.shape[1] == 1:
        return ScaledSearch(search_line(scaled, bandwidth), scaling)
    search, stretch = search_space(scaled, bandwidth)
    scale = np.minimum(scaling.scale, 1e300 * stretch) / stretch
    return ScaledSearch(search, replace(scaling, scale=scale))


def allowing_for_correlation(smooth: Smooth, points: Array, y: Array, weight: Array) -> Smooth:
    """The same curve, with bands that allow for correlation between neighbouring rows' errors."""
    residuals = (y - smooth(points)) * np.sqrt(weight)
    inflation = variance_inflation(residuals[_serial_order(points)], smooth.freedom)
    return replace(smooth, inflation=inflation)


def blocked_folds(points: Array, count: int) -> list[tuple[Array, Array]]:
    """Deal runs of about √n neighbouring rows to the folds in turn."""
    rows = len(points)
    if rows < 2:
        raise ValueError("Cross-validation needs at least 2 rows.")
    order = _serial_order(points)
    blocks = max(round(math.sqrt(rows)), count)
    fold = np.arange(rows) * blocks // rows % count
    return [(order[fold != one], order[fold == one]) for one in range(count)]


def _serial_order(points: Array) -> Array:
    """Rows are neighbours along the feature or, if there are several, as they were given."""
    if points.shape[1] == 1:
        return np.argsort(points[:, 0], kind="stable")
    return np.arange(len(points))
