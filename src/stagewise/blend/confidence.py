"""Keeping a fit no more confident than its rows allow."""

import numpy as np

from stagewise.boosting.folds import Folds
from stagewise.runtime.arrays import Array

# On pure noise, the best of several members and rounds reaches a z-score of 2 in about one fit in five.
_CHANCE_Z = 2.0


def evidence_factor(folds: Folds, scores: Array) -> float:
    """How much of a fit's departure from the constant to keep, given its out-of-fold `scores`.

    Rounds and weights are chosen on those scores, so even on noise they gain a little. The factor is 0
    while the gain is no more than chance gives, and is within 1% of 1 from a z-score of 6.3 on.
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
    chance = _CHANCE_Z * np.linalg.norm(noise / scale) / (gain / scale).sum()
    return float(max(0.0, 1 - chance**4))
