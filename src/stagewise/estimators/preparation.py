"""From what a user passes to `fit` to a problem that the loop can take."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.boosting.problem import TARGET_SAMPLE, Problem, RowNumbers
from stagewise.estimators import inputs, targets
from stagewise.estimators.constraints import constrained_columns
from stagewise.learners.matrices import Blocks, Matrix, stacked
from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import ALONE, Peers
from stagewise.tables.schema import Schema, row_count, take_rows, union

MOST_ROWS = 2**31 - 1
MOST_SCORES = 2**30
"""Rows times outputs on one machine. Each costs about 30 bytes in every fold."""


class Pieces:
    """A table that is read a piece at a time, and can be read again. Subclasses define `__iter__`."""

    shape: tuple[int, int]

    def __iter__(self) -> Any:
        """Yield the pieces in order, each a table of any kind that `Schema` takes."""
        return iter(())


@dataclass
class Data:
    """The arguments of `fit`. On a cluster, one holder's rows: `numbers` are their places in the table."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    offset: Any = None
    eval_set: Any = None
    numbers: Array | None = None
    peers: Peers = ALONE
    eval_numbers: Array | None = None


def validation_parts(given: Any) -> tuple[Any, ...]:
    """An `eval_set` as (X, y, weight, offset)."""
    if isinstance(given, list) and len(given) == 1:
        given = given[0]
    if not isinstance(given, tuple | list) or not 2 <= len(given) <= 4 or isinstance(given[0], tuple):
        raise ValueError("eval_set must be one tuple: (X, y), (X, y, weight) or (X, y, weight, offset).")
    return (*given, None, None)[:4]


class Preparation:
    """Checks the rows, and drops those of weight zero before anything is learned from them."""

    def __init__(self, data: Data, classifier: bool, class_weight: Any = None) -> None:
        self.data, self.peers, self.classifier = data, data.peers, classifier
        self.size = row_count(data.X)
        self.total = int(self.peers.reduce(np.array([self.size]))[0])
        if self.total > MOST_ROWS:
            raise ValueError(f"X has {self.total:,} rows, and the limit is {MOST_ROWS:,}.")
        if not self.total:
            raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
        target = targets.read_target(data.y, self.size, warn=classifier)
        weight = inputs.check_weights(data.sample_weight, self.size)
        self.classes: Array | None = None
        self.factors: Array | None = None
        self.validation_kept = np.empty(0, np.intp)
        """The positions of the validation rows of positive weight, once `problem` has read them."""
        if classifier:
            self._find_classes(target, weight, class_weight)
        weight = self._weigh(target, weight, "y")
        self.kept = None if weight is None or weight.all() else np.flatnonzero(weight)
        self.weight = None if weight is None else self.keep(weight)
        self.y = self._encode_target(self.keep(target), "y")
        self.numbers = np.arange(self.size, dtype=np.uint32) if data.numbers is None else data.numbers
        self.rows = RowNumbers(self.numbers, self.peers).among(self.kept)
        if not self.rows.total:
            raise ValueError("Every weight is zero, so there are no rows to learn from.")

    def keep(self, array: Array) -> Array:
        return array if self.kept is None else array[self.kept]

    def _find_classes(self, target: Array, weight: Array | None, class_weight: Any) -> None:
        if target.ndim == 2:
            if class_weight is not None:
                raise ValueError("class_weight needs a single column of labels. Use sample_weight.")
            self.classes = np.arange(target.shape[1])
            return
        known = slice(None) if weight is None else (weight > 0) | ~inputs.missing(target)
        self.classes = targets.find_classes(target[known], self.peers)
        if class_weight is not None:
            numbers = targets.class_numbers(target[known], self.classes)
            totals = np.bincount(numbers, None if weight is None else weight[known], len(self.classes))
            self.factors = targets.class_weights(class_weight, self.classes, self.peers.reduce(totals))

    def _weigh(self, target: Array, weight: Array | None, name: str) -> Array | None:
        if self.factors is None or self.classes is None:
            return weight
        weight = np.ones(len(target)) if weight is None else weight.copy()
        weight[weight > 0] *= self.factors[targets.class_numbers(target[weight > 0], self.classes, name)]
        return weight

    def _encode_target(self, target: Array, name: str) -> Array:
        if self.classes is None:
            return np.ascontiguousarray(np.atleast_2d(inputs.finite_numbers(name, target).T))
        if target.ndim == 2:  # float32 holds labels exactly, in half the memory
            return targets.label_matrix(target, name).astype(np.float32)
        return targets.class_numbers(target, self.classes, name).astype(np.float32)[None]

    def tables(self, rows: Array | None = None) -> Any:
        """The pieces of X, without the rows of weight zero; or only these `rows` of what is left."""
        start, kept = 0, self.kept if rows is None else rows if self.kept is None else self.kept[rows]
        for piece in self.data.X if isinstance(self.data.X, Pieces) else [self.data.X]:
            stop = start + row_count(piece)
            if kept is not None:
                piece = take_rows(piece, kept[slice(*np.searchsorted(kept, [start, stop]))] - start)
            if row_count(piece):
                yield piece
            start = stop

    def schema(self, categorical_features: Any, monotonic_cst: Any = None) -> Schema:
        """Describe the whole table. An ordered category under a monotone constraint keeps its order."""
        draft = self._draft(categorical_features, [])
        if draft.partly_dates:
            draft = self._draft(categorical_features, draft.partly_dates)
        return draft.finished(ranked=constrained_columns(monotonic_cst, draft))

    def _draft(self, categorical_features: Any, not_dates: list[int]) -> Schema:
        drafts = (Schema.draft(table, categorical_features, not_dates) for table in self.tables())
        own = union(drafts) if isinstance(self.data.X, Pieces) else next(drafts, None)
        parts = [part for part in self.peers.gather(own) if part is not None]
        return (len(parts) > 1 and union(parts)) or parts[0]

    def _matrix(self, schema: Schema, estimator: str) -> Matrix:
        def encoded(rows: Array | None = None) -> Any:
            return (schema.encode(table, estimator=estimator) for table in self.tables(rows))

        if isinstance(self.data.X, Pieces):
            return Blocks((self.y.shape[1], len(schema.sources)), encoded, encoded)
        return next(encoded())

    def encoded_by(self, schema: Schema, problem: Problem) -> Problem:
        """The problem with the features that another schema of the same columns gives its training rows."""
        other = copy.copy(problem)
        other.X = self._matrix(schema, "the model")
        other.level_counts = schema.level_counts
        return other

    def _groups(self) -> Array | None:
        if self.data.groups is None:
            return None
        groups = self.keep(inputs.column("groups", self.data.groups, self.size))
        if groups.ndim != 1 or inputs.missing(groups).any():
            raise ValueError("groups must be one column with no missing values.")
        own, inverse = np.unique(
            groups.astype(str) if groups.dtype == object else groups, return_inverse=True
        )
        every = np.unique(np.concatenate([part for part in self.peers.gather(own) if len(part)]))
        if len(every) < 2:
            raise ValueError("groups has only one group, so no rows can be held out.")
        return np.searchsorted(every, own)[inverse]

    def problem(self, schema: Schema, loss: Loss, estimator: str) -> Problem:
        outputs = loss.outputs(len(self.y))
        if outputs * self.y.shape[1] > MOST_SCORES:
            raise ValueError(
                f"{self.y.shape[1]:,} rows times {outputs:,} outputs is over the limit of {MOST_SCORES:,}."
            )
        X, y, weight, offset = self._matrix(schema, estimator), self.y, self.weight, None
        if weight is not None:  # only ratios matter, so the median row has weight 1
            weight = _relative(weight, self.rows)
        if self.data.offset is not None:
            given = self.keep(inputs.column("offset", self.data.offset, self.size))
            offset = inputs.check_offset(given, y.shape[1], outputs)
        judging = None
        if self.data.eval_set is not None:
            X_eval, y_eval, weight_eval, offset_eval, judging = self._validation(schema, estimator, outputs)
            if weight is not None or weight_eval is not None:
                parts = zip((weight, weight_eval), (y, y_eval), strict=True)
                weight = np.concatenate([np.ones(t.shape[1]) if w is None else w for w, t in parts])
            X, y = stacked(X, X_eval), np.hstack([y, y_eval])
            offset = None if offset is None else np.hstack([offset, offset_eval])
        loss.check(y)
        if weight is not None and not self.peers.reduce(np.array([(weight != 1).any()]), np.logical_or)[0]:
            weight = None
        stratified = self.classifier and len(y) == 1
        return Problem(
            X, schema.level_counts, y, weight, offset, self.rows, loss, self._groups(), stratified, judging
        )

    def _validation(
        self, schema: Schema, estimator: str, outputs: int
    ) -> tuple[Matrix, Array, Array | None, Any, Array]:
        X, y, weight, offset = validation_parts(self.data.eval_set)
        if (offset is None) != (self.data.offset is None):
            raise ValueError(
                "Give an offset for both the training rows and eval_set, as (X, y, weight, offset)."
            )
        rows, name = row_count(X), "The validation set (eval_set)"
        target = targets.read_target(y, rows, name=name)
        weight = self._weigh(target, inputs.check_weights(weight, rows), name)
        kept = np.arange(rows) if weight is None else np.flatnonzero(weight)
        self.validation_kept = kept
        y = self._encode_target(target[kept], name)
        numbers = (
            np.arange(rows, dtype=np.uint32) if self.data.eval_numbers is None else self.data.eval_numbers
        )
        places = RowNumbers(numbers, self.peers).among(kept)
        if len(y) != len(self.y) or not places.total:
            raise ValueError(f"{name} must have some rows, and as many targets as y.")
        return (
            schema.encode(X if len(kept) == rows else take_rows(X, kept), estimator=estimator),
            y,
            None if weight is None else _relative(weight[kept], places),
            None if offset is None else inputs.check_offset(offset, rows, outputs)[:, kept],
            places.numbers,
        )


def _relative(weight: Array, rows: RowNumbers) -> Array:
    return weight / np.median(rows.gather(weight, rows.sample(TARGET_SAMPLE)))
