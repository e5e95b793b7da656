"""The Gaussian smoother on a line, through bumps at equispaced anchors.

In bandwidths, exp(-(x - t)²/2) is proportional to the sum over anchors u of exp(-(x - u)²) exp(-(t - u)²).
Its derivatives in x give (t - x)^q times the kernel, so local polynomials need no more anchors' worth of
coefficients than the local constant does.
"""

from functools import cache, cached_property

import numpy as np
from numpy.polynomial import hermite, hermite_e
from scipy import sparse

from stagewise.learners.kernels.binning import stretches
from stagewise.learners.kernels.nodes import KernelNodes
from stagewise.learners.kernels.smoothers import DenseOrSparse, LinearSmoother, intercept
from stagewise.runtime.arrays import Array
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import kernel

REACH = 6.0
"""Bandwidths from a point to its furthest anchor. A gap wider than twice this is shortened to that."""
MOST_DENSE = 1000  # anchors; with more, banded products are cheaper than dense ones
MOST_ANCHORS = 200_000  # it bounds the memory of the banded powers


@kernel
def _bumps(offsets: Array, spacing: float, out: Array) -> None:
    for i in range(len(offsets)):
        row = out[i]
        for anchor in range(len(row)):
            row[anchor] = exp(-((anchor * spacing - offsets[i]) ** 2))


@kernel
def _band_product(first: Array, left: Array, weight: Array, right: Array, out: Array) -> None:
    """Add left.T @ diag(weight) @ right to `out`, whose row j holds the band of column j."""
    width = left.shape[1]
    for i in range(len(first)):
        row = left[i]
        for column in range(width):
            scale, target = weight[i] * right[i, column], out[first[i] + column, width - 1 - column :]
            for at in range(width):
                target[at] += scale * row[at]


@kernel
def _ratios(first: Array, ratio: Array, top: Array, bottom: Array, envelope: Array, out: Array) -> None:
    """A point's bumps are the envelope times powers of its `ratio`, so both sums are polynomials in it."""
    for i in range(len(first)):
        above, below, upper, lower = 0.0, 0.0, top[first[i] :], bottom[first[i] :]
        for at in range(len(envelope) - 1, -1, -1):
            above = above * ratio[i] + upper[at] * envelope[at]
            below = below * ratio[i] + lower[at] * envelope[at]
        out[i] = above / below


@cache
def _monomials(top: int) -> Array:
    """Column q: the polynomial in u - x that, times a bump, stands for (t - x)^q times the kernel."""
    columns = [hermite.herm2poly(hermite_e.poly2herme(np.eye(q + 1)[q])) for q in range(top + 1)]
    return np.stack([np.pad(column, (0, top + 1 - len(column))) for column in columns], axis=1)


class AnchorSmoother(LinearSmoother):
    """Within 1e-8 of the exact smoother, at queries up to five bandwidths from a node."""

    def __init__(self, nodes: KernelNodes, bandwidth: float, degree: int) -> None:
        super().__init__(nodes, bandwidth)
        self.degree = degree
        self.spacing = 0.375 if degree else 0.5
        self.width = round(2 * REACH / self.spacing)
        self.starts, ends = stretches(nodes.x[:, 0], 2 * REACH * bandwidth)
        self.places = np.r_[0.0, np.cumsum((ends - self.starts) / bandwidth + 2 * REACH)]
        self.rank = int(self.places[-1] / self.spacing) + 2

    def _locate(self, X: Array) -> tuple[Array, Array]:
        """Each point's first anchor, and how many bandwidths above that anchor the point lies."""
        x = X[:, 0]
        part = np.maximum(np.searchsorted(self.starts, x, "right") - 1, 0) if len(self.starts) > 1 else 0
        place = (x - self.starts[part]) / self.bandwidth + self.places[part]
        place = np.clip(place, 0.0, (self.rank - self.width) * self.spacing)
        first = (place / self.spacing).astype(np.int64)
        return first, place - first * self.spacing + (REACH - self.spacing)

    def _matrix(self, first: Array, values: Array) -> sparse.csr_array:
        columns = (first[:, None] + np.arange(self.width)).reshape(-1)
        pointers = np.arange(len(first) + 1) * self.width
        return sparse.csr_array((values.reshape(-1), columns, pointers), shape=(len(first), self.rank))

    def _bumps_at(self, X: Array) -> tuple[Array, Array, Array]:
        first, offsets = self._locate(X)
        values = np.empty((len(X), self.width))
        _bumps(offsets, self.spacing, values)
        return first, offsets, values

    @cached_property
    def _node_bumps(self) -> tuple[Array, Array, Array]:
        return self._bumps_at(self.nodes.x)

    @cached_property
    def basis(self) -> sparse.csr_array:
        first, _, values = self._node_bumps
        return self._matrix(first, values)

    @cached_property
    def _mass(self) -> Array:
        return self.nodes.weight @ self.basis + 1e-300

    def _normalise(self, first: Array, offsets: Array, values: Array) -> Array:
        local = np.lib.stride_tricks.sliding_window_view(self._mass, self.width)[first] * values
        total = local.sum(axis=1, keepdims=True) + 1e-300
        if self.degree == 0:
            return values / total
        distance = np.arange(self.width) * self.spacing - offsets[:, None]
        local = local / total
        sums = np.empty((len(first), 2 * self.degree + 1))
        for power in range(sums.shape[1]):
            sums[:, power] = local.sum(axis=1)
            local *= distance
        sums[:, 0] = 1.0
        terms = np.arange(self.degree + 1)
        gram = (sums @ _monomials(2 * self.degree))[:, terms[:, None] + terms]
        polynomial = intercept(gram) @ _monomials(self.degree).T
        return values / total * np.polynomial.polynomial.polyval(distance, polynomial.T[..., None], False)

    @cached_property
    def _node_rows(self) -> Array:
        return self._normalise(*self._node_bumps)

    def rows(self, X: Array) -> sparse.csr_array:
        first, offsets, values = self._bumps_at(X)
        return self._matrix(first, self._normalise(first, offsets, values))

    def _evaluate_block(self, X: Array, coefficients: Array) -> Array:
        if self.degree or coefficients.shape != (self.rank, 1):
            return super()._evaluate_block(X, coefficients)
        first, offsets = self._locate(X)
        anchors = np.arange(self.width) * self.spacing - REACH
        out = np.empty(len(X))
        ratio = np.exp(2 * self.spacing * (offsets - REACH))
        _ratios(first, ratio, coefficients[:, 0].copy(), self._mass, np.exp(-(anchors**2)), out)
        return out[:, None]

    def fitted(self, coefficients: Array) -> Array:
        basis = self.basis
        rows = sparse.csr_array((self._node_rows.reshape(-1), basis.indices, basis.indptr), basis.shape)
        return rows @ coefficients

    def system(self) -> tuple[DenseOrSparse, Array]:
        first, _, values = self._node_bumps
        band = np.zeros((self.rank, 2 * self.width - 1))
        _band_product(first, values, self.nodes.weight.copy(), np.ascontiguousarray(self._node_rows), band)
        matrix = sparse.dia_array((band.T, self.width - 1 - np.arange(band.shape[1])), (self.rank, self.rank))
        return (
            matrix.toarray() if self.rank <= MOST_DENSE else matrix.tocsr(),
            self.nodes.response @ self.basis,
        )
