"""Reading and checking times to events.

Encoded targets have four rows, all finite:

- `time`: the last time at which the row is known to have had no event, or that of its event;
- `event`: 1 if it had the event, and 0 if it was censored;
- `entry`: when its observation began, or 0;
- `upper`: above `time` if the event is known only to lie between the two, and otherwise equal to it.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from stagewise.runtime.arrays import Array
from stagewise.tables.containers import as_vector, open_container
from stagewise.validation.inputs import column, finite_numbers, missing

EXACT_COLUMNS = ("time", "event")
INTERVAL_COLUMNS = ("lower", "upper")
ENTRY = "entry"
_FORMS = (
    "a table with the columns 'time' and 'event', or 'lower' and 'upper', and optionally 'entry'; "
    "or scikit-survival's record array"
)


def read_times(y: object, rows: int | None = None, name: str = "y") -> Array:
    """The user's targets as a record array: `time` and `event`, or `lower` and `upper`; and any `entry`."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    given = _named_columns(y, name)
    form = EXACT_COLUMNS if given.keys() - {ENTRY} == set(EXACT_COLUMNS) else INTERVAL_COLUMNS
    if given.keys() - {ENTRY} != set(form):
        raise ValueError(f"{name} must be {_FORMS}. Its columns are {list(given)[:10]}.")
    fields = [*form, ENTRY] if ENTRY in given else list(form)
    rows = len(given[form[0]]) if rows is None else rows
    records = np.empty(rows, [(field, bool if field == "event" else np.float64) for field in fields])
    for field in fields:
        label = f"{name}'s column {field!r}"
        values = column(label, given[field], rows)
        if values.ndim != 1:
            raise ValueError(f"{label} must have one value for each row.")
        records[field] = _events(label, values) if field == "event" else _times(label, values, field)
    return records


def _named_columns(y: object, name: str) -> dict[str, Array]:
    if isinstance(y, Mapping):
        return {key: np.atleast_1d(as_vector(values)) for key, values in y.items()}
    if isinstance(y, np.ndarray) and (fields := y.dtype.names):
        if len(fields) == 2 and y.dtype[0].kind == "b":  # scikit-survival allows any names
            return {"event": y[fields[0]], "time": y[fields[1]]}
        return {field: y[field] for field in fields}
    try:
        table = open_container(y)
    except (TypeError, ValueError):
        table = None
    if table is None or table.names is None:
        raise ValueError(f"{name} must be {_FORMS}. It has no named columns.")
    return {label: table.vector(position) for position, label in enumerate(table.names)}


def _events(label: str, values: Array) -> Array:
    _refuse(missing(values), f"{label} is missing (NaN)")
    if values.dtype.kind in "US":
        values = values.astype(object)
    happened = values == 1
    _refuse(~happened & (values != 0), f"{label} must be 1 or True for an event, else 0 or False, but is not")
    return happened


def _times(label: str, values: Array, field: str) -> Array:
    """An interval's bound may be missing, which leaves that side open."""
    open_ended = np.zeros(len(values), bool)
    if field in INTERVAL_COLUMNS and values.dtype.kind in "fO":
        open_ended = missing(values) | (values == np.inf) if field == "upper" else missing(values)
    times = np.full(len(values), np.inf if field == "upper" else np.nan)
    times[~open_ended] = finite_numbers(label, values[~open_ended])
    _refuse(times < 0, f"Times cannot be negative, but {label} is")
    return times


def has_intervals(records: Array) -> bool:
    """Whether what `read_times` gave has `lower` and `upper`."""
    return "lower" in (records.dtype.names or ())


def encode_times(records: Array, name: str = "y") -> Array:
    """What `read_times` gave, as an array of shape (4, rows)."""
    entry = records[ENTRY] if ENTRY in (records.dtype.names or ()) else np.zeros(len(records))
    if has_intervals(records):
        lower = records["lower"]
        event = np.isfinite(records["upper"])
        _refuse(np.isnan(lower) & ~event, f"{name} has neither a lower nor an upper time")
        _refuse(lower > records["upper"], f"{name} has a lower time above its upper time")
        time = np.where(np.isnan(lower), entry, lower)
        upper = np.where(event, records["upper"], time)
    else:
        time = upper = records["time"]
        event = records["event"]
    _refuse((entry > time) | (entry > upper), f"{name} has an entry after the exit")
    # A row must be at risk for its own event, even if that comes at its entry.
    entry = np.where(event & (entry == upper), np.nextafter(entry, 0), entry)
    return np.array([time, event, entry, upper], np.float64)


def decode_times(y: Array, intervals: bool) -> Array:
    """Encoded targets as a record array. That of exact times without entries is scikit-survival's."""
    time, event, entry, upper = y
    fields = {"event": event > 0, "time": time}
    if intervals:
        fields = {"lower": time, "upper": np.where(event > 0, upper, np.inf)}
    if entry.any():
        fields[ENTRY] = entry
    dtype = [(field, values.dtype) for field, values in fields.items()]
    return np.rec.fromarrays(list(fields.values()), dtype).view(np.ndarray)


def check_times(times: ArrayLike) -> Array:
    """The times at which a user wants survival probabilities, as a vector."""
    given = np.atleast_1d(as_vector(times))
    if given.ndim != 1 or not len(given):
        raise ValueError(f"times must be a number or a list of some, but it has shape {given.shape}.")
    checked = finite_numbers("times", given)
    if (checked < 0).any():
        raise ValueError(f"times cannot be negative, but one is {checked.min():g}.")
    return checked


def interval_censored(y: Array) -> Array:
    """A mask of the encoded rows whose event is known only to lie between two times."""
    return y[3] > y[0]


def _refuse(wrong: Array, fault: str) -> None:
    if count := np.count_nonzero(wrong):
        raise ValueError(f"{fault} in {count:,} of {len(wrong):,} rows.")
