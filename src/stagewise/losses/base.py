"""What every loss provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stagewise.runtime.arrays import Array


@dataclass(frozen=True)
class RowInfo:
    """The rows that a loss is about to be called on. `groups` has a key for each, if its scope is "group"."""

    y: Array
    weight: Array
    groups: Array | None = None

    def take(self, positions: Array) -> "RowInfo":
        """The rows at some positions."""
        groups = None if self.groups is None else self.groups[positions]
        return RowInfo(self.y.take(positions, axis=1), self.weight[positions], groups)


class Loss(ABC):
    """A loss owns its link, derivatives, starting value and valid targets, and knows no learner.

    Targets `y` have shape (targets, rows). Scores `raw` have shape (outputs, rows), on the link scale.
    """

    link = "identity"
    """A key of `losses.links.INVERSE`."""

    scope: Literal["row", "group", "table"] = "row"
    """What a row's loss depends on: the row alone, the rows of its group, or all rows.

    Threads, folds, samples and clusters never part the rows of a group. A loss of the whole table is shown
    all of a fold's training rows at once, and the fold's held-out rows as another table.
    """

    numeric_targets = True
    """False if the targets are not themselves quantities or classes to predict, as censored times are not."""

    unit_hessian = False
    """True if the Hessian is 1 everywhere, so that `derivatives` need not write it."""

    separable = False
    """True if, on rows that can be told apart perfectly, the loss falls for ever without reaching zero."""

    max_step = 8.0
    """The longest Newton step that a leaf may take, before shrinkage, unless the Hessian is 1."""

    quantiles: Sequence[float] | None = None
    """For a loss with no curvature: the quantile of the residuals that minimises it, for each output."""

    scales: Sequence[float] = ()
    """With `quantiles`: a typical size of each output's residuals."""

    @property
    def scores_are_predictions(self) -> bool:
        """Whether no link stands between the scores and the predictions."""
        return self.link == "identity"

    def adapted(self, y: Array, weight: Array) -> "Loss":
        """This loss, with whatever it takes from the scale of a sample of the targets."""
        return self

    def bind(self, rows: RowInfo) -> "Loss":
        """This loss for exactly these rows and in this order. Here a wider scope can sort them, once."""
        return self

    def by_target(self, targets: int) -> "list[Loss] | None":
        """If this loss is a sum over the targets and they may be fitted apart, the loss of each."""
        return None

    def outputs(self, targets: int) -> int:
        """How many scores a row has."""
        return targets

    def check(self, y: Array) -> None:  # noqa: B027
        """Raise a ValueError that counts the targets that this loss cannot take."""

    @abstractmethod
    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        """Write each row's unweighted first and second derivatives."""

    def derivatives_at(self, y: Array, raw: Array) -> tuple[Array, Array]:
        """The `derivatives`, in new arrays."""
        gradient = np.empty(raw.shape)
        hessian = np.ones(raw.shape)
        self.derivatives(np.ascontiguousarray(y), np.ascontiguousarray(raw), gradient, hessian)
        return gradient, hessian

    @abstractmethod
    def values(self, y: Array, raw: Array) -> Array:
        """Each row's loss, shape (rows,)."""

    def guess(self, y: Array, weight: Array) -> Array:
        """The best constant scores, shape (outputs,), when there is no offset."""
        return self._descend(y, weight, np.zeros((self.outputs(len(y)), y.shape[1])))

    def start(self, y: Array, weight: Array, offset: Array | None = None) -> Array:
        """The best constant to add to `offset`, shape (outputs,)."""
        guess = self.guess(y, weight)
        if offset is None:
            return guess
        guess = guess - np.average(offset, axis=1, weights=weight)
        return guess + self._descend(y, weight, offset + guess[:, None])

    def _descend(self, y: Array, weight: Array, raw: Array) -> Array:
        """The constant shift of `raw` with the least loss, by damped Newton steps."""
        shift = np.zeros(len(raw))
        gradient = np.empty(raw.shape)
        hessian = np.ones(raw.shape)
        least = self.values(y, raw) @ weight
        for _ in range(100):
            self.derivatives(y, raw + shift[:, None], gradient, hessian)
            step = -(gradient @ weight) / np.maximum(hessian @ weight, 1e-300)
            for _ in range(30):
                if (loss := self.values(y, raw + (shift + step)[:, None]) @ weight) < least:
                    break
                step /= 2
            else:
                break
            shift = shift + step
            least = loss
        return shift
