"""What a model expects of a file, and loading a model for the commands that apply it."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import stagewise
from stagewise.checks.monitor import Monitor
from stagewise.fitting.offsets import ROLES, OffsetColumns
from stagewise.inference.assessment import task_of
from stagewise.inference.source import Note, noted, source_of
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema

Loaded: TypeAlias = Any
"""A fitted estimator of any family, or the `SavedModel` that stands for one."""


@dataclass(frozen=True)
class Expected:
    """All that decides how a file is read for a model, whether that is saved or about to be fitted."""

    schema: Schema
    source: Mapping[str, object]
    """The notes of `stagewise fit` on its own file."""
    offset_columns: OffsetColumns
    labels: Array | None = None
    """The task's `labels`."""
    target_count: int | None = None
    """How many columns the model was fitted to predict, if it says."""
    uses_offset: bool = False
    """Whether the model takes an offset as an argument."""
    takes_tables: bool = True
    """False for a model that keeps no schema and no column names, which gets an array."""
    monitor: Monitor | None = None

    @classmethod
    def of(cls, model: Loaded) -> "Expected":
        """Describe a fitted estimator that predicts."""
        schema = getattr(model, "schema_", None)
        names = getattr(model, "feature_names_in_", None)
        plain = Schema(model.n_features_in_, None if names is None else tuple(map(str, names)), {})
        return cls(
            schema=schema or plain,
            source=source_of(model),
            offset_columns=getattr(model, "offset_columns_", OffsetColumns()),
            labels=task_of(model).labels(),
            target_count=model.task_.targets if hasattr(model, "task_") else None,
            uses_offset=getattr(model, "uses_offset_", False),
            takes_tables=schema is not None or names is not None,
            monitor=getattr(model, "monitor_", None),
        )

    def noted(self, key: str, kind: type[Note]) -> Note:
        """Return one of the notes in `source`, or an empty `kind`."""
        return noted(self.source, key, kind)

    def with_columns(self, given: Mapping[str, str]) -> "Expected":
        """Return a copy that finds the offset or the exposure in the columns `given` by role."""
        source = dict(self.source)
        positions = self.offset_columns.positions
        if not all(source.get(role) for role in given if role not in positions):
            # A role that the fit did not have replaces the other, and does not add to it.
            source |= {role: None for role in ROLES if role not in positions}
        if features := self.noted("features", list):
            renamed = {positions[role]: name for role, name in given.items() if role in positions}
            source["features"] = [renamed.get(position, name) for position, name in enumerate(features)]
        return replace(self, source={**source, **given})


def load_predictor(
    path: Path,
    offset: str | None = None,
    exposure: str | None = None,
    load: Callable[[Path], Loaded] | None = None,
) -> tuple[Loaded, Expected]:
    """Load a model, and what it expects of a file. An `offset` or `exposure` column replaces the fit's."""
    saved = (load or stagewise.load)(path)
    if not hasattr(saved, "predict"):
        raise ValueError(f"{path} holds a {type(saved).__name__}, which makes no predictions.")
    model = _with_text_labels(saved)
    expected = Expected.of(model)
    given = {role: name for role, name in (("offset", offset), ("exposure", exposure)) if name}
    if arguments := given.keys() - expected.offset_columns.positions.keys():
        _check_takes_arguments(model, expected, path, arguments)
    return model, expected.with_columns(given)


def _with_text_labels(model: Loaded) -> Loaded:
    """Return a copy whose labels are as files hold them."""
    copied = copy.copy(model)
    if "task_" in vars(model):
        copied.task_ = model.task_.as_text()
    return copied


def _check_takes_arguments(model: Loaded, expected: Expected, path: Path, roles: Collection[str]) -> None:
    if not expected.uses_offset:
        if own := list(expected.offset_columns.positions):
            raise ValueError(f"{path} was fitted with an {own[0]} only. Name its column with --{own[0]}.")
        raise ValueError(f"{path} was fitted without an offset or an exposure.")
    if "exposure" in roles and not task_of(model).takes_exposure:
        raise ValueError("--exposure needs a model with the loss poisson, gamma or tweedie.")
