"""The columns that a model was fitted to, and how any table with those columns becomes an array."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.records import Cached
from stagewise.storage.registry import record
from stagewise.tables.columns import Column
from stagewise.tables.containers import (
    Container,
    as_slice,
    as_vector,
    check_two_dimensions,
    float_type,
    is_sparse,
    open_container,
    row_count,
    take_rows,
)

__all__ = ["Column", "Schema", "as_vector", "listing", "row_count", "take_rows", "union"]

MOST_COLUMNS = 2**26
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FEW_ROWS = 16  # up to here, a loop over cells beats a library call for each column
_FEW_LEVELS = 20_000  # pandas converts all of a category's levels to give one cell
_BLOCK_CELLS = 2**21  # of a mixed table, this many numbers are copied at a time


@record("schema", "width names special")
@dataclass(frozen=True)
class Schema(Cached):
    """A table's width, its column names if it has any, and by position each column that is not a number."""

    width: int
    names: tuple[str, ...] | None
    special: dict[int, Column]

    def __post_init__(self) -> None:
        if type(self.width) is not int or not 0 < self.width <= MOST_COLUMNS:
            raise ValueError(f"a table needs between 1 and {MOST_COLUMNS:,} columns")
        if self.names is not None and (len(self.names) != self.width or {*map(type, self.names)} != {str}):
            raise ValueError("the column names do not match the columns")
        for position, column in self.special.items():
            if not (type(position) is int and 0 <= position < self.width and isinstance(column, Column)):
                raise ValueError("a column lies outside the table")

    @classmethod
    def infer(cls, X: Any, categorical_features: Any = None) -> "Schema":
        """Describe X. `categorical_features` (names, positions or a mask) makes more columns categories."""
        table = None if is_sparse(X) else open_container(X)
        shape = X.shape if table is None else (table.rows, table.width)
        check_two_dimensions(shape)
        for count, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
            if count == 0:
                raise ValueError(
                    f"Found array with 0 {what} (shape={shape}) while a minimum of 1 is required."
                )
        bare = cls(int(shape[1]), None if table is None else _names_of(table), {})
        declared = bare._declared(categorical_features)
        if table is None:
            if declared:
                raise ValueError("A sparse matrix cannot have categorical_features. Pass a dense table.")
            return bare
        special = {}
        for position, dtype in enumerate(table.dtypes()):
            if dtype is None or dtype.kind == "b" or position in declared:
                with _naming(name := bare._name(position)):
                    read = table.levels_column if position in declared else table.column
                    column = Column.infer(name, read(position), position in declared)
                if column.kind != "number":
                    special[position] = column
        return cls(bare.width, bare.names, special)

    def widen(self, other: "Schema") -> "Schema":
        """The schema of the whole table, given those of two batches of its rows."""
        if (self.width, self.names) != (other.width, other.names):
            raise ValueError("The parts of the table do not have the same columns in the same order.")
        merged = {
            at: self._column(at).widen(other._column(at)) for at in sorted({*self.special, *other.special})
        }
        return Schema(self.width, self.names, {at: one for at, one in merged.items() if one.kind != "number"})

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The user's columns. Those of an array are called x0, x1 and so on."""
        return tuple(map(self._column, range(self.width)))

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
        """For each feature, its number of levels, or 0 if it is not a category. A category has at least 1."""
        counts = np.zeros(len(self.sources), np.int64)
        for position, column in self.special.items():
            counts[self.first_features[position]] = max(len(column.levels), column.kind == "category")
        return counts

    @cached_property
    def first_features(self) -> Array:
        """For each column, its first feature. Only a datetime has more: its calendar parts follow."""
        return np.searchsorted(self.sources, np.arange(self.width))

    def position(self, key: Any) -> int:
        """The position of the column with this name, or at this position."""
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -self.width <= key < self.width:
                raise ValueError(f"There is no column at position {key}: X has {self.width} columns.")
            return int(key) % self.width
        if self.names is None:
            raise ValueError(f"There is no column {key!r}: X has no column names. Give its position.")
        if str(key) not in self._positions:
            raise ValueError(f"There is no column {key!r}. The columns are {listing(self.names)}.")
        return self._positions[str(key)]

    def encode(self, X: Any, unseen: str = "missing", estimator: str = "the model") -> Any:
        """X as a contiguous float32 or float64 array, or as CSR if it is sparse. It may be X itself."""
        if unseen not in ("missing", "error"):
            raise ValueError(f"unseen must be 'missing' or 'error', not {unseen!r}.")
        if type(X) is np.ndarray and X.shape[1:] == (self.width,) and not self._coded and X.dtype in _FLOATS:
            return _contiguous(X)
        if is_sparse(X):
            return self._encode_sparse(X, estimator)
        table = open_container(X)
        order = self._align(table, estimator)
        if table.rows <= _FEW_ROWS and self._most_levels <= _FEW_LEVELS:
            if (out := self._encode_cells(table, order, unseen == "error")) is not None:
                return out
        return self._encode_columns(table, order, unseen == "error")

    def _name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def _column(self, position: int) -> Column:
        return self.special.get(position) or Column(self._name(position), "number")

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    @cached_property
    def _coded(self) -> dict[int, Column]:
        """The columns whose features are not their own values."""
        return {position: column for position, column in self.special.items() if column.kind != "boolean"}

    @cached_property
    def _most_levels(self) -> int:
        return max((len(column.levels) for column in self.special.values()), default=0)

    @cached_property
    def _uncoded(self) -> Array:
        return np.delete(np.arange(self.width), list(self._coded))

    def _declared(self, features: Any) -> set[int]:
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

    def _check_width(self, width: int, estimator: str) -> None:
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but {estimator} is expecting {self.width} features as input."
            )

    def _align(self, table: Container, estimator: str) -> Array | None:
        """Where each of our columns is in the table, or None if the table has just those, in order."""
        if table.names is None:
            self._check_width(table.width, estimator)
            return None
        if tuple(table.names) == self.names:
            return None
        wanted = self.names or tuple(map(str, range(self.width)))  # pandas numbers unnamed columns
        found = {name: position for position, name in enumerate(table.names)}
        if absent := [name for name in wanted if name not in found]:
            if self.names is not None:
                raise ValueError(
                    f"X lacks {listing(absent)}, seen in the fit. It has {listing(table.names)}."
                )
            self._check_width(table.width, estimator)
            return None
        if len(found) < table.width:
            _refuse_repeats([name for name in table.names if self.names is None or name in self._positions])
        return None if tuple(table.names) == wanted else np.array([found[name] for name in wanted])

    def _encode_sparse(self, X: Any, estimator: str) -> Any:
        check_two_dimensions(X.shape)
        self._check_width(X.shape[1], estimator)
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        if self._coded:
            raise ValueError("X is sparse, but the fit had categories or dates. Pass a dense table.")
        matrix = X.tocsr().astype(float_type(X.dtype), copy=False)
        if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < self.width:
            raise ValueError("The sparse matrix has column indices outside its shape.")
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def _encode_cells(self, table: Container, order: Array | None, strict: bool) -> Array | None:
        """A shortcut for few rows. It leaves whatever is unusual to `_encode_columns` by returning None."""
        cells = table.cells(exact=bool(self._coded))
        cells = cells if order is None else cells[:, order]
        if cells.dtype.kind not in "biufO":
            return None
        try:
            if not self._coded:
                return _contiguous(cells.astype(float_type(cells.dtype), copy=False))
            out = np.empty((table.rows, len(self.sources)))
            out[:, self.first_features[self._uncoded]] = cells[:, self._uncoded]
        except (TypeError, ValueError):
            return None
        for position, column in self._coded.items():
            keys = cells[:, position].tolist()
            if column.kind == "category" and not strict and {*map(type, keys)} <= {str, int, type(None)}:
                codes = [
                    column.numbering[key] if key in column.numbering else column.code(key) for key in keys
                ]
                out[:, self.first_features[position]] = codes
            else:
                self._fill(out, table, position, position if order is None else order[position], strict)
        return out

    def _encode_columns(self, table: Container, order: Array | None, strict: bool) -> Array:
        found = np.arange(self.width) if order is None else order
        all_dtypes = table.dtypes()
        dtypes = all_dtypes if order is None else [all_dtypes[at] for at in order.tolist()]
        plain = np.array([at for at in self._uncoded.tolist() if dtypes[at] is not None], np.intp)
        narrow = (
            len(plain) == len(self._uncoded)
            and all(
                dtype and float_type(dtype) is np.float32 for dtype in {dtypes[at] for at in plain.tolist()}
            )
            and all(
                column.kind == "category" and len(column.levels) < 2**24 for column in self._coded.values()
            )
        )
        dtype = np.float32 if narrow else np.float64
        if len(plain) == self.width:
            return _contiguous(table.numbers(order, dtype))
        out = np.empty((table.rows, len(self.sources)), dtype, order="F")
        step = max(1, _BLOCK_CELLS // max(1, table.rows))
        for start in range(0, len(plain), step):
            block = plain[start : start + step]
            out[:, as_slice(self.first_features[block])] = table.numbers(found[block], dtype)
        for position in np.delete(np.arange(self.width), plain).tolist():
            self._fill(out, table, position, found[position], strict)
        return out

    def _fill(self, out: Array, table: Container, position: int, found: int, strict: bool) -> None:
        column, first = self._column(position), self.first_features[position]
        with _naming(column.name):
            read = table.levels_column if column.kind == "category" else table.column
            features = column.encode(read(int(found)), strict)
        out[:, first : first + len(features)] = features.T


def union(schemas: Iterable[Schema]) -> Schema | None:
    """`widen` for any number of batches, with each category's levels sorted only once."""
    whole = None
    levels: dict[int, set[Any]] = defaultdict(set)
    for schema in schemas:
        for position, column in schema.special.items():
            levels[position].update(column.levels)
        kinds = {position: replace(one, levels=one.levels[:1]) for position, one in schema.special.items()}
        whole = (
            replace(schema, special=kinds) if whole is None else whole.widen(replace(schema, special=kinds))
        )
    if whole is None:
        return None
    filled = {at: one.with_levels(levels[at]) for at, one in whole.special.items() if one.levels}
    return replace(whole, special=whole.special | filled)


def listing(names: Any, most: int = 12) -> str:
    """The first few names, quoted, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def _contiguous(array: Array) -> Array:
    flags = array.flags
    return array if flags.forc and flags.aligned else array.copy(order="K")


def _names_of(table: Container) -> tuple[str, ...] | None:
    if table.names is None or table.names == list(map(str, range(table.width))):
        return None
    _refuse_repeats(table.names)
    return tuple(table.names)


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Columns are matched by name, but X has more than one called {listing(repeated)}.")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Put the column's name in front of an error's message."""
    try:
        yield
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"Column {name!r}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Column {name!r}: {error}") from None
