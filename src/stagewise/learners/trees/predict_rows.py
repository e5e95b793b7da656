"""Scoring rows straight from their numbers, without bins: the quick way for one row, or a wide table.

Each row descends eight trees at once. A step is one comparison, `sign * x >= threshold`, which is false for
a missing value; the sign puts the child that takes missing values first. A leaf leads to itself.
"""

from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.trees.binning import Binner
from stagewise.learners.trees.tree import HIGH, LANE, LEFT, LOW, RIGHT
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.vectors import peek, prefetch

_ABREAST = 8  # independent trees hide the wait for each load; more would not fit in registers
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("sign", "f4"),
        ("feature", "u4"),
        ("first", "u4"),
        ("depth", "u2"),
        ("output", "u2"),
        ("value", "f8"),
    ]
)
"""The roots come first, padded to a multiple of eight; the last node's `first` says how many there are."""


@kernel
def _lay_out(
    splits: Array, starts: Array, values: Array, edges: Array, edge_starts: Array, places: Array, nodes: Array
) -> None:
    """Fill `nodes`, with siblings side by side. `places` is room for each split's node and depth."""
    roots = np.int64(nodes[-1].first)
    for t in range(len(starts) - 1):
        tree = splits[starts[t] : starts[t + 1]]
        leaf_values = values[starts[t] + t :]
        places[0, 0] = t
        places[0, 1] = 0
        nodes[t].value = leaf_values[0]
        for s in range(len(tree)):
            node = nodes[places[s, 0]]
            depth = places[s, 1] + 1
            first = roots + 2 * (starts[t] + s)
            feature = tree[s, LANE]
            flipped = tree[s, LOW] > 0
            high = tree[s, HIGH]
            at = edge_starts[feature] + high - 1
            edge = edges[at] if high > 0 and at < edge_starts[feature + 1] else np.inf
            if flipped:
                node.threshold = -edge
            elif high == 0:  # only missing values go left
                node.threshold = -np.inf
            elif edge < np.inf:
                node.threshold = np.nextafter(edge, np.inf)
            else:  # no row goes right
                node.threshold = np.nan
            node.sign = -1 if flipped else 1
            node.feature = feature
            node.first = first
            nodes[t - t % _ABREAST].depth = max(nodes[t - t % _ABREAST].depth, depth)
            for side in range(2):
                child = tree[s, RIGHT if side else LEFT]
                place = first + (side ^ flipped)
                if child < 0:
                    nodes[place].value = leaf_values[~child]
                else:
                    places[child, 0] = place
                    places[child, 1] = depth


@inline
def _step(nodes: Array, at: Any, X: Array, row: int) -> Any:
    """The child of node `at` that the row goes to."""
    node = nodes[at]
    return np.uint64(node.first) + np.uint64(
        node.sign * peek(X, row + np.int64(node.feature)) >= node.threshold
    )


@kernel
def predict_rows(nodes: Array, X: Array, scores: Array) -> None:
    """Add the trees to `scores`, of shape (outputs, rows), for the rows of a C-contiguous matrix."""
    one = np.uint64(1)
    for i in range(len(X)):
        row = i * X.shape[1]
        # Fetch the row after next, unless it is so wide that the trees read little of it.
        fetched = X.shape[1] if i + 2 < len(X) and X.shape[1] < 64 * nodes[-1].first else 0
        for at in range(0, fetched, 64 // X.itemsize):
            prefetch(X, row + 2 * X.shape[1] + at)
        for root in range(0, nodes[-1].first, _ABREAST):
            a = np.uint64(root)
            b = a + one
            c = a + np.uint64(2)
            d = a + np.uint64(3)
            e = a + np.uint64(4)
            f = e + one
            g = e + np.uint64(2)
            h = e + np.uint64(3)
            for _ in range(nodes[root].depth):
                a = _step(nodes, a, X, row)
                b = _step(nodes, b, X, row)
                c = _step(nodes, c, X, row)
                d = _step(nodes, d, X, row)
                e = _step(nodes, e, X, row)
                f = _step(nodes, f, X, row)
                g = _step(nodes, g, X, row)
                h = _step(nodes, h, X, row)
            if len(scores) == 1:
                total = scores[0, i] + nodes[a].value + nodes[b].value + nodes[c].value + nodes[d].value
                scores[0, i] = total + nodes[e].value + nodes[f].value + nodes[g].value + nodes[h].value
            else:
                for k, leaf in enumerate((a, b, c, d, e, f, g, h)):
                    scores[np.uint64(nodes[root + k].output), i] += nodes[leaf].value


class RowLayout(NamedTuple):
    nodes: Array
    steps: int
    """For each row."""


def lay_out_for_rows(
    binner: Binner, splits: Array, starts: Array, values: Array, outputs: Array
) -> RowLayout:
    """Lay out trees whose `splits` are all on numbers, name features, and have LEFT and RIGHT."""
    roots = -(-len(outputs) // _ABREAST) * _ABREAST
    nodes = np.zeros(roots + 2 * len(splits) + 1, NODE)
    nodes["threshold"] = np.nan
    nodes["first"] = np.arange(len(nodes))
    nodes["output"][: len(outputs)] = outputs
    nodes["first"][-1] = roots
    places = np.empty((np.diff(starts).max(initial=0) + 1, 2), np.int64)
    _lay_out(splits, starts, values, np.array(binner.edges), np.array(binner.edge_starts), places, nodes)
    return RowLayout(nodes, _ABREAST * int(nodes["depth"][:roots].sum()))
