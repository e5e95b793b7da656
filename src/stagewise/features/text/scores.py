"""The scores of texts, cross-fitted so that no row sees its own target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds, deal, whole
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.features.text.evidence import LinearSettings
from stagewise.features.text.linear import LabelledTexts
from stagewise.learners.matrices import (
    Blocks,
    MatrixOrBlocks,
    blocks_of,
    require_dense,
)
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import parallel_map
from stagewise.tables.text.terms import TermMatrix

_PARTS = 5


def fit_coefficients(sample: LabelledTexts, train: Array, known: Array, settings: LinearSettings) -> Array:
    """The linear model of the rows in the mask `train`, shape (terms, outputs)."""
    *_, coefficients = islice(sample.newton_path(train, known, settings.penalty), settings.steps)
    return coefficients


@dataclass(frozen=True, eq=False)
class TextColumn:
    """What a fit knows of one column of text.

    Linear models learn from `sample`, which holds the rows at the positions `chosen` of every worker.
    They score all rows here, whose texts have the numbers `codes` in `matrix`.
    """

    sample: LabelledTexts
    rows: RowNumbers
    chosen: Array
    settings: LinearSettings
    matrix: TermMatrix
    codes: Array
    features: range = range(0)
    """The numbers of its length, topics and scores among the table's features."""

    @property
    def score_features(self) -> Array:
        return np.array(self.features[-self.sample.dataset.outputs :])

    def cross_fit(self, folds: Folds, seed: int, threads: int) -> list[Array]:
        """All rows' scores, shape (outputs, rows), in each fold and, last, in a fit to all rows.

        A fold's training rows are cut into parts, and each part is scored by a model of the others. The
        remaining rows are scored by a model of all its training rows. Equal models are fitted once.
        """
        part = _parts(folds, seed)
        trains = [fold.train for fold in (*folds, whole(folds.dataset))]
        masks: dict[bytes, Array] = {}
        uses: dict[bytes, list[tuple[int, Array]]] = {}
        for number, train in enumerate(trains):
            for scored in [~train, *(train & (part == k) for k in range(_PARTS))]:
                if folds.dataset.peers.reduce(np.array([scored.any()]), np.logical_or)[0]:
                    mask = self.rows.gather((train & ~scored)[: folds.dataset.size], self.chosen)
                    key = np.packbits(mask).tobytes()
                    masks[key] = mask
                    uses.setdefault(key, []).append((number, np.flatnonzero(scored)))
        known = dict(zip(masks, self.sample.known_terms(list(masks.values())), strict=True))
        scores = [np.zeros((folds.dataset.outputs, len(part)), np.float32) for _ in trains]

        def fill(key: bytes) -> None:
            values = self.matrix.times(fit_coefficients(self.sample, masks[key], known[key], self.settings))
            for number, rows in uses[key]:
                scores[number][:, rows] = values[self.codes[rows]].T

        parallel_map(fill, list(masks), threads)
        return scores


def _parts(folds: Folds, seed: int) -> Array:
    """Each row's part. Where the folds themselves can be the parts, pairs of folds share their models."""
    dataset = folds.dataset
    part = np.zeros(dataset.X.shape[0], np.int16)
    if (
        len(folds) == _PARTS
        and not dataset.on_cluster
        and np.array_equal(np.sort(folds.rows), np.arange(len(part)))
    ):
        for number, fold in enumerate(folds):
            part[fold.held] = number
    else:
        part[: dataset.size] = deal(dataset, _PARTS, seed + 1, stratified=False).clip(min=0)
    return part


def text_columns(dataset: Dataset) -> Sequence[TextColumn]:
    """The dataset's columns of text."""
    return cast(Sequence[TextColumn], dataset.texts)


@dataclass(frozen=True, eq=False)
class TextScores:
    """The cross-fitted scores of all text columns.

    `features`, of shape (columns, outputs), numbers them. `values` has an array of shape
    (columns, outputs, rows) for each fold and, last, for a fit to all rows.
    """

    features: Array
    values: list[Array]
    outputs: range | None = None
    """If the blend predicts only some of the outputs, which."""

    @classmethod
    def of(cls, folds: Folds, seed: int, threads: int) -> "TextScores | None":
        """None if the table has no text."""
        columns = text_columns(folds.dataset)
        if not columns:
            return None
        by_column = [column.cross_fit(folds, seed, threads) for column in columns]
        features = np.array([column.score_features for column in columns], np.int64)
        return cls(features, [np.stack(by_fold) for by_fold in zip(*by_column, strict=True)])

    def for_target(self, target: int) -> "TextScores":
        """The same scores, for a blend of one target."""
        return replace(self, outputs=range(target, target + 1))

    def predicted(self) -> "TextScores":
        """Only the scores of the outputs that the blend predicts."""
        if self.outputs is None:
            return self
        return TextScores(self.features[:, self.outputs], [own[:, self.outputs] for own in self.values])

    def held_out(self, folds: Folds) -> Array:
        """The scores of the held-out rows, in the order of `Folds.rows`."""
        return np.concatenate(
            [own[:, :, fold.held] for own, fold in zip(self.values, folds, strict=False)], 2
        )

    def shared(self, folds: Folds) -> Array:
        """Scores for all folds together, in which a held-out row has those of the fold that holds it."""
        values = self.values[-1].copy()
        values[:, :, folds.rows] = self.held_out(folds)
        return values

    def inserted(self, X: MatrixOrBlocks, values: Array) -> Blocks:
        """The table's matrix with these scores in place of its zeros."""
        flat = values.reshape(self.features.size, -1)

        def read() -> Iterator[Array]:
            for start, block in blocks_of(require_dense(X), small=True):
                filled = block.copy(order="K")
                filled[:, self.features.reshape(-1)] = flat[:, start : start + len(block)].T
                yield filled

        return Blocks(X.shape, read)
