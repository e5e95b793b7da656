"""What AdaBoost and least-squares boosting ask of a base system.

A target holds numbers, the signs of two classes, or the class numbers of more. A weak model gives one
value of the same kind for each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel
from stagewise.runtime.threads import parallel_map
from stagewise.runtime.vectors import peek, poke

Fit = Callable[[Array, Array, int], tuple[Any, Array]]
"""From a target, weights and a seed to a weak model and its values on all rows, valid until the next call."""

Total = Callable[[Matrix, int], Array]
"""From rows and a number of threads to a weighted sum of weak models."""

_BLOCK_VALUES = 2**18  # 2 MB, so that a block's values stay in cache
_LEAST_BLOCK = 256  # rows; with fewer, the cost of the calls dominates


class Members(ABC):
    """Fitted weak models, in order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def check(self, width: int) -> None:
        """Raise unless these models take matrices of this width."""

    def view(self, X: Matrix) -> Any:
        """The form of some rows that `values` takes."""
        return X

    @abstractmethod
    def values(self, view: Any, which: slice) -> Array:
        """Shape (models, rows)."""

    def each(self, X: Matrix) -> Iterator[Array]:
        view = self.view(X)
        return (self.values(view, slice(at, at + 1))[0] for at in range(len(self)))

    def block_rows(self) -> int:
        return max(_LEAST_BLOCK, _BLOCK_VALUES // max(1, len(self)))

    def combined(self, X: Matrix, combine: Callable[[Array], Array], threads: int) -> Array:
        """`combine` the values of all the models, for a block of rows at a time."""
        step = self.block_rows()

        def one(start: int) -> Array:
            block = X if X.shape[0] <= step else X[start : start + step]
            if not (len(self) and block.shape[0]):
                return combine(np.empty((len(self), block.shape[0])))
            return combine(self.values(self.view(block), slice(None)))

        return np.concatenate(parallel_map(one, range(0, max(1, X.shape[0]), step), threads), axis=-1)

    def weighted(self, sizes: Array) -> Total:
        return lambda X, threads: self.combined(X, lambda values: np.einsum("t,tr", sizes, values), threads)

    def settle(self, X: Matrix, scores: Array) -> Array:
        """Class scores, with any that the votes cannot decide filled in."""
        return scores

    def importances(self, credit: Array, width: int) -> Array | None:
        """Share each model's `credit` among the features, if the models can say how."""
        return None


class System(ABC):
    """A base system, prepared for the rows of one matrix."""

    @abstractmethod
    def fitter(self, weight: Array, fixed: bool, threads: int) -> Fit:
        """A fitter for one run. Rows that have no `weight` never get any; if it is `fixed`, none changes."""

    @abstractmethod
    def collect(self, models: Sequence[Any]) -> Members: ...


def class_codes(classes: int) -> Array:
    """What stands for each class in a target."""
    return np.array([-1.0, 1.0]) if classes == 2 else np.arange(classes, dtype=np.float64)


def class_totals(groups: Array, count: int, target: Array, weight: Array, classes: int) -> Array:
    """The weight of each class in each of `count` groups of rows, shape (count, classes)."""
    totals = np.zeros((count, classes))
    _tally(groups, target, weight, totals)
    return totals


@kernel
def _tally(groups: Array, target: Array, weight: Array, totals: Array) -> None:
    for i in range(len(groups)):
        totals[groups[i], max(0, int(target[i]))] += weight[i]


def bootstrap(weight: Array, size: int, random: np.random.RandomState) -> Array:
    """How often each row occurs in `size` draws by weight. They are the draws of `random.choice`."""
    counts = np.zeros(len(weight))
    guide = np.zeros(len(weight) + 2, np.int32)
    _count_draws(weight, random.random_sample(size), np.empty(len(weight)), guide, counts)
    return counts


@kernel
def _count_draws(weight: Array, draws: Array, bounds: Array, guide: Array, counts: Array) -> None:
    """Invert the cumulative weights with no search: `guide[k]` counts the rows that end before share k/n."""
    rows, total, last = len(weight), 0.0, 0
    for i in range(rows):
        total += weight[i]
        bounds[i], last = total, i if weight[i] else last
    bounds[last], scale = np.inf, rows / total
    for i in range(last):
        poke(guide, int(bounds[i] * scale) + 1, i + 1)
    reached = 0
    for k in range(rows + 2):
        reached = max(reached, guide[k])
        guide[k] = reached
    for draw in draws:
        point = draw * total
        row = peek(guide, int(point * scale))
        for _ in range(3):  # steps with no branch to mispredict, which nearly always suffice
            row += peek(bounds, row) <= point
        while peek(bounds, row) <= point:
            row += 1
        poke(counts, row, peek(counts, row) + 1)


@kernel
def add_multiple(values: Array, size: float, scores: Array) -> None:
    """Add to scores of shape (1, rows)."""
    row = scores[0]
    for i in range(len(values)):
        row[i] += size * values[i]
