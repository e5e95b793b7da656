"""`fit`, for the estimators of tables."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

import stagewise
from stagewise.boosting.calibration.choice import calibrate, corrected
from stagewise.boosting.digest import row_hashes, table_digest
from stagewise.boosting.journal import Journal
from stagewise.boosting.oversight import Oversight, Progress
from stagewise.boosting.problem import Problem
from stagewise.boosting.pruning import prune
from stagewise.boosting.results import HeldOut, Result, mean_by_row
from stagewise.distributed import is_dask
from stagewise.estimators.checkpoints import data_fingerprint, open_checkpoint, remove_checkpoint, settings_of
from stagewise.estimators.folding import FoldPlan
from stagewise.estimators.inputs import check_choice, check_number, seed_of
from stagewise.estimators.metrics import task_of
from stagewise.estimators.offsets import find_offset_columns, separate_offsets
from stagewise.estimators.out_of_fold import evaluate_out_of_fold
from stagewise.estimators.persistence import Saveable, Unsaved
from stagewise.estimators.preparation import Data, Preparation
from stagewise.estimators.scorers import held_out_scorer
from stagewise.estimators.screening import Screened, screen
from stagewise.losses import Loss, named_losses
from stagewise.losses.function import FunctionLoss
from stagewise.losses.logistic import LogisticLoss
from stagewise.losses.quantile import QuantileLoss
from stagewise.losses.softmax import SoftmaxLoss
from stagewise.losses.squared import SquaredError
from stagewise.runtime.files import StrPath
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema

Callback = Callable[[Progress], bool | None]
Opener = Callable[[str], Journal]
"""Opens the checkpoint, given the fingerprint of the data."""
MOST_GATHERED_SCORES = 1_000_000
_NO_BEARING = ("n_jobs", "verbose", "time_limit")  # on which trees grow


class TableFitter(Saveable, ABC):
    """Prepares the table, has a subclass boost it, and keeps what was learned."""

    _saved = (
        *Saveable._saved,
        "schema_",
        "model_",
        "classes_",
        "n_estimators_",
        "feature_importances_",
        "members_",
        "history_",
        "notes_",
        "uses_offset_",
        "offset_columns_",
        "calibration_",
        "digest_",
        "oof_evaluation_",
    )
    _unsaved = ("held_out_", "imprint_")
    loss: Any
    quantile: Any = None
    class_weight: Any = None
    time_limit: Any = None
    scoring: Any
    cv: Any
    categorical_features: Any
    exposure: Any
    offset: Any
    monotonic_cst: Any
    handle_unknown: str
    random_state: Any
    n_jobs: Any
    verbose: Any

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
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, Unsaved):
                raise ValueError(f"{name} was {value.description}, which a file cannot hold. Set it again.")
        self._check_parameters()
        data = Data(X, y, sample_weight, groups, offset, eval_set)
        listeners = [callbacks] if callable(callbacks) else list(callbacks or ())
        with ExitStack() as stack:
            if self.verbose:
                from stagewise.estimators.progress import progress_display

                listeners.append(stack.enter_context(progress_display()))
            seed, opener = seed_of(self.random_state), self._checkpoint_opener(checkpoint)
            if is_dask(X):
                from stagewise.estimators.partitioned import learn_partitions

                fitted = learn_partitions(self, data, listeners, seed, opener)
            else:
                fitted = self._learn(data, listeners, seed, opener)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(fitted)
        if checkpoint is not None:
            remove_checkpoint(checkpoint)
        return self

    def _check_parameters(self) -> None:
        thread_count(self.n_jobs)
        check_number("time_limit", self.time_limit, also=[None])

    @abstractmethod
    def _boost(self, problem: Problem, schema: Schema, plan: FoldPlan, oversight: Oversight) -> Result:
        """Fit the model."""

    @property
    def _stops_itself(self) -> bool:
        """Whether held-out rows choose the number of rounds."""
        return True

    def _known_schema(self, preparation: Preparation) -> Schema:
        return preparation.schema(self.categorical_features, self.monotonic_cst)

    def _screen(self, schema: Schema, problem: Problem) -> Screened:
        return screen(schema, problem, self.handle_unknown == "error")

    def _checkpoint_opener(self, path: StrPath | None) -> Opener | None:
        if path is None:
            return None
        settings = {"release": stagewise.__version__, "estimator": type(self).__name__}
        settings |= settings_of(
            {k: v for k, v in self.get_params(deep=False).items() if k not in _NO_BEARING}
        )
        return lambda fingerprint: open_checkpoint(path, fingerprint, settings)

    def _learn(
        self, data: Data, callbacks: list[Callback], seed: int, journal: Opener | None, spent: float = 0
    ) -> dict[str, Any]:
        """Return the fitted attributes. On a cluster every holder of rows runs this.

        `spent` seconds of the time limit have already passed.
        """
        began = time.monotonic() - spent
        preparation = Preparation(data, is_classifier(self), self.class_weight)
        schema, loss = self._known_schema(preparation), self._make_loss(preparation)
        columns = find_offset_columns(schema, self.exposure, self.offset)
        given = preparation.problem(schema, loss, type(self).__name__)
        problem = separate_offsets(given, schema, columns)
        scorer = held_out_scorer(self.scoring, preparation, problem, schema)
        screened = self._screen(schema, problem)
        schema, problem = screened.schema, screened.problem
        threads = thread_count(self.n_jobs) if data.peers.count == 1 else 1
        oversight = Oversight(threads, callbacks, began + (self.time_limit or math.inf))
        oversight.journal = journal(data_fingerprint(problem)) if journal else None
        plan = FoldPlan(problem, preparation, self.cv, scorer, seed)
        result = self._boost(problem, schema, plan, oversight)
        result = corrected(result, given.weights, self._stops_itself, threads)
        held_out = _held_out(result, preparation, oversight)
        schema, result.model, held_out["calibration_"] = prune(
            schema, result.model, held_out["calibration_"], self.handle_unknown == "error"
        )
        # A table is recognised as the model reads it.
        if columns or screened.blanked or schema is not screened.schema:
            problem = preparation.encoded_by(schema, problem)
        # Encoded again, X has no validation rows.
        hashes = row_hashes(problem.X, problem.y[:, : problem.X.shape[0]])
        fitted = {
            **result.attributes(schema.sources),
            "schema_": schema,
            "n_features_in_": schema.width,
            "notes_": screened.notes + plan.notes + result.notes,
            "uses_offset_": given.offset is not None,
            "offset_columns_": columns,
            "digest_": table_digest(hashes[: problem.size], problem.peers),
            "oof_evaluation_": evaluate_out_of_fold(
                task_of(self), result, given.weights, preparation.factors
            ),
            **held_out,
        }
        if schema.names is not None:
            fitted["feature_names_in_"] = np.array(schema.names, object)
        if preparation.classes is not None:
            fitted["classes_"] = preparation.classes
        return fitted

    def _make_loss(self, preparation: Preparation) -> Loss:
        default: Loss = SquaredError()
        if (classes := preparation.classes) is not None:
            default = (
                SoftmaxLoss(len(classes)) if len(classes) > 2 and len(preparation.y) == 1 else LogisticLoss()
            )
        if self.quantile is not None and self.loss != "quantile":
            raise ValueError(f"quantile is set, but it needs loss='quantile', not {self.loss!r}.")
        if isinstance(self.loss, Loss):
            if classes is not None and self.loss.link != default.link:
                raise ValueError(f"A loss for these labels needs the link {default.link!r}.")
            return self.loss
        if callable(self.loss):
            return FunctionLoss(self.loss, default)
        if check_choice("loss", self.loss, named_losses() if classes is None else ["log_loss"]) != "quantile":
            return named_losses()[self.loss]() if classes is None else default
        given = np.atleast_1d(0.5 if self.quantile is None else self.quantile).tolist()
        levels = [check_number("quantile", level, 0, 1) for level in given]
        if not levels or levels[-1] == 1 or (np.diff(levels) <= 0).any():
            raise ValueError(f"quantile must be below 1, and several must rise; not {self.quantile!r}.")
        return QuantileLoss(levels)


def _held_out(result: Result, preparation: Preparation, oversight: Oversight) -> dict[str, Any]:
    """The out-of-fold scores, by the user's row numbers, and the calibration that they give."""
    judges = result.judges
    if not judges.total:
        return {"held_out_": None, "calibration_": None}
    rows, scores = mean_by_row(judges, result.scores)
    calibration = calibrate(result, preparation.classifier, oversight.threads)
    own = rows < judges.problem.size
    if preparation.peers.count > 1:
        count = preparation.peers.reduce(np.array([np.count_nonzero(own) * len(scores)]))[0]
        if count > MOST_GATHERED_SCORES:
            result.notes.append(
                f"oof_prediction_ is left out: its {count:,} scores stay on the workers, "
                f"since at most {MOST_GATHERED_SCORES:,} may travel."
            )
            return {"held_out_": None, "calibration_": calibration}
    parts = preparation.peers.gather((preparation.keep(preparation.numbers)[rows[own]], scores[:, own]))
    numbers, values = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    order = np.argsort(numbers)
    held_out = HeldOut(preparation.total, numbers[order].astype(np.int64), values[:, order])
    return {"held_out_": held_out if len(numbers) else None, "calibration_": calibration}
