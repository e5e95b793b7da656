"""One round of boosting, on one shard of rows."""

from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from stagewise.learners.base import Learner
from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array

Weak = TypeVar("Weak")
Step: TypeAlias = float | Callable[[Weak, "Run[Weak]"], float | None]
"""A learning rate, or a rule that sizes each weak model and returns None to end the run."""


class Run(Generic[Weak]):
    """A loss, a learner and a step rule, with the scores that they have reached on some rows.

    `y` has shape (targets, rows) and `scores`, which is updated in place, (outputs, rows). `held` lists
    the held-out rows, for which the learner must have weight zero. If the loss couples rows, `held_loss`
    is the one that is bound to those.
    """

    def __init__(
        self,
        loss: Loss,
        learner: Learner[Weak],
        y: Array,
        scores: Array,
        step: Step[Weak] = 1.0,
        held: Array | None = None,
        held_weight: Array | None = None,
        held_loss: Loss | None = None,
    ) -> None:
        self.loss = loss
        self.learner = learner
        self.y = y
        self.scores = scores
        self.step = step
        self.held = np.empty(0, np.intp) if held is None else held
        self.held_y = y.take(self.held, axis=1)
        self.held_weight = np.ones(len(self.held)) if held_weight is None else held_weight
        self.held_loss = held_loss or loss
        self.gradient = np.empty(scores.shape)
        self.hessian = np.ones(scores.shape)
        self.stages: list[tuple[Weak, float]] = []
        self.finished = False

    def advance(self) -> None:
        """Fit one weak model to what the last ones left over, and add it."""
        if self.finished:
            return
        self.loss.derivatives(self.y, self.scores, self.gradient, self.hessian)
        weak = self.learner.fit(self.gradient, self.hessian)
        if weak is None:
            self.finished = True
            return
        size = self.step(weak, self) if callable(self.step) else self.step
        if size is None:
            self.finished = True
            return
        self.learner.add(weak, size, self.scores)
        self.stages.append((weak, size))
