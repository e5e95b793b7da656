"""Text to numbers, booleans, dates and times, in the ways that people write them.

Each spelling reads a whole Arrow array, or raises ValueError if any cell is written otherwise.
"""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array

MISSING = (
    *r"na n/a n.a. nan <na> nat null none missing ? . - -- – — \n".split(),
    *"#n/a #div/0! #value! #ref! #name? #num! #null!".split(),
)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))}
_MONTHS = "january february march april may june july august september october november december".split()
_MONTH_NUMBERS = {
    spelled: f"{number:02}"
    for number, name in enumerate(_MONTHS, 1)
    for spelled in (name, name[:3], name[:4], str(number), f"{number:02}")
}
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?|[a-z]{3,9})"
_GAP, _YEAR = r"(?:[-/ ]|[.,] ?)", r"(?P<year>\d{4}|\d\d)"
_DATES = {
    "ymd": rf"(?P<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}",
    "dmy": rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",
    "mdy": rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}",
}
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<east>[+-]\d\d):?(?P<east_minute>\d\d)?)?"


def holds(text: pa.Array, marks: bytes) -> bool:
    """A quick test of the array's buffer: if it is false, no cell holds any of these ASCII characters."""
    data = (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return any(mark in data for mark in marks)


def _each_distinct(change: Callable[[str], str], text: pa.Array) -> pa.Array:
    coded = text.dictionary_encode()
    return pa.array(map(change, coded.dictionary.to_pylist()), text.type).take(coded.indices)


def tidy(text: pa.Array, missing: tuple[str, ...] = ()) -> pa.Array:
    """Trim cells, compose their accents, and make null those that are empty or `missing` in any case."""
    if holds(text, b"\0"):  # as fixed-width exports pad their cells
        text = pc.utf8_rtrim(text, "\0")
    text = pc.utf8_trim_whitespace(text)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = _each_distinct(partial(unicodedata.normalize, "NFC"), text)
    if missing:
        absent = pc.is_in(pc.utf8_lower(text), pa.array(["", *map(str.lower, missing)], text.type))
    else:
        absent = pc.equal(text, "")
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text


def _require(condition: pa.Array | Array) -> None:
    if not pc.all(condition, min_count=0).as_py():
        raise ValueError("another spelling")


def _boolean(text: pa.Array) -> pa.Array:
    _require(pc.match_substring_regex(text, "^(?i:true|false)$"))
    return text.cast(pa.bool_())


def _yes_or_no(text: pa.Array) -> pa.Array:
    _require(pc.match_substring_regex(text, r"^(?i:true|false|yes|no|[tfyn]|[01]([.,]0+)?)$"))
    return pc.match_substring_regex(text, "^(?i:[ty1])")


def _number(text: pa.Array, point: str) -> pa.Array:
    other = "," if point == "." else "."
    if holds(text, b"\xef"):
        text = _each_distinct(lambda cell: cell.translate(_FULL_WIDTH), text)
    if not holds(text, other.encode() + b" '$%()\xc2\xe2"):
        with suppress(pa.ArrowInvalid):
            return (text if point == "." else pc.replace_substring(text, ",", ".")).cast(pa.float64())
    space = r" \x{a0}\x{202f}\x{2009}"
    group = rf"[{other}{space}'’]"
    for pattern, replacement in (
        (rf"[{space}]*[$€£¥₹][{space}]*", ""),
        ("[−–]", "-"),
        (r"^\((.*\d%?)\)$|^(.*\d)-$", r"-\1\2"),  # as accountants write negative numbers
        (rf"[{space}]?%$", "e-2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    whole = rf"\d*|[1-9]\d?\d?({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    _require(
        pc.match_substring_regex(text, rf"^(?i)[-+]?(({whole})([{point}]\d*)?(e[-+]?\d+)?|inf(inity)?)$")
    )
    return pc.replace_substring(pc.replace_substring_regex(text, group, ""), point, ".").cast(pa.float64())


def _fields(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    found = pc.extract_regex(pc.ascii_lower(text.cast(pa.string())), f"^{pattern}$")
    _require(pc.equal(found.is_null(), text.is_null()))
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def _amount(field: pa.Array) -> Array:
    return pc.utf8_lpad(field.fill_null(""), 1, "0").cast(pa.float64()).to_numpy()


def _microseconds(fields: dict[str, pa.Array]) -> Array:
    hour, half = _amount(fields["hour"]), fields["half"].fill_null("")
    morning, afternoon = (np.asarray(pc.equal(half, name)) for name in ("am", "pm"))
    _require(hour < np.where(morning | afternoon, 13, 24))
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    minutes = 60 * hour + _amount(fields["minute"])
    if "east" in fields:
        east = _amount(fields["east"])
        minutes -= 60 * east + np.copysign(_amount(fields["east_minute"]), east)
    return np.round(1e6 * (60 * minutes + _amount(fields["second"]))).astype(np.int64)


def _date(text: pa.Array, order: str) -> pa.Array:
    for zone in (None, "UTC") if order == "ymd" else ():
        with suppress(pa.ArrowInvalid):
            text[:16].cast(pa.timestamp("us", zone))  # a cast that fails is slow
            return text.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
    fields = _fields(text, rf"{_DATES[order]}(?:(?:t|,? +){_CLOCK}{_ZONE})?")
    _require(pc.invert(pc.match_substring_regex(text, r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$")))  # version numbers
    month = pa.array(_MONTH_NUMBERS.values()).take(pc.index_in(fields["month"], pa.array(_MONTH_NUMBERS)))
    _require(pc.equal(month.is_null(), text.is_null()))
    year = fields["year"]
    for short, century in ((r"^(69|[7-9]\d)$", r"19\1"), (r"^(\d\d)$", r"20\1")):  # the POSIX rule
        year = pc.replace_substring_regex(year, short, century)
    days = pc.binary_join_element_wise(year, month, pc.utf8_lpad(fields["day"], 2, "0"), "-")
    return pc.add(days.cast(pa.timestamp("us")), pa.array(_microseconds(fields), pa.duration("us")))


def _time(text: pa.Array) -> pa.Array:
    return pa.array(_microseconds(_fields(text, _CLOCK)), pa.time64("us"), mask=np.asarray(text.is_null()))


_READERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(_number, point="."),
    ",": partial(_number, point=","),
    "true": _boolean,
    "yes": _yes_or_no,
    **{order: partial(_date, order=order) for order in _DATES},
    "clock": _time,
}


def parse(text: pa.Array, spelling: str, missing: tuple[str, ...] = ()) -> pa.Array:
    """Read text in one spelling. The usual marks of a missing value are null in all but "text"."""
    if spelling == "text":
        return tidy(text, missing)
    if spelling == "." and not missing and not holds(text, b"?aAlL#, "):
        with suppress(pa.ArrowInvalid):  # most cells of most files need no tidying
            return text.cast(pa.float64())
    return _READERS[spelling](tidy(text, MISSING + missing))


def try_parse(text: pa.Array, spelling: str, missing: tuple[str, ...] = ()) -> pa.Array | None:
    """Like `parse`, but None if the spelling is wrong."""
    try:
        return parse(text, spelling, missing)
    except ValueError:
        return None


def first_unreadable(text: pa.Array, spelling: str, missing: tuple[str, ...]) -> int:
    """The position of the first cell that `parse` refuses."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (low, middle) if try_parse(text[low:middle], spelling, missing) is None else (middle, high)
        )
    return low
