"""Asking held-out rows whether a column's words predict anything, and how far to trust them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stagewise.features.text.linear import LabelledTexts, solve_ridge
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.threads import parallel_map
from stagewise.tables.text.terms import TermMatrix

_PARTS = 4
_TEST_PENALTY = 3.0
_TEST_STEPS = 6
# The folds' products are correlated, which doubles their variance. Chance passes this once in 400 tries.
_LEAST_Z = 4.0
_PENALTIES = (0.4, 2.0, 10.0)  # texts have length 1, so from under one row of evidence for a word to many
_FACTORS = (
    0.25,
    0.5,
    0.7,
    1.0,
    1.4,
    2.0,
    2.8,
    4.0,
)  # the blend rescales the scores, so each is tried at its best


class LinearSettings(NamedTuple):
    penalty: float
    steps: int


def words_predict(matrix: TermMatrix, codes: Array, groups: Array | None, targets: Array) -> bool:
    """Whether the words tell something of `targets`, of shape (outputs, rows), for texts never seen.

    `codes` number the rows' texts in `matrix`. Each distinct text counts once and is held out whole. So a
    clean category, whose names say nothing, fails however much its levels matter.
    A text stays with the group of its first row.
    """
    present, first, codes, sizes = np.unique(
        codes, return_index=True, return_inverse=True, return_counts=True
    )
    means = np.column_stack([np.bincount(codes, target) / sizes for target in targets]).astype(np.float32)
    means -= means.mean(axis=0)
    part = (uniforms(0, present if groups is None else groups[first]) * _PARTS).astype(np.intp)
    matrix = matrix.take(present)
    known = np.ones(matrix.shape[1], bool)
    products = np.zeros(len(present))
    for number in np.unique(part):
        held = part == number
        weight = (~held[:, None]).astype(np.float32)
        target = matrix.transposed_times(weight * means)
        predicted = matrix.times(solve_ridge(matrix, weight, target, known, _TEST_PENALTY, _TEST_STEPS))[held]
        products[held] = ((predicted - predicted.mean(axis=0)) * means[held]).sum(axis=1)
    return bool(products.sum() > _LEAST_Z * np.linalg.norm(products))


def least_scaled_loss(loss: Callable[[Array], float], start: Array, scores: Array) -> float:
    """The least loss of `start` plus a multiple of `scores`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.fmin.reduce([np.inf, *(loss(start + factor * scores) for factor in _FACTORS)]))


def choose_settings(texts: LabelledTexts, threads: int) -> LinearSettings:
    """The penalty and the number of Newton steps with the least loss on a quarter of the records."""
    dataset = texts.dataset
    train = uniforms(1, texts.records if dataset.groups is None else dataset.groups) * _PARTS >= 1
    held = np.flatnonzero(~train)
    if not (train.any() and len(held)):
        return LinearSettings(_TEST_PENALTY, 1)
    (known,) = texts.known_terms([train])
    start = dataset.start_scores_at(held)
    y = dataset.y.take(held, axis=1)

    def held_out_losses(penalty: float) -> dict[LinearSettings, float]:
        loss = dataset.loss_on(held)

        def total_loss(scores: Array) -> float:
            return float(loss.values(y, scores) @ dataset.weights[held])

        losses = {}
        for steps, coefficients in enumerate(texts.newton_path(train, known, penalty), 1):
            scores = np.ascontiguousarray(texts.matrix.times(coefficients)[texts.codes[held]].T)
            losses[LinearSettings(penalty, steps)] = least_scaled_loss(total_loss, start, scores)
        return losses

    losses = {
        key: loss
        for found in parallel_map(held_out_losses, _PENALTIES, threads)
        for key, loss in found.items()
    }
    return min(losses, key=losses.__getitem__)
