"""The records and arrays that the grower's kernels share."""

from typing import NamedTuple

import numpy as np

from stagewise.learners.trees.tree import SUBSET_BYTES
from stagewise.runtime.arrays import Array


def _record(integers: str, floats: str, *others: tuple[str, type, int]) -> np.dtype:
    """Build a record type from the names of its int64 and float64 fields, separated by spaces."""
    fields = [(name, np.int64) for name in integers.split()] + [(name, np.float64) for name in floats.split()]
    return np.dtype([*fields, *others], align=True)


_RULES = "max_depth max_leaves min_rows sampled_lanes random_cuts by_error one_hot constrained"
_PLACE = "rank threads remote alone all_active lane_count first_group last_group batch slots"
_SIZES = "total_rows packed_rows pilot_count sample_size"
_CODING = (
    "row_bits sample_bits min_row_bits unit_hessian skewed planes gradient_shift count_bits "
    "low_mask count_mask sure_low least_low"
)
_PROGRESS = "phase given seed attempt node_count leaf_count open_count free_count request_count subset_count"
CONTROL = _record(
    f"{_RULES} {_PLACE} {_SIZES} {_CODING} {_PROGRESS}",
    "l1 l2 min_gain min_hessian max_step subsample category_smoothing top_weight "
    "top_gradient top_hessian sure_gradient sure_hessian gradient_unit hessian_unit",
)
"""One shard's settings and progress. `TreeSettings`, `fixed_point` and `sampling` explain the fields."""

SPLIT_RECORD = _record("lane low high by_subset left_a left_b", "gain", ("subset", np.uint8, SUBSET_BYTES))
"""A split of a node, and the packed sums of the rows that it sends left."""

NODE = _record("depth key start stop a b slot child leaf", "floor ceiling")
"""`start` and `stop` bound the shard's rows in the node; `a` and `b` are the packed sums of all shards.
`slot` is its histogram in the pool, or -1. `child` is its left child, or 0; the right one follows it.
`floor` and `ceiling` bound its value under monotone constraints. `key` seeds its random choices."""

BUILT, DERIVED, PARENT_SLOT = range(3)
"""A histogram request: fill node BUILT's and, unless it is -1, get DERIVED's by subtraction."""

MEASURE, PACK, START, SCAN, SPLIT, FIT_LEAVES, DONE, ABANDONED, NOT_FINITE = range(9)
"""The phases of growing a tree. Shards exchange what they have found between one and the next."""

HEIGHT, CATEGORICAL, MONOTONE = range(3)
"""What `Growth.lanes` says of each lane."""

PEAK_FIELDS = 2
"""The largest gradient and Hessian. The sizes of the pilot rows' gradients and Hessians follow them."""

SUM_FIELDS = 6
"""A leaf's fine sums: gradient, Hessian, weight, and the further bits of each."""


class Rows(NamedTuple):
    """One shard's rows, apart from their bins."""

    weight: Array  # empty if every row has weight 1
    active: Array  # False for the rows that are scored but not fitted
    numbers: Array  # each row's number in the whole table, which keys its random draws
    pilots: Array  # (2, pilot rows): each one's row here, and its place among those of all shards
    words: Array  # (planes, rows): packed derivatives
    members: Array  # (2, rows): the rows of each node, in the half given by the parity of its depth
    scratch: Array


class Growth(NamedTuple):
    """The tree being grown. Every shard has a copy, and makes the same decisions."""

    nodes: Array
    best_splits: Array  # each node's best split
    heap: Array  # the nodes that wait to be split
    free: Array  # unused slots of the pool
    requests: Array  # the histograms that are wanted next
    lanes: Array  # HEIGHT, CATEGORICAL and MONOTONE of each lane
    group_starts: Array
    lane_sets: Array  # (lanes, words): bits for the sets of interacting features that hold each lane
    node_sets: Array  # (nodes, words): bits for the sets that hold every lane on a node's path
    draws: Array  # for each lane of the node being scanned: -1 if it is left out, else a random fraction


class Exchange(NamedTuple):
    """What the threads of one process share. The first axis, where there is one, is the shard."""

    barrier: Array
    peaks: Array  # see PEAK_FIELDS
    counts: Array  # of resolved gradients, and from `grower.TALLY` on of rows sent left less right
    shard_histograms: Array  # histograms of single shards
    pool: Array  # histograms of all shards; each thread looks after some groups of lanes
    candidates: Array  # each thread's best split among its groups
    sums: Array  # SUM_FIELDS for each leaf
