"""The table that a report is given, and its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.estimators.base import TableEstimator
from stagewise.inference.assessment import Assessment, assess, hashes_for, stored_assessment
from stagewise.learners.matrices import Matrix, take_rows
from stagewise.runtime.arrays import Array
from stagewise.tasks.metrics import Predicted
from stagewise.validation.inputs import check_weights, column, group_numbers


@dataclass(frozen=True)
class Table:
    """The rows of positive weight, encoded."""

    X: Matrix
    y: Array | None
    weight: Array | None
    offset: Array | None
    groups: Array | None = None

    @classmethod
    def read(
        cls, model: TableEstimator, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any = None
    ) -> "Table":
        predictor = model.predictor()
        matrix = predictor.encode(X)
        size = matrix.shape[0]
        weight = check_weights(sample_weight, size)
        kept = np.arange(size) if weight is None else np.flatnonzero(weight)
        if not len(kept):
            raise ValueError("X has no rows, or none of positive weight, so there is nothing to report on.")
        if y is not None:
            y = predictor.task.encode(predictor.task.read(y, size)[kept])
        offset = None if offset is None else column("offset", offset, size)[kept]
        predictor.given_offset(offset, len(kept))
        if groups is not None:
            if not predictor.task.by_group:
                raise ValueError(f"groups are the queries of a ranker, and this is a {type(model).__name__}.")
            groups = group_numbers("groups", groups, size, kept)
        return cls(take_rows(matrix, kept), y, None if weight is None else weight[kept], offset, groups)

    @property
    def size(self) -> int:
        return int(self.X.shape[0])

    def sample(self, most: int) -> Array:
        """The positions of at most this many rows, in order, the same every time."""
        return np.sort(np.random.default_rng(0).choice(self.size, min(most, self.size), replace=False))

    def feature(self, number: int, rows: Array | slice = slice(None)) -> Array:
        if isinstance(self.X, np.ndarray):
            return self.X[rows, number].astype(np.float64)
        return self.X[:, [number]].toarray()[rows, 0].astype(np.float64)


def predict_encoded(model: TableEstimator, X: Matrix, offset: Array | None) -> Array:
    """Values or probabilities, with a column for each."""
    return model.task_.value_columns(model.predictor().raw(X, offset))


def assess_table(model: TableEstimator, table: Table | None) -> Assessment | None:
    """The scores for a labelled table, or else those that the model stores."""
    if table is None or (y := table.y) is None:
        return stored_assessment(model)

    def predict() -> Predicted:
        values = predict_encoded(model, table.X, table.offset)
        return Predicted(
            y, values, table.weight, model.predictor().total_offset(table.X, table.offset), table.groups
        )

    return assess(model, hashes_for(model, table.X, y), predict)
