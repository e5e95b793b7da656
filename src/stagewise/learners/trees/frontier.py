"""Deciding which nodes to split. Every shard does this alike, from the same sums.

With a cap on leaves the best node goes first. Without one the order cannot change the tree, so the newest
goes first: its rows are still in the cache, and few histograms are alive at once.
"""

from typing import Any

from stagewise.learners.trees.gains import judge_of, value_and_worth
from stagewise.learners.trees.state import MONOTONE, Growth
from stagewise.learners.trees.tree import GAIN, HIGH, LANE, LEFT, LOW, RIGHT, SLOT, SUBSET, SUBSET_BYTES, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import mix
from stagewise.runtime.jit import inline, inner

_ROUNDING = 1e-14  # a gain below this share of the node's own worth is rounding error


@inline
def _precedes(c: Any, offers: Array, one: int, other: int) -> bool:
    if c.max_leaves and offers[one].gain != offers[other].gain:
        return offers[one].gain > offers[other].gain
    return one > other


@inline
def pop(c: Any, growth: Growth) -> int:
    """Take the next node to split off the heap."""
    heap, at = growth.heap, 0
    c.open_count -= 1
    top, last = heap[0], heap[c.open_count]
    while 2 * at + 1 < c.open_count:
        left = 2 * at + 1
        child = left + _precedes(c, growth.offers, heap[left + 1], heap[left])
        if _precedes(c, growth.offers, last, heap[child]):
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return top


@inline
def release(c: Any, free: Array, node: Any) -> None:
    if node.slot >= 0:
        free[c.free_count], node.slot = node.slot, -1
        c.free_count += 1


@inline
def can_split(c: Any, node: Any) -> bool:
    room = not c.max_leaves or c.leaf_count < c.max_leaves
    return room and node.depth < c.max_depth and (node.b & c.low_mask) >> 1 >= max(c.least_low, c.min_rows)


@inner
def consider(c: Any, growth: Growth, index: int, bids: Array, position: int) -> None:
    """Take the best of the threads' bids for a node, and queue the node if that is worth its price."""
    node, heap = growth.nodes[index], growth.heap
    winner = 0
    for thread in range(1, len(bids)):
        if bids[thread, position].gain > bids[winner, position].gain:
            winner = thread
    growth.offers[index] = bids[winner, position]
    offer, judge = growth.offers[index], judge_of(c, node)
    worth = value_and_worth(judge, judge.gradient, judge.low)[1]
    gain = offer.gain - worth
    offer.gain = gain * c.gradient_unit / 2 * (1.0 if c.by_error else c.gradient_unit / c.hessian_unit)
    worthwhile = can_split(c, node) and gain > _ROUNDING * abs(worth) and offer.gain >= c.min_gain
    if not worthwhile or c.free_count < 2 * c.batch:  # short of slots, its children are both filled from rows
        release(c, growth.free, node)
    if worthwhile:
        at = c.open_count
        c.open_count += 1
        while at and _precedes(c, growth.offers, index, heap[(at - 1) // 2]):
            heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
        heap[at] = index


@inner
def branch(c: Any, growth: Growth, index: int) -> None:
    """Give a node the two children that its offer describes."""
    parent, offer = growth.nodes[index], growth.offers[index]
    parent.child = c.node_count
    c.node_count += 2
    c.leaf_count += 1
    for side in range(2):
        child = growth.nodes[parent.child + side]
        child.depth, child.key, child.slot, child.child = parent.depth + 1, mix(parent.key, side), -1, 0
        child.a = parent.a - offer.left_a if side else offer.left_a
        child.b = parent.b - offer.left_b if side else offer.left_b
        child.floor, child.ceiling = parent.floor, parent.ceiling
        for word in range(growth.lane_sets.shape[1]):
            shared = growth.node_sets[index, word] & growth.lane_sets[offer.lane, word]
            growth.node_sets[parent.child + side, word] = shared
    direction = growth.lanes[MONOTONE, offer.lane]
    if direction:
        judge, middle = judge_of(c, parent), 0.0
        for side in range(2):
            child = growth.nodes[parent.child + side]
            middle += value_and_worth(judge, child.a >> judge.shift, child.b & judge.low_mask)[0] / 2
        middle = min(max(middle * c.gradient_unit / c.hessian_unit, parent.floor), parent.ceiling)
        growth.nodes[parent.child + (direction < 0)].ceiling = middle
        growth.nodes[parent.child + (direction > 0)].floor = middle


@inner
def write_splits(c: Any, growth: Growth, tree: Tree) -> None:
    """List the splits level by level, so that the tree does not show the order in which it grew."""
    nodes, queue, splits = growth.nodes, growth.heap, tree.splits
    queue[0], nodes[0].leaf, queued, c.subset_count = 0, 0, 1, 0
    tree.leaves[0, GAIN] = 0.0
    for s in range(c.leaf_count - 1):
        node, offer, split = nodes[queue[s]], growth.offers[queue[s]], splits[s]
        split[LANE], split[LOW], split[HIGH], split[SLOT] = offer.lane, offer.low, offer.high, node.leaf
        split[SUBSET] = c.subset_count if offer.by_subset else -1
        for k in range(SUBSET_BYTES if offer.by_subset else 0):
            tree.subsets[c.subset_count, k] = offer.subset[k]
        c.subset_count += offer.by_subset
        tree.leaves[s + 1, GAIN] = offer.gain
        for side in range(2):
            child = nodes[node.child + side]
            child.leaf = s + 1 if side else node.leaf
            split[RIGHT if side else LEFT] = queued if child.child else ~child.leaf
            queue[queued] = node.child + side
            queued += child.child > 0
