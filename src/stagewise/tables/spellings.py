"""The ways in which a column of text may be written, each of which reads a whole Arrow array."""

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.tables import numbers, times

MISSING = (
    *r"na n/a n.a. nan <na> nat null none missing ? . - -- – — \n".split(),
    *"#n/a #div/0! #value! #ref! #name? #num! #null!".split(),
)
"""What marks a missing value outside columns of text, in any letter case."""
_READERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(numbers.read_numbers, point="."),
    ",": partial(numbers.read_numbers, point=","),
    "true": numbers.read_booleans,
    "yes": numbers.read_yes_or_no,
    "ymd": partial(times.read_dates, order="ymd"),
    "dmy": partial(times.read_dates, order="dmy"),
    "mdy": partial(times.read_dates, order="mdy"),
    "clock": times.read_times_of_day,
    "duration": times.read_durations,
}


class Spelling(NamedTuple):
    """How one column is written. The `name` is "text", a decimal mark, an order of dates, and so on."""

    name: str
    missing: tuple[str, ...] = ()
    """The user's own marks of a missing value."""
    unit: str | None = None
    zone: str | None = None

    def parse(self, text: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """Read the cells, or raise ValueError if any is written otherwise."""
        if self.name == "text":
            is_ready = not self.missing and all(map(_is_tidy, text.chunks))
            return text if is_ready else tidy(text.combine_chunks(), self.missing)
        if self.name in (".", ",") and not self.missing and not self.unit:
            if (values := numbers.read_plain_numbers(text, self.name)) is not None:
                return values
        cells = tidy(text.combine_chunks(), MISSING + self.missing)
        if self.unit:
            cells = tidy(numbers.without_unit(cells, self.unit), MISSING + self.missing)
        values = _READERS[self.name](cells)
        return values.cast(pa.timestamp("us", self.zone)) if self.zone else values

    def try_parse(self, text: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray | None:
        """Like `parse`, but None if the spelling is wrong."""
        try:
            return self.parse(text)
        except ValueError:
            return None

    def first_unreadable(self, text: pa.ChunkedArray) -> int:
        """The position of the first cell that `parse` refuses, found by bisection."""
        low = 0
        high = len(text)
        while high - low > 1:
            middle = (low + high) // 2
            if self.try_parse(text[low:middle]) is None:
                high = middle
            else:
                low = middle
        return low


def _is_tidy(text: pa.Array) -> bool:
    """Whether all cells are printable ASCII, and none is empty or has a space at either end."""
    if text.null_count == len(text) or not text.buffers()[2]:
        return text.null_count == len(text)
    offsets = np.frombuffer(text.buffers()[1], np.int32)[text.offset :][: len(text) + 1]
    data = np.frombuffer(text.buffers()[2], np.int8)  # signed, so that bytes past ASCII are negative
    if np.count_nonzero(offsets[1:] != offsets[:-1]) != len(text) - text.null_count:
        return False
    lowest = data[offsets[0] : offsets[-1]].min()
    if lowest != ord(" "):
        return bool(lowest > ord(" "))
    return all(data.take(ends, mode="clip").min() > ord(" ") for ends in (offsets[:-1], offsets[1:] - 1))


def tidy(text: pa.Array, missing: tuple[str, ...] = ()) -> pa.Array:
    """Trim cells, compose their accents, and make null those that are empty or `missing` in any case."""
    if numbers.holds(text, b"\0"):  # as fixed-width exports pad their cells
        text = pc.utf8_rtrim(text, "\0")
    text = pc.utf8_trim_whitespace(text)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        coded = text.dictionary_encode()  # Arrow's own utf8_normalize does not compose
        composed = [unicodedata.normalize("NFC", cell) for cell in coded.dictionary.to_pylist()]
        text = pa.array(composed, text.type).take(coded.indices)
    if missing:
        absent = pc.is_in(pc.utf8_lower(text), pa.array(["", *map(str.lower, missing)], text.type))
    else:
        absent = pc.equal(text, "")
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text
