"""Scanning a node's histogram for its best split."""

from typing import Any

from stagewise.learners.trees.bins import WIDTH
from stagewise.learners.trees.gains import NEVER, judge_of, worth_of_split
from stagewise.learners.trees.state import CATEGORICAL, HEIGHT, MONOTONE, Growth
from stagewise.learners.trees.subsets import offer_subset
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniform
from stagewise.runtime.jit import inline, inner
from stagewise.runtime.vectors import count, lane_of, load, peek, select, splat, to_float


@inline
def _draw_lanes(c: Any, growth: Growth, node: int) -> None:
    """Choose the lanes that may split a node: a sample of those that may interact with its path."""
    key, draws, lanes = growth.nodes[node].key, growth.draws, c.lane_count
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
    wanted = c.sampled_lanes
    for lane in range(lanes if wanted < allowed else 0):
        draw = draws[lane]
        taken = (uniform(key, 2 * lane + 3) * allowed < wanted) & (draw >= 0)
        allowed -= draw >= 0
        wanted -= taken
        draws[lane] = draw if taken else -1.0


@inline
def _complete(c: Any, node: Any, cells: Array, second: int, height: int, offer: Any) -> None:
    """Sum what a numeric split sends left, and settle the bins that the node has not seen."""
    a = b = 0
    for k in range(offer.low, offer.high + 1):
        a, b = a + peek(cells, k * WIDTH), b + peek(cells, second + k * WIDTH)
    offer.left_a, offer.left_b, offer.by_subset = a, b, 0
    following = offer.high + 1
    while following < height and not peek(cells, second + following * WIDTH):
        following += 1
    if following == height:  # numbers against missing values
        offer.high = height - 1
    elif offer.high > 0:
        offer.high = (offer.high + following - 1) // 2
    if not peek(cells, second) and 2 * (b & c.low_mask) < node.b & c.low_mask:
        offer.low = 1


@inner
def find_split(c: Any, growth: Growth, index: int, histogram: Array, offer: Any, scratch: Array) -> None:
    """Write the best split among this thread's groups into `offer`, with its sides' worth as the gain."""
    node, lanes, draws, starts = growth.nodes[index], growth.lanes, growth.draws, growth.group_starts
    judge, second, random_cuts = judge_of(c, node), (c.planes - 1) * starts[-1], c.random_cuts > 0
    if random_cuts or c.sampled_lanes < c.lane_count or growth.lane_sets.shape[1]:
        _draw_lanes(c, growth, index)
    offer.gain, offer.lane = NEVER, -1
    for group in range(c.first_group, c.last_group):
        cells, size, first = histogram[starts[group] :], starts[group + 1] - starts[group], group * WIDTH
        draw = load(draws, first, WIDTH)
        numeric = (draw >= 0) & (load(lanes[CATEGORICAL], first, WIDTH) == 0)
        direction = to_float(load(lanes[MONOTONE], first, WIDTH))
        any_missing = count(numeric & (load(cells, second, WIDTH) != 0)) > 0
        for low in range(1 + any_missing if count(numeric) else 0):  # missing values go left, then right
            a = b = cut = splat(0, WIDTH)
            best = splat(NEVER, WIDTH)
            if random_cuts:  # the first cut that leaves a random share of the node's Hessian on its left
                left_a = left_b = a
                for at in range(low * WIDTH, size, WIDTH):
                    a, b = a + load(cells, at, WIDTH), b + load(cells, second + at, WIDTH)
                    short = to_float(left_b & judge.low_mask) <= draw * judge.low
                    take = short & (b != left_b) & (b != node.b)
                    left_a, left_b, cut = (
                        select(take, a, left_a),
                        select(take, b, left_b),
                        select(take, at, cut),
                    )
                best = worth_of_split(judge, left_a, left_b, direction)
            else:
                for at in range(low * WIDTH, size, WIDTH):
                    found = load(cells, second + at, WIDTH)
                    if not count(found != 0):  # most bins of a small node are empty
                        continue
                    a, b = a + load(cells, at, WIDTH), b + found
                    worth = worth_of_split(judge, a, b, direction)
                    cut = select(worth > best, at, cut)
                    best = select(worth > best, worth, best)
            best = select(numeric, best, NEVER)
            for j in range(WIDTH if count(best > offer.gain) else 0):
                if lane_of(best, j) > offer.gain:
                    offer.gain, offer.lane = lane_of(best, j), first + j
                    offer.low, offer.high = low, lane_of(cut, j) // WIDTH
    if offer.lane >= 0:
        cells = histogram[starts[offer.lane // WIDTH] + offer.lane % WIDTH :]
        _complete(c, node, cells, second, lanes[HEIGHT, offer.lane], offer)
    for lane in range(c.first_group * WIDTH, c.last_group * WIDTH):
        if lanes[CATEGORICAL, lane] and draws[lane] >= 0:
            cells = histogram[starts[lane // WIDTH] + lane % WIDTH :]
            offer_subset(c, node, cells, second, lane, lanes[HEIGHT, lane], draws[lane], offer, scratch)
