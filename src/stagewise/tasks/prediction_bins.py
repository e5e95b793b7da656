"""Predictions and outcomes, averaged over groups of rows, so that no single row shows."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record

_DECILES = 10
_MOST_BINS_PER_DECILE = 10  # finer than any picture, so that each can merge them its own way
_RARE_ALERT_RATES = (0.005, 0.002, 0.001)  # finer than the top percentile, for rare classes


@record("prediction_bins", "output rows weight predicted actual spread")
@dataclass(frozen=True, eq=False)
class PredictionBins:
    """Groups of rows, by rising prediction in the column `output`.

    Each bin has its number of `rows`, its share of the `weight`, its mean `predicted` and `actual` values,
    and the standard deviation of their difference. For a class, `actual` is its share of the bin. Sums from
    the last bin down give precision, recall and lift at each alert rate.
    """

    output: int
    rows: Array
    weight: Array
    predicted: Array
    actual: Array
    spread: Array

    def __post_init__(self) -> None:
        expect(self.rows, "the sizes of bins", np.int64, None)
        for values in self.weight, self.predicted, self.actual, self.spread:
            expect(values, "the means of bins", np.float64, len(self.rows))
        if (
            type(self.output) is not int
            or self.output < 0
            or not len(self.rows)
            or self.rows.min() < MIN_ROWS
        ):
            raise ValueError("the bins of predictions are not valid")

    def merged(self, count: int, mass: Array | None = None) -> "PredictionBins":
        """Join neighbours into at most `count` bins of about equal `mass`, by default their weight."""
        mass = self.weight if mass is None or not mass.sum() > 0 else mass
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        groups = np.minimum(np.floor(middles * count), count - 1)
        return _pooled(
            self.output,
            np.unique(groups, return_index=True)[1],
            self.rows,
            self.weight,
            self.predicted,
            self.actual,
            self.spread,
        )


def bin_predictions(output: int, predicted: Array, actual: Array, weight: Array) -> PredictionBins:
    """Bin at least `MIN_ROWS` rows at the deciles of their weight and, where rows allow, more finely."""
    order = np.argsort(predicted)
    predicted = predicted[order]
    weight = weight[order] / weight.sum()
    single = np.ones(len(order), np.int64)
    return _pooled(
        output, _bin_starts(predicted, weight), single, weight, predicted, actual[order], np.zeros(len(order))
    )


def _bin_starts(predicted: Array, weight: Array) -> Array:
    """The first position of each bin among sorted predictions. Equal predictions share a bin."""
    size = len(predicted)
    count = _DECILES * int(np.clip(size // (_DECILES * MIN_ROWS), 1, _MOST_BINS_PER_DECILE))
    shares = np.concatenate([np.arange(1, count) / count, 1 - np.array(_RARE_ALERT_RATES)])
    firsts = np.flatnonzero(np.concatenate([[True], predicted[1:] != predicted[:-1]]))
    tied_weight = np.add.reduceat(weight, firsts)
    chosen = np.searchsorted(np.cumsum(tied_weight) - tied_weight / 2, shares)
    cuts = firsts[chosen[chosen < len(firsts)]]
    starts = [0]
    for cut in cuts.tolist():
        if starts[-1] + MIN_ROWS <= cut <= size - MIN_ROWS:
            starts.append(cut)
    return np.array(starts)


def _pooled(
    output: int, starts: Array, rows: Array, weight: Array, predicted: Array, actual: Array, spread: Array
) -> PredictionBins:
    """Pool the runs of rows or of bins that begin at `starts`."""
    totals = np.add.reduceat(weight, starts)

    def means(values: Array) -> Array:
        return np.add.reduceat(weight * values, starts) / totals

    residuals = actual - predicted
    deviations = residuals - np.repeat(means(residuals), np.diff(starts, append=len(rows)))
    pooled_spread = np.sqrt(means(np.square(spread) + np.square(deviations)))
    sizes = np.add.reduceat(rows, starts)
    return PredictionBins(output, sizes, totals, means(predicted), means(actual), pooled_spread)
