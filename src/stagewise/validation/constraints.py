"""Monotone and interaction constraints: from the user's columns to features."""

from itertools import chain, combinations
from typing import Any

import numpy as np

from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema

_MOST_PAIRED_COLUMNS = 200  # the pairs grow with the square of this


def _position(schema: Schema, parameter: str, key: Any) -> int:
    try:
        return schema.position(key)
    except ValueError as error:
        raise ValueError(f"{parameter}: {error}") from None


def constrained_columns(constraint: Any, schema: Schema) -> dict[int, int]:
    """Return +1 or -1 by position, for each column that `monotonic_cst` constrains."""
    if constraint is None:
        return {}
    if not isinstance(constraint, dict):
        if np.shape(constraint) != (schema.width,):
            raise ValueError(
                f"monotonic_cst must be a dict, or have one entry for each of {schema.width} columns."
            )
        constraint = dict(enumerate(constraint))
    directions = {}
    for key, direction in constraint.items():
        position = _position(schema, "monotonic_cst", key)
        if direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst takes 1, -1 or 0, not {direction!r} for column {key!r}.")
        if direction:
            directions[position] = int(direction)
    return directions


def monotone_directions(constraint: Any, schema: Schema) -> tuple[Array | None, Array]:
    """+1, -1 or 0 for each feature, or None if all are 0; and a mask of the features that must not be used.

    Those are the calendar parts of a constrained date, which rise and fall as it advances.
    """
    directions = np.zeros(len(schema.sources), np.int64)
    barred = np.zeros(len(schema.sources), bool)
    for position, direction in constrained_columns(constraint, schema).items():
        column = schema.column(position)
        first = schema.first_features[position]
        if schema.level_counts[first]:
            raise ValueError(
                f"monotonic_cst: column {column.name!r} is a category, so it has no order. "
                "Make it an ordered category, or a Polars Enum."
            )
        directions[first] = direction
        barred[first + 1 : first + len(column.feature_names)] = True
    return (directions if directions.any() else None), barred


def interaction_sets(constraint: Any, schema: Schema, barred: Array) -> list[list[int]] | None:
    """The sets of features that may share a path, or None if any may."""
    if constraint is None:
        return [np.flatnonzero(~barred).tolist()] if barred.any() else None
    starts = np.append(schema.first_features, len(schema.sources))
    feature_sets = []
    for columns in filter(None, _column_sets(constraint, schema)):
        features = chain.from_iterable(range(starts[at], starts[at + 1]) for at in sorted(columns))
        feature_sets.append([feature for feature in features if not barred[feature]])
    return feature_sets


def tree_constraints(monotonic_cst: Any, interaction_cst: Any, schema: Schema, seed: int) -> TreeSettings:
    """Settings that hold only both constraints and the seed."""
    directions, barred = monotone_directions(monotonic_cst, schema)
    sets = interaction_sets(interaction_cst, schema, barred)
    return TreeSettings(monotone=directions, interactions=sets, seed=seed)


def _column_sets(constraint: Any, schema: Schema) -> list[set[int]]:
    """The sets of columns that may interact. As in scikit-learn, those that no set names form one more."""
    columns = range(schema.width)
    if isinstance(constraint, str) and constraint == "no_interactions":
        return [{column} for column in columns]
    if isinstance(constraint, str) and constraint == "pairwise":
        if schema.width > _MOST_PAIRED_COLUMNS:
            raise ValueError(f"interaction_cst='pairwise' takes up to {_MOST_PAIRED_COLUMNS} columns.")
        return [set(pair) for pair in combinations(columns, min(2, schema.width))]
    is_list = isinstance(constraint, list | tuple)
    if not (is_list and all(isinstance(keys, list | tuple | set) for keys in constraint)):
        raise ValueError(
            f"interaction_cst must be 'pairwise', 'no_interactions' or a list of lists of columns, "
            f"not {constraint!r}."
        )
    named = [{_position(schema, "interaction_cst", key) for key in keys} for keys in constraint]
    return [*named, set(columns).difference(*named)]
