"""Finding the copies of a row, so that they count once and stay in one fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.learners.matrices import Blocks, Matrix, MatrixOrBlocks, blocks_of, require_dense
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.hashing import mix, uniforms
from stagewise.runtime.jit import kernel
from stagewise.runtime.sparse import is_sparse

_SAMPLE_ROWS = 100_000  # bounds what the workers gather
_LEAST_ROWS = 20  # distinct rows that it takes to tell copying from chance
_MOST_NATURAL_SHARE = 0.5  # of rows with a copy; a bootstrap sample has 0.63
_MOST_CONTINUOUS_SHARE = 0.25  # the same for continuous measurements, where only a repeated entry makes one
_HARMLESS_SHARE = 0.05  # so few copies cost an interval about a point of coverage at most
_PROFILED_ROWS = 2000  # enough to tell fine-grained columns from coarse ones
_COMMON_ROWS = 5  # where rows recur by chance, this many equal ones are a common case and not one record


@kernel
def _hash_cells(cells: Array, columns: Array, starts: Array, hashes: Array) -> None:
    """Add a hash of each row's cells, given row by row. Zeros add nothing, stored or not."""
    for i in range(len(hashes)):
        total = 0
        for at in range(starts[i], starts[i + 1]):
            bits = np.float64(cells[at] if cells[at] == cells[at] else np.nan).view(np.int64)
            column = columns[at] if len(columns) else at - starts[i]
            total += mix(bits, column) if cells[at] != 0 else 0
        hashes[i] = mix(total, hashes[i])


def hash_rows(X: MatrixOrBlocks, y: Array) -> Array:
    """A hash of each row's features and its targets, which have shape (rows, targets)."""
    hashes = np.zeros(X.shape[0], np.int64)
    block: Matrix
    for matrix in X, y:
        for start, block in [(0, matrix)] if is_sparse(matrix) else blocks_of(matrix, small=True):
            if is_sparse(block):
                cells = block.data
                columns = block.indices
                starts = block.indptr
            else:
                cells = block
                columns = np.empty(0, np.int64)
                starts = np.arange(len(block) + 1) * block.shape[1]
            arrays = (
                for_kernel(cells, np.float64).reshape(-1),
                np.array(columns, np.int64),
                starts.astype(np.int64),
            )
            _hash_cells(*arrays, hashes[start : start + block.shape[0]])
    return hashes


def without_features(X: MatrixOrBlocks, features: Sequence[int]) -> MatrixOrBlocks:
    """A dense matrix with zeros in place of some features, made a block at a time."""
    if not len(features):
        return X
    blank = np.isin(np.arange(X.shape[1]), features)
    return Blocks(
        X.shape, lambda: (np.where(blank, 0, block) for _, block in blocks_of(require_dense(X), small=True))
    )


def record_keys(dataset: Dataset) -> Array:
    """A key for each training row that its copies share, also those that differ only in an id."""
    return hash_rows(without_features(dataset.X, dataset.identifiers), dataset.y.T)[: dataset.size]


@dataclass(frozen=True, eq=False)
class Duplicates:
    """The `record_keys` of a dataset, and whether its rows are so `coarse` that they recur by chance."""

    dataset: Dataset
    keys: Array
    coarse: bool

    @classmethod
    def of(cls, dataset: Dataset) -> "Duplicates":
        keys = record_keys(dataset)
        return cls(dataset, keys, not fine_grained(_distinct_rows(dataset, keys), dataset.total))

    def shared_levels(self, codes: Array, size: int) -> Array:
        """Which of `size` levels more than one record has, given the level of each training row."""
        peers = self.dataset.peers
        lowest = np.full(size, np.iinfo(np.int64).max)
        highest = np.full(size, np.iinfo(np.int64).min)
        np.minimum.at(lowest, codes, self.keys)
        np.maximum.at(highest, codes, self.keys)
        shared = peers.reduce(lowest, np.minimum) < peers.reduce(highest, np.maximum)
        if self.coarse:
            shared |= peers.reduce(np.bincount(codes, minlength=size)) >= _COMMON_ROWS
        return shared


def _distinct_rows(dataset: Dataset, keys: Array) -> Array:
    """A sample of the dense training rows without their ids, in which no row is a copy of another."""
    rows = dataset.rows
    chosen = rows.sample(_PROFILED_ROWS)
    once = np.unique(rows.gather(keys, chosen), return_index=True)[1]
    return np.delete(rows.gather(require_dense(dataset.X), chosen)[once], list(dataset.identifiers), axis=1)


def _continuous(column: Array) -> bool:
    values = np.unique(column[~np.isnan(column)])
    return len(values) > max(0.9 * len(column), _LEAST_ROWS) and bool((values != np.round(values)).any())


def fine_grained(X: Array, rows: int) -> bool:
    """Whether rows like these distinct ones would hardly ever recur by chance in a table of `rows`."""
    surprise = 0.0
    for column in X.T:
        counts = np.unique(column, return_counts=True)[1]
        surprise -= np.log(np.square(counts / len(X)).sum())
        if surprise > np.log(50 * rows) or _continuous(column):
            return True
    return False


def _too_regular(counts: Array) -> bool:
    """Whether rows that occur `counts` times each cannot be independent draws from any population.

    If n[k] rows occur k times, independent draws make k! n[k] log-convex, by the Cauchy-Schwarz
    inequality: many pairs come with some triples. Copying part of a table gives pairs alone.
    """
    n = np.append(np.bincount(counts), 0).astype(np.float64)
    k = np.flatnonzero(n >= _LEAST_ROWS)
    k = k[k > 1]
    least = k * n[k] ** 2 / ((k + 1) * np.maximum(n[k - 1], 1))
    # A third of the bound, and 2.5 standard errors below it, leave room for chance.
    return bool((n[k + 1] < np.minimum(least / 3, least - 2.5 * np.sqrt(least))).any())


def copy_groups(dataset: Dataset) -> tuple[Array, float] | None:
    """A key for each row that its copies share, and the share of rows that have a copy; or None.

    Natural copies recur in new data, so they are left alone. Copies of fine-grained rows are not natural
    if most rows of the table or of one class have one, if they are too regular for independent draws, or
    if many agree in a continuous measurement.
    """
    rows = dataset.rows
    keys = record_keys(dataset)
    chosen = np.flatnonzero(uniforms(0, keys) * rows.total < _SAMPLE_ROWS)  # takes all copies or none
    _, first, counts = np.unique(rows.gather(keys, chosen), return_index=True, return_counts=True)
    labels = np.zeros(dataset.size, np.int8)
    if dataset.stratified:
        labels = dataset.y[0, : dataset.size].astype(np.intp)
    label = rows.gather(labels, chosen)[first]
    classes = max(2, dataset.outputs)
    size = np.bincount(label, counts, classes)
    copied = np.bincount(label, counts * (counts > 1), classes)
    some_copied = (copied > _HARMLESS_SHARE * size) & (size >= _LEAST_ROWS)
    mostly_copied = copied.sum() > _MOST_NATURAL_SHARE * size.sum()
    if len(counts) < _LEAST_ROWS or not (mostly_copied or some_copied.any()):
        return None
    flagged = some_copied & (copied > _MOST_NATURAL_SHARE * size)
    if mostly_copied or _too_regular(counts):
        flagged[:] = True
    if not is_sparse(dataset.X):
        distinct = _distinct_rows(dataset, keys)
        if not fine_grained(distinct, rows.total):
            return None
        if any(map(_continuous, distinct.T)):
            flagged |= some_copied & (copied > _MOST_CONTINUOUS_SHARE * size)
    if not flagged.any():
        return None
    return np.where(flagged[labels], keys, rows.numbers), float(copied[flagged].sum() / size.sum())
