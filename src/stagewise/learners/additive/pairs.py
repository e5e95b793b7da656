"""Pairs of features: their grids of cells, and which of them are worth trying."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stagewise.learners.additive.design import PAIR, SlotBlock, sample_rows
from stagewise.learners.additive.surfaces import remove_margins
from stagewise.learners.additive.terms import Axis
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.storage.privacy import MIN_ROWS

_MOST_LEVELS = 32  # on one side of a pair; rarer levels share a cell with missing values
_SCREENING_BANDS = 4  # so that an interaction shows in few degrees of freedom
_SCREENING_ROWS = 20_000


class Side(NamedTuple):
    """An axis, and the cell of each row on it."""

    axis: Axis
    cells: Array


def cut_side(block: SlotBlock, weight: Array, bands: int) -> Side:
    """Cut a number into up to `bands` ranges of about equal weight, or a category into its levels."""
    slots = (block.all_positions(len(weight)) + np.float32(0.5)).astype(np.intp)
    weights = np.bincount(slots, weight, block.size)
    if block.knots is None:
        common = np.argsort(-weights[:-1], kind="stable")[:_MOST_LEVELS]
        common = np.sort(common[np.bincount(slots[weight > 0], minlength=block.size)[common] >= MIN_ROWS])
        level_cells = np.full(block.size, len(common), np.int64)
        level_cells[common] = np.arange(len(common))
        return Side(Axis(block.features[0], None, level_cells), level_cells[slots])
    first, stop = block.inner
    cuts = np.arange(first + 1, stop)  # the first knot of each range but the lowest
    if len(cuts) >= bands:
        middles = np.cumsum(weights[:-1]) - weights[:-1] / 2
        ranges = (middles[first:stop] * bands / weights[:-1].sum()).astype(np.intp)
        cuts = cuts[np.diff(ranges) > 0]
    slot_cells = np.searchsorted(np.append(cuts, block.size - 1), np.arange(block.size), side="right")
    edges = (block.knots[cuts - 1] + block.knots[cuts]) / 2
    return Side(Axis(block.features[0], edges, None), slot_cells[slots])


def pair_block(first: Side, second: Side) -> SlotBlock:
    """Return the block whose slots are the cells of a pair."""
    positions = (first.cells * second.axis.size + second.cells).astype(np.float32)
    features = (first.axis.feature, second.axis.feature)
    return SlotBlock(
        features, PAIR, first.axis.size * second.axis.size, positions, axes=(first.axis, second.axis)
    )


@kernel
def _interaction_scores(
    cells: Array, sizes: Array, pairs: Array, gradient: Array, hessian: Array, sums: Array, scores: Array
) -> None:
    """Add to each pair's score how far its interaction's chi-squared lies above chance."""
    noise = 1e-300
    curvature = 1e-300
    for i in range(len(gradient)):
        noise += gradient[i] ** 2
        curvature += hessian[i]
    noise /= curvature
    ridge = 2.0 * curvature / len(gradient)  # two rows' worth, so that a cell of one row counts for little
    for pair in range(len(pairs)):
        first = cells[pairs[pair, 0]]
        second = cells[pairs[pair, 1]]
        height = sizes[pairs[pair, 0]]
        width = sizes[pairs[pair, 1]]
        for cell in range(height * width):
            sums[0, cell] = sums[1, cell] = 0.0
        for i in range(len(gradient)):
            cell = first[i] * width + second[i]
            sums[0, cell] += gradient[i]
            sums[1, cell] += hessian[i]
        remove_margins(sums[0], sums[1], height, width)
        gain = 0.0
        filled = 0.0
        for cell in range(height * width):
            gain += sums[0, cell] ** 2 / (sums[1, cell] + ridge)
            filled += sums[1, cell] / (sums[1, cell] + ridge)
        freedom = max(1.0, (np.sqrt(filled) - 1.0) ** 2)
        scores[pair] += (gain / noise - freedom) / np.sqrt(2.0 * freedom)


class PairScreen:
    """Ranks some pairs of features by the interaction that they show on a coarse grid."""

    def __init__(
        self, blocks: Mapping[int, SlotBlock], pairs: Sequence[tuple[int, int]], weight: Array
    ) -> None:
        self._pairs = list(pairs)
        self._rows = sample_rows(len(weight), _SCREENING_ROWS)
        features, places = np.unique(pairs, return_inverse=True)
        self._places = places.reshape(-1, 2)
        self._cells = np.empty((len(features), len(self._rows)), np.uint8)
        self._sizes = np.empty(len(features), np.int64)
        for place, feature in enumerate(features.tolist()):
            side = cut_side(blocks[feature], weight, _SCREENING_BANDS)
            self._cells[place] = side.cells[self._rows]
            self._sizes[place] = side.axis.size

    def best(self, gradient: Array, hessian: Array, count: int) -> list[tuple[int, int]]:
        """Return the `count` best pairs, for weighted derivatives of shape (outputs, rows)."""
        scores = np.zeros(len(self._pairs))
        sums = np.empty((2, self._sizes.max() ** 2))
        for first, second in zip(gradient, hessian, strict=True):
            sample = (first[self._rows], second[self._rows])
            _interaction_scores(self._cells, self._sizes, self._places, *sample, sums, scores)
        return [self._pairs[number] for number in np.argsort(-scores, kind="stable")[:count]]
