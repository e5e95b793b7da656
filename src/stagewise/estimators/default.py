"""The main job: the best model for a table, with nothing to tune."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from stagewise.boosting.default import fit_default
from stagewise.boosting.distillation import distil
from stagewise.boosting.oversight import Oversight
from stagewise.boosting.problem import Problem
from stagewise.boosting.pruning import prune
from stagewise.boosting.recipes import fold_counts
from stagewise.boosting.results import Result
from stagewise.boosting.seasons import date_features
from stagewise.estimators.constraints import interaction_sets, monotone_directions
from stagewise.estimators.fitted import TableEstimator
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from stagewise.estimators.inputs import check_integer, seed_of
from stagewise.estimators.preparation import Pieces
from stagewise.estimators.tabular import TableClassifier, TableRegressor
from stagewise.learners.matrices import Blocks
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema


@dataclass(kw_only=True, repr=False, eq=False)
class _Stagewise(TableEstimator):
    scoring: Any = None
    cv: Any = None
    time_limit: float | None = None
    monotonic_cst: Any = None
    interaction_cst: Any = None
    categorical_features: Any = None
    exposure: str | int | None = None
    offset: str | int | None = None
    handle_unknown: str = "missing"
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    def _boost(self, problem: Problem, schema: Schema, plan: FoldPlan, oversight: Oversight) -> Result:
        directions, barred = monotone_directions(self.monotonic_cst, schema)
        sets = interaction_sets(self.interaction_cst, schema, barred)
        given = TreeSettings(monotone=directions, interactions=sets, seed=plan.seed)
        return fit_default(plan.judges(*fold_counts(problem)), given, date_features(schema), oversight)

    def compact(self, X: Any, n_estimators: int = 300, max_depth: int = 6) -> Any:
        """One small `GradientBoosting*` ensemble that imitates this model on rows like X, for serving.

        X needs no labels; the training rows will do. Constraints carry over. Intervals do not, since the
        imitation has no held-out residuals of its own.
        """
        check_is_fitted(self)
        kind = GradientBoostingClassifier if is_classifier(self) else GradientBoostingRegressor
        shared = self.get_params(deep=False).keys() & kind().get_params().keys() - {"scoring", "cv"}
        student = kind(
            n_estimators=n_estimators, max_depth=max_depth, **{k: getattr(self, k) for k in shared}
        )
        student._check_parameters()
        student.set_params(learning_rate=min(1, 45 / check_integer("n_estimators", n_estimators)))
        recipe, schema = student._recipe(self.schema_, seed_of(self.random_state), 0), self.schema_
        if isinstance(X, Pieces):
            matrix = Blocks((X.shape[0], len(schema.sources)), lambda: map(self._encode, X))
        else:
            matrix = self._encode(X)
        matrix = self.offset_columns_.hidden(schema, matrix)
        result = distil(self.model_, matrix, schema.level_counts, recipe, thread_count(self.n_jobs))
        inherited = {name: value for name, value in vars(self).items() if name in self._saved}
        inherited["schema_"], result.model, _ = prune(
            schema, result.model, None, self.handle_unknown == "error"
        )
        student.__dict__.update(
            inherited | result.attributes(schema.sources),
            held_out_=None,
            calibration_=None,
            oof_evaluation_=None,
        )
        return student


@dataclass(kw_only=True, repr=False, eq=False)
class StagewiseRegressor(TableRegressor, _Stagewise):
    """A blend of boosted trees and a boosted kernel smoother, for one numeric target or several.

    Folds choose each member's rounds and weight. The parameters state the problem, not the method;
    docs/api.md describes them.
    """

    loss: Any = "squared_error"
    quantile: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class StagewiseClassifier(TableClassifier, _Stagewise):
    """A blend of boosted trees and a boosted kernel smoother, for two classes, more, or several labels.

    Folds choose each member's rounds and weight. The parameters state the problem, not the method;
    docs/api.md describes them.
    """

    loss: Any = "log_loss"
    class_weight: Any = None
