"""Conformal intervals for a regressor, from out-of-fold residuals."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.calibration.horizon import HorizonFactor
from stagewise.calibration.noise import NoiseModel, fit_noise
from stagewise.calibration.ranks import RankSummary, allowed_misses, summarize_ranks
from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

_MOST_ROWS = 20_000  # enough to fix a coverage of 90% to within 0.2%
# Choosing the shortest of several intervals costs coverage, unless both tails are well filled.
_ROWS_FOR_SKEW = 1000
_MISSES_FOR_SKEW = 20
_DIVISIONS = 9
_LEAST_SIDE = 0.1  # of an interval's length; no factor could widen a side of zero


@record("interval_calibration", "noise absolute signed limits horizon")
@dataclass(frozen=True, eq=False)
class IntervalCalibration:
    """For each target, summaries of its residuals over their widths, `absolute` and `signed`.

    `limits` has a row for each target: 0 on a side where no training target had that sign, or else infinity.
    A row's width is a product of factors: one for its `noise`, and one for its `horizon` in time.
    """

    noise: NoiseModel
    absolute: tuple[RankSummary, ...]
    signed: tuple[RankSummary, ...]
    limits: Array
    horizon: HorizonFactor | None = None

    def __post_init__(self) -> None:
        expect(self.limits, "the limits of intervals", np.float64, len(self.absolute), 2)
        self.noise.check_targets(len(self.absolute))
        kinds = {type(summary) for summary in (*self.absolute, *self.signed)}
        if len(self.signed) != len(self.absolute) or kinds != {RankSummary}:
            raise ValueError("the conformity scores do not match the targets")
        if self.horizon is not None and len(self.horizon.first) != len(self.absolute):
            raise ValueError("the factors for later rows do not match the targets")

    def used_features(self) -> Array:
        features = self.noise.used_features()
        return features if self.horizon is None else np.append(features, self.horizon.period.feature)

    def pruned(self) -> "IntervalCalibration":
        return replace(self, noise=self.noise.pruned())

    def intervals(self, X: Matrix, centre: Array, coverage: float, threads: int) -> Array:
        """Bounds of shape (rows, 2, targets), for rows X with the predictions `centre`, (targets, rows)."""
        return self.bounds(centre, self.widths(X, centre, threads), coverage)

    def widths(self, X: Matrix, centre: Array, threads: int) -> Array:
        """Each row's relative width, shape (targets, rows)."""
        widths = self.noise.widths(X, centre, threads)
        if self.horizon is not None:
            widths = widths * self.horizon.factors(X)
        return widths

    def needed_factors(self, X: Matrix, centre: Array, y: Array, coverage: float) -> Array:
        """By how much each row's interval must be widened to just hold `y`. Shape (targets, rows)."""
        below, above = np.abs(self._ends(coverage)).T[:, :, None]
        sides = np.maximum(np.where(y < centre, below, above), _LEAST_SIDE * (below + above))
        reach = sides * self.widths(X, centre, threads=1)
        return np.divide(np.abs(y - centre), reach, out=np.ones(centre.shape), where=reach > 0)

    def bounds(self, centre: Array, widths: Array, coverage: float) -> Array:
        """As `intervals`, given each row's prediction and relative width, of shape (targets, rows)."""
        bounds = centre.T[:, None] + widths.T[:, None] * self._ends(coverage).T
        return bounds.clip(self.limits[:, 0], self.limits[:, 1])

    def _ends(self, coverage: float) -> Array:
        """The ends of each target's interval of width 1 around 0, shape (targets, 2)."""
        pairs = zip(self.absolute, self.signed, strict=True)
        return np.array([_shortest_range(absolute, signed, coverage) for absolute, signed in pairs])


def _shortest_range(absolute: RankSummary, signed: RankSummary, coverage: float) -> tuple[float, float]:
    """The shortest range that holds zero and enough of the scaled residuals."""
    count = absolute.count
    misses = allowed_misses(count, coverage)
    if signed.count < _ROWS_FOR_SKEW or misses < _MISSES_FOR_SKEW:
        radius = absolute.upper(count + 1 - misses)
        return -radius, radius
    ranges = [
        (min(0.0, signed.lower(below)), max(0.0, signed.upper(count + 1 - (misses - below))))
        for below in np.linspace(1, misses - 1, _DIVISIONS).round().astype(int).tolist()
    ]
    return min(ranges, key=lambda ends: ends[1] - ends[0])


def calibrate_intervals(
    dataset: Dataset, rows: Array, predictions: Array, importances: Array, threads: int
) -> IntervalCalibration:
    """Fit intervals to the out-of-fold `predictions` of `rows`. The widths follow the strongest features."""
    table = RowNumbers(dataset.keys[rows], dataset.peers)
    chosen = table.sample(_MOST_ROWS, seed=2)
    centre = table.gather(predictions.T, chosen).T
    residuals = table.gather(dataset.y[:, rows].T, chosen).T - centre
    noise, scaled = fit_noise(dataset, rows[chosen], centre, residuals, importances, threads)
    signed = scaled if scaled.shape[1] >= _ROWS_FOR_SKEW else scaled[:, :0]
    return IntervalCalibration(
        noise,
        tuple(map(summarize_ranks, np.abs(scaled))),
        tuple(map(summarize_ranks, signed)),
        _sign_limits(dataset),
    )


def _sign_limits(dataset: Dataset) -> Array:
    found = np.column_stack([(dataset.y < 0).any(axis=1), (dataset.y > 0).any(axis=1)])
    negative, positive = dataset.peers.reduce(found, np.logical_or).T
    return np.column_stack([np.where(negative, -np.inf, 0), np.where(negative & ~positive, 0, np.inf)])
