"""What the training rows looked like, in the columns that a model uses."""

import math
from dataclasses import dataclass

import numpy as np

from stagewise.checks.sample import TrainingSample
from stagewise.learners.kernels.summaries import summary_limits, summary_quantiles
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.sparse import is_sparse
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record
from stagewise.tables.columns import Column
from stagewise.tables.schema import Schema

TYPICAL_VALUES = 16
BINS = 2 * TYPICAL_VALUES + 2
"""Below, at and between the typical values, above them and, last, missing."""
BLANK_TEXT = 0
"""The length of a missing text."""
FAR_LOW, LOW, HIGH, FAR_HIGH = range(4)
_LEAST_ROWS = 20  # fewer say little of what is usual
_MOST_COLUMNS = 256  # the most important; bounds the time and the file
# In lengths of the training range. At the far margin, even a lone outlier of the fit lies inside.
_MARGIN = 0.25
_FAR_MARGIN = 2
_NO_LIMITS = (-np.inf, -np.inf, np.inf, np.inf)
# Whole numbers in these ranges may be years, or instants from 1990 to 2040 in seconds or finer units.
_TIME_RANGES = ((1900, 2100), *((6.3e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)))


@record("table_profile", "rows positions limits typical shares")
@dataclass(frozen=True, eq=False)
class TableProfile:
    """Summaries of `rows` training rows, with a row for each of the columns at `positions`.

    Values past the `limits` are outside the training range, or far outside. The `typical` ones are evenly
    spaced quantiles, and `shares` are those of the `BINS`. Each number stands for five rows or more.
    """

    rows: int
    positions: Array
    limits: Array
    typical: Array
    shares: Array

    def __post_init__(self) -> None:
        if type(self.rows) is not int or self.rows < 1:
            raise ValueError("the summary of the training rows is not valid")
        expect(self.positions, "the summarized columns", np.int64, None)
        expect(self.limits, "the limits of columns", np.float64, len(self.positions), 4)
        expect(self.typical, "the typical values", np.float64, len(self.positions), TYPICAL_VALUES)
        expect(self.shares, "the shares of values", np.float32, len(self.positions), BINS)

    @property
    def missing(self) -> Array:
        """Each column's share of missing values and, for a category, of levels that the model lacks."""
        return self.shares[:, -1].astype(np.float64)

    def restricted(self, schema: Schema, used_features: Array) -> "TableProfile":
        """The summaries of just the columns that have a feature in this mask."""
        kept = np.isin(self.positions, schema.sources[used_features])
        arrays = self.positions, self.limits, self.typical, self.shares
        return TableProfile(self.rows, *(array[kept] for array in arrays))


def watched_features(schema: Schema, positions: Array) -> Array:
    """The feature that stands for each column. For a date it is the instant, and for a text the length."""
    is_text = np.array([schema.column(position).text is not None for position in positions.tolist()], bool)
    return (schema.first_features[positions] + is_text).astype(np.int64)


def bin_counts(values: Array, typical: Array) -> Array:
    """How many of one column's values, sorted with NaN last, fall in each of the `BINS`."""
    known = values[: np.searchsorted(values, np.nan)]
    ends = np.column_stack([np.searchsorted(known, typical, side) for side in ("left", "right")])
    # Where typical values repeat, the first of them takes the rows.
    return np.diff(np.maximum.accumulate(ends.ravel()), prepend=0, append=[len(known), len(values)])


def profile_table(
    sample: TrainingSample, schema: Schema, used_features: Array, importances: Array, time_feature: int | None
) -> TableProfile | None:
    """Summarize the columns that have a used feature. None for a sparse table, or a few rows."""
    rows = sample.X.shape[0]
    if is_sparse(sample.X) or rows < _LEAST_ROWS:
        return None
    used = np.unique(schema.sources[used_features])
    positions = np.sort(used[np.argsort(-importances[used], kind="stable")[:_MOST_COLUMNS]]).astype(np.int64)
    features = watched_features(schema, positions)
    columns = sample.columns(features)
    is_text = features != schema.first_features[positions]
    columns[is_text[:, None] & (columns == BLANK_TEXT)] = np.nan
    columns.sort(axis=1)
    identifiers = sample.identifiers()
    limits = np.tile(_NO_LIMITS, (len(positions), 1))
    typical = np.empty((len(positions), TYPICAL_VALUES))
    counts = np.empty((len(positions), BINS))
    for at, (feature, values) in enumerate(zip(features, columns, strict=True)):
        column = schema.column(int(positions[at]))
        finite = values[np.isfinite(values)]
        typical[at] = _typical_values(finite, column)
        counts[at] = bin_counts(values, typical[at])
        if column.kind != "category" and feature not in identifiers and len(finite) >= _LEAST_ROWS:
            limits[at] = _limits(finite)
            if column.kind == "datetime" or feature == time_feature or _may_be_times(finite):
                limits[at, [HIGH, FAR_HIGH]] = np.inf  # later rows are to be expected
    counts[(counts > 0) & (counts < MIN_ROWS)] = MIN_ROWS / 2  # says only that there are a few
    return TableProfile(rows, positions, limits, typical, (counts / rows).astype(np.float32))


def _typical_values(values: Array, column: Column) -> Array:
    """Evenly spaced quantiles of sorted values: means of five or more, or levels that so many rows have."""
    levels = (np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES
    is_coded = column.kind == "category" and column.text is None
    if is_coded:
        codes = values.astype(np.intp)
        values = values[np.bincount(codes)[codes] >= MIN_ROWS]
    if len(values) < MIN_ROWS:
        return np.full(TYPICAL_VALUES, np.nan)
    nearest = values[(levels * len(values)).astype(np.intp)]
    sharers = np.searchsorted(values, nearest, "right") - np.searchsorted(values, nearest, "left")
    return np.sort(np.where(sharers >= MIN_ROWS, nearest, summary_quantiles(values, levels)))


def _limits(values: Array) -> tuple[float, float, float, float]:
    """A row of `TableProfile.limits`, for sorted finite values."""
    low, high = summary_limits(values)
    span = high - low
    if not 0 < span < math.inf:
        return _NO_LIMITS
    near = low - _MARGIN * span
    far = low - _FAR_MARGIN * span
    # Amounts in too large a unit crowd towards zero, which is far only on a log scale.
    if low > 0 and values[0] > (far_by_ratio := low * (low / high)):
        near = max(near, low * (low / high) ** _MARGIN)
        far = max(far, far_by_ratio)
    return far, near, high + _MARGIN * span, high + _FAR_MARGIN * span


def _may_be_times(values: Array) -> bool:
    inside = any(first <= values[0] and values[-1] <= last for first, last in _TIME_RANGES)
    return inside and bool((values == np.floor(values)).all())
