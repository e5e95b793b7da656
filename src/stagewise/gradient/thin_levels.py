"""Telling when a category's levels have too few rows of a class to be sorted by their targets."""

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.features.fold_features import FEW_LEVELS

_MOST_LEVELS = 255  # no tree splits more than this many directly
_LEAST_EVENTS = 20  # for each level; here subsets and single levels do about equally well


def has_thin_levels(dataset: Dataset) -> bool:
    """Whether a classifier's trees should split each level against the rest, and not by subsets.

    The best subset of many levels fits the noise in all of them at once. Where a level has only a few rows
    outside the commonest class, that chance gain beats every real one, and the first tree already overfits.
    """
    counts = dataset.level_counts
    levels = counts[counts <= _MOST_LEVELS].max(initial=0)
    if not dataset.stratified or levels <= FEW_LEVELS:
        return False
    labels = dataset.y[0, : dataset.size].astype(np.intp)
    sizes = dataset.peers.reduce(np.bincount(labels, minlength=max(2, dataset.outputs)))
    return bool(sizes.sum() - sizes.max() < _LEAST_EVENTS * levels)
