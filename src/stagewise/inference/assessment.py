"""Scoring a saved model on a table, without ever passing its training rows off as new."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stagewise.fitting.digest import TableDigest, row_hashes, table_digest
from stagewise.fitting.out_of_fold import HeldOut
from stagewise.inference.format1 import RowHashes, rounded_hashes
from stagewise.learners.matrices import Matrix
from stagewise.runtime.arrays import Array
from stagewise.tasks.base import Task
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.metrics import Predicted
from stagewise.tasks.regression import Regression

_UNKNOWN = (
    "Overlap with the training rows is unknown: a model keeps nothing of single rows. "
    "If it was fitted to some of these, the scores are not held out."
)


@dataclass(frozen=True)
class Assessment:
    """Scores, with the `subject` that they describe and the sentences that must go with them."""

    evaluation: Evaluation
    subject: str
    about: str
    out_of_fold: bool = False
    flattering: bool = False


class Assessable(Protocol):
    """The fitted attributes that tell an estimator's training table from others, and score it."""

    task_: Task
    digest_: TableDigest
    history_: dict[str, Array]
    oof_evaluation_: Evaluation | None
    held_out_: HeldOut | None


def task_of(model: object) -> Task:
    """The task of any fitted estimator that predicts. A smoother of curves keeps none."""
    return getattr(model, "task_", None) or Regression()


def hashes_for(model: Assessable, X: Matrix, y: Array) -> Array:
    """Hash encoded rows and their targets as this model's fit did."""
    return row_hashes(X, y) if _stored_hashes(model) is None else rounded_hashes(X, y)


def assess(model: Assessable, hashes: Array | None, predict: Callable[[], Predicted]) -> Assessment:
    """The out-of-fold scores if these are the `hashes_for` the training table; otherwise `predict`'s.

    `hashes` is None for an estimator that keeps no digest.
    """
    if hashes is not None and (stored_hashes := _stored_hashes(model)) is not None:
        return _assess_format_1(model, stored_hashes, hashes, predict())
    if hashes is None or table_digest(hashes) != model.digest_:
        about = _UNKNOWN
        if hashes is not None and model.history_ and model.oof_evaluation_ is None:
            about += " If they were the fit's eval_set, they chose the rounds, which flatters the scores."
        return Assessment(task_of(model).evaluate(predict()), "the rows given", about)
    if model.oof_evaluation_ is None:
        return _on_training_rows(model, predict())
    return _out_of_fold(model, model.oof_evaluation_, "This is the training table.")


def stored_assessment(model: Assessable) -> Assessment | None:
    """The fit's own out-of-fold scores, if the model has them."""
    if model.oof_evaluation_ is None:
        return None
    return _out_of_fold(model, model.oof_evaluation_, "No targets were given, so these are the fit's scores.")


def _out_of_fold(model: Assessable, evaluation: Evaluation, opening: str) -> Assessment:
    total = model.digest_.rows
    which = f"All {total:,}" if evaluation.rows == total else f"{evaluation.rows:,} of the {total:,}"
    about = (
        f"{opening} {which} training rows were scored by out-of-fold predictions, from models that were not "
        "fitted to them, with the fit's weights and offsets, if any. The same folds chose the rounds and the "
        "blend, so the scores can be a little optimistic."
    )
    return Assessment(evaluation, "out-of-fold predictions", about, out_of_fold=True)


def _on_training_rows(model: Assessable, rows: Predicted) -> Assessment:
    about = (
        f"These are the {len(rows.values):,} rows that the model was fitted to, and it keeps no out-of-fold "
        "scores for them. The scores are not held out, and overstate how it does on new rows."
    )
    return Assessment(task_of(model).evaluate(rows), "training rows", about, flattering=True)


def _stored_hashes(model: Assessable) -> RowHashes | None:
    return getattr(model, "row_hashes_", None)


def _assess_format_1(
    model: Assessable, stored_hashes: RowHashes, hashes: Array, rows: Predicted
) -> Assessment:
    """Such a model has a hash and an out-of-fold score for each row, in place of the summaries."""
    places = stored_hashes.places(hashes)
    if places is None:
        evaluation = task_of(model).evaluate(rows)
        if not (count := stored_hashes.overlap(hashes)):
            return Assessment(
                evaluation, "the rows given", "No row equals a training row that the model knows."
            )
        about = (
            f"{'' if stored_hashes.complete else 'About '}{count:,} of the {len(hashes):,} rows equal a "
            "training row. Unless such copies also occur in new data, the scores are not held out."
        )
        return Assessment(evaluation, "rows that include training rows", about, flattering=True)
    if model.held_out_ is None:
        return _on_training_rows(model, rows)
    raw = model.held_out_.in_row_order()[:, places]
    held = ~np.isnan(raw[0])
    held_out = Predicted(
        rows.y[:, held],
        model.task_.value_columns(raw[:, held]),
        None if rows.weight is None else rows.weight[held],
        None if rows.offset is None else rows.offset[:, held],
    )
    return _out_of_fold(model, task_of(model).evaluate(held_out), "This is the training table.")
