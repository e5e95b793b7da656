"""From models on a design to the terms that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stagewise.learners.additive.design import AdditiveDesign, SlotBlock
from stagewise.learners.additive.learner import Coefficients
from stagewise.learners.additive.sweeps import slot_sums
from stagewise.learners.additive.terms import Curve, LevelEffects, Surface, Term
from stagewise.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class AveragedBlock:
    """A block that some of the models use."""

    block: SlotBlock
    parts: Array
    """The mean over the models, of shape (outputs, PARTS, slots)."""
    effects: Array
    """Each model's effect, with a mean of zero over the training rows; shape (models, outputs, slots)."""
    weights: Array
    """The weight of the training rows in each slot."""

    @cached_property
    def effect(self) -> Array:
        """The mean effect, of shape (outputs, slots)."""
        return self.effects.mean(axis=0)

    @cached_property
    def size(self) -> float:
        """The standard deviation of the mean effect over the training rows."""
        return float(np.sqrt((self.effect**2 * self.weights).sum(axis=1).mean() / self.weights.sum()))

    def term(self) -> Term:
        """Return the record of the mean effect."""
        block = self.block
        if block.axes is not None:
            first, second = block.axes
            return Surface(first, second, self.effect.reshape(-1, first.size, second.size))
        if block.knots is not None:
            values = self.effect.copy()
            if block.direction:  # sums of parts can break the order in the last digit
                rising = block.direction * values[:, :-1]
                values[:, :-1] = block.direction * np.maximum.accumulate(rising, axis=1)
            return Curve(block.features[0], block.knots, values)
        return LevelEffects(block.features[0], self.effect)


def average_models(
    design: AdditiveDesign, models: Sequence[Coefficients], weight: Array
) -> tuple[Array, list[AveragedBlock]]:
    """Return the intercept and the used blocks of the models' mean, the largest first.

    Effects are centred on rows of this `weight`.
    """
    intercept = np.mean([model.intercept for model in models], axis=0)
    used = np.flatnonzero(np.any([model.parts.any(axis=(0, 1)) for model in models], axis=0))
    all_weights = slot_sums(design.packed, weight)
    averaged = []
    for number in np.unique(np.searchsorted(design.starts, used, side="right") - 1).tolist():
        slots = design.slots(number)
        parts = np.array([model.parts[:, :, slots] for model in models])
        weights = all_weights[slots]
        effects = parts.sum(axis=2)
        means = np.einsum("mos,s->mo", effects, weights / weights.sum())
        intercept += means.mean(axis=0)
        effects -= means[:, :, None]
        block = design.blocks[number]
        if block.knots is not None and not weights[-1] > 1e-9 * weights.sum():
            effects[:, :, -1] = 0  # a value that was never missing has the average effect when it is
        averaged.append(AveragedBlock(block, parts.mean(axis=0), effects, weights))
    return intercept, sorted(averaged, key=lambda one: -one.size)
