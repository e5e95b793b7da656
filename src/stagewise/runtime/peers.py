"""The other processes that hold rows of the same table."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from stagewise.runtime.arrays import Array

Item = TypeVar("Item")


class Peers:
    """Collective operations: every worker makes the same calls in the same order.

    This class is the worker that has all the rows. A cluster overrides `gather` and `reduce`. Several workers
    may be threads of one process, so none may hold a shared lock while it calls them.
    """

    count = 1

    def gather(self, item: Item) -> list[Item]:
        """Every worker's item, in a fixed order."""
        return [item]

    def reduce(self, array: Array, operation: np.ufunc = np.add) -> Array:
        """Combine the workers' arrays, element by element."""
        return array


ALONE = Peers()


class collective_property(Generic[Item]):
    """A cached property that may wait for peers. Python 3.11's own holds one lock for all instances."""

    def __init__(self, compute: Callable[[Any], Item]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Item:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value
