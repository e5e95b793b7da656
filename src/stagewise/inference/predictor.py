"""From a user's table to the scores of a fitted model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from stagewise.calibration.intervals import IntervalCalibration
from stagewise.calibration.sets import SetCalibration
from stagewise.checks.monitor import Monitor
from stagewise.checks.widening import widened
from stagewise.distributed import is_dask
from stagewise.fitting.offsets import OffsetColumns
from stagewise.learners.matrices import Matrix
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Calibration, Task
from stagewise.tasks.regression import Regression
from stagewise.validation.inputs import check_number, check_offset

MOST_SHAPLEY_VALUES = 2**29  # 4 GB
_FEW_ROWS = 16  # counting the cores would show in the time for these


@dataclass(slots=True)
class Predictor:
    """The parts of a fitted estimator that prediction needs. `name` is its class's, for messages."""

    name: str
    schema: Schema
    model: Model
    task: Task
    calibration: Calibration | None
    offset_columns: OffsetColumns
    uses_offset: bool
    handle_unknown: str
    n_jobs: int | None
    monitor: Monitor | None

    @classmethod
    def of(cls, fitted: Any, name: str) -> "Predictor":
        """Gather the parts from an estimator, or from a saved model that has the same attributes."""
        return cls(
            name,
            fitted.schema_,
            fitted.model_,
            fitted.task_,
            fitted.calibration_,
            fitted.offset_columns_,
            fitted.uses_offset_,
            fitted.handle_unknown,
            fitted.n_jobs,
            fitted.monitor_,
        )

    def scores(self, X: object, offset: object = None) -> Array:
        """The scores of a user's table, shape (outputs, rows)."""
        return self.raw(self.encode(X), offset)

    def intervals(self, X: object, coverage: float, offset: object = None) -> Array:
        """A regressor's intervals, of shape (rows, 2) or (rows, 2, targets)."""
        matrix = self.encode(X)
        calibration = cast(IntervalCalibration, self._calibrated(coverage))
        task = cast(Regression, self.task)
        centre = task.centres(self.raw(matrix, offset))
        bounds = calibration.intervals(matrix, centre, coverage, thread_count(self.n_jobs))
        if self.monitor is not None and isinstance(matrix, np.ndarray):

            def centres_of(features: Array, rows: Array) -> Array:
                shift = self.total_offset(matrix, offset)
                raw = self.model.raw(features, thread_count(self.n_jobs))
                return task.centres(raw if shift is None else raw + shift[:, rows])

            bounds = widened(self.monitor, self.schema, matrix, centre, bounds, coverage, centres_of)
            bounds = bounds.clip(calibration.limits[:, 0], calibration.limits[:, 1])
        return bounds[:, :, 0] if bounds.shape[2] == 1 else bounds

    def sets(self, X: object, coverage: float, offset: object = None) -> Array:
        """A classifier's sets: a mask with a column for each class."""
        chances = self.task.values(self.scores(X, offset))
        if self.task.targets > 1:
            raise ValueError("Prediction sets need a single column of labels.")
        return cast(SetCalibration, self._calibrated(coverage)).sets(chances, coverage)

    def _calibrated(self, coverage: float) -> Calibration:
        """The calibration, if there is one and it can give this coverage."""
        if check_number("coverage", coverage, 0, 1) == 1:
            raise ValueError("coverage must be below 1.")
        if self.calibration is None:
            raise ValueError(
                "This needs held-out rows. Fit with n_estimators='auto', with cv or with eval_set."
            )
        return self.calibration

    def explain(self, X: object, offset: object = None) -> Array:
        """The `shapley_values` of a user's table, without the last axis if there is one output."""
        values = self.shapley_values(self.encode(X), offset)
        return values[:, :, 0] if values.shape[2] == 1 else values

    def encode(self, X: object) -> Matrix:
        """The features of any table that has the fit's columns. Warns if they are unlike the fit's."""
        if is_dask(X):
            raise TypeError(
                "This method needs X in memory. Pass a part of it, such as X.partitions[0].compute()."
            )
        matrix = self.schema.encode(X, self.handle_unknown, self.name)
        if self.monitor is not None and isinstance(matrix, np.ndarray):
            self.monitor.check(matrix)
        return matrix

    def drift_monitor(self) -> Monitor:
        """The `monitor`, or an error that says why there is none."""
        if self.monitor is None:
            raise ValueError(
                f"drift needs summaries of the training rows, and this {self.name} has none: it comes from "
                "a file of format 1, or was fitted to a sparse matrix or to fewer than 20 rows."
            )
        return self.monitor

    def given_offset(self, offset: object, rows: int) -> Array | None:
        """The argument `offset`, checked, in the shape of the scores."""
        if offset is None and self.uses_offset:
            raise ValueError(
                "This model was fitted with an offset, so it needs one to predict. Zeros leave it out."
            )
        return None if offset is None else check_offset(offset, rows, self.model.outputs)

    def total_offset(self, matrix: Matrix, offset: object) -> Array | None:
        """All that is added to the model's scores: the argument `offset`, and the columns' own terms."""
        total = self.given_offset(offset, matrix.shape[0])
        for term in self.offset_columns.terms(self.schema, matrix).values():
            total = term[None] if total is None else total + term
        return total

    def raw(self, matrix: Matrix, offset: object = None) -> Array:
        """The scores of encoded rows, shape (outputs, rows)."""
        shift = self.total_offset(matrix, offset)
        raw = self.model.raw(matrix, thread_count(self.n_jobs) if matrix.shape[0] > _FEW_ROWS else 1)
        return raw if shift is None else raw + shift

    def staged_raw(self, matrix: Matrix, offset: object = None) -> Iterator[Array]:
        """`raw` after each round."""
        shift = self.total_offset(matrix, offset)
        return (raw if shift is None else raw + shift for raw in self.model.staged_raw(matrix))

    def shapley_values(self, matrix: Matrix, offset: object = None) -> Array:
        """Shape (rows, columns, outputs). After the table's columns come any `offset`, and the base value."""
        from stagewise.explain.shapley import attribute

        rows = matrix.shape[0]
        width = self.schema.width
        shift = self.given_offset(offset, rows)
        columns = width + 1 + (shift is not None)
        per_row = columns * self.model.outputs
        if rows * per_row > MOST_SHAPLEY_VALUES:
            raise ValueError(
                f"The result would have {rows * per_row:,} values, and the limit is "
                f"{MOST_SHAPLEY_VALUES:,}. Explain at most {MOST_SHAPLEY_VALUES // per_row:,} rows at a time."
            )
        out = np.empty((rows, columns, self.model.outputs))
        out[:, -1] = attribute(
            self.model, self.schema.sources, matrix, out[:, :width], thread_count(self.n_jobs)
        )
        for role, term in self.offset_columns.terms(self.schema, matrix).items():
            out[:, self.offset_columns.positions[role]] += term[:, None]
        if shift is not None:
            out[:, width] = shift.T
        return out
