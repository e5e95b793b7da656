"""Training rows reduced to what a linear smoother needs: distinct points and sums at each."""

from dataclasses import dataclass

import numpy as np

from stagewise.learners.kernels.binning import Lattice, stretches
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.registry import record

MOST_UNBINNED = 8192  # nodes; past this, binning costs no visible accuracy
_SUMS = 7  # the rows of `moments`


def moments(y: Array, weight: Array) -> Array:
    """For each row: 1, then w, wy and wy², then the same three with w² for w."""
    out = np.empty((_SUMS, len(y)))
    out[0] = 1.0
    out[1] = weight
    np.multiply(weight, weight, out=out[4])
    for row in (2, 3, 5, 6):
        np.multiply(out[row - 1], y, out=out[row])
    return out


@record("kernel_points", "x sums")
@dataclass(frozen=True)
class KernelNodes:
    """Points `x`, shape (nodes, features), ascending if there is one feature, and their summed `moments`."""

    x: Array
    sums: Array

    def __post_init__(self) -> None:
        expect(self.x, "nodes", np.float64, None, None)
        expect(self.sums, "the nodes' sums", np.float64, _SUMS, len(self.x))
        if not (self.x.size and np.isfinite(self.x).all() and np.isfinite(self.sums).all()):
            raise ValueError("the nodes are not finite")
        if self.x.shape[1] == 1 and (np.diff(self.x[:, 0]) < 0).any():
            raise ValueError("the nodes are not in order")

    @classmethod
    def on_line(cls, x: Array, ordered: Array, values: Array, spacing: float, most: int) -> "KernelNodes":
        """Up to `most` distinct values of x, or else its linear binning. `ordered` is x sorted."""
        few = np.count_nonzero(ordered[1:] != ordered[:-1]) < most
        starts, ends = stretches(ordered, 0.0 if few else 2 * spacing)
        lattice = Lattice(starts, ends, np.ceil((ends - starts) / spacing).astype(np.int64))
        sums = lattice.spread(x, values)
        occupied = sums[1] > 0
        return cls(lattice.nodes()[occupied, None], sums[:, occupied])

    @classmethod
    def pooled(cls, X: Array, values: Array, labels: Array) -> "KernelNodes":
        """One node for the rows of each label, at their weighted mean."""
        weight = np.bincount(labels, values[1])
        used = weight > 0
        x = np.stack([np.bincount(labels, column * values[1])[used] for column in X.T], axis=1)
        return cls(x / weight[used, None], np.stack([np.bincount(labels, row)[used] for row in values]))

    def thinned(self) -> "KernelNodes":
        """A bounded sample of the nodes, with sums that stand for all of them."""
        if len(self.x) <= MOST_UNBINNED:
            return self
        kept = np.sort(np.random.default_rng(0).choice(len(self.x), MOST_UNBINNED, replace=False))
        return KernelNodes(self.x[kept], self.sums[:, kept] * (len(self.x) / MOST_UNBINNED))

    @property
    def weight(self) -> Array:
        return self.sums[1]

    @property
    def response(self) -> Array:
        """The weighted sum of the responses at each node."""
        return self.sums[2]

    def squared_errors(self, fitted: Array, power: int = 1) -> Array:
        """At each node, for each column of `fitted`, the sum of w**power times the squared residual."""
        weight, linear, square = self.sums[3 * power - 2 : 3 * power + 1]
        mean = np.divide(linear, weight, out=np.zeros(len(weight)), where=weight > 0)
        within = np.maximum(square - linear * mean, 0.0)
        return weight[:, None] * (fitted - mean[:, None]) ** 2 + within[:, None]
