"""The classifiers that a regression system induces: the signs of its fits, less a constant."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.learners.systems import Fit, Members, System, class_codes, class_totals
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.hashing import uniforms
from stagewise.storage.registry import record

_LEVELS = 1024  # candidate cuts: about one for each 0.1% of the rows


@record("sign_rules", "fits rules")
@dataclass(frozen=True, eq=False)
class Signs(Members):
    """Each row of `rules` is a cut on one of the `fits`, and the votes at or below it and above it."""

    fits: Members
    rules: Array

    def __post_init__(self) -> None:
        expect(self.rules, "rules", np.float64, len(self.fits), 3)

    def __len__(self) -> int:
        return len(self.rules)

    def check(self, width: int) -> None:
        self.fits.check(width)

    def view(self, X: Matrix) -> Any:
        return self.fits.view(X)

    def values(self, view: Any, which: slice) -> Array:
        cut, below, above = self.rules[which].T[:, :, None]
        return np.where(self.fits.values(view, which) > cut, above, below)

    def importances(self, credit: Array, width: int) -> Array | None:
        return self.fits.importances(credit, width)


class SignSystem(System):
    """The cut with the least weighted error replaces zero, at which the sign may have no edge at all."""

    def __init__(self, system: System, classes: int) -> None:
        self._system = system
        self._classes = classes

    def fitter(self, weight: Array, fixed: bool, threads: int) -> Fit:
        regress = self._system.fitter(weight, fixed, threads)
        classes = self._classes

        def fit(target: Array, weight: Array, seed: int) -> tuple[Any, Array]:
            coded = target if classes == 2 else uniforms(seed, np.arange(classes))[target.astype(np.intp)]
            model, values = regress(coded, weight, seed)
            cut, below, above = rule = _best_rule(values, target, weight, classes)
            return (model, rule), np.where(values > cut, above, below)

        return fit

    def collect(self, models: Sequence[Any]) -> Signs:
        rules = np.array([rule for _, rule in models], np.float64).reshape(-1, 3)
        return Signs(self._system.collect([model for model, _ in models]), rules)


def _best_rule(values: Array, target: Array, weight: Array, classes: int) -> tuple[float, float, float]:
    fitted = values[weight > 0]
    levels = np.unique(fitted[:: 1 + len(fitted) // _LEVELS])
    cuts = np.append(levels[:-1] / 2 + levels[1:] / 2, np.inf)
    groups = np.searchsorted(cuts[:-1], values)
    below = class_totals(groups, len(cuts), target, weight, classes).cumsum(axis=0)
    above = below[-1] - below
    best = (below.max(axis=1) + above.max(axis=1)).argmax()
    codes = class_codes(classes)
    return cuts[best], codes[below[best].argmax()], codes[above[best].argmax()]
