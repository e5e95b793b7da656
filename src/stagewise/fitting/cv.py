"""Choosing the folds from what the user gave."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import copy_groups
from stagewise.boosting.folds import Fold, Folds, Scorer, dealt_folds, given_folds, whole
from stagewise.fitting.arguments import Pieces
from stagewise.fitting.given import concatenate_tables
from stagewise.fitting.rows import TrainingRows
from stagewise.fitting.scope import check_whole_groups
from stagewise.storage.intervals import intervals_as_text
from stagewise.temporal.folds import forward_folds
from stagewise.validation.inputs import check_integer, column

_MOST_HELD_IN_TIME = 0.5  # folds that train on less than half would choose rounds for a much smaller table


@dataclass(frozen=True)
class CrossValidation:
    """The user's `cv` and `scorer` for some training rows. `eval_set` comes first, then `cv`, then groups."""

    training: TrainingRows
    cv: Any
    scorer: Scorer | None
    seed: int

    def folds(self, dataset: Dataset, counts: tuple[int, int] | None) -> tuple[Folds, tuple[str, ...]]:
        """The folds, and notes on them. Their dataset groups any duplicates.

        `counts` are the default: into how many parts to deal the rows, and how many of those to hold out
        in turn. With None, no training row is held out.
        """
        if counts is None:
            return Folds(dataset, [whole(dataset)], self.scorer), ()
        validated = self.training.validation is not None
        notes: tuple[str, ...] = ()
        if dataset.groups is None and (copies := copy_groups(dataset)) is not None:
            groups, share = copies
            dataset = replace(dataset, groups=groups)
            if not validated:
                notes = (f"{share:.0%} of the rows look like oversampled copies. Copies stay in one fold.",)
        folds = [] if validated else self._split(dataset, *counts)
        return Folds(dataset, folds or [whole(dataset)], self.scorer), notes

    def _split(self, dataset: Dataset, parts: int, count: int) -> list[Fold]:
        if isinstance(self.cv, int | np.integer):
            parts = count = check_integer("cv", self.cv, 2, 1000)
        elif self.cv is not None:
            return self._given(dataset)
        if dataset.times is None:
            return dealt_folds(dataset, parts, count, self.seed)
        if folds := forward_folds(dataset.times, count, min(count / parts, _MOST_HELD_IN_TIME)):
            return folds
        raise ValueError("The time column has the same value in every row, so no later rows can be held out.")

    def _given(self, dataset: Dataset) -> list[Fold]:
        training = self.training
        if dataset.on_cluster:
            raise ValueError(
                "On a cluster, cv must be a number of folds. Use groups or eval_set to choose rows."
            )
        numbers = training.keep(training.given.numbers)
        folds = [  # positions are among the user's rows, which include those of weight zero
            Fold(training.keep(fold.train), np.flatnonzero(np.isin(numbers, fold.held)))
            for fold in given_folds(self._splits(), training.size)
        ]
        if training.kept is not None:
            folds = [fold for fold in folds if len(fold.held)]
        check_whole_groups(dataset, folds)
        splitter_knows_groups = training.arguments.groups is not None and _takes_groups(self.cv)
        groups = dataset.groups
        if groups is not None and not splitter_knows_groups:  # a held-out group must not also train
            folds = [Fold(fold.train & ~np.isin(groups, groups[fold.held]), fold.held) for fold in folds]
        if not folds or not all(fold.train.any() and len(fold.held) for fold in folds):
            raise ValueError(
                "cv gives no fold, or one with no rows to train or to validate on. "
                "Rows whose group or copy is held out do not train: "
                "with groups, use a splitter such as GroupKFold."
            )
        return folds

    def _splits(self) -> Iterable[tuple[Any, Any]]:
        """Call the splitter as cross-validation would, with the user's own X, y and groups."""
        if not hasattr(self.cv, "split"):
            return check_cv(self.cv).split()
        arguments = self.training.arguments
        size = self.training.size
        X = arguments.X
        if isinstance(X, Pieces):  # scikit-learn's splitters only count the rows, so those stay on disk
            X = np.empty((size, 0)) if _is_built_in(self.cv) else concatenate_tables(X)
        y = intervals_as_text(self.training.spec.read(arguments.y, size, name="The target"))
        groups = None
        if arguments.groups is not None and _takes_groups(self.cv):
            groups = column("groups", arguments.groups, size)
        return self.cv.split(X, y, groups)


def _is_built_in(splitter: Any) -> bool:
    return type(splitter).__module__.startswith("sklearn.")


def _takes_groups(cv: Any) -> bool:
    """Whether `cv` is a splitter that may use groups. Those of scikit-learn that do not would warn."""
    if not hasattr(cv, "split"):
        return False
    return not _is_built_in(cv) or bool(cv.get_metadata_routing().consumes("split", ["groups"]))
