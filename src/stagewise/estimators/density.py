"""Density and distribution function by a boosted Gaussian smoother."""

import math
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from stagewise.estimators.persistence import Saveable
from stagewise.learners.kernels.spectrum import Sample
from stagewise.runtime.arrays import Array
from stagewise.smoothing.density_estimate import estimate
from stagewise.smoothing.density_search import Choice, DensitySearch, rows_counted, search
from stagewise.smoothing.polyline import Polyline
from stagewise.tables.schema import as_vector
from stagewise.validation.inputs import check_choice, check_integer, check_number, check_weights, seed_of
from stagewise.validation.numeric import finite_array, is_auto, relative_weights

_ROUNDS = (1, 2, 4, 8, 16, 32)  # the filter's shape changes with the logarithm of the rounds
_LEAST_DENSITY = 1e-300  # its logarithm is finite
_LARGEST = 1e150  # its square is finite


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
        self.bandwidth = bandwidth
        self.n_estimators = n_estimators
        self.bounds = bounds
        self.method = method
        self.average = average
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _bounds(self) -> tuple[float, float]:
        try:
            low, high = (None, None) if self.bounds is None else self.bounds
            low = -math.inf if low is None else float(low)
            high = math.inf if high is None else float(high)
        except (TypeError, ValueError):
            low = high = math.nan
        if not low < high:
            raise ValueError(f"bounds must be (lower, upper), each a number or None, not {self.bounds!r}.")
        return low, high

    def _sample(self, X: Any, sample_weight: Any) -> Sample:
        x = np.atleast_1d(_column(finite_array(X, "x"), "x"))
        if not len(x):
            raise ValueError("x has no values.")
        given = check_weights(sample_weight, len(x))
        rows = None
        if given is None:
            x = np.sort(x)
            weight = np.array([1 / len(x)])
        else:
            weight = relative_weights(given, len(x))
            order = np.argsort(x)
            order = order[weight[order] > 0]
            x = x[order]
            weight = weight[order] / len(order)
            rows = rows_counted(x, given[order])
        low, high = self._bounds()
        if x[0] < low or x[-1] > high:
            outside = np.count_nonzero((x < low) | (x > high))
            raise ValueError(f"{outside:,} value(s) of x lie outside bounds={self.bounds!r}.")
        if not (max(-x[0], x[-1]) < _LARGEST and (x[0] == x[-1] or x[-1] - x[0] > 1 / _LARGEST)):
            raise ValueError("x must lie within ±1e150 and span more than 1e-150. Change its unit.")
        return Sample(x, weight, (low, high), rows)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "BoostedDensity":
        """Fit a vector, or a table of one column. `y` is ignored. Whole weights count rows."""
        bandwidth = None
        if not is_auto(self.bandwidth):
            bandwidth = check_number("bandwidth", self.bandwidth, 0, _LARGEST)
        multiply = check_choice("method", self.method, ("additive", "multiplicative")) == "multiplicative"
        if is_auto(self.n_estimators):
            rounds = [2] if multiply else list(_ROUNDS)
        else:
            rounds = [check_integer("n_estimators", self.n_estimators, 1, 2 if multiply else 1000)]
        sample = self._sample(X, sample_weight)
        found = search(sample, bandwidth, np.array(rounds))
        pdf = found.average() if self.average else found.best()
        multiply = multiply and pdf.rounds == 2
        cdf = pdf if multiply else found.cdf()
        self.density_, self.distribution_ = estimate(
            sample, found, pdf, cdf, multiply=multiply, adapt_tails=bandwidth is None
        )
        self._describe(found, pdf, cdf)
        return self

    def _describe(self, found: DensitySearch, pdf: Choice, cdf: Choice) -> None:
        self.n_features_in_ = 1
        self.bandwidth_ = pdf.bandwidth
        self.n_estimators_ = pdf.rounds
        self.cdf_bandwidth_ = cdf.bandwidth
        self.cdf_n_estimators_ = cdf.rounds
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
        return self.density_(_points(x))

    def cdf(self, x: Any) -> Array:
        check_is_fitted(self)
        return self.distribution_(_points(x), right=1.0)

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
        x = _column(_points(X), "X")
        low, high = self._bounds()
        return np.where((x < low) | (x > high), -np.inf, np.log(np.maximum(self.pdf(x), _LEAST_DENSITY)))

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-likelihood."""
        return float(self.score_samples(X).sum())
