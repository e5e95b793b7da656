"""Arrays, lists, records and dataframes behind one interface.

Plain numbers in NumPy or pandas never pass through Arrow, which is imported only when it is needed.
"""

from itertools import chain
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.storage.intervals import holds_intervals, is_interval
from stagewise.tables.records import as_mapping, is_record_list, labels_of, select_cells

if TYPE_CHECKING:
    import pyarrow as pa

_MANY_COLUMNS = 200  # beyond this, a call for each column costs more than a second copy of the numbers
_PLAIN_TYPES: dict[type, np.dtype[Any]] = {
    getattr(nw, name): np.dtype(name.lower())
    for name in "Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float32 Float64".split()
}


def float_type(dtype: np.dtype[Any]) -> type:
    """Return the narrower of float32 and float64 that loses nothing."""
    widest_exact = 4 if dtype.kind == "f" else 2  # bytes
    return np.float32 if dtype.itemsize <= widest_exact else np.float64


def as_slice(positions: Array) -> Array | slice:
    """Return consecutive positions as a slice, which selects without copying."""
    consecutive = np.all(np.diff(positions) == 1)
    return slice(int(positions[0]), int(positions[-1]) + 1) if consecutive else positions


def _plain(dtype: object) -> np.dtype[Any] | None:
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None


class Container:
    """A two-dimensional NumPy array, and the interface of the dataframes."""

    cells_round_times = False
    """Whether `cells` may lose the nanoseconds of dates and durations."""

    def __init__(self, data: Any, names: list[str] | None = None) -> None:
        self.data = data
        self.names = names
        self.rows, self.width = data.shape

    def dtypes(self) -> list[np.dtype[Any] | None]:
        """Return the type of each column of plain numbers or booleans, and None for the others."""
        return [_plain(self.data.dtype)] * self.width

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        """Return these plain columns, or all, as one array. It may share the container's memory."""
        selected = self.data if positions is None else self.data[:, as_slice(positions)]
        return selected.astype(dtype, copy=False)

    def cells(self, exact: bool) -> Array:
        """Return a table of few rows as one array. With `exact`, integers are not turned into floats."""
        return self.data

    def column(self, position: int, categorical: bool = False) -> "pa.Array":
        """Return one column. If it is `categorical`, text that looks like numbers always stays text."""
        from stagewise.tables.values import from_numpy

        values = self.data[:, position]
        if values.dtype.kind in "US" and not categorical:  # NumPy turns a mixed table's numbers into text
            try:
                return from_numpy(values.astype(np.float64))
            except ValueError:
                pass
        return from_numpy(values)

    def vector(self, position: int) -> Array:
        """Return one column as `as_vector` would."""
        from stagewise.tables.values import to_numpy

        return to_numpy(self.column(position))


class _PandasFrame(Container):
    """pandas, read directly: narwhals takes 40 times as long for one row, and 25 for 5,000 columns."""

    def dtypes(self) -> list[np.dtype[Any] | None]:
        return [_plain(dtype) for dtype in self.data.dtypes.tolist()]

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        selected = self.data if positions is None else self.data.iloc[:, as_slice(positions)]
        return selected.to_numpy(dtype)

    def cells(self, exact: bool) -> Array:
        return self.data.to_numpy(object if exact else None)

    def column(self, position: int, categorical: bool = False) -> "pa.Array":
        from stagewise.tables.values import from_pandas

        return from_pandas(self.data.iloc[:, position])

    def vector(self, position: int) -> Array:
        return _typed_vector(self.data.iloc[:, position])


class _Frame(Container):
    """A dataframe of any other library, through narwhals."""

    cells_round_times = True

    def dtypes(self) -> list[np.dtype[Any] | None]:
        return [_PLAIN_TYPES.get(type(dtype)) for dtype in self.data.schema.dtypes()]

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        selected = self.data if positions is None else self.data[:, positions.tolist()]
        if selected.shape[1] > _MANY_COLUMNS and len(set(map(type, selected.schema.dtypes()))) == 1:
            return selected.to_numpy().astype(dtype, copy=False)
        out = np.empty(selected.shape, dtype, order="F")
        for target, series in zip(out.T, selected.iter_columns(), strict=True):
            target[:] = series.to_numpy()
        return out

    def cells(self, exact: bool) -> Array:
        return np.fromiter(chain.from_iterable(self.data.rows()), object).reshape(self.rows, self.width)

    def column(self, position: int, categorical: bool = False) -> "pa.Array":
        return _to_arrow(self.data[:, position])


def _to_arrow(series: "nw.Series[Any]") -> "pa.Array":
    from stagewise.tables.values import from_arrow, from_numpy

    if series.dtype in (nw.Object, nw.Int128, nw.UInt128):  # Arrow has no such types
        return from_numpy(np.fromiter(series.to_list(), object))
    return from_arrow(series.to_arrow())


def _as_frame(X: Any) -> Container | None:
    """Wrap a dataframe. Return None for anything else."""
    if isinstance(X, np.ndarray | list | tuple):
        return None
    if dependencies.is_pandas_dataframe(X):
        return _PandasFrame(X, list(map(str, np.asarray(X.columns).tolist())))
    arrow = dependencies.get_pyarrow()
    if arrow is not None and isinstance(X, arrow.Table | arrow.RecordBatch):
        table = X if isinstance(X, arrow.Table) else arrow.table(X)
        names = table.schema.names
        if len(set(names)) < len(names):  # narwhals refuses these, even in columns that go unread
            table = table.rename_columns(list(map(str, range(len(names)))))
        return _Frame(nw.from_native(table), names)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"X is a lazy {type(X).__name__}. Collect it into a dataframe first.")
    return _Frame(frame, list(map(str, frame.columns))) if isinstance(frame, nw.DataFrame) else None


def _as_array(X: Any) -> Array:
    if X is None or isinstance(X, str | dict) or hasattr(X, "__fspath__"):
        raise TypeError(f"Expected an array, a list or a dataframe, got {type(X).__name__}.")
    if isinstance(X, np.ma.MaskedArray):
        blank: Any = np.nan if X.dtype.kind in "biuf" else None
        return np.where(np.ma.getmaskarray(X), blank, X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError("The rows do not all have the same length.") from error
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.dtype.kind in "US" and isinstance(X, list | tuple):  # keep the numbers beside the text
        return np.array(X, object)
    return array


def _from_records(rows: Any) -> Container:
    """Line up dicts or Series by name. Each must have every name that any has."""
    records = list(map(as_mapping, rows))
    names = list(dict.fromkeys(chain.from_iterable(map(labels_of, records))))
    return Container(select_cells(records, names), names)


def check_two_dimensions(shape: tuple[int, ...]) -> None:
    """Raise unless this is the shape of a table."""
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it has a single feature, or X.reshape(1, -1) if it is a single row."
        )


def open_container(X: Any) -> Container:
    """Wrap any dense table."""
    if is_record_list(X):
        return _from_records(X)
    if (frame := _as_frame(X)) is not None:
        return frame
    array = _as_array(X)
    check_two_dimensions(array.shape)
    return Container(array)


def row_count(X: Any) -> int:
    """Return the number of rows of a table or a vector."""
    if shape := getattr(X, "shape", None):
        return int(shape[0])
    if hasattr(X, "__len__") and not isinstance(X, str | dict):
        return len(X)
    return open_container(X).rows


def take_rows(X: Any, index: Any) -> Any:
    """Return the rows at these positions, or where this mask is true, in the same kind of container."""
    index = np.asarray(index)
    index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp, copy=False)
    if is_sparse(X):
        return X.tocsr()[index]
    if is_record_list(X):
        return [X[row] for row in index.tolist()]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # also Arrow's and pandas' bare arrays
        return X.take(index)
    wrapped = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[index].to_native()
    return _as_array(X)[index]


def as_vector(values: Any) -> Array:
    """Return a column of any library as a NumPy array, with NaN or None for missing. A frame stays 2-D."""
    if is_sparse(values):
        raise TypeError("Sparse data is accepted for X only. Pass a dense array.")
    if (frame := _as_frame(values)) is not None:
        return np.column_stack([frame.vector(position) for position in range(frame.width)])
    if _is_typed_column(values):
        return _typed_vector(values)
    array = _as_array(values)
    if array.dtype != object or (holds_intervals(array) and all(map(is_interval, array.flat))):
        return array
    from stagewise.tables.values import from_numpy, to_numpy

    return to_numpy(from_numpy(array.reshape(-1))).reshape(array.shape)


def _is_typed_column(values: object) -> bool:
    """Whether this is a pandas, Polars or Arrow column whose type NumPy lacks."""
    library = type(values).__module__.partition(".")[0]
    has_numpy_type = isinstance(getattr(values, "dtype", None), np.dtype)
    return library in ("pandas", "polars", "pyarrow") and not has_numpy_type


def _typed_vector(values: Any) -> Array:
    from stagewise.tables.values import from_arrow, from_pandas, to_numpy

    if dependencies.is_polars_series(values):
        return to_numpy(_to_arrow(nw.from_native(values, series_only=True)))
    if type(values).__module__.startswith("pyarrow"):
        return to_numpy(from_arrow(values))
    series = dependencies.get_pandas().Series(values)
    stored = series.dtype.categories.dtype if series.dtype.name == "category" else series.dtype
    if stored.name.startswith("interval"):  # as `pd.cut` gives; Arrow would turn them into text
        return series.to_numpy(object)
    return to_numpy(from_pandas(series))
