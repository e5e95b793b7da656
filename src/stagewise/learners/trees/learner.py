"""Trees as a learner for the loop: one object for each shard of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.learners.trees import histograms, routing, state
from stagewise.learners.trees.bins import WIDTH, DenseBins, Layout, SparseBins
from stagewise.learners.trees.grower import grow
from stagewise.learners.trees.tree import LEAF_FIELDS, SPLIT_FIELDS, SUBSET_BYTES, VALUE, Tree
from stagewise.runtime.arrays import Array, aligned_zeros
from stagewise.runtime.barrier import break_barrier, new_barrier
from stagewise.runtime.jit import kernel
from stagewise.runtime.peers import ALONE, Peers
from stagewise.runtime.vectors import peek

_POOL_BYTES = 96 * 2**20
_REMOTE_BATCH = 32
_SKEWED_WEIGHTS = 1e4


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
    subsample: float = 1.0
    """The share of rows that choose a tree's splits. Leaf values always come from all rows."""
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
    seed: int = 0


@dataclass(frozen=True)
class Shard:
    """Some rows of a table: their bins, their weights (None for all 1) and their numbers in the table."""

    bins: DenseBins | SparseBins
    weight: Array | None
    numbers: Array


@kernel
def _add(leaves: Array, size: float, found: Array, scores: Array) -> None:
    for i in range(len(scores)):
        scores[i] += size * peek(leaves, found[i] * LEAF_FIELDS + VALUE)


class TreeLearner:
    """Fits one tree for each output. The learners of a team must all be called at once, each on a thread."""

    def __init__(
        self, control: Array, shard: Shard, growth: state.Growth, exchange: state.Exchange, outputs: int, peers: Peers
    ) -> None:
        size, capacity = len(shard.numbers), len(growth.nodes) // 2
        self._control, self._exchange, self.peers = control, exchange, peers
        self.weight = shard.weight
        rows = state.Rows(
            np.empty(0) if shard.weight is None else np.array(shard.weight, np.float64),
            shard.numbers.astype(np.uint32),
            np.empty((2, size), np.int64),
            np.zeros((2, size + histograms.PADDING), np.uint32),
            np.empty(histograms.BLOCK, np.int64),
        )
        self._state = control, shard.bins, rows, growth, exchange
        self._tree = Tree(
            np.empty((capacity, SPLIT_FIELDS), np.int32),
            np.empty((capacity, LEAF_FIELDS)),
            np.empty((capacity, SUBSET_BYTES), np.uint8),
        )
        self._walk = np.empty(routing.SCRATCH, np.int32)
        self._sizes = control["leaf_count"], control["subset_count"]
        self._bounds = np.empty((outputs, capacity, 2))
        self._leaves = np.zeros((outputs, size + routing.BLOCK), np.int32)
        self._size = size

    def leaves(self, output: int = 0) -> Array:
        """Each row's leaf in the tree last fitted for `output`."""
        return self._leaves[output, : self._size]

    def bounds(self, output: int = 0) -> Array:
        """The least and greatest value that monotone constraints allow each leaf of that tree."""
        return self._bounds[output]

    def skip(self, trees: int) -> None:
        """Go on with the random draws that would follow this many trees."""
        self._control["seed"] += trees

    def abandon(self) -> None:
        """Release the team's threads, when one of them has failed or the user has interrupted."""
        break_barrier(self._exchange.barrier)

    def fit(self, gradient: Array, hessian: Array) -> list[Tree]:
        return [self.grow(gradient[k], hessian[k], k) for k in range(len(gradient))]

    def add(self, weak: list[Tree], size: float, scores: Array) -> None:
        for k, tree in enumerate(weak):
            _add(tree.leaves, size, self._leaves[k], scores[k])

    def grow(self, gradient: Array, hessian: Array, output: int = 0) -> Tree:
        """Grow one tree on contiguous float64 derivatives, one for each row."""
        tree = self._tree
        results = tree, self._bounds[output], self._leaves[output], self._walk
        while (phase := grow(*self._state, gradient, hessian, *results)) != state.DONE:
            self._exchange_before(phase)
        leaves, subsets = self._sizes[0][0], self._sizes[1][0]
        return Tree(tree.splits[: leaves - 1].copy(), tree.leaves[:leaves].copy(), tree.subsets[:subsets].copy())

    def _exchange_before(self, phase: int) -> None:
        c, exchange = self._control[0], self._exchange
        if phase == state.NOT_FINITE:
            raise ValueError("The loss's derivatives are not finite. Check the scale of the target and the loss.")
        if phase == state.ABANDONED:
            raise RuntimeError("The fit was abandoned.")
        if phase == state.PACK:
            shared = exchange.peaks[0, :2]
        elif phase == state.PLANT:
            shared = exchange.counts[0, :1]
        elif phase == state.SCAN:
            shared = exchange.mail[0, : c["order_count"], : c["planes"] * exchange.mail.shape[2] // 2]
        else:
            shared = exchange.sums[0, : c["leaf_count"] * state.SUM_FIELDS]
        shared[...] = self.peers.reduce(shared, np.maximum if phase == state.PACK else np.add)


def tree_team(
    layout: Layout,
    shards: Sequence[Shard],
    settings: TreeSettings,
    outputs: int = 1,
    unit_hessian: bool = False,
    peers: Peers = ALONE,
) -> list[TreeLearner]:
    """Learners that grow the same trees together: one for each thread's shard, or one that has `peers`."""
    rows, lightest, heaviest = _weigh(shards, peers)
    depth = min(settings.max_depth or rows, rows)
    uncapped = max(1, min(2 ** min(depth, 40), rows // settings.min_samples_leaf))
    cap = settings.max_leaf_nodes if settings.max_leaf_nodes and settings.max_leaf_nodes < uncapped else 0
    capacity, cells, threads = (cap or uncapped) + 1, int(layout.group_starts[-1]), len(shards)
    # Slots are counted as if each held one plane: the second is rarely touched.
    affordable = max(8, _POOL_BYTES // (8 * cells))
    batch = max(1, min(_REMOTE_BATCH, affordable // 4, uncapped // 4)) if peers.count > 1 and not cap else 1
    slots = min(cap or depth * batch, affordable) + 2 * batch + 2
    exchange = state.Exchange(
        new_barrier(),
        aligned_zeros((threads, 16), np.int64),
        aligned_zeros((threads, 16), np.int64),
        aligned_zeros((threads, batch + 1, 2 * cells), np.int64),
        aligned_zeros((slots, 2 * cells), np.int64),
        np.zeros((threads, 2 * batch + 2), state.OFFER),
        aligned_zeros((threads, capacity * state.SUM_FIELDS + 16), np.int64),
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
        "total_rows": rows,
        "lane_count": len(layout.features),
        "batch": batch,
        "slots": slots,
        # 2 says that every row's weighted Hessian is 1, so that counting rows is enough.
        "unit_hessian": unit_hessian * (2 if lightest == heaviest == 1 else 1),
        "skewed": settings.fine or heaviest > _SKEWED_WEIGHTS * lightest,
        "top_weight": heaviest,
        "seed": np.random.SeedSequence(settings.seed).generate_state(1, np.uint64)[0] >> np.uint64(2),
    }
    fields |= {name: value for name, value in vars(settings).items() if name not in fields}
    groups = np.searchsorted(layout.group_starts, np.linspace(0, cells, threads + 1) - cells / (2 * layout.groups))
    groups[0], groups[-1] = 0, layout.groups
    team = []
    for rank, shard in enumerate(shards):
        own = fields | {"rank": rank, "first_group": groups[rank], "last_group": groups[rank + 1]}
        control = np.array([tuple(own.get(name, 0) for name in state.CONTROL.names or ())], state.CONTROL)
        growth = _growth(layout, settings, capacity, slots, batch)
        team.append(TreeLearner(control, shard, growth, exchange, outputs, peers))
    return team


def _weigh(shards: Sequence[Shard], peers: Peers) -> tuple[int, float, float]:
    """How many rows have any weight, and the least and greatest of those weights."""
    found: list[Any] = []
    for shard in shards:
        weight = np.ones(1) if shard.weight is None else shard.weight[shard.weight > 0]
        if size := len(shard.numbers) if shard.weight is None else len(weight):
            found.append((size, weight.min(), weight.max()))
    sizes, lightest, heaviest = zip(*(item for part in peers.gather(found) for item in part), strict=True)
    return sum(sizes), min(lightest), max(heaviest)


def _growth(layout: Layout, settings: TreeSettings, capacity: int, slots: int, batch: int) -> state.Growth:
    features, count = layout.features, len(layout.features)
    lanes = np.zeros((3, layout.groups * WIDTH), np.int64)
    lanes[state.HEIGHT, :count] = layout.heights
    lanes[state.CATEGORICAL, :count] = layout.binner.categorical[features]
    if settings.monotone is not None:
        lanes[state.MONOTONE, :count] = settings.monotone[features]
    sets = settings.interactions or ()
    feature_sets = np.zeros((count, -(-len(sets) // 63)), np.int64)
    for number, members in enumerate(sets):
        feature_sets[list(members), number // 63] |= 1 << number % 63
    return state.Growth(
        np.zeros(2 * capacity, state.NODE),
        np.zeros(2 * capacity, state.OFFER),
        np.empty(2 * capacity, np.int64),
        np.empty(slots, np.int64),
        np.empty((batch + 1, 3), np.int64),
        lanes,
        layout.group_starts,
        feature_sets[features],
        np.empty((2 * capacity, feature_sets.shape[1]), np.int64),
        np.where(np.arange(lanes.shape[1]) < count, 0.0, -1.0),
    )
