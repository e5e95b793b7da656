"""Choosing the folds from what the user gave."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from stagewise.boosting.copies import copy_groups
from stagewise.boosting.folds import Fold, Judges, dealt_folds, given_folds, whole
from stagewise.boosting.problem import Problem
from stagewise.estimators.inputs import check_integer
from stagewise.estimators.preparation import Preparation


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
            folds = self._given()
        return Judges(problem, folds, self.scorer) if folds else self.none()

    def _given(self) -> list[Fold]:
        problem, preparation = self.problem, self.preparation
        if problem.peers.count > 1:
            raise ValueError(
                "On a cluster, cv must be a number of folds. Use groups or eval_set to choose rows."
            )
        if hasattr(self.cv, "split"):
            splitter = check_cv(self.cv)
            grouped = (
                splitter.get_metadata_routing().consumes("split", ["groups"])
                if hasattr(splitter, "get_metadata_routing")
                else True
            )
            groups = problem.groups if grouped and preparation.data.groups is not None else None
            y = problem.y[0] if len(problem.y) == 1 else problem.y.T
            folds = given_folds(splitter.split(np.empty((problem.size, 0)), y, groups), problem.size)
        else:  # positions among the user's rows, which include those of weight zero
            folds = given_folds(check_cv(self.cv).split(), preparation.size)
            folds = [
                Fold(
                    preparation.keep(f.train),
                    np.flatnonzero(np.isin(preparation.keep(preparation.numbers), f.held)),
                )
                for f in folds
            ]
        if problem.groups is not None:  # a group that is held out must not also train
            folds = [Fold(f.train & ~np.isin(problem.groups, problem.groups[f.held]), f.held) for f in folds]
        if not folds or not all(fold.train.any() and len(fold.held) for fold in folds):
            raise ValueError(
                "cv gives no fold, or one with no rows to train or to validate on. "
                "Rows whose group or copy is held out do not train: "
                "with groups, use a splitter such as GroupKFold."
            )
        return folds
