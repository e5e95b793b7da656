"""What one of the user's columns is, and the features that it becomes.

A kind of column has an entry in `KINDS`, its `feature_names`, and a branch in `encode`. A branch in
`encode_cell` is optional, and makes single records quick. `drafts.py` decides which kind a column is.
"""

import datetime
import math
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record
from stagewise.tables.calendar import CALENDAR_PARTS, calendar_features, moment_features
from stagewise.tables.matching import MATCHINGS, Level, is_missing, loose_key, unique_positions, value_key
from stagewise.tables.text.encoder import TextEncoder
from stagewise.tables.zones import rules_of

if TYPE_CHECKING:
    import pyarrow as pa

KINDS = ("number", "boolean", "category", "datetime", "duration")
# Arrow hashes all levels in each call, which pays only for a batch of at least an eighth as many cells.
_LEVELS_PER_CELL = 8


@record("column", "name kind levels ignored numeric zone matching ranked text")
@dataclass(frozen=True)
class Column(Cached):
    """A column of one of the `KINDS`."""

    name: str
    kind: str
    levels: tuple[Any, ...] = ()
    """A category's levels: all text, all integers or all floats. They are sorted, unless `ranked`."""
    ignored: tuple[Any, ...] = ()
    """Levels of the fit that count as missing. They are kept only so that a strict `encode` takes them."""
    numeric: bool = False
    """Whether a category that has lost its levels had numbers for them, which doubles hold exactly."""
    zone: str | None = None
    """The time zone of a datetime's calendar parts, or None if the fit's times had no zone."""
    matching: str = "value"
    """How closely a cell must match a level: one of `MATCHINGS`."""
    ranked: bool = False
    """Whether the levels are in a meaningful order, so that models treat a level's number as a quantity."""
    text: TextEncoder | None = None
    """For a category that is also text, how its words become the features after its level."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.kind in KINDS):
            raise ValueError("a column has an unknown kind")
        for levels in (self.levels, self.ignored):
            allowed = ({str}, {int}, {float}, set()) if self.kind == "category" else (set(),)
            if not isinstance(levels, tuple) or set(map(type, levels)) not in allowed:
                raise ValueError("a column has levels of the wrong type")
        if self.matching not in MATCHINGS or not isinstance(self.ranked, bool):
            raise ValueError("a column has an unknown way to read its levels")
        if self.text is not None and not (self.kind == "category" and isinstance(self.text, TextEncoder)):
            raise ValueError("a column has words that it cannot read")
        if self.zone is not None:
            rules_of(self.zone)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column's own name and those of a datetime's calendar parts, or of a text's features."""
        parts: tuple[str, ...] = CALENDAR_PARTS if self.kind == "datetime" else ()
        if self.text is not None:
            parts = self.text.parts
        return (self.name, *(f"{self.name}.{part}" for part in parts))

    @property
    def has_text_levels(self) -> bool:
        return bool(self.levels) and isinstance(self.levels[0], str)

    @property
    def takes_numbers(self) -> bool:
        """Whether a category's levels are numbers that doubles hold exactly."""
        if not self.levels:
            return self.numeric
        if isinstance(self.levels[0], int):
            return bool(max(map(abs, self.levels)) < 2**53)
        return isinstance(self.levels[0], float)

    def keeping(self, kept: Array, keep_names: bool) -> "Column":
        """A category with the levels in the mask `kept`. With `keep_names`, the others become `ignored`."""
        ignored = {*self.ignored, *compress(self.levels, ~kept)} if keep_names else set()
        levels = tuple(compress(self.levels, kept))
        return replace(self, levels=levels, ignored=tuple(sorted(ignored)), numeric=self.takes_numbers)

    @cached_property
    def recognised(self) -> "Column":
        """This category with its ignored levels after the others."""
        return replace(self, levels=self.levels + self.ignored, ignored=()) if self.ignored else self

    def encode(self, values: "pa.Array", strict: bool) -> Array:
        """Return an array with a row for each feature. With `strict`, an unseen level is an error."""
        from stagewise.tables.instants import to_instants
        from stagewise.tables.values import to_floats, to_keys

        if self.kind == "datetime":
            return calendar_features(to_instants(values, self.zone), self.zone)
        if self.kind != "category":
            return to_floats(values, self.kind)[None]
        codes = self.recognised._codes(values)
        if strict and len(unseen := to_keys(values.filter(np.isnan(codes))).drop_null()):
            raise ValueError(f"the level {unseen[0].as_py()!r} did not occur in the fit.")
        if self.ignored:
            codes = np.where(codes < len(self.levels), codes, np.nan)
        return codes[None] if self.text is None else np.vstack([codes, self.text.encode(values)])

    def encode_cell(self, cell: object, strict: bool) -> tuple[float, ...] | None:
        """Return the features of one Python value, or None to leave an unusual or bad one to `encode`."""
        if self.text is not None:
            return None
        if self.kind == "category" and (type(cell) is str or type(cell) is int):
            code = self.recognised.code(cell)
            if strict and math.isnan(code):
                return None
            return (code if code < len(self.levels) else math.nan,)
        if is_missing(cell):
            return (math.nan,) * len(self.feature_names)
        if self.kind == "datetime":
            return self._encode_moment(cell)
        if self.kind == "duration" and type(cell) is datetime.timedelta:
            return (cell // datetime.timedelta(seconds=1) + cell.microseconds / 1e6,)
        return None

    def _encode_moment(self, cell: object) -> tuple[float, ...] | None:
        try:
            if isinstance(cell, str):
                cell = datetime.datetime.fromisoformat(cell)
            elif type(cell) is datetime.date:
                cell = datetime.datetime(cell.year, cell.month, cell.day)
            if not isinstance(cell, datetime.datetime) or (cell.tzinfo is not None and self.zone is None):
                return None
            return moment_features(cell, self.zone)
        except (ValueError, OverflowError, NotImplementedError):  # not ISO, or outside Python's years
            return None

    def code(self, key: Level | None) -> float:
        """Return the number of the level that a cell means under `matching`, or NaN."""
        if key in self.numbering:
            return self.numbering[key]
        if key is None or not self.levels:
            return math.nan
        if isinstance(key, str) and self.has_text_levels:
            return self.loose_code(key) if self.matching == "loose" else math.nan
        code = self._code_across_types(key)
        if code is None and self.matching != "exact":
            code = self._by_value.get(value_key(key))
        return math.nan if code is None else code

    def loose_code(self, text: str) -> float:
        """Return the number of the only level that differs from `text` in spaces, case or number format."""
        tidied = unicodedata.normalize("NFC", text).strip()
        if tidied in self.numbering:
            return self.numbering[tidied]
        return self._by_loose_text.get(loose_key(text), math.nan)

    def _code_across_types(self, key: Level) -> int | None:
        """A number and its plain text are the same level."""
        from stagewise.tables.values import spell

        if self.has_text_levels:
            return self.numbering.get(spell(key))
        try:
            return self.numbering.get(int(key) if str(key).isdigit() else float(key))
        except ValueError:
            return None

    @cached_property
    def numbering(self) -> dict[Any, int]:
        """Each level's number."""
        return {level: number for number, level in enumerate(self.levels)}

    @cached_property
    def _by_value(self) -> dict[Hashable, int]:
        return unique_positions(self.levels, value_key)

    @cached_property
    def _by_loose_text(self) -> dict[Hashable, int]:
        return unique_positions(self.levels, loose_key)

    @cached_property
    def _level_array(self) -> "pa.Array":
        import pyarrow as pa

        return pa.array(self.levels, pa.large_string() if self.has_text_levels else None)

    def _codes(self, values: "pa.Array") -> Array:
        """Return `code` for each cell."""
        import pyarrow.compute as pc

        from stagewise.tables.values import to_keys

        if hasattr(values, "dictionary") and len(values.dictionary) <= len(values):
            return _gather(self._codes(values.dictionary), values.indices)
        keys = to_keys(values)
        if not 0 < len(self.levels) < _LEVELS_PER_CELL * len(keys) or keys.type != self._level_array.type:
            return self._codes_one_by_one(keys)
        positions = pc.index_in(keys, self._level_array)
        codes = positions.to_numpy(zero_copy_only=False)
        may_match_inexactly = self.matching == "loose" or isinstance(self.levels[0], float)
        if may_match_inexactly and positions.null_count > keys.null_count:
            unmatched = np.isnan(codes)
            codes[unmatched] = self._codes_one_by_one(keys.filter(unmatched))
        return codes

    def _codes_one_by_one(self, keys: "pa.Array") -> Array:
        coded = keys.dictionary_encode()
        return _gather(np.array([self.code(key) for key in coded.dictionary.to_pylist()]), coded.indices)


def _gather(codes: Array, indices: "pa.Array") -> Array:
    """Return the code at each index, and NaN where the index is null."""
    positions = indices.cast("int64").fill_null(-1) if indices.null_count else indices
    return np.append(codes, np.nan)[positions.to_numpy()]
