"""A floor under a classifier's probabilities."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("probability_floor", "weight exclusive")
@dataclass(frozen=True)
class ProbabilityFloor:
    """Mixes each row's probabilities with those of the base scores, which get this `weight`.

    If `exclusive`, the outputs are classes of which a row has one. Otherwise each is the log-odds of a label.
    """

    weight: float
    exclusive: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.weight, float) and 0 < self.weight < 1 and isinstance(self.exclusive, bool)):
            raise ValueError("the floor of the probabilities is not valid")

    def __call__(self, scores: Array, base: Array) -> Array:
        """The scores of the mixed probabilities, shape (outputs, rows)."""
        if self.exclusive:
            return self._mixed(scores, base)
        present, absent = self._mixed(np.array([scores, np.zeros_like(scores)]), np.array([base, 0 * base]))
        return present - absent

    def _mixed(self, scores: Array, base: Array) -> Array:
        """Mix along the first axis, which holds the classes, and keep the sum of the exponentials."""
        top = scores.max(axis=0)
        odds = np.exp(scores - top)
        shares = np.exp(base - base.max(axis=0))
        shares /= shares.sum(axis=0)
        return top + np.log((1 - self.weight) * odds + self.weight * shares[..., None] * odds.sum(axis=0))
