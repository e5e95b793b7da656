"""What one of the user's columns is, and the features that it becomes."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record

KINDS = ("number", "boolean", "category", "datetime", "duration")
CALENDAR_PARTS = ("month", "day", "weekday", "day_of_year", "hour")
_DAY = 86_400


@record("column", "name kind levels ignored numeric")
@dataclass(frozen=True)
class Column(Cached):
    """A column of one of the `KINDS`. A category's levels are sorted, and all text, integers or floats."""

    name: str
    kind: str
    levels: tuple[Any, ...] = ()
    ignored: tuple[Any, ...] = ()
    """Levels of the fit that count as missing. They are kept only so that a strict `encode` takes them."""
    numeric: bool = False
    """Whether a category that has lost its levels had numbers for them, which doubles hold exactly."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.kind in KINDS and isinstance(self.levels, tuple)):
            raise ValueError("a column has an unknown kind")
        if self.levels and (
            self.kind != "category" or {*map(type, self.levels)} not in ({str}, {int}, {float})
        ):
            raise ValueError("a column has levels of the wrong type")
        if not isinstance(self.ignored, tuple) or {*map(type, self.ignored)} not in (
            set(),
            {str},
            {int},
            {float},
        ):
            raise ValueError("a column has ignored levels of the wrong type")

    @classmethod
    def infer(cls, name: str, values: Any, categorical: bool) -> "Column":
        """Describe an Arrow array."""
        from stagewise.tables.values import distinct, kind_of

        kind = "category" if categorical else kind_of(values)
        return cls(name, kind, distinct(values) if kind == "category" else ())

    @property
    def feature_names(self) -> tuple[str, ...]:
        parts = CALENDAR_PARTS if self.kind == "datetime" else ()
        return (self.name, *(f"{self.name}.{part}" for part in parts))

    def widen(self, other: "Column") -> "Column":
        """The column that the rows of both would give. Text with no value at all fits any kind."""
        if self.kind == other.kind == "category":
            return self.with_levels({*self.levels, *other.levels})
        for one, another in ((self, other), (other, self)):
            empty = another.kind == "category" and not another.levels
            if empty or one.kind == another.kind or (one.kind, another.kind) == ("number", "boolean"):
                return one
        raise ValueError(f"Column {self.name!r} is a {self.kind} in some rows and a {other.kind} in others.")

    def with_levels(self, levels: set[Any]) -> "Column":
        """A category with levels from several batches, which may differ in type."""
        from stagewise.tables.values import spell

        if len(types := set(map(type, levels))) > 1:
            levels = set(map(spell, levels)) if str in types else set(map(float, levels))
        return Column(self.name, "category", tuple(sorted(levels)))

    def keeping(self, kept: Array, keep_names: bool) -> "Column":
        """A category with the levels in the mask `kept`. With `keep_names`, the others become `ignored`."""
        ignored = {*self.ignored, *compress(self.levels, ~kept)} if keep_names else set()
        return replace(
            self,
            levels=tuple(compress(self.levels, kept)),
            ignored=self.with_levels(ignored).levels,
            numeric=self.takes_numbers,
        )

    @property
    def takes_numbers(self) -> bool:
        """Whether a category's levels are numbers that doubles hold exactly."""
        if not self.levels:
            return self.numeric
        if isinstance(self.levels[0], int):
            return bool(max(-self.levels[0], self.levels[-1]) < 2**53)
        return isinstance(self.levels[0], float)

    @cached_property
    def recognised(self) -> "Column":
        """This category with its ignored levels among the others."""
        return self.with_levels({*self.levels, *self.ignored}) if self.ignored else self

    def encode(self, values: Any, strict: bool) -> Array:
        """An Arrow array as features, one a row. With `strict`, an unseen level is an error."""
        from stagewise.tables.values import to_floats, to_keys

        if self.kind == "datetime":
            return _with_calendar(to_floats(values, self.kind))
        if self.kind != "category":
            return to_floats(values, self.kind)[None]
        codes = self._codes(values)
        if strict and len(
            unseen := to_keys(values.filter(np.isnan(self.recognised._codes(values)))).drop_null()
        ):
            raise ValueError(f"the level {unseen[0].as_py()!r} did not occur in the fit.")
        return codes[None]

    def code(self, key: Any) -> float:
        """The number of one level, or NaN. A number and its text are the same level."""
        from stagewise.tables.values import spell

        if key in self.numbering or key is None or not self.levels:
            return self.numbering.get(key, np.nan)
        if isinstance(self.levels[0], str):
            return self.numbering.get(spell(key), np.nan)
        try:
            return self.numbering.get(int(key) if str(key).isdigit() else float(key), np.nan)
        except ValueError:
            return np.nan

    @cached_property
    def numbering(self) -> dict[Any, int]:
        return dict(zip(self.levels, range(len(self.levels)), strict=True))

    @cached_property
    def _level_array(self) -> Any:
        import pyarrow as pa

        return pa.array(self.levels, pa.large_string() if isinstance(self.levels[0], str) else None)

    def _codes(self, values: Any) -> Array:
        import pyarrow.compute as pc

        from stagewise.tables.values import to_keys

        if hasattr(values, "dictionary") and len(values.dictionary) <= len(values):
            return _spread(self._codes(values.dictionary), values.indices)
        keys = to_keys(values)
        # Arrow hashes all levels in each call, which pays only for a batch of comparable size.
        if 0 < len(self.levels) < 8 * len(keys) and keys.type == self._level_array.type:
            return pc.index_in(keys, self._level_array).to_numpy(zero_copy_only=False)
        coded = keys.dictionary_encode()
        return _spread(np.array([self.code(key) for key in coded.dictionary.to_pylist()]), coded.indices)


def _spread(codes: Array, indices: Any) -> Array:
    positions = indices.cast("int64").fill_null(-1) if indices.null_count else indices
    return np.append(codes, np.nan)[positions.to_numpy()]


def _with_calendar(seconds: Array) -> Array:
    """The instants and their `CALENDAR_PARTS`, in UTC."""
    missing = np.isnan(seconds)
    count = np.floor(np.where(missing, 0, seconds) / _DAY).astype(np.int64)
    hours = (seconds - count * _DAY) / 3600
    # The calendar is slow, and a long column spans few days.
    first, last = (count.min(), count.max()) if len(count) else (0, 0)
    spanned = last - first < len(count)
    days = (np.arange(first, last + 1) if spanned else count).view("M8[D]")
    months = days.astype("M8[M]")
    parts = [
        months.view(np.int64) % 12 + 1,
        (days - months).view(np.int64) + 1,
        (days.view(np.int64) + 3) % 7,  # Monday is 0
        (days - days.astype("M8[Y]")).view(np.int64) + 1,
    ]
    features = np.array([seconds, *(part[count - first] if spanned else part for part in parts), hours])
    features[:, missing] = np.nan
    return features
