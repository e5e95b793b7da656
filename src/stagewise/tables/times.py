"""Text to dates, times of day and durations. Each reader raises ValueError if any cell is written otherwise.

Arrow reads ISO dates. Other dates are cut into day, time and offset, and `strptime` reads each distinct part.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array
from stagewise.tables.numbers import require_all
from stagewise.tables.zones import DAY

_INSTANT = pa.timestamp("us")
_SPAN = pa.duration("us")
_PARTS = (
    r"(?i)^(?P<day>.+?)(?:(?:t|,? +)(?P<clock>\d\d?:\d\d[\d:.]* ?(?:[ap]m)?)"
    r" ?(?P<offset>(?:z|utc|gmt)?(?:[+-]\d\d:?(?:\d\d)?)?))?$"
)
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>[0-5]\d)(?P<fraction>\.\d+)?)? ?(?P<half>[ap]m)?"
)
_VERSION = re.compile(r"(\d\.\d\d?|\d\d\.\d)\.\d\d")
_MONTHS = {r"\d{4}[-/]\d\d": "ym", r"\d\d[-/]\d{4}": "my", r"[a-z]{3,9}[-, ]+\d{4}": "my"}
_COUNT = r"\d+(?:\.\d+)?"
_DURATIONS = (
    # 44:19:00, and with days as Python and pandas write them
    r"(?:(?P<d>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<sign>-)?(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?)?",
    # 2h 50m, 1 day 3 hours, PT2H50M
    rf"(?P<sign>-)?(?:pt?)?(?:(?P<d>{_COUNT}) ?d(?:ays?)?[t, ]*)?"
    rf"(?:(?P<h>{_COUNT}) ?h(?:rs?|ours?)?[, ]*)?(?:(?P<m>{_COUNT}) ?m(?:ins?|inutes?)?[, ]*)?"
    rf"(?:(?P<s>{_COUNT}) ?s(?:ecs?|econds?)?)?",
)
_CACHED = 2**17  # the seconds of a day, or the days of three centuries


def _map_distinct(read: Callable[[str], object], text: pa.Array, result: pa.DataType) -> pa.Array:
    coded = text.dictionary_encode()
    return pa.array([read(cell.lower()) for cell in coded.dictionary.to_pylist()], result).take(coded.indices)


@lru_cache(_CACHED)
def _read_day(cell: str, order: str) -> datetime:
    """A day or a month. A year of four digits in front goes before `order`, as in a sheet's date cells."""
    if _VERSION.fullmatch(cell):
        raise ValueError("a version number")
    if month_order := next((found for form, found in _MONTHS.items() if re.fullmatch(form, cell)), None):
        order = month_order
    elif re.match(r"\d{4}\D", cell):
        order = "ymd"
    elif order == "ymd":
        raise ValueError("the year is not first")
    fields = re.split(r"[-/ ]|[.,] ?", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", cell))
    directives = []
    for position, (part, field) in enumerate(zip(order, fields, strict=True)):
        if part == "m" and field.isalpha():
            fields[position] = field[:3] if len(field) == 4 else field  # such as Sept
            directives.append("%b" if len(field) <= 4 else "%B")
        else:
            directives.append("%Y" if part == "y" and len(field) == 4 else f"%{part}")
    return datetime.strptime(" ".join(fields), " ".join(directives))


@lru_cache(_CACHED)
def _read_clock(cell: str) -> timedelta:
    """The time since midnight. An empty cell is midnight."""
    if not cell:
        return timedelta()
    if not (found := _CLOCK.fullmatch(cell)):
        raise ValueError("not a time of day")
    hour = "%I" if found["half"] and int(found["hour"]) else "%H"
    spelled = "{hour}:{minute}:{second}".format_map(found.groupdict("00")) + (found["half"] or "am")
    clock = datetime.strptime(spelled, f"{hour}:%M:%S%p")  # beside %H, %p has no effect
    fraction = float(found["fraction"] or 0)
    return timedelta(hours=clock.hour, minutes=clock.minute, seconds=clock.second + fraction)


def _read_offset(cell: str) -> timedelta:
    """How far the clock is ahead of UTC. An empty cell is UTC."""
    digits = cell.lstrip("zutcgm").replace(":", "") or "+00"
    return datetime.strptime(digits.ljust(5, "0"), "%z").utcoffset() or timedelta()


def _parts(text: pa.Array) -> list[pa.Array]:
    parts = pc.extract_regex(text, _PARTS)
    require_all(pc.equal(parts.is_null(), text.is_null()))
    return parts.flatten()


def read_dates(text: pa.Array, order: str) -> pa.Array:
    """Dates in the order ymd, dmy or mdy. If any has an offset, all are given in the zone UTC."""
    for iso in _INSTANT, pa.timestamp("us", "UTC"):
        with suppress(pa.ArrowInvalid):
            text[:16].cast(iso)  # a cast that fails is slow
            return text.cast(iso)
    day, clock, offset = _parts(text)
    midnight = _map_distinct(partial(_read_day, order=order), day, _INSTANT)
    local = pc.add(midnight, _map_distinct(_read_clock, clock, _SPAN))
    if not pc.any(pc.not_equal(offset, "")).as_py():
        return local
    return pc.subtract(local, _map_distinct(_read_offset, offset, _SPAN)).cast(pa.timestamp("us", "UTC"))


def read_times_of_day(text: pa.Array) -> pa.Array:
    """Parse clock readings as Arrow times."""
    return _map_distinct(_read_clock, text, _SPAN).cast(pa.int64()).cast(pa.time64("us"))


def _read_duration(cell: str) -> timedelta:
    for pattern in _DURATIONS:
        if (found := re.fullmatch(pattern, cell)) and any(found.group("d", "h", "m", "s")):
            days, hours, minutes, seconds = (float(count or 0) for count in found.group("d", "h", "m", "s"))
            if abs(days) + hours + minutes + seconds < 1e8:  # more could overflow
                span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
                return -span if found["sign"] else span
    raise ValueError("not a duration")


def read_durations(text: pa.Array) -> pa.Array:
    """Parse spans of time as Arrow durations."""
    return _map_distinct(_read_duration, text, _SPAN)


def offset_samples(text: pa.Array, instants: pa.Array) -> Array:
    """Rows (instant, offset), in seconds, that tell the zone: the first and last of each day and offset."""
    offsets = _map_distinct(_read_offset, _parts(text)[2], _SPAN).cast(pa.duration("s")).cast(pa.int64())
    seconds = pc.divide(instants.cast(pa.int64()), 10**6)
    table = pa.table({"day": pc.divide(seconds, DAY), "offset": offsets, "at": seconds}).drop_null()
    ends = table.group_by(["day", "offset"], use_threads=False).aggregate([("at", "min"), ("at", "max")])
    return np.concatenate([np.column_stack([ends[end], ends["offset"]]) for end in ("at_min", "at_max")])
