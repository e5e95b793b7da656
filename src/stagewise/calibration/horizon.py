"""How much wider intervals are for rows later than the training period."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.models.period import Period
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

CALIBRATED_COVERAGE = 0.9
"""The factors are fitted to intervals of this coverage, and serve all others too."""
# Per length of the period. Never 0, since the folds see only the nearest part of the future.
_GROWTH_RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_FARTHEST = 1e6  # lengths of the period; keeps an infinite time from giving NaN


@record("horizon_factor", "period first growth")
@dataclass(frozen=True, eq=False)
class HorizonFactor:
    """A factor of each target's widths: 1 inside the `period`, then `first * (1 + growth * distance)`."""

    period: Period
    first: Array
    growth: Array

    def __post_init__(self) -> None:
        expect(self.first, "the first factors of later intervals", np.float64, None)
        expect(self.growth, "the growth of later intervals", np.float64, len(self.first))
        if not isinstance(self.period, Period):
            raise ValueError("the period of the intervals is not valid")

    def factors(self, X: Matrix) -> Array:
        """Shape (targets, rows). Whatever the folds showed, they rise from at least 1."""
        times = X if isinstance(X, np.ndarray) else X[:, : self.period.feature + 1].toarray()
        distances = np.minimum(self.period.distances(times), _FARTHEST)
        later = self.first[:, None] * (1 + self.growth[:, None] * distances)
        return np.where(distances > 0, np.maximum(later, 1 + _GROWTH_RATES[0] * distances), 1)


def fit_horizon(period: Period, distances: Sequence[Array], needed: Sequence[Array]) -> HorizonFactor:
    """Fit the factor to forward folds.

    Each fold gives its held-out rows' `distances` from its training rows, and the factors, of shape
    (targets, rows), that their intervals `needed` to hold the truth.
    """
    lines = [_fit_line(distances, [fold[target] for fold in needed]) for target in range(len(needed[0]))]
    first, growth = np.array(lines).T.copy()
    return HorizonFactor(period, first, growth)


def _fit_line(distances: Sequence[Array], needed: Sequence[Array]) -> tuple[float, float]:
    """The first factor and the growth rate, for one target."""
    every_distance = np.concatenate(distances)
    every_need = np.concatenate(needed)

    def pinball_loss(growth: float) -> float:
        shape = 1 + growth * every_distance
        errors = every_need - shape * np.quantile(every_need / shape, CALIBRATED_COVERAGE)
        return float(np.maximum(CALIBRATED_COVERAGE * errors, (CALIBRATED_COVERAGE - 1) * errors).mean())

    growth = min(_GROWTH_RATES, key=pinball_loss)
    firsts = [
        np.quantile(need / (1 + growth * distance), CALIBRATED_COVERAGE)
        for distance, need in zip(distances, needed, strict=True)
    ]
    # The rows of one fold err together, so the future is one more draw of a fold and not of a row.
    return float(np.mean(firsts) + np.std(firsts)), growth
