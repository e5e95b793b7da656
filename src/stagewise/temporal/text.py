"""The scores of text columns for a backtest, which no later row's target may reach."""

from collections.abc import Sequence

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Fold, Folds
from stagewise.features.text.scores import TextScores
from stagewise.learners.matrices import (
    MatrixOrBlocks,
)
from stagewise.runtime.arrays import Array


def matrices_until(
    dataset: Dataset, times: Array, ends: Sequence[float], seed: int, threads: int
) -> list[MatrixOrBlocks]:
    """For each of the `ends`, the table with scores of words learned until then; and last, from all rows."""
    if not dataset.texts:
        return [dataset.X] * (len(ends) + 1)
    folds = []
    for end in ends:
        train = np.zeros(dataset.X.shape[0], bool)
        train[: dataset.size] = times <= end
        folds.append(Fold(train, np.empty(0, np.intp)))
    text = TextScores.of(Folds(dataset, folds), seed, threads)
    assert text is not None
    return [text.inserted(dataset.X, values) for values in text.values]
