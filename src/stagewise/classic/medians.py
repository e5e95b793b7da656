"""AdaBoost.R2 (Drucker 1997): its step rule, and the weighted median that it predicts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stagewise.boosting.run import Run
from stagewise.classic.residuals import Weak
from stagewise.classic.votes import Reweighted
from stagewise.learners.systems import Fit, add_multiple, bootstrap
from stagewise.losses.exponential import exponentiate
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.runtime.vectors import count, lane_of, load, select, splat

LOSSES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda share: share,
    "square": np.square,
    "exponential": lambda share: -np.expm1(-share),
}
_LANES = 8  # rows at a time: the doubles in one cache line
_ROUNDING = 1e-13  # relative to the largest target; a smaller error is rounding


@kernel
def _bisect(values: Array, sizes: Array, half: float, block: Array, out: Array) -> None:
    """Narrow each row's range of values about its median, eight rows at a time and with no sort."""
    for first in range(0, len(out), _LANES):
        rows = min(_LANES, len(out) - first)
        for t in range(len(sizes)):
            for lane in range(_LANES):
                block[t, lane] = values[t, first + min(lane, rows - 1)]
        low, high = splat(np.inf, _LANES), splat(-np.inf, _LANES)
        for t in range(len(sizes)):
            x = load(block, t * _LANES, _LANES)
            low, high = select(x < low, x, low), select(x > high, x, high)
        for _ in range(len(sizes)):
            if not count(low < high):
                break
            pivot = low * 0.5 + high * 0.5
            pivot = select((pivot < high) & (pivot >= low), pivot, low)
            mass, under, over = splat(0.0, _LANES), low, high
            for t in range(len(sizes)):
                x = load(block, t * _LANES, _LANES)
                mass = select(x <= pivot, mass + sizes[t], mass)
                under = select((x <= pivot) & (x > under), x, under)
                over = select((x > pivot) & (x < over), x, over)
            low, high = select(mass >= half, low, over), select(mass >= half, under, high)
        for lane in range(rows):
            out[first + lane] = lane_of(low, lane)


def weighted_median(values: Array, sizes: Array) -> Array:
    """For each column of `values`, the smallest whose cumulative size reaches half of the total."""
    out = np.empty(values.shape[1])
    sizes = for_kernel(sizes)
    _bisect(for_kernel(values), sizes, sizes.cumsum()[-1] / 2, np.empty((len(sizes), _LANES)), out)
    return out


class RunningMedian:
    """The weighted median of the models so far, on some rows."""

    def __init__(self, rows: int) -> None:
        self._values = np.empty((8, rows))
        self._sizes = np.empty(0)

    def add(self, values: Array, size: float) -> Array:
        done = len(self._sizes)
        self._sizes = np.append(self._sizes, size)
        if done == len(self._values):
            self._values = np.concatenate([self._values, np.empty((done // 2, len(values)))])
        self._values[done] = values
        return weighted_median(self._values[: done + 1], self._sizes)


class Medians(Reweighted):
    """Fits `target`, which is y less `base`. Only the scores of the `held` rows are kept up."""

    def __init__(
        self,
        fit: Fit,
        target: Array,
        rate: float,
        seed: int,
        weight: Array,
        loss: str,
        held: Array,
        base: float,
    ) -> None:
        super().__init__(fit, target, rate, seed)
        self._loss = LOSSES[loss]
        self._held = held
        self._base = base
        self._active = (weight > 0).astype(np.float64)
        self._weight = np.empty(len(weight))
        self._total = 0.0
        self._draws = int(np.count_nonzero(weight))
        self._median = RunningMedian(len(held))
        self._exact = _ROUNDING * np.abs(target * self._active).max()
        with np.errstate(divide="ignore"):
            self._logarithms = np.log(weight)[None]

    def fit(self, gradient: Array, hessian: Array) -> Weak | None:
        if self.reason is not None:
            return None
        exponentiate(self._logarithms[0], self._logarithms.max(), self._weight)
        seed = self._next_seed()
        model, self._values = self._fit(
            self._target, bootstrap(self._weight, self._draws, self._random), seed
        )
        return Weak(model)

    def step(self, weak: Weak, run: Run[Any]) -> float | None:
        misses = self._values - self._target
        np.abs(misses, out=misses)
        misses *= self._active
        if (worst := misses.max()) <= self._exact:
            self.reason = "a weak model made no error"
            self.errors.append(0.0)
            return 1 + self._total  # it outvotes all the others
        misses /= worst
        losses = self._loss(misses)
        error = float(np.einsum("i,i", self._weight, losses) / self._weight.sum())
        if error >= 0.5:
            self.reason = "a weak model's mean loss reached one half"
            if self.errors:
                return None
        self.errors.append(error)
        size = 1.0 if self.reason else self._rate * math.log((1 - error) / error)
        add_multiple(losses, size, self._logarithms)
        return size

    def add(self, weak: Weak, size: float, scores: Array) -> None:
        self._total += size
        if len(self._held):
            scores[0, self._held] = self._base + self._median.add(self._values[self._held], size)
