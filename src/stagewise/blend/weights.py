"""Weights for a blend of members, from their out-of-fold scores."""

import numpy as np
from scipy.optimize import minimize

from stagewise.boosting.folds import Folds
from stagewise.runtime.arrays import Array

_LEAST_WEIGHT = 0.05  # a member that would count for less is not worth its time at prediction


# A prior that weights lie within about 0.2 of even, with out-of-fold losses counted at half their rows.
_PRIOR_ROWS = 50


def blend_weights(folds: Folds, scores: list[Array]) -> Array:
    """Convex weights on the link scale with the least held-out loss, pulled toward even where rows are few.

    Call this under `serial_blas`.
    """
    if len(scores) == 1:
        return np.ones(1)
    samples = np.array([folds.collect(one) for one in scores])
    weights = np.ones(len(scores))
    while True:
        kept = weights > 0
        weights[kept] = _least_loss(folds, samples[kept])
        if weights[kept].min() >= _LEAST_WEIGHT:
            break
        weights[np.flatnonzero(kept)[weights[kept].argmin()]] = 0
        weights[weights < 1e-6] = 0
    if folds.scorer is None:
        return weights
    # A user's score need not agree with the loss, so the blend must also beat each member on that.
    candidates = [weights, *np.eye(len(scores))]
    return min(candidates, key=lambda one: folds.criterion(np.tensordot(one, samples, 1)))


def _least_loss(folds: Folds, samples: Array) -> Array:
    even = np.full(len(samples), 1 / len(samples))
    losses = [folds.mean_loss(one) for one in (samples.mean(axis=0), *samples)]
    spread = max(losses) - min(losses)
    if not 0 < spread < np.inf:
        return even
    penalty = abs(min(losses)) * _PRIOR_ROWS / samples.shape[2]

    def objective(weights: Array) -> float:
        loss = folds.mean_loss(np.tensordot(weights, samples, 1))
        return (loss - losses[0] + penalty * np.square(weights - even).sum()) / spread

    found = minimize(
        objective,
        even,
        method="SLSQP",
        bounds=[(0, 1)] * len(even),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"ftol": 1e-5, "eps": 1e-5, "maxiter": 30},
    )
    weights = found.x.round(3).clip(min=0)  # so that rounding in the losses leaves no trace
    return weights / weights.sum()
