"""The rounds of a fitted smooth, replayed on the loop."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.learners.kernels.family import BandwidthFit
from stagewise.learners.kernels.smooth import Smooth
from stagewise.learners.kernels.smoothers import LinearSmoother, SmootherLearner
from stagewise.losses.squared import SquaredError
from stagewise.runtime.arrays import Array

_BATCH_CELLS = 2**20  # 8 MB of staged predictions at a time


def _staged_coefficients(member: BandwidthFit, smoother: LinearSmoother, rate: float, stages: int) -> Array:
    """A column for each stage. At stage t, a fit of k rounds has had the share t / stages of them."""
    matrix, target = member.equations(smoother)
    run = Run(SquaredError(), SmootherLearner(matrix), target[None], np.zeros((1, len(target))), rate)
    boost([run], int(member.rounds.max()))
    path = np.cumsum([size * weak[0] for weak, size in run.stages], axis=0)
    reached = (np.arange(1, stages + 1) * member.rounds[:, None] - 1) // stages
    shares = member.weights / member.weights.sum()
    return np.asarray(sum(share * path[rounds] for share, rounds in zip(shares, reached, strict=True))).T


def staged_values(smooth: Smooth, X: Array, stages: int) -> Iterator[Array]:
    """The smooth at X after each of `stages` equal shares of its fits' rounds."""
    family = smooth.family
    columns = [
        [_staged_coefficients(member, fit.smoother, family.rate, stages) for member, fit in fits]
        for fits in smooth.fits
    ]

    def local(batch: slice, region: int, points: Array) -> Array:
        parts = [
            member.weights.sum() * family.guarded(fit.smoother, path[:, batch], member.typical_rounds)(points)
            for (member, fit), path in zip(smooth.fits[region], columns[region], strict=True)
        ]
        return reduce(np.add, parts)

    step = max(1, _BATCH_CELLS // max(len(X), 1))
    for start in range(0, stages, step):
        yield from smooth.blend(X, partial(local, slice(start, start + step))).T
