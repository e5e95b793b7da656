"""A model's trees as an Arrow table, in the terms of the user's columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.nodes import nodes_of
from stagewise.learners.trees.tree import HIGH, LANE, LOW, SUBSET
from stagewise.models.component import TreeGroup
from stagewise.models.derived import DerivedFeatures
from stagewise.runtime.arrays import Array
from stagewise.tables.schema import Schema
from stagewise.tables.values import spell

_SIGNS = "-*/"


def _derived_names(derived: DerivedFeatures, names: Sequence[str]) -> list[str]:
    added = [f"{names[a]} {_SIGNS[operation]} {names[b]}" for operation, a, b in derived.arithmetic.tolist()]
    for statistic in derived.statistics:
        parents = ", ".join(names[f] for f in statistic.features)
        last = statistic.values[:-1, -1]
        counted = bool(((last >= 1) & (last % 1 == 0)).all())  # rows in time order get no counts
        means = statistic.values.shape[1] - counted
        added += [f"mean{k if means > 1 else ''}({parents})" for k in range(means)]
        added += [f"count({parents})"] * counted
    return added


def _thresholds(forest: Forest) -> Array:
    """The upper edge of the bins that go left. A split that parts missing values from the rest has inf."""
    features = forest.splits[:, LANE]
    high = forest.splits[:, HIGH]
    starts = forest.binner.edge_starts
    at = starts[features] + high - 1
    return np.append(forest.binner.edges, np.inf)[np.where((high > 0) & (at < starts[features + 1]), at, -1)]


def _level_sets(forest: Forest, schema: Schema, feature: int, chosen: Array) -> tuple[pa.Array, Array]:
    """For some splits on a category: the levels that part from missing values, and whether those go left."""
    splits = forest.splits[chosen]
    bins = forest.binner.levels_of(feature)
    kept = np.flatnonzero(bins)
    bins = np.append(0, bins[kept])
    by_subset = splits[:, SUBSET] >= 0
    left = (splits[:, LOW, None] <= bins) & (bins <= splits[:, HIGH, None])
    left[by_subset] = np.unpackbits(forest.subsets[splits[by_subset, SUBSET]], 1, bitorder="little")[:, bins]
    apart = left[:, 1:] != left[:, :1]
    levels = schema.special[int(schema.sources[feature])].levels
    names = pa.array([spell(levels[k]) for k in kept.tolist()], pa.string())
    ends = np.append(0, apart.sum(axis=1).cumsum())
    return pa.ListArray.from_arrays(ends, names.take(apart.nonzero()[1])), left[:, 0]


def _rules(forest: Forest, schema: Schema) -> tuple[dict[str, pa.Array], Array]:
    """What each split tests, and whether its children change places in the table."""
    features = forest.splits[:, LANE]
    by_level = forest.binner.categorical[features]
    swapped = forest.splits[:, HIGH] == 0
    sets = [pa.array([], pa.list_(pa.string()))]
    places = np.zeros(len(features), np.int64)
    done = 0
    for feature in np.unique(features[by_level]).tolist():
        chosen = np.flatnonzero(features == feature)
        levels, swapped[chosen] = _level_sets(forest, schema, feature, chosen)
        places[chosen] = done + np.arange(len(chosen))
        done = done + len(chosen)
        sets.append(levels)
    missing_left = (forest.splits[:, LOW] == 0) & ~swapped & ~by_level
    rules = {
        "threshold": pa.array(_thresholds(forest), mask=by_level),
        "levels": pa.concat_arrays(sets).take(pa.array(places, mask=~by_level)),
        "missing": pa.array(["right", "left"]).take(missing_left.astype(np.int8)),
    }
    return rules, swapped


def tree_table(groups: Sequence[TreeGroup], schema: Schema, only: int | None = None) -> pa.Table:
    """A row for each node of every tree, or of one. docs/explaining.md describes the columns."""
    tables = []
    first = 0
    for group in groups:
        count = group.forest.tree_count
        if only is None:
            tables.append(_nodes_table(group, schema, first))
        elif first <= only < first + count:
            tables.append(
                _nodes_table(
                    group._replace(forest=group.forest.by_output(np.array([only - first]))), schema, only
                )
            )
        first += count
    return pa.concat_tables(tables)


def _nodes_table(group: TreeGroup, schema: Schema, first_tree: int) -> pa.Table:
    forest = group.forest.by_output()
    nodes = nodes_of(forest)
    names = list(schema.feature_names)
    names += _derived_names(group.derived, names) if group.derived else []
    tree = np.repeat(np.arange(len(forest.outputs)), np.diff(nodes.starts))
    node = np.arange(len(tree)) - nodes.starts[tree]
    leaf = node - np.diff(forest.starts)[tree]
    (rules, swapped) = _rules(forest, schema)
    children = node[np.where(swapped[:, None], nodes.children[:, ::-1], nodes.children)]
    by_split = {
        "feature": pa.array(names).take(forest.splits[:, LANE]),
        **rules,
        "left": pa.array(children[:, 0]),
        "right": pa.array(children[:, 1]),
        "gain": pa.array(forest.gains),
    }
    split = pa.array(np.cumsum(leaf < 0) - 1, mask=leaf >= 0)
    return pa.table(
        {
            "tree": tree + first_tree,
            "round": forest.rounds[tree],
            "output": forest.outputs[tree] + np.int32(group.first_output),
            "node": node,
            "depth": nodes.depths,
            **{name: column.take(split) for name, column in by_split.items()},
            "leaf": pa.array(leaf, mask=leaf < 0),
            "value": nodes.means,
            "weight": nodes.weights,
        }
    )
