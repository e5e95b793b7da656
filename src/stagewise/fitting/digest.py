"""One digest of a whole table, by which a model recognises its training table in any order of rows.

It cannot tell whether one row, or a part of a table, was among them. The hash is part of the file format.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from stagewise.learners.matrices import MatrixOrBlocks, blocks_of
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.hashing import mix
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.peers import ALONE, Peers
from stagewise.runtime.sparse import is_sparse
from stagewise.storage.registry import record

_NAN_BITS = 0x7FC00000


@record("digest", "rows value")
@dataclass(frozen=True)
class TableDigest:
    """The number of rows and a SHA-256 of their summed hashes, which a model of format 1 lacks."""

    rows: int
    value: str | None

    def __post_init__(self) -> None:
        if type(self.rows) is not int or self.rows < 0 or not isinstance(self.value, str | None):
            raise ValueError("the digest of the training table is not valid")


def table_digest(hashes: Array, peers: Peers = ALONE) -> TableDigest:
    """Digest the `row_hashes` of all workers. The sum wraps around, so its order does not matter."""
    totals = peers.reduce(np.array([len(hashes), hashes.sum()], np.int64))
    # Two bare sums could be subtracted, to give the hash of the one row in which their tables differ.
    value = hashlib.sha256(totals.astype("<i8").tobytes()).hexdigest()
    return TableDigest(int(totals[0]), value)


def row_hashes(X: MatrixOrBlocks, y: Array) -> Array:
    """Hash each encoded row with its targets, of shape (targets, rows).

    Values are rounded to float32, so that the hashes survive a trip through text.
    """
    if y.shape[1] != X.shape[0]:  # the kernels do not check bounds
        raise ValueError(f"X has {X.shape[0]:,} rows, but there are {y.shape[1]:,} targets.")
    hashes = np.zeros(X.shape[0], np.int64)
    matrix: MatrixOrBlocks
    with np.errstate(over="ignore"):
        for matrix in X, y.T:
            multipliers = _multipliers(matrix.shape[1])
            if is_sparse(matrix):
                _hash_sparse(
                    for_kernel(matrix.data, np.float32), matrix.indices, matrix.indptr, multipliers, hashes
                )
            else:
                for start, block in blocks_of(matrix, small=True):
                    _hash_dense(
                        for_kernel(block, np.float32), multipliers, hashes[start : start + len(block)]
                    )
    return hashes


def _multipliers(columns: int) -> Array:
    """A fixed odd number for each column, so that a change in any one cell changes its row's sum."""
    stream = hashlib.shake_128(b"stagewise").digest(8 * columns)
    return np.frombuffer(stream, "<i8").astype(np.int64) | 1


@inline
def _bits(value: float) -> int:
    """The same for every NaN, and 0 for both zeros, so that a sparse matrix hashes as its dense form."""
    if value != value:
        return _NAN_BITS
    return np.int64(np.float32(value).view(np.int32)) if value != 0 else 0  # type: ignore[return-value]


@kernel
def _hash_dense(cells: Array, multipliers: Array, hashes: Array) -> None:
    for row in range(len(cells)):
        total = 0
        for column in range(cells.shape[1]):
            total += _bits(cells[row, column]) * multipliers[column]
        hashes[row] = mix(total, hashes[row])


@kernel
def _hash_sparse(cells: Array, columns: Array, starts: Array, multipliers: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        total = 0
        for at in range(starts[row], starts[row + 1]):
            total += _bits(cells[at]) * multipliers[columns[at]]
        hashes[row] = mix(total, hashes[row])
