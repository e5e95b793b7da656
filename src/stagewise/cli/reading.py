"""One pass over a file, which settles how `fit` reads it: the columns' types, the features and the task."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.cli.opening import source_notes
from stagewise.cli.profiles import MOST_COUNTED, Profile
from stagewise.cli.roles import NO_LABEL, SINGLE_ROLES, Roles, Screen, floats
from stagewise.io.files import TableFile, is_unnamed
from stagewise.io.spool import Spool
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.tables.cleaning import Cleaning
from stagewise.tables.levels import respell, usual_letter_case
from stagewise.tables.schema import listing
from stagewise.tables.spellings import Spelling
from stagewise.tables.text.recognition import looks_like_phrases
from stagewise.tables.values import from_arrow, kind_of, to_keys, to_numpy

_FEW_LABELS = 10
_LEAST_IDS = 20
_ID_NAME = re.compile(r"(?i:(^|[_ .-])id)$|[a-z]I[Dd]$|^(column1|Unnamed: 0|__index_level_0__)$")
_INDEX_NAME = re.compile(r"Unnamed: 0|__index_level_\d+__")
_SPELLINGS = {",": "decimal comma", "dmy": "day first", "mdy": "month first"}


@dataclass(frozen=True)
class Reading:
    """How a file becomes the arguments of `fit`. It holds no rows, so it can be sent to a worker."""

    file: TableFile
    roles: Roles
    rows: int
    skips: bool
    """Whether some rows are left out."""
    features: list[str]
    """The columns of X. The exposure and the offset come last."""
    respellings: dict[str, dict[str, str]]
    task: str
    labels: pa.Array | None
    """The classes of a single target, as a category's keys."""
    label_type: type
    """`bool`, `int` for whole numbers, or else `str`."""
    readings: dict[str, str]
    """For each column of the file, how it was read."""

    @property
    def categorical(self) -> list[str]:
        return [name for name in self.features if self.roles.kinds.get(name) == "category"]

    @property
    def classes(self) -> Array | None:
        """`labels` as the model names them."""
        if self.labels is None:
            return None
        values = to_numpy(self.labels)  # scikit-learn takes no fractions as labels, so they become text
        return values if values.dtype == object else values.astype(self.label_type)

    @property
    def source(self) -> dict[str, Any]:
        """What other commands must remember."""
        return {
            "target": self.roles.targets[0],
            "targets": self.roles.targets,
            **{role: getattr(self.roles, role) for role in SINGLE_ROLES},
            **source_notes(self.file),
            "features": self.features,
            "readings": self.readings,
        }

    @property
    def cleaning(self) -> Cleaning:
        """How the features' text was read, for the model's schema."""
        known = self.file.spellings
        texts = {position: known[name] for position, name in enumerate(self.features) if name in known}
        return Cleaning(
            spellings={position: spelling.name for position, spelling in texts.items()},
            units={position: spelling.unit for position, spelling in texts.items() if spelling.unit},
            missing=tuple(self.file.options.missing),
        )

    def batches(self, names: list[str], file: TableFile | None = None) -> Iterator[pa.Table]:
        """Read these columns again, from the whole file or a part of it, without the rows left out."""
        events: dict[str, Any] = self.roles.event_columns
        targets = [*self.roles.targets, *events.values()] if self.skips else []
        screen = _screen(Roles(self.roles.targets, kinds=self.roles.kinds, skip_unlabelled=True, **events))
        for batch in (file or self.file).batches(dict.fromkeys([*names, *targets])):
            yield batch.filter(screen.keep(batch)).select(names) if self.skips else batch

    def respelled(self, batch: pa.Table) -> pa.Table:
        for name in self.respellings.keys() & batch.column_names:
            values = respell(batch[name], self.respellings[name])
            batch = batch.set_column(batch.schema.get_field_index(name), name, values)
        return batch

    def target(self, batch: pa.Table) -> Array:
        """Positions in `classes`, or numbers or records with one row for each target."""
        if self.roles.event_columns:
            return self.roles.event_times(batch)[None]
        if self.labels is None:
            return np.array([floats(batch, name) for name in self.roles.targets])
        values = to_keys(from_arrow(batch[self.roles.targets[0]]))
        return pc.index_in(values, self.labels).to_numpy().astype(np.min_scalar_type(-len(self.labels)))[None]


def _screen(roles: Roles) -> Screen:
    return Screen(roles, NO_LABEL if roles.kinds.get(roles.targets[0]) == "category" else ())


class _Tally:
    """What one pass finds."""

    def __init__(self, roles: Roles, spool: Spool | None) -> None:
        self.roles = roles
        self.spool = spool
        self.restart()

    def restart(self) -> Callable[[pa.Table], None]:
        self.screen = _screen(self.roles)
        self.profiles: dict[str, Profile] = {}
        if self.spool is not None:
            self.spool.clear()
        return self._add

    def _add(self, batch: pa.Table) -> None:
        columns = zip(batch.column_names, batch.columns, strict=True)
        self.profiles = self.profiles or {name: self._profile(name, column) for name, column in columns}
        kept = self.screen.keep(batch)
        if not kept.any():
            return
        batch = batch if kept.all() else batch.filter(kept)
        for profile, column in zip(self.profiles.values(), batch.columns, strict=True):
            profile.add(column)
        if self.spool is not None:
            self.spool.append(batch)

    def _profile(self, name: str, column: pa.ChunkedArray) -> Profile:
        if pa.types.is_nested(column.type):
            raise ValueError(f"Column {name!r} holds lists or objects. Leave it out with --drop.")
        kind = kind_of(column)
        declared = self.roles.kinds.get(name)
        role = self.roles.apart.get(name)
        counted = role == "target" or (role is None and (declared or kind) == "category")
        suspect = kind == "category" or (kind == "number" and bool(_ID_NAME.search(name)))
        return Profile(column.type, kind, counted, suspect and not (declared or role))


def survey(file: TableFile, roles: Roles, spool: Spool | None = None) -> Reading:
    """Read the file through. The rows to fit go to `spool`, before their letter case is merged."""
    kinds = _kinds(file, roles)
    tally = _Tally(roles, spool)
    file.require_rows(file.scan(kinds, tally.restart))
    tally.screen.finish()
    profiles = tally.profiles
    task = _task(roles, profiles)
    target = roles.targets[0]
    single = task == "classification" and len(roles.targets) == 1
    converted = target in file.habits.units or profiles[target].kind == "duration"
    if single and converted and target not in roles.kinds:
        # Classes such as "36 months" keep their text.
        return survey(file, replace(roles, kinds=roles.kinds | {target: "category"}), spool)
    _note_conversions(file, roles.targets, profiles)
    respellings = {
        name: changes
        for name, profile in profiles.items()
        if kinds[name] is None and (changes := _merge_letter_case(name, profile))
    }
    left_out = dict.fromkeys(roles.drop, "dropped") | roles.apart
    for name in kinds.keys() - left_out.keys() - roles.kinds.keys() - {roles.time}:
        if reason := _useless(profiles[name]) or _index(name, profiles[name], file.names):
            left_out[name] = f"left out: {reason}"
    if not (features := [name for name in kinds if name not in left_out]):
        raise ValueError(f"{file.path} has no column to predict {listing(roles.targets)} from.")
    return Reading(
        file,
        roles,
        rows=tally.screen.kept,
        skips=tally.screen.kept < tally.screen.rows,
        features=[*features, *dict.fromkeys(roles.offset_columns.values())],
        respellings=respellings,
        task=task,
        labels=_labels(target, profiles[target]) if single else None,
        label_type=_label_type(profiles[target]),
        readings={
            name: left_out.get(name) or _in_words(profiles[name], kinds[name], file.spellings.get(name))
            for name in file.names
        },
    )


def _note_conversions(file: TableFile, targets: list[str], profiles: dict[str, Profile]) -> None:
    if units := [f"{name!r} in {unit}" for name, unit in file.habits.units.items()]:
        note(f"Read numbers with a unit or a scale: {', '.join(units[:20])}. --categorical keeps the text.")
    for name in targets:
        if profiles[name].kind == "duration":
            note(f"The target {name!r} holds durations or times of day. Predictions are in seconds.")


def _label_type(profile: Profile) -> type:
    if profile.kind == "boolean":
        return bool
    return int if profile.kind == "number" and profile.whole else str


def _kinds(file: TableFile, roles: Roles) -> dict[str, str | None]:
    wanted = [name for name in file.names if name not in roles.drop or name in (*roles.apart, roles.time)]
    numeric = {name: "quantity" for name, kind in roles.kinds.items() if kind == "number" and name in wanted}
    kinds = {name: roles.kinds.get(name) for name in wanted} | numeric | roles.numbers
    if roles.event_columns:
        kinds |= roles.event_kinds | {roles.targets[0]: "quantity"}
    if roles.task == "regression" or (roles.task and len(roles.targets) > 1):
        kinds |= dict.fromkeys(roles.targets, "quantity" if roles.task == "regression" else "boolean")
    return kinds | ({roles.group: "category"} if roles.group else {})


def _merge_letter_case(name: str, profile: Profile) -> dict[str, str]:
    if profile.type != pa.string() or profile.counts is None:
        return {}
    changes = usual_letter_case(name, profile.counts)
    for typed, meant in changes.items():
        profile.counts[meant] += profile.counts.pop(typed)
    return changes


def _useless(profile: Profile) -> str | None:
    """Why a column cannot help on new rows. In a sorted file, an id even gives away the target."""
    if profile.missing == profile.rows:
        return "empty"
    if profile.rows < _LEAST_IDS or not (profile.whole and profile.distinct):
        return None
    if profile.kind == "number":
        return "an id, different in every row (--numeric keeps it)"
    return None if looks_like_phrases(profile.first_texts) else "text that is different in every row"


def _index(name: str, profile: Profile, names: list[str]) -> str | None:
    """Like `_useless`, for the row labels that pandas writes. They may repeat, as after `concat`."""
    numbered_rows = name == "column1" and profile.kind == "number" and profile.whole
    if numbered_rows and not all(map(is_unnamed, names)):
        return "the index of a dataframe (--numeric keeps it)"
    if _INDEX_NAME.fullmatch(name) and profile.kind != "datetime":
        return "the index of a dataframe (--numeric or --categorical keeps it)"
    return None


def _task(roles: Roles, profiles: dict[str, Profile]) -> str:
    targets = {name: profiles[name] for name in roles.targets}
    for name, profile in targets.items():
        if profile.kind == "datetime":
            raise ValueError(f"The target {name!r} holds dates. It must hold numbers, durations or labels.")
        if profile.infinite:
            raise ValueError(f"The target {name!r} is infinite in {profile.infinite:,} row(s).")
    if len(targets) > 1:
        return _task_of_several(targets, roles.task)
    if profile.kind == "duration":
        return roles.task or "regression"
    if roles.task or profile.kind != "number" or roles.kinds.get(name) == "category":
        return roles.task or "classification"
    count = len(profile.counts or ())
    few = count == 2 or 2 < count <= min(_FEW_LABELS, profile.rows / 5)
    return "classification" if profile.whole and few else "regression"


def _task_of_several(targets: dict[str, Profile], task: str | None) -> str:
    others = [name for name, profile in targets.items() if not set(profile.counts or [None]) <= {0, 1}]
    texts = [name for name, profile in targets.items() if profile.kind == "category"]
    if odd := others if task == "classification" else texts:
        raise ValueError(
            f"Several targets must all hold numbers, or all be true or false, unlike {listing(odd)}. "
            "For yes and no, pass --task classification."
        )
    return task or ("regression" if others else "classification")


def _labels(name: str, profile: Profile) -> pa.Array:
    counts = profile.counts or Counter()
    if not 0 < len(counts) <= max(20, profile.rows / 2):
        raise ValueError(
            f"The target {name!r} has {_how_many(profile)} different values in {profile.rows:,} rows, "
            f"too many for classes: {listing(profile.examples)} and so on. "
            "If it is a quantity, pass --task regression."
        )
    if len(counts) == 1:
        raise ValueError(
            f"The target {name!r} is {listing(list(counts))} in every row. Classes need two values."
        )
    return from_arrow(pa.array(sorted(counts)))


def _how_many(profile: Profile) -> str:
    return f"over {MOST_COUNTED:,}" if profile.counts is None else f"{len(profile.counts):,}"


def _in_words(profile: Profile, kind: str | None, spelling: Spelling | None) -> str:
    if kind == "quantity":
        kind = "duration" if profile.kind == "duration" else "number"
    parts = [kind or profile.kind]
    if parts == ["category"]:
        parts.append(f"{_how_many(profile)} levels")
    if spelling and spelling.name in _SPELLINGS:
        parts.append(_SPELLINGS[spelling.name])
    if profile.missing:
        parts.append(f"{profile.missing:,} missing")
    return ", ".join(parts)
