"""Boosting the landmark smoother on the folds of a dataset, at the width that they like best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from stagewise.blend.recipes import KERNEL
from stagewise.boosting.control import FitControl
from stagewise.boosting.driver import FoldFit, FoldRuns, Schedule, boost_folds
from stagewise.boosting.folds import Fold, Folds, whole
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.boosting.run import Run
from stagewise.learners.kernels.embedding import Embedding
from stagewise.learners.kernels.landmarks import LandmarkLearner, LandmarkSum
from stagewise.learners.kernels.summaries import choose_landmarks
from stagewise.learners.matrices import (
    MatrixOrBlocks,
    require_dense,
)
from stagewise.losses.quantile import weighted_quantile
from stagewise.models.smoother import KernelSmoother
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import parallel_map
from stagewise.storage.privacy import MIN_ROWS

_LANDMARKS = 480  # the basis costs their square for each row, and Shapley values take 32 at a time
_MOST_ROWS = 100_000  # 200 rows for each coefficient; more change nothing
_MOST_SCORES = 2**22  # over all folds and outputs, to bound the memory
# The widths rank alike on a sample.
_SEARCH_LANDMARKS = 200
_SEARCH_ROWS = 3000
_GAMMAS = (0.01, 0.05, 0.3, 1.5, 6.0)  # from all but linear to all but nearest neighbours, at a variance of 1
_SCHEDULE = Schedule(rounds=70, patience=4, tolerance=1e-3)  # by 70 the penalty has reached its floor
_MARGIN = 0.25  # how far, as a share of their range, scores may pass those of the training rows


@dataclass(frozen=True)
class View:
    """The features that some folds share, and how much each feature counts in a distance."""

    X: MatrixOrBlocks
    strength: Array
    folds: int


@dataclass(frozen=True)
class _Sample:
    """Some rows of a dataset. In `stacked` they are repeated for each fold, and then for a fit to all."""

    stacked: Folds
    train: Array
    """A mask of the rows for each repeat."""
    weight: Array
    matrices: list[Array]
    """The rows in each view."""
    spans: list[slice]
    """The repeats that each view serves."""

    def training_rows(self, view: int) -> Array:
        return np.logical_or.reduce(self.train[self.spans[view]])


def _draw_sample(folds: Folds, views: Sequence[View], size: int) -> _Sample:
    dataset = folds.dataset
    table = RowNumbers(dataset.keys, dataset.peers)
    chosen = table.sample(size, seed=3, groups=dataset.loss_groups)
    rows = dataset.row_info(table, chosen)
    repeats = [*folds, Fold(whole(dataset).train, np.empty(0, np.intp))]
    train = np.array([table.gather(fold.train, chosen) for fold in repeats])

    def tiled(array: Array) -> Array:
        return np.ascontiguousarray(np.tile(array, len(repeats)))

    stacked = replace(
        dataset,
        X=np.empty((train.size, 0)),
        y=tiled(rows.y),
        rows=RowNumbers.local(train.size),
        weight=tiled(rows.weight),
        offset=None if dataset.offset is None else tiled(table.gather_columns(dataset.offset, chosen)),
        groups=None if rows.groups is None else tiled(rows.groups),
        validation_numbers=None,
    )
    stacked_folds = []
    for number, fold in enumerate(repeats):
        held = np.zeros(len(dataset.keys), bool)
        held[fold.held] = True
        positions = number * len(rows.weight) + np.flatnonzero(table.gather(held, chosen))
        stacked_folds.append(Fold(train.reshape(-1), positions))
    origins = tiled(table.gather(dataset.keys, chosen))
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *(view.folds for view in views)]).tolist())]
    matrices = [table.gather(require_dense(view.X), chosen) for view in views]
    return _Sample(Folds(stacked, stacked_folds, folds.scorer, origins), train, rows.weight, matrices, spans)


class _Placement(NamedTuple):
    """One view's embedded rows and its landmarks, of which the first few are `means`."""

    embedding: Embedding
    rows: Array
    points: Array
    means: int


def _place(sample: _Sample, embeddings: Sequence[Embedding], count: int, seed: int) -> list[_Placement]:
    placements = []
    for view, embedding in enumerate(embeddings):
        rows = embedding(sample.matrices[view])
        landmarks = choose_landmarks(rows[sample.training_rows(view)], count, seed)
        placements.append(_Placement(embedding, rows, *landmarks))
    return placements


@dataclass(frozen=True)
class _LandmarkBooster:
    """A run for each view. Its smoother has the outputs of each of the view's folds in turn."""

    sample: _Sample
    placements: Sequence[_Placement]
    gamma: float

    def boost(self, control: FitControl) -> FoldFit[list[KernelSmoother]]:
        return boost_folds(KERNEL, self, self.sample.stacked, _SCHEDULE, control)

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[list[KernelSmoother]]:
        views = range(len(self.placements))
        threads = max(1, control.threads // len(views))
        runs = parallel_map(lambda view: self._run(folds, view, threads), views, control.threads)
        return FoldRuns(runs, lambda: [self._smoother(view, runs[view]) for view in views])

    def _rows(self, view: int) -> slice:
        span = self.sample.spans[view]
        return slice(span.start * len(self.sample.weight), span.stop * len(self.sample.weight))

    def _run(self, folds: Folds, view: int, threads: int) -> Run[Any]:
        dataset = folds.dataset
        placement = self.placements[view]
        weight = self.sample.weight
        train = self.sample.train[self.sample.spans[view]]
        rows = self._rows(view)
        held = folds.rows[(folds.rows >= rows.start) & (folds.rows < rows.stop)]
        # A loss that couples rows must take each repeat as a table of its own.
        train_parts = [repeat * len(weight) + np.flatnonzero(mask) for repeat, mask in enumerate(train)]
        held_parts = [
            np.flatnonzero(held // len(weight) == repeat) for repeat in np.unique(held // len(weight))
        ]
        return Run(
            dataset.loss_on(rows, train_parts),
            LandmarkLearner(placement.rows, placement.points, self.gamma, weight, train, threads),
            np.ascontiguousarray(dataset.y[:, rows]),
            dataset.start_scores(rows.start, rows.stop),
            1.0 if dataset.loss.quantiles is None else partial(_residual_size, train * weight),
            held - rows.start,
            dataset.weights[held],
            dataset.loss_on(held, held_parts),
        )

    def _smoother(self, view: int, run: Run[Any]) -> KernelSmoother:
        placement = self.placements[view]
        train = self.sample.train[self.sample.spans[view]]
        coefficients = np.sum([weak * size for weak, size in run.stages], axis=0)
        by_fold = np.swapaxes(coefficients, 0, 1).reshape(-1, len(placement.points))
        # Not the run's scores, which have gone on past the best round.
        fitted = cast(LandmarkLearner, run.learner).values(by_fold).reshape(len(train), -1, train.shape[1])
        low = fitted.min(axis=2, initial=0, where=train[:, None]).ravel()
        high = fitted.max(axis=2, initial=0, where=train[:, None]).ravel()
        bounds = np.column_stack([low, high]) + _MARGIN * np.outer(high - low, [-1, 1])
        landmarks = LandmarkSum(placement.points, self.gamma, by_fold, placement.means)
        return KernelSmoother(placement.embedding, landmarks, bounds)


def _residual_size(weight: Array, weak: Array, run: Run[Any]) -> float:
    """A loss with no curvature has gradients of size 1, so its steps take their scale from here."""
    return 1.5 * weighted_quantile(np.abs(run.y - run.scores).mean(axis=0), weight.reshape(-1), 0.5)


def boost_smoothers(
    folds: Folds,
    views: Sequence[View],
    level_counts: Array,
    periods: Mapping[int, float],
    seed: int,
    control: FitControl,
) -> FoldFit[list[KernelSmoother]] | None:
    """Fit a smoother for each view; None if no feature varies, or time is up.

    The `views` serve the folds in turn, and then a fit to all training rows. The held-out scores are
    those of a sample. Call this under `serial_blas`.
    """
    sample = _draw_sample(folds, views, min(_MOST_ROWS, _MOST_SCORES // (len(folds) * folds.dataset.outputs)))
    search = sample if len(sample.weight) <= 1.5 * _SEARCH_ROWS else _draw_sample(folds, views, _SEARCH_ROWS)
    if not (search.stacked.total and search.train.sum(axis=1).min() >= MIN_ROWS):
        return None
    embeddings = [
        Embedding.fit(sample.matrices[k][sample.training_rows(k)], level_counts, view.strength, periods)
        for k, view in enumerate(views)
    ]
    if not all(embedding.weights.any() for embedding in embeddings):
        return None
    gamma = _best_gamma(search, _place(search, embeddings, _SEARCH_LANDMARKS, seed), control)
    if gamma is None:
        return None
    return _LandmarkBooster(sample, _place(sample, embeddings, _LANDMARKS, seed), gamma).boost(control)


def _best_gamma(sample: _Sample, placements: Sequence[_Placement], control: FitControl) -> float | None:
    """Walk downhill along the widths, from the two in the middle. None if time is up."""

    def loss_at(width: int) -> float:
        return _LandmarkBooster(sample, placements, _GAMMAS[width]).boost(FitControl()).best

    tried: dict[int, float] = {}
    wanted = [1, 2]
    while not control.over():
        if not wanted:
            return _GAMMAS[min(tried, key=tried.__getitem__)]
        tried |= zip(wanted, parallel_map(loss_at, wanted, control.threads), strict=True)
        best = min(tried, key=tried.__getitem__)
        wanted = [k for k in (best - 1, best + 1) if k not in tried and 0 <= k < len(_GAMMAS)]
    return None
