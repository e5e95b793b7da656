"""Folds that train on earlier rows and hold out later ones."""

from itertools import pairwise

import numpy as np

from stagewise.boosting.folds import Fold
from stagewise.runtime.arrays import Array


def forward_folds(times: Array, count: int, held_share: float) -> list[Fold]:
    """Cut the latest `held_share` of the rows into `count` blocks. Each is held out from all earlier rows.

    Rows of one instant stay together, so there may be fewer folds: none, if there is only one instant.
    """
    instants, sizes = np.unique(times, return_counts=True)
    if len(instants) < 2:
        return []
    rows_before = np.cumsum(sizes)[:-1]  # each instant but the first
    wanted = len(times) * (1 - held_share * np.arange(count, 0, -1) / count)
    nearest = np.searchsorted((rows_before[:-1] + rows_before[1:]) / 2, wanted)
    cuts = [*instants[1 + np.unique(nearest)], np.inf]
    return [
        Fold(times < start, np.flatnonzero((times >= start) & (times < stop)))
        for start, stop in pairwise(cuts)
    ]
