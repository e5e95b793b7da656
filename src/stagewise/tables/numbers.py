"""Text to numbers and booleans. Each reader raises ValueError if any cell is written otherwise."""

import math
import re
from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

SCALES = "K, M or B"
"""In the place of a unit, this stands for the suffixes of thousands, millions and billions."""
FEW_LEVELS = 12
"""With fewer different values, a column such as 0, 1, 2, 3+ or 1B, 2B, 3B is a category."""
_POWERS = {"[kK]": 3, "M|mn": 6, "B|bn": 9}
_SUFFIXED = re.compile(r"([-+−]?[$€£¥₹]?\d[\d.,]*|\.\d+)(\s?)((?:[^\W\d_]|°)[^\s\d]{0,11}[23]?)")
_SPACES = r" \x{a0}\x{202f}\x{2009}"
_TO_FLOATS = pc.CastOptions(pa.float64())


def require_all(condition: pa.Array) -> None:
    """Raise a ValueError unless every cell meets the condition."""
    if not pc.all(condition, min_count=0).as_py():
        raise ValueError("another spelling")


def holds(text: pa.Array | pa.ChunkedArray, marks: bytes) -> bool:
    """A quick test of the array's buffers: if it is false, no cell holds any of these bytes."""
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    buffers = (bytes(chunk.buffers()[2] or b"") for chunk in chunks)
    return any(mark in data for data in buffers for mark in marks)


def read_booleans(text: pa.Array) -> pa.Array:
    """Parse true and false, in any letter case."""
    require_all(pc.match_substring_regex(text, "^(?i:true|false)$"))
    return text.cast(pa.bool_())


def read_yes_or_no(text: pa.Array) -> pa.Array:
    """Parse true and false, yes and no, their initials, or 1 and 0."""
    require_all(pc.match_substring_regex(text, r"^(?i:true|false|yes|no|[tfyn]|[01]([.,]0+)?)$"))
    return pc.match_substring_regex(text, "^(?i:[ty1])")


def read_plain_numbers(text: pa.ChunkedArray, point: str) -> pa.ChunkedArray | None:
    """Most columns of most files need no tidying. Return None for the others, and where NaN must be null."""
    if point == ",":
        text = pa.chunked_array(map(_with_marks_swapped, text.chunks), text.type)
    try:
        values = pc.call_function("cast", [text], _TO_FLOATS)
    except pa.ArrowInvalid:
        return None
    return None if math.isnan(pc.call_function("sum", [values]).as_py() or 0) else values


def _with_marks_swapped(text: pa.Array) -> pa.Array:
    """Points for commas and commas for points, in one pass over the bytes of all cells."""
    validity, offsets, data = text.buffers()
    swapped = pa.py_buffer(bytes(data or b"").translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(text.type, len(text), [validity, offsets, swapped], offset=text.offset)


def read_numbers(text: pa.Array, point: str) -> pa.Array:
    """Numbers with this decimal mark, and perhaps marks of thousands, a currency or a percent sign."""
    other = "," if point == "." else "."
    if holds(text, b"\xef"):  # full-width digits
        text = pc.utf8_normalize(text, "NFKC")
    if not holds(text, other.encode() + b" '$%()\xc2\xe2"):
        with suppress(pa.ArrowInvalid):
            return (text if point == "." else pc.replace_substring(text, ",", ".")).cast(pa.float64())
    for pattern, replacement in (
        (rf"[{_SPACES}]*[$€£¥₹][{_SPACES}]*", ""),
        ("[−–]", "-"),
        (r"^\((.*\d%?)\)$|^(.*\d)-$", r"-\1\2"),  # as accountants write negative numbers
        (rf"[{_SPACES}]?%$", "e-2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    group = rf"[{other}{_SPACES}'’]"
    whole = rf"\d*|[1-9]\d?\d?({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"  # the last as in India
    number = rf"^(?i)[-+]?(({whole})([{point}]\d*)?(e[-+]?\d+)?|inf(inity)?)$"
    require_all(pc.match_substring_regex(text, number))
    return pc.replace_substring(pc.replace_substring_regex(text, group, ""), point, ".").cast(pa.float64())


def without_unit(text: pa.Array, unit: str) -> pa.Array:
    """Take the unit off the cells that have it, or turn the suffixes of `SCALES` into exponents."""
    if unit == SCALES:
        for suffix, power in _POWERS.items():
            text = pc.replace_substring_regex(text, rf"(\d)[{_SPACES}]?(?:{suffix})$", rf"\1e{power}")
        return text
    # A word may have a plural and a capital. In a symbol, those change the meaning: ms, mW.
    pattern = f"(?i:{unit.removesuffix('s')}s?)" if unit.isalpha() and len(unit) > 3 else rf"\Q{unit}\E"
    return pc.replace_substring_regex(text, rf"[{_SPACES}]*{pattern}$", "")


def find_unit(cells: list[str], certain: bool) -> str | None:
    """The unit of most of these cells, or `SCALES`. Unless they are `certain` numbers, 2B may be a code."""
    matches = [match for cell in cells if (match := _SUFFIXED.fullmatch(cell))]
    if not matches:
        return None
    distinct = {match[0] for match in matches}
    like_codes = all(re.fullmatch(r"\d\d?([A-Z]{1,3}|st|nd|rd|th)", cell) for cell in distinct)
    if like_codes and len(set(cells)) < FEW_LEVELS and not certain:
        return None
    suffixes = Counter(match[3] for match in matches)
    most = 2 * len(matches) > sum(any(map(str.isdigit, cell)) for cell in cells)
    if all(re.fullmatch("|".join(_POWERS), suffix) for suffix in suffixes):
        # Small numbers have no suffix. But 12B among plain numbers is more likely a seat or a house.
        return SCALES if certain or most or (len(distinct) > 1 and set(suffixes) != {"B"}) else None
    return suffixes.most_common(1)[0][0] if most else None
