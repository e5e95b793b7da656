"""Finding the features that look like ids, and asking held-out rows whether they predict anything."""

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.duplicates import fine_grained, hash_rows
from stagewise.boosting.folds import Folds, dealt_folds
from stagewise.boosting.pilot import boost_pilot
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.learners.matrices import require_dense
from stagewise.learners.trees.setup import TreeSettings
from stagewise.losses.base import RowInfo
from stagewise.losses.squared import SquaredError
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse

_GLANCED_ROWS = 256  # a first look, which rules out most columns cheaply
_SAMPLE_ROWS = 20_000  # bounds the time of the test on a long table
_SAMPLE_CELLS = 2**21  # and on a wide one
_LEAST_SAMPLE = 2000  # however wide, since fewer rows would hide a weak effect
_LEAST_ROWS = 20  # fewer values often differ by chance
_LEAST_TESTED_ROWS = 50  # with fewer, the tests would miss even a strong effect
_REPEATED_SHARE = 0.1  # of rows, at most, repeat an id
_MOST_IDS = 4  # a table with more such columns holds ranks or measurements
_EPOCH_SECONDS = (6.3e8, 2.2e9)  # 1990 to 2040
_MOST_TARGETS = 8  # bounds the time with many targets
_MOST_PARTNERS = 50  # bounds the time with many columns
# Chance passes each of these about once in 1,000 tries, or in 50,000 for one of the many partners.
_UNEVEN = 1.95
_LEAST_DRIFT = 1.95
_LEAST_DRIFT_WITH_PARTNER = 2.4
_LEAST_AGREEMENT = 3.1


def find_identifiers(dataset: Dataset, allowed: Array) -> tuple[int, ...]:
    """Those of the `allowed` features that have nearly one level, or one whole number, for each record."""
    if is_sparse(dataset.X) or dataset.total < _LEAST_ROWS:
        return ()
    candidates = _candidates(dataset, allowed)
    if not candidates:
        return ()
    chosen = _sample(dataset)
    X = dataset.rows.gather(require_dense(dataset.X), chosen)
    sampled = len(X) / dataset.total

    def among(rows: Array) -> set[int]:
        return {f for f in candidates if _like_an_id(rows[:, f], dataset.level_counts[f] > 0, sampled)}

    found = among(X)
    once = _one_of_each_copy(X, dataset.rows.gather_columns(dataset.y, chosen), sorted(found), dataset.total)
    if len(once) < len(X):  # an id may have been copied with its row
        found |= among(X[once])
    numbers = {feature for feature in found if not dataset.level_counts[feature]}
    if len(numbers) > _MOST_IDS:
        found -= {feature for feature in numbers if not _rising(X[:, feature])}
    return tuple(sorted(found))


def _candidates(dataset: Dataset, allowed: Array) -> list[int]:
    """The features that a few rows do not rule out. The bounds allow for several copies of each row."""
    rows = dataset.rows
    X = rows.gather(require_dense(dataset.X), rows.sample(_GLANCED_ROWS))
    whole = np.flatnonzero(allowed & ~(np.floor(X) < X).any(axis=0) & ~np.isinf(X).any(axis=0))
    ordered = np.sort(X[:, whole], axis=0)
    varied = (ordered[1:] > ordered[:-1]).sum(axis=0) >= len(X) / 5
    wide = np.fmax.reduce(ordered) / 2 - ordered[0] / 2 >= rows.total / 40
    return whole[varied & wide].tolist()


def _sample(dataset: Dataset) -> Array:
    return dataset.rows.sample(max(_LEAST_SAMPLE, min(_SAMPLE_ROWS, _SAMPLE_CELLS // dataset.X.shape[1])))


def _rising(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _like_an_id(column: Array, category: bool, sampled: float) -> bool:
    """Judge a column by the share `sampled` of its rows, in which a repeat shows that much less often."""
    present = column[np.isfinite(column)].astype(np.float64)
    values = np.unique(present)
    if len(values) < max(_LEAST_ROWS, len(column) / 2):
        return False
    if len(present) - len(values) > _REPEATED_SHARE * sampled * len(present):
        return False
    if category:
        return True
    if (values != np.floor(values)).any() or _like_timestamps(values):
        return False
    # Ids are counted off or drawn evenly. Prices and measurements crowd around a typical value.
    places = (values / 2 - values[0] / 2) / (values[-1] / 2 - values[0] / 2)
    unevenness = np.abs(places - np.linspace(0, 1, len(values))).max() * np.sqrt(len(values))
    return _rising(present) or bool(unevenness < _UNEVEN)


def _like_timestamps(values: Array) -> bool:
    """Whether rising numbers could be recent instants, in seconds, milli-, micro- or nanoseconds."""
    first, last = _EPOCH_SECONDS
    return any(first * unit <= values[0] and values[-1] <= last * unit for unit in (1, 1e3, 1e6, 1e9))


def _one_of_each_copy(X: Array, y: Array, identifiers: list[int], total: int) -> Array:
    """The positions of the rows that copy no earlier one; or of all rows, if they may recur by chance."""
    others = np.delete(X, identifiers, axis=1)
    if others.shape[1]:
        once = np.sort(np.unique(hash_rows(others, y.T), return_index=True)[1])
        if len(once) < len(X) and fine_grained(others[once], total):
            return once
    return np.arange(len(X))


def idle_identifiers(dataset: Dataset) -> tuple[int, ...]:
    """The dataset's identifiers that explain nothing of what the other features leave on held-out rows."""
    if not dataset.identifiers:
        return ()
    X, y = _independent_rows(dataset)
    if len(X) < _LEAST_TESTED_ROWS:
        return tuple(feature for feature in dataset.identifiers if dataset.level_counts[feature])
    others = X.copy()
    others[:, dataset.identifiers] = 0
    residuals = held_out_residuals(others, dataset.level_counts, _targets(y, dataset))
    partners = np.array([_centred_ranks(column) for column in others.T[:_MOST_PARTNERS]])
    return tuple(
        feature
        for feature in dataset.identifiers
        if not _explains(X[:, feature], dataset.level_counts[feature] > 0, residuals, partners)
    )


def _independent_rows(dataset: Dataset) -> tuple[Array, Array]:
    """Sampled features and targets. Copies and rows of one group agree anyway, so one stands for all."""
    chosen = _sample(dataset)
    X = dataset.rows.gather(require_dense(dataset.X), chosen)
    y = dataset.rows.gather_columns(dataset.y, chosen)
    kept = _one_of_each_copy(X, y, list(dataset.identifiers), dataset.total)
    if dataset.groups is not None:
        firsts = np.unique(dataset.rows.gather(dataset.groups, chosen)[kept], return_index=True)[1]
        if len(firsts) >= _LEAST_TESTED_ROWS:
            kept = kept[np.sort(firsts)]
    return X[kept], y[:, kept]


def _centred_ranks(values: Array) -> Array:
    """Mean ranks, from -1/2 to 1/2. They keep outliers from hiding an effect."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse] / len(values) - 0.5


def _targets(y: Array, dataset: Dataset) -> Array:
    """The ranks of the first few targets, or of an indicator for each of the commonest classes.

    Targets that are not numbers to predict give way to the loss's negative gradients at the base scores.
    """
    if not dataset.loss.numeric_targets:
        loss = dataset.loss.bind(RowInfo(y, np.ones(y.shape[1])))
        return -loss.derivatives_at(y, np.repeat(dataset.base[:, None], y.shape[1], axis=1))[0]
    if dataset.stratified:
        labels, counts = np.unique(y[0], return_counts=True)
        commonest = labels[np.argsort(-counts, kind="stable")]
        y = y == commonest[: max(1, len(labels) - 1), None]
    return np.array([_centred_ranks(target) for target in y[:_MOST_TARGETS]])


def held_out_residuals(X: Array, level_counts: Array, targets: Array) -> Array:
    """What a quick ensemble leaves of the targets, out of fold."""
    pilot = Dataset(X, level_counts, targets, SquaredError(), RowNumbers.local(len(X))).started()
    folds = Folds(pilot, dealt_folds(pilot, parts=3, count=3, seed=0))
    settings = TreeSettings(max_depth=4, min_samples_leaf=5)
    fit = boost_pilot(folds, settings, 0.3, Schedule(40, 4), max_bins=64)
    return targets - folds.mean_by_row(fit.scores)[1]


def _explains(column: Array, category: bool, residuals: Array, partners: Array) -> bool:
    """Whether residuals agree within levels; or, along numbers, agree with their neighbours or drift.

    A drift in their product with one of the `partners` shows an effect that depends on that feature.
    """
    order = np.argsort(column, kind="stable")
    residuals = residuals[:, order] - residuals.mean(axis=1, keepdims=True)
    products = residuals[:, 1:] * residuals[:, :-1]
    if category:
        products = products[:, column[order][1:] == column[order][:-1]]
    if (products.sum(axis=1) > _LEAST_AGREEMENT * np.linalg.norm(products, axis=1)).any():
        return True
    if category:
        return False
    return _drifts(residuals, _LEAST_DRIFT) or any(
        _drifts(residuals * partner[order], _LEAST_DRIFT_WITH_PARTNER) for partner in partners
    )


def _drifts(series: Array, least: float) -> bool:
    """The CUSUM test of a constant mean, for each row. By chance it follows Kolmogorov's distribution."""
    centred = series - series.mean(axis=1, keepdims=True)
    return bool((np.abs(centred.cumsum(axis=1)).max(axis=1) > least * np.linalg.norm(centred, axis=1)).any())
