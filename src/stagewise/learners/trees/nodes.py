"""A forest's splits and leaves alike, with the weight and the mean value under each."""

from typing import NamedTuple

import numpy as np

from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.tree import LEFT
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import kernel


class Nodes(NamedTuple):
    """Tree t has the nodes `starts[t]:starts[t + 1]`: its splits in order, and then its leaves."""

    starts: Array
    weights: Array
    means: Array
    depths: Array
    places: Array  # for each split: its node
    children: Array  # the nodes to its left and right
    shares: Array  # and the left one's share of the weight


@kernel
def _fill(splits: Array, starts: Array, values: Array, weights: Array, nodes: Nodes) -> None:
    """Link each tree's nodes, and sum weights and means from the leaves up."""
    for t in range(len(starts) - 1):
        first = starts[t]
        size = starts[t + 1] - starts[t]
        root = nodes.starts[t]
        for leaf in range(size + 1):
            nodes.weights[root + size + leaf] = weights[first + t + leaf]
            nodes.means[root + size + leaf] = values[first + t + leaf]
        for s in range(first, first + size):
            nodes.places[s] = root + s - first
            for side in range(2):
                child = splits[s, LEFT + side]
                nodes.children[s, side] = root + (child if child >= 0 else size + ~child)
                nodes.depths[nodes.children[s, side]] = nodes.depths[nodes.places[s]] + 1
        for s in range(first + size - 1, first - 1, -1):
            node = nodes.places[s]
            left = nodes.children[s, 0]
            right = nodes.children[s, 1]
            total = nodes.weights[node] = nodes.weights[left] + nodes.weights[right]
            share = nodes.shares[s] = nodes.weights[left] / total if 0 < total < np.inf else 0.5
            nodes.means[node] = nodes.means[right] + share * (nodes.means[left] - nodes.means[right])


def nodes_of(forest: Forest) -> Nodes:
    """List a forest's nodes. With vector leaves, the means are those of the first output."""
    values = forest.values[:, 0] if forest.has_vector_leaves else forest.values
    starts = 2 * forest.starts + np.arange(len(forest.starts))
    splits = len(forest.splits)
    size = starts[-1]
    nodes = Nodes(
        starts,
        weights=np.empty(size),
        means=np.empty(size),
        depths=np.zeros(size, np.int32),
        places=np.empty(splits, np.int64),
        children=np.empty((splits, 2), np.int64),
        shares=np.empty(splits),
    )
    _fill(forest.linked_splits, *map(for_kernel, (forest.starts, values, forest.weights)), nodes)
    return nodes


@kernel
def _multiply_down(places: Array, children: Array, shares: Array, reach: Array) -> None:
    """Multiply the shares along the path to each node, given a `reach` of 1 at the roots."""
    for s in range(len(places)):
        reach[children[s, 0]] = reach[places[s]] * shares[s]
        reach[children[s, 1]] = reach[places[s]] * (1 - shares[s])


def leaf_shares(nodes: Nodes) -> Array:
    """Each leaf's share of its tree's weight."""
    reach = np.ones(len(nodes.weights))
    _multiply_down(nodes.places, nodes.children, nodes.shares, reach)
    return np.delete(reach, nodes.places)
