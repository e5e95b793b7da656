"""The fitted attributes of an estimator of tables, and how those from a file are checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stagewise.checks.monitor import Monitor
from stagewise.fitting.digest import TableDigest
from stagewise.fitting.offsets import OffsetColumns
from stagewise.fitting.out_of_fold import HeldOut
from stagewise.inference.format1 import RowHashes
from stagewise.models.model import Model
from stagewise.runtime.arrays import expect, expect_within
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Task
from stagewise.tasks.evaluation import Evaluation
from stagewise.temporal.scores import TimeScores

SAVED_TYPES: dict[str, Any] = {
    "schema_": Schema,
    "task_": Task,
    "model_": Model,
    "calibration_": object,  # the task checks it
    "n_estimators_": int,
    "feature_importances_": np.ndarray,
    "members_": list,
    "history_": dict,
    "notes_": list,
    "uses_offset_": bool,
    "offset_columns_": OffsetColumns,
    "digest_": TableDigest,
    "oof_evaluation_": Evaluation | None,
    "time_scores_": TimeScores | None,
    "monitor_": Monitor | None,
}
UNSAVED_TYPES: dict[str, Any] = {"held_out_": HeldOut | None, "row_hashes_": RowHashes | None}


def check_fitted(fitted: Mapping[str, Any]) -> None:
    """Raise if the attributes do not fit together. Each record has checked itself."""
    for name, kind in (SAVED_TYPES | UNSAVED_TYPES).items():
        if not isinstance(fitted[name], kind):
            raise ValueError(f"{name} has the wrong type")
    schema = fitted["schema_"]
    model = fitted["model_"]
    calibration = fitted["calibration_"]
    if (len(schema.sources), schema.width) != (model.width, fitted["n_features_in_"]):
        raise ValueError("the model does not match its columns")
    expect(fitted["feature_importances_"], "feature_importances_", np.float64, schema.width)
    if fitted["monitor_"] is not None:
        fitted["monitor_"].check_schema(schema)
    fitted["task_"].check_model(model.outputs, calibration)
    if calibration is not None:
        expect_within(calibration.used_features(), "a feature of the intervals", 0, model.width)
    for position in fitted["offset_columns_"].positions.values():
        if type(position) is not int or not 0 <= position < schema.width:
            raise ValueError("the exposure or the offset lies outside the table")
