"""The other processes that hold rows of the same table."""

from typing import TypeVar

import numpy as np

from stagewise.runtime.arrays import Array

Item = TypeVar("Item")


class Peers:
    """Collective operations: every holder of rows makes the same calls in the same order.

    This class is the holder that has all the rows. A cluster overrides `gather` and `reduce`.
    """

    count = 1

    def gather(self, item: Item) -> list[Item]:
        """Every holder's item, in a fixed order."""
        return [item]

    def reduce(self, array: Array, operation: np.ufunc = np.add) -> Array:
        """Combine the holders' arrays, element by element."""
        return array


ALONE = Peers()
