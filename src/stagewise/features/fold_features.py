"""The default model's features, as each fold may see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.binning import BinnedRows, bin_rows, find_layout
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import Duplicates
from stagewise.boosting.folds import Fold, Folds, whole
from stagewise.features.selection import Selection
from stagewise.features.target_encoding import CrossFitter, Levels
from stagewise.features.text.scores import TextScores
from stagewise.learners.kernels.summaries import summary_limits, summary_quantiles
from stagewise.learners.matrices import MatrixOrBlocks, require_dense, take_columns
from stagewise.learners.trees.bins import Layout
from stagewise.models.derived import DerivedFeatures, TargetEncoding
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.peers import collective_property
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.threads import parallel_map
from stagewise.storage.privacy import MIN_ROWS

_BACKGROUND_ROWS = 256  # Shapley values average over these, to about a sixteenth of a feature's spread
_PROFILED_ROWS = 2**16  # as many as choose the bins
_MOST_BINS = 255  # the most that fit one byte, beside the bin of missing values
_LEAST_BINS = 32  # on wide tables, more did not lower the loss
_ROWS_PER_BIN = 16  # with fewer, scanning a histogram takes longer than filling it
_SMALL_HISTOGRAM = 2**13  # cells; one this small is scanned in no time
_LARGE_HISTOGRAM = 2**17  # cells, or 1 MB. Each fold keeps one for every leaf
FEW_LEVELS = 12
"""Trees split a category with up to this many levels directly: its best subset gains little by chance."""


@dataclass(frozen=True, eq=False)
class FoldFeatures:
    """The table's features followed by every derived feature that some fold chose.

    A fold uses only those that its own training rows chose: the others are in its row of `unused`.
    `statistics` has the cross-fitted target statistics of each fold and, last, of a fit to all rows.
    """

    folds: Folds
    threads: int
    derived: DerivedFeatures
    level_counts: Array
    statistics: list[Array]
    unused: Array
    layout: Layout
    """The bin edges, which all folds share."""
    text: TextScores | None = None

    @property
    def dataset(self) -> Dataset:
        return self.folds.dataset

    def matrix(self, fold: int) -> MatrixOrBlocks:
        """The features as one fold sees them; -1 stands for the fit to all rows."""
        return self.derived.extended(_table(self.dataset, self.text, fold), self.statistics[fold])

    def shared_matrix(self) -> MatrixOrBlocks:
        """One matrix for all folds, in which a held-out row has the statistics of the fold that holds it."""
        statistics = self.statistics[-1].copy()
        for fold, own in zip(self.folds, self.statistics, strict=False):
            statistics[:, fold.held] = own[:, fold.held]
        X = self.dataset.X
        if self.text is not None:
            X = self.text.inserted(X, self.text.shared(self.folds))
        return self.derived.extended(X, statistics)

    @property
    def cross_fitted(self) -> bool:
        """Whether the values of some features differ from fold to fold."""
        return bool(self.derived.statistics) or self.text is not None

    @property
    def arithmetic_features(self) -> Array:
        return self.derived.width + np.arange(len(self.derived.arithmetic))

    def without(self, features: Sequence[int] | Array) -> "FoldFeatures":
        """The same features under the same numbers, of which no fold uses these."""
        if self.unused[:, features].all():
            return self
        unused = self.unused.copy()
        unused[:, features] = True
        return replace(self, unused=unused)

    @collective_property
    def bins(self) -> list[BinnedRows]:
        """For each fold."""
        folds = range(len(self.folds))
        if not self.cross_fitted and (self.unused == self.unused[0]).all():
            return [self._bin(self.layout.without(self.unused[0]), 0, len(folds))] * len(folds)
        layouts = [self.layout.without(unused) for unused in self.unused]
        return parallel_map(lambda k: self._bin(layouts[k], k, len(folds)), folds, self.threads)

    def whole_bins(self, folds: Sequence[int]) -> list[BinnedRows]:
        """For each of these folds, the bins of its features in a fit to all training rows."""
        if not self.cross_fitted:
            return [self.bins[k] for k in folds]
        first_alike = [int((self.unused == self.unused[k]).all(axis=1).argmax()) for k in folds]
        made = {k: self._bin(self.bins[k].layout, -1, len(folds)) for k in set(first_alike)}
        return [made[k] for k in first_alike]

    def _bin(self, layout: Layout, fold: int, side_by_side: int) -> BinnedRows:
        return bin_rows(self.dataset, self.matrix(fold), layout, side_by_side, self.threads)


def make_fold_features(
    folds: Folds,
    in_time: bool,
    seed: int,
    threads: int,
    selections: Sequence[Selection] = (),
    text: TextScores | None = None,
) -> FoldFeatures:
    """Encode the large categories, and add the features that each fold's `Selection` names."""
    dataset = folds.dataset
    selections = selections or [Selection()] * len(folds)
    large = np.flatnonzero(dataset.level_counts > FEW_LEVELS)
    singles = [(feature,) for feature in large.tolist()]
    sets = singles + sorted({one for selection in selections for one in selection.combinations})
    operations = sorted({one for selection in selections for one in selection.arithmetic})
    tables, statistics = _encode(folds, sets, in_time, seed, threads)
    derived = _derived(dataset, operations, tables)
    level_counts = np.append(dataset.level_counts, np.zeros(len(derived.parents), np.int64))
    level_counts[large] = 0
    unused = np.zeros((len(folds), len(level_counts)), bool)
    unused[:, large] = True
    for own, selection in zip(unused, selections, strict=True):
        own[derived.width :] = [one not in selection.arithmetic for one in operations] + [
            len(one) > 1 and one not in selection.combinations for one in derived.parents[len(operations) :]
        ]
    X = derived.extended(_table(dataset, text, -1), statistics[-1])
    layout = find_layout(dataset, X, level_counts, _bin_count(dataset), threads)
    return FoldFeatures(folds, threads, derived, level_counts, statistics, unused, layout, text)


def _table(dataset: Dataset, text: TextScores | None, fold: int) -> MatrixOrBlocks:
    """The table's own features, with one fold's scores of any text."""
    return dataset.X if text is None else text.inserted(dataset.X, text.values[fold])


def _bin_count(dataset: Dataset) -> int:
    """How many bins a feature gets: fewer where the table is dense and wide, above all if it is short."""
    if is_sparse(dataset.X):
        return _MOST_BINS
    features = dataset.X.shape[1]
    wanted = min(
        max(_SMALL_HISTOGRAM // features, dataset.total // _ROWS_PER_BIN), _LARGE_HISTOGRAM // features
    )
    return int(np.clip(wanted, _LEAST_BINS, _MOST_BINS))


def _encode(
    folds: Folds, sets: Sequence[tuple[int, ...]], in_time: bool, seed: int, threads: int
) -> tuple[tuple[TargetEncoding, ...], list[Array]]:
    """The tables that new rows look up, and the statistics of each fold and of a fit to all rows."""
    dataset = folds.dataset
    every = [*folds, whole(dataset)]
    if not sets:
        return (), [np.empty((0, dataset.X.shape[0]), np.float32)] * len(every)
    needed = np.unique([feature for one in sets for feature in one]).astype(np.intp)
    columns = dict(zip(needed.tolist(), take_columns(dataset.X, needed, np.float32), strict=True))
    levels = [Levels.of(dataset, one, columns) for one in sets]
    if any(len(one) > 1 for one in sets):
        records = Duplicates.of(dataset)
        levels = [one.shared(records) if len(one.features) > 1 else one for one in levels]
    fitter = CrossFitter(dataset, in_time, seed)

    def statistics(job: tuple[int, Fold]) -> Array:
        return np.concatenate([fitter.statistics(one, *job).astype(np.float32) for one in levels])

    threads = threads if not dataset.on_cluster else 1  # workers must take turns in the same order
    return tuple(map(fitter.table, levels)), parallel_map(statistics, enumerate(every), threads)


def _derived(
    dataset: Dataset, operations: Sequence[tuple[int, ...]], tables: tuple[TargetEncoding, ...]
) -> DerivedFeatures:
    """The derived features, with the limits and the background that those of several columns need."""
    width = dataset.X.shape[1]
    arithmetic = np.array(operations, np.int64).reshape(-1, 3)
    limits = np.tile([-np.inf, np.inf], (len(arithmetic), 2, 1))
    derived = DerivedFeatures(width, arithmetic, limits, tables)
    combined = sorted({feature for parents in derived.parents if len(parents) > 1 for feature in parents})
    if not combined:
        return derived
    rows = dataset.rows.gather(require_dense(dataset.X), dataset.rows.sample(_PROFILED_ROWS))
    background = np.full((_BACKGROUND_ROWS, width), np.nan)
    for feature in combined:
        x = rows[:, feature].astype(np.float64)
        limits[arithmetic[:, 1:] == feature] = summary_limits(x[np.isfinite(x)])
        background[:, feature] = _synthetic_column(x, bool(dataset.level_counts[feature]), feature)
    return DerivedFeatures(width, arithmetic, limits, tables, background)


def _synthetic_column(x: Array, categorical: bool, seed: int) -> Array:
    """Values spread like `x`, each of which stands for five rows or more, in an order that no row has."""
    known = x[np.isfinite(x)]
    if categorical:
        codes = known.astype(np.intp)
        known = known[np.bincount(codes)[codes] >= MIN_ROWS]
    values = np.full(_BACKGROUND_ROWS, np.nan)
    if len(known) >= MIN_ROWS:
        count = round(_BACKGROUND_ROWS * len(known) / len(x))
        levels = (np.arange(count) + 0.5) / count
        values[:count] = (
            np.quantile(known, levels, method="lower") if categorical else summary_quantiles(known, levels)
        )
    return values[np.argsort(uniforms(seed, np.arange(_BACKGROUND_ROWS)))]
