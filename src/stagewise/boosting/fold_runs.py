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
    span: tuple[int, int] | None = None,
) -> Run[Weak]:
    """A run on a `span` of the rows, or all. It starts from a copy of their `scores`, or from the base.

    A loss that couples rows sees the fold's training rows and its held-out rows as separate tables.
    """
    start, stop = span or (0, dataset.X.shape[0])
    rows = slice(start, stop)
    held = fold.held[(fold.held >= start) & (fold.held < stop)]
    loss = dataset.loss
    if loss.scope != "row":
        loss = dataset.loss_on(rows, [np.flatnonzero(fold.train[rows])])
    return Run(
        loss,
        learner,
        for_kernel(dataset.y[:, rows]),
        dataset.start_scores(start, stop) if scores is None else np.array(scores[:, rows], order="C"),
        step,
        held - start,
        dataset.weights[held],
        dataset.loss_on(held) if len(held) else None,
    )
