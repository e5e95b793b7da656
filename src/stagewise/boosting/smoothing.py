"""Boosting the landmark smoother on the folds of a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stagewise.boosting.folds import Fold, Judges, whole
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.problem import Problem, RowNumbers
from stagewise.boosting.recipes import KERNEL
from stagewise.boosting.run import Run
from stagewise.learners.kernels.embedding import Embedding
from stagewise.learners.kernels.landmarks import LandmarkLearner, LandmarkSum
from stagewise.learners.kernels.summaries import GROUP_ROWS, choose_landmarks
from stagewise.learners.matrices import Matrix, even_blocks
from stagewise.losses.quantile import weighted_quantile
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.threads import parallel_map, ranges
from stagewise.storage.registry import record

_LANDMARKS, _SEARCH_LANDMARKS = 500, 200
_MOST_ROWS, _MOST_SCORES = 100_000, 2**22
_SEARCH_ROWS = 3000
_GAMMAS = (0.01, 0.05, 0.3, 1.5, 6.0)
_SCHEDULE = Schedule(rounds=70, patience=4, tolerance=1e-3)
_MARGIN = 0.25  # how far, as a share of their range, scores may pass those of the training rows


@record("smoother", "embedding landmarks bounds")
@dataclass(frozen=True, eq=False)
class Smoother:
    """A landmark sum over embedded rows. Each output is clipped to its row of `bounds`."""

    embedding: Embedding
    landmarks: LandmarkSum
    bounds: Array

    def __post_init__(self) -> None:
        expect(self.bounds, "bounds", np.float64, len(self.landmarks.coefficients), 2)
        if self.landmarks.points.shape[1] != len(self.embedding.features):
            raise ValueError("the landmarks do not match their features")

    def values(self, X: Array) -> Array:
        """Shape (outputs, rows)."""
        return self.landmarks.values(self.embedding(X)).clip(self.bounds[:, :1], self.bounds[:, 1:])

    def all_values(self, X: Matrix, threads: int) -> Array:
        """`values` for a large matrix. Call it under `serial_blas`."""
        out = [np.empty((len(self.bounds), 0))]
        for block in even_blocks(X, 16 * 4096):  # BLAS rounds by shape
            out += parallel_map(
                self.values, [block[a:b] for a, b in ranges(len(block), len(block) // 4096 + 1)], threads
            )
        return np.hstack(out)

    def scaled(self, factor: float) -> "Smoother":
        sums = self.landmarks
        return Smoother(
            self.embedding,
            replace(sums, coefficients=sums.coefficients * factor),
            self.bounds * factor,
        )

    def last(self, outputs: int) -> "Smoother":
        """The smoother of the last few outputs alone."""
        sums = replace(self.landmarks, coefficients=self.landmarks.coefficients[-outputs:].copy())
        return Smoother(self.embedding, sums, self.bounds[-outputs:].copy())


@dataclass(frozen=True)
class View:
    """The features that some folds share, and how much each feature counts in a distance."""

    X: Matrix
    strength: Array
    folds: int


class _Sample:
    """Some rows of a problem, the same on every holder, repeated for each fold and for a fit to all."""

    def __init__(self, judges: Judges, views: Sequence[View], size: int) -> None:
        problem, table = judges.problem, RowNumbers(judges.problem.keys, judges.problem.peers)
        folds = [*judges.folds, Fold(whole(problem).train, np.empty(0, np.intp))]
        chosen, count = table.sample(size, seed=3), len(folds)
        self.matrices = [table.gather(view.X, chosen) for view in views]
        self.spans = list(pairwise(np.cumsum([0, *(view.folds for view in views)]).tolist()))
        self.weight = np.array(table.gather(problem.weights, chosen))
        self.train = np.array([table.gather(fold.train, chosen) for fold in folds])
        held = np.zeros((len(problem.keys), count), bool)
        for k, fold in enumerate(folds):
            held[fold.held, k] = True
        y, offset = (
            None if array is None else np.tile(table.gather(array.T, chosen).T, count)
            for array in (problem.y, problem.offset)
        )
        tiled = problem.restated(np.empty((self.train.size, 0)), y, np.tile(self.weight, count), offset)
        fold = Fold(self.train.reshape(-1), np.flatnonzero(table.gather(held, chosen).T))
        origins = np.tile(table.gather(problem.keys, chosen), count)
        self.judges = Judges(tiled, [fold], judges.scorer, origins)

    def place(self, embeddings: Sequence[Embedding], count: int, seed: int) -> list["_Placement"]:
        """For each view, the embedded rows and up to `count` landmarks among them."""
        placements = []
        for embedding, X, span in zip(embeddings, self.matrices, self.spans, strict=True):
            rows = embedding(X)
            fitted = rows[self.train[slice(*span)].any(axis=0)]
            placements.append(_Placement(embedding, rows, *choose_landmarks(fitted, count, seed)))
        return placements

    def boost(
        self, placements: Sequence["_Placement"], gamma: float, oversight: Oversight
    ) -> tuple[list[Smoother], Outcome]:
        """Boost a smoother for each view, with the outputs of each of its folds in turn."""
        threads = max(1, oversight.threads // len(placements))
        jobs = list(zip(placements, self.spans, strict=True))
        runs = parallel_map(lambda job: self._run(*job, gamma, threads), jobs, oversight.threads)
        outcome = oversight.run(KERNEL, runs, _SCHEDULE, self.judges)
        return [self._smoother(run, *job, gamma) for run, job in zip(runs, jobs, strict=True)], outcome

    def _run(self, placement: "_Placement", span: tuple[int, int], gamma: float, threads: int) -> Run[Any]:
        problem = self.judges.problem
        train = self.train[slice(*span)]
        start, stop = (end * len(self.weight) for end in span)
        held = self.judges.rows[(self.judges.rows >= start) & (self.judges.rows < stop)]
        learner = LandmarkLearner(placement.rows, placement.points, gamma, self.weight, train, threads)
        step = 1.0 if problem.loss.quantiles is None else partial(_residual_size, train * self.weight)
        y = np.ascontiguousarray(problem.y[:, start:stop])
        scores = problem.start_scores(start, stop)
        return Run(problem.loss, learner, y, scores, step, held - start, problem.weights[held])

    def _smoother(
        self, run: Run[Any], placement: "_Placement", span: tuple[int, int], gamma: float
    ) -> Smoother:
        train = self.train[slice(*span)]
        start = self.judges.problem.start_scores(*(end * len(self.weight) for end in span))
        fitted = (run.scores - start).reshape(-1, *train.shape)
        low = fitted.min(axis=2, initial=0, where=train).T.ravel()
        high = fitted.max(axis=2, initial=0, where=train).T.ravel()
        bounds = np.column_stack([low, high]) + _MARGIN * np.outer(high - low, [-1, 1])
        coefficients = np.sum([weak * size for weak, size in run.stages], axis=0)
        by_fold = np.swapaxes(coefficients, 0, 1).reshape(len(bounds), -1)
        sums = LandmarkSum(placement.points, gamma, by_fold, placement.means)
        return Smoother(placement.embedding, sums, bounds)


class _Placement(NamedTuple):
    embedding: Embedding
    rows: Array
    points: Array
    means: int


def _residual_size(weight: Array, weak: Array, run: Run[Any]) -> float:
    """A loss with no curvature has gradients of size 1, so its steps take their scale from here."""
    return 1.5 * weighted_quantile(np.abs(run.y - run.scores).mean(axis=0), weight.reshape(-1), 0.5)


def boost_smoothers(
    judges: Judges,
    views: Sequence[View],
    level_counts: Array,
    periods: Mapping[int, float],
    seed: int,
    oversight: Oversight,
) -> tuple[list[Smoother], Outcome] | None:
    """Fit smoothers of the width that the folds like best; None if no feature varies, or time is up.

    The `views` serve the folds in turn, and then a fit to all training rows. The outcome's scores are
    those of a sample. Call this under `serial_blas`.
    """
    problem: Problem = judges.problem
    most = min(_MOST_ROWS, _MOST_SCORES // (len(judges.folds) * len(problem.base)))
    sample = _Sample(judges, views, most)
    search = sample if len(sample.weight) <= 1.5 * _SEARCH_ROWS else _Sample(judges, views, _SEARCH_ROWS)
    if not (search.judges.total and search.train.sum(axis=1).min() >= GROUP_ROWS):
        return None
    embeddings = [
        Embedding.fit(X[sample.train[slice(*span)].any(axis=0)], level_counts, view.strength, periods)
        for view, X, span in zip(views, sample.matrices, sample.spans, strict=True)
    ]
    if not all(embedding.weights.any() for embedding in embeddings):
        return None
    placements = search.place(embeddings, _SEARCH_LANDMARKS, seed)

    def loss_at(width: int) -> float:
        return search.boost(placements, _GAMMAS[width], Oversight())[1].best

    tried: dict[int, float] = {}
    wanted = [1, 2]
    while wanted and not oversight.over(problem.peers):  # walk downhill along the widths
        tried |= zip(wanted, parallel_map(loss_at, wanted, oversight.threads), strict=True)
        best = min(tried, key=tried.__getitem__)
        wanted = [k for k in (best - 1, best + 1) if k not in tried and 0 <= k < len(_GAMMAS)]
    if oversight.over(problem.peers):
        return None
    return sample.boost(sample.place(embeddings, _LANDMARKS, seed), _GAMMAS[best], oversight)
