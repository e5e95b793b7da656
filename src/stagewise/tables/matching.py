"""When a cell is missing, and when one that equals no level still means one."""

import datetime
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress

import numpy as np

from stagewise.runtime.text import fold

Level = str | int | float

_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_CAN_BE_NAN = (float, np.floating, np.datetime64, np.timedelta64)

MATCHINGS = ("exact", "value", "loose")
"""Each allows what the one before does.

exact: equal values, or a number and its plain text.
value: the same value in another type, as 1234 for "01234", float32 for float64, or a timestamp for its text.
loose: text that differs in letter case, outer spaces or number format.
"""

_TRUTHS = {"true": 1, "false": 0}


def _as_number(text: str) -> int | float:
    return int(text) if text.isdigit() else float(text)


def value_key(level: Level) -> Level:
    """Return what a level stands for, whichever type a reader of files gave it."""
    if isinstance(level, str):
        return _value_of_text(level.strip())
    if isinstance(level, float) and abs(level) < 2**24 and float(np.float32(level)) == level:
        return float(str(np.float32(level)))  # the decimal that was rounded to this float32
    return level


def _value_of_text(text: str) -> Level:
    with suppress(ValueError):
        return value_key(_as_number(text))
    with suppress(ValueError):
        moment = datetime.datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return _TRUTHS.get(text.lower(), text)


def loose_key(level: Level) -> Level:
    """Return what is left of text when letter case, outer spaces and number format are ignored."""
    with suppress(ValueError):
        number = _as_number(str(level))
        if number == number:
            return number
    return fold(str(level))


def unique_positions(levels: Iterable[Level], key: Callable[[Level], Hashable]) -> dict[Hashable, int]:
    """Return the position of each level by its key. A key that several levels share means none of them."""
    keys = list(map(key, levels))
    counts = Counter(keys)
    return {one: position for position, one in enumerate(keys) if counts[one] == 1}


def is_missing(cell: object) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA."""
    if isinstance(cell, _CAN_BE_NAN):
        return bool(cell != cell)
    return type(cell).__name__ in _MISSING_TYPES
