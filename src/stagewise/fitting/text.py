"""Finding the columns of text, and giving the schema and the dataset their features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.features.text.learning import LearnedText, learn_text
from stagewise.features.text.scores import TextColumn
from stagewise.fitting.rows import TrainingRows
from stagewise.fitting.screening import Screened, idle_note
from stagewise.learners.matrices import (
    Blocks,
    blocks_of,
    require_dense,
    take_columns,
)
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.tables.columns import Column
from stagewise.tables.schema import Schema
from stagewise.tables.text.encoder import distinct_texts
from stagewise.tables.text.recognition import looks_like_words

_LEAST_TEXTS = 30  # with fewer distinct ones, no test could show that words predict
# A level with this many rows speaks for itself. Words are worth their time if enough rows have rarer levels.
_COMMON_ROWS = 10
_LEAST_RARE_SHARE = 0.02
_BLOCK_ROWS = 2**15  # of a streamed table, which grows much wider


@dataclass(frozen=True)
class _Found:
    """A column of text. `table` has its features, with zeros for the scores, for each of `text.codes`."""

    column: Column
    text: TextColumn
    table: Array
    recurs: bool
    """Whether most rows have a common level, so that equal texts are no sign of a copied row."""


def read_text(
    training: TrainingRows,
    schema: Schema,
    dataset: Dataset,
    screened: Screened,
    categorical_features: object,
    threads: int,
) -> Screened:
    """Add to the `screened` table the features of each column whose words predict the target.

    `schema` and `dataset` are from before the screening, when each distinct text was a level. The
    `categorical_features` are never text. The new dataset has zeros for the scores: each fold needs its own.
    """
    declared = schema.declared(categorical_features)
    found = {}
    for position, column in sorted(schema.special.items()):
        if position in declared or column.ranked or len(column.levels) < _LEAST_TEXTS:
            continue
        if column.has_text_levels and looks_like_words(column.levels):
            with serial_blas():
                one = _read_column(training, schema, dataset, screened, position, threads)
            if one is not None:
                found[position] = one
    return _with_text(screened, found) if found else screened


def _read_column(
    training: TrainingRows, schema: Schema, dataset: Dataset, screened: Screened, position: int, threads: int
) -> _Found | None:
    """Learn a column's features, unless it is a clean category or its words predict nothing."""
    feature = int(schema.first_features[position])
    texts = [*schema.special[position].levels, ""]
    missing = len(texts) - 1
    levels = take_columns(dataset.X, np.array([feature]), np.float64)[0, : dataset.size]
    codes = np.nan_to_num(levels, nan=missing).astype(np.intp)
    sizes = dataset.peers.reduce(np.bincount(codes, minlength=len(texts)))[:missing]
    rare_share = sizes[sizes < _COMMON_ROWS].sum() / sizes.sum()
    if rare_share < _LEAST_RARE_SHARE and dataset.groups is None:  # a new group may bring new levels
        return None
    learned = learn_text(screened.dataset, feature, texts, codes, threads)
    if learned is None:
        return None
    recurs = bool(rare_share < 0.5)
    column = replace(screened.schema.special[position], text=learned.encoder)
    if not recurs:
        column = _without_copied_levels(column, texts, learned, screened.keeps_names)

    if training.validation is not None:
        given, numbers = distinct_texts(schema.cells(training.validation.given.X, position))
        codes = np.append(codes, len(texts) + numbers[training.validation.kept])
        texts = texts + given
    present, codes = np.unique(codes, return_inverse=True)
    texts = [texts[at] for at in present]
    matrix = learned.sample.matrix
    if not np.array_equal(present, learned.sampled):
        matrix = learned.encoder.vocabulary.matrix(texts)
    levels = np.array([column.numbering.get(text, np.nan) for text in texts])
    levels[present == missing] = np.nan  # not the level "", if there is one
    scores = np.zeros((len(texts), dataset.outputs))
    table = np.column_stack([levels, learned.encoder.describe(texts, matrix), scores])
    text = TextColumn(learned.sample, dataset.rows, learned.chosen, learned.settings, matrix, codes)
    return _Found(column, text, table, recurs)


def _without_copied_levels(
    column: Column, texts: list[str], learned: LearnedText, keep_names: bool
) -> Column:
    """Free text does not recur by chance, so one record's text is no level, however often it was copied."""
    copied = {texts[at] for at in learned.sampled[learned.record_counts < 2]}
    return column.keeping(np.array([level not in copied for level in column.levels], bool), keep_names)


def _with_text(screened: Screened, found: Mapping[int, _Found]) -> Screened:
    """The screened table with each text's features after its level's."""
    before = screened.schema
    schema = replace(
        before, special=before.special | {position: one.column for position, one in found.items()}
    )
    old = np.arange(len(before.sources))
    moved = old + (schema.first_features - before.first_features)[before.sources]
    identifiers = moved[list(screened.dataset.identifiers)].tolist()
    texts = []
    for position, one in found.items():
        first = int(schema.first_features[position])
        texts.append(replace(one.text, features=range(first + 1, first + one.table.shape[1])))
        if one.recurs:
            identifiers += texts[-1].features
    dataset = replace(
        screened.dataset,
        X=_widened(require_dense(screened.dataset.X), moved, schema, found),
        level_counts=schema.level_counts,
        identifiers=tuple(sorted(identifiers)),
        texts=tuple(texts),
    )
    names = [one.column.name for one in found.values()]
    notes = [note for note in screened.notes if note not in map(idle_note, names)]
    notes += [f"Column {name!r} is read as text: its words predict the target." for name in names]
    blanked = tuple(moved[list(screened.blanked)].tolist())
    return replace(screened, schema=schema, dataset=dataset, blanked=blanked, notes=notes)


def _widened(X: Array | Blocks, moved: Array, schema: Schema, found: Mapping[int, _Found]) -> Array | Blocks:
    """The matrix of `schema`, given the earlier one and the new number of each of its features."""
    shape = (X.shape[0], len(schema.sources))

    def read() -> Iterator[Array]:
        for start, block in blocks_of(X):
            for first in range(0, len(block), _BLOCK_ROWS):
                yield widen(block[first : first + _BLOCK_ROWS], start + first)

    def widen(block: Array, start: int) -> Array:
        out = np.empty((len(block), shape[1]), block.dtype, order="F")
        out[:, moved] = block
        for position, one in found.items():
            first = schema.first_features[position]
            out[:, first : first + one.table.shape[1]] = one.table[one.text.codes[start : start + len(block)]]
        return out

    return Blocks(shape, read) if isinstance(X, Blocks) else widen(X, 0)
