"""Growing one tree.

Every shard runs `grow` on its own rows, and all that passes between shards is integers. Threads meet at
a barrier inside the kernel. A shard whose peers are in other processes gets control back after each
phase, to exchange the same numbers with them.
"""

from typing import Any

import numpy as np

from stagewise.learners.trees.bins import WIDTH
from stagewise.learners.trees.fixed_point import leaf_sum, measure, pack, sum_leaves
from stagewise.learners.trees.histograms import merge, subtract
from stagewise.learners.trees.node_queue import branch, can_split, pop, push_if_useful, release, write_splits
from stagewise.learners.trees.partition import column_of, fill, find_leaves, partition
from stagewise.learners.trees.sampling import draw_sample, measure_pilots, set_thresholds
from stagewise.learners.trees.splitting import find_split
from stagewise.learners.trees.state import (
    ABANDONED,
    BUILT,
    DERIVED,
    DONE,
    FIT_LEAVES,
    MEASURE,
    NOT_FINITE,
    PACK,
    PARENT_SLOT,
    SCAN,
    SPLIT,
    START,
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

_LEAST_RESOLVED = 32  # if fewer than one gradient in this many survives rounding, two planes are used
TALLY = 2  # where `counts` holds the rows that each shard sends left and right


@inline
def _total(counts: Array, position: int) -> int:
    """Sum one count over all shards."""
    total = 0
    for shard in range(len(counts)):
        total += counts[shard, position]
    return total


@inline
def _request(control: Any, growth: Growth, built: int, derived: int, parent_slot: int) -> None:
    """Ask for node `built`'s histogram, and for `derived`'s as its parent's less that."""
    request = growth.requests[control.request_count]
    request[BUILT] = built
    request[DERIVED] = derived
    request[PARENT_SLOT] = parent_slot
    control.request_count += 1
    control.free_count -= 1
    growth.nodes[built].slot = growth.free[control.free_count]
    if derived >= 0:
        growth.nodes[derived].slot = parent_slot


@pasted
def _start_tree(control: Any, growth: Growth) -> None:
    """Start a tree on the sampled rows, and ask for the histogram of its root."""
    root = growth.nodes[0]
    root.depth = 0
    root.key = control.seed
    root.child = 0
    root.floor = -np.inf
    root.ceiling = np.inf
    root.start = 0
    root.stop = control.sample_size
    for word in range(growth.node_sets.shape[1]):
        growth.node_sets[0, word] = -1
    for slot in range(control.slots):
        growth.free[slot] = slot
    control.node_count = 1
    control.leaf_count = 1
    control.open_count = 0
    control.free_count = control.slots
    control.request_count = 0
    _request(control, growth, np.int64(0), np.int64(-1), np.int64(-1))


@pasted
def _fill_requests(control: Any, bins: Any, rows: Rows, growth: Growth, exchange: Exchange) -> None:
    """Fill the requested histograms from this shard's rows. The only shard fills the pool's own."""
    cells = growth.group_starts[-1]
    for k in range(control.request_count):
        node = growth.nodes[growth.requests[k, BUILT]]
        index = rows.members[node.depth & 1, node.start :]
        planes = exchange.pool[node.slot] if control.alone else exchange.shard_histograms[control.rank, k]
        for plane in range(control.planes):
            histogram = planes[plane * cells :]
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
def _scan_requests(control: Any, growth: Growth, exchange: Exchange, scratch: Array) -> None:
    """Sum the shards' histograms for this thread's lanes, and find each node's candidate split there."""
    starts = growth.group_starts
    shard_histograms = exchange.shard_histograms
    if control.node_count == 1:  # any one lane's bins hold all of the root's rows
        root = growth.nodes[0]
        a = 0
        b = 0
        for shard in range(len(shard_histograms)):
            own = exchange.pool[root.slot] if control.alone else shard_histograms[shard, 0]
            for cell in range(0, starts[1], WIDTH):
                a = a + own[cell]
                b = b + own[(control.planes - 1) * starts[-1] + cell]
        root.a = a
        root.b = b
    for k in range(control.request_count):
        request = growth.requests[k]
        built = exchange.pool[growth.nodes[request[BUILT]].slot]
        for plane in range(control.planes):
            start = plane * starts[-1] + starts[control.first_group]
            stop = plane * starts[-1] + starts[control.last_group]
            if not control.alone:
                merge(shard_histograms, k, built, start, stop)
            if request[PARENT_SLOT] >= 0:
                subtract(exchange.pool[request[PARENT_SLOT]], built, start, stop)
        for which in range(1 + (request[DERIVED] >= 0)):
            node = growth.nodes[request[which]]
            candidate = exchange.candidates[control.rank, 2 * k + which]
            candidate.gain = -np.inf
            if can_split(control, node):
                find_split(control, growth, request[which], exchange.pool[node.slot], candidate, scratch)


@pasted
def _split_nodes(control: Any, bins: Any, rows: Rows, growth: Growth, exchange: Exchange) -> None:
    """Split nodes until some children need histograms, or the tree is complete."""
    nodes = growth.nodes
    for k in range(control.request_count):
        for which in range(1 + (growth.requests[k, DERIVED] >= 0)):
            push_if_useful(control, growth, growth.requests[k, which], exchange.candidates, 2 * k + which)
    control.request_count = 0
    while (
        control.open_count
        and control.request_count < control.batch
        and control.leaf_count != control.max_leaves
    ):
        if control.request_count and control.free_count < 2:
            break
        index = pop(control, growth)
        branch(control, growth, index)
        parent = nodes[index]
        best_split = growth.best_splits[index]
        left = nodes[parent.child]
        right = nodes[parent.child + 1]
        if not (can_split(control, left) or can_split(control, right)):
            release(control, growth.free, parent)
            continue
        source = rows.members[parent.depth & 1]
        target = rows.members[left.depth & 1]
        column = bins.columns[column_of(bins, best_split.lane)]
        middle = partition(column, best_split, source, target, parent.start, parent.stop)
        left.start, left.stop = parent.start, middle
        right.start, right.stop = middle, parent.stop
        # Subtraction is exact, so this choice of the smaller child changes the time alone.
        smaller = (right.b & control.low_mask) < (left.b & control.low_mask)
        if not control.remote and control.unit_hessian < 2:
            tally = (
                TALLY + control.request_count
            )  # a place for each: a slow thread may still be reading the last
            exchange.counts[control.rank, tally] = 2 * middle - parent.start - parent.stop
            meet(exchange.barrier, control.threads)
            smaller = _total(exchange.counts, tally) > 0
        for side in range(1 if parent.slot >= 0 else 2):
            other = parent.child + 1 - smaller if parent.slot >= 0 else -1
            _request(control, growth, parent.child + (smaller ^ side), other, parent.slot)


@pasted
def _fit_leaves(control: Any, sums: Array, tree: Tree) -> None:
    """Set each leaf's value from its sums: a penalised Newton step, or a vote."""
    for leaf in range(control.leaf_count):
        g = leaf_sum(control, sums, leaf, 0, control.top_gradient)
        weight = leaf_sum(control, sums, leaf, 2, control.top_weight)
        h = weight if control.unit_hessian else leaf_sum(control, sums, leaf, 1, control.top_hessian)
        g -= min(max(g, -control.l1), control.l1)
        if control.by_error:
            value = -np.sign(g)
        elif h + control.l2 > 0:
            value = -g / (h + control.l2)
        else:
            value = 0.0
        tree.leaves[leaf, VALUE] = min(max(value, -control.max_step), control.max_step)
        tree.leaves[leaf, WEIGHT] = weight
        tree.leaves[leaf, HESSIAN] = h


@kernel
def grow(
    controls: Array,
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
    control = controls[0]
    while True:
        phase = control.phase
        if phase == MEASURE:
            measure(gradient, hessian, rows, control.unit_hessian, exchange.peaks[control.rank])
            measure_pilots(control, gradient, hessian, rows, exchange.peaks[control.rank])
            control.seed = control.seed + 1
            control.attempt = 0
            control.phase = PACK
        elif phase == PACK:
            top_gradient = top_hessian = 0
            for shard in range(control.threads):
                top_gradient = max(top_gradient, exchange.peaks[shard, 0])
                top_hessian = max(top_hessian, exchange.peaks[shard, 1])
            control.top_gradient = np.int64(top_gradient).view(np.float64)
            control.top_hessian = np.int64(top_hessian).view(np.float64)
            if not control.top_gradient + control.top_hessian < np.inf:
                return NOT_FINITE
            if control.given:
                control.planes = 2
                control.phase = FIT_LEAVES
            else:
                if control.pilot_count:
                    set_thresholds(control, exchange.peaks)
                control.sample_size = draw_sample(control, gradient, hessian, rows)
                exchange.counts[control.rank, control.attempt] = pack(control, gradient, hessian, rows)
                control.phase = START
        elif phase == START:
            if control.planes == 1 and _total(exchange.counts, 0) * _LEAST_RESOLVED < control.packed_rows:
                control.attempt = 1
                control.phase = PACK
                continue
            _start_tree(control, growth)
            control.phase = SCAN
        elif phase == SCAN:
            _scan_requests(control, growth, exchange, rows.scratch)
            control.phase = SPLIT
        elif phase == SPLIT:
            _split_nodes(control, bins, rows, growth, exchange)
            control.phase = SCAN if control.request_count else FIT_LEAVES
        else:
            _fit_leaves(control, exchange.sums, tree)
            control.phase = MEASURE
            return DONE
        if control.phase == SCAN:
            _fill_requests(control, bins, rows, growth, exchange)
        elif control.phase == FIT_LEAVES:
            if not control.given:
                write_splits(control, growth, tree)
            find_leaves(bins, tree.splits[: control.leaf_count - 1], tree.subsets, leaves, walk)
            sums = exchange.sums[control.rank]
            for k in range(control.leaf_count * SUM_FIELDS):
                sums[k] = 0
            sum_leaves(control, gradient, hessian, rows, leaves, sums)
        if control.remote and control.phase != SPLIT:
            return control.phase
        if not meet(exchange.barrier, control.threads):
            return ABANDONED
