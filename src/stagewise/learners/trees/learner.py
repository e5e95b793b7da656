"""Trees as a learner for the loop: one object for each shard of rows."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stagewise.learners.trees import histograms, predict_blocks, refit, state
from stagewise.learners.trees.bins import DenseBins, SparseBins
from stagewise.learners.trees.grower import grow
from stagewise.learners.trees.partition import find_leaves
from stagewise.learners.trees.tree import LEAF_FIELDS, SPLIT_FIELDS, SUBSET_BYTES, VALUE, Tree
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.barrier import break_barrier
from stagewise.runtime.jit import kernel
from stagewise.runtime.peers import Peers
from stagewise.runtime.vectors import peek

NOT_FINITE = "The loss's derivatives are not finite. Check the scale of the target and the loss."
_MOST_REFITTED_LEAVES = 16_385  # depth 14, whose buckets take 200 MB for each shard


@dataclass(frozen=True)
class Shard:
    """Some rows of a table: their bins, and their numbers in the table.

    Only the `active` rows are fitted. Their weights are positive, or None if all are 1.
    """

    bins: DenseBins | SparseBins
    numbers: Array
    active: Array
    weight: Array | None = None


@dataclass
class Tallies:
    """Room that the shards share for refitting leaves, claimed only if it is needed."""

    shards: int
    leaves: int

    @cached_property
    def array(self) -> Array:
        if self.leaves > _MOST_REFITTED_LEAVES:
            raise ValueError(
                f"This loss allows up to {_MOST_REFITTED_LEAVES - 1:,} leaves a tree. "
                "Set max_depth or max_leaf_nodes."
            )
        return np.zeros((self.shards, 2, self.leaves * refit.BUCKETS), np.int64)


@kernel
def _add(leaves: Array, size: float, found: Array, scores: Array) -> None:
    """Add `size` times the value of each row's leaf to its score."""
    for i in range(len(scores)):
        scores[i] += size * peek(leaves, found[i] * LEAF_FIELDS + VALUE)


@kernel
def _locate(bins: Any, tree: Tree, leaves: Array, scratch: Array) -> None:
    """Write each row's leaf in a tree that is already grown."""
    find_leaves(bins, tree.splits, tree.subsets, leaves, scratch)


class TreeLearner:
    """Fits one tree for each output. All shards' learners must be called at once, each on a thread."""

    def __init__(
        self,
        control: Array,
        shard: Shard,
        pilots: Array,
        growth: state.Growth,
        exchange: state.Exchange,
        tallies: Tallies,
        outputs: int,
        peers: Peers,
    ) -> None:
        size = len(shard.numbers)
        capacity = len(growth.nodes) // 2
        self.capacity = capacity
        """One more than the most leaves that a tree can have."""
        self.total_rows = int(control["total_rows"][0])
        """How many rows are fitted, in all shards."""
        self.trees_per_round = outputs
        self.leaf_fields = LEAF_FIELDS
        self._control = control
        self._exchange = exchange
        self._tallies = tallies
        self.peers = peers
        self._rows = state.Rows(
            np.empty(0) if shard.weight is None else for_kernel(shard.weight, np.float64),
            for_kernel(shard.active, np.bool_),
            for_kernel(shard.numbers, np.uint32),
            pilots,
            np.empty((2, size), np.int64),
            np.zeros((2, size + histograms.PADDING), np.uint32),
            np.empty(max(histograms.BLOCK, growth.lanes[state.HEIGHT].max()), np.int64),
        )
        self._bins = shard.bins
        self._state = control, shard.bins, self._rows, growth, exchange
        self._tree = Tree(
            np.empty((capacity, SPLIT_FIELDS), np.int32),
            np.empty((capacity, LEAF_FIELDS)),
            np.empty((capacity, SUBSET_BYTES), np.uint8),
        )
        self._walk = np.empty(predict_blocks.SCRATCH, np.int32)
        # Views, since looking up a field for each tree is slow.
        self._leaf_count = control["leaf_count"]
        self._subset_count = control["subset_count"]
        self._given = control["given"]
        self._leaves = np.zeros((outputs, size + predict_blocks.BLOCK), np.int32)
        self._directions = growth.lanes[state.MONOTONE] if control["constrained"][0] else None
        self._quantiles: tuple[Array, Array, Sequence[float], Sequence[float]] | None = None
        self.script: deque[list[Tree]] = deque()
        """Rounds that were grown before, which `fit` hands out again in place of growing them."""
        self.shapes: deque[list[Tree]] = deque()
        """Rounds whose splits `fit` takes over, once the script has run out."""

    def leaves(self, output: int = 0) -> Array:
        """Each row's leaf in the tree last fitted for `output`."""
        return self._leaves[output, : len(self._rows.numbers)]

    def skip(self, trees: int) -> None:
        """Go on with the random draws that would follow this many trees."""
        self._control["seed"] += trees

    def fit_only(self, active: Array) -> None:
        """From now on fit just these of the rows that began active. It overwrites the shard's mask."""
        self._rows.active[:] = active
        self._control["all_active"] = active.all()

    def abandon(self) -> None:
        """Release all shards' threads, when one of them has failed or the user has interrupted."""
        break_barrier(self._exchange.barrier)

    def refit_to_quantiles(
        self, y: Array, scores: Array, levels: Sequence[float], scales: Sequence[float]
    ) -> None:
        """From now on set output k's leaves to quantile `levels[k]` of the residuals `y - scores[k]`."""
        self._tallies.array  # noqa: B018 (claimed now, before the threads start)
        self._quantiles = y, scores, levels, scales

    def fit(self, gradient: Array, hessian: Array) -> list[Tree]:
        """Return a tree for each output: the next known round, or else new trees."""
        if not self.script:
            shapes = self.shapes.popleft() if self.shapes else [None] * len(gradient)
            return [self.grow(gradient[k], hessian[k], k, shape) for k, shape in enumerate(shapes)]
        trees = self.script.popleft()
        for tree, leaves in zip(trees, self._leaves, strict=True):
            _locate(self._bins, tree, leaves, self._walk)
        self.skip(len(trees))
        return trees

    def add(self, weak: list[Tree], size: float, scores: Array) -> None:
        """Add `size` times the trees that were fitted last to `scores`."""
        for k, tree in enumerate(weak):
            _add(tree.leaves, size, self._leaves[k], scores[k])

    def grow(self, gradient: Array, hessian: Array, output: int = 0, shape: Tree | None = None) -> Tree:
        """Grow one tree on each row's contiguous float64 derivatives, or refit the leaves of `shape`."""
        room = self._tree
        found = self._leaves[output]
        self._given[0] = shape is not None
        if shape is not None:
            room = shape._replace(leaves=shape.leaves.copy())
            self._leaf_count[0] = len(shape.leaves)
        while (phase := grow(*self._state, gradient, hessian, room, found, self._walk)) != state.DONE:
            self._exchange_before(phase)
        leaves = self._leaf_count[0]
        subsets = self._subset_count[0]
        tree = room
        if shape is None:
            tree = Tree(
                room.splits[: leaves - 1].copy(), room.leaves[:leaves].copy(), room.subsets[:subsets].copy()
            )
        self.adjust_leaves(tree, found, output)
        return tree

    def adjust_leaves(self, tree: Tree, found: Array, output: int) -> None:
        """Change a tree's values in place: to the quantiles of `output`, and to obey monotone constraints."""
        if self._quantiles is not None:
            y, scores, levels, scales = self._quantiles
            self._refit(tree, found, y[output % len(y)], scores[output], levels[output], scales[output])
        if self._directions is not None:
            refit.enforce_monotone(tree, self._directions, np.empty((2 * len(tree.leaves) - 1, 4)))

    def _refit(self, tree: Tree, found: Array, y: Array, scores: Array, level: float, scale: float) -> None:
        """Set the tree's leaves to a quantile of their residuals, over all shards."""
        control = self._control[0]
        rows = self._rows
        tallies = self._tallies.array
        unit = 2.0**61 / (control["total_rows"] * control["top_weight"])
        cells = len(tree.leaves) * refit.BUCKETS
        own = tallies[control["rank"]]
        refit.tally_residuals(y, scores, rows.weight, rows.active, found, scale, unit, cells, own)
        if self.peers.count > 1:
            own[0, :cells] = self.peers.reduce(own[0, :cells])
            own[1, :cells] = self.peers.reduce(own[1, :cells], np.maximum)
        refit.read_quantiles(tallies, self._exchange.barrier, level, tree.leaves)

    def _exchange_before(self, phase: int) -> None:
        """Combine with the other workers the numbers that `phase` needs, or raise if the grower gave up."""
        control = self._control[0]
        exchange = self._exchange
        if phase == state.NOT_FINITE:
            raise ValueError(NOT_FINITE)
        if phase == state.ABANDONED:
            raise RuntimeError("The fit was abandoned.")
        if phase == state.PACK:
            shared = exchange.peaks[0, : state.PEAK_FIELDS + 2 * control["pilot_count"]]
        elif phase == state.START:
            shared = exchange.counts[0, :1]
        elif phase == state.SCAN:
            shared = exchange.shard_histograms[
                0, : control["request_count"], : control["planes"] * exchange.shard_histograms.shape[2] // 2
            ]
        else:
            shared = exchange.sums[0, : control["leaf_count"] * state.SUM_FIELDS]
        shared[...] = self.peers.reduce(shared, np.maximum if phase == state.PACK else np.add)
