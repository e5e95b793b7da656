"""Monotone and interaction constraints: from the user's columns to features."""

from itertools import combinations
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema

_MOST_PAIRED_COLUMNS = 200


def _position(schema: Schema, parameter: str, key: Any) -> int:
    try:
        return schema.position(key)
    except ValueError as error:
        raise ValueError(f"{parameter}: {error}") from None


def monotone_directions(constraint: Any, schema: Schema) -> tuple[Array | None, Array]:
    """+1, -1 or 0 for each feature, or None if all are 0; and a mask of the features that must not be used.

    Those are the calendar parts of a constrained date, which rise and fall as it advances.
    """
    directions, barred = np.zeros(len(schema.sources), np.int64), np.zeros(len(schema.sources), bool)
    if constraint is None:
        return None, barred
    if not isinstance(constraint, dict):
        if np.shape(constraint) != (schema.width,):
            raise ValueError(
                f"monotonic_cst must be a dict, or have one entry for each of {schema.width} columns."
            )
        constraint = dict(enumerate(constraint))
    for key, direction in constraint.items():
        position = _position(schema, "monotonic_cst", key)
        if direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst takes 1, -1 or 0, not {direction!r} for column {key!r}.")
        first = schema.first_features[position]
        if direction and schema.level_counts[first]:
            raise ValueError(f"monotonic_cst: column {key!r} is a category, so it has no order.")
        directions[first] = direction
        barred[first + 1 :] |= (schema.sources[first + 1 :] == position) & bool(direction)
    return (directions if directions.any() else None), barred


def interaction_sets(constraint: Any, schema: Schema, barred: Array) -> list[list[int]] | None:
    """The sets of features that may share a path, or None if any may.

    As in scikit-learn, the columns that no set names form one more set.
    """
    columns = range(schema.width)
    if constraint is None:
        return [np.flatnonzero(~barred).tolist()] if barred.any() else None
    if isinstance(constraint, str) and constraint == "no_interactions":
        sets = [{column} for column in columns]
    elif isinstance(constraint, str) and constraint == "pairwise":
        if schema.width > _MOST_PAIRED_COLUMNS:
            raise ValueError(f"interaction_cst='pairwise' takes up to {_MOST_PAIRED_COLUMNS} columns.")
        sets = [set(pair) for pair in combinations(columns, min(2, schema.width))]
    elif isinstance(constraint, list | tuple) and all(
        isinstance(one, list | tuple | set) for one in constraint
    ):
        sets = [{_position(schema, "interaction_cst", key) for key in one} for one in constraint]
        sets.append(set(columns).difference(*sets))
    else:
        raise ValueError(
            f"interaction_cst must be 'pairwise', 'no_interactions' or a list of lists of columns, "
            f"not {constraint!r}."
        )
    ends = np.append(schema.first_features, len(schema.sources))
    return [
        [f for c in sorted(one) for f in range(ends[c], ends[c + 1]) if not barred[f]] for one in sets if one
    ]
