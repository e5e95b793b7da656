"""How wide each row's interval is, relative to the others: a small model of the size of the residuals."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Folds, dealt_folds
from stagewise.boosting.pilot import boost_pilot
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.learners.matrices import (
    Matrix,
    densified,
)
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.rebinning import used_features, without_unused_bins
from stagewise.learners.trees.setup import TreeSettings
from stagewise.losses.poisson import PoissonLoss
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

_FLOOR = 0.05  # of the mean residual, added to every width so that none vanishes
_LEAST_ROWS = 50  # with fewer, the folds cannot fill two leaves
_MOST_FEATURES = 12  # the strongest only, to keep the model of the noise small and quick
_LARGEST_RESIDUAL = 30  # times the mean, so that one outlier does not make a leaf
# Few, shallow and well filled trees: the size of a residual is a very noisy target.
_FOLDS = 4
_BINS = 32
_RATE = 0.15
_SETTINGS = TreeSettings(max_depth=3, min_samples_leaf=20, l2=10, max_features=0.6, category_smoothing=20)
_SCHEDULE = Schedule(rounds=100, patience=8)


@record("noise_model", "forest features")
@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Trees for the logarithm of the noise. They see the `features` listed here, and then the predictions."""

    forest: Forest | None
    features: Array

    def __post_init__(self) -> None:
        expect(self.features, "noise features", np.int64, None)
        if self.forest is not None:
            if self.forest.feature_count != len(self.features) + self.forest.output_count:
                raise ValueError("the noise model does not match its features")

    def check_targets(self, count: int) -> None:
        """Raise unless this model suits that many targets."""
        if self.forest is not None and self.forest.output_count != count:
            raise ValueError("the noise model does not match the targets")

    def used_features(self) -> Array:
        """Those of the table's features that the trees split."""
        if self.forest is None:
            return self.features
        return self.features[used_features(self.forest)[: len(self.features)]]

    def pruned(self) -> "NoiseModel":
        """The same widths, without the bin edges that no split uses."""
        return self if self.forest is None else replace(self, forest=without_unused_bins(self.forest))

    def widths(self, X: Matrix, centre: Array, threads: int) -> Array:
        """Each row's relative width, given its predictions. Both have shape (targets, rows)."""
        log_noise = np.zeros(centre.shape)
        if self.forest is not None:
            self.forest.add_to(_inputs(X, self.features, centre), log_noise, threads)
        return np.exp(log_noise) + _FLOOR


def _inputs(X: Matrix, features: Array, centre: Array) -> Array:
    return np.hstack([densified(X[:, features]), centre.T])


def fit_noise(
    dataset: Dataset, rows: Array, centre: Array, residuals: Array, importances: Array, threads: int
) -> tuple[NoiseModel, Array]:
    """Model the size of the residuals. Return the model, and the residuals over their out-of-fold widths.

    `rows` are this worker's positions in `dataset`. `centre` and `residuals` are those of all workers.
    """
    constant = NoiseModel(None, np.empty(0, np.int64)), residuals / (1 + _FLOOR)
    sizes = np.abs(residuals).mean(axis=1, keepdims=True)
    if residuals.shape[1] < _LEAST_ROWS or not sizes.all():
        return constant
    features = np.sort(np.argsort(-importances, kind="stable")[:_MOST_FEATURES]).astype(np.int64)
    features = features[importances[features] > 0]  # an unused column must leave nothing in the file
    table = RowNumbers(dataset.keys, dataset.peers)
    X = _inputs(table.gather(dataset.X, rows), features, centre)
    levels = np.append(dataset.level_counts[features], np.zeros(len(centre), np.int64))
    groups = None
    if dataset.groups is not None and dataset.size == len(dataset.keys):
        groups = table.gather(dataset.groups, rows)
    relative = np.minimum(np.abs(residuals) / sizes, _LARGEST_RESIDUAL)
    noise = Dataset(X, levels, relative, PoissonLoss(), RowNumbers.local(len(X)), groups=groups).started()
    noise = replace(noise, base=np.zeros(len(relative)))
    folds = Folds(noise, dealt_folds(noise, _FOLDS, _FOLDS, seed=1))
    if not len(folds):
        return constant
    fit = boost_pilot(folds, _SETTINGS, _RATE, _SCHEDULE, _BINS, threads)
    return NoiseModel(fit.model.mean(), features), residuals[:, folds.rows] / (np.exp(fit.scores) + _FLOOR)
