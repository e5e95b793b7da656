"""A forest as one ONNX tree ensemble.

A split on a number is one test, `x <= threshold`, on doubles. A split on a set of levels becomes a chain of
such tests, one for each run of bins that go the same way, which share their two children. In a long chain,
a test `x > threshold` before each block of them skips it.
"""

from typing import NamedTuple

import numpy as np

from stagewise.export.features import Features
from stagewise.export.graph import DOUBLE, ML, Value, library, tensor
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.tree import HIGH, LANE, LEFT, LOW, SUBSET
from stagewise.runtime.arrays import Array

MOST_NODES = 25_000_000
"""At up to 70 bytes each, these fill most of the 2 GB that an ONNX file can hold."""
_BLOCK = 8
_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_GT"], object)


class _Tests(NamedTuple):
    """A row that passes goes to `side` of its split: 0 for left. One that fails all goes to the other."""

    split: Array
    threshold: Array
    side: Array
    missing_passes: Array
    skips: Array


def _number_tests(forest: Forest, chosen: Array) -> _Tests:
    binner = forest.binner
    splits = forest.splits[chosen]
    at = binner.edge_starts[splits[:, LANE]] + splits[:, HIGH] - 1
    only_missing = splits[:, HIGH] == 0  # goes left, so every number passes to the right
    has_edge = ~only_missing & (at < binner.edge_starts[splits[:, LANE] + 1])
    threshold = np.append(binner.edges, np.inf)[np.where(has_edge, at, -1)]
    missing_passes = (splits[:, LOW] == 0) & ~only_missing
    return _Tests(chosen, threshold, only_missing, missing_passes, np.zeros(len(chosen), bool))


def _level_tests(forest: Forest, chosen: Array, height: int) -> _Tests:
    splits = forest.splits[chosen]
    bins = np.arange(height)
    right = (bins < splits[:, LOW, None]) | (bins > splits[:, HIGH, None])
    by_set = splits[:, SUBSET] >= 0
    right[by_set] = np.unpackbits(~forest.subsets[splits[by_set, SUBSET]], 1, height, "little")
    ends = right[:, 1:] != right[:, :-1]
    split, end = np.nonzero(np.column_stack([ends, ~ends.any(axis=1)]))  # each split needs one test
    never = np.zeros(len(end), bool)
    return _with_skips(_Tests(chosen[split], end.astype(np.float64), right[split, end], never, never))


def _with_skips(tests: _Tests) -> _Tests:
    """Put a copy of each block's last test before the block, unless the chain ends there."""
    counts = np.unique(tests.split, return_counts=True)[1]
    place = np.arange(len(tests.split)) - np.repeat(np.cumsum(counts) - counts, counts)
    firsts = np.flatnonzero((place % _BLOCK == 0) & (place + _BLOCK < np.repeat(counts, counts)))
    longer = _Tests(*(np.insert(field, firsts, field[firsts + _BLOCK - 1]) for field in tests))
    return longer._replace(skips=np.insert(tests.skips, firsts, True))


def _tests(forest: Forest) -> _Tests:
    lanes = forest.splits[:, LANE]
    categorical = forest.binner.categorical
    heights = forest.binner.heights
    parts = [_number_tests(forest, np.flatnonzero(~categorical[lanes]))]
    for feature in np.unique(lanes[categorical[lanes]]).tolist():
        parts.append(_level_tests(forest, np.flatnonzero(lanes == feature), heights[feature]))
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    order = np.argsort(fields[0], kind="stable")
    return _Tests(*(field[order] for field in fields))


def _check_size(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise ValueError(
            f"The trees need at least {nodes:,} ONNX nodes, and a file holds {MOST_NODES:,}. "
            "Fit a smaller model."
        )


def _value_outputs(forest: Forest) -> Array:
    """The output of each of the forest's values, row by row."""
    firsts = np.repeat(forest.outputs, np.diff(forest.starts) + 1)
    return np.add.outer(firsts, np.arange(forest.leaf_width)).ravel()


def _layout(forest: Forest, tests: _Tests, columns: Array) -> tuple[dict[str, Array], Array]:
    """The ensemble's integer attributes, and where the tests stand. In each tree, leaves follow tests."""
    trees = np.arange(len(forest.outputs))
    sizes = np.diff(forest.starts)
    first_test = np.searchsorted(tests.split, np.arange(len(forest.splits) + 1))
    tree_tests = first_test[forest.starts]
    counts = np.diff(tree_tests)
    tree_of_node = np.repeat(trees, counts + sizes + 1)
    ids = (
        np.arange(len(tree_of_node)) - (tree_tests + forest.starts + np.arange(len(trees) + 1))[tree_of_node]
    )
    is_test = ids < counts[tree_of_node]
    tree = tree_of_node[is_test]

    def child(side: Array) -> Array:
        link = forest.linked_splits[tests.split, LEFT + side]
        split = first_test[forest.starts[tree] + link.clip(min=0)] - tree_tests[tree]
        return np.where(link < 0, counts[tree] + ~link, split)

    def spread(values: Array) -> Array:
        out = np.zeros(len(ids), np.int64)
        out[is_test] = values
        return out

    last = np.diff(tests.split, append=-1) != 0
    return {
        "nodes_treeids": tree_of_node,
        "nodes_nodeids": ids,
        "nodes_featureids": spread(columns[forest.splits[tests.split, LANE]]),
        "nodes_truenodeids": spread(np.where(tests.skips, ids[is_test] + _BLOCK + 1, child(tests.side))),
        "nodes_falsenodeids": spread(np.where(last, child(~tests.side), ids[is_test] + 1)),
        "nodes_missing_value_tracks_true": spread(tests.missing_passes),
        "target_treeids": tree_of_node[~is_test].repeat(forest.leaf_width),
        "target_nodeids": ids[~is_test].repeat(forest.leaf_width),
        "target_ids": _value_outputs(forest),
    }, is_test


def _tree_inputs(features: Features, forest: Forest) -> tuple[Value, Array]:
    """The matrix that the trees read, with bins for categories, and each feature's column in it."""
    used = np.unique(forest.splits[:, LANE])
    categorical = forest.binner.categorical
    bins = {
        f: features.graph("Gather", np.append(0.0, forest.binner.levels_of(f)), features.digits(f))
        for f in used[categorical[used]].tolist()
    }
    columns = np.zeros(forest.feature_count, np.int64)
    matrix, columns[used] = features.matrix(used.tolist(), bins)
    return matrix, columns


def forest_scores(features: Features, forest: Forest) -> Value:
    """The sum of the trees, as doubles of shape (rows, outputs)."""
    graph = features.graph
    leaf_outputs = _value_outputs(forest)
    leaf_values = forest.values.ravel()
    if not len(forest.splits):
        shape = graph("Concat", graph("Shape", features.any_matrix(), end=1), [forest.output_count], axis=0)
        return graph("Expand", np.bincount(leaf_outputs, leaf_values, forest.output_count) * 1.0, shape)
    _check_size(len(forest.splits) + len(leaf_values))
    tests = _tests(forest)
    _check_size(len(tests.split) + len(leaf_values))
    matrix, columns = _tree_inputs(features, forest)
    integers, is_test = _layout(forest, tests, columns)
    thresholds = np.zeros(len(is_test))
    modes = np.zeros(len(is_test), np.intp)
    thresholds[is_test] = tests.threshold
    modes[is_test] = 1 + tests.skips
    # The operator adds doubles but returns a float32, so each output is brought into that type's range.
    largest = np.zeros(forest.output_count)
    np.maximum.at(largest, leaf_outputs, np.abs(leaf_values))
    scales = np.ldexp(0.5, np.frexp(largest)[1])
    node = graph.node(
        "TreeEnsembleRegressor",
        [matrix],
        domain=ML,
        n_targets=forest.output_count,
        nodes_values_as_tensor=tensor(thresholds),
        target_weights_as_tensor=tensor(leaf_values / scales[leaf_outputs]),
    )
    for name, values in integers.items():  # onnx.helper would check the type of each of millions of items
        node.attribute.add(name=name, type=library().AttributeProto.INTS, ints=values.tolist())
    node.attribute.add(
        name="nodes_modes", type=library().AttributeProto.STRINGS, strings=_MODES[modes].tolist()
    )
    return graph("Mul", graph("Cast", node.output[0], to=DOUBLE), scales)
