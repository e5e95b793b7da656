"""Accelerated failure time: log T = -score + scale * noise, so that a higher score means a sooner event.

The targets have four rows: `time`, `event`, `entry` and `upper` (see `tasks.survival.targets`).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # it loads a subpackage on first use, so prediction does not wait for one

from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array

_FITTED_ROWS = 20_000  # they fix a location and a scale to about a hundredth of the scale
_LOG_SCALES = (np.log(0.02), np.log(20.0))  # times that are all equal would drive the scale to zero
_STEEPEST = 10.0  # a few rounds at a small rate give scores that are this much too flat
_LONGEST_STEP = 2.0  # in scales. Further out the loss is all but straight, and Newton's steps overshoot


class Noise(NamedTuple):
    """A standard distribution, by the logs of its survival function and density, and its median."""

    log_survival: Callable[[Array], Array]
    log_density: Callable[[Array], Array]
    median: float


def _bounded_exp(z: Array) -> Array:
    return np.exp(np.minimum(z, 50.0))


NOISES = {
    "log-logistic": Noise(lambda z: -np.logaddexp(0, z), lambda z: z - 2 * np.logaddexp(0, z), 0.0),
    "log-normal": Noise(
        lambda z: scipy.special.log_ndtr(-z), lambda z: -(z * z + np.log(2 * np.pi)) / 2, 0.0
    ),
    "weibull": Noise(lambda z: -_bounded_exp(z), lambda z: z - _bounded_exp(z), float(np.log(np.log(2)))),
}
"""By the name of the distribution that they give the times."""


def standardised(times: Array, scores: Array, scale: float) -> Array:
    """The noise at which rows with these scores have their event at these times."""
    with np.errstate(divide="ignore"):
        return (np.log(times) + scores) / scale


def negative_log_likelihood(y: Array, scores: Array, scale: float, noise: Noise) -> Array:
    """For each row, given that it had no event before its entry. Densities are those of the log time."""
    time, event, entry, upper = y
    low = standardised(time, scores, scale)
    likelihood = noise.log_survival(low)
    exact = (event > 0) & (upper == time)
    likelihood[exact] = noise.log_density(low[exact]) - np.log(scale)
    within = upper > time
    surviving = noise.log_survival(standardised(upper[within], scores[within], scale)) - likelihood[within]
    likelihood[within] += np.log(np.maximum(-np.expm1(surviving), 1e-300))
    late = entry > 0
    likelihood[late] -= noise.log_survival(standardised(entry[late], scores[late], scale))
    return -likelihood


class LikelihoodFit(NamedTuple):
    """The scores `intercept + slope * given` and the noise's `scale`, with their mean `loss`."""

    intercept: float
    slope: float
    scale: float
    loss: float


def fit_line(y: Array, weight: Array, given: Array, noise: Noise) -> LikelihoodFit:
    """Maximise the likelihood of a rising line through some `given` scores, and of the scale around it."""
    rows = _thinned(y[1] > 0)
    weight = weight[rows] * _kept_for(y[1] > 0, rows)
    y = y[:, rows]
    centre = np.average(given[rows], weights=weight)
    centred = given[rows] - centre

    def loss(parameters: Array) -> float:
        level, slope, log_scale = parameters
        values = negative_log_likelihood(y, level + slope * centred, np.exp(log_scale), noise)
        return float(np.average(values, weights=weight))

    log_times = np.log(y[3][y[3] > 0])
    start = [-log_times.mean(), 1.0, np.log(log_times.std() + 0.1)]
    levels = (start[0] - 30, start[0] + 30)  # with a single event or none, the best level is infinite
    found = scipy.optimize.minimize(
        loss, start, method="L-BFGS-B", bounds=[levels, (0, _STEEPEST), _LOG_SCALES]
    )
    level, slope, log_scale = found.x.tolist()
    return LikelihoodFit(float(level - slope * centre), slope, float(np.exp(log_scale)), float(found.fun))


def _thinned(event: Array) -> Array:
    """The positions of evenly spaced rows with an event and of as many without, so that rare events stay."""
    kinds = [np.flatnonzero(event), np.flatnonzero(~event)]
    return np.concatenate([rows[:: 1 + 2 * len(rows) // _FITTED_ROWS] for rows in kinds])


def _kept_for(event: Array, rows: Array) -> Array:
    """For how many rows of its kind each of the thinned `rows` stands."""
    kind = event[rows].astype(np.intp)
    return np.bincount(event, minlength=2)[kind] / np.bincount(kind, minlength=2)[kind]


class AFTLoss(Loss):
    """The log-logistic model's loss. Its gradient is bounded, so no time, however odd, dominates a leaf."""

    numeric_targets = False

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale
        self.max_step = _LONGEST_STEP * scale

    def adapted(self, y: Array, weight: Array) -> "AFTLoss":
        return AFTLoss(_fit_constant(y, weight).scale)

    def outputs(self, targets: int) -> int:
        return 1

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        """The Hessian leaves out the entry's term, which is negative, and is raised in the tails."""
        time, event, entry, upper = y
        before_time = scipy.special.expit(standardised(time, raw[0], self.scale))
        after_upper = event * scipy.special.expit(-standardised(upper, raw[0], self.scale))
        slope = before_time - after_upper
        if entry.any():
            slope -= scipy.special.expit(standardised(entry, raw[0], self.scale))
        curvature = before_time * (1 - before_time) + after_upper * (1 - after_upper)
        gradient[0] = slope / self.scale
        hessian[0] = (np.maximum(curvature, np.abs(slope) / _LONGEST_STEP) + 1e-12) / self.scale**2

    def values(self, y: Array, raw: Array) -> Array:
        return negative_log_likelihood(y, raw[0], self.scale, NOISES["log-logistic"])

    def guess(self, y: Array, weight: Array) -> Array:
        return np.array([_fit_constant(y, weight).intercept])


def _fit_constant(y: Array, weight: Array) -> LikelihoodFit:
    return fit_line(y, weight, np.zeros(y.shape[1]), NOISES["log-logistic"])
