"""Python values to JSON and numeric arrays, and back.

Lists, strings, finite numbers, booleans and None are plain JSON. Anything else is an object with one
key, which names its kind. A record is an instance of a class in the registry: a file can name no
other class. A record checks its own fields in its constructor.
"""

import dataclasses
import datetime
import decimal
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.storage.intervals import build_interval, interval_fields, is_interval
from stagewise.storage.registry import construct, saved_form, type_of

_MOMENTS: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_LONGEST_PADDING = 2**27  # characters: a text array is as wide as its longest item in every row


@dataclasses.dataclass(frozen=True, eq=False)
class RawRecord:
    """A record as the file has it, before its class is built."""

    tag: str
    fields: dict[str, Any]


def encode(value: Any) -> tuple[Any, list[Array]]:
    """Return a JSON value and the arrays that it refers to by position."""
    arrays: list[Array] = []

    def visit(item: Any) -> Any:
        if isinstance(item, np.datetime64 | np.timedelta64):
            return {"scalar": visit(np.asarray(item))}
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, float) and not math.isfinite(item):
            return {"float": repr(item)}
        if item is None or isinstance(item, bool | int | float | str):
            return item
        if isinstance(item, np.ndarray):
            if item.dtype.kind in "OUT":
                kind = "text" if item.dtype.kind == "U" else "objects"
                return {kind: [list(item.shape), visit(item.reshape(-1).tolist())]}
            if item.dtype.kind in "Mm":
                return {"times": [item.dtype.name, visit(item.astype(np.int64))]}
            if item.dtype.kind in "biuf":
                arrays.append(item)
                return {"array": len(arrays) - 1}
        if (known := type_of(item)) is not None:
            tag, fields = saved_form(known, item)
            return {"record": [tag, {name: visit(field) for name, field in fields.items()}]}
        if isinstance(item, list):
            return [visit(part) for part in item]
        if isinstance(item, tuple):
            return {"tuple": visit(list(item))}
        if isinstance(item, set | frozenset):
            return {"set": visit(sorted(item, key=repr))}
        if isinstance(item, dict):
            return {"dict": [[visit(key), visit(part)] for key, part in item.items()]}
        if is_interval(item):
            return {"interval": visit(interval_fields(item))}
        if isinstance(item, decimal.Decimal):
            return {"decimal": str(item)}
        for kind, moment in _MOMENTS.items():
            if isinstance(item, moment):
                return {kind: item.isoformat()}
        raise TypeError(f"A {type(item).__name__} cannot be stored as arrays and JSON.")

    return visit(value), arrays


def decode(content: Any, arrays: list[Array]) -> Any:
    """Invert `encode`."""
    return build_records(parse(content, arrays))


def build_records(value: Any) -> Any:
    """Replace each `RawRecord` by an instance of its registered class."""
    return map_records(value, lambda raw: construct(raw.tag, raw.fields))


def map_records(value: Any, replace: Callable[[RawRecord], object]) -> Any:
    """Return a copy of `value` in which each `RawRecord` is replaced, the inner ones first."""
    if isinstance(value, RawRecord):
        return replace(RawRecord(value.tag, map_records(value.fields, replace)))
    if isinstance(value, list | tuple):
        return type(value)(map_records(part, replace) for part in value)
    if isinstance(value, dict):
        return {key: map_records(part, replace) for key, part in value.items()}
    return value


def parse(content: Any, arrays: list[Array]) -> Any:
    """Read the JSON as Python values, with a `RawRecord` for each record."""
    unread = dict(enumerate(arrays))  # each is handed out once, so a small file cannot describe a vast model

    def visit(item: Any) -> Any:
        if isinstance(item, list):
            return [visit(part) for part in item]
        if not isinstance(item, dict):
            return item
        ((kind, body),) = item.items()
        match kind:
            case "array":
                return unread.pop(body)
            case "record":
                return RawRecord(body[0], {name: visit(field) for name, field in body[1].items()})
            case "text" if len(body[1]) * max(map(len, body[1]), default=0) <= _LONGEST_PADDING:
                return np.array([str(text) for text in body[1]], str).reshape(body[0])
            case "objects":
                return np.fromiter(visit(body[1]), object).reshape(body[0])
            case "times" if body[0].startswith(("datetime64", "timedelta64")):
                return visit(body[1]).view(body[0])
            case "scalar":
                return visit(body)[()]
            case "tuple":
                return tuple(visit(body))
            case "set":
                return set(visit(body))
            case "dict":
                return {visit(key): visit(part) for key, part in body}
            case "float":
                return float(body)
            case "interval":
                return build_interval(*visit(body))
            case "decimal":
                return decimal.Decimal(body)
        return _MOMENTS[kind].fromisoformat(body)

    return visit(content)
