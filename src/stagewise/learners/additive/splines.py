"""P-splines fitted to a histogram: cubic B-splines on [0, 1], with a penalty on second differences.

A symmetric band matrix is stored by rows: `band[i, k]` is the entry in row i and column i - k.
"""

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inner

INTERVALS = 21
FUNCTIONS = INTERVALS + 3
BAND = 4


@inner
def fill_basis(coordinates: Array, firsts: Array, basis: Array) -> None:
    """Write the four B-splines that are not zero at each coordinate, and the number of the first."""
    for slot in range(len(coordinates)):
        scaled = coordinates[slot] * INTERVALS
        first = min(int(scaled), INTERVALS - 1)
        t = scaled - first
        s = 1.0 - t
        firsts[slot] = first
        basis[slot, 0] = s * s * s * (1 / 6)
        basis[slot, 1] = (t * t * (3.0 * t - 6.0) + 4.0) * (1 / 6)
        basis[slot, 2] = (s * s * (3.0 * s - 6.0) + 4.0) * (1 / 6)
        basis[slot, 3] = t * t * t * (1 / 6)


@inner
def fill_gram(firsts: Array, basis: Array, hessian: Array, gram: Array) -> None:
    """Write the band of B'HB."""
    for i in range(FUNCTIONS):
        for k in range(BAND):
            gram[i, k] = 0.0
    for slot in range(len(hessian)):
        first = firsts[slot]
        for i in range(BAND):
            weighted = hessian[slot] * basis[slot, i]
            for j in range(i + 1):
                gram[first + i, i - j] += weighted * basis[slot, j]


@inner
def factorize(gram: Array, penalty: float, factor: Array) -> None:
    """Write the LDL' factors of the penalised Gram matrix, with 1 / D in the place of the diagonal."""
    for i in range(FUNCTIONS):
        for k in range(BAND):
            factor[i, k] = gram[i, k]
        factor[i, 0] += 1e-13 * penalty  # keeps the matrix definite when all rows share a slot
    for i in range(FUNCTIONS - 2):  # the square of the difference (1, -2, 1)
        factor[i, 0] += penalty
        factor[i + 1, 0] += 4.0 * penalty
        factor[i + 2, 0] += penalty
        factor[i + 1, 1] -= 2.0 * penalty
        factor[i + 2, 1] -= 2.0 * penalty
        factor[i + 2, 2] += penalty
    for j in range(FUNCTIONS):
        inverse = 1.0 / factor[j, 0]
        factor[j, 0] = inverse
        for k in range(min(BAND - 1, FUNCTIONS - 1 - j), 0, -1):
            multiplier = factor[j + k, k] * inverse
            for m in range(1, k + 1):
                factor[j + k, k - m] -= multiplier * factor[j + m, m]
            factor[j + k, k] = multiplier


@inner
def project(firsts: Array, basis: Array, gradient: Array, moments: Array) -> None:
    """Write B'g."""
    for i in range(FUNCTIONS):
        moments[i] = 0.0
    for slot in range(len(gradient)):
        for i in range(BAND):
            moments[firsts[slot] + i] += gradient[slot] * basis[slot, i]


@inner
def solve(factor: Array, moments: Array, coefficients: Array) -> float:
    """Write the penalised least-squares coefficients, and return their product with the `moments`."""
    product = 0.0
    for i in range(FUNCTIONS):
        value = moments[i]
        for k in range(min(BAND - 1, i), 0, -1):
            value -= factor[i, k] * coefficients[i - k]
        coefficients[i] = value
        product += value * value * factor[i, 0]
    for i in range(FUNCTIONS - 1, -1, -1):
        value = coefficients[i] * factor[i, 0]
        for k in range(min(BAND - 1, FUNCTIONS - 1 - i), 0, -1):
            value -= factor[i + k, k] * coefficients[i + k]
        coefficients[i] = value
    return product


@inner
def evaluate(firsts: Array, basis: Array, coefficients: Array, values: Array) -> None:
    """Write the spline's value in each slot."""
    for slot in range(len(values)):
        value = 0.0
        for i in range(BAND):
            value += basis[slot, i] * coefficients[firsts[slot] + i]
        values[slot] = value


@inner
def degrees_of_freedom(gram: Array, factor: Array, column: Array, solved: Array) -> float:
    """Return the trace of the smoother. `column` and `solved` are scratch space."""
    trace = 0.0
    for j in range(FUNCTIONS):
        for i in range(FUNCTIONS):
            column[i] = gram[max(i, j), abs(i - j)] if abs(i - j) < BAND else 0.0
        solve(factor, column, solved)
        trace += solved[j]
    return trace
