"""The one grower.

Every shard runs `grow` on its own rows, and all that passes between shards is integers. Threads meet at
a barrier inside the kernel. A shard whose peers are in other processes gets control back after each
phase, to exchange the same numbers with them.
"""

from typing import Any

import numpy as np

from stagewise.learners.trees.fixed_point import draw_bag, leaf_sum, measure, pack, sum_leaves
from stagewise.learners.trees.frontier import branch, can_split, consider, pop, release, write_splits
from stagewise.learners.trees.histograms import merge
from stagewise.learners.trees.partition import column_of, fill, find_leaves, partition
from stagewise.learners.trees.splitting import find_split
from stagewise.learners.trees.state import (
    ABANDONED,
    BUILT,
    DERIVED,
    DONE,
    MEASURE,
    NOT_FINITE,
    PACK,
    PARENT_SLOT,
    PLANT,
    SCAN,
    SETTLE,
    SPLIT,
    SUM_FIELDS,
    Exchange,
    Growth,
    Rows,
)
from stagewise.learners.trees.tree import HESSIAN, VALUE, WEIGHT, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.barrier import meet
from stagewise.runtime.jit import inline, kernel, pasted
from stagewise.runtime.vectors import poke

_LEAST_RESOLVED = 32  # one plane must leave at least one gradient in this many with something to say
TALLY = 2  # where `counts` holds the rows that each shard sends left and right


@inline
def _total(counts: Array, position: int) -> int:
    total = 0
    for shard in range(len(counts)):
        total += counts[shard, position]
    return total


@inline
def _order(c: Any, growth: Growth, built: int, derived: int, parent_slot: int) -> None:
    order = growth.orders[c.order_count]
    order[BUILT], order[DERIVED], order[PARENT_SLOT] = built, derived, parent_slot
    c.order_count += 1
    c.free_count -= 1
    growth.nodes[built].slot = growth.free[c.free_count]
    if derived >= 0:
        growth.nodes[derived].slot = parent_slot


@pasted
def _plant(c: Any, rows: Rows, growth: Growth) -> None:
    root = growth.nodes[0]
    root.depth, root.key, root.child, root.floor, root.ceiling = 0, c.seed, 0, -np.inf, np.inf
    root.start, root.stop = 0, draw_bag(c, rows)
    for word in range(growth.node_sets.shape[1]):
        growth.node_sets[0, word] = -1
    for slot in range(c.slots):
        growth.free[slot] = slot
    c.node_count, c.leaf_count, c.open_count, c.free_count, c.order_count = 1, 1, 0, c.slots, 0
    _order(c, growth, np.int64(0), np.int64(-1), np.int64(-1))


@pasted
def _fill_orders(c: Any, bins: Any, rows: Rows, growth: Growth, mail: Array) -> None:
    cells = growth.group_starts[-1]
    for k in range(c.order_count):
        node = growth.nodes[growth.orders[k, BUILT]]
        index = rows.members[node.depth & 1, node.start :]
        for plane in range(c.planes):
            histogram = mail[k, plane * cells :]
            for cell in range(cells):
                poke(histogram, cell, 0)
            fill(
                bins,
                growth.group_starts,
                index,
                node.stop - node.start,
                rows.words[plane],
                histogram,
                rows.scratch,
            )


@pasted
def _scan_orders(c: Any, growth: Growth, exchange: Exchange, scratch: Array) -> None:
    starts, mail = growth.group_starts, exchange.mail
    if c.node_count == 1:  # any one lane's bins hold all of the root's rows
        root, a, b = growth.nodes[0], 0, 0
        for shard in range(len(mail)):
            for cell in range(0, starts[1], 8):
                a, b = a + mail[shard, 0, cell], b + mail[shard, 0, (c.planes - 1) * starts[-1] + cell]
        root.a, root.b = a, b
    for k in range(c.order_count):
        order = growth.orders[k]
        slot = growth.nodes[order[BUILT]].slot
        for plane in range(c.planes):
            start, stop = (
                plane * starts[-1] + starts[c.first_group],
                plane * starts[-1] + starts[c.last_group],
            )
            merge(mail, k, exchange.pool, slot, order[PARENT_SLOT], start, stop)
        for which in range(1 + (order[DERIVED] >= 0)):
            node, bid = growth.nodes[order[which]], exchange.bids[c.rank, 2 * k + which]
            bid.gain = -np.inf
            if can_split(c, node):
                find_split(c, growth, order[which], exchange.pool[node.slot], bid, scratch)


@pasted
def _split_nodes(c: Any, bins: Any, rows: Rows, growth: Growth, exchange: Exchange) -> None:
    """Split nodes until some children need histograms, or the tree is complete."""
    nodes = growth.nodes
    for k in range(c.order_count):
        for which in range(1 + (growth.orders[k, DERIVED] >= 0)):
            consider(c, growth, growth.orders[k, which], exchange.bids, 2 * k + which)
    c.order_count = 0
    while c.open_count and c.order_count < c.batch and c.leaf_count != c.max_leaves:
        if c.order_count and c.free_count < 2:
            break
        index = pop(c, growth)
        branch(c, growth, index)
        parent, offer = nodes[index], growth.offers[index]
        left, right = nodes[parent.child], nodes[parent.child + 1]
        if not (can_split(c, left) or can_split(c, right)):
            release(c, growth.free, parent)
            continue
        source, target = rows.members[parent.depth & 1], rows.members[left.depth & 1]
        column = bins.columns[column_of(bins, offer.lane)]
        middle = partition(column, offer, source, target, parent.start, parent.stop)
        left.start, left.stop, right.start, right.stop = parent.start, middle, middle, parent.stop
        # Subtraction is exact, so this choice of the smaller child changes the time alone.
        smaller = (right.b & c.low_mask) < (left.b & c.low_mask)
        if not c.remote and c.unit_hessian < 2:
            tally = TALLY + c.order_count  # a place for each: a slow thread may still be reading the last
            exchange.counts[c.rank, tally] = 2 * middle - parent.start - parent.stop
            meet(exchange.barrier, c.threads)
            smaller = _total(exchange.counts, tally) > 0
        for side in range(1 if parent.slot >= 0 else 2):
            other = parent.child + 1 - smaller if parent.slot >= 0 else -1
            _order(c, growth, parent.child + (smaller ^ side), other, parent.slot)


@pasted
def _settle(c: Any, sums: Array, tree: Tree) -> None:
    for leaf in range(c.leaf_count):
        g, weight = leaf_sum(c, sums, leaf, 0, c.top_gradient), leaf_sum(c, sums, leaf, 2, c.top_weight)
        h = weight if c.unit_hessian else leaf_sum(c, sums, leaf, 1, c.top_hessian)
        g -= min(max(g, -c.l1), c.l1)
        value = -np.sign(g) if c.by_error else -g / (h + c.l2) if h + c.l2 > 0 else 0.0
        tree.leaves[leaf, VALUE] = min(max(value, -c.max_step), c.max_step)
        tree.leaves[leaf, WEIGHT], tree.leaves[leaf, HESSIAN] = weight, h


@kernel
def grow(
    control: Array,
    bins: Any,
    rows: Rows,
    growth: Growth,
    exchange: Exchange,
    gradient: Array,
    hessian: Array,
    tree: Tree,
    leaves: Array,
    walk: Array,
) -> int:
    """Grow `tree`, and write each row's leaf into `leaves`. Return the phase that comes next.

    If its splits are `given`, only its leaves are fitted.
    """
    c = control[0]
    while True:
        phase = c.phase
        if phase == MEASURE:
            measure(gradient, hessian, rows, c.unit_hessian, exchange.peaks[c.rank])
            c.seed, c.attempt, c.phase = c.seed + 1, 0, PACK
        elif phase == PACK:
            top_gradient = top_hessian = 0
            for shard in range(c.threads):
                top_gradient = max(top_gradient, exchange.peaks[shard, 0])
                top_hessian = max(top_hessian, exchange.peaks[shard, 1])
            c.top_gradient = np.int64(top_gradient).view(np.float64)
            c.top_hessian = np.int64(top_hessian).view(np.float64)
            if not c.top_gradient + c.top_hessian < np.inf:
                return NOT_FINITE
            if c.given:
                c.planes, c.phase = 2, SETTLE
            else:
                exchange.counts[c.rank, c.attempt] = pack(c, gradient, hessian, rows)
                c.phase = PLANT
        elif phase == PLANT:
            if c.planes == 1 and _total(exchange.counts, 0) * _LEAST_RESOLVED < c.total_rows:
                c.attempt, c.phase = 1, PACK
                continue
            _plant(c, rows, growth)
            c.phase = SCAN
        elif phase == SCAN:
            _scan_orders(c, growth, exchange, rows.scratch)
            c.phase = SPLIT
        elif phase == SPLIT:
            _split_nodes(c, bins, rows, growth, exchange)
            c.phase = SCAN if c.order_count else SETTLE
        else:
            _settle(c, exchange.sums, tree)
            c.phase = MEASURE
            return DONE
        if c.phase == SCAN:
            _fill_orders(c, bins, rows, growth, exchange.mail[c.rank])
        elif c.phase == SETTLE:
            if not c.given:
                write_splits(c, growth, tree)
            find_leaves(bins, tree.splits[: c.leaf_count - 1], tree.subsets, leaves, walk)
            sums = exchange.sums[c.rank]
            for k in range(c.leaf_count * SUM_FIELDS):
                sums[k] = 0
            sum_leaves(c, gradient, hessian, rows, leaves, sums)
        if c.remote and c.phase != SPLIT:
            return c.phase
        if not meet(exchange.barrier, c.threads):
            return ABANDONED
