"""Standard errors and degrees of freedom of a fitted model's terms.

Boosting has no closed form for either. So each effect is expanded in functions that are orthonormal on the
training rows, and read as the posterior mean under a normal prior whose variances are found from the sizes
of its coefficients. The posterior's bands, like Wahba's for splines, allow for the bias of smoothing and
cover on average along the curve. The first few functions of all terms are treated together, so that
correlated features widen each other's bands.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.learners.additive.averaging import AveragedBlock
from stagewise.learners.additive.design import PAIR, AdditiveDesign, SlotBlock, sample_rows
from stagewise.learners.additive.sweeps import slot_sums
from stagewise.runtime.arrays import Array

_COSINES = 32
_OCTAVES = (2, 6, 14, 24)  # cosines between these share a prior variance
_JOINT_COSINES = 4
_FLOOR_SHARE = 0.5  # of the jackknife's variance, which a few folds often overestimate
_FEW_LEVELS = 24  # a category with more is treated apart from the other terms
_JOINT_FUNCTIONS = 400
_JOINT_ROWS = 4000  # correlations need no more


@dataclass(frozen=True, eq=False)
class _Expansion:
    """One effect's orthonormal functions, in the columns of `basis`, and their prior variances."""

    basis: Array
    prior: Array
    free: int
    """How many functions, from the first, are given bands as if they had not been shrunk."""
    joint: int
    """How many, from the first, are treated together with those of other terms."""

    @property
    def precision(self) -> Array:
        """The prior precision for bands. A variance under the noise's is mostly chance, and is squared."""
        precision = 1 / np.maximum(self.prior * np.minimum(self.prior, 1), 1e-9)
        precision[: self.free] = 1e-3  # not zero, since two features may be the same
        return precision


def _prior_variance(shrunk_square: Array | float) -> Array:
    """Return the prior variance under which posterior means have this mean square, in units of the noise."""
    return (shrunk_square + np.sqrt(shrunk_square * (shrunk_square + 4))) / 2


def _orthonormal(functions: Array, hessian: Array) -> tuple[Array, Array]:
    """Orthonormalise the columns after a constant. Return those that add something, and their numbers."""
    root = np.sqrt(hessian + 1e-9 * hessian.sum())[:, None]
    functions = np.column_stack([np.ones(len(hessian)), functions])[:, : len(hessian)]
    q, r = np.linalg.qr(functions * root)
    spread = np.linalg.norm(r[1:], axis=0)
    kept = np.flatnonzero(np.abs(np.diag(r)) > 0.1 * spread + 1e-4 * root.max())[1:]
    return q[:, kept] / root, kept - 1


def _expand(block: SlotBlock, effect: Array, hessian: Array, noise: float) -> _Expansion:
    if block.knots is None:
        indicators = np.eye(block.size)[:, np.flatnonzero(hessian > 1e-9 * hessian.sum())[1:]]
        basis, _ = _orthonormal(indicators, hessian)
        free = joint = basis.shape[1]
        groups = np.zeros(free, np.intp)
    else:
        line, spread = block.coordinates
        cosines = np.cos(np.pi * np.outer(spread, np.arange(1, min(_COSINES, block.size - 3) + 1)))
        has_missing = hessian[-1] > 1e-9 * hessian.sum()
        leading = [np.arange(block.size) == block.size - 1, line] if has_missing else [line]
        basis, numbers = _orthonormal(np.column_stack([*leading, cosines]), hessian)
        if not has_missing:
            basis[-1] = 0
        free = int(np.count_nonzero(numbers < len(leading)))
        joint = min(free + _JOINT_COSINES, len(numbers))
        octaves = np.searchsorted(_OCTAVES, np.arange(len(numbers) - free), side="right")
        groups = np.append(np.arange(free), free + octaves)
    squares = ((effect * hessian) @ basis) ** 2 / noise
    mean_squares = np.bincount(groups, squares)[groups] / np.bincount(groups)[groups]
    return _Expansion(basis, _prior_variance(mean_squares), free, joint)


def _many_levels(effect: Array, hessian: Array, noise: float) -> tuple[Array, float]:
    """Return the variances and the degrees of freedom of independent random effects."""
    information = hessian / noise
    square = information @ effect**2
    variance = square / information.sum()
    for _ in range(20):  # the variance under which the shrunken effects would be as large as they are
        shrinkage = information * variance / (1 + information * variance)
        variance *= np.sqrt(square / (variance * (information @ shrinkage) + 1e-300))
    return variance / (1 + information * variance), float(shrinkage.sum())


def _joint_covariances(
    blocks: Sequence[SlotBlock], expansions: Sequence[_Expansion], hessian: Array
) -> list[Array]:
    """Return the posterior covariance of each expansion's first functions, given those of all the others."""
    rows = np.flatnonzero(hessian)
    rows = rows[sample_rows(len(rows), _JOINT_ROWS)]
    ends = np.cumsum([0, *(expansion.joint for expansion in expansions)])
    spans = [slice(ends[k], ends[k + 1]) for k in range(len(expansions))]
    columns = np.empty((len(rows), ends[-1]))
    for block, expansion, span in zip(blocks, expansions, spans, strict=True):
        slots = np.rint(block.all_positions(len(hessian))[rows]).astype(np.intp)
        columns[:, span] = expansion.basis[slots, : expansion.joint]
    columns -= np.average(columns, axis=0, weights=hessian[rows])
    columns *= np.sqrt(hessian[rows])[:, None]
    gram = columns.T @ columns
    norms = np.sqrt(np.diag(gram)) + 1e-150
    gram /= np.outer(norms, norms)
    np.fill_diagonal(gram, 1 + np.concatenate([one.precision[: one.joint] for one in expansions]))
    covariance = np.linalg.inv(gram)
    return [covariance[span, span] for span in spans]


def _jackknife_variance(effects: Array) -> Array:
    return (len(effects) - 1) * effects.var(axis=0)


def term_uncertainty(
    averaged: Sequence[AveragedBlock], output: int, gradient: Array, hessian: Array
) -> tuple[list[Array], Array]:
    """Return one output's standard error in each slot of each block, and each block's degrees of freedom.

    The derivatives are weighted, and taken at held-out scores where there are any. The spread between the
    folds' models is a floor to each error: it shows where a step might lie, and what groups of rows do.
    """
    noise = max(float(gradient @ gradient / hessian.sum()), 1e-300)
    design = AdditiveDesign([one.block for one in averaged], len(hessian))
    all_hessians = slot_sums(design.packed, hessian)
    floors = [_jackknife_variance(one.effects[:, output]) for one in averaged]
    variances = [np.zeros(one.block.size) for one in averaged]
    freedoms = np.zeros(len(averaged))
    expansions: dict[int, _Expansion] = {}
    for k, one in enumerate(averaged):
        hessians = all_hessians[design.slots(k)]
        if one.block.kind == PAIR:
            freedoms[k] = hessians @ floors[k] / noise if len(one.effects) > 1 else np.nan
        elif one.block.knots is None and one.block.size > _FEW_LEVELS:
            variances[k], freedoms[k] = _many_levels(one.effect[output], hessians, noise)
        else:
            expansions[k] = _expand(one.block, one.effect[output], hessians, noise)
            freedoms[k] = np.sum(expansions[k].prior / (1 + expansions[k].prior))

    # The strongest terms are treated together, as far as there is room and there are rows to tell them apart.
    order = sorted(expansions, key=lambda k: -expansions[k].prior.sum())
    room = min(_JOINT_FUNCTIONS, int(np.count_nonzero(hessian)) // 2)
    together = order[: np.searchsorted(np.cumsum([expansions[k].joint for k in order]), room, "right")]
    covariances = {}
    if together:
        found = _joint_covariances(
            [averaged[k].block for k in together], [expansions[k] for k in together], hessian
        )
        covariances = dict(zip(together, found, strict=True))
    for k, expansion in expansions.items():
        covariance = np.diag(1 / (1 + expansion.precision))
        if k in covariances:
            covariance[: expansion.joint, : expansion.joint] = covariances[k]
        variances[k] = noise * ((expansion.basis @ covariance) * expansion.basis).sum(axis=1)
    return [
        np.sqrt(np.maximum(own, _FLOOR_SHARE * floor)) for own, floor in zip(variances, floors, strict=True)
    ], freedoms
