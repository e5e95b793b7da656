"""Density and distribution function by a boosted Gaussian smoother."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from stagewise.estimators.inputs import check_choice, check_integer, check_number, seed_of
from stagewise.estimators.numeric import finite_array, is_auto, relative_weights
from stagewise.estimators.persistence import Saveable
from stagewise.learners.kernels.spectrum import Sample, Spectrum
from stagewise.runtime.arrays import Array, expect
from stagewise.smoothing.density_search import Choice, DensitySearch, search
from stagewise.storage.registry import record
from stagewise.tables.schema import as_vector

_ROUNDS = (1, 2, 4, 8, 16, 32)
_LEAST_DENSITY = 1e-300
_LARGEST = 1e150


@record("polyline", "x y")
@dataclass(frozen=True)
class Polyline:
    """A function that is linear between ascending knots."""

    x: Array
    y: Array

    def __post_init__(self) -> None:
        expect(self.x, "knots", np.float64, None)
        expect(self.y, "values", np.float64, len(self.x))
        if len(self.x) < 2 or not (np.all(np.diff(self.x) >= 0) and np.isfinite(self.y).all()):
            raise ValueError("the knots are not in order, or a value is not finite")

    @classmethod
    def through(cls, x: Array, y: Array, flat: list[float]) -> "Polyline":
        """Without the knots that only continue a run of `flat` values."""
        idle = np.isin(y, flat)
        idle[1:] &= y[1:] == y[:-1]
        idle[:-1] &= y[:-1] == y[1:]
        needed = ~idle
        return cls(x[needed], y[needed])


def _density(spectrum: Spectrum, mass: Array) -> Polyline:
    x = spectrum.lattice.nodes()
    height = np.maximum(mass, 0.0) / spectrum.lattice.steps()
    return Polyline.through(x, height / np.trapezoid(height, x), [0.0])


def _distribution(spectrum: Spectrum, mass: Array) -> Polyline:
    """Accumulated before clipping, which would move mass into the tails; then made monotone by sorting."""
    total = np.r_[0.0, np.cumsum(mass[1:] + mass[:-1])]
    levels = np.sort(np.clip(total / total[-1], 0.0, 1.0).round(13))
    return Polyline.through(spectrum.lattice.nodes(), levels, [0.0, 1.0])


def _without_echoes(spectrum: Spectrum, gain: Array, sample: Sample, cumulative: bool) -> Array:
    """Many rounds ripple on beyond the data. End each tail where its mass, or its sum, first runs out."""
    mass, x = spectrum.smooth(gain), spectrum.lattice.nodes()
    outside = np.searchsorted(x, sample.x[0]), len(x) - np.searchsorted(x, sample.x[-1], "right")
    for tail in (mass[: outside[0]], mass[::-1][: outside[1]]):
        if len(spent := np.flatnonzero((np.cumsum(tail) if cumulative else tail) < 0)):
            tail[: spent[-1] + 1] = 0.0
    return mass


def _column(array: Array, name: str) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim > 1:
        raise ValueError(f"BoostedDensity takes one variable, but {name} has shape {array.shape}.")
    return array


def _points(x: Any) -> Array:
    """Queries: a single column is flattened, and any other shape is kept."""
    array = np.asarray(x if np.isscalar(x) or isinstance(x, np.ndarray) else as_vector(x), np.float64)
    return array[:, 0] if array.shape[1:] == (1,) else array


class BoostedDensity(DensityMixin, Saveable):
    """The density, distribution function and quantiles of one variable.

    Parameters
    ----------
    bandwidth : float or "auto"
        The Gaussian's deviation, in the units of x.
    n_estimators : int or "auto"
        The number of fits; 1 is the ordinary kernel density estimate.
    bounds : pair, optional
        The ends of the support, where the estimate is reflected. None leaves an end open.
    method : {"additive", "multiplicative"}
        Boost the residuals, or multiply the ordinary estimate by one smooth correction.
    average : bool
        Average the densities that cross-validate well, instead of taking the best one.
    random_state : int, RandomState or None
        The default for `sample`.

    Attributes
    ----------
    bandwidth_, n_estimators_ : the best pair for the density.
    cdf_bandwidth_, cdf_n_estimators_ : the pair for the cdf, quantiles and samples.
    search_ : dict of columns, with a row for each pair tried.
    """

    _saved = (
        *Saveable._saved,
        "density_",
        "distribution_",
        "bandwidth_",
        "n_estimators_",
        "cdf_bandwidth_",
        "cdf_n_estimators_",
        "search_",
    )

    def __init__(
        self,
        bandwidth: Any = "auto",
        n_estimators: Any = "auto",
        *,
        bounds: Any = None,
        method: str = "additive",
        average: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.bandwidth, self.n_estimators, self.bounds = bandwidth, n_estimators, bounds
        self.method, self.average, self.random_state = method, average, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags

    def _bounds(self) -> tuple[float, float]:
        try:
            low, high = (None, None) if self.bounds is None else self.bounds
            low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
        except (TypeError, ValueError):
            low = high = math.nan
        if not low < high:
            raise ValueError(f"bounds must be (lower, upper), each a number or None, not {self.bounds!r}.")
        return low, high

    def _sample(self, X: Any, sample_weight: Any) -> Sample:
        x = np.atleast_1d(_column(finite_array(X, "x"), "x"))
        if not len(x):
            raise ValueError("x has no values.")
        if sample_weight is None:
            x, weight = np.sort(x), np.array([1 / len(x)])
        else:
            weight, order = relative_weights(sample_weight, len(x)), np.argsort(x)
            order = order[weight[order] > 0]
            x, weight = x[order], weight[order] / len(order)
        low, high = self._bounds()
        if x[0] < low or x[-1] > high:
            outside = np.count_nonzero((x < low) | (x > high))
            raise ValueError(f"{outside:,} value(s) of x lie outside bounds={self.bounds!r}.")
        if not (max(-x[0], x[-1]) < _LARGEST and (x[0] == x[-1] or x[-1] - x[0] > 1 / _LARGEST)):
            raise ValueError("x must lie within ±1e150 and span more than 1e-150. Change its unit.")
        return Sample(x, weight, (low, high))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "BoostedDensity":
        """Fit a vector, or a table of one column. `y` is ignored."""
        bandwidth = (
            None if is_auto(self.bandwidth) else check_number("bandwidth", self.bandwidth, 0, _LARGEST)
        )
        multiply = check_choice("method", self.method, ("additive", "multiplicative")) == "multiplicative"
        if is_auto(self.n_estimators):
            rounds = [2] if multiply else list(_ROUNDS)
        else:
            rounds = [check_integer("n_estimators", self.n_estimators, 1, 2 if multiply else 1000)]
        sample = self._sample(X, sample_weight)
        found = search(sample, bandwidth, np.array(rounds))
        spectrum, pdf, cdf = found.spectrum, found.average() if self.average else found.best(), found.cdf()
        if multiply and pdf.rounds == 2:
            mass = cdf_mass = spectrum.correct(spectrum.gains(pdf.bandwidth, np.array([1]))[0])
            cdf = pdf
        elif bandwidth is None:
            mass = _without_echoes(spectrum, pdf.gain, sample, cumulative=False)
            cdf_mass = _without_echoes(spectrum, cdf.gain, sample, cumulative=True)
        else:
            mass, cdf_mass = spectrum.smooth(pdf.gain), spectrum.smooth(cdf.gain)
        self.density_, self.distribution_ = _density(spectrum, mass), _distribution(spectrum, cdf_mass)
        self._describe(found, pdf, cdf)
        return self

    def _describe(self, found: DensitySearch, pdf: Choice, cdf: Choice) -> None:
        self.n_features_in_ = 1
        self.bandwidth_, self.n_estimators_ = pdf.bandwidth, pdf.rounds
        self.cdf_bandwidth_, self.cdf_n_estimators_ = cdf.bandwidth, cdf.rounds
        self.search_ = {
            "bandwidth": np.repeat(found.bandwidths, len(found.rounds)),
            "n_estimators": np.tile(found.rounds, len(found.bandwidths)),
            "score": found.risk.reshape(-1),
            "cdf_score": found.cdf_risk.reshape(-1),
        }

    def _check_loaded(self) -> None:
        if not (isinstance(self.density_, Polyline) and isinstance(self.distribution_, Polyline)):
            raise ValueError("it lacks a density or a distribution function")

    def pdf(self, x: Any) -> Array:
        check_is_fitted(self)
        return np.interp(_points(x), self.density_.x, self.density_.y, 0.0, 0.0)

    def cdf(self, x: Any) -> Array:
        check_is_fitted(self)
        return np.interp(_points(x), self.distribution_.x, self.distribution_.y, 0.0, 1.0)

    def ppf(self, q: Any) -> Array:
        """The quantiles: the inverse of `cdf`."""
        check_is_fitted(self)
        levels = _points(q)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError("q must lie between 0 and 1.")
        return np.interp(levels, self.distribution_.y, self.distribution_.x)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """A vector of draws from `cdf`. Without `random_state`, the estimator's own is used."""
        seed = self.random_state if random_state is None else random_state
        generator = np.random.default_rng(seed_of(seed))
        return self.ppf(generator.random(check_integer("n_samples", n_samples, 0)))

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density: -inf outside the bounds, and at least log(1e-300) inside them."""
        x, (low, high) = _column(_points(X), "X"), self._bounds()
        return np.where((x < low) | (x > high), -np.inf, np.log(np.maximum(self.pdf(x), _LEAST_DENSITY)))

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-likelihood."""
        return float(self.score_samples(X).sum())
