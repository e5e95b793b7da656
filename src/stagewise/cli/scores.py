"""Printing a model's scores, and choosing the columns to score it on."""

from collections.abc import Sequence

import numpy as np

from stagewise.cli.applying import FeatureBatch, shift
from stagewise.cli.expected import Expected
from stagewise.cli.terminal import print_table, say
from stagewise.estimators.persistence import Saveable
from stagewise.inference.assessment import task_of
from stagewise.io.files import TableFile
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.tasks.base import Task
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.metrics import Predicted
from stagewise.validation.inputs import group_numbers


def print_scores(title: str, task: Task, evaluation: Evaluation, names: Sequence[str]) -> None:
    """Print the model's scores beside a constant's, then its decision tables. `names` name the targets."""
    lines = [(score.label(names), score.model, score.constant) for score in evaluation.scores]
    print_table((f"{title} ({evaluation.rows:,} rows)", "Model", "Constant"), lines)
    if rule := task.decision_rule():
        say(rule)
    for table in task.decision_tables(evaluation, names):
        print_table(table.headings, table.rows)


def predict_values(model: Saveable, X: FeatureBatch, offset: Array | None) -> Array:
    """Values or probabilities, with a column for each."""
    predict = model.predict_proba if task_of(model).discrete else model.predict
    values = predict(X, **shift(offset))
    return values.reshape(len(values), -1)


def log_exposures(model: Saveable, X: FeatureBatch, offset: Array | None) -> Array | None:
    """All offsets of a model with a log link, shape (rows, targets). The baseline's flat rate needs them."""
    if not task_of(model).takes_exposure:
        return None
    predictor = model.predictor()
    total = predictor.total_offset(predictor.encode(X), offset)
    return None if total is None else total.T


def counted_rows(
    model: Saveable, y: Array, values: Array, weight: Array | None, offset: Array | None, groups: Array | None
) -> Predicted:
    """The rows of positive weight, with their targets as the fit had them."""
    rows = slice(None) if weight is None else weight > 0
    targets = task_of(model).encode(y[rows], "The target")
    if not targets.size:
        raise ValueError("Every weight is zero, so there are no rows to score.")
    return Predicted(
        targets,
        values[rows],
        None if weight is None else weight[rows],
        None if offset is None else np.broadcast_to(offset[rows].T, targets.shape),
        None if groups is None else group_numbers("The query", groups, len(y))[rows],
    )


def scoring_columns(
    expected: Expected, file: TableFile, targets: list[str], weight: str | None
) -> tuple[list[str], str | None]:
    """The file's columns for the targets and the weight: those named, or else those of the fit."""
    targets = targets or list(map(str, expected.noted("targets", list)))
    if not targets:
        raise ValueError("The model was saved from Python and does not name its target. Pass --target.")
    if weight is not None:
        (weight,) = file.find(weight)
    elif usual := expected.noted("weight", str):
        try:
            (weight,) = file.find(usual)
        except ValueError:
            note(f"{file.path} lacks the fit's weight column {usual!r}, so all rows count equally.")
    return file.find(*targets), weight
