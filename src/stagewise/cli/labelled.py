"""Reading a labelled file as a model expects it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stagewise.cli.applying import FeatureBatch, feature_batches, kind_to_read, offset_roles
from stagewise.cli.expected import Expected
from stagewise.cli.roles import EVENT_ROLES, Screen, floats
from stagewise.io.files import TableFile
from stagewise.runtime.arrays import Array
from stagewise.tables.levels import LevelMatcher
from stagewise.tables.schema import Column, as_vector, take_rows


class Batch(NamedTuple):
    """`y` is a vector of values or records, or has a column for each of several targets."""

    X: FeatureBatch
    y: Array
    weight: Array | None
    offset: Array | None
    groups: Array | None
    """The query ids, for a ranker."""


def labelled_batches(
    expected: Expected, file: TableFile, targets: list[str], weight: str | None, skip: bool
) -> Iterator[Batch]:
    """The rows that have a target. After the last batch, the others are an error, unless `skip`."""
    if (count := expected.target_count) not in (None, len(targets)):
        raise ValueError(f"The model has {count} target(s), not {len(targets)}. Name each with --target.")
    labels = _labels(expected.labels, len(targets))
    events = {role: file.find(name)[0] for role in EVENT_ROLES if (name := expected.noted(role, str))}
    query = file.find(name)[0] if (name := expected.noted("query", str)) else None
    roles = offset_roles(
        expected, file, targets=targets, weight=weight, query=query, skip_unlabelled=skip, **events
    )
    target_kind = "quantity" if labels.kind == "number" else kind_to_read(labels)
    kinds = dict.fromkeys(targets, target_kind) | roles.numbers | roles.event_kinds
    if query:
        kinds[query] = "category"
    screen = Screen(roles, labels.levels)
    matcher = LevelMatcher(labels)
    for X, raw in feature_batches(expected, file, parsed=dict(kinds)):
        batch = file.convert(raw.select(list(kinds)))
        kept = screen.keep(batch)
        if not kept.all():
            X = take_rows(X, kept)
            batch = batch.filter(kept)
        if len(batch):
            y = roles.event_times(batch) if events else _target(batch, targets, matcher)
            groups = as_vector(batch[query]) if query else None
            yield Batch(X, y, roles.weights(batch), roles.offsets(batch), groups)
    screen.finish()


def _labels(classes: Array | None, targets: int) -> Column:
    if classes is None:
        return Column("", "number")
    if targets > 1 or isinstance(classes[0], bool | np.bool_):
        return Column("", "boolean")
    return Column("", "category", tuple(classes.tolist()))


def _target(batch: pa.Table, targets: list[str], matcher: LevelMatcher) -> Array:
    labels = matcher.column
    values = batch[targets[0]]
    if len(targets) > 1:
        return np.column_stack([floats(batch, name) for name in targets])
    if labels.kind == "number":
        return floats(batch, targets[0])
    if labels.has_text_levels:
        return as_vector(matcher.match(values))
    return as_vector(values.cast(pa.int64()) if kind_to_read(labels) == "category" else values)
