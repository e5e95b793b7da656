"""Finding rows that were copied by oversampling, so that they can stay in one fold."""

import numpy as np

from stagewise.boosting.problem import Problem
from stagewise.learners.matrices import Matrix, blocks_of, is_sparse
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.hashing import mix, uniforms
from stagewise.runtime.jit import kernel

_SAMPLE_ROWS = 100_000
_LEAST_ROWS = 20  # distinct rows that it takes to tell copying from chance
_COPIED_SHARE = 0.5
_PROFILED_ROWS = 2000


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


def row_hashes(problem: Problem) -> Array:
    """A hash of each row's features and targets."""
    return hash_rows(problem.X, problem.y.T)


def hash_rows(X: Matrix, y: Array) -> Array:
    """As `row_hashes`, for targets of shape (rows, targets)."""
    hashes = np.zeros(X.shape[0], np.int64)
    block: Matrix
    for matrix in X, y:
        for start, block in [(0, matrix)] if is_sparse(matrix) else blocks_of(matrix, small=True):
            if is_sparse(block):
                cells, columns, starts = block.data, block.indices, block.indptr
            else:
                cells, columns, starts = block, (), np.arange(len(block) + 1) * block.shape[1]
            arrays = (
                for_kernel(cells, np.float64).reshape(-1),
                np.array(columns, np.int64),
                starts.astype(np.int64),
            )
            _hash_cells(*arrays, hashes[start : start + block.shape[0]])
    return hashes


def _fine_grained(X: Array, rows: int) -> bool:
    """Whether rows like these distinct ones would hardly ever recur by chance in a table of `rows`."""
    surprise = 0.0
    for column in X.T:
        values, counts = np.unique(column, return_counts=True)
        if len(values) > 0.9 * len(X) and (values != np.round(values)).any():
            return True
        surprise -= np.log(np.square(counts / len(X)).sum())
    return surprise > np.log(50 * rows)


def copy_groups(problem: Problem) -> tuple[Array, float] | None:
    """A key for each row that its copies share, and the share of rows that have a copy; or None.

    Copies count as oversampling where most rows of the table, or of one class, have one, although the
    features are fine-grained. Natural copies recur in new data, so they are left alone.
    """
    hashes, rows = row_hashes(problem)[: problem.size], problem.rows
    chosen = np.flatnonzero(uniforms(0, hashes) * rows.total < _SAMPLE_ROWS)  # takes all copies or none
    sample = rows.gather(hashes, chosen)
    _, first, counts = np.unique(sample, return_index=True, return_counts=True)
    labels = (
        problem.y[0, : problem.size].astype(np.intp)
        if problem.stratified
        else np.zeros(problem.size, np.int8)
    )
    label = rows.gather(labels, chosen)[first]
    classes = max(2, len(problem.base))
    distinct, size, copied = (np.bincount(label, w, classes) for w in (None, counts, counts * (counts > 1)))
    flagged = (copied > _COPIED_SHARE * size) & (size >= _LEAST_ROWS)
    if copied.sum() > _COPIED_SHARE * size.sum():
        flagged[:] = True
    if not flagged.any() or distinct.sum() < _LEAST_ROWS:
        return None
    if not is_sparse(problem.X):
        profiled = chosen[np.isin(hashes[chosen], sample[first[:: 1 + len(first) // _PROFILED_ROWS]])]
        once = np.unique(rows.gather(hashes, profiled), return_index=True)[1]
        if not _fine_grained(rows.gather(problem.X, profiled)[once], rows.total):
            return None
    return np.where(flagged[labels], hashes, rows.numbers), float(copied[flagged].sum() / size.sum())
