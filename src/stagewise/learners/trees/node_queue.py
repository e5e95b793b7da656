"""Deciding which nodes to split. Every shard does this alike, from the same sums.

With a cap on leaves the best node goes first. Without one the order cannot change the tree, so the newest
goes first: its rows are still in the cache, and few histograms are alive at once.
"""

from typing import Any

from stagewise.learners.trees.gains import rules_of, value_and_worth
from stagewise.learners.trees.state import MONOTONE, Growth
from stagewise.learners.trees.tree import GAIN, HIGH, LANE, LEFT, LOW, RIGHT, SLOT, SUBSET, SUBSET_BYTES, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import mix
from stagewise.runtime.jit import inline, inner

_ROUNDING = 1e-14  # a gain below this share of the node's own worth is rounding error


@inline
def _precedes(control: Any, best_splits: Array, one: int, other: int) -> bool:
    """Whether node `one` is split before node `other`."""
    if control.max_leaves and best_splits[one].gain != best_splits[other].gain:
        return best_splits[one].gain > best_splits[other].gain
    return one > other


@inline
def pop(control: Any, growth: Growth) -> int:
    """Take the next node to split off the heap."""
    heap = growth.heap
    at = 0
    control.open_count -= 1
    top = heap[0]
    last = heap[control.open_count]
    while 2 * at + 1 < control.open_count:
        left = 2 * at + 1
        child = left + _precedes(control, growth.best_splits, heap[left + 1], heap[left])
        if _precedes(control, growth.best_splits, last, heap[child]):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = last
    return top


@inline
def release(control: Any, free: Array, node: Any) -> None:
    """Return a node's histogram slot to the pool."""
    if node.slot >= 0:
        free[control.free_count] = node.slot
        node.slot = -1
        control.free_count += 1


@inline
def can_split(control: Any, node: Any) -> bool:
    """Whether the limits on leaves, depth and leaf size allow this node two children."""
    room = not control.max_leaves or control.leaf_count < control.max_leaves
    return (
        room
        and node.depth < control.max_depth
        and (node.b & control.low_mask) >> 1 >= max(control.least_low, control.min_rows)
    )


@inner
def push_if_useful(control: Any, growth: Growth, index: int, candidates: Array, position: int) -> None:
    """Take the best of the threads' candidate splits, and queue the node if that gains enough."""
    node = growth.nodes[index]
    heap = growth.heap
    winner = 0
    for thread in range(1, len(candidates)):
        if candidates[thread, position].gain > candidates[winner, position].gain:
            winner = thread
    growth.best_splits[index] = candidates[winner, position]
    best_split = growth.best_splits[index]
    rules = rules_of(control, node)
    worth = value_and_worth(rules, rules.gradient, rules.low)[1]
    gain = best_split.gain - worth
    best_split.gain = (
        gain
        * control.gradient_unit
        / 2
        * (1.0 if control.by_error else control.gradient_unit / control.hessian_unit)
    )
    worthwhile = (
        can_split(control, node) and gain > _ROUNDING * abs(worth) and best_split.gain >= control.min_gain
    )
    # Short of slots, the histogram goes, and both children are filled from rows.
    if not worthwhile or control.free_count < 2 * control.batch:
        release(control, growth.free, node)
    if worthwhile:
        at = control.open_count
        control.open_count += 1
        while at and _precedes(control, growth.best_splits, index, heap[(at - 1) // 2]):
            heap[at] = heap[(at - 1) // 2]
            at = (at - 1) // 2
        heap[at] = index


@inner
def branch(control: Any, growth: Growth, index: int) -> None:
    """Give a node the two children that its best split describes."""
    parent = growth.nodes[index]
    best_split = growth.best_splits[index]
    parent.child = control.node_count
    control.node_count += 2
    control.leaf_count += 1
    for side in range(2):
        child = growth.nodes[parent.child + side]
        child.depth = parent.depth + 1
        child.key = mix(parent.key, side)
        child.slot = -1
        child.child = 0
        child.a = parent.a - best_split.left_a if side else best_split.left_a
        child.b = parent.b - best_split.left_b if side else best_split.left_b
        child.floor = parent.floor
        child.ceiling = parent.ceiling
        for word in range(growth.lane_sets.shape[1]):
            shared = growth.node_sets[index, word] & growth.lane_sets[best_split.lane, word]
            growth.node_sets[parent.child + side, word] = shared
    direction = growth.lanes[MONOTONE, best_split.lane]
    if direction:
        rules = rules_of(control, parent)
        middle = 0.0
        for side in range(2):
            child = growth.nodes[parent.child + side]
            middle += value_and_worth(rules, child.a >> rules.shift, child.b & rules.low_mask)[0] / 2
        middle = min(max(middle * control.gradient_unit / control.hessian_unit, parent.floor), parent.ceiling)
        growth.nodes[parent.child + (direction < 0)].ceiling = middle
        growth.nodes[parent.child + (direction > 0)].floor = middle


@inner
def write_splits(control: Any, growth: Growth, tree: Tree) -> None:
    """List the splits level by level, so that the tree does not show the order in which it grew."""
    nodes = growth.nodes
    queue = growth.heap
    splits = tree.splits
    queue[0] = 0
    nodes[0].leaf = 0
    queued = 1
    control.subset_count = 0
    tree.leaves[0, GAIN] = 0.0
    for s in range(control.leaf_count - 1):
        node = nodes[queue[s]]
        best_split = growth.best_splits[queue[s]]
        split = splits[s]
        split[LANE] = best_split.lane
        split[LOW] = best_split.low
        split[HIGH] = best_split.high
        split[SLOT] = node.leaf
        split[SUBSET] = control.subset_count if best_split.by_subset else -1
        for k in range(SUBSET_BYTES if best_split.by_subset else 0):
            tree.subsets[control.subset_count, k] = best_split.subset[k]
        control.subset_count += best_split.by_subset
        tree.leaves[s + 1, GAIN] = best_split.gain
        for side in range(2):
            child = nodes[node.child + side]
            child.leaf = s + 1 if side else node.leaf
            split[RIGHT if side else LEFT] = queued if child.child else ~child.leaf
            queue[queued] = node.child + side
            queued += child.child > 0
