"""Boosting the landmark smoother on the folds of a problem."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stagewise.boosting.folds import Fold, Judges, whole
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.problem import Problem, RowNumbers
from stagewise.boosting.recipes import KERNEL
from stagewise.boosting.run import Run
from stagewise.learners.kernels.embedding import Embedding
from stagewise.learners.kernels.landmarks import LandmarkLearner, LandmarkSum
from stagewise.learners.matrices import Matrix, even_blocks
from stagewise.losses.quantile import weighted_quantile
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.hashing import uniforms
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
            LandmarkSum(sums.points, sums.gamma, sums.coefficients * factor),
            self.bounds * factor,
        )

    def last(self, outputs: int) -> "Smoother":
        """The smoother of the last few outputs alone."""
        sums = replace(self.landmarks, coefficients=self.landmarks.coefficients[-outputs:].copy())
        return Smoother(self.embedding, sums, self.bounds[-outputs:].copy())


class _Sample:
    """Some rows of a problem, the same on every holder, repeated for each fold and for a fit to all."""

    def __init__(self, judges: Judges, X: Matrix, size: int) -> None:
        problem, table = judges.problem, RowNumbers(judges.problem.keys, judges.problem.peers)
        folds = [*judges.folds, Fold(whole(problem).train, np.empty(0, np.intp))]
        chosen, count = table.sample(size, seed=3), len(folds)
        self.X = table.gather(X, chosen)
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

    def boost(
        self, embedding: Embedding, gamma: float, landmarks: int, seed: int, oversight: Oversight
    ) -> tuple[Smoother, Outcome]:
        problem, rows = self.judges.problem, embedding(self.X)
        candidates = np.flatnonzero(self.train.any(axis=0))
        drawn = rows[candidates[np.argsort(uniforms(seed, candidates))[: 4 * landmarks]]]
        first = np.unique(drawn @ uniforms(seed, np.arange(drawn.shape[1])), return_index=True)[1]
        points = drawn[np.sort(first)[:landmarks]]
        learner = LandmarkLearner(rows, points, gamma, self.weight, self.train, oversight.threads)
        held, step = self.judges.rows, 1.0 if problem.loss.quantiles is None else self._residual_size
        run: Run[Any] = Run(
            problem.loss, learner, problem.y, problem.start_scores(), step, held, problem.weights[held]
        )
        outcome = oversight.run(KERNEL, [run], _SCHEDULE, self.judges)
        coefficients = np.sum([weak * size for weak, size in run.stages], axis=0)
        fitted = (run.scores - problem.start_scores()).reshape(-1, *self.train.shape)
        ends = [
            extreme(fitted, axis=2, initial=0, where=self.train).T.ravel() for extreme in (np.min, np.max)
        ]
        bounds = np.column_stack(ends) + _MARGIN * np.outer(ends[1] - ends[0], [-1, 1])
        sums = LandmarkSum(points, gamma, np.swapaxes(coefficients, 0, 1).reshape(len(bounds), -1))
        return Smoother(embedding, sums, bounds), outcome

    def _residual_size(self, weak: Array, run: Run[Any]) -> float:
        """A loss with no curvature has gradients of size 1, so its steps take their scale from here."""
        weight = (self.train * self.weight).reshape(-1)
        return 1.5 * weighted_quantile(np.abs(run.y - run.scores).mean(axis=0), weight, 0.5)


def boost_smoother(
    judges: Judges, X: Matrix, level_counts: Array, strength: Array, seed: int, oversight: Oversight
) -> tuple[Smoother, Outcome] | None:
    """Fit smoothers of the width that the folds like best; None if no feature varies, or time is up.

    The result has the outputs of each fold in turn, and then those of a fit to all training rows. The
    outcome's scores are those of a sample. Call this under `serial_blas`.
    """
    problem: Problem = judges.problem
    most = min(_MOST_ROWS, _MOST_SCORES // (len(judges.folds) * len(problem.base)))
    sample = _Sample(judges, X, most)
    search = sample if len(sample.X) <= 1.5 * _SEARCH_ROWS else _Sample(judges, X, _SEARCH_ROWS)
    embedding = Embedding.fit(search.X[search.train.any(axis=0)], level_counts, strength)
    if not (embedding.weights.any() and search.judges.total and search.train.any(axis=1).all()):
        return None
    silent = Oversight()

    def loss_at(width: int) -> float:
        return search.boost(embedding, _GAMMAS[width], _SEARCH_LANDMARKS, seed, silent)[1].best

    tried: dict[int, float] = {}
    wanted = [1, 2]
    while wanted and not oversight.over(problem.peers):  # walk downhill along the widths
        tried |= zip(wanted, parallel_map(loss_at, wanted, oversight.threads), strict=True)
        best = min(tried, key=tried.__getitem__)
        wanted = [k for k in (best - 1, best + 1) if k not in tried and 0 <= k < len(_GAMMAS)]
    if oversight.over(problem.peers):
        return None
    return sample.boost(embedding, _GAMMAS[best], _LANDMARKS, seed, oversight)
