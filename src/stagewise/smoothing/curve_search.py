"""Scoring pairs of bandwidth and rounds, and averaging the fits that score well."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from stagewise.learners.kernels.family import BandwidthFit, Family
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.learners.kernels.path import Path
from stagewise.learners.kernels.smooth import Smooth, shares
from stagewise.runtime.arrays import Array

_LEAST_WEIGHT = 0.02  # of the best fit's: a fit with less is left out of the average
_INFLATION = 1.4  # of the penalty, in averaging: AICc and GCV now and then undersmooth badly
_MOST_KNOTS = 7  # each has its own fits to store and evaluate
_ROWS_BETWEEN_KNOTS = 30  # fewer cannot judge a bandwidth
_LOCAL = 0.8  # what a region's own score counts in its weights; the rest is the whole line's
_TEMPERATURE = 1.5  # Akaike's weights have 2; chosen on the benchmark's curves


def round_counts(rate: float) -> Array:
    """1, 2, 3, 4, 6, 8, 12 and so on, up to about a thousand rounds at rate 1."""
    powers = 2 ** np.arange(min(11 + round(-np.log2(rate)), 20))
    return np.sort(np.r_[powers, 3 * powers[:-2]]).astype(np.int64)


def aicc(error: Array, freedom: Array, rows: float) -> Array:
    """Hurvich, Simonoff and Tsai's corrected AIC, from the mean squared residual."""
    spare = rows - freedom - 2
    return np.where(spare > 0, np.log(error) + 1 + 2 * (freedom + 1) / np.maximum(spare, 1e-300), np.inf)


def log_gcv(error: Array, freedom: Array, rows: float) -> Array:
    """Near interpolation it is the ratio of two roundings, so those fits are ruled out."""
    spare = 1 - freedom / rows
    return np.where(spare > 0.1, np.log(error / np.maximum(spare, 0.1) ** 2), np.inf)


@dataclass(frozen=True)
class Trial:
    """One bandwidth; each array has an entry, or a column, for each count of rounds."""

    bandwidth: float
    coefficients: Array
    freedom: Array
    error: Array
    """The weighted mean squared residual, held out if there are folds. Infinite if boosting diverged."""
    rows: Array
    """How many equally weighted rows would give the same precision."""
    system: Array | None
    local_error: Array
    """The part of the training error that lies about each knot, a row for each."""
    local_freedom: Array
    """The share of the degrees of freedom that is spent about each knot."""


def _knots(nodes: KernelNodes) -> Array:
    """Quantiles of the one feature, as many as the rows support."""
    effective = min(nodes.weight.sum() ** 2 / nodes.sums[4].sum(), 3 * len(nodes.x))
    count = min(_MOST_KNOTS, 1 + int(effective + 1e-6) // _ROWS_BETWEEN_KNOTS)
    if count < 3 or nodes.x.shape[1] > 1:
        return np.zeros(1)
    ranks = np.cumsum(nodes.sums[0])
    return np.unique(nodes.x[np.searchsorted(ranks, np.linspace(0, ranks[-1], count)), 0])


def _misses(nodes: KernelNodes) -> Array:
    """The noise's variance at each inner node, from how far it lies off the line through its neighbours."""
    x = nodes.x[:, 0]
    y = nodes.response / nodes.weight
    weight = nodes.weight
    after = (x[1:-1] - x[:-2]) / np.maximum(x[2:] - x[:-2], 1e-300)
    misses = (y[1:-1] - y[:-2] * (1 - after) - y[2:] * after) ** 2
    return misses / (1 / weight[1:-1] + (1 - after) ** 2 / weight[:-2] + after**2 / weight[2:])


def _precisions(nodes: KernelNodes) -> Array:
    """1 at each node, or less where the noise is far above the usual: a few wild rows buy no freedom."""
    noise = np.pad(gaussian_filter1d(_misses(nodes), max(4.0, len(nodes.x) / 100)), 1, "edge")
    usual = 2 * float(np.median(noise)) + 1e-3 * float(noise.mean()) + 1e-300
    return usual / np.maximum(noise, usual)


class CurveSearch:
    """Trials on one set of nodes. `folds` pairs training nodes with held-out ones."""

    def __init__(
        self,
        family: Family,
        nodes: KernelNodes,
        rounds: Array,
        criterion: str,
        folds: Sequence[tuple[KernelNodes, KernelNodes]],
    ) -> None:
        self.family = family
        self.nodes = nodes
        self.rounds = rounds
        self.criterion = criterion
        self.folds = folds
        self.kept = nodes if family.landmarks is None else nodes.thinned()
        self.trials: list[Trial] = []
        self.knots = np.zeros(1) if folds else _knots(nodes)
        self.shares = np.zeros((len(self.knots), len(nodes.x)))
        for region, rows, share in shares(self.knots, nodes.x):
            self.shares[region, rows] = share
        self.trusted = self.shares * _precisions(nodes) if len(self.knots) > 1 else self.shares

    def _spending(self, bandwidth: float) -> Array:
        """A kernel spends its freedom evenly along the line, except in gaps."""
        if len(self.knots) == 1:
            return np.ones(1)
        gaps = np.minimum(np.diff(self.nodes.x[:, 0]), bandwidth)
        return (self.shares[:, 1:] + self.shares[:, :-1]) @ gaps / (2 * gaps.sum())

    def add(self, bandwidth: float) -> None:
        """Score this bandwidth at every count of rounds."""
        nodes = self.nodes
        total = self.nodes.weight.sum()
        smoother = self.family.smoother(nodes, bandwidth)
        matrix, target = smoother.system()
        path = Path(matrix, self.family.rate)
        variance = nodes.sums[3].sum() / total
        floor = 1e-18 * variance + 1e-300
        with np.errstate(all="ignore"):
            coefficients = np.stack(path.coefficients(target, self.rounds), axis=1)
            freedom = np.array([path.freedom(count) for count in self.rounds])
            fitted = smoother.fitted(coefficients)
            squares = nodes.squared_errors(fitted)
            error = squares.sum(axis=0) / total
            local = self.trusted @ squares
            # Weights may be precisions or shares of a population. The residuals tell which.
            rows = np.fmin(
                total**2 * error / nodes.squared_errors(fitted, 2).sum(axis=0), nodes.sums[0].sum()
            )
            stable = (error <= 4 * variance + 1e-300) & (freedom > -1e-6)
            error = self._held_out(bandwidth) if self.folds else error
        error = np.where(stable & np.isfinite(error), np.maximum(error, floor), np.inf)
        system = None if self.kept is nodes else np.c_[matrix, target]
        local = np.fmax(local / total, floor)
        spending = self._spending(bandwidth)
        self.trials.append(Trial(bandwidth, coefficients, freedom, error, rows, system, local, spending))

    def _held_out(self, bandwidth: float) -> Array:
        """The mean squared error on the folds' held-out nodes, for each count of rounds."""
        errors = np.zeros(len(self.rounds))
        for train, held in self.folds:
            smoother = self.family.smoother(train, bandwidth)
            matrix, target = smoother.system()
            coefficients = np.stack(Path(matrix, self.family.rate).coefficients(target, self.rounds), axis=1)
            fitted = self.family.guarded(smoother, coefficients, 1)(held.x)
            errors += held.squared_errors(fitted).sum(axis=0)
        return errors / sum(held.weight.sum() for _, held in self.folds)

    def _gather(self, name: str) -> Array:
        return np.array([getattr(trial, name) for trial in self.trials])

    def scores(self) -> tuple[Array, float]:
        """On a logarithmic scale, a row for each trial; and the effective number of rows."""
        error, freedom, rows = map(self._gather, ("error", "freedom", "rows"))
        count = float(self.nodes.weight.sum() ** 2 / self.nodes.sums[4].sum())
        if self.folds:
            # A fit with more freedom than there are blocks has detail that no held-out block can judge.
            blocked = self.criterion == "blocked" and self.nodes.x.shape[1] == 1
            most = np.sqrt(self.nodes.sums[0].sum()) + 1 if blocked else np.inf
            return np.where(freedom <= most, np.log(error), np.inf), count
        rule = aicc if self.criterion == "aicc" else log_gcv
        count = float(rows.flat[rule(error, freedom, count).argmin()])
        return rule(error, freedom, count), count

    def best(self) -> tuple[int, int]:
        """The positions of the best trial and of its best count of rounds."""
        scores, _ = self.scores()
        if np.isinf(scores).all():  # too few rows for the criterion: take the smoothest fit
            scores = np.array([np.where(np.isfinite(one.error), one.freedom, np.inf) for one in self.trials])
        if np.isinf(scores).all():
            raise ValueError(
                f"Boosting diverges with degree={self.family.degree} on these points. "
                "Use fewer rounds, another bandwidth or a lower degree."
            )
        return divmod(int(scores.argmin()), len(self.rounds))

    def wants_detail(self, margin: int) -> bool:
        """On a line: whether one of the last trials is best, or the best leaves far more than the noise."""
        trial, column = self.best()
        if trial >= len(self.trials) - margin:
            return True
        error = self.trials[trial].error[column]
        return not self.folds and len(self.nodes.x) > 50 and _misses(self.nodes).mean() < 0.3 * error

    def _deviances(self) -> Array:
        """Twice the negative log-evidence for each fit, about each knot; shape (knots, trials, counts)."""
        scores, rows = self.scores()
        if self.folds:
            return scores[None] * rows * _TEMPERATURE / 2
        usable = np.isfinite(scores)
        fit = np.log(np.where(usable, self._gather("error"), 1.0))
        penalty = scores - fit - (self.criterion == "aicc")
        if len(self.knots) == 1:
            return rows * (fit + _INFLATION * penalty)[None]
        errors = self._gather("local_error").transpose(1, 0, 2)
        whole = rows * (np.log(errors.sum(axis=0)) + _INFLATION * penalty)
        held = rows * self.shares @ self.nodes.sums[0] / self.nodes.sums[0].sum()
        spent = self._gather("local_freedom").T[..., None] * self._gather("freedom")
        local = held[:, None, None] * np.log(errors)
        spare = 1 - (spent + 2 * held[:, None, None] / rows) / held[:, None, None]
        local += _INFLATION * 2 * spent / np.clip(spare, 0.05, 1.0)
        return np.where(usable, _LOCAL * local + (1 - _LOCAL) * whole / (len(self.knots) - 1), np.inf)

    def weights(self, average: bool) -> Array:
        """Shape (knots, trials, counts), where a single knot stands for the whole line."""
        if average and np.isfinite(self.scores()[0].min()):
            deviances = self._deviances()
            weights = np.exp((deviances.min(axis=(1, 2), keepdims=True) - deviances) / _TEMPERATURE)
            weights[weights < _LEAST_WEIGHT] = 0.0
            return weights / weights.sum(axis=(1, 2), keepdims=True)
        weights = np.zeros((1, len(self.trials), len(self.rounds)))
        weights[0][self.best()] = 1.0
        return weights

    def smooth(self, weights: Array) -> Smooth:
        """The mean of the trials' fits under these `weights`."""
        regions = []
        freedom = 0.0
        for region, table in enumerate(weights):
            members = []
            for trial, row in zip(self.trials, table, strict=True):
                if (used := row > 0).any():
                    columns = trial.coefficients[:, used]
                    members.append(
                        BandwidthFit(trial.bandwidth, self.rounds[used], row[used], columns, trial.system)
                    )
                    share = trial.local_freedom[region] if len(weights) > 1 else 1.0
                    freedom += float(share * row[used] @ trial.freedom[used])
            regions.append(tuple(members))
        return Smooth(self.family, self.kept, self.knots[: len(weights)], tuple(regions), freedom)
