"""Exact path-dependent Shapley values of a forest.

With each player present with chance t, a row goes left at a split with some chance: the left side's share
of the weight, moved towards the row's own side by the chance that the split's player is present. The
derivative of the tree's mean by that player's t takes one pass down the tree and one pass up, and
`quadrature` integrates it.

A vector's lanes hold eight rows at one value of t or, if rows are few, one row at eight values.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.nodes import Nodes, leaf_shares, nodes_of
from stagewise.learners.trees.predict_blocks import outside
from stagewise.learners.trees.quadrature import points_needed, rule
from stagewise.learners.trees.tree import HIGH, LANE, LEFT, LOW, SUBSET
from stagewise.runtime.arrays import Array, aligned_zeros, for_kernel
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.runtime.vectors import load, select, splat, store

_LANES = 8  # float64 values in the widest vector
_BLOCK = 64  # rows, whose bins fill one such vector
_FEW_ROWS = 3  # up to here, most lanes would be empty with a row in each
_SPLITS_PER_PART = 50_000  # enough work to pay for a thread
_MOST_PARTS = 8  # each part has an output array of its own
_STRAYED, _LEFT, _RIGHT = range(3)  # strayed: the row left this path at an earlier split by the same player

# A tree's splits have places from 1 on. Place 0 stands for a leaf, or for no split.
_FORK = np.dtype(
    [
        ("share", "f8"),  # of the weight, on the left
        ("reach", "f8"),  # the product of the shares along the path, at this player's earlier splits
        ("leaves", "i8", 2),  # the children's rows of `values`; a split has the last row, of zeros
        ("children", "i4", 2),
        ("player", "i4"),
        ("earlier", "i4"),  # the last split above by the same player
        ("turn", "i4"),  # the side that the path took there
        ("lane", "i4"),
        ("subset", "i4"),
        ("low", "u2"),
        ("high", "u2"),
    ]
)
_PARENT, _TURN, _PLAYERS = range(3)


class _Trees(NamedTuple):
    forks: Array
    subsets: Array
    starts: Array
    outputs: Array
    values: Array  # a row for each leaf, with one column or one for each output
    rules: Array  # chances and weights, a vector for each pass over a tree
    passes: Array  # for each tree, where its passes begin and end in `rules`


@kernel
def _describe(splits: Array, first_leaves: Array, players: Array, shares: Array, forks: Array) -> None:
    """Copy into `forks` what the passes need to know of each split."""
    for s in range(len(forks)):
        fork = forks[s]
        split = splits[s]
        fork.lane = split[LANE]
        fork.low = split[LOW]
        fork.high = split[HIGH]
        fork.subset = split[SUBSET]
        fork.player = players[split[LANE]]
        fork.share = shares[s]
        for side in range(2):
            is_leaf = split[LEFT + side] < 0
            fork.children[side] = 0 if is_leaf else split[LEFT + side] + 1
            fork.leaves[side] = first_leaves[s] + ~split[LEFT + side] if is_leaf else -1


@kernel
def _trace(starts: Array, forks: Array, notes: Array, most_players: Array) -> None:
    """Link each fork to its player's earlier split, and count the players on each tree's fullest path."""
    for t in range(len(most_players)):
        tree = forks[starts[t] : starts[t + 1]]
        notes[1, _PARENT] = notes[0, _PLAYERS] = 0
        for place in range(1, len(tree) + 1):
            fork = tree[place - 1]
            below = place
            while notes[below, _PARENT] and tree[notes[below, _PARENT] - 1].player != fork.player:
                below = notes[below, _PARENT]
            fork.earlier = notes[below, _PARENT]
            fork.turn = _LEFT
            fork.reach = 1.0
            if fork.earlier:
                above = tree[fork.earlier - 1]
                fork.turn = notes[below, _TURN]
                fork.reach = above.reach * (above.share if fork.turn == _LEFT else 1 - above.share)
            notes[place, _PLAYERS] = notes[notes[place, _PARENT], _PLAYERS] + (fork.earlier == 0)
            most_players[t] = max(most_players[t], notes[place, _PLAYERS])
            for side in range(2):
                notes[fork.children[side], _PARENT] = place
                notes[fork.children[side], _TURN] = _LEFT + side


@inline
def _take_turns(tree: Array, subsets: Array, columns: Array, first: int, turns: Array) -> None:
    """Note the side that each row of a block takes at each split."""
    for s in range(len(tree)):
        fork = tree[s]
        bins = load(columns, fork.lane * columns.shape[1] + first, _BLOCK)
        if fork.subset < 0:
            right = bins - fork.low > fork.high - fork.low
        else:
            right = outside(bins, subsets, fork.subset, fork.high)
        on_path = load(turns, fork.earlier * _BLOCK, _BLOCK) == fork.turn
        store(turns, (s + 1) * _BLOCK, select(on_path, select(right, _RIGHT, (bins & 0) + _LEFT), _STRAYED))


@inline
def _pull(turns: Array, at: int, share: float) -> Any:
    """How much knowing the player raises the chance of going left."""
    turn = load(turns, at, _LANES)
    return select(turn == _LEFT, 1 - share, select(turn == _RIGHT, -share, splat(0.0, _LANES)))


@inline
def _descend(tree: Array, turns: Array, t: Any, width: int, work: Array) -> None:
    """Write each split's chance of being reached, times the root's entry, into `work`."""
    for s in range(len(tree)):
        fork = tree[s]
        share = fork.share
        left = fork.children[0] * width
        right = fork.children[1] * width
        present = t / (fork.reach + t * (1 - fork.reach))
        for i in range(0, width, _LANES):
            here = load(work, (s + 1) * width + i, _LANES)
            leftward = here * (share + present * _pull(turns, (s + 1) * _BLOCK + i, share))
            store(work, left + i, leftward)
            store(work, right + i, here - leftward)


@inline
def _ascend(tree: Array, values: Array, turns: Array, t: Any, width: int, work: Array, sums: Array) -> None:
    """Replace each split's chance by the mean of the leaves below it, and credit its player."""
    for i in range(0, width, _LANES):
        store(work, i, splat(0.0, _LANES))
    for s in range(len(tree) - 1, -1, -1):
        fork = tree[s]
        share = fork.share
        left = fork.children[0] * width
        right = fork.children[1] * width
        left_leaf = values[fork.leaves[0]]
        right_leaf = values[fork.leaves[1]]
        player = fork.player * width
        scale = 1 / (fork.reach + t * (1 - fork.reach))
        present = t * scale
        slope = fork.reach * scale * scale
        for i in range(0, width, _LANES):
            on_right = load(work, right + i, _LANES) + right_leaf
            gap = load(work, left + i, _LANES) + left_leaf - on_right
            pull = _pull(turns, (s + 1) * _BLOCK + i, share)
            at = (s + 1) * width + i
            store(
                sums, player + i, load(sums, player + i, _LANES) + load(work, at, _LANES) * slope * pull * gap
            )
            store(work, at, on_right + gap * (share + present * pull))


@inline
def _collect(sums: Array, copies: int, out: Array) -> None:
    """Move a block's sums, (outputs, players, lanes), to its rows."""
    for k in range(len(sums)):
        for player in range(sums.shape[1]):
            for i in range(len(out)):
                for lane in range(i * copies, (i + 1) * copies):
                    out[i, player, k] += sums[k, player, lane]
    for at in range(0, sums.size, _LANES):
        store(sums, at, splat(0.0, _LANES))


@kernel
def _attribute(
    trees: _Trees,
    begin: int,
    end: int,
    columns: Array,
    copies: int,
    turns: Array,
    work: Array,
    sums: Array,
    out: Array,
) -> None:
    """Add the values of trees `begin` to `end` to `out`. Each row has `copies` lanes of `columns`."""
    turns[:_BLOCK] = _LEFT
    width = sums.shape[2]
    for first in range(0, len(out), _BLOCK):
        for number in range(begin, end):
            tree = trees.forks[trees.starts[number] : trees.starts[number + 1]]
            _take_turns(tree, trees.subsets, columns, first, turns)
            for at in range(trees.passes[number, 0], trees.passes[number, 1], _LANES):
                t = load(trees.rules[0], at, _LANES)
                for k in range(trees.values.shape[1]):
                    for i in range(0, width, _LANES):
                        store(work, width + i, load(trees.rules[1], at, _LANES))
                    _descend(tree, turns, t, width, work)
                    _ascend(tree, trees.values[:, k], turns, t, width, work, sums[trees.outputs[number] + k])
        _collect(sums, copies, out[first : first + _BLOCK])


class TreeGame:
    """A forest's game, in which feature f is known if player `owners[f]` is present.

    `players` lists those that the trees use, and `base` has each output's mean when all are absent.
    """

    def __init__(self, forest: Forest, owners: Array) -> None:
        self._forest = forest
        nodes = nodes_of(forest)
        starts = for_kernel(forest.starts)
        self.base = _means(forest, nodes)
        self.players, numbers = np.unique(owners[forest.search.features], return_inverse=True)
        self._places = int(np.diff(starts).max(initial=0)) + 2
        forks = np.empty(len(forest.splits), _FORK)
        most_players = np.zeros(len(forest.outputs), np.int64)
        first_leaves = np.repeat(starts[:-1] + np.arange(len(forest.outputs)), np.diff(starts))
        _describe(forest.linked_splits, first_leaves, numbers, nodes.shares, forks)
        _trace(starts, forks, np.zeros((self._places, 3), np.int64), most_players)
        points = points_needed(most_players)
        values = np.append(forest.values, np.zeros(forest.leaf_width)).reshape(-1, forest.leaf_width)
        arrays = for_kernel(forest.subsets), starts, for_kernel(forest.outputs), values
        self._trees = {copies: _Trees(forks, *arrays, *_passes(points, copies)) for copies in (1, _LANES)}
        # Threads can share the trees as well as the rows. The parts are fixed, and so are the sums.
        self._parts = ranges(len(forest.outputs), min(1 + len(forks) // _SPLITS_PER_PART, _MOST_PARTS))
        self.cost = int(points @ np.diff(starts)) * forest.leaf_width
        """Roughly the nanoseconds that a row takes."""

    def values(self, X: Matrix, threads: int = 1) -> Array:
        """Shape (rows, players, outputs), for a float matrix, dense or CSR."""
        rows = X.shape[0]
        chunks = []
        copies = _LANES if rows <= _FEW_ROWS else 1
        for start, stop, columns in self._forest.chunks(X, 0, rows):
            if copies > 1:
                columns[:, : rows * copies] = columns[:, :rows].repeat(copies, axis=1)
            job = partial(self._part_values, columns, stop - start, copies)
            chunks.append(reduce(np.add, parallel_map(job, self._parts, threads)))
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def _part_values(self, columns: Array, rows: int, copies: int, part: tuple[int, int]) -> Array:
        """The values that one range of trees gives to some binned rows."""
        outputs = len(self.base)
        players = len(self.players)
        out = np.zeros((rows, players, outputs))
        turns = np.empty(self._places * _BLOCK, columns.dtype)
        width = min(_BLOCK, -(-rows * copies // _LANES) * _LANES)
        room = aligned_zeros((self._places + outputs * players, width), np.float64)
        work = room[: self._places]
        sums = room[self._places :].reshape(outputs, players, width)
        _attribute(self._trees[copies], *part, columns, copies, turns, work, sums, out)
        return out


def _means(forest: Forest, nodes: Nodes) -> Array:
    """Each output's mean over the training rows."""
    if forest.has_vector_leaves:
        return np.einsum("l,lk->k", leaf_shares(nodes), forest.values)
    return np.bincount(forest.outputs, nodes.means[nodes.starts[:-1]], forest.output_count)


def _passes(points: Array, copies: int) -> tuple[Array, Array]:
    """The `rules` and `passes` of trees that need so many `points`, if a row takes `copies` lanes."""
    sizes, kinds = np.unique(-(-points // copies) * copies, return_inverse=True)
    rules = np.hstack([np.empty((2, 0)), *(rule(size) for size in sizes.tolist() if size)])
    bounds = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)]) * (_LANES // copies)
    return rules.repeat(_LANES // copies, axis=1), bounds[kinds]
