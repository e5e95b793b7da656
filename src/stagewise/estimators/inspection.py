"""Looking inside a fitted model of a table."""

from typing import Any

from stagewise.estimators.fitted import TableEstimator
from stagewise.runtime.arrays import Array


class Inspectable(TableEstimator):
    """Methods that show how a model reaches its predictions."""

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree, shape (rows, trees)."""
        matrix = self._encode(X)
        return self.model_.forest.apply(self.model_.features(matrix))
