"""The same trees on other bins."""

from dataclasses import replace

import numpy as np

from stagewise.learners.trees.binning import Binner
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.tree import HIGH, LANE
from stagewise.runtime.arrays import Array


def used_features(forest: Forest) -> Array:
    """A mask of the features that some split reads."""
    return np.bincount(forest.splits[:, LANE], minlength=forest.feature_count) > 0


def without_unused_bins(forest: Forest) -> Forest:
    """Keep only the edges that are thresholds, and the levels of the categories that are split."""
    binner = forest.binner
    kept_edges = np.zeros(len(binner.edges), bool)
    kept_edges[_thresholds(forest)[1]] = True
    kept_levels = used_features(forest)[_owners(binner.level_starts)]
    edges_before = np.append(0, np.cumsum(kept_edges, dtype=np.int64))
    levels_before = np.append(0, np.cumsum(kept_levels, dtype=np.int64))
    smaller = Binner(
        binner.edges[kept_edges],
        edges_before[binner.edge_starts],
        binner.level_bins[kept_levels],
        levels_before[binner.level_starts],
    )
    return _moved(forest, smaller, edges_before)


def with_bins_of(forest: Forest, other: Binner) -> Forest:
    """Add the edges of another binner, and the features and categories that only it has."""
    own = forest.binner
    width = len(other.edge_starts) - 1
    features = np.concatenate([_owners(own.edge_starts), _owners(other.edge_starts)])
    pairs = np.column_stack([features, np.concatenate([own.edges, other.edges])])
    pairs, places = np.unique(pairs, axis=0, return_inverse=True)
    bins = {feature: other.levels_of(feature) for feature in np.flatnonzero(other.categorical).tolist()}
    bins |= {feature: own.levels_of(feature) for feature in np.flatnonzero(own.categorical).tolist()}
    level_counts = np.zeros(width + 1, np.int64)
    for feature, levels in bins.items():
        level_counts[feature + 1] = len(levels)
    larger = Binner(
        pairs[:, 1].copy(),
        np.searchsorted(pairs[:, 0], np.arange(width + 1)).astype(np.int64),
        np.concatenate([np.empty(0, np.uint8), *(bins[feature] for feature in sorted(bins))]),
        np.cumsum(level_counts),
    )
    return _moved(forest, larger, places.ravel())


def _owners(starts: Array) -> Array:
    """The feature of each item, given where each feature's items start."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _thresholds(forest: Forest) -> tuple[Array, Array]:
    """The splits that test an edge, and the positions of those edges among all of the binner's."""
    features = forest.splits[:, LANE]
    high = forest.splits[:, HIGH]
    starts = forest.binner.edge_starts
    edges = starts[features] + high - 1
    chosen = np.flatnonzero((high > 0) & (edges < starts[features + 1]))
    return chosen, edges[chosen]


def _moved(forest: Forest, binner: Binner, places: Array) -> Forest:
    """The forest on a `binner` that has each of the old thresholds at one of the `places`."""
    splits = forest.splits.copy()
    features = splits[:, LANE]
    # A split on a number with no edge sends all numbers left, so it keeps the last bin.
    by_number = ~forest.binner.categorical[features] & (splits[:, HIGH] > 0)
    splits[by_number, HIGH] = np.diff(binner.edge_starts)[features[by_number]] + 1
    chosen, edges = _thresholds(forest)
    splits[chosen, HIGH] = places[edges] - binner.edge_starts[features[chosen]] + 1
    return replace(forest, binner=binner, splits=splits)
