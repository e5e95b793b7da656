"""AdaBoost's step rule: Freund and Schapire's for two classes, and SAMME for more."""

import math
from typing import Any

import numpy as np

from stagewise.boosting.run import Run
from stagewise.classic.residuals import Weak
from stagewise.learners.systems import Fit, add_multiple
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel

_NO_EDGE = 1e-11  # a smaller advantage over chance may be rounding in the sums
_NO_ERROR = 1e-150  # a smaller share of the weight counts as a perfect model
_CAPPED_ERROR = 1e-10  # stands in for a perfect model's error, so that its vote is finite


@kernel
def add_votes(values: Array, sizes: Array, scores: Array) -> None:
    """Add each model's size to the score of the class that it names; `values` has a row for each model."""
    for t in range(len(values)):
        for i in range(values.shape[1]):
            if 0 <= values[t, i] < len(scores):
                scores[int(values[t, i]), i] += sizes[t]


@kernel
def _weigh(values: Array, target: Array, weight: Array) -> tuple[float, float]:
    """The weight of the rows that a model gets wrong, and of those that it gets right."""
    wrong = right = 0.0
    for i in range(len(values)):
        missed = weight[i] * (values[i] != target[i])
        wrong += missed
        right += weight[i] - missed
    return wrong, right


class Reweighted:
    """A learner that is also its run's step rule. It keeps each kept model's error, and why it stopped."""

    def __init__(self, fit: Fit, target: Array, rate: float, seed: int) -> None:
        self._fit = fit
        self._target = target
        self._rate = rate
        self._random = np.random.RandomState(seed % 2**32)
        self._values = np.empty(0)
        self.errors: list[float] = []
        self.reason: str | None = None

    def _next_seed(self) -> int:
        return int(self._random.randint(2**31 - 1))


class Votes(Reweighted):
    """For `ExponentialLoss`, on whose scale a step is ν·log((K - 1)(1 - ε)/ε): twice Jiang's."""

    def fit(self, gradient: Array, hessian: Array) -> Weak | None:
        if self.reason is not None:
            return None
        model, self._values = self._fit(self._target, hessian[0], self._next_seed())
        return Weak(model)

    def step(self, weak: Weak, run: Run[Any]) -> float | None:
        wrong, right = _weigh(self._values, self._target, run.hessian[0])
        classes = max(2, len(run.scores))
        total = wrong + right
        edge = (right * (classes - 1) - wrong) / total
        if (
            abs(edge) if classes == 2 else edge
        ) <= _NO_EDGE:  # of two classes, a bad model's opposite is good
            self.reason = "the next weak model was no better than chance"
            return None
        self.errors.append(wrong / total)
        if min(wrong, right) <= _NO_ERROR * total:
            self.reason = "a weak model made no error on the rows that still had weight"
            wrong, right = (max(part, _CAPPED_ERROR * total) for part in (wrong, right))
        return self._rate * math.log((classes - 1) * right / wrong)

    def add(self, weak: Weak, size: float, scores: Array) -> None:
        if len(scores) == 1:
            add_multiple(self._values, size, scores)
        else:
            add_votes(self._values[None], np.array([size]), scores)
