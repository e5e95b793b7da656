"""Starting a run on one fold of a dataset, or on one shard of it."""

from typing import TypeVar

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Fold
from stagewise.boosting.run import Run, Step
from stagewise.learners.base import Learner
from stagewise.runtime.arrays import Array, for_kernel

Weak = TypeVar("Weak")


def fold_run(
    dataset: Dataset,
    fold: Fold,
    learner: Learner[Weak],
    step: Step[Weak] = 1.0,
    scores: Array | None = None,
    rows: slice | Array | None = None,
) -> Run[Weak]:
    """A run on some `rows`, or all. It starts from a copy of their `scores`, or from the base.

    A loss that couples rows sees the fold's training rows and its held-out rows as separate tables.
    """
    rows = slice(0, dataset.X.shape[0]) if rows is None else rows
    places, own_held = held_among(fold, rows)
    held = fold.held[places]
    if scores is None:
        scores = dataset.start_scores_at(rows)
    else:
        scores = np.array(scores[:, rows], order="C")
    loss = dataset.loss
    if loss.scope != "row":
        loss = dataset.loss_on(rows, [np.flatnonzero(fold.train[rows])])
    return Run(
        loss,
        learner,
        for_kernel(dataset.y[:, rows]),
        scores,
        step,
        own_held,
        dataset.weights[held],
        dataset.loss_on(held) if len(held) else None,
    )


def held_among(fold: Fold, rows: slice | Array) -> tuple[Array, Array]:
    """Where the held-out ones of some rising `rows` stand: in `fold.held`, and among those rows."""
    if isinstance(rows, slice):
        places = np.arange(*np.searchsorted(fold.held, [rows.start, rows.stop]))
        return places, fold.held[places] - rows.start
    places = np.flatnonzero(np.isin(fold.held, rows))
    return places, np.searchsorted(rows, fold.held[places])
