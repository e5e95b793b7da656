"""Columns of dates, typed or as ISO 8601 text, as instants."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array
from stagewise.tables.values import decoded, is_text, to_floats, to_numpy, to_seconds
from stagewise.tables.zones import DAY, offset_of, offsets_at

ZONE_UNKNOWN = (
    "it had no time zone in the fit, but has one now, so its times cannot be compared. "
    "Convert it to the zone that the fit's times were in, and remove the zone."
)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
_OFFSET = r"(:\d\d(?:\.\d+)?)(?:Z|[+-]\d\d(?::?\d\d)?)$"  # with the end of the clock time before it


def _trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def looks_like_iso(values: pa.Array) -> bool:
    """Whether this is text with some cells, each of which is written as a whole ISO date or is blank."""
    if not is_text(values.type) or values.null_count == len(values):
        return False
    first = values[pc.index(values.is_valid(), True).as_py()].as_py().strip()
    if first and not re.fullmatch(_ISO, first):  # most text is ruled out here, at no cost
        return False
    return bool(pc.all(pc.match_substring_regex(_trimmed(values), f"^{_ISO}$")).as_py())


def read_iso(text: pa.Array) -> tuple[Array, Array]:
    """Return clock readings as datetime64, and their offsets in seconds, NaN where none is given."""
    text = _trimmed(text)
    first = text.drop_null()[:1]
    with suppress(pa.ArrowInvalid):  # Arrow is quick, but wants offsets in all cells or in none
        if not pc.any(pc.match_substring_regex(first, _OFFSET)).as_py():
            return to_numpy(text.cast(pa.timestamp("us"))), np.full(len(text), np.nan)
        instants = to_numpy(text.cast(pa.timestamp("us", "UTC")))
        readings = to_numpy(pc.replace_substring_regex(text, _OFFSET, r"\1").cast(pa.timestamp("us")))
        return readings, (readings - instants) / np.timedelta64(1, "s")
    moments = [cell and datetime.datetime.fromisoformat(cell) for cell in text.to_pylist()]
    readings = np.array([moment and moment.replace(tzinfo=None) for moment in moments], "M8[us]")
    offsets = [offset_of(moment) if moment and moment.tzinfo else np.nan for moment in moments]
    return readings, np.array(offsets, np.float64)


def to_instants(values: pa.Array, zone: str | None) -> Array:
    """Return seconds since 1970 in UTC. Times without a zone are readings of the clocks in `zone`.

    If `zone` is None, the readings are taken as they are, and a time that has a zone is an error.
    """
    values = decoded(values)
    if is_text(values.type):
        readings, offsets = read_iso(values)
        if zone is None and not np.isnan(offsets).all():
            raise ValueError(ZONE_UNKNOWN)
        return _from_readings(readings, offsets, zone)
    seconds = to_floats(values, "datetime")
    if np.isnan(seconds).all():
        return seconds
    if getattr(values.type, "tz", None) is None:
        return seconds if zone is None else _from_readings(to_numpy(values), np.nan, zone)
    if zone is None:
        raise ValueError(ZONE_UNKNOWN)
    return seconds


def _from_readings(readings: Array, offsets: Array | float, zone: str | None) -> Array:
    """Subtract each reading's own offset or, where that is NaN, the zone's."""
    if np.isnan(offsets).any():
        usual = 0 if zone is None else offsets_at(zone, to_seconds(readings), on_clock=True)
        offsets = np.where(np.isnan(offsets), usual, offsets)
    return to_seconds(readings - np.asarray(offsets, np.int64).view("m8[s]"))


def offset_samples(text: pa.Array) -> Array:
    """Return rows (instant, offset) that tell the zone of ISO text: the first and last of each day.

    The samples of a table's parts, put together, tell the same zone as those of the whole.
    """
    readings, offsets = read_iso(text)
    given = ~np.isnan(offsets)
    offsets = offsets[given].astype(np.int64)
    instants = readings[given].astype("M8[s]").view(np.int64) - offsets
    table = pa.table({"day": instants // DAY, "offset": offsets, "instant": instants})
    days = table.group_by(["day", "offset"], use_threads=False)
    ends = days.aggregate([("instant", "min"), ("instant", "max")])
    firsts = np.column_stack([ends["instant_min"], ends["offset"]])
    lasts = np.column_stack([ends["instant_max"], ends["offset"]])
    return np.concatenate([firsts, lasts])
