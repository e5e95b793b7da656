"""Looking inside a fitted model of a table."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stagewise.estimators.fitted import TableEstimator
from stagewise.estimators.inputs import check_integer
from stagewise.estimators.lazy import lazy_for_dask
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import thread_count

MOST_VALUES = 2**29


class Inspectable(TableEstimator):
    """Methods that show how a model reaches its predictions."""

    @lazy_for_dask
    def explain(self, X: Any, offset: Any = None) -> Array:
        """Shapley values, shape (rows, columns + 1). The last is the base value, the same for every row.

        A row sums to `predict_raw`. Several classes, targets or quantiles add a last axis. An `offset`
        gets a column of its own, just before the base value. An exposure or offset column of X gets
        what it adds to the score.
        """
        from stagewise.boosting.attribution import attribute

        matrix = self._encode(X)
        rows, width, outputs = matrix.shape[0], self.schema_.width, len(self.model_.base)
        shift = self._offset(offset, rows)
        columns = width + 1 + (shift is not None)
        if rows * columns * outputs > MOST_VALUES:
            raise ValueError(
                f"The result would have {rows * columns * outputs:,} values, and the limit is "
                f"{MOST_VALUES:,}. Explain at most {MOST_VALUES // (columns * outputs):,} rows at a time."
            )
        out = np.empty((rows, columns, outputs))
        threads = thread_count(self.n_jobs)
        out[:, -1] = attribute(self.model_, self.schema_.sources, matrix, out[:, :width], threads)
        for role, term in self.offset_columns_.terms(self.schema_, matrix).items():
            out[:, self.offset_columns_.positions[role]] += term[:, None]
        if shift is not None:
            out[:, width] = shift.T
        return out[:, :, 0] if outputs == 1 else out

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree, shape (rows, trees)."""
        matrix = self._encode(X)
        return self.model_.forest.apply(self.model_.features(matrix))

    def trees_table(self, tree: int | None = None) -> Any:
        """A PyArrow table with a row for each split and leaf of every tree, or of the one numbered `tree`."""
        from stagewise.boosting.tree_table import tree_table

        check_is_fitted(self, "model_")
        tree = check_integer("tree", tree, 0, len(self.model_.forest.outputs) - 1, also=[None])
        return tree_table(self.model_, self.schema_, tree)
