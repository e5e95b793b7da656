"""Printing a model's scores, and choosing the columns to score it on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stagewise.cli.opening import remembered
from stagewise.cli.terminal import print_table
from stagewise.io.files import TableFile
from stagewise.report.scores import encode_targets, score_table
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note


def print_scores(
    title: str, model: Any, y: Array, predicted: Array, weight: Array | None, names: Sequence[str] = ()
) -> None:
    """`predicted` holds values or class probabilities. Rows where it is NaN were never held out."""
    rows = ~np.isnan(predicted.reshape(len(y), -1)).any(axis=1)
    if weight is not None:
        rows &= weight > 0
        weight = weight[rows]
    if rows.any():
        targets = encode_targets(model, y[rows], "The target")
        scores = score_table(model, targets, predicted[rows], weight, names or _fitted_targets(model))
        print_table((f"{title} ({rows.sum():,} rows)", "Model", "Constant"), scores)


def _fitted_targets(model: Any) -> list[str]:
    return list(map(str, remembered(model, "targets", list) or ()))


def scoring_columns(
    model: Any, file: TableFile, targets: list[str], weight: str | None
) -> tuple[list[str], str | None]:
    """The file's columns for the targets and the weight: those named, or else those of the fit."""
    if not (targets := targets or _fitted_targets(model)):
        raise ValueError("The model was saved from Python and does not name its target. Pass --target.")
    if weight is not None:
        (weight,) = file.find(weight)
    elif (usual := remembered(model, "weight", str)) is not None:
        try:
            (weight,) = file.find(usual)
        except ValueError:
            note(f"{file.path} lacks the fit's weight column {usual!r}, so all rows count equally.")
    return file.find(*targets), weight
