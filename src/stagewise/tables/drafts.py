"""Deciding what a column is, from all of its rows or from one part of them at a time."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.tables.columns import Column
from stagewise.tables.zones import find_zone

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Draft(Column):
    """A column as some of its rows show it, with evidence that a fitted model must not keep."""

    order: tuple[Any, ...] = ()
    """All levels of an ordered category, lowest first, whether or not they occur."""
    offsets: Array = field(default_factory=lambda: np.empty((0, 2), np.int64), compare=False)
    """For dates in text, rows (instant, offset) from which to find their zone."""
    partly_dates: bool = False
    """Whether some parts were read as dates and others as text, so that `levels` is incomplete."""

    def finished(self, ranked: bool) -> Column:
        """Return the column for a model. With `ranked`, an ordered category keeps its order."""
        if self.partly_dates:
            raise ValueError(f"Column {self.name!r} is a datetime in some rows and a category in others.")
        if ranked and self.order:
            return Column(self.name, self.kind, self.order, ranked=True)
        zone = self.zone
        if zone is None and len(self.offsets):
            zone = find_zone(self.offsets)
        return Column(self.name, self.kind, self.levels, zone=zone)


def draft_column(name: str, values: "pa.Array", categorical: bool, find_dates: bool = True) -> Draft:
    """Describe an Arrow array. Text that is all ISO dates is a datetime, unless it is `categorical`."""
    from stagewise.tables.instants import looks_like_iso, offset_samples
    from stagewise.tables.values import declared_order, distinct, kind_of

    if find_dates and not categorical and looks_like_iso(values):
        with suppress(ValueError):  # a cell such as 2024-13-45 is no date
            return Draft(name, "datetime", offsets=offset_samples(values))
    kind = "category" if categorical else kind_of(values)
    if kind == "category":
        return Draft(name, kind, distinct(values), order=declared_order(values))
    return Draft(name, kind, zone=getattr(values.type, "tz", None))


def as_draft(column: Column) -> Draft:
    """Return a column as a draft, which can be merged with others."""
    if isinstance(column, Draft):
        return column
    return Draft(column.name, column.kind, column.levels, zone=column.zone)


def merge(first: Draft, second: Draft) -> Draft:
    """Return the draft that the rows of both would give."""
    if _is_empty(second):
        return first
    if _is_empty(first):
        return second
    if first.kind == second.kind == "category":
        order = first.order if first.order == second.order else ()
        merged = replace(first, order=order, partly_dates=first.partly_dates or second.partly_dates)
        return with_levels(merged, {*first.levels, *second.levels})
    if first.kind == second.kind == "datetime":
        zones = {first.zone, second.zone} - {None}
        zone = "UTC" if len(zones) > 1 else first.zone or second.zone
        return replace(first, zone=zone, offsets=np.concatenate([first.offsets, second.offsets]))
    for one, other in ((first, second), (second, first)):
        if one.kind == other.kind or (one.kind, other.kind) == ("number", "boolean"):
            return one
        if (one.kind, other.kind) == ("category", "datetime"):
            return other if _is_blank(one) else replace(one, partly_dates=True)
    raise ValueError(f"Column {first.name!r} is a {first.kind} in some rows and a {second.kind} in others.")


def _is_empty(draft: Draft) -> bool:
    """Text with no value at all fits any kind."""
    return draft.kind == "category" and not draft.levels


def _is_blank(draft: Draft) -> bool:
    return not draft.partly_dates and not any(str(level).strip() for level in draft.levels)


def with_levels(draft: Draft, levels: set[Any]) -> Draft:
    """Return a category with levels from several parts, which may differ in type."""
    from stagewise.tables.values import spell

    types = set(map(type, levels))
    if len(types) > 1:
        levels = set(map(spell if str in types else float, levels))
    return replace(draft, levels=tuple(sorted(levels)))
