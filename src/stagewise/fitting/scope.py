"""Refusing the fits that would cut rows apart which the loss couples."""

from collections.abc import Sequence

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Fold
from stagewise.losses.scope import SCOPES


def check_scope(dataset: Dataset, validated: bool) -> None:
    """Raise unless every set of rows that the loss couples is known, and lies on one worker."""
    scope = dataset.loss.scope
    if scope not in SCOPES:
        raise ValueError(f"A loss's scope is one of {SCOPES}, not {scope!r}.")
    if scope == "table" and dataset.on_cluster:
        raise ValueError(
            "This loss couples all rows of the table (its scope is 'table'), so it cannot be fitted on a "
            "cluster. Fit on one machine."
        )
    if scope != "group":
        return
    if dataset.loss_groups is None:
        raise ValueError("This loss couples the rows of a group (its scope is 'group'), so fit needs groups.")
    if validated and dataset.validation_groups is None:
        raise ValueError("This loss couples the rows of a group, and eval_set has no groups. Use cv.")
    if not dataset.on_cluster:
        return
    present = np.concatenate(dataset.peers.gather(np.unique(dataset.loss_groups)))
    if split := len(present) - len(np.unique(present)):
        raise ValueError(
            f"This loss couples the rows of a group, but groups lie in several partitions ({split:,} times). "
            "Keep each group, such as a query, in one partition: table.shuffle(COLUMN) does that."
        )


def check_whole_groups(dataset: Dataset, folds: Sequence[Fold]) -> None:
    """Raise if one of the user's folds has only a part of a group whose rows the loss couples."""
    groups = dataset.loss_groups
    if groups is None:
        return
    for fold in folds:
        roles = fold.train.astype(np.int64)
        roles[fold.held] = 2
        if len(np.unique(3 * groups + roles)) > len(np.unique(groups)):
            raise ValueError(
                "cv cuts a group whose rows the loss couples. Use a splitter such as GroupKFold."
            )
