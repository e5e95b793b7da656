"""The componentwise learner, and the falling thresholds that take the place of its learning rate."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stagewise.learners.additive.design import AdditiveDesign
from stagewise.learners.additive.lines import JointLines
from stagewise.learners.additive.sweeps import LINE_RELIEF, RowDerivatives, slot_sums, sweep
from stagewise.learners.additive.workspace import LINE, PARTS, SMOOTHERS, Workspace
from stagewise.runtime.arrays import Array

_CLEAR = 29.0  # a term that clears this threshold is rarely chance, even among thousands
_LOWEST = 0.004  # by this threshold the terms are all but unpenalised
_FALL = 0.55  # finer steps cost time, and gained nothing
_HESSIAN_FLOOR = 0.2  # of the mean. Without it, the terms of rows that are all but certain swing wildly.
_OPENING_ROUNDS = 3
_SWEEP_BUDGET = 1_000_000  # positions that a round may visit, if that is one sweep or more
_MOST_SWEEPS = 5  # twelve gained nothing on public tables


def falling_thresholds(rows: int) -> Array:
    """Return a threshold for each round: quickly down to where chance begins to matter, then slowly."""
    opening = np.empty(0)
    if rows > 400:  # with fewer, no gain can be far above the clear threshold
        opening = np.geomspace(rows / 4, _CLEAR, _OPENING_ROUNDS + 1)[1:-1]
    rounds = int(np.log(_LOWEST / _CLEAR) / np.log(_FALL))
    return np.concatenate([opening, _CLEAR * _FALL ** np.arange(rounds + 1)])


@dataclass(frozen=True, eq=False)
class Coefficients:
    """An additive model on a design."""

    intercept: Array
    """Shape (outputs,)."""
    parts: Array
    """Shape (outputs, PARTS, slots)."""

    @classmethod
    def of(cls, stages: Iterable[tuple["Update", float]], outputs: int, slots: int) -> "Coefficients":
        """Return the model that some rounds make, each with its step size."""
        result = cls(np.zeros(outputs), np.zeros((outputs, PARTS, slots)))
        for update, size in stages:
            update.apply(size, result)
        return result


@dataclass(frozen=True, eq=False)
class Update:
    """One round's result: the change of the intercept, and new values for some places of the flat parts."""

    intercept: Array
    places: Array
    values: Array

    def apply(self, size: float, model: Coefficients) -> None:
        """Move `model` this share of the way. A whole step leaves a dropped term at exactly zero."""
        flat = model.parts.reshape(-1)
        flat[self.places] = (1 - size) * flat[self.places] + size * self.values
        model.intercept[:] += size * self.intercept


class AdditiveLearner:
    """Each round updates every term whose gain clears that round's threshold, and no other.

    `thresholds` has a row for each round, with one value for features and one for pairs. `max_step` bounds
    a row's Newton step, or is None if the Hessian needs no guard. With a bound, `damping` multiplies the
    Hessian, for outputs that compete.
    """

    def __init__(
        self,
        design: AdditiveDesign,
        weight: Array,
        thresholds: Array,
        outputs: int,
        max_step: float | None = None,
        damping: float = 1.0,
    ) -> None:
        self.design = design
        self.weight = weight
        self.thresholds = thresholds
        self.max_step = max_step
        self.damping = damping
        self._change = np.zeros((outputs, design.rows))  # of the scores, by the latest round
        self._model = Coefficients.of([], outputs, design.starts[-1])
        self._lines = JointLines(design)
        self._round = 0
        self._total_weight = weight.sum()
        self._training_rows = np.count_nonzero(weight)
        self._freedoms = np.zeros((len(design.blocks), SMOOTHERS))
        self._unsettled = np.zeros(len(design.blocks), bool)
        self._work = Workspace.of(max((block.size for block in design.blocks), default=0))
        self._row_hessians = np.full((outputs, design.rows), np.nan)
        self._slot_hessians = np.zeros((outputs, design.starts[-1]))
        affordable = _SWEEP_BUDGET // (outputs * len(design.packed.positions) + 1)
        self._sweeps = min(max(affordable, 1), _MOST_SWEEPS)

    def fit(self, gradient: Array, hessian: Array) -> Update | None:
        """Fit one round, or return None when the thresholds are used up."""
        if self._round == len(self.thresholds):
            return None
        thresholds = self._sweep_thresholds()
        self._round += 1
        parts = self._model.parts.copy()
        intercept = np.zeros(len(parts))
        self._change[:] = 0
        for k in range(len(parts)):
            rows = self._weighted(gradient[k], hessian[k], self._change[k])
            curvature = rows.hessian.sum()
            noise = np.einsum("i,i", rows.gradient, rows.gradient) / curvature if curvature > 0 else 0.0
            if not noise > 0:
                continue
            if not np.array_equal(rows.hessian, self._row_hessians[k]):
                self._row_hessians[k] = rows.hessian
                self._slot_hessians[k] = slot_sums(self.design.packed, rows.hessian)
            intercept[k] = self._lines.update(rows, thresholds[0, 0] * noise / LINE_RELIEF, parts[k, LINE])
            intercept[k] += sweep(
                self.design.packed,
                rows,
                self._slot_hessians[k],
                noise,
                curvature / self._training_rows,
                thresholds,
                self._freedoms,
                self._unsettled,
                parts[k],
                self._work,
            )
        places = np.flatnonzero(parts != self._model.parts)
        return Update(intercept, places, parts.reshape(-1)[places])

    def add(self, weak: Update, size: float, scores: Array) -> None:
        """Take this share of the round just fitted."""
        weak.apply(size, self._model)
        scores += size * self._change

    def _weighted(self, gradient: Array, hessian: Array, change: Array) -> RowDerivatives:
        """Weight one output's derivatives, and raise the Hessians that would make Newton's step unsafe."""
        if self.max_step is None:
            return RowDerivatives(gradient * self.weight, hessian * self.weight, change)
        floor = _HESSIAN_FLOOR * np.einsum("i,i", hessian, self.weight) / self._total_weight
        if not floor > 0:  # a loss without curvature takes plain gradient steps
            floor = 1.0
        raised = np.abs(gradient)
        raised *= 2 / self.max_step
        np.maximum(raised, hessian, out=raised)
        np.maximum(raised, floor, out=raised)
        raised *= self.damping * self.weight
        return RowDerivatives(gradient * self.weight, raised, change)

    def _sweep_thresholds(self) -> Array:
        """Return this round's thresholds for each sweep. A long fall is spread over the first few."""
        now = self.thresholds[self._round]
        thresholds = np.tile(now, (self._sweeps, 1))
        fall = self.thresholds[max(self._round - 1, 0)] / now
        if self._sweeps > 2 and fall.max() > 2:
            thresholds[0] *= fall ** (2 / 3)
            thresholds[1] *= fall ** (1 / 3)
        return thresholds
