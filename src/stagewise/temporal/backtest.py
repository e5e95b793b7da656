"""Quick trees that stand in for a model, on random folds and on forward folds of a sample of its rows."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Folds, dealt_folds, fold_counts
from stagewise.boosting.results import FitResult
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.gradient.ensemble import Recipe, fit_ensemble
from stagewise.learners.matrices import (
    require_in_memory,
)
from stagewise.learners.trees.setup import TreeSettings
from stagewise.models.model import Model
from stagewise.models.period import Period
from stagewise.runtime.arrays import Array
from stagewise.temporal.column import TimeColumn
from stagewise.temporal.folds import forward_folds
from stagewise.temporal.text import matrices_until

# These bound the added time and memory.
_MOST_ROWS = 20_000
_MOST_CELLS = 2**23
_MOST_FEATURES = 24
_ROWS_FOR_ALL_FOLDS = 2500
# With fewer, a forward fold has too little to train on or to judge by.
_LEAST_ROWS = 60
_LEAST_INSTANTS = 6
_LEAST_EARLIER_INSTANTS = 3
_FORWARD_FOLDS = 3
_FORWARD_SHARE = 0.45  # so that the first fold still trains on more than half of the rows
_STRAY_SHARE = 0.002  # of the rows, whose early times do not lengthen the period
_TREES = TreeSettings(max_depth=None, max_leaf_nodes=15, min_samples_leaf=4, l2=3.0, category_smoothing=10.0)
_RECIPE = Recipe(_TREES, rate=0.2, schedule=Schedule(150, patience=6, tolerance=1e-3), max_bins=255)


@dataclass(frozen=True)
class ForwardFit:
    """Trees fitted to the `earlier` rows of a sample, which cover `period`; and the `later` rows."""

    model: Model
    period: Period
    earlier: Dataset
    later: Dataset
    held: Array
    """The positions of the later rows in the sample."""


@dataclass(frozen=True)
class Backtest:
    """A `sample` of a dataset that is the same on every worker, and the stand-in's fits to it.

    The stand-in sees only the table's `features`. `positions` are those of this worker's rows in the sample.
    """

    sample: Dataset
    positions: Array
    period: Period
    features: Array
    random: FitResult
    forward: list[ForwardFit]


def run_backtest(result: FitResult, time: TimeColumn, seed: int, threads: int) -> Backtest | None:
    """Backtest a stand-in for the model of `result`. None if the rows or their instants are too few."""
    dataset = result.folds.dataset
    positions = dataset.sample(min(_MOST_ROWS, _MOST_CELLS // dataset.X.shape[1]))
    positions = positions[np.isfinite(time.values[positions])]
    times = dataset.rows.gather(time.values, positions)
    if len(times) < _LEAST_ROWS or len(np.unique(times)) < _LEAST_INSTANTS:
        return None
    folds = forward_folds(times, _FORWARD_FOLDS, _FORWARD_SHARE)
    folds = [fold for fold in folds if len(np.unique(times[fold.train])) >= _LEAST_EARLIER_INSTANTS]
    ends = [times[fold.train].max() for fold in folds]
    *until_ends, X = matrices_until(dataset, time.values, ends, seed, threads)
    sample = _gathered(replace(dataset, X=X), positions)
    sample.array[:, time.feature] = times  # the fit may have blanked a counter, as an id
    features = _strongest(result.importances, time.feature)
    narrow = replace(sample, X=sample.array[:, features], level_counts=sample.level_counts[features])
    random_folds = dealt_folds(narrow, *fold_counts(len(times), _ROWS_FOR_ALL_FOLDS), seed)
    if not (folds and random_folds):
        return None
    control = FitControl(threads)
    random = fit_ensemble(Folds(narrow, random_folds), _RECIPE, control)
    recipe = replace(_RECIPE, schedule=Schedule(random.rounds))
    place = int(np.searchsorted(features, time.feature))
    forward = []
    for fold, end, X in zip(folds, ends, until_ends, strict=True):
        if dataset.texts:
            own = np.array(dataset.rows.gather(X, positions)[:, features], np.float64)
            own[:, place] = times
            narrow = replace(narrow, X=own)
        earlier = _gathered(narrow, np.flatnonzero(fold.train)).started()
        model = fit_ensemble(Folds.of_all_rows(earlier), recipe, control).model
        period = _period(place, times[fold.train], end)
        forward.append(ForwardFit(model, period, earlier, _gathered(narrow, fold.held), fold.held))
    last = np.max(time.values, initial=-np.inf, where=np.isfinite(time.values))
    last = dataset.peers.reduce(np.array([last]), np.maximum)[0]
    return Backtest(sample, positions, _period(time.feature, times, last), features, random, forward)


def _strongest(importances: Array, time_feature: int) -> Array:
    """The rising numbers of the time's feature and of those that matter most to the model."""
    strongest = np.argsort(-importances, kind="stable")[:_MOST_FEATURES]
    return np.union1d(strongest[importances[strongest] > 0], [time_feature])


def _period(feature: int, times: Array, last: float) -> Period:
    """The period ends half a step after its `last` time, so that rounding cannot move a row out of it."""
    end = last + np.diff(np.unique(times)).min() / 2
    return Period(feature, float(end), float(end - np.quantile(times, _STRAY_SHARE, method="lower")))


def _gathered(dataset: Dataset, positions: Array) -> Dataset:
    """A copy of some training rows of all workers, as a dataset of its own."""
    rows = dataset.rows
    X = np.array(rows.gather(dataset.X, positions), np.float64)
    return Dataset(
        X,
        dataset.level_counts,
        rows.gather_columns(dataset.y, positions),
        dataset.loss,
        RowNumbers.local(len(X)),
        weight=None if dataset.weight is None else rows.gather(dataset.weight, positions),
        offset=None if dataset.offset is None else rows.gather_columns(dataset.offset, positions),
        groups=None if dataset.groups is None else rows.gather(dataset.groups, positions),
        stratified=dataset.stratified,
        base=dataset.base,
    )


def scores_for(model: Model, rows: Dataset, threads: int = 1) -> Array:
    """A model's scores for the rows of a dataset, with their offsets."""
    scores = model.raw(require_in_memory(rows.X), threads)
    return scores if rows.offset is None else scores + rows.offset
