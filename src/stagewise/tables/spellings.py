"""The ways in which a column of text may be written, each of which reads a whole Arrow array."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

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


@dataclass(frozen=True)
class Spelling:
    """How one column is written. The `name` is "text", a decimal mark, an order of dates, and so on."""

    name: str
    missing: tuple[str, ...] = ()
    """The user's own marks of a missing value."""
    unit: str | None = None
    zone: str | None = None

    def parse(self, text: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """Read the cells, or raise ValueError if any is written otherwise."""
        if self.name == "text":
            return text if not self.missing and _is_tidy(text) else tidy(text.combine_chunks(), self.missing)
        if self.name == "." and not self.missing and not self.unit:
            if (values := numbers.read_plain_numbers(text)) is not None:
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


def _is_tidy(text: pa.ChunkedArray) -> bool:
    distinct = pc.unique(text)
    return tidy(distinct).equals(distinct)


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
