"""A linear model on the terms of texts, under any loss and a ridge penalty."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stagewise.boosting.dataset import Dataset
from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.tables.text.terms import TermMatrix

NEWTON_STEPS = 3  # further steps changed held-out log losses by under 1%
# Steps of conjugate gradients. Stopping early only adds a little shrinkage.
_STEPS_FOR_RIDGE = 15
_STEPS_IN_NEWTON_STEP = 6
_STEP_SIZES = (1.0, 0.5, 0.25, 0.125, 0.03)  # a diagonal Hessian overshoots, most where classes are many


@dataclass(frozen=True, eq=False)
class LabelledTexts:
    """Rows in this process: their targets in `dataset`, and the `codes` of their texts in `matrix`."""

    dataset: Dataset
    codes: Array
    records: Array
    """A key for each row, which its copies share."""
    matrix: TermMatrix

    def known_terms(self, masks: list[Array]) -> Array:
        """For each of some sets of rows, a mask of the terms that two of its records have.

        No other term is stored, so a held-out row must not gain from one either.
        """
        counts = [count_records(self.codes[mask], self.records[mask], self.matrix.shape[0]) for mask in masks]
        return self.matrix.occurrences(np.column_stack(counts)).T > 1

    def newton_path(self, train: Array, known: Array, penalty: float) -> Iterator[Array]:
        """The coefficients, shape (terms, outputs), after each Newton step on the mask `train` of rows.

        The `penalty` is in units of a mean row's Hessian. Only the `known` terms get a coefficient.
        """
        dataset = self.dataset
        rows = np.flatnonzero(train)
        coefficients: Array = np.zeros((self.matrix.shape[1], dataset.outputs), np.float32)
        if not len(rows):
            yield coefficients
            return
        texts, codes = np.unique(self.codes[rows], return_inverse=True)
        part = _Rows(
            self.matrix.take(texts),
            codes,
            dataset.y.take(rows, 1),
            dataset.weights[rows],
            dataset.loss_on(rows),
        )
        scores = dataset.start_scores_at(rows)
        gradient, hessian = part.derivatives(scores)
        if dataset.loss.unit_hessian:
            yield _least_squares(part.matrix, gradient, hessian, known, penalty, dataset.loss)
            return
        unit = float(hessian.sum() / dataset.outputs / part.weight.sum()) or 1.0
        for number in range(NEWTON_STEPS):
            if number:
                gradient, hessian = part.derivatives(scores)
            target = -part.matrix.transposed_times(_single(gradient / unit)) - penalty * coefficients
            step = solve_ridge(
                part.matrix, _single(hessian / unit), target, known, penalty, _STEPS_IN_NEWTON_STEP
            )
            change = part.matrix.times(step)[codes].T
            size = _step_size(part, scores, change, coefficients, step, penalty * unit)
            scores = scores + size * change
            coefficients = coefficients + size * step
            yield coefficients


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of one fit. `matrix` has just their distinct texts."""

    matrix: TermMatrix
    codes: Array
    y: Array
    weight: Array
    loss: Loss

    @cached_property
    def _summing(self) -> sparse.csr_array:
        return sparse.csr_array((self.weight, (self.codes, np.arange(len(self.codes)))))

    def derivatives(self, scores: Array) -> tuple[Array, Array]:
        """The weighted sums of the gradient and of the Hessian, each of shape (texts, outputs)."""
        gradient, hessian = self.loss.derivatives_at(self.y, scores)
        return self._summing @ gradient.T, self._summing @ hessian.T


def count_records(codes: Array, records: Array, texts: int) -> Array:
    """How many distinct records have each text."""
    return np.bincount(codes[np.unique(records, return_index=True)[1]], minlength=texts)


def _single(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _least_squares(
    matrix: TermMatrix, gradient: Array, weight: Array, known: Array, penalty: float, loss: Loss
) -> Array:
    """One ridge regression on the negative gradient, in the units of the scores."""
    sizes = np.abs(gradient).max(axis=0) + 1e-300  # so that squares of any target fit single precision
    target = -matrix.transposed_times(_single(gradient / sizes))
    solution = solve_ridge(matrix, _single(weight), target, known, penalty, _STEPS_FOR_RIDGE)
    units = sizes if loss.quantiles is None else sizes * np.array(loss.scales)
    return _single(solution * units)


def _step_size(
    part: _Rows, scores: Array, change: Array, coefficients: Array, step: Array, penalty: float
) -> float:
    """Shorten a step for as long as that lowers the penalised loss."""
    least = np.inf
    best = _STEP_SIZES[-1]
    for size in _STEP_SIZES:
        with np.errstate(over="ignore", invalid="ignore"):
            value = float(
                part.loss.values(part.y, np.ascontiguousarray(scores + size * change)) @ part.weight
            )
        value += penalty / 2 * float(np.square(coefficients + size * step).sum(dtype=np.float64))
        if value < least:
            least = value
            best = size
        elif np.isfinite(least):
            break
    return best


def solve_ridge(
    matrix: TermMatrix, weight: Array, target: Array, known: Array, penalty: float, steps: int
) -> Array:
    """Solve (M' W M + penalty I) x = target on the `known` terms by conjugate gradients, column by column."""
    mask = _single(known[:, None])
    residual = target * mask
    solution = np.zeros_like(residual)
    direction = residual.copy()
    size = _dot(residual, residual)
    converged = 1e-8 * size  # past this, single precision adds only noise
    for _ in range(steps):
        active = size > converged
        image = matrix.transposed_times(weight * matrix.times(direction))
        image *= mask
        image += penalty * direction
        step = np.divide(size, _dot(direction, image), out=np.zeros_like(size), where=active)
        solution += step * direction
        residual -= step * image
        before = size
        size = _dot(residual, residual)
        direction *= np.divide(size, before, out=np.zeros_like(size), where=active)
        direction += residual
    return solution


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->j", first, second)
