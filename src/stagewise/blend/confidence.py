"""Keeping a fit no more confident than its rows allow."""

import math

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse

# On pure noise, the best of several members and rounds reaches a z-score of 2 in about one fit in five.
_CHANCE_Z = 2.0
_ROWS_PER_COLUMN = 10


def evidence_factor(folds: Folds, scores: Array) -> float:
    """How much of a fit's departure from the constant to keep, given its out-of-fold `scores`.

    Rounds and weights are chosen on those scores, so even on noise they gain a little. The factor is 0
    while the gain is no more than chance gives, and soon nears 1 beyond that.
    """
    fitted = folds.collect(scores)
    constant = folds.collect(folds.dataset.start_scores_at(folds.rows))
    departure = (fitted - constant) * folds.weight
    if not departure.any():
        return 1.0
    departure /= np.abs(departure).max()
    gain = -(folds.loss.derivatives_at(folds.y, constant)[0] * departure).sum(axis=0)
    noise = (folds.loss.derivatives_at(folds.y, fitted)[0] * departure).sum(axis=0)
    if folds.groups is not None:
        noise = np.bincount(np.unique(folds.groups, return_inverse=True)[1], noise)
    scale = np.abs(gain).max()
    if gain.sum() <= 0:
        return 0.0
    inverse_z = np.linalg.norm(noise / scale) / (gain / scale).sum()
    factor = max(0.0, 1 - (_CHANCE_Z * inverse_z) ** 4)
    return float(factor * max(0.0, 1 - _luck_of_columns(folds.dataset) * inverse_z**2))


def _luck_of_columns(dataset: Dataset) -> float:
    """The squared z-score that a wide table gets from its luckiest columns, which all folds find alike.

    The largest of m squared Gaussians is about 2 log m. With ten rows for each column it is of no account.
    """
    columns = len(np.unique(dataset.X.indices)) if is_sparse(dataset.X) else dataset.X.shape[1]
    columns = dataset.peers.reduce(np.array([columns]), np.maximum)[0]
    return 2 * math.log(max(1.0, _ROWS_PER_COLUMN * columns / dataset.total))
