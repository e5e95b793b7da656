"""Setting up the learners that grow the same trees together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stagewise.learners.trees import sampling, state
from stagewise.learners.trees.bins import WIDTH, Layout
from stagewise.learners.trees.learner import Shard, Tallies, TreeLearner
from stagewise.runtime.arrays import Array, aligned_zeros
from stagewise.runtime.barrier import new_barrier
from stagewise.runtime.peers import ALONE, Peers

_POOL_BYTES = 96 * 2**20  # of histograms kept for subtraction; past that, children are filled from rows
_REMOTE_BATCH = 32  # the widest level of a tree of depth 6 then takes one exchange over the network
_THREAD_BATCH = 8  # threads that share a core pay for each meeting; larger batches saved no more
_THREAD_BATCH_BYTES = 2**19  # a batch of histograms should stay in the second-level cache
_SMALL_SHARD_CELLS = 2_000_000  # in a larger shard, meetings cost little beside filling histograms
_PADDING = 16  # two cache lines of int64, so that no two threads write to one
_MOST_SAMPLED_LEAF_ROWS = 100  # a small part of the rows that a sample has for each leaf
_SKEWED_WEIGHTS = 1e4  # beside weights this much larger, a row would round to nothing in one plane


@dataclass(frozen=True)
class TreeSettings:
    """How trees grow. Penalties and `min_child_weight` are in the units of the weights."""

    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    min_child_weight: float = 0.0
    min_split_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    max_step: float = math.inf
    subsample: float | Literal["auto"] = 1.0
    """The share of rows that choose a tree's splits. Leaf values always come from all rows.

    "auto" samples by the size of the gradient, if the table has rows to spare.
    """
    sample_scale: float = 1.0
    """A factor on the usual size of an "auto" sample."""
    max_features: float = 1.0
    random_cuts: bool = False
    by_error: bool = False
    """Minimise weighted error: the gradient is -weight * label, and leaves hold +1, -1 or, on a tie, 0."""
    fine: bool = False
    """Always choose splits on wide sums, at about twice the time."""
    one_hot: int = 4
    """A category with up to this many levels is split one level against the rest."""
    category_smoothing: float = 0.0
    monotone: Array | None = None
    """+1, -1 or 0 for each feature."""
    interactions: Sequence[Sequence[int]] | None = None
    """Sets of features. All splits on a path come from one set."""
    vector_leaves: bool = False
    """With several outputs, grow one tree a round, whose leaves hold a value for each."""
    damp_outputs: bool = False
    """With vector leaves, multiply each output's steps by its gain over the greatest gain of any."""
    seed: int = 0


def make_learners(
    layout: Layout,
    shards: Sequence[Shard],
    settings: TreeSettings,
    outputs: int = 1,
    unit_hessian: bool = False,
    peers: Peers = ALONE,
) -> list[TreeLearner]:
    """Make learners that grow the same trees: one for each thread's shard, or one that has `peers`."""
    rows, lightest, heaviest = _weigh(shards, peers)
    depth = min(settings.max_depth or rows, rows)
    uncapped = max(1, min(2 ** min(depth, 40), rows // settings.min_samples_leaf))
    cap = settings.max_leaf_nodes if settings.max_leaf_nodes and settings.max_leaf_nodes < uncapped else 0
    capacity = (cap or uncapped) + 1
    cells = int(layout.group_starts[-1])
    threads = len(shards)
    # Slots are counted as if each held one plane: the second is rarely touched.
    affordable = max(8, _POOL_BYTES // (8 * cells))
    # With a cap on leaves the best node must go first, so nodes are split one at a time.
    batch = 1 if cap else max(1, min(_wanted_batch(layout, shards, peers), affordable // 4, uncapped // 4))
    slots = min(cap or depth * batch, affordable) + 2 * batch + 2
    share = _sample_share(settings, rows, cap or uncapped)
    by_gradient = settings.subsample == "auto" and share < 1
    pilots = [np.empty((2, 0), np.int64)] * threads
    pilot_count = 0
    largest_sample = rows
    if by_gradient:
        numbers = [shard.numbers for shard in shards]
        pilots, pilot_count = sampling.choose_pilots(numbers, [shard.active for shard in shards], rows, peers)
        largest_sample = min(rows, math.ceil(sampling.SIZE_MARGIN * share * rows))
    exchange = state.Exchange(
        barrier=new_barrier(threads),
        peaks=aligned_zeros((threads, 2 * pilot_count + _PADDING), np.int64),
        counts=aligned_zeros((threads, _PADDING), np.int64),
        shard_histograms=aligned_zeros((threads, batch + 1, 2 * cells), np.int64),
        pool=aligned_zeros((slots, 2 * cells), np.int64),
        candidates=np.zeros((threads, 2 * batch + 2), state.SPLIT_RECORD),
        sums=aligned_zeros((threads, capacity * state.SUM_FIELDS + _PADDING), np.int64),
    )
    fields = {
        "max_depth": depth,
        "max_leaves": cap,
        "min_rows": min(settings.min_samples_leaf, rows),
        "min_hessian": settings.min_child_weight,
        "min_gain": settings.min_split_gain,
        "sampled_lanes": max(1, round(settings.max_features * len(layout.features))),
        "constrained": settings.monotone is not None and settings.monotone.any(),
        "threads": threads,
        "remote": peers.count > 1,
        "alone": threads == peers.count == 1,
        "total_rows": rows,
        "packed_rows": share * rows if by_gradient else rows,
        "row_bits": rows.bit_length(),
        "sample_bits": largest_sample.bit_length(),
        "subsample": share,
        "pilot_count": pilot_count,
        "min_row_bits": settings.min_samples_leaf.bit_length(),
        "lane_count": len(layout.features),
        "batch": batch,
        "slots": slots,
        # 2 says that every row's weighted Hessian is 1, so that counting rows is enough.
        "unit_hessian": unit_hessian * (2 if lightest == heaviest == 1 and not by_gradient else 1),
        "skewed": settings.fine or heaviest > _SKEWED_WEIGHTS * lightest,
        "top_weight": heaviest,
        "seed": np.random.SeedSequence(settings.seed).generate_state(1, np.uint64)[0] >> np.uint64(2),
    }
    fields |= {name: value for name, value in vars(settings).items() if name not in fields}
    groups = _divide_groups(layout, threads)
    learners = []
    tallies = Tallies(threads, capacity)
    for rank, shard in enumerate(shards):
        own = fields | {"rank": rank, "first_group": groups[rank], "last_group": groups[rank + 1]}
        own["all_active"] = shard.active.all()
        control = np.array([tuple(own.get(name, 0) for name in state.CONTROL.names or ())], state.CONTROL)
        growth = _growth(layout, settings, capacity, slots, batch)
        learners.append(TreeLearner(control, shard, pilots[rank], growth, exchange, tallies, outputs, peers))
    return learners


def _sample_share(settings: TreeSettings, rows: int, leaves: int) -> float:
    """The share of the rows that choose the splits of a tree with up to this many leaves."""
    if settings.subsample != "auto":
        return settings.subsample
    # A sample's noise adds to every gain, and only its own rows count toward a leaf's least size.
    if settings.min_split_gain > 0 or settings.min_samples_leaf > _MOST_SAMPLED_LEAF_ROWS:
        return 1.0
    return sampling.automatic_share(rows, leaves, settings.sample_scale)


def _divide_groups(layout: Layout, threads: int) -> Array:
    """Give each thread groups of lanes with about equally many histogram cells. Return their bounds."""
    cells = int(layout.group_starts[-1])
    half_group = cells / (2 * layout.groups)
    bounds = np.searchsorted(layout.group_starts, np.linspace(0, cells, threads + 1) - half_group)
    bounds[0] = 0
    bounds[-1] = layout.groups
    return bounds


def _wanted_batch(layout: Layout, shards: Sequence[Shard], peers: Peers) -> int:
    """How many nodes to split between two exchanges of histograms. It changes the time, not the tree."""
    if peers.count > 1:
        return _REMOTE_BATCH
    if len(shards) == 1 or len(shards[0].numbers) * len(layout.features) > _SMALL_SHARD_CELLS:
        return 1
    return min(_THREAD_BATCH, _THREAD_BATCH_BYTES // (8 * int(layout.group_starts[-1])))


def _weigh(shards: Sequence[Shard], peers: Peers) -> tuple[int, float, float]:
    """How many rows are fitted, and their least and greatest weight."""
    found: list[Any] = []
    for shard in shards:
        weight = np.ones(1) if shard.weight is None else shard.weight[shard.active]
        if size := int(np.count_nonzero(shard.active)):
            found.append((size, weight.min(), weight.max()))
    sizes, lightest, heaviest = zip(*(item for part in peers.gather(found) for item in part), strict=True)
    return sum(sizes), min(lightest), max(heaviest)


def _growth(layout: Layout, settings: TreeSettings, capacity: int, slots: int, batch: int) -> state.Growth:
    """Allocate one shard's copy of the tree being grown."""
    features = layout.features
    count = len(layout.features)
    lanes = np.zeros((3, layout.groups * WIDTH), np.int64)
    lanes[state.HEIGHT, :count] = layout.heights
    lanes[state.CATEGORICAL, :count] = layout.binner.categorical[features]
    if settings.monotone is not None:
        lanes[state.MONOTONE, :count] = settings.monotone[features]
    sets = settings.interactions or ()
    feature_sets = np.zeros((len(layout.binner.edge_starts), -(-len(sets) // 63)), np.int64)
    for number, members in enumerate(sets):
        feature_sets[list(members), number // 63] |= 1 << number % 63
    return state.Growth(
        nodes=np.zeros(2 * capacity, state.NODE),
        best_splits=np.zeros(2 * capacity, state.SPLIT_RECORD),
        heap=np.empty(2 * capacity, np.int64),
        free=np.empty(slots, np.int64),
        requests=np.empty((batch + 1, 3), np.int64),
        lanes=lanes,
        group_starts=layout.group_starts,
        lane_sets=feature_sets[features],
        node_sets=np.empty((2 * capacity, feature_sets.shape[1]), np.int64),
        draws=np.where(np.arange(lanes.shape[1]) < count, 0.0, -1.0),
    )
