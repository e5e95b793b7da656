"""The main job: the best model for a table, with nothing to tune."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stagewise.blend.fit import fit_blend
from stagewise.blend.members.base import BlendSettings, Member
from stagewise.blend.recipes import blend_fold_counts
from stagewise.blend.targets import fit_each_target
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult
from stagewise.estimators.base import TableEstimator
from stagewise.estimators.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from stagewise.estimators.tabular import TableClassifier, TableRegressor
from stagewise.features.seasons import date_features
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Task
from stagewise.validation.constraints import tree_constraints


def boost_blend(
    estimator: TableEstimator,
    folds: Folds,
    schema: Schema,
    task: Task,
    seed: int,
    control: FitControl,
    extra_members: Sequence[Member] = (),
) -> FitResult:
    """Fit the default model under an estimator's constraints."""
    constraints = tree_constraints(estimator.monotonic_cst, estimator.interaction_cst, schema, seed)
    settings = BlendSettings(constraints, date_features(schema), extra_members=extra_members)
    # A scorer of the user's own may need all targets at once.
    if task.targets > 1 and not callable(estimator.scoring):
        if losses := folds.dataset.loss.by_target(task.targets):
            return fit_each_target(folds, losses, settings, control)
    return fit_blend(folds, settings, task.floor(folds.dataset), control)


@dataclass(kw_only=True, repr=False, eq=False)
class StagewiseRegressor(TableRegressor):
    """A blend of boosted trees and a boosted kernel smoother, for one numeric target or several.

    Folds choose each member's rounds and weight. The parameters state the problem, not the method;
    docs/api.md describes them.
    """

    time_limit: float | None = None

    _studies_time = True
    _boost = boost_blend
    _reads_text = True

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int]:
        return blend_fold_counts(dataset)

    def compact(self, X: Any, n_estimators: int = 300, max_depth: int = 6) -> GradientBoostingRegressor:
        """One small tree ensemble that imitates this model on rows like X, for serving.

        X needs no labels; the training rows will do. Constraints carry over. Intervals do not, since the
        imitation has no held-out residuals of its own.
        """
        return GradientBoostingRegressor.imitating(self, X, n_estimators, max_depth)


@dataclass(kw_only=True, repr=False, eq=False)
class StagewiseClassifier(TableClassifier):
    """A blend of boosted trees and a boosted kernel smoother, for two classes, more, or several labels.

    Folds choose each member's rounds and weight. The parameters state the problem, not the method;
    docs/api.md describes them.
    """

    time_limit: float | None = None

    _studies_time = True
    _boost = boost_blend
    _reads_text = True

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int]:
        return blend_fold_counts(dataset)

    def compact(self, X: Any, n_estimators: int = 300, max_depth: int = 6) -> GradientBoostingClassifier:
        """One small tree ensemble that imitates this model on rows like X, for serving.

        X needs no labels; the training rows will do. Constraints carry over, and prediction sets do not.
        """
        return GradientBoostingClassifier.imitating(self, X, n_estimators, max_depth)
