"""Learning the encoder of one column of text, from a bounded sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import hash_rows, record_keys
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.features.identifiers import held_out_residuals
from stagewise.features.target_encoding import negative_gradients
from stagewise.features.text.evidence import LinearSettings, choose_settings, words_predict
from stagewise.features.text.linear import LabelledTexts, count_records
from stagewise.features.text.scores import fit_coefficients
from stagewise.features.text.summaries import find_topics, strongest_words
from stagewise.learners.matrices import (
    require_dense,
)
from stagewise.runtime.arrays import Array
from stagewise.tables.text.encoder import TextEncoder
from stagewise.tables.text.terms import MOST_CHARACTERS, Vocabulary

# These bound the time and the memory of the linear models, and the size of the model file.
_MOST_ROWS = 200_000
_MOST_SCORES = 2**23
_MOST_SAMPLE_CHARACTERS = 30_000_000
_MOST_TERMS = 2**17
_MOST_COEFFICIENTS = 2**22
# These bound the time of the trees that take out the other columns' effects.
_PILOT_ROWS = 20_000
_PILOT_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class LearnedText:
    """An `encoder`, and the `sample` that it comes from: the `chosen` rows of all workers."""

    encoder: TextEncoder
    settings: LinearSettings
    sample: LabelledTexts
    chosen: Array
    sampled: Array
    """For each of the sample's distinct texts, its number among the column's."""
    record_counts: Array
    """For each of those, how many records have it."""


def learn_text(
    dataset: Dataset, feature: int, texts: Sequence[str], codes: Array, threads: int
) -> LearnedText | None:
    """Learn from the category `feature`, whose training rows have these `codes` among the `texts`.

    None if its words predict nothing.
    """
    chosen = dataset.sample(_sample_size(texts, dataset.outputs))
    sampled, sample_codes = np.unique(dataset.rows.gather(codes, chosen), return_inverse=True)
    keys = dataset.rows.gather(record_keys(dataset), chosen)
    records = hash_rows(sample_codes[:, None], (keys >> 11)[:, None])  # 53 bits, which a double holds
    counts = count_records(sample_codes, records, len(sampled))
    most_terms = min(_MOST_TERMS, _MOST_COEFFICIENTS // dataset.outputs)
    vocabulary, matrix = Vocabulary.learn([texts[at] for at in sampled], counts, most_terms)
    sample = LabelledTexts(_targets_of(dataset, chosen), sample_codes, records, matrix)
    if not len(vocabulary.weights) or not _predicts(sample, dataset, chosen, feature):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        settings = choose_settings(sample, threads)
        every_row = np.ones(len(records), bool)
        coefficients = fit_coefficients(sample, every_row, np.ones(matrix.shape[1], bool), settings)
    if not np.isfinite(coefficients).all():  # targets beyond single precision
        return None
    strongest = strongest_words(vocabulary, coefficients, matrix.occurrences(counts[:, None])[:, 0])
    encoder = TextEncoder(vocabulary, find_topics(matrix), coefficients, strongest)
    return LearnedText(encoder, settings, sample, chosen, sampled, counts)


def _sample_size(texts: Sequence[str], outputs: int) -> int:
    mean_length = np.mean([min(len(text), MOST_CHARACTERS) for text in texts])
    return int(min(_MOST_ROWS, _MOST_SCORES / outputs, _MOST_SAMPLE_CHARACTERS / mean_length))


def _targets_of(dataset: Dataset, chosen: Array) -> Dataset:
    """The `chosen` rows of all workers, as a dataset with no features."""
    rows = dataset.rows
    y = rows.gather_columns(dataset.y, chosen)
    return Dataset(
        np.empty((y.shape[1], 0)),
        np.empty(0, np.int64),
        y,
        dataset.loss,
        RowNumbers.local(y.shape[1]),
        None if dataset.weight is None else rows.gather(dataset.weight, chosen),
        None if dataset.offset is None else rows.gather_columns(dataset.offset, chosen),
        None if dataset.groups is None else rows.gather(dataset.groups, chosen),
        base=dataset.base,
    )


def _predicts(sample: LabelledTexts, dataset: Dataset, chosen: Array, feature: int) -> bool:
    """Whether the words predict the target or, where other columns drown them, what those leave over."""
    targets = negative_gradients(sample.dataset, slice(None), sample.dataset.start_scores())
    groups = sample.dataset.groups
    if words_predict(sample.matrix, sample.codes, groups, targets):
        return True
    others = np.setdiff1d(np.arange(dataset.X.shape[1]), [feature, *dataset.identifiers])
    if not len(others):
        return False
    few = np.intersect1d(chosen, dataset.sample(min(_PILOT_ROWS, _PILOT_CELLS // len(others))))
    among = np.flatnonzero(dataset.rows.gather(np.isin(np.arange(dataset.size), few), chosen))
    X = dataset.rows.gather(require_dense(dataset.X), few)[:, others]
    residuals = held_out_residuals(X, dataset.level_counts[others], targets.take(among, axis=1))
    return words_predict(
        sample.matrix, sample.codes[among], None if groups is None else groups[among], residuals
    )
