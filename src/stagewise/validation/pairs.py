"""The `pairs` of an additive model: from the user's columns to features."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema

_MOST_PAIRS = 1000  # far past a model that one can read


def check_pairs(pairs: object) -> None:
    """Raise a ValueError unless `pairs` is "auto", a count or a list of pairs."""
    if isinstance(pairs, list | tuple):
        is_valid = len(pairs) <= _MOST_PAIRS and all(
            isinstance(one, list | tuple) and len(one) == 2 for one in pairs
        )
    elif isinstance(pairs, Integral) and not isinstance(pairs, bool):
        is_valid = 0 <= int(pairs) <= _MOST_PAIRS
    else:
        is_valid = isinstance(pairs, str) and pairs == "auto"
    if not is_valid:
        raise ValueError(
            f"pairs must be 'auto', a count from 0 to {_MOST_PAIRS}, or a list of as many pairs of columns "
            f"such as [('age', 'region')], not {pairs!r}."
        )


def feature_pairs(
    pairs: Any, schema: Schema, directions: Array | None, sets: Sequence[Sequence[int]] | None
) -> list[tuple[int, int]] | int | None:
    """Return None for "auto", a count as it is, or the features of listed pairs, which are checked."""
    if isinstance(pairs, str):
        return None
    if isinstance(pairs, Integral):
        return int(pairs)
    found: dict[frozenset[int], tuple[int, int]] = {}
    for pair in pairs:
        first, second = (_feature(schema, key) for key in pair)
        if first == second:
            raise ValueError(f"pairs: {pair!r} names one column twice.")
        if directions is not None and (directions[first] or directions[second]):
            raise ValueError(
                f"pairs: {pair!r} has a column of monotonic_cst, whose order a pair would break."
            )
        if sets is not None and not any(first in one and second in one for one in sets):
            raise ValueError(f"pairs: interaction_cst or monotonic_cst does not allow {pair!r}.")
        found.setdefault(frozenset((first, second)), (first, second))
    return list(found.values())


def _feature(schema: Schema, key: str | int) -> int:
    """Return the feature of a column, or of a date's part such as "sold.month"."""
    if key in schema.feature_names and key not in (schema.names or ()):
        return schema.feature_names.index(key)
    try:
        return int(schema.first_features[schema.position(key)])
    except ValueError as error:
        raise ValueError(f"pairs: {error}") from None
