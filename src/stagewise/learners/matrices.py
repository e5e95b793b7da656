"""Feature matrices: a dense array, a CSR matrix, or dense blocks that are read one after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import overload

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import SparseMatrix, is_sparse

_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Blocks:
    """A matrix that is never whole in memory. Each call of `read` starts again from the first row."""

    shape: tuple[int, int]
    read: Callable[[], Iterator[Array]]
    pick: Callable[[Array], Iterator[Array]] | None = None
    """Reads only the rows at some rising positions, where that is cheaper."""


Matrix = Array | SparseMatrix
"""A matrix in memory."""
MatrixOrBlocks = Matrix | Blocks
"""What a fit reads, which may be larger than memory."""


def densified(X: Matrix) -> Array:
    """Return a sparse matrix as a new array, and an array unchanged."""
    return X.toarray() if is_sparse(X) else X


@overload
def require_dense(X: Matrix) -> Array: ...
@overload
def require_dense(X: MatrixOrBlocks) -> Array | Blocks: ...
def require_dense(X: MatrixOrBlocks) -> Array | Blocks:
    """Return X unchanged, for a step that sparse tables never reach."""
    if is_sparse(X):
        raise TypeError("This step takes no sparse matrix.")
    return X


def require_in_memory(X: MatrixOrBlocks) -> Matrix:
    """Return X unchanged, for a step that streamed tables never reach."""
    if isinstance(X, Blocks):
        raise TypeError("This step needs the whole matrix in memory.")
    return X


@overload
def blocks_of(X: Array | Blocks, small: bool = False) -> Iterator[tuple[int, Array]]: ...
@overload
def blocks_of(X: MatrixOrBlocks, small: bool = False) -> Iterator[tuple[int, Matrix]]: ...
def blocks_of(X: MatrixOrBlocks, small: bool = False) -> Iterator[tuple[int, Matrix]]:
    """Yield each block with the number of its first row. `small` cuts them to a size cheap to copy."""
    start = 0
    for block in X.read() if isinstance(X, Blocks) else [X]:
        step = max(1, _BLOCK_CELLS // X.shape[1] if small else block.shape[0])
        for first in range(0, block.shape[0], step):
            yield start + first, block if step >= block.shape[0] else block[first : first + step]
        start += block.shape[0]
    if start != X.shape[0]:
        raise ValueError("The table changed while it was being read.")


def even_blocks(X: Array | Blocks, rows: int) -> Iterator[Array]:
    """A dense matrix in blocks of this many rows, and then the rest, however it was cut before."""
    held: list[Array] = []
    for start, block in blocks_of(X):
        for part in np.split(block, range(rows - start % rows, len(block) + 1, rows)):
            held.append(part)
            if sum(map(len, held)) == rows:
                yield np.concatenate(held)
                held = []
    if sum(map(len, held)):
        yield np.concatenate(held)


def stacked(top: MatrixOrBlocks, bottom: MatrixOrBlocks) -> MatrixOrBlocks:
    """The rows of one matrix above those of another. Dense rows are not copied."""
    if is_sparse(top):
        from scipy import sparse

        return sparse.vstack([top, sparse.csr_array(bottom)], format="csr")
    if is_sparse(bottom):
        bottom = bottom.toarray()
    shape = (top.shape[0] + bottom.shape[0], top.shape[1])
    return Blocks(shape, lambda: (block for part in (top, bottom) for _, block in blocks_of(part)))


@overload
def take_rows(X: Array | Blocks, rows: Array) -> Array: ...
@overload
def take_rows(X: MatrixOrBlocks, rows: Array) -> Matrix: ...
def take_rows(X: MatrixOrBlocks, rows: Array) -> Matrix:
    """The rows at rising positions, in memory."""
    if not isinstance(X, Blocks):
        return X if len(rows) == X.shape[0] else X[rows]
    parts = [np.empty((0, X.shape[1]), np.float32)]
    if X.pick is not None:
        return np.concatenate([*parts, *X.pick(rows)])
    for start, block in blocks_of(X):
        first, last = np.searchsorted(rows, [start, start + len(block)])
        parts.append(block[rows[first:last] - start])
    return np.concatenate(parts)


def stored_columns(X: SparseMatrix) -> Array:
    """The columns in which a CSR matrix stores a value."""
    stored = np.zeros(X.shape[1], bool)
    stored[X.indices] = True
    return np.flatnonzero(stored)


def take_columns(X: MatrixOrBlocks, columns: Array, dtype: type) -> Array:
    """Some columns of a dense matrix, one a row."""
    out: Array = np.empty((len(columns), X.shape[0]), dtype)
    for start, block in blocks_of(require_dense(X), small=True) if len(columns) else ():
        out[:, start : start + len(block)] = block[:, columns].T
    return out
