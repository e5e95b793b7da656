"""Conformal intervals and sets, from out-of-fold scores."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.folds import Judges, dealt_folds
from stagewise.boosting.oversight import Oversight, Schedule
from stagewise.boosting.problem import Problem, RowNumbers
from stagewise.boosting.trees import boost_trees, find_layout, mean_forest
from stagewise.learners.matrices import Matrix, is_sparse
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.team import TreeSettings
from stagewise.losses.links import INVERSE
from stagewise.losses.poisson import PoissonLoss
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

_KEPT_SCORES = 4096
_NOISE_ROWS, _NOISE_FOLDS, _LEAST_NOISE_ROWS = 20_000, 4, 50
_NOISE_FEATURES = 12
_FLOOR = 0.05  # of the mean residual, added to every width
_ROWS_FOR_SKEW = 1000


@record("calibration", "scores count noise features")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Evenly spaced order statistics of `count` conformity scores, one row for each target.

    For a regressor they are residuals over the local noise: exp of `noise`'s trees, plus a floor. Those
    trees see the `features` listed here and then the predictions. For a classifier they are the
    probabilities given to the true class.
    """

    scores: Array
    count: int
    noise: Forest | None
    features: Array

    def __post_init__(self) -> None:
        expect(self.scores, "conformity scores", np.float64, None, None)
        expect(self.features, "noise features", np.int64, None)
        if not (self.scores.size and type(self.count) is int and self.scores.shape[1] <= self.count < 2**40):
            raise ValueError("the conformity scores do not match their count")
        if self.noise is not None and (self.noise.output_count, self.noise.feature_count) != (
            len(self.scores),
            len(self.features) + len(self.scores),
        ):
            raise ValueError("the noise model does not match")

    def _ranked(self, rank: Array | int) -> Array:
        """The `rank`th smallest score, counted from 1, rounded outwards; infinite beyond the ends."""
        rank = np.atleast_1d(rank)
        position = (rank.clip(1, self.count) - 1) * (self.scores.shape[1] - 1) / max(1, self.count - 1)
        values = self.scores[:, np.where(2 * rank > self.count, np.ceil(position), position).astype(np.intp)]
        return np.where(rank < 1, -np.inf, np.where(rank > self.count, np.inf, values))

    def _misses(self, coverage: float) -> int:
        return math.floor((self.count + 1) * (1 - coverage) + 1e-9)

    def least_probability(self, coverage: float) -> float:
        return float(self._ranked(self._misses(coverage))[0, 0])

    def interval(self, X: Matrix, centre: Array, coverage: float, threads: int) -> Array:
        """Bounds around predictions of shape (targets, rows); the result has shape (rows, 2, targets)."""
        misses = self._misses(coverage)
        if self.count < _ROWS_FOR_SKEW or misses < 20:
            sizes = replace(self, scores=np.sort(np.abs(self.scores), axis=1))
            ends = sizes._ranked(self.count + 1 - misses) * [-1, 1]
        else:  # divide the misses between the tails so that the interval is shortest
            below = np.linspace(1, misses - 1, 9).round().astype(np.intp)
            low, high = self._ranked(below), self._ranked(self.count + 1 - (misses - below))
            best = np.arange(len(low)), np.argmin(high - low, axis=1)
            ends = np.column_stack([low[best], high[best]])
        return centre.T[:, None] + self._spread(X, centre, threads).T[:, None] * ends.T

    def _spread(self, X: Matrix, centre: Array, threads: int = 1) -> Array:
        log_spread = np.zeros(centre.shape)
        if self.noise is not None:
            self.noise.add_to(_noise_inputs(X, self.features, centre), log_spread, threads)
        return np.exp(log_spread) + _FLOOR


def _noise_inputs(X: Matrix, features: Array, centre: Array) -> Array:
    return np.hstack([X[:, features].toarray() if is_sparse(X) else X[:, features], centre.T])


def centres(link: str, raw: Array) -> Array:
    """What intervals are centred on: the predictions or, of several quantiles, the middle one."""
    values = INVERSE[link](raw)
    return values[len(values) // 2][None] if link == "sorted" else values


def _thinned(scores: Array, noise: Forest | None = None, features: Array | None = None) -> Calibration:
    count = scores.shape[1]
    kept = np.sort(scores, axis=1)[
        :, np.linspace(0, count - 1, min(count, _KEPT_SCORES)).round().astype(np.intp)
    ]
    return Calibration(kept, count, noise, np.empty(0, np.int64) if features is None else features)


def calibrate_classes(judges: Judges, scores: Array) -> Calibration:
    chances = INVERSE[judges.problem.loss.link](judges.collect(scores))
    if judges.problem.loss.link == "softmax":
        return _thinned(np.take_along_axis(chances, judges.y.astype(np.intp), axis=0))
    return _thinned(np.where(judges.y > 0, chances, 1 - chances).min(axis=0, keepdims=True))


def calibrate_intervals(
    judges: Judges, rows: Array, scores: Array, strength: Array, oversight: Oversight
) -> Calibration:
    """Model the size of the residuals at `rows`, cross-fitted, from the features of most `strength`."""
    problem, table = judges.problem, RowNumbers(judges.problem.keys[rows], judges.problem.peers)
    chosen = table.sample(_NOISE_ROWS, seed=2)
    centre = table.gather(centres(problem.loss.link, scores).T, chosen).T
    residuals = table.gather(problem.y[:, rows].T, chosen).T - centre
    sizes = np.abs(residuals).mean(axis=1, keepdims=True)
    if centre.shape[1] < _LEAST_NOISE_ROWS or not sizes.all():
        return _thinned(residuals / (1 + _FLOOR))
    features = np.sort(np.argsort(-strength, kind="stable")[:_NOISE_FEATURES]).astype(np.int64)
    features = features[strength[features] > 0]  # an unused column must leave nothing in the file
    X = _noise_inputs(
        RowNumbers(problem.keys, problem.peers).gather(problem.X, rows[chosen]), features, centre
    )
    levels = np.append(problem.level_counts[features], np.zeros(len(centre), np.int64))
    grouped = problem.groups is not None and problem.size == len(problem.keys)
    groups = table.gather(problem.groups[rows], chosen) if grouped and problem.groups is not None else None
    relative = np.minimum(np.abs(residuals) / sizes, 30)
    noise = Problem(
        X, levels, relative, None, None, RowNumbers(np.arange(len(X), dtype=np.uint32)), PoissonLoss(), groups
    )
    noise.base[:] = 0
    folds = dealt_folds(noise, _NOISE_FOLDS, _NOISE_FOLDS, seed=1)
    if not folds:
        return _thinned(residuals / (1 + _FLOOR))
    inner, layout = Judges(noise, folds), find_layout(noise, X, levels, 32, 1)
    settings = TreeSettings(max_depth=3, min_samples_leaf=20, l2=10, max_features=0.6, category_smoothing=20)
    bins = [layout.bin_rows(X, [(0, len(X))])] * len(folds)
    stages, outcome = boost_trees(
        "noise", inner, layout, bins, settings, 0.15, Schedule(100, 8), Oversight(oversight.threads)
    )
    return _thinned(
        residuals[:, inner.rows] / (np.exp(outcome.scores) + _FLOOR),
        mean_forest(layout, stages, len(centre)),
        features,
    )
