"""Reading a file as a saved model expects it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from stagewise.checks.monitor import Monitor
from stagewise.cli.expected import Expected
from stagewise.cli.opening import habits_for
from stagewise.cli.roles import Roles
from stagewise.fitting.offsets import ROLES
from stagewise.io.files import TableFile
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.notes import note
from stagewise.tables.levels import LevelMatcher
from stagewise.tables.schema import Column, Schema

FeatureBatch: TypeAlias = pa.Table | Array
"""A batch as a model takes it."""
_MONITORED_ROWS = 4096  # of a batch: they fix a share to a percent, and cost little to encode again


def offset_roles(expected: Expected, file: TableFile, **others: Any) -> Roles:
    """The file's columns for the offset that the model takes as an argument, among other roles."""
    roles = [role for role in ROLES if role not in expected.offset_columns.positions]
    names = {role: name for role in roles if (name := expected.noted(role, str))}
    if expected.uses_offset and not names:
        raise ValueError("The model was fitted with an offset. Name its column with --offset or --exposure.")
    others |= {role: file.find(name)[0] for role, name in names.items()}
    return Roles(**others)


def shift(offset: Array | None) -> dict[str, Array]:
    """Keyword arguments for a model's methods. Not every model takes an offset."""
    return {} if offset is None else {"offset": offset}


def kind_to_read(column: Column) -> str:
    """Levels that are numbers are read as numbers, unless floats would round them."""
    return "number" if column.levels and column.takes_numbers else column.kind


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


def _count_unusual(monitor: Monitor, schema: Schema, X: pa.Table) -> tuple[Array, int]:
    """The monitor's counts for a batch, and the rows that they stand for. A long batch is sampled."""
    step = max(1, len(X) // _MONITORED_ROWS)
    if step > 1:
        X = X.filter(uniforms(0, np.arange(len(X))) < 1 / step)
    return step * monitor.count(schema.encode(X)), step * len(X)


def feature_batches(
    expected: Expected,
    file: TableFile,
    carried: Sequence[str] = (),
    parsed: dict[str, str | None] | None = None,
) -> Iterator[tuple[FeatureBatch, pa.Table]]:
    """Yield each batch as the model's X, and as it stands in the file.

    The second table includes the columns `carried` and `parsed`. The latter are ready for `file.convert`.
    """
    schema = expected.schema
    offset_positions = expected.offset_columns.positions
    parsed = parsed or {}
    known = schema.names or expected.noted("features", list)  # to a schema, 0, 1, 2 are no names
    names = list(map(str, known)) if known else _by_position(schema, file, carried, parsed)
    for role, position in offset_positions.items():
        names[position] = expected.noted(role, str) or names[position]
    names = file.find(*names) if known or offset_positions else names
    columns = list(zip(names, (column.recognised for column in schema.columns), strict=True))
    kinds = {name: kind_to_read(column) for name, column in columns}
    file.settle(kinds | parsed, habits_for(expected, file))
    matchers = {name: LevelMatcher(column) for name, column in columns if column.has_text_levels}
    monitor = expected.monitor
    counts = []
    raw = None
    for raw in file.raw_batches(dict.fromkeys([*names, *carried, *parsed])):
        values = file.convert(raw.select(list(kinds)))
        matched = [matchers[name].match(values[name]) if name in matchers else values[name] for name in names]
        X = pa.table(matched, [column.name for column in schema.columns])
        if monitor is not None:
            counts.append(_count_unusual(monitor, schema, X))
        yield X if expected.takes_tables else schema.encode(X), raw
    file.require_rows(0 if raw is None else len(raw))
    if monitor is not None and counts:
        by_column, rows = zip(*counts, strict=True)
        if message := monitor.message(np.sum(by_column, axis=0), sum(rows)):
            note(message)
    for name, matcher in matchers.items():
        if matcher.unseen and matcher.column.text is None:
            note(
                f"Column {name!r}: {matcher.unseen:,} cell(s) hold levels that the fit saw once or never "
                f"saw, such as {matcher.example[:60]!r}. They count as missing."
            )
