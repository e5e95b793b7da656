"""Sharing the Shapley value of some combined features among the columns that they come from.

Equal shares would credit a column that only rides along. So the value is fitted, over a sample of synthetic
rows, as a linear function of the combined features. That function gets exact Shapley values, in which an
absent column is averaged over the sample. Only what it leaves over is shared equally.
"""

import math
from dataclasses import replace

import numpy as np

from stagewise.models.derived import DerivedFeatures
from stagewise.runtime.arrays import Array

_CELLS = 2**16  # at a time, to stay in the cache
_TAILS = 0.02  # clipped at each end, since a ratio can be anything


def columns_of(features: Array, sources: Array) -> tuple[int, ...]:
    """Return the columns that these features come from, in order."""
    return tuple(np.unique(sources[features]).tolist())


def _excerpt(
    derived: DerivedFeatures, sources: Array, columns: tuple[int, ...]
) -> tuple[Array, DerivedFeatures]:
    """The features of some columns, and derived features of those alone that combine them all."""
    features = np.flatnonzero(np.isin(sources, columns))
    own = [columns_of(row[1:], sources) == columns for row in derived.arithmetic]
    arithmetic = derived.arithmetic[own]
    arithmetic[:, 1:] = np.searchsorted(features, arithmetic[:, 1:])
    statistics = tuple(
        replace(statistic, features=np.searchsorted(features, statistic.features))
        for statistic in derived.statistics
        if columns_of(statistic.features, sources) == columns
    )
    return features, DerivedFeatures(len(features), arithmetic, derived.limits[own], statistics)


def _coalitions(size: int) -> tuple[Array, Array]:
    """Who is present in each coalition but the empty and the full one, and how it counts for each player.

    Those two count alike for all players, so they do not move anyone off an equal share.
    """
    present = (np.arange(1, 2**size - 1)[:, None] >> np.arange(size)) & 1
    others = present.sum(axis=1, keepdims=True) - present
    weights = (2 * present - 1) / np.array([size * math.comb(size - 1, k) for k in range(size)])[others]
    return present > 0, weights - weights.mean(axis=1, keepdims=True)


class Sharing:
    """How the value of the features that combine `columns` departs from equal shares.

    `values` are those features' Shapley values on the rows of `sample`, with a column for each output.
    """

    def __init__(
        self, derived: DerivedFeatures, sources: Array, columns: tuple[int, ...], sample: Array, values: Array
    ) -> None:
        self._features, self._derived = _excerpt(derived, sources, columns)
        self._sample = sample[:, self._features].T.copy()
        present, self._weights = _coalitions(len(columns))
        self._known = present[:, np.searchsorted(columns, sources[self._features])].T
        combined = self._derived.extend(self._sample.T)[:, len(self._features) :]
        finite = [x[np.isfinite(x)] for x in combined.T[: len(self._derived.arithmetic)]]
        levels = [_TAILS, 0.5, 1 - _TAILS]
        self._bounds = [np.quantile(x if len(x) else [0], levels, method="nearest") for x in finite]
        terms = self._terms(self._sample).T
        terms = terms - terms.mean(axis=0)
        sizes = np.abs(terms).max(axis=0) + 1e-300
        self._slopes = np.linalg.lstsq(terms / sizes, values, rcond=1e-4)[0] / sizes[:, None]
        self.cost = 10 * len(present) * sample.shape[0] * len(combined.T)
        """Roughly the nanoseconds that a row takes."""

    def _terms(self, features: Array) -> Array:
        """The combined features, all finite. Both they and `features` come one a row."""
        terms = self._derived.extend(features.T).T[len(features) :]
        for term, (low, middle, high) in zip(terms, self._bounds, strict=False):
            term[:] = np.where(np.isnan(term), middle, term.clip(low, high))
        return terms

    def shifts(self, X: Array) -> Array:
        """What each column gets beyond an equal share: shape (rows, columns, outputs)."""
        own = X[:, self._features].T
        step = 1 + _CELLS // (len(self._weights) * self._sample.shape[1])
        means = []
        for start in range(0, len(X), step):
            mixed = np.where(
                self._known[:, None, :, None],
                own[:, start : start + step, None, None],
                self._sample[:, None, None],
            )
            terms = self._terms(mixed.reshape(len(mixed), -1))
            means.append(terms.reshape(len(terms), *mixed.shape[1:]).mean(axis=3))
        return np.einsum("trs,sc,tk->rck", np.hstack(means), self._weights, self._slopes)
