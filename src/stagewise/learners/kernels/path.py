"""Any number of rounds of a linear smoother at once, by repeated squaring.

With P = I - rate * M, k rounds leave P^k of the residuals. Their coefficients are rate times the sum of
P^j t over j < k, and their degrees of freedom are the trace of I - P^k. M need not be symmetric.
"""

from functools import reduce
from operator import matmul

import numpy as np
from scipy import sparse

from stagewise.learners.kernels.smoothers import DenseOrSparse
from stagewise.runtime.arrays import Array

_NEGLIGIBLE = 1e-13  # P^k of a banded M stays banded to this precision: its filter is smooth


def identity_like(matrix: DenseOrSparse) -> DenseOrSparse:
    """Return an identity of the matrix's size, sparse if that is."""
    size = matrix.shape[0]
    return sparse.eye_array(size, format="csr") if sparse.issparse(matrix) else np.eye(size)


def _bits(rounds: int) -> list[int]:
    """The exponents of the powers of two that add up to `rounds`, largest first."""
    return [bit for bit in reversed(range(rounds.bit_length())) if rounds >> bit & 1]


class Path:
    """The powers of P, made as they are needed."""

    def __init__(self, matrix: DenseOrSparse, rate: float) -> None:
        self.rate = rate
        left = identity_like(matrix) - rate * matrix
        # The offset keeps products of zeros and tiny entries from being subnormal, which is slow.
        self._powers = [left if sparse.issparse(left) else left + 1e-100]

    def _power(self, bit: int) -> DenseOrSparse:
        while len(self._powers) <= bit:
            square = self._powers[-1] @ self._powers[-1]
            if not isinstance(square, np.ndarray):
                square.data[np.abs(square.data) < _NEGLIGIBLE] = 0.0
                square.eliminate_zeros()
            self._powers.append(square)
        return self._powers[bit]

    def coefficients(self, target: DenseOrSparse, rounds: Array) -> list[DenseOrSparse]:
        """For each count of rounds, the coefficients for a target vector, or for each column of a matrix."""
        doubled = [self.rate * target]
        for bit in range(int(max(rounds)).bit_length() - 1):
            doubled.append(doubled[-1] + self._power(bit) @ doubled[-1])
        found = []
        for count in rounds:
            top, *rest = _bits(int(count))
            total = doubled[top]
            for bit in rest:
                total = doubled[bit] + self._power(bit) @ total
            found.append(total)
        return found

    def freedom(self, rounds: int) -> float:
        bits = _bits(int(rounds))
        if bits == [0]:
            trace = self._powers[0].trace()
        else:
            *factors, last = map(self._power, bits if len(bits) > 1 else [bits[0] - 1] * 2)
            first = reduce(matmul, factors)
            trace = (first * last.T).sum() if sparse.issparse(last) else np.einsum("ij,ji", first, last)
        return float(self._powers[0].shape[0] - trace)
