"""The columns that a model was fitted to."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.records import Cached
from stagewise.runtime.sparse import is_sparse
from stagewise.storage.registry import record
from stagewise.tables.cleaning import Cleaning
from stagewise.tables.columns import Column
from stagewise.tables.containers import (
    Container,
    as_vector,
    check_two_dimensions,
    open_container,
    row_count,
    take_rows,
)
from stagewise.tables.drafts import as_draft, draft_column, merge, with_levels
from stagewise.tables.encoder import Encoder, listing, naming, refuse_repeats

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Column", "Schema", "as_vector", "listing", "row_count", "take_rows", "union"]

MOST_COLUMNS = 2**26  # bounds the memory that a damaged file can ask for


@record("schema", "width names special cleaning")
@dataclass(frozen=True)
class Schema(Cached):
    """A table's columns, and how they become features."""

    width: int
    names: tuple[str, ...] | None
    """The column names, if the table has any."""
    special: dict[int, Column]
    """By position, each column that is not a number."""
    cleaning: Cleaning | None = None
    """How text was read, if the table came from a file."""

    def __post_init__(self) -> None:
        if type(self.width) is not int or not 0 < self.width <= MOST_COLUMNS:
            raise ValueError(f"a table needs between 1 and {MOST_COLUMNS:,} columns")
        if self.names is not None and (len(self.names) != self.width or {*map(type, self.names)} != {str}):
            raise ValueError("the column names do not match the columns")
        if not isinstance(self.cleaning, Cleaning | None):
            raise ValueError("the cleaning has the wrong type")
        spelled = self.cleaning.spellings if self.cleaning else ()
        inside = all(type(at) is int and 0 <= at < self.width for at in (*self.special, *spelled))
        if not (inside and all(isinstance(column, Column) for column in self.special.values())):
            raise ValueError("a column lies outside the table")

    @classmethod
    def infer(cls, X: Any, categorical_features: Any = None) -> "Schema":
        """Describe X. `categorical_features` (names, positions or a mask) makes more columns categories."""
        return cls.draft(X, categorical_features).finished()

    @classmethod
    def draft(cls, X: Any, categorical_features: Any = None, not_dates: Collection[int] = ()) -> "Schema":
        """Describe some rows of a table, for `union` and then `finished`.

        Text at the positions `not_dates` stays text, even if these rows hold only dates.
        """
        table = None if is_sparse(X) else open_container(X)
        shape = X.shape if table is None else (table.rows, table.width)
        _check_shape(shape)
        bare = cls(int(shape[1]), None if table is None else _names_of(table), {})
        declared = bare.declared(categorical_features)
        if table is None:
            if declared:
                raise ValueError("A sparse matrix cannot have categorical_features. Pass a dense table.")
            return bare
        special: dict[int, Column] = {}
        for position, dtype in enumerate(table.dtypes()):
            categorical = position in declared
            if dtype is not None and dtype.kind != "b" and not categorical:
                continue
            name = bare.column(position).name
            with naming(name):
                values = table.column(position, categorical)
                column = draft_column(name, values, categorical, find_dates=position not in not_dates)
            if column.kind != "number":
                special[position] = column
        return replace(bare, special=special)

    def widen(self, other: "Schema") -> "Schema":
        """Return the draft of the whole table, given those of two parts of its rows."""
        if (self.width, self.names) != (other.width, other.names):
            raise ValueError("The parts of the table do not have the same columns in the same order.")
        special: dict[int, Column] = {}
        for position in sorted({*self.special, *other.special}):
            column = merge(as_draft(self.column(position)), as_draft(other.column(position)))
            if column.kind != "number":
                special[position] = column
        return replace(self, special=special)

    @property
    def partly_dates(self) -> list[int]:
        """The columns that were dates in some parts only. Draft again with them as `not_dates`."""
        return [position for position, column in self.special.items() if as_draft(column).partly_dates]

    def finished(self, ranked: Collection[int] = ()) -> "Schema":
        """Return a draft as a model keeps it. Ordered categories at the positions `ranked` become ranks."""
        special = {at: as_draft(column).finished(at in ranked) for at, column in self.special.items()}
        return replace(self, special=special)

    def with_cleaning(self, cleaning: Cleaning) -> "Schema":
        """Return the schema of a table that was read from a file by these rules."""
        special = {
            position: replace(column, matching="loose") if column.recognised.has_text_levels else column
            for position, column in self.special.items()
        }
        return replace(self, special=special, cleaning=cleaning)

    def column(self, position: int) -> Column:
        """Return one of the user's columns. Those of an array are called x0, x1 and so on."""
        if position in self.special:
            return self.special[position]
        return Column(f"x{position}" if self.names is None else self.names[position], "number")

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(map(self.column, range(self.width)))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.feature_names)

    @cached_property
    def sources(self) -> Array:
        """For each feature, the position of the column that it comes from."""
        counts = np.ones(self.width, np.int64)
        for position, column in self.special.items():
            counts[position] = len(column.feature_names)
        return np.repeat(np.arange(self.width), counts)

    @cached_property
    def level_counts(self) -> Array:
        """For each feature, its number of levels, at least 1; or 0 if models treat it as a quantity."""
        counts = np.zeros(len(self.sources), np.int64)
        for position, column in self.special.items():
            if column.kind == "category" and not column.ranked:
                counts[self.first_features[position]] = max(len(column.levels), 1)
        return counts

    @cached_property
    def first_features(self) -> Array:
        """For each column, its first feature. Those of a date's calendar, or of a text's words, follow it."""
        return np.searchsorted(self.sources, np.arange(self.width))

    @cached_property
    def marked_features(self) -> list[int]:
        """The features in which the cleaning's `numeric_marks` stand for missing values."""
        if self.cleaning is None or not self.cleaning.numeric_marks:
            return []
        return [int(self.first_features[at]) for at in self.cleaning.spellings if at not in self.special]

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each column's position by its name."""
        return {name: position for position, name in enumerate(self.names or ())}

    def position(self, key: object) -> int:
        """Return the position of the column with this name, or at this position."""
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -self.width <= key < self.width:
                raise ValueError(f"There is no column at position {key}: X has {self.width} columns.")
            return int(key) % self.width
        if self.names is None:
            raise ValueError(f"There is no column {key!r}: X has no column names. Give its position.")
        if str(key) not in self.positions:
            raise ValueError(f"There is no column {key!r}. The columns are {listing(self.names)}.")
        return self.positions[str(key)]

    def encode(self, X: Any, unseen: str = "missing", estimator: str = "the model") -> Any:
        """Return X as a contiguous float32 or float64 array, or as CSR if it is sparse. It may be X itself.

        X is a table, a list of records, or one record: a dict or a pandas Series.
        """
        if unseen not in ("missing", "error"):
            raise ValueError(f"unseen must be 'missing' or 'error', not {unseen!r}.")
        matrix = self._encoder.encode(X, unseen == "error", estimator)
        if self.cleaning is not None and self.marked_features and not is_sparse(matrix):
            return self.cleaning.blank_marks(matrix, self.marked_features)
        return matrix

    def cells(self, X: Any, position: int) -> "pa.Array":
        """Return the cells that a table has for one of these columns."""
        return self._encoder.cells(X, position)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self)

    def declared(self, features: Any) -> set[int]:
        """Return the positions that `categorical_features` names."""
        if features is None or (isinstance(features, str) and features == "from_dtype"):
            return set()
        keys = [features] if isinstance(features, str | int) else list(features)
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            if len(keys) != self.width:
                raise ValueError(f"The categorical_features mask has {len(keys)} entries, not {self.width}.")
            return set(np.flatnonzero(keys).tolist())
        try:
            return set(map(self.position, keys))
        except ValueError as error:
            raise ValueError(f"categorical_features: {error}") from None


def union(drafts: Iterable[Schema]) -> Schema | None:
    """`widen` for any number of parts, with each category's levels sorted only once."""
    whole = None
    levels: dict[int, set[Any]] = defaultdict(set)
    for draft in drafts:
        for position, column in draft.special.items():
            levels[position].update(column.levels)
        # One level shows a column's type. The last is blank only if all are.
        brief = {position: replace(one, levels=one.levels[-1:]) for position, one in draft.special.items()}
        outline = replace(draft, special=brief)
        whole = outline if whole is None else whole.widen(outline)
    if whole is None:
        return None
    special = dict(whole.special)
    for position, column in whole.special.items():
        if column.levels:
            special[position] = with_levels(as_draft(column), levels[position])
    return replace(whole, special=special)


def _check_shape(shape: tuple[int, ...]) -> None:
    check_two_dimensions(shape)
    for count, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if count == 0:
            raise ValueError(f"Found array with 0 {what} (shape={shape}) while a minimum of 1 is required.")


def _names_of(table: Container) -> tuple[str, ...] | None:
    """Return the column names. pandas' default 0, 1, 2 and so on count as none."""
    if table.names is None or table.names == list(map(str, range(table.width))):
        return None
    refuse_repeats(table.names)
    return tuple(table.names)
