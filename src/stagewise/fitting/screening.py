"""What a model may not learn from: levels that only one record has, and ids that predict nothing."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import Duplicates
from stagewise.features.identifiers import find_identifiers, idle_identifiers
from stagewise.learners.matrices import (
    Blocks,
    require_dense,
    take_columns,
)
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema

_FEW_LEVELS = 12  # a column with no more, such as the month, describes nobody


@dataclass(frozen=True)
class Screened:
    """A schema and a dataset without rare levels. The `blanked` features, ids, are zero in every row."""

    schema: Schema
    dataset: Dataset
    blanked: tuple[int, ...]
    notes: list[str]
    keeps_names: bool


def screen(
    schema: Schema, dataset: Dataset, keep_names: bool = False, settled: Collection[int] = ()
) -> Screened:
    """Make rare levels missing, and blank ids without held-out evidence.

    With `keep_names`, the schema still recognises the levels that it drops. The `settled` features stay
    as they are.
    """
    dataset = replace(dataset, identifiers=find_identifiers(dataset, _may_be_ids(schema)))
    idle = [feature for feature in idle_identifiers(dataset) if feature not in settled]
    blanked = tuple(feature for feature in idle if not dataset.level_counts[feature])
    large = [f for f in np.flatnonzero(dataset.level_counts > _FEW_LEVELS).tolist() if f not in settled]
    columns = dict(schema.special)
    codes: dict[int, Array] = {}
    for feature, shared in _shared_levels(dataset, large).items():
        kept = shared & (feature not in idle)
        if not kept.all():
            position = int(schema.sources[feature])
            columns[position] = columns[position].keeping(kept, keep_names)
            codes[feature] = np.where(kept, np.cumsum(kept) - 1, np.nan)
    if codes or blanked:
        schema = replace(schema, special=columns)
        X = _recoded(require_dense(dataset.X), codes, blanked)
        dataset = replace(dataset, X=X, level_counts=schema.level_counts)
    notes = [idle_note(schema.feature_names[feature]) for feature in idle]
    return Screened(schema, dataset, blanked, notes, keep_names)


def idle_note(name: str) -> str:
    """What `notes_` says of an id that is left out."""
    return f"Column {name!r} looks like an id and predicts nothing, so it is not used."


def _may_be_ids(schema: Schema) -> Array:
    """A mask of the features that are numbers or categories, as opposed to dates and the like."""
    others = [at for at, column in schema.special.items() if column.kind != "category"]
    return ~np.isin(schema.sources, others)


def _shared_levels(dataset: Dataset, features: list[int]) -> dict[int, Array]:
    """For each of some categories, a mask of the levels that more than one record has."""
    if not features:
        return {}
    records = Duplicates.of(dataset)
    shared = {}
    for feature, column in zip(
        features, take_columns(dataset.X, np.array(features), np.float64), strict=True
    ):
        size = int(dataset.level_counts[feature])
        codes = np.nan_to_num(column[: dataset.size], nan=size).astype(np.intp)
        shared[feature] = records.shared_levels(codes, size + 1)[:size]
    return shared


def _recoded(X: Array | Blocks, codes: dict[int, Array], blanked: tuple[int, ...]) -> Array | Blocks:
    """A dense matrix with new `codes` for the levels of some features, and zeros for the `blanked`."""

    def recode(block: Array) -> Array:
        block = block.copy(order="K")
        for feature, new in codes.items():
            known = ~np.isnan(block[:, feature])
            block[known, feature] = new[block[known, feature].astype(np.intp)]
        block[:, list(blanked)] = 0
        return block

    if not isinstance(X, Blocks):
        return recode(X)
    pick = X.pick
    return Blocks(
        X.shape, lambda: map(recode, X.read()), None if pick is None else lambda rows: map(recode, pick(rows))
    )
