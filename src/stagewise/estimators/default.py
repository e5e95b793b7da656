"""The main job: the best model for a table, with nothing to tune."""

from dataclasses import dataclass
from typing import Any

from stagewise.boosting.default import fit_default
from stagewise.boosting.oversight import Oversight
from stagewise.boosting.problem import Problem
from stagewise.boosting.recipes import fold_counts
from stagewise.boosting.results import Result
from stagewise.estimators.constraints import interaction_sets, monotone_directions
from stagewise.estimators.fitted import TableEstimator
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.tabular import TableClassifier, TableRegressor
from stagewise.learners.trees.team import TreeSettings
from stagewise.tables.schema import Schema


@dataclass(kw_only=True, repr=False, eq=False)
class _Stagewise(TableEstimator):
    scoring: Any = None
    cv: Any = None
    time_limit: float | None = None
    monotonic_cst: Any = None
    interaction_cst: Any = None
    categorical_features: Any = None
    handle_unknown: str = "missing"
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    def _boost(self, problem: Problem, schema: Schema, plan: FoldPlan, oversight: Oversight) -> Result:
        directions, barred = monotone_directions(self.monotonic_cst, schema)
        sets = interaction_sets(self.interaction_cst, schema, barred)
        given = TreeSettings(monotone=directions, interactions=sets, seed=plan.seed)
        return fit_default(plan.judges(*fold_counts(problem)), given, oversight)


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
