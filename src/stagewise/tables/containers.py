"""Arrays, lists and dataframes behind one interface.

Plain numbers never pass through Arrow, which is imported only when another kind of column turns up.
"""

from itertools import chain
from typing import Any

import numpy as np
from narwhals import dependencies

from stagewise.runtime.arrays import Array


def float_type(dtype: np.dtype[Any]) -> type:
    """The narrower of float32 and float64 that loses nothing."""
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def as_slice(positions: Array) -> Array | slice:
    """Consecutive positions as a slice, which selects without copying."""
    consecutive = np.all(np.diff(positions) == 1)
    return slice(int(positions[0]), int(positions[-1]) + 1) if consecutive else positions


def _plain(dtype: Any) -> np.dtype[Any] | None:
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None


class Container:
    """A two-dimensional NumPy array, and the interface of the dataframes."""

    def __init__(self, data: Any, names: list[str] | None = None) -> None:
        self.data = data
        self.names = names
        self.rows, self.width = data.shape

    def dtypes(self) -> list[np.dtype[Any] | None]:
        """The type of each column of plain numbers or booleans, and None for the others."""
        return [_plain(self.data.dtype)] * self.width

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        """These plain columns, or all, as one array. It may share the container's memory."""
        return (self.data if positions is None else self.data[:, as_slice(positions)]).astype(
            dtype, copy=False
        )

    def cells(self, exact: bool) -> Array:
        """A table of few rows as one array. With `exact`, integers are not turned into floats."""
        return self.data

    def column(self, position: int) -> Any:
        """One column as an Arrow array."""
        from stagewise.tables.values import from_numpy

        values = self.data[:, position]
        if values.dtype.kind in "US":  # NumPy turns the numbers of a mixed table into text
            try:
                return from_numpy(values.astype(np.float64))
            except ValueError:
                pass
        return from_numpy(values)

    def levels_column(self, position: int) -> Any:
        """One column that is known to be a category, so that text which looks like numbers stays text."""
        from stagewise.tables.values import from_numpy

        if isinstance(self.data, np.ndarray):
            return from_numpy(self.data[:, position])
        return self.column(position)


class _Pandas(Container):
    def dtypes(self) -> list[np.dtype[Any] | None]:
        return [_plain(dtype) for dtype in self.data.dtypes.tolist()]

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        return (self.data if positions is None else self.data.iloc[:, as_slice(positions)]).to_numpy(dtype)

    def cells(self, exact: bool) -> Array:
        return self.data.to_numpy(object if exact else None)

    def column(self, position: int) -> Any:
        from stagewise.tables.values import from_pandas

        return from_pandas(self.data.iloc[:, position])


class _Arrow(Container):
    def dtypes(self) -> list[np.dtype[Any] | None]:
        import pyarrow as pa

        codes = "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()
        known = {pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code) for code in codes}
        return [known.get(kind.id) for kind in self.data.schema.types]

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        table = self.data if positions is None else self.data.select(positions.tolist())
        out = np.empty(table.shape, dtype, order="F")
        for target, column in zip(out.T, table.columns, strict=True):
            if column.num_chunks:
                np.concatenate(
                    [chunk.to_numpy(False) for chunk in column.chunks], out=target, casting="unsafe"
                )
        return out

    def cells(self, exact: bool) -> Array:
        items = chain.from_iterable(column.to_pylist() for column in self.data.columns)
        return np.fromiter(items, object).reshape(self.width, self.rows).T

    def column(self, position: int) -> Any:
        from stagewise.tables.values import from_arrow

        return from_arrow(self.data.column(position))


class _Polars(Container):
    def dtypes(self) -> list[np.dtype[Any] | None]:
        types = self.data.dtypes
        known = {kind: str(kind).lower() for kind in set(types) if kind.is_integer() or kind.is_float()}
        plain = {kind: np.dtype(name) for kind, name in known.items() if "128" not in name}
        return [plain.get(kind) for kind in types]

    def numbers(self, positions: Array | None, dtype: type) -> Array:
        frame = self.data if positions is None else self.data[:, positions.tolist()]
        if len(set(frame.dtypes)) > 1:
            polars = dependencies.get_polars()
            frame = frame.cast(polars.Float32 if dtype is np.float32 else polars.Float64)
        return frame.to_numpy().astype(dtype, copy=False)

    def cells(self, exact: bool) -> Array:
        return np.fromiter(chain.from_iterable(self.data.rows()), object).reshape(self.rows, self.width)

    def column(self, position: int) -> Any:
        return _polars_column(self.data.to_series(position))


def _polars_column(series: Any) -> Any:
    from stagewise.tables.values import from_arrow, from_numpy

    if series.dtype.is_object() or str(series.dtype).endswith("Int128"):
        return from_numpy(np.fromiter(series.to_list(), object))
    return from_arrow(series.to_arrow())


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr") and hasattr(X, "nnz")


def _as_frame(X: Any) -> Container | None:
    if isinstance(X, np.ndarray | list | tuple):
        return None
    if dependencies.is_pandas_dataframe(X):
        return _Pandas(X, list(map(str, np.asarray(X.columns).tolist())))
    if dependencies.is_polars_dataframe(X):
        return _Polars(X, X.columns)
    if dependencies.is_pyarrow_table(X):
        return _Arrow(X, X.schema.names)
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(f"X is a lazy {type(X).__name__}. Collect it into a dataframe first.")
    if isinstance(frame, narwhals.DataFrame):
        return _as_frame(frame.to_arrow())
    if type(X).__name__ == "RecordBatch":
        return _as_frame(dependencies.get_pyarrow().table(X))
    return None


def _as_array(X: Any) -> Array:
    if X is None or isinstance(X, str | dict) or hasattr(X, "__fspath__"):
        raise TypeError(f"Expected an array, a list or a dataframe, got {type(X).__name__}.")
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "biuf" else None, X.data)  # type: ignore[arg-type]
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError("The rows do not all have the same length.") from error
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    return np.array(X, object) if array.dtype.kind in "US" and isinstance(X, list | tuple) else array


def check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it has a single feature, or X.reshape(1, -1) if it is a single row."
        )


def open_container(X: Any) -> Container:
    """Wrap any dense table."""
    if (frame := _as_frame(X)) is not None:
        return frame
    array = _as_array(X)
    check_two_dimensions(array.shape)
    return Container(array)


def row_count(X: Any) -> int:
    """The number of rows of a table or a vector."""
    shape = getattr(X, "shape", None)
    if shape:
        return int(shape[0])
    return len(X) if hasattr(X, "__len__") and not isinstance(X, str | dict) else open_container(X).rows


def take_rows(X: Any, index: Any) -> Any:
    """The rows at these positions, or where this mask is true, in the same kind of container."""
    index = np.asarray(index)
    index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp, copy=False)
    if is_sparse(X):
        return X.tocsr()[index]
    if dependencies.is_polars_dataframe(X) or dependencies.is_polars_series(X):
        return X[index]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # pandas and Arrow
        return X.take(index)
    frame = _as_frame(X)
    return _as_array(X)[index] if frame is None else frame.data.take(index)


def as_vector(values: Any) -> Array:
    """A column of any library as a NumPy array, with NaN or None for missing. A frame gives a 2-D array."""
    if is_sparse(values):
        raise TypeError("Sparse data is accepted for X only. Pass a dense array.")
    frame = _as_frame(values)
    if frame is None and not _is_typed_column(values):
        array = _as_array(values)
        if array.dtype != object:
            return array
    from stagewise.tables.values import from_arrow, from_numpy, from_pandas, to_numpy

    if frame is not None:
        return np.column_stack([to_numpy(frame.column(position)) for position in range(frame.width)])
    if not _is_typed_column(values):
        return to_numpy(from_numpy(array.reshape(-1))).reshape(array.shape)
    if dependencies.is_polars_series(values):
        return to_numpy(_polars_column(values))
    if hasattr(values, "null_count"):
        return to_numpy(from_arrow(values))
    return to_numpy(from_pandas(dependencies.get_pandas().Series(values)))


def _is_typed_column(values: Any) -> bool:
    """Whether this is a pandas, Polars or Arrow column whose type NumPy lacks."""
    library = type(values).__module__.partition(".")[0]
    return library in ("pandas", "polars", "pyarrow") and not isinstance(
        getattr(values, "dtype", 0), np.dtype
    )
