"""Deciding whether the time of year may be a feature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Fold, Folds, whole
from stagewise.boosting.residuals import working_residuals
from stagewise.learners.matrices import take_columns
from stagewise.runtime.arrays import Array
from stagewise.tables.calendar import CALENDAR_PARTS
from stagewise.tables.schema import Schema

DAYS_IN_YEAR = 365.25
_YEAR = DAYS_IN_YEAR * 86_400
_PROFILED_ROWS = 20_000  # enough to see how the dates spread over the years
_LEAST_LATER_ROWS = 20  # fewer cannot tell two models apart
_YEARS_TO_TRUST = 3  # by then each season has come three times, so a single change is hardly taken for one
# The most that the loss on later rows may be with the time of year, as a share of that without it.
_BAR_FOR_FEW_YEARS = 0.99
_BAR_FOR_MANY_YEARS = 1.1


@dataclass(frozen=True)
class DateFeatures:
    """The numbers of the features that one date column becomes."""

    instant: int

    def part(self, name: str) -> int:
        return self.instant + 1 + CALENDAR_PARTS.index(name)

    @property
    def parts(self) -> list[int]:
        return [self.part(name) for name in CALENDAR_PARTS]

    @property
    def annual(self) -> list[int]:
        return [self.part("month"), self.part("day_of_year")]


def date_features(schema: Schema) -> list[DateFeatures]:
    """Locate the features of each of the schema's datetime columns."""
    dates = [position for position, column in schema.special.items() if column.kind == "datetime"]
    return [DateFeatures(int(schema.first_features[position])) for position in sorted(dates)]


def false_seasons(
    dataset: Dataset, date: DateFeatures, later_losses: Callable[[Folds, Sequence[int]], tuple[float, float]]
) -> bool:
    """Whether this date's month and day of the year should be left out.

    Random folds cannot tell a season from something that happened once, which a model would then
    repeat in the next year. So earlier years must show that they help to predict the last one.
    `later_losses` gives the held-out loss of a quick model with some features, and without them.
    """
    instants = take_columns(dataset.X, np.array([date.instant]), np.float64)[0, : dataset.size]
    sample = dataset.rows.gather(instants, dataset.rows.sample(_PROFILED_ROWS))
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return False
    first, most, last = np.quantile(sample, [0.002, 0.8, 0.998])  # a stray date does not count
    cut = max(first + _YEAR, min(last - _YEAR, most))
    if np.count_nonzero(sample >= cut) < _LEAST_LATER_ROWS:
        return bool(last - first < _YEARS_TO_TRUST * _YEAR)
    later = np.flatnonzero(instants >= cut)
    train = whole(dataset).train
    train[later] = False
    years = np.nan_to_num((instants.clip(first, last) - cut) / _YEAR)
    with_seasons, without = later_losses(Folds(_detrended(dataset, years), [Fold(train, later)]), date.annual)
    bar = _BAR_FOR_FEW_YEARS if last - first < _YEARS_TO_TRUST * _YEAR else _BAR_FOR_MANY_YEARS
    return with_seasons >= without + (bar - 1) * abs(without)


def _detrended(dataset: Dataset, years: Array) -> Dataset:
    """The dataset with a straight line through the training rows' `years` in its offset.

    Growth would hide a true season: a model that stays at the last year's final level then beats one that
    repeats that year, whatever its shape.
    """
    if dataset.loss.scope != "row":
        return dataset
    rows = dataset.rows
    chosen = rows.sample(_PROFILED_ROWS)
    scores = rows.gather_columns(dataset.start_scores(), chosen)
    steps, curvatures = working_residuals(dataset.loss, rows.gather_columns(dataset.y, chosen), scores)
    weight = curvatures * rows.gather(dataset.weights, chosen)
    sample = rows.gather(years, chosen)
    middle = (weight * sample).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
    lever = sample - middle
    slopes = (weight * lever * steps).sum(axis=1) / (weight * lever**2).sum(axis=1)
    offset = (
        np.zeros((dataset.outputs, dataset.X.shape[0])) if dataset.offset is None else dataset.offset.copy()
    )
    offset[:, : dataset.size] += slopes[:, None] * (years - middle)
    return replace(dataset, offset=offset)
