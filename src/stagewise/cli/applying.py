"""Reading a file as a saved model expects it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

import stagewise
from stagewise.cli.opening import habits_for, remembered
from stagewise.cli.roles import Roles
from stagewise.io.files import TableFile
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.tables.levels import LevelMatcher
from stagewise.tables.schema import Column, Schema

_NO_OFFSET = {"offset": None, "exposure": None}


def load_predictor(path: Path, offset: str | None = None, exposure: str | None = None) -> Any:
    """Load a model. Columns named for its `offset` or `exposure` replace those of the fit."""
    model = stagewise.load(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which makes no predictions.")
    if "task_" in vars(model):
        model.task_ = model.task_.as_text()  # as files hold them
    given = {role: name for role, name in (("offset", offset), ("exposure", exposure)) if name}
    if not given:
        return model
    known = getattr(model, "source_", None)
    known = known if isinstance(known, dict) else {}
    columns = offset_positions(model)
    if arguments := given.keys() - columns.keys():
        _check_takes_argument(model, path, arguments)
        if not all(map(known.get, arguments)):
            known = known | dict.fromkeys(_NO_OFFSET.keys() - columns.keys())
    if features := remembered(model, "features", list):
        renamed = {columns[role]: name for role, name in given.items() if role in columns}
        known = known | {"features": [renamed.get(at, name) for at, name in enumerate(features)]}
    model.source_ = known | given
    return model


def _check_takes_argument(model: Any, path: Path, roles: Collection[str]) -> None:
    if not getattr(model, "uses_offset_", False):
        if own := list(offset_positions(model)):
            raise ValueError(f"{path} was fitted with an {own[0]} only. Name its column with --{own[0]}.")
        raise ValueError(f"{path} was fitted without an offset or an exposure.")
    if "exposure" in roles and getattr(model.task_, "power", None) is None:
        raise ValueError("--exposure needs a model with the loss poisson, gamma or tweedie.")


def offset_positions(model: Any) -> dict[str, int]:
    """Where the model's X has its exposure and its offset, by role."""
    return model.offset_columns_.positions if hasattr(model, "offset_columns_") else {}


def target_count(model: Any) -> int | None:
    """How many columns the model was fitted to predict, if it says."""
    return model.task_.targets if hasattr(model, "task_") else None


def offset_roles(model: Any, file: TableFile, **others: Any) -> Roles:
    """The file's columns for the offset that the model takes as an argument, among other roles."""
    roles = [role for role in _NO_OFFSET if role not in offset_positions(model)]
    names = {role: name for role in roles if (name := remembered(model, role, str))}
    if getattr(model, "uses_offset_", False) and not names:
        raise ValueError("The model was fitted with an offset. Name its column with --offset or --exposure.")
    others |= {role: file.find(name)[0] for role, name in names.items()}
    return Roles(**others)


def shift(offset: Array | None) -> dict[str, Array]:
    """Keyword arguments for a model's methods. Not every model takes an offset."""
    return {} if offset is None else {"offset": offset}


def kind_to_read(column: Column) -> str:
    """Levels that are numbers are read as numbers, unless floats would round them."""
    return "number" if column.levels and column.takes_numbers else column.kind


def _schema(model: Any) -> Schema:
    if hasattr(model, "schema_"):
        return model.schema_
    names = getattr(model, "feature_names_in_", None)
    return Schema(model.n_features_in_, None if names is None else tuple(map(str, names)), {})


def _by_position(
    schema: Schema, file: TableFile, carried: Sequence[str], labels: Collection[str]
) -> list[str]:
    names = [name for name in file.names if name not in labels]
    if len(names) > schema.width:
        names = [name for name in names if name not in carried]
    if len(names) != schema.width:
        raise ValueError(
            f"The model was fitted to {schema.width} columns without names, so they are matched by position, "
            f"but {file.path} has {len(names)}."
        )
    return names


def feature_batches(
    model: Any, file: TableFile, carried: Sequence[str] = (), parsed: dict[str, str | None] | None = None
) -> Iterator[tuple[Any, pa.Table]]:
    """Yield each batch as the model's X, and as it stands in the file.

    The second table includes the columns `carried` and `parsed`. The latter are ready for `file.convert`.
    """
    schema, parsed = _schema(model), parsed or {}
    known = schema.names or remembered(model, "features", list)  # to a schema, 0, 1, 2 are no names
    names = list(map(str, known)) if known else _by_position(schema, file, carried, parsed)
    for role, position in offset_positions(model).items():
        names[position] = remembered(model, role, str) or names[position]
    names = file.find(*names) if known or offset_positions(model) else names
    columns = list(zip(names, (column.recognised for column in schema.columns), strict=True))
    kinds = {name: kind_to_read(column) for name, column in columns}
    file.settle(kinds | parsed, habits_for(model, file))
    texts = (
        (name, column) for name, column in columns if column.levels and isinstance(column.levels[0], str)
    )
    matchers = {name: LevelMatcher(column) for name, column in texts}
    raw = None
    for raw in file.raw_batches(dict.fromkeys([*names, *carried, *parsed])):
        values = file.convert(raw.select(list(kinds)))
        matched = [matchers[name].match(values[name]) if name in matchers else values[name] for name in names]
        X = pa.table(matched, [column.name for column in schema.columns])
        yield X if schema.names or hasattr(model, "schema_") else schema.encode(X), raw
    file.require_rows(0 if raw is None else len(raw))
    for name, matcher in matchers.items():
        if matcher.unseen:
            note(
                f"Column {name!r}: {matcher.unseen:,} cell(s) hold levels that the fit saw once or never "
                f"saw, such as {matcher.example[:60]!r}. They count as missing."
            )
