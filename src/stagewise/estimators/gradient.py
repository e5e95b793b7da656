"""One tree ensemble under the user's control."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stagewise.boosting.ensemble import Recipe, fit_ensemble
from stagewise.boosting.oversight import Oversight, Schedule
from stagewise.boosting.problem import Problem
from stagewise.boosting.pruning import features_in_use
from stagewise.boosting.results import Result
from stagewise.boosting.thin_levels import has_thin_levels
from stagewise.estimators.constraints import interaction_sets, monotone_directions
from stagewise.estimators.fitted import TableEstimator
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.inputs import check_integer, check_number
from stagewise.estimators.offsets import find_offset_columns
from stagewise.estimators.preparation import Preparation
from stagewise.estimators.screening import Screened, screen
from stagewise.estimators.tabular import TableClassifier, TableRegressor
from stagewise.learners.trees.binning import MOST_BINS
from stagewise.learners.trees.setup import TreeSettings
from stagewise.tables.schema import Schema

MOST_AUTOMATIC_ROUNDS = 10_000
_MOST_ROUNDS = 1_000_000
_ROWS_FOR_ALL_FOLDS, _HELD_ROWS = 20_000, 100_000


@dataclass(kw_only=True, repr=False, eq=False)
class _GradientBoosting(TableEstimator):
    n_estimators: int | str = "auto"
    learning_rate: float = 0.1
    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    min_child_weight: float = 0.0
    min_split_gain: float = 0.0
    l1_regularization: float = 0.0
    l2_regularization: float = 0.0
    subsample: float = 1.0
    max_features: float = 1.0
    random_cuts: bool = False
    max_bins: int = 255
    n_iter_no_change: int | None = None
    scoring: Any = None
    cv: Any = None
    monotonic_cst: Any = None
    interaction_cst: Any = None
    categorical_features: Any = None
    exposure: str | int | None = None
    offset: str | int | None = None
    handle_unknown: str = "missing"
    warm_start: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_estimators", self.n_estimators, 1, _MOST_ROUNDS, also=["auto"])
        check_integer("max_depth", self.max_depth, also=[None])
        check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, also=[None])
        check_integer("min_samples_leaf", self.min_samples_leaf)
        check_integer("max_bins", self.max_bins, 2, MOST_BINS)
        check_integer("n_iter_no_change", self.n_iter_no_change, also=[None])
        check_number("learning_rate", self.learning_rate)
        for name in "subsample", "max_features":
            check_number(name, getattr(self, name), 0, 1)
        for name in "min_child_weight", "min_split_gain", "l1_regularization", "l2_regularization":
            check_number(name, getattr(self, name), zero=True)

    @property
    def _stops_itself(self) -> bool:
        return isinstance(self.n_estimators, str) or self.n_iter_no_change is not None

    @property
    def _continues(self) -> bool:
        return bool(self.warm_start) and "model_" in vars(self)

    def _known_schema(self, preparation: Preparation) -> Schema:
        if not self._continues:
            return super()._known_schema(preparation)
        if not np.array_equal(preparation.classes, vars(self).get("classes_")):  # type: ignore[arg-type]
            raise ValueError("warm_start needs the same classes as the earlier fit.")
        if find_offset_columns(self.schema_, self.exposure, self.offset) != self.offset_columns_:
            raise ValueError("warm_start needs the same exposure and offset columns as the earlier fit.")
        return self._with_new_levels(preparation)

    def _with_new_levels(self, preparation: Preparation) -> Schema:
        """The earlier schema, in which the categories that the model did not use get this table's levels."""
        schema = self.schema_
        columns = dict(schema.special)
        empty = {at: one for at, one in columns.items() if one.kind == "category" and not one.levels}
        if not empty:
            return schema
        new = preparation.schema(self.categorical_features)
        by_name = {column.name: column for column in new.special.values()}
        for position, column in empty.items():
            found = by_name.get(column.name) if new.names and schema.names else new.special.get(position)
            if found is not None:
                columns[position] = replace(column, levels=found.levels)
        return replace(schema, special=columns)

    def _screen(self, schema: Schema, problem: Problem) -> Screened:
        if not self._continues:
            return super()._screen(schema, problem)
        settled = features_in_use(self.model_)
        for position, column in self.schema_.special.items():
            settled[schema.first_features[position]] |= bool(column.levels)
        return screen(schema, problem, self.handle_unknown == "error", set(np.flatnonzero(settled).tolist()))

    def _settings(self, schema: Schema, seed: int) -> TreeSettings:
        directions, barred = monotone_directions(self.monotonic_cst, schema)
        return TreeSettings(
            max_depth=self.max_depth,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=int(self.min_samples_leaf),
            min_child_weight=self.min_child_weight,
            min_split_gain=self.min_split_gain,
            l1=self.l1_regularization,
            l2=self.l2_regularization,
            subsample=self.subsample,
            max_features=self.max_features,
            random_cuts=bool(self.random_cuts),
            monotone=directions,
            interactions=interaction_sets(self.interaction_cst, schema, barred),
            seed=seed,
        )

    def _schedule(self, done: int) -> Schedule:
        patience = self.n_iter_no_change or np.clip(round(3 / self.learning_rate), 10, 300)
        if isinstance(self.n_estimators, str):
            return Schedule(MOST_AUTOMATIC_ROUNDS, patience)
        if self.n_estimators < done:
            raise ValueError(
                f"With warm_start, n_estimators must be at least the {done} rounds already fitted."
            )
        rounds = self.n_estimators - done
        return Schedule(rounds, patience) if self.n_iter_no_change else Schedule(rounds, least=rounds)

    def _recipe(self, schema: Schema, seed: int, done: int) -> Recipe:
        return Recipe(
            self._settings(schema, seed), float(self.learning_rate), self._schedule(done), self.max_bins
        )

    def _boost(self, problem: Problem, schema: Schema, plan: FoldPlan, oversight: Oversight) -> Result:
        earlier = self.model_ if self._continues else None
        if earlier is not None and (earlier.link, len(earlier.base)) != (
            problem.loss.link,
            len(problem.base),
        ):
            raise ValueError("warm_start needs the same kind of loss and target as the earlier fit.")
        recipe = self._recipe(schema, plan.seed, 0 if earlier is None else earlier.forest.round_count)
        if has_thin_levels(problem):
            recipe = replace(recipe, settings=replace(recipe.settings, one_hot=MOST_BINS))
        rows = problem.rows.total
        if self.cv is None and recipe.schedule.patience == np.inf:
            judges = plan.none()
        else:
            judges = plan.judges(max(5, rows // _HELD_ROWS), 5 if rows <= _ROWS_FOR_ALL_FOLDS else 1)
        return fit_ensemble(judges, recipe, oversight, earlier)


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingRegressor(TableRegressor, _GradientBoosting):
    """Gradient-boosted trees for one numeric target or several.

    By default, held-out folds choose the number of rounds and the trees are then fitted to all rows. An
    integer `n_estimators` means that many rounds. docs/api.md describes every parameter.
    """

    loss: Any = "squared_error"
    quantile: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingClassifier(TableClassifier, _GradientBoosting):
    """Gradient-boosted trees for two classes, more, or several labels.

    By default, held-out folds choose the number of rounds and the trees are then fitted to all rows. An
    integer `n_estimators` means that many rounds. docs/api.md describes every parameter.
    """

    loss: Any = "log_loss"
    l2_regularization: float = 1.0
    class_weight: Any = None
