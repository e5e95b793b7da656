"""Choosing the folds from what the user gave."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from stagewise.boosting.copies import copy_groups
from stagewise.boosting.folds import Fold, Judges, dealt_folds, given_folds, whole
from stagewise.boosting.problem import Problem
from stagewise.estimators.given import concatenate_tables
from stagewise.estimators.inputs import check_integer, column
from stagewise.estimators.preparation import Pieces, Preparation
from stagewise.estimators.targets import read_target
from stagewise.storage.intervals import intervals_as_text


class FoldPlan:
    """`eval_set` comes first, then `cv`, then `groups`."""

    def __init__(self, problem: Problem, preparation: Preparation, cv: Any, scorer: Any, seed: int) -> None:
        self.problem, self.preparation = problem, preparation
        self.cv, self.scorer, self.seed = cv, scorer, seed
        self.notes: list[str] = []
        self.validated = preparation.data.eval_set is not None

    def none(self) -> Judges:
        """No training row is held out."""
        return Judges(self.problem, [whole(self.problem)], self.scorer)

    def judges(self, parts: int, count: int) -> Judges:
        """The user's folds or, by default, the first `count` of `parts` parts."""
        problem = self.problem
        if problem.groups is None and (copies := copy_groups(problem)) is not None:
            problem.groups = copies[0]
            if not self.validated:
                self.notes.append(
                    f"{copies[1]:.0%} of the rows look like oversampled copies. Copies stay in one fold."
                )
        if self.validated:
            return self.none()
        if self.cv is None or isinstance(self.cv, int | np.integer):
            if self.cv is not None:
                parts = count = check_integer("cv", self.cv, 2, 1000)
            folds = dealt_folds(problem, parts, count, self.seed)
        else:
            folds = self._given
        return Judges(problem, folds, self.scorer) if folds else self.none()

    @cached_property
    def _given(self) -> list[Fold]:
        """The user's folds, read once: a generator or an unseeded splitter would not give them again."""
        problem, preparation = self.problem, self.preparation
        if problem.peers.count > 1:
            raise ValueError(
                "On a cluster, cv must be a number of folds. Use groups or eval_set to choose rows."
            )
        numbers = preparation.keep(preparation.numbers)
        folds = [  # positions are among the user's rows, which include those of weight zero
            Fold(preparation.keep(fold.train), np.flatnonzero(np.isin(numbers, fold.held)))
            for fold in given_folds(self._splits(), preparation.size)
        ]
        if preparation.kept is not None:
            folds = [fold for fold in folds if len(fold.held)]
        splitter_knows_groups = preparation.data.groups is not None and _takes_groups(self.cv)
        if problem.groups is not None and not splitter_knows_groups:  # a held-out group must not also train
            folds = [Fold(f.train & ~np.isin(problem.groups, problem.groups[f.held]), f.held) for f in folds]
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
        data, size = self.preparation.data, self.preparation.size
        X = data.X
        if isinstance(X, Pieces):  # scikit-learn's splitters only count the rows, so those stay on disk
            X = np.empty((size, 0)) if _is_built_in(self.cv) else concatenate_tables(X)
        y = intervals_as_text(read_target(data.y, size))
        groups = None
        if data.groups is not None and _takes_groups(self.cv):
            groups = column("groups", data.groups, size)
        return self.cv.split(X, y, groups)


def _is_built_in(splitter: Any) -> bool:
    return type(splitter).__module__.startswith("sklearn.")


def _takes_groups(cv: Any) -> bool:
    """Whether `cv` is a splitter that may use groups. Those of scikit-learn that do not would warn."""
    if not hasattr(cv, "split"):
        return False
    return not _is_built_in(cv) or bool(cv.get_metadata_routing().consumes("split", ["groups"]))
