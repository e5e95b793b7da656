"""The features of a date: its instant, and its place in the calendar of a time zone."""

import datetime

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.tables.zones import DAY, offset_at, offset_of, offsets_at, rules_of

CALENDAR_PARTS = ("month", "day", "weekday", "day_of_year", "hour")
_HOUR = 3600
_ORDINAL_OF_1970 = datetime.date(1970, 1, 1).toordinal()


def calendar_features(seconds: Array, zone: str | None) -> Array:
    """Return a row of the instants, and a row for each of their `CALENDAR_PARTS` in the zone."""
    missing = np.isnan(seconds)
    clock = seconds if zone is None else seconds + offsets_at(zone, seconds)
    day_numbers = np.floor(np.where(missing, 0, clock) / DAY).astype(np.int64)
    hours = (clock - day_numbers * DAY) / _HOUR
    features = np.array([seconds, *_date_parts(day_numbers), hours])
    features[:, missing] = np.nan
    return features


def _date_parts(day_numbers: Array) -> list[Array]:
    """Return the month, day, weekday and day of the year, for days counted from 1970."""
    if len(day_numbers) > 1 and np.ptp(day_numbers) < len(day_numbers) - 1:
        # NumPy's calendar is slow, and a long column spans few days: work out each day once.
        first = day_numbers.min()
        positions = day_numbers - first
        return [part[positions] for part in _date_parts(np.arange(first, day_numbers.max() + 1))]
    days = day_numbers.view("M8[D]")
    months = days.astype("M8[M]")
    return [
        months.view(np.int64) % 12 + 1,
        (days - months).view(np.int64) + 1,
        (day_numbers + 3) % 7,  # Monday is 0, and 1970 began on a Thursday
        (days - days.astype("M8[Y]")).view(np.int64) + 1,
    ]


def moment_features(moment: datetime.datetime, zone: str | None) -> tuple[float, ...]:
    """Return `calendar_features` for one time, without the overhead of arrays.

    A time without a zone is a reading of the clocks in `zone`.
    """
    whole = (moment.toordinal() - _ORDINAL_OF_1970) * DAY
    whole += moment.hour * _HOUR + moment.minute * 60 + moment.second
    if moment.tzinfo is not None:
        whole -= offset_of(moment)
    elif zone is not None:
        reading = datetime.datetime.combine(moment.date(), moment.time().replace(fold=0), rules_of(zone))
        whole -= offset_of(reading)
    nanoseconds = 1000 * moment.microsecond + getattr(moment, "nanosecond", 0)
    seconds = whole + nanoseconds / 1e9
    clock = seconds if zone is None else seconds + offset_at(zone, int(seconds // 1))
    day_number, time_of_day = divmod(clock, DAY)
    date = datetime.date.fromordinal(int(day_number) + _ORDINAL_OF_1970)
    day_of_year = date.toordinal() - datetime.date(date.year, 1, 1).toordinal() + 1
    return seconds, date.month, date.day, date.weekday(), day_of_year, time_of_day / _HOUR
