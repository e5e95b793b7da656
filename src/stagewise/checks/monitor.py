"""Warning of new rows that are unlike the training rows."""

import sys
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from stagewise.checks.glance import GLANCE, looks_unusual
from stagewise.checks.profile import BLANK_TEXT, FAR_HIGH, FAR_LOW, HIGH, LOW, TableProfile, watched_features
from stagewise.checks.warning import DataWarning
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record
from stagewise.tables.schema import Schema

_GLANCED_ROWS = 128  # they miss a fault in a twentieth of the rows once in 700 calls
# The shares of a call's rows that raise an alarm.
_NOVEL_SHARE = 0.05  # far outside the range, or missing where the fit had no gaps
_OUTSIDE_SHARE = 0.5
_EXCESS_MISSING = 0.25  # beyond the share in the fit
_SURPRISE = 14  # minus the log of the chance of so many missing rows: about one in a million
_LEAST_CHANCE = 0.02  # of an unseen level or a gap, whatever the fit saw; so that it takes four rows
_LEAST_OUTSIDE = 4  # rows
_COUNTED_ROWS = 4096  # at a time, to stay in the cache
_MOST_NAMED = 10  # columns in one message
_PACKAGE = str(Path(__file__).parents[1])


@record("monitor", "profile features names kinds")
@dataclass(frozen=True, eq=False)
class Monitor(Cached):
    """Compares encoded rows with a `profile`. The other fields have an entry for each of its columns."""

    profile: TableProfile
    features: Array
    names: tuple[str, ...]
    kinds: tuple[str, ...]
    """Those of `Column`, or "text"."""

    @classmethod
    def of(cls, profile: TableProfile, schema: Schema) -> "Monitor":
        columns = [schema.column(position) for position in profile.positions.tolist()]
        names = tuple(column.name for column in columns)
        kinds = tuple(column.kind if column.text is None else "text" for column in columns)
        return cls(profile, watched_features(schema, profile.positions), names, kinds)

    def check_schema(self, schema: Schema) -> None:
        """Raise a ValueError unless it describes columns of this schema. A damaged file's may not."""
        expect_within(self.profile.positions, "a summarized column", 0, schema.width)
        right = Monitor.of(self.profile, schema)
        if self.kinds != right.kinds or self.names != right.names:
            raise ValueError("the summaries of the training rows do not match the columns")
        expect(self.features, "the summarized features", np.int64, len(self.kinds))
        expect_within(self.features, "a summarized feature", 0, len(schema.sources))

    @cached_property
    def _blanks(self) -> Array:
        return np.where([kind == "text" for kind in self.kinds], BLANK_TEXT, np.nan)

    @cached_property
    def _never_missing(self) -> Array:
        """A mask of the columns for which one gap is news. A category's could be just a new level."""
        return (self.profile.missing == 0) & np.array([kind != "category" for kind in self.kinds], bool)

    @cached_property
    def _missing_chance(self) -> Array:
        return np.clip(self.profile.missing, _LEAST_CHANCE, 1 - _LEAST_CHANCE)

    @cached_property
    def glance(self) -> Array:
        """Looser tests than those of `message`, so that a sample of the rows will do."""
        table = np.empty(len(self.features), GLANCE)
        table["feature"] = self.features
        table["blank"] = self._blanks
        table["far_low"], table["low"], table["high"], table["far_high"] = self.profile.limits.T
        table["missing_share"] = np.where(self._never_missing, 0, self.profile.missing + _EXCESS_MISSING / 2)
        needed = np.minimum(_SURPRISE / -np.log(self._missing_chance), _GLANCED_ROWS / 4)
        table["missing_rows"] = np.where(self._never_missing, 1, needed)
        return table

    def values(self, X: Array, at: int) -> Array:
        """The values in X of the profile's column number `at`, with NaN for the missing."""
        values = X[:, self.features[at]].astype(np.float64)
        values[values == self._blanks[at]] = np.nan
        return values

    def check(self, X: Array) -> None:
        """Raise one `DataWarning` if some columns of a dense matrix are unlike those of the fit."""
        sample = X
        if len(X) > _GLANCED_ROWS:
            sample = X[_spread_rows(len(X))]
        if sample.dtype != np.float64 or not sample.flags.carray:  # so that one compiled kernel serves all
            sample = np.array(sample, np.float64, order="C")
        if looks_unusual(self.glance, sample):
            if message := self.message(self.count(X), len(X)):
                warnings.warn(message, DataWarning, stacklevel=_level_of_caller())

    def count(self, X: Array) -> Array:
        """For each column, the rows that are missing, outside its range and far outside. Batches add up."""
        counts = np.zeros((len(self.features), 3), np.int64)
        limits = self.profile.limits
        for start in range(0, len(X), _COUNTED_ROWS):
            values = X[start : start + _COUNTED_ROWS, self.features]
            missing = np.isnan(values) | (values == self._blanks)
            outside = (values < limits[:, LOW]) | (values > limits[:, HIGH])
            far = (values < limits[:, FAR_LOW]) | (values > limits[:, FAR_HIGH])
            counts += np.column_stack([mask.sum(axis=0) for mask in (missing, outside, far)])
        return counts

    def message(self, counts: Array, rows: int) -> str:
        """What to say of so many rows with these counts; nothing if they are like the training rows."""
        if not counts.any():
            return ""
        missing, outside, far = counts.T / rows
        is_missing = self._is_newly_missing(missing, rows)
        is_outside = (far >= _NOVEL_SHARE) | ((outside >= _OUTSIDE_SHARE) & (counts[:, 1] >= _LEAST_OUTSIDE))
        clauses = []
        for at in np.flatnonzero(is_missing | is_outside).tolist():
            faults = []
            if is_missing[at]:
                state = "has unseen levels or is missing" if self.kinds[at] == "category" else "is missing"
                before = self.profile.missing[at]
                faults.append(f"{state} in {missing[at]:.0%} of rows ({before:.0%} in the fit)")
            if is_outside[at]:
                faults.append(f"is far outside its training range in {outside[at]:.0%} of rows")
            clauses.append(f"column {self.names[at]!r} {' and '.join(faults)}")
        if len(clauses) > _MOST_NAMED:
            clauses[_MOST_NAMED:] = [f"and so for {len(clauses) - _MOST_NAMED:,} more column(s)"]
        return f"Predictions may be unreliable: {'; '.join(clauses)}." if clauses else ""

    def _is_newly_missing(self, shares: Array, rows: int) -> Array:
        chance = self._missing_chance
        inner = shares.clip(1e-9, 1 - 1e-9)
        divergence = inner * np.log(inner / chance) + (1 - inner) * np.log((1 - inner) / (1 - chance))
        surprise = rows * divergence  # Chernoff's bound
        more_often = (shares >= self.profile.missing + _EXCESS_MISSING) & (surprise >= _SURPRISE)
        return more_often | (self._never_missing & (shares >= _NOVEL_SHARE))


@lru_cache(maxsize=16)
def _spread_rows(rows: int) -> Array:
    """Multiples of the golden ratio spread evenly, and fall in step with no period of the rows."""
    return np.sort(np.arange(_GLANCED_ROWS) * (5**0.5 - 1) / 2 % 1 * rows).astype(np.intp)


def _level_of_caller() -> int:
    """The `stacklevel` of the first frame outside this package, for the function that calls this one."""
    level = 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    return level
