"""The blend's kernel smoother, on features that are scaled by their importance to the greedy trees."""

from collections.abc import Mapping, Sequence

import numpy as np

from stagewise.blend.landmark_search import View, boost_smoothers
from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.blend.recipes import GREEDY, KERNEL
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.features.fold_features import FoldFeatures
from stagewise.features.seasons import DAYS_IN_YEAR, DateFeatures
from stagewise.learners.matrices import MatrixOrBlocks, even_blocks, require_dense
from stagewise.models.smoother import KernelSmoother
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.threads import parallel_map, ranges

# With this many rows, importances from all folds no longer flatter, so the folds can share one basis.
_ROWS_PER_FEATURE = 50
_MOST_SEPARATE_ROWS = 20_000
_SEPARATE_QUANTILE_ROWS = 5000  # ten for each landmark; beyond that, no row does much to its own score
_CHUNK_ROWS = 4096  # fixed, since BLAS rounds by shape


class KernelMember:
    name = KERNEL

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        if settings.constraints.monotone is not None or settings.constraints.interactions is not None:
            return "The kernel smoother cannot honour constraints, so the blend leaves it out."
        if is_sparse(dataset.X):
            return "The kernel smoother needs a dense table, so the blend leaves it out."
        return None

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        folds = features.folds
        importances = earlier[GREEDY].importances
        assert importances is not None
        views = _views(features, importances, settings.dates)
        periods = {date.part("day_of_year"): DAYS_IN_YEAR for date in settings.dates}
        fit = boost_smoothers(folds, views, features.level_counts, periods, settings.seed, control)
        if fit is None:
            return None
        starts = [
            folds.dataset.start_scores() + values
            for smoother, view in zip(fit.model, views, strict=True)
            for values in np.split(_all_values(smoother, view.X, control.threads), view.folds)
        ]
        scores = np.hstack([start[:, fold.held] for start, fold in zip(starts, folds, strict=False)])
        *on_folds, on_all_rows = (
            [one] for smoother in fit.model for one in smoother.split(folds.dataset.outputs)
        )
        return MemberFit(
            fit.rounds, fit.history, scores, lambda weight, control: on_all_rows, starts, on_folds=on_folds
        )


def _views(features: FoldFeatures, importances: Array, dates: Sequence[DateFeatures]) -> list[View]:
    """One view for all folds and the fit to all rows or, where that could flatter, one for each."""
    folds = len(features.folds)
    common = _strength(features, importances.mean(axis=0), np.logical_or.reduce(features.unused), dates)
    if _may_share(features.folds.dataset, len(common)):
        return [View(features.shared_matrix(), common, folds + 1)]
    own = [_strength(features, importances[k], features.unused[k], dates) for k in range(folds)]
    return [View(features.matrix(k), strength, 1) for k, strength in enumerate([*own, common])]


def _may_share(dataset: Dataset, features: int) -> bool:
    rows = min(_ROWS_PER_FEATURE * features, _MOST_SEPARATE_ROWS)
    if dataset.loss.quantiles is not None:
        # A shared basis damps each fold's steps at its held-out rows. Their band of quantiles is then wider
        # than that of new rows, and would be corrected the wrong way.
        rows = max(rows, _SEPARATE_QUANTILE_ROWS)
    return dataset.total >= rows


def _strength(
    features: FoldFeatures, importances: Array, unused: Array, dates: Sequence[DateFeatures]
) -> Array:
    """Each feature's share of the smoother's distances."""
    importances = importances.copy()
    for feature, (_, *parents) in zip(features.arithmetic_features, features.derived.arithmetic, strict=True):
        importances[parents] += importances[feature] / 2
        importances[feature] = 0
    for date in dates:  # the day of the year says all that the month does, and its ends meet
        importances[date.part("day_of_year")] += importances[date.part("month")]
    # With few rows for each feature, importances are mostly noise, so the scales stay nearly equal.
    floor = (10 * np.count_nonzero(~unused) / features.folds.dataset.total) ** 2
    strength = np.sqrt(importances / (importances.mean() or 1) + floor)
    strength[unused] = strength[features.arithmetic_features] = 0
    strength[[date.part("month") for date in dates]] = 0
    return strength


def _all_values(smoother: KernelSmoother, X: MatrixOrBlocks, threads: int) -> Array:
    """The smoother's values for a matrix that may be too large to embed at once."""
    values = [np.empty((len(smoother.bounds), 0))]
    for block in even_blocks(require_dense(X), 16 * _CHUNK_ROWS):
        spans = ranges(len(block), len(block) // _CHUNK_ROWS + 1)
        values += parallel_map(smoother.values, [block[start:stop] for start, stop in spans], threads)
    return np.hstack(values)
