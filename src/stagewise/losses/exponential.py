"""AdaBoost's loss."""

import numpy as np

from stagewise.losses.base import Loss
from stagewise.losses.links import class_probabilities
from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel

_LIGHTEST = -400.0  # a row's weight never reaches zero, nor the slow denormal range
_BRIER_SHARE = 0.5  # smooths the error rate, which moves in steps, without outweighing it


@kernel
def _log_weights(y: Array, raw: Array, prior: Array, out: Array) -> None:
    if len(raw) == 1:
        for i in range(len(y)):
            out[i] = prior[i] + (0.5 - y[i]) * raw[0, i]
    else:
        for i in range(len(y)):
            out[i] = prior[i] - raw[int(y[i]), i]


@kernel
def exponentiate(logarithms: Array, top: float, out: Array) -> None:
    """Weights from their logarithms, of which `top` is the largest. Only minus infinity gives zero."""
    for i in range(len(out)):
        x = logarithms[i] - top
        out[i] = exp(x if x > _LIGHTEST else _LIGHTEST) if x > -np.inf else 0.0


class ExponentialLoss(Loss):
    """exp(-zF), or SAMME's form of it. Scores are log-odds, 2F, or a score for each of more classes.

    Its derivatives are all multiples of one number for each row, AdaBoost's weight, so that is all that
    `derivatives` writes: into `hessian[0]`, times the rows' own `weight`, with the largest at 1.
    """

    def __init__(self, classes: int, weight: Array | None = None) -> None:
        self.classes = classes
        self.link = "logit" if classes == 2 else "softmax"
        with np.errstate(divide="ignore"):
            self._prior = None if weight is None else np.log(weight)

    def outputs(self, targets: int) -> int:
        return 1 if self.classes == 2 else self.classes

    def guess(self, y: Array, weight: Array) -> Array:
        return np.zeros(self.outputs(1))

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        _log_weights(y[0], raw, np.zeros(y.shape[1]) if self._prior is None else self._prior, gradient[0])
        exponentiate(gradient[0], gradient[0].max(), hessian[0])

    def values(self, y: Array, raw: Array) -> Array:
        """The held-out criterion: the error, plus half the squared shortfall of the true class's chance.

        The exponential loss itself turns upwards long before the error does, and the error alone is noisy.
        """
        chances = class_probabilities(raw)
        labels = y[0].astype(np.intp)
        own = chances.reshape(-1)[np.arange(len(labels)) * self.classes + labels]
        wrong = (raw[0] > 0 if len(raw) == 1 else chances.argmax(axis=1)) != labels
        return wrong + _BRIER_SHARE * np.square(1 - own)
