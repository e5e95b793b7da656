"""One column of any library as an Arrow array, and that as numbers, instants or category keys."""

import datetime
import decimal
import numbers
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array
from stagewise.tables.matching import is_missing

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


def from_numpy(values: Array) -> pa.Array:
    """NaN, NaT and None become null."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if values.dtype.kind in "OT":
        return _from_objects(values.astype(object, copy=False))
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("s", "ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[s]")
    native = np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
    return pa.array(values.astype(native, copy=False), from_pandas=True)


def from_pandas(series: Any) -> pa.Array:
    """A pandas Series or Index."""
    dtype = series.dtype
    if dtype.name == "category":
        codes = series.array.codes
        levels = from_pandas(dtype.categories)
        return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0, ordered=bool(dtype.ordered))
    if dtype.name.startswith("period"):
        return pa.array(series.array.to_timestamp())
    if isinstance(dtype, np.dtype) or dtype.name.startswith(("interval", "Sparse")):
        return from_numpy(np.asarray(series))
    return from_arrow(pa.array(series.array))


def from_arrow(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One chunk, with text in one type."""
    if values.type in (pa.string(), pa.string_view()):
        values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _from_objects(values: Array) -> pa.Array:
    """Python objects in the narrowest type that holds them all, or else as text."""
    with suppress(pa.ArrowException):  # most such columns hold text
        return pa.array(values, pa.large_string(), from_pandas=True)
    items = [None if _is_missing(item) else item for item in values]
    types = set(map(type, items)) - {type(None)}

    def only(*kinds: type) -> bool:
        return all(issubclass(kind, kinds) for kind in types)

    if only(str):
        return pa.array(items, pa.large_string())
    if only(bool, np.bool_) or only(datetime.time) or only(datetime.timedelta):
        return pa.array(items)
    if only(np.timedelta64):
        return from_numpy(np.array(items, "m8[ns]"))
    if only(datetime.date, np.datetime64):
        return _from_dates(items)
    if only(numbers.Integral) and all(item is None or abs(int(item)) < 2**63 for item in items):
        return pa.array([None if item is None else int(item) for item in items], pa.int64())
    if only(*_NUMBERS):
        return from_numpy(np.array(items, np.float64))
    return pa.array([None if item is None else spell(item) for item in items], pa.large_string())


def _is_missing(item: object) -> bool:
    return item.is_nan() if isinstance(item, decimal.Decimal) else is_missing(item)


def _from_dates(items: list[Any]) -> pa.Array:
    """Dates in one named zone, or in none, become timestamps. Others become ISO text, with their offsets."""
    zones = {getattr(item, "tzinfo", None) for item in items if item is not None}
    if zones == {None}:
        return from_numpy(np.array(items, "M8[us]"))
    names = {getattr(zone, "key", None) or getattr(zone, "zone", None) for zone in zones}  # zoneinfo, pytz
    if len(names) == 1 and None not in names:
        return pa.array(items, pa.timestamp("us", names.pop()))
    return pa.array([None if item is None else str(item) for item in items], pa.large_string())


def spell(item: Any) -> str:
    """The text of a level. Equal numbers have equal text, whatever their types."""
    if isinstance(item, dict | list | set | np.ndarray | complex):
        raise TypeError(f"Each cell of the argument must be a string, a date or a number, not {item!r:.40}.")
    if isinstance(item, float | np.floating) and float(item).is_integer():
        return str(int(item))
    return item.decode() if isinstance(item, bytes) else str(item)


def is_text(dtype: pa.DataType) -> bool:
    """Whether this is one of Arrow's types for text."""
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def decoded(values: pa.Array) -> pa.Array:
    """The values themselves, if they are held as codes into a dictionary."""
    if pa.types.is_dictionary(values.type):
        return from_arrow(values.dictionary).take(values.indices)
    return values


def without_extension(values: pa.Array) -> pa.Array:
    """UUIDs as their usual text, and other extension types as what they store."""
    if not isinstance(values, pa.ExtensionArray):
        return values
    if values.type != pa.uuid():
        return values.storage
    stored = values.storage.buffers()[1] or pa.py_buffer(b"")
    digits = np.frombuffer(stored.hex().lower(), np.uint8).reshape(-1, 32)[values.offset :][: len(values)]
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).reshape(-1).view("S36")
    return pa.array(text, pa.string(), mask=np.asarray(values.is_null()))


def kind_of(values: pa.Array) -> str:
    """Which kind of column holds values of this type."""
    kind = values.type
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "datetime"
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        return "duration"
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        raise TypeError(f"Each cell of the argument must be a string, a date or a number, not {kind}.")
    return "category"


def to_numpy(values: pa.Array) -> Array:
    """Missing numbers and booleans become NaN, missing times NaT, and missing text None."""
    if pa.types.is_dictionary(values.type) and not values.null_count:  # rows then share each label's text
        return to_numpy(from_arrow(values.dictionary))[values.indices.to_numpy()]
    values = decoded(values)
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())  # the direct cast does not round correctly
    elif pa.types.is_boolean(values.type) and values.null_count:
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def to_floats(values: pa.Array, kind: str) -> Array:
    """Numbers as they are; instants as seconds since 1970 in UTC; durations and times of day as seconds."""
    values = decoded(values)
    found = kind_of(values)
    if pc.all(values.is_null(nan_is_null=True), min_count=0).as_py():
        return np.full(len(values), np.nan)
    if kind in ("number", "boolean") and found in ("number", "boolean", "category"):
        return to_numpy(values).astype(np.float64, copy=False)
    if found != kind:
        raise ValueError(f"it held values of kind {kind} in the fit, but now holds {values.type}.")
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    return to_seconds(to_numpy(values))


def to_seconds(times: Array) -> Array:
    """Whole seconds and their fraction are converted apart, so that the unit cannot change the rounding."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")


def to_keys(values: pa.Array) -> pa.Array:
    """The values as text, int64 or float64, which is how levels are held."""
    values = decoded(values)
    kind = kind_of(values)
    if kind == "category":
        if isinstance(values, pa.ExtensionArray):
            return from_numpy(np.fromiter(values.to_pylist(), object))
        return values.cast(pa.large_string())
    if kind == "boolean" or pa.types.is_integer(values.type):
        return values.cast(pa.int64(), safe=False)  # huge unsigned ids wrap around, and stay distinct
    return from_numpy(to_floats(values, kind) + 0.0)  # adding zero turns -0.0 into 0.0


def distinct(values: pa.Array) -> tuple[Any, ...]:
    """The keys that occur, in order."""
    if pa.types.is_dictionary(values.type):
        values = from_arrow(values.dictionary).take(pc.unique(values.indices))
    return _as_levels(pc.unique(to_keys(values)).drop_null().sort())


def declared_order(values: pa.Array) -> tuple[Any, ...]:
    """The keys of an ordered category, lowest first. Any other column has none."""
    if not (pa.types.is_dictionary(values.type) and values.type.ordered):
        return ()
    return _as_levels(to_keys(from_arrow(values.dictionary)).drop_null())


def _as_levels(keys: pa.Array) -> tuple[Any, ...]:
    """Python values, with floats as integers if all are whole."""
    levels = keys.to_numpy(zero_copy_only=False)
    if levels.dtype.kind == "f" and np.all((levels == np.floor(levels)) & (np.abs(levels) < 2.0**63)):
        levels = levels.astype(np.int64)
    return tuple(levels.tolist())
