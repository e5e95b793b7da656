"""The base class of the estimators of tables."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from stagewise.boosting.control import Callback, Callbacks, FitControl, fit_clock
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds, Scorer
from stagewise.boosting.results import FitResult, MemberSummary
from stagewise.checks.drift import drift_table
from stagewise.checks.findings import findings
from stagewise.checks.glance import predict_and_glance
from stagewise.checks.importances import column_importances
from stagewise.checks.monitor import Monitor
from stagewise.checks.profile import profile_table
from stagewise.checks.sample import TrainingSample
from stagewise.distributed import is_dask
from stagewise.estimators.persistence import Saveable
from stagewise.fitting.arguments import FitArguments
from stagewise.fitting.checkpoints import Opener, checkpoint_opener, data_fingerprint, remove_checkpoint
from stagewise.fitting.cv import CrossValidation
from stagewise.fitting.digest import TableDigest, row_hashes, table_digest
from stagewise.fitting.offsets import OffsetColumns, find_offset_columns, separate_offsets
from stagewise.fitting.out_of_fold import (
    MOST_GATHERED_SCORES,
    HeldOut,
    evaluate_out_of_fold,
    gather_held_out,
    held_out_predictions,
)
from stagewise.fitting.pruning import prune
from stagewise.fitting.rows import TrainingRows, read_rows
from stagewise.fitting.scorers import held_out_scorer
from stagewise.fitting.screening import Screened, screen
from stagewise.fitting.text import read_text
from stagewise.fitting.time import order_notes, settle_time
from stagewise.fitting.watching import watching
from stagewise.inference.explanation import shap_explanation
from stagewise.inference.fitted import SAVED_TYPES, UNSAVED_TYPES, check_fitted
from stagewise.inference.lazy import lazy_for_dask
from stagewise.inference.notebook import summary_html
from stagewise.inference.predictor import Predictor
from stagewise.learners.trees.predict_rows import predict_rows
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Calibration, Task, TaskSpec, by_row
from stagewise.tasks.evaluation import Evaluation
from stagewise.temporal.scores import TimeScores
from stagewise.temporal.study import SHARE_BEFORE_STUDY, study_time
from stagewise.validation.constraints import tree_constraints
from stagewise.validation.inputs import check_choice, check_integer, check_number, seed_of

if TYPE_CHECKING:
    import pyarrow

_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
_ARRAY = np.ndarray  # looking it up in NumPy shows in the time for one row


@dataclass(kw_only=True, repr=False, eq=False)
class TableEstimator(Saveable, ABC):
    """Reads a table, has a subclass boost it, and predicts with the result.

    A subclass says what is predicted (`_task_spec`) and how it is fitted (`_fold_counts`, `_boost`).
    """

    scoring: Any = None
    cv: Any = None
    monotonic_cst: Any = None
    interaction_cst: Any = None
    categorical_features: Any = None
    time: str | int | None = None
    exposure: str | int | None = None
    offset: str | int | None = None
    handle_unknown: str = "missing"
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    _saved = (*Saveable._saved, *SAVED_TYPES)
    _unsaved = tuple(UNSAVED_TYPES)
    _studies_time = False  # whether a fit with a time or a date is checked forward, and may get a trend
    _reads_text = False  # whether `_boost` fills in the scores of text columns, as the default model does

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.schema_: Schema
            self.task_: Task
            self.model_: Model
            self.calibration_: Calibration | None
            self.feature_importances_: Array
            self.members_: list[MemberSummary]
            self.history_: dict[str, Array]
            self.notes_: list[str]
            self.uses_offset_: bool
            self.offset_columns_: OffsetColumns
            self.digest_: TableDigest
            self.oof_evaluation_: Evaluation | None
            self.time_scores_: TimeScores | None
            self.monitor_: Monitor | None
            self.held_out_: HeldOut | None
            self.n_features_in_: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        checkpoint: StrPath | None = None,
    ) -> Self:
        """Fit to an array, a dataframe, a sparse matrix or a Dask collection.

        Only the ratios of `sample_weight` matter. Rows of one of the `groups` stay in one fold. `offset`
        is added to the scores, on the link scale. `eval_set`, as (X, y[, weight[, offset]]), replaces the
        folds. Each callback gets a `Progress` after every round, and stops the fit by returning True. A
        fit that was killed resumes from its `checkpoint` file, which a finished fit removes.
        """
        self._check_parameters()
        arguments = FitArguments(X, y, sample_weight, groups, offset, eval_set)
        seed = seed_of(self.random_state)
        opener = checkpoint_opener(checkpoint, type(self).__name__, self.get_params(deep=False))
        with watching(callbacks, self.verbose) as functions:
            if is_dask(X):
                from stagewise.fitting.partitioned import learn_partitions

                learn = self.for_workers(self.n_jobs)._learn
                fitted = learn_partitions(learn, arguments, functions, seed, opener, self.n_jobs)
            else:
                fitted = self._learn(arguments, functions, seed, opener)
        self._replace_fitted(fitted)
        if checkpoint is not None:
            remove_checkpoint(checkpoint)
        return self

    def _learn(
        self,
        arguments: FitArguments,
        callbacks: list[Callback],
        seed: int,
        opener: Opener | None,
        spent: float = 0,
    ) -> dict[str, Any]:
        """Return the fitted attributes. On a cluster every worker runs this, after `spent` seconds."""
        deadline = fit_clock() - spent + self._time_limit
        threads = thread_count(self.n_jobs) if arguments.peers.count == 1 else 1

        # 1. Read the targets and the columns.
        spec = self._task_spec()
        training = read_rows(arguments, spec)
        task = training.task
        schema = self._read_schema(training)
        offset_columns = find_offset_columns(schema, self.exposure, self.offset)
        given = training.dataset(schema, type(self).__name__)
        dataset = separate_offsets(given, schema, offset_columns)
        dataset, time = settle_time(self.time, self._studies_time, schema, dataset, training)
        scorer = self._scorer(training, dataset, schema)

        # 2. Leave out rare levels and idle ids, and add the features of text.
        screened = self._screen(schema, dataset)
        if self._reads_text:
            screened = read_text(training, schema, dataset, screened, self.categorical_features, threads)
        if time is not None:  # the features of a text move those that follow
            time = replace(time, feature=int(screened.schema.first_features[schema.sources[time.feature]]))

        # 3. Choose the folds.
        cv = CrossValidation(training, self.cv, scorer, seed)
        folds, fold_notes = cv.folds(screened.dataset, self._fold_counts(dataset))
        fold_notes += order_notes(self.cv, schema, dataset)
        spec.check_folds(folds)

        # 4. Boost.
        checkpoint = opener(data_fingerprint(screened.dataset)) if opener else None
        control = FitControl(threads, Callbacks(callbacks), deadline, checkpoint, arguments.peers)
        boosting = control if time is None else control.share_of_time(SHARE_BEFORE_STUDY)
        result = self._boost(folds, screened.schema, task, seed, boosting)

        # 5. Calibrate on the out-of-fold scores, and check forward in time.
        def calibrate(result: FitResult) -> tuple[FitResult, Calibration | None]:
            if not result.folds.total:
                return result, None
            result = task.corrected(result, given.weights, self._stops_itself, threads)
            return result, task.calibrate(result, threads)

        time_scores = None
        if time is None:
            result, calibration = calibrate(result)
        else:
            constraints = tree_constraints(self.monotonic_cst, self.interaction_cst, screened.schema, seed)
            result, calibration, time_scores = study_time(result, time, task, calibrate, constraints, control)
        task = task.completed(result, threads)
        task = spec.tuned(task, partial(held_out_predictions, task, result, given.weights))
        held_out, held_out_notes = gather_held_out(result, training)

        # 6. Check the fit, and summarize the rows for checking new ones.
        sample = TrainingSample.of(screened.dataset)
        importances = column_importances(result, screened.schema, threads)
        apart = offset_columns.positions.values()
        found = findings(result, sample, screened.schema, task, importances, self._stops_itself, apart)
        time_feature = None if time is None else time.feature
        profile = profile_table(
            sample, screened.schema, result.model.used_features(), importances, time_feature
        )

        # 7. Keep only what predictions depend on, and summaries.
        schema, model, calibration = prune(
            screened.schema, result.model, calibration, self._keeps_level_names
        )
        X = screened.dataset.X
        if offset_columns or screened.blanked or screened.dataset.texts or schema is not screened.schema:
            X = training.matrix(schema)  # a table is recognised as the saved model reads it
        return {
            **result_attributes(replace(result, model=model), schema, importances),
            "task_": task,
            "calibration_": calibration,
            "notes_": [*screened.notes, *fold_notes, *result.notes, *held_out_notes, *found],
            "uses_offset_": given.offset is not None,
            "offset_columns_": offset_columns,
            "digest_": table_digest(row_hashes(X, dataset.y[:, : X.shape[0]])[: dataset.size], dataset.peers),
            "oof_evaluation_": evaluate_out_of_fold(task, result, given.weights),
            "time_scores_": time_scores,
            "monitor_": None if profile is None else Monitor.of(profile, schema),
            "held_out_": held_out,
        }

    @abstractmethod
    def _task_spec(self) -> TaskSpec:
        """What the parameters say of the task."""

    @abstractmethod
    def _fold_counts(self, dataset: Dataset) -> tuple[int, int] | None:
        """By default, into how many parts the rows are dealt and how many are held out; None for no folds."""

    @abstractmethod
    def _boost(self, folds: Folds, schema: Schema, task: Task, seed: int, control: FitControl) -> FitResult:
        """Fit the model."""

    @property
    def _time_limit(self) -> float:
        """In seconds. Not every estimator has the parameter."""
        return getattr(self, "time_limit", None) or math.inf

    @property
    def _stops_itself(self) -> bool:
        """Whether held-out rows choose the number of rounds."""
        return True

    @property
    def _keeps_level_names(self) -> bool:
        return self.handle_unknown == "error"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        thread_count(self.n_jobs)
        check_number("time_limit", getattr(self, "time_limit", None), also=[None])
        check_choice("handle_unknown", self.handle_unknown, ["missing", "error"])

    def _read_schema(self, training: TrainingRows) -> Schema:
        return training.schema(self.categorical_features, self.monotonic_cst)

    def _scorer(self, training: TrainingRows, dataset: Dataset, schema: Schema) -> Scorer | None:
        return held_out_scorer(self.scoring, training, dataset, schema)

    def _screen(self, schema: Schema, dataset: Dataset) -> Screened:
        return screen(schema, dataset, self._keeps_level_names)

    def for_workers(self, n_jobs: int | None) -> Self:
        """A copy to send to a cluster: on that many threads, and without its training rows' scores."""
        light = object.__new__(type(self))
        light.__dict__.update(vars(self), n_jobs=n_jobs, held_out_=None)
        return light

    def predictor(self) -> Predictor:
        """The fitted model with all that it needs to read a table, for tools that work on encoded rows."""
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return Predictor.of(self, type(self).__name__)

    def _raw(self, X: Any, offset: Any) -> Array:
        """Scores of shape (outputs, rows). One row of floats, as a server sends them, skips all it can."""
        if type(X) is _ARRAY and offset is None and X.size == getattr(self, "n_features_in_", None):
            shortcut = self.model_.shortcut
            if shortcut and X.shape == shortcut[0] and X.dtype in _FLOATS and X.flags.c_contiguous:
                is_coded = self.schema_.special or self.schema_.marked_features
                if not (self.uses_offset_ or self.offset_columns_ or is_coded):
                    raw = shortcut[1].copy()
                    monitor = self.monitor_
                    if monitor is None:
                        predict_rows(shortcut[2], X, raw)
                    elif predict_and_glance(shortcut[2], monitor.glance, X, raw):
                        monitor.check(X)
                    return raw
        return self.predictor().scores(X, offset)

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Array]:
        predictor = self.predictor()
        return predictor.staged_raw(predictor.encode(X), offset)

    @lazy_for_dask
    def predict(self, X: Any, offset: Any = None) -> Array:
        """A number or a label for each row; or a column for each of several targets, quantiles or labels."""
        raw = self._raw(X, offset)
        return self.task_.predict(raw)

    @lazy_for_dask
    def predict_raw(self, X: Any, offset: Any = None) -> Array:
        """Scores on the link scale: a vector, or a column for each class, target or quantile."""
        return by_row(self._raw(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return (self.task_.predict(raw) for raw in self._staged_raw(X, offset))

    @property
    def oof_prediction_(self) -> Array:
        """Each training row's prediction or probabilities by the folds that held it out; NaN if none did."""
        held_out = vars(self).get("held_out_")
        if held_out is None:
            raise AttributeError(
                "oof_prediction_ exists only after a fit that held training rows out, "
                f"and on a cluster for at most {MOST_GATHERED_SCORES:,} scores. "
                "A model file does not hold it."
            )
        return self.task_.values(held_out.in_row_order())

    @lazy_for_dask
    def explain(self, X: Any, offset: Any = None) -> Array:
        """Shapley values, shape (rows, columns + 1). The last is the base value, the same for every row.

        A row sums to `predict_raw`. Several classes, targets or quantiles add a last axis. An `offset`
        gets a column of its own, just before the base value. An exposure or offset column of X gets
        what it adds to the score.
        """
        return self.predictor().explain(X, offset)

    def explanation(self, X: Any, offset: Any = None) -> Any:
        """The values of `explain` as a `shap.Explanation`, for shap's plots. It needs the extra `shap`."""
        return shap_explanation(self.predictor(), X, offset)

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree, shape (rows, trees)."""
        predictor = self.predictor()
        return predictor.model.apply(predictor.encode(X))

    def drift(self, X: Any) -> "pyarrow.Table":
        """A PyArrow table of the used columns, ranked by their shift since the fit times importance."""
        predictor = self.predictor()
        monitor = predictor.drift_monitor()
        if is_dask(X):
            raise TypeError("drift does not take a Dask collection. Pass a sample of its rows, in memory.")
        matrix = self.schema_.encode(X, estimator=predictor.name)
        return drift_table(monitor, self.feature_importances_, [matrix])

    def trees_table(self, tree: int | None = None) -> "pyarrow.Table":
        """A PyArrow table with a row for each split and leaf of every tree, or of the one numbered `tree`."""
        from stagewise.explain.tree_table import tree_table

        groups = self.predictor().model.tree_groups()
        if not groups:
            raise ValueError(f"This {type(self).__name__} has no trees.")
        count = sum(group.forest.tree_count for group in groups)
        return tree_table(groups, self.schema_, check_integer("tree", tree, 0, count - 1, also=[None]))

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """scikit-learn's diagram and, once fitted, a summary. With `display="text"` there is neither."""
        diagram = super()._repr_html_
        if "model_" not in vars(self):
            return diagram
        notes = [*filter(None, [self.task_.decision_rule()]), *self.notes_]
        return lambda: (
            diagram() + summary_html(self.schema_, self.oof_evaluation_, self.feature_importances_, notes)
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Jupyter asks for this first, and scikit-learn's does not call `_repr_html_`."""
        bundle = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):
            bundle["text/html"] = self._repr_html_()
        return bundle

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _fitted_state(self) -> dict[str, Any]:
        """A model of format 1 stays whole, since its summaries cannot be made without the targets."""
        state = super()._fitted_state()
        if vars(self).get("row_hashes_") is None:
            return state
        warnings.warn(
            "This model comes from format 1, so its file still holds data of single training rows. "
            "Fit it again to get a file without them.",
            stacklevel=3,
        )
        return state | {name: vars(self)[name] for name in self._unsaved}

    def _check_loaded(self) -> None:
        check_fitted(vars(self))


def result_attributes(result: FitResult, schema: Schema, importances: Array) -> dict[str, Any]:
    """The fitted attributes that describe a model and its columns."""
    attributes = {
        "schema_": schema,
        "n_features_in_": schema.width,
        "model_": result.model,
        "n_estimators_": result.rounds,
        "feature_importances_": importances,
        "members_": result.members,
        "history_": result.history,
        "notes_": list(result.notes),
    }
    if schema.names is not None:
        attributes["feature_names_in_"] = np.array(schema.names, object)
    return attributes
