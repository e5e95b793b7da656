"""Time zones: their offsets from UTC, and which zone some offsets come from.

A zone is named as in Arrow, "Europe/Oslo" or "+05:30". All rules come from `zoneinfo`, so that columns,
single records and exported graphs agree. Times are seconds since 1970.
"""

import datetime
import re
import zoneinfo
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache

import numpy as np

from stagewise.runtime.arrays import Array

DAY = 86_400
YEAR = 31_556_952  # the Gregorian mean, so 400 of them are a whole number of weeks
CYCLE = 400 * YEAR
FIRST_CHANGE = -170 * YEAR
"""No zone changed its offset before 1800."""
REPEATS_FROM = 130 * YEAR
"""From 2100 on, every zone follows a yearly rule, so its offsets repeat with the calendar's `CYCLE`."""

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_FIXED = re.compile(r"[+-]\d\d:?\d\d")
# Many zones share their present rules. Of those that fit, these are the likeliest to be meant.
_POPULOUS = (
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Australia/Sydney",
)


@cache
def rules_of(zone: str) -> datetime.tzinfo:
    """Return the rules of the zone with this name."""
    if zone == "UTC":
        return datetime.UTC
    if _FIXED.fullmatch(zone):
        return datetime.timezone(datetime.datetime.strptime(zone, "%z").utcoffset() or datetime.timedelta())
    try:
        return zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, OSError):
        raise ValueError(f"the time zone {zone!r} is unknown. Is the package tzdata up to date?") from None


def offset_at(zone: str, instant: int) -> int:
    """Return the seconds by which the zone's clocks are ahead of UTC at one instant."""
    if instant >= REPEATS_FROM:
        instant = REPEATS_FROM + (instant - REPEATS_FROM) % CYCLE
    moment = _EPOCH + datetime.timedelta(0, max(instant, FIRST_CHANGE))
    return offset_of(moment.astimezone(rules_of(zone)))


def offset_of(moment: datetime.datetime) -> int:
    """Return the seconds by which a zoned time is ahead of UTC."""
    return int((moment.utcoffset() or datetime.timedelta()).total_seconds())


@cache
def _changes_in(zone: str, year: int) -> list[tuple[int, int]]:
    """Return (instant, offset) for the start of a year counted from 1970, and for each change in it."""
    start = year * YEAR
    changes = [(start, offset_at(zone, start))]
    for morning in range(start, start + YEAR, DAY):  # no zone has changed twice in a day
        day = range(morning, min(morning + DAY + 1, start + YEAR))
        if (offset := offset_at(zone, day[-1])) != changes[-1][1]:
            second = bisect_left(day, True, key=lambda instant: offset_at(zone, instant) == offset)
            changes.append((day[second], offset))
    return changes


def offset_table(zone: str, years: Iterable[int]) -> tuple[Array, Array]:
    """Return instants, and the offset that holds from each on, for these ascending years from 1970."""
    starts, offsets = np.array([change for year in years for change in _changes_in(zone, year)]).T
    differs = np.append(True, np.diff(offsets) != 0)
    return starts[differs], offsets[differs]


def offsets_at(zone: str, times: Array, on_clock: bool = False) -> Array:
    """Return the zone's offset at each instant or, if `on_clock`, at each reading of its clocks.

    A reading that clocks skip or repeat takes the offset from before the change, as in `datetime`.
    """
    if isinstance(rules_of(zone), datetime.timezone) or not len(times):
        return np.full(len(times), offset_at(zone, 0))
    times = np.where(np.isfinite(times), times, 0).clip(min=FIRST_CHANGE)
    times = np.where(times < REPEATS_FROM, times, REPEATS_FROM + (times - REPEATS_FROM) % CYCLE)
    first_year = int((times.min() - DAY) // YEAR)  # a reading is within a day of its instant
    last_year = int((times.max() + DAY) // YEAR)
    starts, offsets = offset_table(zone, range(first_year, last_year + 1))
    changes = starts[1:]
    if on_clock:
        changes = changes + np.maximum(offsets[:-1], offsets[1:])
    return offsets[np.searchsorted(changes, times, side="right")]


def find_zone(samples: Array) -> str:
    """Return a zone that has these offsets at these instants, or UTC if none does.

    `samples` has a row (instant, offset) for each observation. A single offset is taken to be fixed.
    """
    instants, offsets = samples.T
    distinct, examples = np.unique(offsets, return_index=True)
    if len(distinct) == 1:
        hours, minutes = divmod(abs(int(distinct[0])) // 60, 60)
        sign = "-" if distinct[0] < 0 else "+"
        return f"{sign}{hours:02}:{minutes:02}" if distinct[0] else "UTC"
    for zone in _candidates():
        plausible = all(offset_at(zone, instant) == offset for instant, offset in samples[examples].tolist())
        if plausible and np.array_equal(offsets_at(zone, instants), offsets):
            return zone
    return "UTC"


def _candidates() -> Iterable[str]:
    yield from _POPULOUS
    yield from sorted(zone for zone in zoneinfo.available_timezones() if "/" in zone)
