"""Each column's share of a model: by how much shuffling it raises the loss of held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult, FoldModel, HeldOutModels
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.learners.matrices import Blocks, Matrix, MatrixOrBlocks, require_dense
from stagewise.losses.base import RowInfo
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.sparse import SparseMatrix, is_sparse
from stagewise.tables.schema import Schema

# These bound the time. Weaker columns are shuffled in bands, whose members share by their split gains.
_SINGLE_COLUMNS = 16
_BANDS = 4
_LEAST_ROWS = 1000  # they fix the share of a strong column to about a tenth of itself
_MOST_ROWS = 20_000
_MOST_CELLS = 2**23  # of shuffled rows at a time: 64 MB
_SEED = 11  # any that the folds do not use


def column_importances(result: FitResult, schema: Schema, threads: int = 1) -> Array:
    """A share for each of the user's columns. Without held-out models, they follow `result.importances`."""
    gains = np.bincount(schema.sources, result.importances)
    used = np.bincount(schema.sources, result.model.used_features()) > 0
    importances = gains
    if result.held_out_models and used.sum() > 1:
        groups = _column_groups(gains, used)
        with serial_blas():
            by_target = [_shares(one, groups, gains, schema, threads) for one in result.held_out_models]
        importances = np.sum(by_target, axis=0)
    # Where nothing tells columns apart, as in a constant model, they share equally.
    shares = next(one for one in (importances * used, used, np.ones(schema.width)) if one.any())
    return shares / shares.sum()


def _column_groups(gains: Array, used: Array) -> list[Array]:
    """The columns that are shuffled together."""
    ranked = np.argsort(-gains, kind="stable")
    ranked = ranked[used[ranked]]
    bands = np.array_split(ranked[_SINGLE_COLUMNS:], _BANDS)
    return [*ranked[:_SINGLE_COLUMNS, None], *(band for band in bands if len(band))]


def _shares(models: HeldOutModels, groups: list[Array], gains: Array, schema: Schema, threads: int) -> Array:
    """Each column's share of the rises in one held-out loss; all zero if shuffling raises nothing."""
    masks = np.array([np.isin(schema.sources, group) for group in groups])
    rises = np.maximum(_loss_rises(models, masks, threads), 0)
    shares = np.zeros(schema.width)
    for group, rise in zip(groups, rises, strict=True):
        parts = gains[group] if gains[group].any() else np.ones(len(group))
        shares[group] = rise * (parts / parts.sum())
    return shares / (shares.sum() or 1)


@dataclass(frozen=True)
class _Sample:
    """Some rows of all workers. `positions` are those of this worker's."""

    dataset: Dataset
    table: RowNumbers
    positions: Array

    @overload
    def gather(self, values: Array | Blocks) -> Array: ...
    @overload
    def gather(self, values: MatrixOrBlocks) -> Matrix: ...
    def gather(self, values: MatrixOrBlocks) -> Matrix:
        """The sample's rows of an array that has all of this worker's."""
        return self.table.gather(values, self.positions)

    def scatter(self, positions: Array, values: Array) -> Array:
        """For each row of the sample, its row of `values` if it is among the `positions`, or else zeros."""
        own = np.zeros((len(self.positions), *values.shape[1:]))
        own[np.searchsorted(self.positions, positions)] = values
        numbers = RowNumbers(self.table.numbers[self.positions], self.table.peers)
        return numbers.gather(own, np.arange(len(own)))


def _loss_rises(models: HeldOutModels, masks: Array, threads: int) -> Array:
    """For each mask, the rise in the held-out loss when those features come from other rows."""
    folds = models.folds
    dataset = folds.dataset
    size = int(np.clip(dataset.total // len(masks), _LEAST_ROWS, _MOST_ROWS))
    chances = _chances(folds, size)
    units = dataset.keys if dataset.loss_groups is None else dataset.loss_groups
    draws = uniforms(_SEED, units[folds.rows])
    least = dataset.peers.reduce(np.array([draws.min(initial=1)]), np.minimum)[0]
    picked = draws <= np.maximum(chances, least)  # at least one group
    # Donors come from the whole table, since one fold of later rows hardly varies in time.
    donors = dataset.rows.sample(size, _SEED + 1)
    sample = _Sample(dataset, RowNumbers(dataset.keys, dataset.peers), np.union1d(folds.rows[picked], donors))
    X = sample.gather(dataset.X)
    info = dataset.row_info(sample.table, sample.positions)
    donors = np.flatnonzero(sample.scatter(donors, np.ones(len(donors))))
    donors = donors[np.argsort(uniforms(_SEED, np.arange(len(donors))))]

    rises = np.zeros(len(masks))
    stop = 0
    for fold, parts in zip(folds, models.by_fold, strict=True):
        start = stop
        stop += len(fold.held)
        own = start + np.flatnonzero(picked[start:stop])
        stands_for = sample.scatter(folds.rows[own], 1 / chances[own])
        scores = sample.scatter(folds.rows[own], models.scores[:, own].T).T
        rows = np.flatnonzero(stands_for)
        if not len(rows):
            continue
        donors = np.roll(donors, len(rows))
        changes = np.zeros((len(masks), len(scores), len(rows)))
        for part in parts:
            changes += _score_changes(part, sample, X, rows, np.resize(donors, len(rows)), masks, threads)
        rises += _rises_of(folds, info.take(rows), stands_for[rows], scores.take(rows, axis=1), changes)
    return rises


def _chances(folds: Folds, size: int) -> Array:
    """Each held-out row's chance of being among about `size`. A rare class gets as many as a common one."""
    dataset = folds.dataset
    if not dataset.stratified or dataset.loss_groups is not None:
        return np.full(len(folds.rows), min(1, size / folds.total))
    labels = dataset.y[0, folds.rows].astype(np.intp)
    counts = dataset.peers.reduce(np.bincount(labels, minlength=max(2, dataset.outputs)))
    return np.minimum(1, size / (len(counts) * counts[labels]))


def _rises_of(folds: Folds, rows: RowInfo, stands_for: Array, scores: Array, changes: Array) -> Array:
    """What each of the `changes` to the scores of one fold's rows adds to their loss."""
    loss = folds.dataset.loss.bind(rows)
    before = loss.values(rows.y, scores)
    weight = rows.weight * stands_for
    return np.array([(loss.values(rows.y, scores + change) - before) @ weight for change in changes])


def _score_changes(
    model: FoldModel, sample: _Sample, X: Matrix, rows: Array, donors: Array, masks: Array, threads: int
) -> Array:
    """How the scores of `rows` move when each mask's features are the donors'. (masks, outputs, rows)."""
    if model.text_scores is not None:
        X = require_dense(X).copy()
        X[:, model.text_features] = sample.gather(model.text_scores.T)
    statistics = sample.gather(model.statistics.T) if model.derived.statistics else None
    width = model.derived.width + len(model.derived.parents)
    base = np.zeros(sample.dataset.outputs)
    weighted = [(Model(width, base, (one,)), weight) for one, weight in model.weights.items()]
    nothing = np.zeros((1, masks.shape[1]), bool)
    scores = []
    for some in _batches(np.vstack([nothing, masks]), len(rows), X):
        features = _mixed(X[rows], X[donors], some)
        if model.derived.parents:
            features = model.derived.extend(
                require_dense(features), _mixed_statistics(model, statistics, rows, donors, some)
            )
        scores.append(sum(weight * one.raw(features, threads) for one, weight in weighted))
    by_mask = np.array(np.split(np.hstack(scores), len(masks) + 1, axis=1))
    return by_mask[1:] - by_mask[0]


def _batches(masks: Array, rows: int, X: Matrix) -> Iterator[Array]:
    width = X.nnz // X.shape[0] + 1 if is_sparse(X) else X.shape[1]
    step = max(1, _MOST_CELLS // (rows * width))
    return (masks[start : start + step] for start in range(0, len(masks), step))


def _mixed(own: Matrix, other: Matrix, masks: Array) -> Matrix:
    """For each mask in turn, the rows of `own` with the masked columns of `other`."""
    if is_sparse(own) and is_sparse(other):
        from scipy import sparse

        return sparse.vstack([_only(own, ~mask) + _only(other, mask) for mask in masks], format="csr")
    return np.where(masks[:, None], require_dense(other), require_dense(own)).reshape(-1, own.shape[1])


def _only(X: SparseMatrix, mask: Array) -> SparseMatrix:
    """A CSR matrix with zeros outside the masked columns."""
    X = X.copy()
    X.data[~mask[X.indices]] = 0
    return X


def _mixed_statistics(
    model: FoldModel, statistics: Array | None, rows: Array, donors: Array, masks: Array
) -> Array | None:
    """The target statistics of the mixed rows, one a row. Each moves with any category that it describes."""
    if statistics is None:
        return None
    parents: Sequence[tuple[int, ...]] = model.derived.parents[len(model.derived.arithmetic) :]
    moved = np.column_stack([masks[:, list(features)].any(axis=1) for features in parents])
    return require_dense(_mixed(statistics[rows], statistics[donors], moved)).T
