"""Scanning a node's histogram for its best split."""

from typing import Any

from stagewise.learners.trees.bins import WIDTH
from stagewise.learners.trees.gains import NEVER, Vector, rules_of, worth_of_split
from stagewise.learners.trees.state import CATEGORICAL, HEIGHT, MONOTONE, Growth
from stagewise.learners.trees.subsets import find_subset_split
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniform
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import count, lane_of, load, peek, poke, select, splat, to_float


@inline
def _draw_lanes(control: Any, growth: Growth, node: int) -> None:
    """Choose the lanes that may split a node: a sample of those that may interact with its path."""
    key = growth.nodes[node].key
    draws = growth.draws
    lanes = control.lane_count
    allowed = lanes
    for lane in range(lanes):
        draws[lane] = uniform(key, 2 * lane + 2)
    for lane in range(lanes if growth.lane_sets.shape[1] else 0):
        shared = 0
        for word in range(growth.lane_sets.shape[1]):
            shared |= growth.lane_sets[lane, word] & growth.node_sets[node, word]
        if not shared:
            draws[lane] = -1.0
            allowed -= 1
    wanted = control.sampled_lanes
    for lane in range(lanes if wanted < allowed else 0):
        draw = draws[lane]
        taken = (uniform(key, 2 * lane + 3) * allowed < wanted) & (draw >= 0)
        allowed -= draw >= 0
        wanted -= taken
        draws[lane] = draw if taken else -1.0


@inline
def _complete(control: Any, node: Any, cells: Array, second: int, height: int, candidate: Any) -> None:
    """Sum what a numeric split sends left, and settle the bins that the node has not seen."""
    a = b = 0
    for k in range(candidate.low, candidate.high + 1):
        a = a + peek(cells, k * WIDTH)
        b = b + peek(cells, second + k * WIDTH)
    candidate.left_a = a
    candidate.left_b = b
    candidate.by_subset = 0
    following = candidate.high + 1
    while following < height and not peek(cells, second + following * WIDTH):
        following += 1
    if following == height:  # numbers against missing values
        candidate.high = height - 1
    elif candidate.high > 0:
        candidate.high = (candidate.high + following - 1) // 2
    if not peek(cells, second) and 2 * (b & control.low_mask) < node.b & control.low_mask:
        candidate.low = 1


@inline
def _list_filled(cells: Array, size: int, wanted: Vector, filled: Array) -> int:
    """List the bins in which a `wanted` lane has rows, by their first cells, and return how many there are.

    Most bins of a small node are empty. A branch on each would be mispredicted too often.
    """
    listed = 0
    for at in range(0, size, WIDTH):
        poke(filled, listed, at)
        listed += count(wanted & (load(cells, at, WIDTH) != 0)) > 0
    return listed


@inner
def find_split(
    control: Any, growth: Growth, index: int, histogram: Array, candidate: Any, scratch: Array
) -> None:
    """Write the best split among this thread's groups into `candidate`, with its sides' worth as the gain."""
    node = growth.nodes[index]
    lanes = growth.lanes
    draws = growth.draws
    starts = growth.group_starts
    rules = rules_of(control, node)
    second = (control.planes - 1) * starts[-1]
    random_cuts = control.random_cuts > 0
    if random_cuts or control.sampled_lanes < control.lane_count or growth.lane_sets.shape[1]:
        _draw_lanes(control, growth, index)
    candidate.gain = NEVER
    candidate.lane = -1
    for group in range(control.first_group, control.last_group):
        cells = histogram[starts[group] :]
        size = starts[group + 1] - starts[group]
        first = group * WIDTH
        draw = load(draws, first, WIDTH)
        numeric = (draw >= 0) & (load(lanes[CATEGORICAL], first, WIDTH) == 0)
        direction = to_float(load(lanes[MONOTONE], first, WIDTH))
        any_missing = count(numeric & (load(cells, second, WIDTH) != 0)) > 0
        listed = _list_filled(cells[second:], size if count(numeric) else 0, numeric, scratch)
        for low in range(1 + any_missing if listed else 0):  # missing values go left, then right
            a = b = cut = splat(0, WIDTH)
            best = splat(NEVER, WIDTH)
            if random_cuts:  # the first cut that leaves a random share of the node's Hessian on its left
                left_a = left_b = a
                for k in range(low, listed):
                    at = peek(scratch, k)
                    found = load(cells, second + at, WIDTH)
                    short = to_float(b & rules.low_mask) <= draw * rules.low
                    a = a + load(cells, at, WIDTH)
                    b = b + found
                    take = short & (found != 0) & (b != node.b)
                    left_a = select(take, a, left_a)
                    left_b = select(take, b, left_b)
                    cut = select(take, at, cut)
                best = worth_of_split(rules, left_a, left_b, direction)
            else:
                for k in range(low, listed):
                    at = peek(scratch, k)
                    a = a + load(cells, at, WIDTH)
                    b = b + load(cells, second + at, WIDTH)
                    worth = worth_of_split(rules, a, b, direction)
                    cut = select(worth > best, at, cut)
                    best = select(worth > best, worth, best)
            best = select(numeric, best, NEVER)
            for j in range(WIDTH if count(best > candidate.gain) else 0):
                if lane_of(best, j) > candidate.gain:
                    candidate.gain = lane_of(best, j)
                    candidate.lane = first + j
                    candidate.low = low
                    candidate.high = lane_of(cut, j) // WIDTH
    if candidate.lane >= 0:
        cells = histogram[starts[candidate.lane // WIDTH] + candidate.lane % WIDTH :]
        _complete(control, node, cells, second, lanes[HEIGHT, candidate.lane], candidate)
    for lane in range(control.first_group * WIDTH, control.last_group * WIDTH):
        if lanes[CATEGORICAL, lane] and draws[lane] >= 0:
            cells = histogram[starts[lane // WIDTH] + lane % WIDTH :]
            find_subset_split(
                control, node, cells, second, lane, lanes[HEIGHT, lane], draws[lane], candidate, scratch
            )
