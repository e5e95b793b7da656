"""pandas' intervals, which `pd.cut` gives as class labels, in a model file and as text."""

import datetime
import importlib
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas

from stagewise.runtime.arrays import Array


def is_interval(value: object) -> bool:
    """Whether a value is a pandas Interval."""
    pandas = get_pandas()  # None unless the program has imported it
    return pandas is not None and isinstance(value, pandas.Interval)


def holds_intervals(labels: Array) -> bool:
    """Whether labels are pandas Intervals, as `pd.cut` makes them."""
    return labels.dtype == object and labels.size > 0 and is_interval(labels.flat[0])


def intervals_as_text(labels: Array) -> Array:
    """Return intervals as text such as "(0, 2]", for code that takes no such labels, and others unchanged."""
    return labels.astype(str).astype(object) if holds_intervals(labels) else labels


def interval_fields(interval: Any) -> list[object]:
    """Return the ends, the closed side and the time zone, as values that a model file can hold."""
    ends = [getattr(end, "asm8", end) for end in (interval.left, interval.right)]  # times as NumPy's, in UTC
    zone: datetime.tzinfo | None = getattr(interval.left, "tzinfo", None)
    return [*ends, interval.closed, zone and str(zone)]


def build_interval(left: Any, right: Any, closed: str, zone: str | None) -> object:
    """Invert `interval_fields`."""
    try:
        pandas = importlib.import_module("pandas")
    except ModuleNotFoundError as error:
        raise ImportError("This model's labels are pandas intervals. Install pandas to load it.") from error
    if isinstance(left, np.datetime64):
        left, right = (pandas.Timestamp(end, tz=zone and "UTC") for end in (left, right))
        if zone is not None:
            left = left.tz_convert(zone)
            right = right.tz_convert(zone)
    elif isinstance(left, np.timedelta64):
        left = pandas.Timedelta(left)
        right = pandas.Timedelta(right)
    return pandas.Interval(left, right, closed)
