"""Linear binning onto a lattice that skips the empty stretches of an axis."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel

_BLOCK = 256  # values that are passed over together if they span no gap


def stretches(ordered: Array, gap: float) -> tuple[Array, Array]:
    """The first and last values of the runs of `ordered` that no step wider than `gap` breaks."""
    # A step can be that wide only inside a block that is, and most data have few such blocks.
    blocks = np.flatnonzero(np.diff(np.r_[ordered[:-1:_BLOCK], ordered[-1]]) > gap) * _BLOCK
    if len(blocks) * _BLOCK > len(ordered) // 8:
        breaks = np.flatnonzero(np.diff(ordered) > gap)
    else:
        steps = (blocks[:, None] + np.arange(_BLOCK)).reshape(-1)
        steps = steps[steps < len(ordered) - 1]
        breaks = steps[ordered[steps + 1] - ordered[steps] > gap]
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


@kernel
def _spread_sorted(x: Array, weight: Array, nodes: Array, out: Array) -> None:
    """Sum the run of values in each cell. A single weight stands for them all."""
    start, stride = 0, min(len(weight) - 1, 1)
    for node in range(len(nodes) - 1):
        low, high, total, moment = nodes[node], nodes[node + 1], 0.0, 0.0
        rest, weights, count = x[start:], weight[start * stride :], 0
        for i in range(len(rest)):
            if rest[i] > high:
                break
            total += weights[i * stride]
            moment += weights[i * stride] * (rest[i] - low)
            count += 1
        upper = min(moment / (high - low), total) if high > low else 0.0
        out[node] += total - upper
        out[node + 1] += upper
        start += count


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

    def spread_sorted(self, x: Array, weight: Array) -> Array:
        """As `spread`, for ascending x and one row of values, which may be a single number."""
        nodes = self.nodes()
        out = np.zeros(len(nodes))
        _spread_sorted(x, weight, nodes, out)
        return out

    def spread(self, x: Array, values: Array) -> Array:
        """Share each column of `values` between the two nodes about its x; shape (len(values), nodes)."""
        first = self._first
        out = np.zeros((first[-1] + 1, len(values)))
        rates = self.cells / np.where(self.cells > 0, self.ends - self.starts, 1.0)
        _spread(np.require(x, float, ["C", "W"]), values, self.starts, rates, first, out)
        return out[:-1].T.copy()
