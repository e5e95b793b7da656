"""Summarizing the terms of a fit for people to read."""

from collections.abc import Sequence

import numpy as np

from stagewise.learners.additive.averaging import AveragedBlock
from stagewise.learners.additive.design import SlotBlock
from stagewise.learners.additive.term_summary import TermSummary
from stagewise.learners.additive.uncertainty import term_uncertainty
from stagewise.learners.additive.workspace import LEVELS, LINE, SMOOTH, STEPS
from stagewise.runtime.arrays import Array
from stagewise.storage.privacy import MIN_ROWS

_BARS = 30
_NAMED_SHARE = 0.1  # a part that is smaller than this share of its term is left out of the term's shape


def summarize_terms(
    averaged: Sequence[AveragedBlock],
    selected: Sequence[float],
    training_rows: int,
    gradient: Array,
    hessian: Array,
) -> list[TermSummary]:
    """Describe each block, given weighted derivatives of shape (outputs, rows) at held-out scores."""
    if not averaged:
        return []
    found = [term_uncertainty(averaged, k, gradient[k], hessian[k]) for k in range(len(gradient))]
    summaries = []
    for number, one in enumerate(averaged):
        errors = np.array([errors[number] for errors, _ in found])
        edges, counts = _histogram(one.block, training_rows, gradient.shape[1])
        summary = TermSummary(
            shape=_shape(one),
            size=one.size,
            freedom=float(sum(freedoms[number] for _, freedoms in found)),
            selected=selected[number],
            errors=errors if one.block.axes is None else np.empty((len(found), 0)),
            edges=edges,
            counts=counts,
            whole=one.block.whole,
        )
        summaries.append(summary)
    return summaries


def _shape(one: AveragedBlock) -> str:
    if one.block.axes is not None:
        return "pair"
    if one.block.knots is None:
        return "levels"
    shares = one.weights[:-1] / one.weights.sum()
    known = one.parts[:, :, :-1]
    centred = known - (known @ shares / shares.sum())[:, :, None]
    sizes = np.sqrt((centred**2 @ shares).mean(axis=0))
    names = {
        LINE: "line",
        SMOOTH: "smooth",
        STEPS: "steps",
        LEVELS: "monotone" if one.block.direction else "single values",
    }
    parts = [name for part, name in names.items() if sizes[part] > _NAMED_SHARE * one.size]
    if one.parts[:, LEVELS, -1].any():
        parts.append("missing")
    return " + ".join(parts or [names[int(sizes.argmax())]])


def _histogram(block: SlotBlock, training_rows: int, rows: int) -> tuple[Array, Array]:
    if block.axes is not None:
        return np.empty(0), np.empty(0, np.int64)
    positions = block.all_positions(rows)[:training_rows]
    counts = np.bincount(np.rint(positions).astype(np.intp), minlength=block.size)
    if block.knots is None:
        return np.empty(0), np.where(counts >= MIN_ROWS, counts, 0)

    # A bar is a run of knots, each with the rows nearest to it. It ends once it is wide and full enough.
    knots = block.knots[slice(*block.inner)] if block.inner[1] - block.inner[0] > 1 else block.knots
    held = np.bincount(np.searchsorted(knots, block.knots).clip(max=len(knots) - 1), counts[:-1])
    middles = (knots[1:] + knots[:-1]) / 2
    bounds = np.concatenate([[2 * knots[0] - middles[0]], middles, [2 * knots[-1] - middles[-1]]])
    below = np.append(0, np.cumsum(held))
    narrowest = (bounds[-1] - bounds[0]) / (_BARS + 1)
    cuts = [0]
    for cut, (bound, count) in enumerate(zip(bounds.tolist(), below.tolist(), strict=True)):
        if (
            bound - bounds[cuts[-1]] >= narrowest
            and below[cuts[-1]] + MIN_ROWS <= count <= below[-1] - MIN_ROWS
        ):
            cuts.append(cut)
    cuts.append(len(knots))
    missing = counts[-1] if counts[-1] >= MIN_ROWS else 0
    return bounds[cuts], np.append(np.diff(below[cuts]), missing).astype(np.int64)
