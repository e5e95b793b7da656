"""One tree ensemble under the user's control."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from stagewise.blend.distill import distil
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Folds, fold_counts
from stagewise.boosting.results import FitResult
from stagewise.checks.importances import column_importances
from stagewise.checks.monitor import Monitor
from stagewise.estimators.base import TableEstimator, result_attributes
from stagewise.estimators.tabular import TableClassifier, TableRegressor
from stagewise.fitting.arguments import Pieces
from stagewise.fitting.offsets import find_offset_columns
from stagewise.fitting.pruning import prune
from stagewise.fitting.rows import TrainingRows
from stagewise.fitting.screening import Screened, screen
from stagewise.gradient.ensemble import Recipe, fit_ensemble
from stagewise.gradient.thin_levels import has_thin_levels
from stagewise.learners.matrices import (
    Blocks,
    MatrixOrBlocks,
    require_dense,
)
from stagewise.learners.trees.binning import MOST_BINS
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Task
from stagewise.validation.constraints import interaction_sets, monotone_directions
from stagewise.validation.inputs import check_integer, check_number, seed_of

MOST_AUTOMATIC_ROUNDS = 10_000  # bounds the time of a fit whose held-out loss keeps creeping down
_MOST_ROUNDS = 1_000_000  # far past any useful fit, so it refuses only mistakes
ROWS_FOR_ALL_FOLDS = 20_000  # with more, one fold's held-out loss is smooth enough to stop on
_IMITATION_DISTANCE = 45  # rounds times rate. A teacher's scores have no noise, so long steps do no harm


@dataclass(kw_only=True, repr=False, eq=False)
class BaseGradientBoosting(TableEstimator):
    """The parameters and the fit of one tree ensemble, for any task."""

    n_estimators: int | str = "auto"
    learning_rate: float = 0.1
    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    min_child_weight: float = 0.0
    min_split_gain: float = 0.0
    l1_regularization: float = 0.0
    l2_regularization: float = 0.0
    subsample: float | Literal["auto"] = "auto"
    max_features: float = 1.0
    random_cuts: bool = False
    vector_leaves: bool = False
    max_bins: int = 255
    n_iter_no_change: int | None = None
    warm_start: bool = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_estimators", self.n_estimators, 1, _MOST_ROUNDS, also=["auto"])
        check_integer("max_depth", self.max_depth, also=[None])
        check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, also=[None])
        check_integer("min_samples_leaf", self.min_samples_leaf)
        check_integer("max_bins", self.max_bins, 2, MOST_BINS)
        check_integer("n_iter_no_change", self.n_iter_no_change, also=[None])
        check_number("learning_rate", self.learning_rate)
        check_number("subsample", self.subsample, 0, 1, also=["auto"])
        check_number("max_features", self.max_features, 0, 1)
        for name in "min_child_weight", "min_split_gain", "l1_regularization", "l2_regularization":
            check_number(name, getattr(self, name), zero=True)

    @property
    def _stops_itself(self) -> bool:
        return isinstance(self.n_estimators, str) or self.n_iter_no_change is not None

    @property
    def _continues(self) -> bool:
        return bool(self.warm_start) and "model_" in vars(self)

    def _read_schema(self, training: TrainingRows) -> Schema:
        if not self._continues:
            return super()._read_schema(training)
        if difference := training.task.difference(self.task_):
            raise ValueError(f"warm_start needs the same {difference} as the earlier fit.")
        if find_offset_columns(self.schema_, self.exposure, self.offset) != self.offset_columns_:
            raise ValueError("warm_start needs the same exposure and offset columns as the earlier fit.")
        return self._with_new_levels(training)

    def _with_new_levels(self, training: TrainingRows) -> Schema:
        """The earlier schema, in which the categories that the model did not use get this table's levels."""
        schema = self.schema_
        columns = dict(schema.special)
        empty = {at: one for at, one in columns.items() if one.kind == "category" and not one.levels}
        if not empty:
            return schema
        new = training.schema(self.categorical_features)
        by_name = {column.name: column for column in new.special.values()}
        for position, column in empty.items():
            found = by_name.get(column.name) if new.names and schema.names else new.special.get(position)
            if found is not None:
                columns[position] = replace(column, levels=found.levels)
        return replace(schema, special=columns)

    def _screen(self, schema: Schema, dataset: Dataset) -> Screened:
        if not self._continues:
            return super()._screen(schema, dataset)
        settled = self.model_.used_features()
        for position, column in self.schema_.special.items():
            settled[schema.first_features[position]] |= bool(column.levels)
        return screen(schema, dataset, self.handle_unknown == "error", set(np.flatnonzero(settled).tolist()))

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
            vector_leaves=bool(self.vector_leaves),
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

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int] | None:
        if self.cv is None and not self._stops_itself:
            return None
        return fold_counts(dataset.total, ROWS_FOR_ALL_FOLDS)

    def _boost(self, folds: Folds, schema: Schema, task: Task, seed: int, control: FitControl) -> FitResult:
        earlier = self.model_ if self._continues else None
        recipe = self._recipe(schema, seed, 0 if earlier is None else earlier.forest.round_count)
        if has_thin_levels(folds.dataset):
            recipe = replace(recipe, settings=replace(recipe.settings, one_hot=MOST_BINS))
        if earlier is not None:
            folds = Folds(replace(folds.dataset, base=earlier.base), list(folds), folds.scorer)
        return fit_ensemble(folds, recipe, control, earlier)

    @classmethod
    def imitating(cls, teacher: TableEstimator, X: Any, n_estimators: int, max_depth: int) -> Self:
        """An ensemble of this size that is fitted to the scores of a `teacher` on rows like X."""
        predictor = teacher.predictor()
        shared = (teacher.get_params(deep=False).keys() & cls().get_params().keys()) - {"scoring", "cv"}
        student = cls(
            n_estimators=n_estimators, max_depth=max_depth, **{k: getattr(teacher, k) for k in shared}
        )
        student._check_parameters()
        student.learning_rate = min(1, _IMITATION_DISTANCE / check_integer("n_estimators", n_estimators))
        schema = predictor.schema
        matrix: MatrixOrBlocks
        if isinstance(X, Pieces):
            shape = (X.shape[0], len(schema.sources))
            matrix = Blocks(shape, lambda: (require_dense(predictor.encode(piece)) for piece in X))
        else:
            matrix = predictor.encode(X)
        result = distil(
            predictor.model,
            predictor.task.link,
            predictor.offset_columns.hidden(schema, matrix),
            schema.level_counts,
            student._recipe(schema, seed_of(student.random_state), 0),
            thread_count(student.n_jobs),
        )
        schema, model, _ = prune(schema, result.model, None, student._keeps_level_names)
        inherited = {name: value for name, value in vars(teacher).items() if name in cls._saved}
        own = result_attributes(replace(result, model=model), schema, column_importances(result, schema))
        if (monitor := predictor.monitor) is not None:
            own["monitor_"] = Monitor.of(monitor.profile.restricted(schema, model.used_features()), schema)
        student._replace_fitted(
            inherited | own | dict.fromkeys(["held_out_", "calibration_", "oof_evaluation_", "time_scores_"])
        )
        return student


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingRegressor(BaseGradientBoosting, TableRegressor):
    """Gradient-boosted trees for one numeric target or several.

    By default, held-out folds choose the number of rounds and the trees are then fitted to all rows. An
    integer `n_estimators` means that many rounds. docs/api.md describes every parameter.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingClassifier(BaseGradientBoosting, TableClassifier):
    """Gradient-boosted trees for two classes, more, or several labels.

    By default, held-out folds choose the number of rounds and the trees are then fitted to all rows. An
    integer `n_estimators` means that many rounds. docs/api.md describes every parameter.
    """

    l2_regularization: float = 1.0
