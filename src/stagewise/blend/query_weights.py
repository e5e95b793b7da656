"""Weights for a blend of rankers, from a metric of each held-out query."""

from itertools import combinations
from typing import Protocol, runtime_checkable

import numpy as np

from stagewise.boosting.folds import Folds
from stagewise.runtime.arrays import Array

_RESAMPLES = 200  # place a weight to within about 0.02
_LEAST_WEIGHT = 0.05  # a member that would count for less is not worth its time at prediction
# A query's NDCG varies by about 0.1 between members, and their means by about 0.007: (0.1 / 0.007) ** 2.
_PRIOR_QUERIES = 200


@runtime_checkable
class ScorerByQuery(Protocol):
    def by_query(self, y: Array, raw: Array, keys: Array) -> Array:
        """Each query's part of what a `Scorer` gives for these arguments."""


def bagged_weights(folds: Folds, scores: list[Array], scorer: ScorerByQuery, seed: int) -> Array:
    """The best even blend of some members, averaged over resamples of the queries and pulled toward all.

    A metric of ranks is too noisy and too rough to be
    maximised outright. This way weights stay spread where queries are few, and gather where they are many.
    """
    if len(scores) == 1:
        return np.ones(1)
    samples = np.array([folds.collect(one) for one in scores])
    keys = folds.collect(folds.dataset.keys[folds.rows][None])[0]
    members = range(len(scores))
    subsets = [subset for size in reversed(members) for subset in combinations(members, size + 1)]
    candidates = np.array([np.isin(members, subset) / len(subset) for subset in subsets])
    metrics = np.array([scorer.by_query(folds.y, np.tensordot(one, samples, 1), keys) for one in candidates])
    queries = metrics.shape[1]
    random = np.random.default_rng(seed)
    winners = [(metrics @ random.exponential(size=queries)).argmax() for _ in range(_RESAMPLES)]
    trust = queries / (queries + _PRIOR_QUERIES)
    weights = trust * candidates[winners].mean(axis=0) + (1 - trust) / len(scores)
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()
