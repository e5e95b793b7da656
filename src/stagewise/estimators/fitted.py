"""From a table to the scores of a fitted model."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from stagewise.boosting.calibration.choice import Calibration
from stagewise.boosting.calibration.sets import SetCalibration
from stagewise.boosting.digest import TableDigest
from stagewise.boosting.imprint import Imprint
from stagewise.boosting.model import TableModel
from stagewise.boosting.results import HeldOut
from stagewise.distributed import is_dask
from stagewise.estimators.evaluation import Evaluation
from stagewise.estimators.fitting import MOST_GATHERED_SCORES, TableFitter
from stagewise.estimators.inputs import check_choice, check_number, check_offset
from stagewise.estimators.lazy import lazy_for_dask
from stagewise.estimators.offsets import OffsetColumns
from stagewise.estimators.scoring import predictions
from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.predict_rows import predict_rows
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema

_ATTRIBUTES: dict[str, Any] = {
    "schema_": Schema,
    "model_": TableModel,
    "held_out_": HeldOut | None,
    "calibration_": Calibration | None,
    "imprint_": Imprint | None,
    "digest_": TableDigest,
    "oof_evaluation_": Evaluation | None,
    "members_": list,
    "history_": dict,
    "notes_": list,
    "uses_offset_": bool,
    "offset_columns_": OffsetColumns,
}
_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
_ARRAY = np.ndarray  # looking it up in NumPy shows in the time for one row


class TableEstimator(TableFitter):
    """Methods that regressors and classifiers share."""

    schema_: Schema
    model_: TableModel
    held_out_: HeldOut | None
    calibration_: Calibration | None
    uses_offset_: bool
    offset_columns_: OffsetColumns
    handle_unknown: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("handle_unknown", self.handle_unknown, ["missing", "error"])

    def _check_loaded(self) -> None:
        for name, kind in _ATTRIBUTES.items():
            if not isinstance(vars(self)[name], kind):
                raise ValueError(f"{name} has the wrong type")
        schema, model, calibration = self.schema_, self.model_, self.calibration_
        if (len(schema.sources), schema.width) != (model.width, vars(self)["n_features_in_"]):
            raise ValueError("the model does not match its columns")
        expect(vars(self)["feature_importances_"], "feature_importances_", np.float64, schema.width)
        if calibration is not None and not isinstance(calibration, SetCalibration):
            expect_within(calibration.noise.features, "a feature of the noise model", 0, model.width)
        for position in self.offset_columns_.positions.values():
            if type(position) is not int or not 0 <= position < schema.width:
                raise ValueError("the exposure or the offset lies outside the table")

    def _fitted_state(self) -> dict[str, Any]:
        """A model of format 1 stays whole, since its summaries cannot be made without the targets."""
        state = super()._fitted_state()
        if vars(self).get("imprint_") is None:
            return state
        warnings.warn(
            "This model comes from format 1, so its file still holds data of single training rows. "
            "Fit it again to get a file without them.",
            stacklevel=3,
        )
        return state | {name: vars(self)[name] for name in self._unsaved}

    def _encode(self, X: Any) -> Matrix:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if is_dask(X):
            raise TypeError(
                "This method needs X in memory. Pass a part of it, such as X.partitions[0].compute()."
            )
        return self.schema_.encode(X, self.handle_unknown, type(self).__name__)

    def _offset(self, offset: Any, rows: int) -> Array | None:
        if offset is None and self.uses_offset_:
            raise ValueError(
                "This model was fitted with an offset, so it needs one to predict. Zeros leave it out."
            )
        return None if offset is None else check_offset(offset, rows, len(self.model_.base))

    def _total_offset(self, matrix: Matrix, offset: Any) -> Array | None:
        """All that is added to the model's scores: the argument `offset`, and the columns' own terms."""
        total = self._offset(offset, matrix.shape[0])
        for term in self.offset_columns_.terms(self.schema_, matrix).values():
            total = term[None] if total is None else total + term
        return total

    def _raw(self, matrix: Matrix, offset: Any) -> Array:
        shift = self._total_offset(matrix, offset)
        raw = self.model_.raw(matrix, thread_count(self.n_jobs) if matrix.shape[0] > 16 else 1)
        return raw if shift is None else raw + shift

    def _scores(self, X: Any, offset: Any) -> Array:
        """Shape (outputs, rows). One row of floats, as a server sends them, skips all that it can."""
        if type(X) is _ARRAY and offset is None and X.size == getattr(self, "n_features_in_", None):
            shortcut = self.model_.shortcut
            if shortcut and X.shape == shortcut[0] and X.dtype in _FLOATS and X.flags.c_contiguous:
                is_coded = self.schema_.special or self.schema_.marked_features
                if not (self.uses_offset_ or self.offset_columns_ or is_coded):
                    raw = shortcut[1].copy()
                    predict_rows(shortcut[2], X, raw)
                    return raw
        return self._raw(self._encode(X), offset)

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Array]:
        matrix = self._encode(X)
        shift = self._total_offset(matrix, offset)
        return (raw if shift is None else raw + shift for raw in self.model_.staged_raw(matrix))

    def _calibration(self, coverage: float) -> Calibration:
        if check_number("coverage", coverage, 0, 1) == 1:
            raise ValueError("coverage must be below 1.")
        if self.calibration_ is None:
            raise ValueError(
                "This needs held-out rows. Fit with n_estimators='auto', with cv or with eval_set."
            )
        return self.calibration_

    def _held_out_raw(self) -> Array:
        if vars(self).get("held_out_") is None or self.held_out_ is None:
            raise AttributeError(
                "oof_prediction_ exists only after a fit that held training rows out, "
                f"and on a cluster for at most {MOST_GATHERED_SCORES:,} scores. "
                "A model file does not hold it."
            )
        return self.held_out_.in_row_order()

    @lazy_for_dask
    def predict_raw(self, X: Any, offset: Any = None) -> Array:
        """Scores on the link scale: a vector, or a column for each class, target or quantile."""
        return predictions("identity", self._scores(X, offset))
