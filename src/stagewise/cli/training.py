"""From a file and the roles of its columns to the arguments of `fit`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.runtime.arrays import Array
from stagewise.tables.files import TableFile
from stagewise.tables.levels import merge_letter_case
from stagewise.tables.options import note
from stagewise.tables.schema import as_vector, listing
from stagewise.tables.values import decoded, from_arrow, kind_of, to_floats

MOST_CLASSES = 1000
_FEW_LABELS = 10
_NO_LABEL = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_ID_NAME = re.compile(r"(?i:(^|[_ .-])id)$|[a-z]I[Dd]$|^(column1|Unnamed: 0|__index_level_0__)$")


@dataclass(frozen=True)
class Roles:
    """What the flags say about the columns, by the file's own names."""

    target: str
    task: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    drop: list[str] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    skip_unlabelled: bool = False

    def __post_init__(self) -> None:
        if (
            len(self.apart) < 1 + (self.weight is not None) + (self.group is not None)
            or self.time in self.apart
        ):
            raise ValueError("--target, --weight, --group and --time must name different columns.")
        if self.group and self.time:
            raise ValueError("--group and --time each decide the folds. Pass only one of them.")

    @property
    def apart(self) -> dict[str, str]:
        """The columns that have a role, and so are not features."""
        roles = ((self.target, "target"), (self.weight, "weight"), (self.group, "group"))
        return {name: role for name, role in roles if name is not None}


@dataclass(frozen=True)
class Training:
    """The rows to fit, in time order if there is a time column."""

    X: pa.Table
    y: Array
    sample_weight: Array | None
    groups: Array | None
    task: str
    categorical: list[str]
    readings: dict[str, str]
    """For each column of the file, how it was read."""
    source: dict[str, Any]
    """What `predict` and `evaluate` must remember."""


def load_training(file: TableFile, roles: Roles) -> Training:
    """Read the whole table, and choose its features and its task."""
    wanted = [name for name in file.names if name not in roles.drop or name in (*roles.apart, roles.time)]
    kinds = {name: roles.kinds.get(name) for name in wanted}
    if roles.task == "regression":
        kinds[roles.target] = "number"
    kinds |= {name: kind for name, kind in ((roles.weight, "number"), (roles.group, "category")) if name}
    table = file.read(kinds)
    merged = [merge_letter_case(name, table[name]) if kinds[name] is None else table[name] for name in kinds]
    table = pa.table(merged, list(kinds))
    labels = _NO_LABEL if kinds[roles.target] == "category" else ()
    rows = labelled_rows(table[roles.target], roles.target, roles.skip_unlabelled, labels)
    table = table if rows.all() else table.filter(rows)
    if roles.time:
        table = table.take(np.argsort(_times(table, roles.time), kind="stable"))
    left_out = dict.fromkeys(roles.drop, "dropped") | roles.apart
    for name in kinds.keys() - left_out.keys() - roles.kinds.keys():
        if reason := _useless(name, table[name]):
            left_out[name] = f"left out: {reason}"
    features = [name for name in kinds if name not in left_out]
    if not features:
        raise ValueError(f"{file.path} has no column to predict {roles.target!r} from.")
    y, task = _target(table, roles)
    categorical = [name for name in features if kinds[name] == "category"]
    return Training(
        X=table.select(features),
        y=y,
        sample_weight=weights(table, roles.weight),
        groups=_groups(table, roles.group),
        task=task,
        categorical=categorical,
        readings={
            name: left_out.get(name) or _reading(file, table, name, kinds[name]) for name in file.names
        },
        source={
            **{role: getattr(roles, role) for role in ("target", "weight", "group", "time")},
            "separator": file.separator,
            "spellings": file.habits,
            "missing": list(file.options.missing),
        },
    )


def labelled_rows(column: pa.ChunkedArray, name: str, skip: bool, labels: Sequence[Any] = ()) -> Array:
    """A mask of the rows with a target. Others are an error, unless `skip`. `labels` are never missing."""
    values = decoded(from_arrow(column))
    absent = np.asarray(values.is_null(nan_is_null=True))
    marks = [mark for mark in _NO_LABEL if mark not in labels]
    if values.type == pa.large_string():
        absent = absent | np.asarray(pc.is_in(values, pa.array(marks, values.type)))
    if absent.all():
        raise ValueError(f"The target {name!r} has no values.")
    if absent.any() and not skip:
        first = values[absent.argmax()].as_py()
        raise ValueError(
            f"The target {name!r} is missing in {absent.sum():,} of {len(absent):,} rows, first in row "
            f"{absent.argmax() + 1}. Pass --skip-unlabelled to leave them out."
            + (f" If {first!r} is a class, fit with --categorical {name!r}." if first in marks else "")
        )
    if absent.any():
        note(f"Left out {absent.sum():,} row(s) whose target is missing.")
    return ~absent


def weights(table: pa.Table, name: str | None) -> Array | None:
    if name is None:
        return None
    values = to_floats(from_arrow(table[name]), "number")
    if bad := np.count_nonzero(~(np.isfinite(values) & (values >= 0))):
        raise ValueError(f"The weight {name!r} is missing, infinite or negative in {bad:,} row(s).")
    if not values.any():
        raise ValueError(f"The weight {name!r} is zero in every row.")
    return values


def _complete(table: pa.Table, name: str, role: str) -> pa.Array:
    values = decoded(from_arrow(table[name]))
    if count := pc.sum(values.is_null(nan_is_null=True)).as_py():
        raise ValueError(f"The {role} column {name!r} is missing in {count:,} row(s).")
    return values


def _groups(table: pa.Table, name: str | None) -> Array | None:
    return None if name is None else _complete(table, name, "group").dictionary_encode().indices.to_numpy()


def _times(table: pa.Table, name: str) -> Array:
    values = _complete(table, name, "time")
    if kind_of(values) == "category":
        raise ValueError(f"The time column {name!r} must hold dates or numbers, not {values[0].as_py()!r}.")
    return to_floats(values, kind_of(values))


def _useless(name: str, column: pa.ChunkedArray) -> str | None:
    """Why a column cannot help on new rows. In a sorted file, an id even gives away the target."""
    if column.null_count == len(column):
        return "empty"
    if pa.types.is_nested(column.type):
        raise ValueError(f"Column {name!r} holds lists or objects. Leave it out with --drop.")
    kind = kind_of(column)
    if kind == "number" and _ID_NAME.search(name):
        values = as_vector(column)
        if len(values) >= 20 and np.all(values == np.floor(values)) and len(np.unique(values)) == len(values):
            return "an id, different in every row (--numeric keeps it)"
    if (
        kind == "category"
        and len(column) >= 20
        and all(len(pc.unique(x)) == len(x) for x in (column[:999], column))
    ):
        return "text that is different in every row"
    return None


def _target(table: pa.Table, roles: Roles) -> tuple[Array, str]:
    name = roles.target
    kind = kind_of(table[name])
    if kind in ("datetime", "duration"):
        raise ValueError(f"The target {name!r} holds dates or times. It must hold numbers or class labels.")
    y = as_vector(table[name])
    task = roles.task or (
        "classification" if kind != "number" or roles.kinds.get(name) == "category" else None
    )
    if kind == "number" and not np.isfinite(y).all():
        raise ValueError(f"The target {name!r} is infinite in {np.count_nonzero(np.isinf(y)):,} row(s).")
    whole = kind == "number" and bool(np.all((y == np.floor(y)) & (np.abs(y) < 2.0**63)))
    if task == "regression" or (task is None and not whole):
        return y.astype(np.float64), "regression"
    labels = pc.unique(table[name])
    if task is None and not (len(labels) == 2 or 2 < len(labels) <= min(_FEW_LABELS, len(y) / 5)):
        return y.astype(np.float64), "regression"
    if len(labels) > min(MOST_CLASSES, max(20, len(y) / 2)):
        raise ValueError(
            f"The target {name!r} has {len(labels):,} different values in {len(y):,} rows, "
            "too many for classes: "
            f"{listing(labels[:4].to_pylist())} and so on. If it is a quantity, pass --task regression."
        )
    if len(labels) == 1:
        raise ValueError(
            f"The target {name!r} is {labels[0].as_py()!r} in every row. Classes need two values."
        )
    if kind == "number":
        y = y.astype(np.int64) if whole else y.astype(str)  # scikit-learn takes no fractions as labels
    return y, "classification"


def _reading(file: TableFile, table: pa.Table, name: str, kind: str | None) -> str:
    values = table[name]
    kind = kind or kind_of(values)
    parts = [kind]
    if kind == "category":
        parts.append(f"{len(pc.unique(values).drop_null()):,} levels")
    details = {",": "decimal comma", "dmy": "day first", "mdy": "month first"}
    if file.spellings.get(name) in details:
        parts.append(details[file.spellings[name]])
    if values.null_count:
        parts.append(f"{values.null_count:,} missing")
    return ", ".join(parts)
