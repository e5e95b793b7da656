"""One round's work: sweeps over the blocks, on the quadratic approximation of the loss."""

from typing import NamedTuple

import numpy as np

from stagewise.learners.additive.design import (
    CATEGORY,
    COMMON_SLOT,
    DIRECTION,
    FIRST_POSITION,
    FIRST_ROW,
    FIRST_SLOT,
    KIND,
    NUMBER,
    PAIR,
    POSITIONS,
    SHAPE,
    SLOTS,
    PackedBlocks,
)
from stagewise.learners.additive.effects import fit_category, fit_number, total
from stagewise.learners.additive.surfaces import fit_pair
from stagewise.learners.additive.workspace import LINE, PARTS, Evidence, Workspace
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import inline, inner, kernel

# A block that gains less than this share of the threshold in a visit is left alone for the rest of the round.
_SETTLED = 0.01
# Thresholds are divided by these, which were chosen by held-out loss on public tables.
LINE_RELIEF = 2.0
_CURVE_RELIEF = 4.0
_PAIR_RELIEF = 3.0
_CATEGORY_RELIEF = 8.0  # levels shrink themselves, by their estimated variance
_CURVED = 10.0  # the chi-squared of a curve that has half of its relief


class RowDerivatives(NamedTuple):
    """One output's weighted derivatives, and the change that this round has made to its scores."""

    gradient: Array
    hessian: Array
    change: Array


@inline
def _share_out(position: float, amount: float, sums: Array) -> None:
    slot = np.uint32(position)
    upper = amount * (position - np.float32(slot))
    sums[slot] += amount - upper
    sums[slot + np.uint32(1)] += upper


@inline
def _value_at(position: float, values: Array) -> float:
    slot = np.uint32(position)
    return values[slot] + (position - np.float32(slot)) * (values[slot + np.uint32(1)] - values[slot])


@inline
def _entries(blocks: PackedBlocks, block: int) -> tuple[Array, Array]:
    """Return a block's positions, and the rows that they belong to if it has a common slot."""
    entry = blocks.layout[block]
    positions = blocks.positions[entry[FIRST_POSITION] : entry[FIRST_POSITION] + entry[POSITIONS]]
    return positions, blocks.rows[entry[FIRST_ROW] :]


@inner
def _sum_slots(blocks: PackedBlocks, block: int, amounts: Array, whole: float, sums: Array) -> None:
    """Write each slot's sum of the rows' `amounts`, whose sum is `whole`. `sums` needs one spare place."""
    positions, listed = _entries(blocks, block)
    slots = blocks.layout[block, SLOTS]
    common_slot = blocks.layout[block, COMMON_SLOT]
    for slot in range(slots + 1):
        sums[slot] = 0.0
    if common_slot < 0:
        for i in range(len(positions)):
            _share_out(positions[i], amounts[i], sums)
    else:
        for i in range(len(positions)):
            _share_out(positions[i], amounts[listed[i]], sums)
        sums[common_slot] += whole - total(sums[:slots])


@kernel
def _sum_all_slots(blocks: PackedBlocks, amounts: Array, sums: Array) -> None:
    whole = total(amounts)
    for block in range(len(blocks.layout)):
        _sum_slots(blocks, block, amounts, whole, sums[blocks.layout[block, FIRST_SLOT] :])


def slot_sums(blocks: PackedBlocks, amounts: Array) -> Array:
    """Return the sum of the rows' `amounts`, which are zero or more, in every slot of every block."""
    sums = np.zeros(blocks.coordinates.shape[1] + 1)
    _sum_all_slots(blocks, for_kernel(amounts, np.float64), sums)
    return np.maximum(sums[:-1], 0)  # a common slot has what is left over, which rounding can make negative


@inner
def _sum_gradients(blocks: PackedBlocks, block: int, rows: RowDerivatives, shift: float, sums: Array) -> None:
    """Write each slot's negative gradient, given that every score has also moved by `shift`."""
    positions, listed = _entries(blocks, block)
    gradient, hessian, change = rows
    slots = blocks.layout[block, SLOTS]
    common_slot = blocks.layout[block, COMMON_SLOT]
    for slot in range(slots + 1):
        sums[slot] = 0.0
    if common_slot < 0:
        for i in range(len(positions)):
            _share_out(positions[i], -gradient[i] - hessian[i] * (change[i] + shift), sums)
    else:
        for i in range(len(positions)):
            row = listed[i]
            _share_out(positions[i], -gradient[row] - hessian[row] * (change[row] + shift), sums)
        sums[common_slot] -= total(sums[:slots])  # the shift keeps the sum over all rows at zero


@inner
def _add_values(blocks: PackedBlocks, block: int, values: Array, scores: Array) -> float:
    """Add a block's `values` to the scores, but for a constant that is returned."""
    positions, listed = _entries(blocks, block)
    common_slot = blocks.layout[block, COMMON_SLOT]
    if common_slot < 0:
        for i in range(len(positions)):
            scores[i] += _value_at(positions[i], values)
        return 0.0
    common = values[common_slot]
    for i in range(len(positions)):
        scores[listed[i]] += _value_at(positions[i], values) - common
    return common


@kernel
def _add_all_values(blocks: PackedBlocks, values: Array, scores: Array) -> None:
    shift = 0.0
    for block in range(len(blocks.layout)):
        shift += _add_values(blocks, block, values[blocks.layout[block, FIRST_SLOT] :], scores)
    for i in range(len(scores)):
        scores[i] += shift


def row_effects(blocks: PackedBlocks, values: Array, rows: int) -> Array:
    """Return each row's sum of the blocks' effects, given `values` of shape (outputs, slots)."""
    effects = np.zeros((len(values), rows))
    for output, own in zip(effects, values, strict=True):
        _add_all_values(blocks, np.append(own, 0.0), output)
    return effects


@inline
def _effect(parts: Array, slot: int) -> float:
    effect = 0.0
    for part in range(PARTS):
        effect += parts[part, slot]
    return effect


@inner
def _relief(kind: int, parts: Array, hessian: Array, noise: float) -> float:
    """Return what to divide a block's threshold by.

    A feature that has shown itself to be curved needs less evidence for more detail. So one wiggly feature
    can be fitted closely while straight ones stay straight.
    """
    if kind == CATEGORY:
        return _CATEGORY_RELIEF
    first = 0.0
    second = 0.0
    for slot in range(len(hessian)):
        effect = _effect(parts, slot) - parts[LINE, slot]
        first += hessian[slot] * effect
        second += hessian[slot] * effect * effect
    shown = max(second - first * first / total(hessian), 0.0) / noise
    most = _PAIR_RELIEF if kind == PAIR else _CURVE_RELIEF
    return 1.0 + (most - 1.0) * shown / (shown + _CURVED)


@kernel
def sweep(
    blocks: PackedBlocks,
    rows: RowDerivatives,
    hessians: Array,
    noise: float,
    row_hessian: float,
    thresholds: Array,
    freedoms: Array,
    unsettled: Array,
    parts: Array,
    work: Workspace,
) -> float:
    """Update one output's `parts` and `rows.change`, and return the change of its intercept.

    `hessians` holds the slots' sums. `thresholds` has a row for each sweep: one for features, one for pairs.
    """
    whole = total(rows.hessian)
    intercept = -total(rows.gradient) / whole
    shift = intercept  # of all scores, which is kept apart so that a sparse block touches only its own rows
    for turn in range(len(thresholds)):
        for block in range(len(blocks.layout)):
            entry = blocks.layout[block]
            side = 1 if entry[KIND] == PAIR else 0
            threshold = thresholds[turn, side]
            if turn and threshold == thresholds[turn - 1, side] and not unsettled[block]:
                continue
            slots = entry[SLOTS]
            first = entry[FIRST_SLOT]
            own = parts[:, first : first + slots]
            hessian = hessians[first : first + slots]
            relief = _relief(entry[KIND], own, hessian, noise)
            evidence = Evidence(threshold / LINE_RELIEF, threshold / relief, noise, row_hessian)
            gradient = work.gradient[:slots]
            _sum_gradients(blocks, block, rows, shift, work.gradient)
            change = work.before
            for slot in range(slots):
                change[slot] = _effect(own, slot)

            if entry[KIND] == NUMBER:
                places = blocks.coordinates[:, first : first + slots]
                direction = entry[DIRECTION]
                fit_number(gradient, hessian, places, direction, evidence, freedoms[block], own, work)
            elif entry[KIND] == CATEGORY:
                fit_category(gradient, hessian, evidence, own)
            else:
                fit_pair(gradient, hessian, entry[SHAPE:], evidence, own, work)

            mean = 0.0
            square = 0.0
            moved = False
            for slot in range(slots):
                change[slot] = _effect(own, slot) - change[slot]
                mean += hessian[slot] * change[slot] / whole
                square += hessian[slot] * change[slot] ** 2
                moved |= change[slot] != 0.0
            unsettled[block] = square - whole * mean * mean > _SETTLED * noise * min(threshold, 1.0)
            if moved:
                shift += _add_values(blocks, block, change, rows.change) - mean
                intercept -= mean
    for i in range(len(rows.change)):
        rows.change[i] += shift
    return intercept
