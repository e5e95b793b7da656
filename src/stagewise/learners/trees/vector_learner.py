"""Trees whose leaves hold a value for every output.

A round grows one tree, on a random projection of the gradient (as in SketchBoost: Iosipoi and Vakhrushev,
2022). Each output then takes its own step in each leaf.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from stagewise.learners.trees import vector_sums
from stagewise.learners.trees.learner import NOT_FINITE, Shard, TreeLearner
from stagewise.learners.trees.setup import TreeSettings
from stagewise.learners.trees.thread_peers import ThreadPeers, thread_peers
from stagewise.learners.trees.tree import HESSIAN, LEAF_FIELDS, VALUE, Tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms

_SMALLEST = 1e-280  # keeps the scale of all-zero derivatives finite
_SEED_RANGE = 2**40  # leaves room to add the round


def random_direction(seed: int, outputs: int, signed: bool) -> Array:
    """+1 and -1 in turn, or only +1, for a random set of outputs; 0 for the others.

    The set's size is uniform on the log scale. A small set finds what only a few outputs depend on, and a
    large one what they share. A softmax's gradients sum to zero, so the signs are balanced.
    """
    draws = uniforms(seed, np.arange(outputs + 1))
    size = int((outputs + 1) ** draws[-1])
    chosen = np.argsort(draws[:-1], kind="stable")[:size]
    direction = np.zeros(outputs)
    direction[chosen] = 1.0
    if signed:
        direction[chosen[1::2]] = -1.0
    return direction


class VectorLearner:
    """Fits one tree for all outputs. All shards' learners must be called at once, each on a thread.

    `grower` is a learner for one output on the same shard, and `threads` joins this process's shards.
    """

    def __init__(
        self,
        grower: TreeLearner,
        shard: Shard,
        settings: TreeSettings,
        outputs: int,
        unit_hessian: bool,
        threads: ThreadPeers,
    ) -> None:
        self._grower = grower
        self._settings = settings
        self._unit_hessian = unit_hessian
        self._threads = threads
        self._weight = shard.active * (1.0 if shard.weight is None else shard.weight)
        self._projection = np.empty((2, len(self._weight)))
        self._pairs = np.empty(2 * vector_sums.BLOCK, np.int64)
        self._seed = settings.seed % _SEED_RANGE * 2**20
        # Along a direction with both signs, a rising projection says nothing of any one output.
        self._monotone = settings.monotone is not None and bool(settings.monotone.any())
        self._refits_quantiles = False
        self.capacity = grower.capacity
        self.trees_per_round = 1
        self.leaf_fields = LEAF_FIELDS + outputs
        self.script = grower.script
        """Rounds that were grown before, which `fit` hands out again in place of growing them."""
        self.shapes: deque[list[Tree]] = deque()
        """Rounds whose splits `fit` takes over, once the script has run out."""

    def skip(self, trees: int) -> None:
        """Go on with the random draws that would follow this many trees."""
        self._grower.skip(trees)
        self._seed += trees

    def abandon(self) -> None:
        """Release all shards' threads, when one of them has failed or the user has interrupted."""
        self._grower.abandon()
        self._threads.abandon()

    def refit_to_quantiles(
        self, y: Array, scores: Array, levels: Sequence[float], scales: Sequence[float]
    ) -> None:
        """From now on set output k's values to quantile `levels[k]` of the residuals `y - scores[k]`."""
        self._grower.refit_to_quantiles(y, scores, levels, scales)
        self._refits_quantiles = True

    def fit(self, gradient: Array, hessian: Array) -> list[Tree]:
        """Return one tree: that of the next known round, or else a new one."""
        self._seed += 1
        if self.script:
            return self._grower.fit(gradient[:1], hessian[:1])
        peaks = self._project(gradient, hessian)
        shape = None
        if self.shapes:
            (known,) = self.shapes.popleft()
            shape = known._replace(leaves=known.leaves[:, :LEAF_FIELDS])
        plain = self._grower.grow(self._projection[0], self._projection[1], 0, shape)
        sums = self._leaf_sums(gradient, hessian, peaks, len(plain.leaves))
        return [self._with_vectors(plain, sums)]

    def add(self, weak: list[Tree], size: float, scores: Array) -> None:
        """Add `size` times the tree that was fitted last to `scores`."""
        steps = np.multiply(weak[0].leaves[:, LEAF_FIELDS:].T, size, order="C")
        vector_sums.add_vectors(steps, self._grower.leaves(), scores)

    def _reduce(self, array: Array, operation: np.ufunc) -> Array:
        """Combine an array over all shards, of this process and of others."""
        return self._grower.peers.reduce(self._threads.reduce(array, operation), operation)

    def _project(self, gradient: Array, hessian: Array) -> Array:
        """Fill this round's projection. Return each output's largest gradient and Hessian in any shard."""
        direction = random_direction(self._seed, len(gradient), signed=not self._monotone)
        if self._unit_hessian:  # the grower then takes the projection's Hessian to be 1
            direction /= np.sqrt(np.count_nonzero(direction))
        bits = np.empty((len(gradient), 2), np.int64)
        vector_sums.project(gradient, hessian, self._weight, direction, self._projection, bits)
        peaks = self._reduce(bits, np.maximum).view(np.float64)
        if not np.isfinite(peaks).all():
            raise ValueError(NOT_FINITE)
        return peaks

    def _leaf_sums(self, gradient: Array, hessian: Array, peaks: Array, leaves: int) -> Array:
        """Each output's gradient and Hessian in each leaf, over all shards."""
        exponents = np.frexp(np.maximum(peaks, _SMALLEST))[1]
        scales = np.ldexp(1.0, 62 - self._grower.total_rows.bit_length() - exponents)
        sums = np.zeros((len(gradient), leaves, 2), np.int64)
        vector_sums.sum_by_leaf(
            gradient, hessian, self._weight, self._grower.leaves(), scales, self._pairs, sums
        )
        return self._reduce(sums, np.add) / scales[:, None]

    def _with_vectors(self, plain: Tree, sums: Array) -> Tree:
        """The tree with a value for each output in each leaf, and with the gains of all outputs."""
        settings = self._settings
        penalties = float(settings.l1), float(settings.l2)
        outputs = len(sums)
        tree = plain._replace(leaves=np.empty((len(plain.leaves), self.leaf_fields)))
        tree.leaves[:, :LEAF_FIELDS] = plain.leaves
        vectors = tree.leaves[:, LEAF_FIELDS:]
        savings = np.empty(outputs)
        vector_sums.fit_vectors(sums, *penalties, float(settings.max_step), tree, savings)
        for output in range(outputs if self._monotone or self._refits_quantiles else 0):
            plain.leaves[:, VALUE] = vectors[:, output]
            plain.leaves[:, HESSIAN] = sums[output, :, 1]
            self._grower.adjust_leaves(plain, self._grower.leaves(), output)
            vectors[:, output] = plain.leaves[:, VALUE]
        shares = np.ones(outputs)
        if settings.damp_outputs and 0 < savings.max() < np.inf:
            shares = savings / savings.max()
            vectors *= shares
        vector_sums.measure_gains(sums, *penalties, shares, tree)
        return tree


def vector_learners(
    growers: Sequence[TreeLearner],
    shards: Sequence[Shard],
    settings: TreeSettings,
    outputs: int,
    unit_hessian: bool,
) -> list[VectorLearner]:
    """Give vector leaves to the trees that `growers`, one for each shard, grow together."""
    members = zip(growers, shards, thread_peers(len(shards)), strict=True)
    return [
        VectorLearner(grower, shard, settings, outputs, unit_hessian, peers)
        for grower, shard, peers in members
    ]
