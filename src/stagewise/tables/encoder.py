"""How any table with a schema's columns becomes an array of features."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from narwhals.dependencies import is_pandas_series

from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.text import fold
from stagewise.tables.cleaning import Cleaning
from stagewise.tables.columns import Column
from stagewise.tables.containers import Container, as_slice, check_two_dimensions, float_type, open_container
from stagewise.tables.matching import unique_positions
from stagewise.tables.records import as_mapping, is_record_list, labels_of, select_cells

if TYPE_CHECKING:
    import pyarrow as pa

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FEW_ROWS = 16  # up to here, a loop over cells beats a library call for each column
_FEW_LEVELS = 20_000  # pandas converts all of a category's levels to give one cell
_BLOCK_CELLS = 2**21  # of a mixed table, this many numbers are copied at a time
_FLOAT32_INTEGERS = 2**24  # float32 holds whole numbers exactly up to here


class ColumnLayout(Protocol):
    """What encoding reads of a `Schema`, which documents each part."""

    @property
    def width(self) -> int: ...

    @property
    def names(self) -> tuple[str, ...] | None: ...

    @property
    def special(self) -> dict[int, Column]: ...

    @property
    def cleaning(self) -> Cleaning | None: ...

    @property
    def sources(self) -> Array: ...

    @property
    def first_features(self) -> Array: ...

    @property
    def positions(self) -> dict[str, int]: ...

    def column(self, position: int) -> Column: ...


class Encoder:
    """Encodes tables for one schema. What does not depend on the table is worked out once, here."""

    def __init__(self, schema: ColumnLayout) -> None:
        self._schema = schema
        # Coded columns are those whose features are not their own values. The others are plain.
        self._coded = {at: column for at, column in schema.special.items() if column.kind != "boolean"}
        self._plain = np.delete(np.arange(schema.width), list(self._coded))
        self._plain_features = schema.first_features[self._plain]
        self._coded_features = np.array(
            [
                schema.first_features[position] + part
                for position, column in self._coded.items()
                for part in range(len(column.feature_names))
            ],
            np.intp,
        )
        self._times = [at for at, column in self._coded.items() if column.kind in ("datetime", "duration")]
        self._most_levels = max((len(column.levels) for column in self._coded.values()), default=0)

    def encode(self, X: Any, strict: bool, estimator: str) -> Any:
        """Return the features. With `strict`, an unseen level is an error. Errors name the `estimator`."""
        if type(X) is np.ndarray and X.shape[1:] == (self._schema.width,):
            if not self._coded and X.dtype in _FLOATS:
                return _contiguous(X)
        if is_sparse(X):
            return self._encode_sparse(X, estimator)
        table = self._open(X)
        order = self._align(table, estimator)
        cheap_cells = self._most_levels <= _FEW_LEVELS or isinstance(table.data, np.ndarray)
        if table.rows <= _FEW_ROWS and cheap_cells:
            if (out := self._encode_cells(table, order, strict)) is not None:
                return out
        return self._encode_columns(table, order, strict)

    def cells(self, X: Any, position: int) -> "pa.Array":
        """Return the cells that a dense table has for our column at `position`."""
        table = self._open(X)
        order = self._align(table, "the model")
        return self._read(table, position, position if order is None else order[position])

    def _open(self, X: Any) -> Container:
        if isinstance(X, Mapping) or (is_pandas_series(X) and self._is_one_row(X)):
            return self._open_records([X])
        return self._open_records(X) if is_record_list(X) else open_container(X)

    def _is_one_row(self, series: Any) -> bool:
        """A Series is a row if it is labelled by the columns. Otherwise it may as well be a column."""
        names = self._schema.names
        return names is not None and not self._schema.positions.keys().isdisjoint(map(str, series.index))

    def _open_records(self, rows: Sequence[Any]) -> Container:
        """Line up dicts or Series by name, without their extra cells."""
        names = self._schema.names
        records = list(map(as_mapping, rows))
        if names is not None and all(map(records[0].__contains__, names)):
            return Container(select_cells(records, names))
        labels = labels_of(records[0])
        if not isinstance(rows[0], Mapping) and set(labels) == set(_numbered(len(labels))):
            return Container(select_cells(records, _numbered(len(labels))))  # pandas' default labels
        if names is None and isinstance(rows[0], Mapping) and set(labels) != set(_numbered(len(labels))):
            raise ValueError("The fit had no column names, so a dict cannot be matched. Pass a list of rows.")
        return Container(select_cells(records, labels), labels)

    def _check_width(self, width: int, estimator: str) -> None:
        expected = self._schema.width
        if width != expected:
            raise ValueError(
                f"X has {width} features, but {estimator} is expecting {expected} features as input."
            )

    def _align(self, table: Container, estimator: str) -> Array | None:
        """Return where each of our columns is in the table, or None if it has just those, in order."""
        names = self._schema.names
        if table.names is None:
            self._check_width(table.width, estimator)
            return None
        wanted = names or _numbered(self._schema.width)
        if tuple(table.names) == wanted:
            return None
        found = self._find(wanted, table.names)
        if absent := [name for name in wanted if name not in found]:
            if names is not None:
                raise ValueError(
                    f"X lacks {listing(absent)}, seen in the fit. It has {listing(table.names)}."
                )
            self._check_width(table.width, estimator)
            return None
        refuse_repeats([name for name in table.names if name in found])
        return np.array([found[name] for name in wanted])

    def _find(self, wanted: Sequence[str], names: list[str]) -> dict[str, int]:
        """Return where each wanted name is, if anywhere. After a fit to a file, case may differ."""
        positions = {name: position for position, name in enumerate(names)}
        found = {name: positions[name] for name in wanted if name in positions}
        if self._schema.cleaning is None or len(found) == len(wanted):
            return found
        folded = unique_positions(names, lambda name: fold(str(name)))
        taken = set(found.values())
        loosely = {name: folded[fold(name)] for name in wanted if fold(name) in folded}
        return {name: position for name, position in loosely.items() if position not in taken} | found

    def _encode_sparse(self, X: Any, estimator: str) -> Any:
        check_two_dimensions(X.shape)
        self._check_width(X.shape[1], estimator)
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        if self._coded:
            raise ValueError("X is sparse, but the fit had categories or dates. Pass a dense table.")
        matrix = X.tocsr().astype(float_type(X.dtype), copy=False)
        if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < self._schema.width:
            raise ValueError("The sparse matrix has column indices outside its shape.")
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def _encode_cells(self, table: Container, order: Array | None, strict: bool) -> Array | None:
        """A shortcut for few rows. It leaves unusual numbers to `_encode_columns` by returning None."""
        cells = table.cells(exact=bool(self._coded))
        if order is not None:
            cells = cells[:, order]
        numbers = self._as_floats(cells[:, self._plain] if self._coded else cells)
        if numbers is None or not self._coded:
            return numbers
        out = np.empty((table.rows, len(self._schema.sources)))
        out[:, self._plain_features] = numbers
        cleaning = self._schema.cleaning
        may_be_marked = cleaning is not None and cleaning.missing  # a date such as 1900-01-01 can be a mark
        unusual = set(self._times) if table.cells_round_times or may_be_marked else set()
        for row, values in enumerate(cells.tolist()):
            features: list[float] = []
            for position, column in self._coded.items():
                encoded = column.encode_cell(values[position], strict)
                if encoded is None:
                    unusual.add(position)
                    encoded = (np.nan,) * len(column.feature_names)
                features += encoded
            out[row, self._coded_features] = features
        for position in sorted(unusual):
            self._fill(out, table, position, position if order is None else order[position], strict)
        return out

    def _as_floats(self, cells: Array) -> Array | None:
        """Return the cells of plain columns as floats, or None if a cast may not read them rightly."""
        if cells.dtype.kind not in "biufO":
            return None
        if self._schema.cleaning is not None and cells.dtype == object and str in map(type, cells.flat):
            return None
        try:
            return _contiguous(cells.astype(float_type(cells.dtype), copy=False))
        except (TypeError, ValueError):
            return None

    def _encode_columns(self, table: Container, order: Array | None, strict: bool) -> Array:
        schema = self._schema
        found = np.arange(schema.width) if order is None else order
        dtypes = table.dtypes()
        if order is not None:
            dtypes = [dtypes[position] for position in order.tolist()]
        numeric = np.array([at for at in self._plain.tolist() if dtypes[at] is not None], np.intp)
        dtype = self._float_type(dtypes)
        if len(numeric) == schema.width:
            return _contiguous(table.numbers(order, dtype))
        out = np.empty((table.rows, len(schema.sources)), dtype, order="F")
        step = max(1, _BLOCK_CELLS // max(1, table.rows))
        for start in range(0, len(numeric), step):
            block = numeric[start : start + step]
            out[:, as_slice(schema.first_features[block])] = table.numbers(found[block], dtype)
        for position in np.delete(np.arange(schema.width), numeric).tolist():
            self._fill(out, table, position, found[position], strict)
        return out

    def _float_type(self, dtypes: list[np.dtype[Any] | None]) -> type:
        """Return float32 if it holds every feature of columns with these types exactly, or else float64."""
        if self._most_levels >= _FLOAT32_INTEGERS:
            return np.float64
        if any(column.kind != "category" for column in self._coded.values()):
            return np.float64
        for dtype in {dtypes[position] for position in self._plain.tolist()}:
            if dtype is None or float_type(dtype) is np.float64:
                return np.float64
        return np.float32

    def _fill(self, out: Array, table: Container, position: int, found: int, strict: bool) -> None:
        """Write the features of our column at `position`, which the table has at `found`, into `out`."""
        column = self._schema.column(position)
        with naming(column.name):
            features = column.encode(self._read(table, position, found), strict)
        first = self._schema.first_features[position]
        out[:, first : first + len(features)] = features.T

    def _read(self, table: Container, position: int, found: int) -> "pa.Array":
        column = self._schema.column(position)
        values = table.column(int(found), categorical=column.kind == "category")
        cleaning = self._schema.cleaning
        return values if cleaning is None else cleaning.read(position, column, values)


def _numbered(width: int) -> tuple[str, ...]:
    """Return the names that pandas gives to columns without names."""
    return tuple(map(str, range(width)))


def _contiguous(array: Array) -> Array:
    flags = array.flags
    return array if flags.forc and flags.aligned else array.copy(order="K")


def listing(names: Sequence[object], most: int = 12) -> str:
    """Return the first few names, quoted, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def refuse_repeats(names: list[str]) -> None:
    """Raise if two columns share a name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Columns are matched by name, but X has more than one called {listing(repeated)}.")


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the column's name in front of an error's message."""
    try:
        yield
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"Column {name!r}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Column {name!r}: {error}") from None
