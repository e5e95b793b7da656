"""The columns that are not features: which they are, which rows they rule out, and their values."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.tables.values import decoded, from_arrow, kind_of, to_floats
from stagewise.tasks.survival.targets import read_times

NO_LABEL = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
EVENT_ROLES = ("event", "upper", "entry")
"""The columns that, with a target of times, say who had the event and when."""
SINGLE_ROLES = (*EVENT_ROLES, "weight", "group", "query", "time", "offset", "exposure")


@dataclass(frozen=True)
class Roles:
    """What the flags say about the columns, by the file's own names."""

    targets: list[str] = field(default_factory=list)
    task: str | None = None
    weight: str | None = None
    group: str | None = None
    query: str | None = None
    """For ranking. It is also the `group`."""
    time: str | None = None
    offset: str | None = None
    exposure: str | None = None
    event: str | None = None
    upper: str | None = None
    entry: str | None = None
    drop: list[str] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    skip_unlabelled: bool = False

    def __post_init__(self) -> None:
        self._check_query()
        named = [*self.targets, *filter(None, (self.weight, self.group, self.time))]
        if len(set(named)) < len(named) or {self.offset, self.exposure} & {*self.targets, self.group} - {
            None
        }:
            raise ValueError("--target, --weight, --group, --time and --offset must name different columns.")
        self._check_event_columns()
        if self.group and self.time:
            raise ValueError("--group and --time each decide the folds. Pass only one of them.")

    def _check_query(self) -> None:
        if self.task != "ranking":
            return
        if not self.query or len(self.targets) != 1 or self.query in (*self.targets, self.weight):
            raise ValueError("Ranking needs one --target of relevance, and a column of its own for --query.")
        if self.group != self.query or self.time:
            raise ValueError("--query decides the folds, so --group and --time do not apply.")

    def _check_event_columns(self) -> None:
        if not self.event_columns and self.task != "survival":
            return
        if bool(self.event) == bool(self.upper) or len(self.targets) != 1:
            raise ValueError("Survival needs one --target of times, and either --event or --upper.")
        names = [*self.targets, *self.event_columns.values()]
        if len(set(names)) < len(names) or {self.weight, self.group, self.offset} & set(names):
            raise ValueError("--target, --event, --upper and --entry must each name a column of their own.")

    @property
    def event_columns(self) -> dict[str, str]:
        """Those of the `EVENT_ROLES` that have a column, with its name."""
        return {role: name for role in EVENT_ROLES if (name := getattr(self, role))}

    @property
    def event_kinds(self) -> dict[str, str | None]:
        """The `event_columns`, as kinds to read."""
        return {
            name: "boolean" if role == "event" else "quantity" for role, name in self.event_columns.items()
        }

    def event_times(self, batch: pa.Table) -> Array:
        """The target and the `event_columns`, as the record array that survival estimators take."""
        names = {"lower" if self.upper else "time": self.targets[0]} | self.event_columns
        return read_times({field: floats(batch, name) for field, name in names.items()})

    @property
    def apart(self) -> dict[str, str]:
        """The columns that are not features, each with its role."""
        singles = {getattr(self, role): role for role in SINGLE_ROLES if role != "time"}
        return dict.fromkeys(self.targets, "target") | {name: role for name, role in singles.items() if name}

    @property
    def offset_columns(self) -> dict[str, str]:
        """The exposure's and the offset's column, by role. A fit gets them as columns of X."""
        return {role: name for role in ("exposure", "offset") if (name := getattr(self, role))}

    @property
    def numbers(self) -> dict[str, str | None]:
        """The columns that must hold numbers, as kinds to read."""
        return dict.fromkeys(filter(None, (self.weight, self.offset, self.exposure)), "number")

    def weights(self, batch: pa.Table) -> Array | None:
        return None if self.weight is None else floats(batch, self.weight)

    def offsets(self, batch: pa.Table) -> Array | None:
        """The offset plus the logarithm of the exposure, for a model that takes them as an argument."""
        parts = [floats(batch, self.offset)] if self.offset else []
        parts += [np.log(floats(batch, self.exposure))] if self.exposure else []
        return np.sum(parts, axis=0) if parts else None


def floats(batch: pa.Table, name: str, kind: str = "number") -> Array:
    """A column's values, with durations in seconds."""
    try:
        is_duration = kind_of(batch[name]) == "duration"
        return to_floats(from_arrow(batch[name]), "duration" if is_duration else kind)
    except (TypeError, ValueError):
        raise ValueError(f"Column {name!r} must hold numbers, not {batch[name].type}.") from None


def times(batch: pa.Table, name: str) -> Array:
    """Return a time column as numbers that put its rows in order."""
    if (kind := kind_of(batch[name])) == "category":
        raise ValueError(
            f"The time column {name!r} must hold dates or numbers, not {batch[name][0].as_py()!r}."
        )
    return floats(batch, name, kind)


def _absent(column: pa.ChunkedArray, marks: Collection[str] = ()) -> Array:
    values = decoded(from_arrow(column))
    absent = np.asarray(values.is_null(nan_is_null=True))
    if marks and values.type == pa.large_string():
        return absent | np.asarray(pc.is_in(values, pa.array(marks, values.type)))
    return absent


def _bad_times(roles: Roles, batch: pa.Table) -> Iterator[tuple[str, Array]]:
    """Each way in which the times of a survival target can be wrong, with a mask of the rows."""
    (target,) = roles.targets
    time = floats(batch, target)
    yield f"The time {target!r} is negative or infinite", (time < 0) | np.isinf(time)
    if name := roles.event:
        yield f"The event {name!r} is neither 0 nor 1", ~np.isin(floats(batch, name), [0, 1])
    if name := roles.upper:
        upper = floats(batch, name)
        yield f"The upper time {name!r} is negative or below {target!r}", upper < np.fmax(time, 0)
        time = np.fmin(time, upper)
    if name := roles.entry:
        entry = floats(batch, name)
        yield f"The entry {name!r} is missing or negative", ~(entry >= 0)
        yield f"The entry {name!r} is after the exit", entry > time


@dataclass
class _Fault:
    first: int
    advice: str
    count: int = 0


class Screen:
    """Takes a file's batches in order, and counts the unusable rows. `labels` are never missing."""

    def __init__(self, roles: Roles, labels: Collection[object] = ()) -> None:
        self.roles = roles
        self.marks = [mark for mark in NO_LABEL if mark not in labels]
        self.rows = self.kept = 0
        self._weighty = roles.weight is None
        self._faults: dict[str, _Fault] = {}

    def keep(self, batch: pa.Table) -> Array:
        """A mask of the rows to use. `finish` says whether the others are an error."""
        kept = np.ones(len(batch), bool)
        for name in filter(None, [*self.roles.targets, self.roles.event]):
            absent = _absent(batch[name], self.marks)
            if self.roles.upper:  # either bound of an interval may be open
                absent = absent & _absent(batch[self.roles.upper], self.marks)
            if absent.any() and not self.roles.skip_unlabelled:
                first = batch[name][int(absent.argmax())].as_py()
                advice = " Pass --skip-unlabelled to leave them out."
                if first in self.marks:
                    advice += f" If {first!r} is a class, fit with --categorical {name!r}."
                self._count(f"The target {name!r} is missing", absent, advice)
            kept &= ~absent
        for fault, bad in self._bad_cells(batch):
            self._count(fault, bad & kept)
            kept &= ~bad
        if not self._weighty:
            self._weighty = bool(floats(batch, str(self.roles.weight))[kept].any())
        self.rows += len(batch)
        self.kept += int(kept.sum())
        return kept

    def _bad_cells(self, batch: pa.Table) -> Iterator[tuple[str, Array]]:
        if name := self.roles.weight:
            values = floats(batch, name)
            yield f"The weight {name!r} is missing, infinite or negative", ~np.isfinite(values) | (values < 0)
        if name := self.roles.offset:
            yield f"The offset {name!r} is missing or infinite", ~np.isfinite(floats(batch, name))
        if name := self.roles.exposure:
            values = floats(batch, name)
            yield f"The exposure {name!r} is missing or not positive", ~np.isfinite(values) | (values <= 0)
        if self.roles.event_columns:
            yield from _bad_times(self.roles, batch)
        grouping = "query" if self.roles.query else "group"
        for role in grouping, "time":
            if name := getattr(self.roles, role):
                yield f"The {role} column {name!r} is missing", _absent(batch[name])

    def _count(self, fault: str, bad: Array, advice: str = "") -> None:
        if bad.any():
            first = _Fault(self.rows + int(bad.argmax()) + 1, advice)
            self._faults.setdefault(fault, first).count += int(bad.sum())

    def finish(self) -> None:
        """Raise if any row so far was at fault, or if none is left."""
        for text, fault in self._faults.items():
            if fault.count == self.rows:
                raise ValueError(f"{text} in every row.")
            share = f"{fault.count:,} of {self.rows:,} rows"
            raise ValueError(f"{text} in {share}, first in row {fault.first:,}.{fault.advice}")
        if not self.kept:
            raise ValueError(f"No row has a value for {' and '.join(map(repr, self.roles.targets))}.")
        if not self._weighty:
            raise ValueError(f"The weight {self.roles.weight!r} is zero in every row.")
        if self.kept < self.rows:
            note(f"Left out {self.rows - self.kept:,} row(s) whose target is missing.")
