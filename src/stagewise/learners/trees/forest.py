"""A fitted sum of trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.trees import packing
from stagewise.learners.trees import tree as fields
from stagewise.learners.trees.bin_search import BinSearch
from stagewise.learners.trees.binning import Binner
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.predict_bits import BitTrees, lay_out_for_bits, new_workspace, score_by_bits
from stagewise.learners.trees.predict_blocks import BLOCK, SCORE_SCRATCH, BlockTrees, score_by_blocks
from stagewise.learners.trees.predict_rows import RowLayout, lay_out_for_rows, predict_rows
from stagewise.learners.trees.predict_vectors import VectorTrees, add_vector_trees, padded
from stagewise.learners.trees.tree import HIGH, LANE, LEFT, LOW, RIGHT, SLOT, SUBSET, Tree
from stagewise.runtime.arrays import Array, expect, expect_within, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.runtime.records import Cached
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.storage.registry import Packing, record, register_packing

_FEW_ROWS = 16  # up to here, binning costs more to set up than it saves
_CACHED_SPLITS = 4096  # at a time, so that they stay in the second-level cache beside the bins
_CHUNK_BYTES = 2**19  # of bins at a time, for the same reason
# Predicting by bits takes as long for a few rows as for 512, and visits every split. A small forest is
# quick either way, and is spared the compilation.
_ROWS_FOR_BITS = 128
_SPLITS_FOR_BITS = 1500
_LARGEST_TREE_FOR_BITS = 8192
_WORK_PER_THREAD = 300_000  # rows times trees and features; less does not pay for starting a thread


@kernel
def _link(splits: Array, starts: Array, last: Array) -> None:
    """Fill in LEFT and RIGHT from SLOT. `last` remembers which child pointer leads to each leaf."""
    for t in range(len(starts) - 1):
        tree = splits[starts[t] : starts[t + 1]]
        for s in range(len(tree)):
            slot = tree[s, SLOT]
            if s:
                tree[last[slot] >> 1, LEFT + (last[slot] & 1)] = s
            tree[s, LEFT] = ~slot
            tree[s, RIGHT] = ~(s + 1)
            last[slot] = 2 * s
            last[s + 1] = 2 * s + 1


def _runs(firsts: Array, lengths: Array) -> Array:
    """Runs of consecutive numbers, end to end."""
    return np.arange(lengths.sum()) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)


@record("forest", "binner splits gains subsets values weights starts outputs rounds output_count")
@dataclass(frozen=True, eq=False)
class Forest(Cached):
    """Trees end to end. Tree t has splits `starts[t]:starts[t + 1]`, and leaves from `starts[t] + t` on.

    `splits` has the columns of a `Tree` up to SLOT, with a feature in place of LANE. `values` include the
    learning rate. Trees are in the order of `rounds`, and tree t adds to score `outputs[t]`.

    With vector leaves, `values` has a column for each output, and `outputs` are 0.
    """

    binner: Binner
    splits: Array
    gains: Array
    subsets: Array
    values: Array
    weights: Array
    starts: Array
    outputs: Array
    rounds: Array
    output_count: int

    def __post_init__(self) -> None:
        expect(self.splits, "splits", np.int32, None, LEFT)
        size = len(self.splits)
        trees = len(self.outputs)
        expect(self.gains, "gains", np.float64, size)
        expect(self.subsets, "subsets", np.uint8, None, fields.SUBSET_BYTES)
        vector = (self.output_count,) if np.ndim(self.values) == 2 else ()
        expect(self.values, "values", np.float64, size + trees, *vector)
        expect(self.weights, "weights", np.float32, size + trees)
        expect(self.starts, "starts", np.int64, trees + 1)
        expect(self.outputs, "outputs", np.int32, trees)
        expect(self.rounds, "rounds", np.int32, trees)
        expect_within(self.starts, "starts", 0, size + 1)
        expect_within(self.outputs, "outputs", 0, 1 if vector else self.output_count)
        expect_within(np.diff(self.rounds, prepend=0), "rounds", 0, 2**20)
        expect_within(self.splits[:, LANE], "a feature", 0, self.feature_count)
        expect_within(self.splits[:, SUBSET], "a set of levels", -1, len(self.subsets))
        if self.starts[0] or self.starts[-1] != size or (np.diff(self.starts) < 0).any():
            raise ValueError("the trees are out of place")
        slot = self.splits[:, SLOT]
        low = self.splits[:, LOW]
        high = self.splits[:, HIGH]
        position = np.arange(size) - np.repeat(self.starts[:-1], np.diff(self.starts))
        tallest = self.binner.heights[self.splits[:, LANE]]
        if ((slot < 0) | (slot > position) | (low < 0) | (low > high) | (high >= tallest)).any():
            raise ValueError("a split is not valid")

    @classmethod
    def of(
        cls, layout: Layout, stages: Sequence[tuple[Sequence[Tree], float]], output_count: int
    ) -> "Forest":
        """Collect a run's stages: in each, trees for the outputs in turn, and their step size."""
        trees = [tree for weak, _ in stages for tree in weak]
        sizes = np.array([len(tree.splits) for tree in trees], np.int64)
        starts = np.concatenate([[0], np.cumsum(sizes)])
        splits = np.concatenate([np.empty((0, fields.SPLIT_FIELDS), np.int32), *(t.splits for t in trees)])
        leaves = np.concatenate([t.leaves for t in trees] or [np.empty((0, fields.LEAF_FIELDS))])
        subsets = np.concatenate([np.empty((0, fields.SUBSET_BYTES), np.uint8), *(t.subsets for t in trees)])
        splits = np.ascontiguousarray(splits[:, :LEFT])
        splits[:, LANE] = layout.features[splits[:, LANE]]
        splits[splits[:, SUBSET] >= 0, SUBSET] = np.arange(len(subsets))
        steps = np.repeat([size for weak, size in stages for _ in weak], sizes + 1)
        gains = np.delete(leaves[:, fields.GAIN], starts[:-1] + np.arange(len(trees)))
        with np.errstate(over="ignore"):
            weights = leaves[:, fields.WEIGHT].astype(np.float32)
        outputs = np.array([k % output_count for weak, _ in stages for k in range(len(weak))], np.int32)
        rounds = np.array([r for r, (weak, _) in enumerate(stages) for _ in weak], np.int32)
        values = leaves[:, fields.VALUE] * steps
        if leaves.shape[1] > fields.LEAF_FIELDS:
            values = leaves[:, fields.LEAF_FIELDS :] * steps[:, None]
            outputs[:] = 0
        return cls(
            layout.binner, splits, gains, subsets, values, weights, starts, outputs, rounds, output_count
        )

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        """The sum of forests that share a binner, with their trees merged by round."""
        forests = [forest for forest in forests if len(forest.outputs)] or forests[:1]
        if not all(forest.has_vector_leaves for forest in forests):
            forests = [forest.by_output() for forest in forests]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(forest, name) for forest in forests])
            for name in ("splits", "gains", "subsets", "values", "weights", "outputs", "rounds")
        }
        by_subset = joined["splits"][:, SUBSET] >= 0
        shifts = np.cumsum([0, *(len(forest.subsets) for forest in forests[:-1])], dtype=np.int32)
        joined["splits"][by_subset, SUBSET] += np.repeat(shifts, [len(f.splits) for f in forests])[by_subset]
        sizes = np.concatenate([np.diff(forest.starts) for forest in forests])
        order = np.argsort(joined["rounds"], kind="stable")
        for names, lengths in (("splits", "gains"), sizes), (("values", "weights"), sizes + 1):
            index = _runs((np.cumsum(lengths) - lengths)[order], lengths[order])
            joined |= {name: joined[name].take(index, axis=0) for name in names}
        joined |= {name: joined[name][order] for name in ("outputs", "rounds")}
        return replace(forests[0], starts=np.concatenate([[0], np.cumsum(sizes[order])]), **joined)

    @property
    def has_vector_leaves(self) -> bool:
        return self.values.ndim == 2

    @property
    def leaf_width(self) -> int:
        """How many values a leaf has."""
        return self.output_count if self.has_vector_leaves else 1

    @property
    def tree_count(self) -> int:
        """How many trees `by_output` and `apply` show."""
        return len(self.outputs) * self.leaf_width

    def by_output(self, numbers: Array | None = None) -> "Forest":
        """The same sum with one value in each leaf, or some rising `numbers` of those trees.

        A tree with vector leaves becomes a tree for each output. These share its gains equally.
        """
        if numbers is None:
            return self.by_output(np.arange(self.tree_count)) if self.has_vector_leaves else self
        trees, columns = np.divmod(numbers, self.leaf_width)
        sizes = np.diff(self.starts)[trees]
        splits = _runs(self.starts[trees], sizes)
        leaves = _runs(self.starts[trees] + trees, sizes + 1)
        return replace(
            self,
            splits=self.splits[splits],
            gains=self.gains[splits] / self.leaf_width,
            values=self.values.take(leaves * self.leaf_width + np.repeat(columns, sizes + 1)),
            weights=self.weights[leaves],
            starts=np.concatenate([[0], np.cumsum(sizes)]),
            outputs=self.outputs[trees] + columns.astype(np.int32),
            rounds=self.rounds[trees],
        )

    def scaled(self, factor: float) -> "Forest":
        return replace(self, values=self.values * factor, gains=self.gains * factor)

    def rounded(self, steps: int = packing.TWO_BYTE_STEPS) -> "Forest":
        """Round the values to multiples of their tree's largest over `steps`, so that a file is small.

        Gains are rounded up, so that none vanishes.
        """
        sizes = np.diff(self.starts)
        values = packing.round_by_tree(self.values, sizes + 1, steps)
        gains = packing.round_by_tree(self.gains, sizes, packing.TWO_BYTE_STEPS, np.ceil)
        return replace(self, values=values, gains=gains)

    @property
    def round_count(self) -> int:
        return int(self.rounds[-1]) + 1 if len(self.rounds) else 0

    @property
    def feature_count(self) -> int:
        return len(self.binner.edge_starts) - 1

    def importances(self) -> Array:
        """The loss that each feature's splits saved."""
        return np.bincount(self.splits[:, LANE], self.gains, self.feature_count)

    @cached_property
    def search(self) -> BinSearch:
        """Bins the features that the trees use."""
        used = np.flatnonzero(np.bincount(self.splits[:, LANE], minlength=1))
        return BinSearch(self.binner, used if len(used) else np.zeros(1, np.intp))

    @cached_property
    def linked_splits(self) -> Array:
        """`splits` with LEFT and RIGHT, and with lanes of `search` for features."""
        splits = np.empty((len(self.splits), fields.SPLIT_FIELDS), np.int32)
        splits[:, :LEFT] = self.splits
        splits[:, LANE] = np.searchsorted(self.search.features, self.splits[:, LANE])
        _link(splits, np.array(self.starts), np.empty(np.diff(self.starts).max(initial=0) + 1, np.int64))
        return splits

    @cached_property
    def _block_trees(self) -> BlockTrees:
        arrays = self.subsets, self.values.reshape(-1), self.starts, self.outputs
        return BlockTrees(self.linked_splits, *(for_kernel(array) for array in arrays))

    @cached_property
    def _vector_trees(self) -> VectorTrees:
        return VectorTrees(
            self.linked_splits, for_kernel(self.subsets), padded(self.values), for_kernel(self.starts)
        )

    @cached_property
    def _bit_trees(self) -> BitTrees | None:
        """The trees laid out for `score_by_bits`, if that is the quicker way for a large batch."""
        if self.has_vector_leaves or len(self.splits) < _SPLITS_FOR_BITS:
            return None
        if np.diff(self.starts).max() > _LARGEST_TREE_FOR_BITS:
            return None
        heights = self.binner.heights[self.search.features]
        return lay_out_for_bits(self.linked_splits, self.subsets, self.starts, heights)

    @cached_property
    def row_layout(self) -> RowLayout | None:
        """The trees laid out for `predict_rows`, unless they split categories or have vector leaves."""
        largest = max(self.output_count, np.diff(self.starts).max(initial=0))
        if self.has_vector_leaves or self.binner.categorical[self.search.features].any() or largest >= 2**16:
            return None
        splits = self.linked_splits.copy()
        trees = self._block_trees
        splits[:, LANE] = self.splits[:, LANE]
        return lay_out_for_rows(self.binner, splits, trees.starts, trees.values, self.outputs)

    @cached_property
    def _block_cost(self) -> float:
        """Roughly what it takes to predict one row by blocks, in steps of predicting by rows."""
        sizes = np.diff(self.starts)
        deeper = np.log2(np.maximum(sizes / 255, 1)) + (sizes > 255)
        return 2 * len(self.search.features) + float((0.3 + np.minimum(sizes, 255) / 80 + 2 * deeper).sum())

    def _goes_by_rows(self, X: Matrix) -> bool:
        """Whether predicting row by row is quicker here than by binned blocks."""
        if not (isinstance(X, np.ndarray) and X.flags.c_contiguous):
            return False
        if len(X) > _FEW_ROWS and np.log2(np.diff(self.starts) + 1).sum() > self._block_cost:
            return False
        return self.row_layout is not None and (
            len(X) <= _FEW_ROWS or self.row_layout.steps < self._block_cost
        )

    def chunks(self, X: Matrix, start: int, stop: int) -> Iterator[tuple[int, int, Array]]:
        """Bin some rows, a cacheful at a time: yield each chunk's bounds and its columns."""
        step = max(4, min(64, _CHUNK_BYTES // (BLOCK * len(self.search.features)))) * BLOCK
        columns = self.search.new_columns(min(step, stop - start))
        for first in range(start, stop, step):
            self.search.fill(X, first, min(first + step, stop), columns)
            yield first, min(first + step, stop), columns

    def add_to(self, X: Matrix, scores: Array, threads: int = 1) -> None:
        """Add every tree to `scores`, of shape (outputs, rows), for a float matrix, dense or CSR."""
        rows = X.shape[0]
        trees = len(self.outputs)
        nodes = self.row_layout.nodes if self._goes_by_rows(X) and self.row_layout else None
        bit_trees = self._bit_trees if nodes is None and rows >= _ROWS_FOR_BITS else None

        def score(span: tuple[int, int]) -> None:
            if nodes is not None:
                part = np.ascontiguousarray(scores[:, slice(*span)])
                predict_rows(nodes, X[slice(*span)], part)
                scores[:, slice(*span)] = part
            elif bit_trees is not None:
                room = new_workspace(bit_trees)
                leaves = self._block_trees.values, self._block_trees.outputs
                for start, stop, columns in self.chunks(X, *span):
                    score_by_bits(bit_trees, *leaves, columns, start, stop, scores, room)
            else:
                for start, stop, columns in self.chunks(X, *span):
                    self._add_trees(0, trees, columns, start, stop, scores)

        threads = min(threads, rows * (trees + len(self.search.features)) // _WORK_PER_THREAD, rows // BLOCK)
        if threads <= 1:
            score((0, rows))
        else:
            parallel_map(score, ranges(rows, threads), threads)

    def _add_trees(self, first: int, last: int, columns: Array, start: int, stop: int, scores: Array) -> None:
        """Add trees `first` to `last` to `scores[:, start:stop]`, whose rows are binned in `columns`."""
        if self.has_vector_leaves:
            add_vector_trees(self._vector_trees, first, last, columns, scores[:, start:stop])
            return
        scratch = np.empty((1, SCORE_SCRATCH), np.int32)
        step = last + 1
        if stop - start > BLOCK:  # a multiple of four trees, with about _CACHED_SPLITS splits
            step = 4 * (1 + _CACHED_SPLITS * len(self.outputs) // (4 * len(self.splits) + 1))
        for tree in range(first, last, step):
            score_by_blocks(
                self._block_trees, tree, min(tree + step, last), columns, start, stop, scores, scratch
            )

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[int]:
        """Add the trees to `scores` one round at a time, yielding the round after each."""
        chunks = [(start, stop, columns.copy()) for start, stop, columns in self.chunks(X, 0, X.shape[0])]
        bounds = np.searchsorted(self.rounds, np.arange(self.round_count + 1)).tolist()
        for done in range(self.round_count):
            for start, stop, columns in chunks:
                self._add_trees(bounds[done], bounds[done + 1], columns, start, stop, scores)
            yield done

    def apply(self, X: Matrix) -> Array:
        """Each row's leaf in each tree of `by_output`, shape (rows, trees)."""
        trees = len(self.outputs)
        unused = np.empty((self.output_count, 0))
        leaves = np.empty((X.shape[0], trees), np.int32)
        for start, stop, columns in self.chunks(X, 0, X.shape[0]):
            found = np.empty((trees + 1, max(stop - start + BLOCK, SCORE_SCRATCH)), np.int32)
            score_by_blocks(self._block_trees, 0, trees, columns, 0, stop - start, unused, found)
            leaves[start:stop] = found[:-1, : stop - start].T
        return leaves.repeat(self.leaf_width, axis=1) if self.has_vector_leaves else leaves


register_packing(
    "forest",
    Packing("packed_forest", frozenset(packing.FIELDS.split()), packing.pack_forest, packing.unpack_forest),
)
