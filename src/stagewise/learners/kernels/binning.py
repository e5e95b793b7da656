"""Linear binning onto a lattice that skips the empty stretches of an axis."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel


def stretches(ordered: Array, gap: float) -> tuple[Array, Array]:
    """The first and last values of the runs of `ordered` that no step wider than `gap` breaks."""
    breaks = np.flatnonzero(np.diff(ordered) > gap)
    return ordered[np.r_[0, breaks + 1]], ordered[np.r_[breaks, -1]]


@kernel
def _spread(x: Array, values: Array, starts: Array, rates: Array, first: Array, out: Array) -> None:
    for i in range(len(x)):
        part, size = 0, len(starts)
        while size > 1:
            half = size // 2
            part += half if starts[part + half] <= x[i] else 0
            size -= half
        place = min(max((x[i] - starts[part]) * rates[part], 0.0), first[part + 1] - first[part] - 1.0)
        node, share = first[part] + int(place), place - int(place)
        for row in range(len(values)):
            out[node, row] += values[row, i] * (1.0 - share)
            out[node + 1, row] += values[row, i] * share


@dataclass(frozen=True)
class Lattice:
    """Equispaced nodes from each start to its end, `cells` steps apart."""

    starts: Array
    ends: Array
    cells: Array

    @property
    def _first(self) -> Array:
        return np.r_[0, np.cumsum(self.cells + 1)]

    def steps(self) -> Array:
        """The spacing at each node."""
        return np.repeat((self.ends - self.starts) / np.maximum(self.cells, 1), self.cells + 1)

    def nodes(self) -> Array:
        first = self._first
        index = np.arange(first[-1]) - np.repeat(first[:-1], self.cells + 1)
        nodes = np.repeat(self.starts, self.cells + 1) + index * self.steps()
        nodes[first[1:] - 1] = self.ends
        return nodes

    def spread(self, x: Array, values: Array) -> Array:
        """Share each column of `values` between the two nodes about its x; shape (len(values), nodes)."""
        first = self._first
        out = np.zeros((first[-1] + 1, len(values)))
        rates = self.cells / np.where(self.cells > 0, self.ends - self.starts, 1.0)
        _spread(np.require(x, float, "CW"), values, self.starts, rates, first, out)
        return out[:-1].T.copy()
