"""From the arguments of `fit` to a dataset that the loop can take."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stagewise.boosting.dataset import TARGET_SAMPLE, Dataset
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.fitting.arguments import EvalSet, FitArguments, Pieces, read_eval_set
from stagewise.fitting.scope import check_scope
from stagewise.learners.matrices import Blocks, MatrixOrBlocks, stacked
from stagewise.losses.base import Loss
from stagewise.losses.scope import check_row_scope
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import Peers
from stagewise.tables.schema import Schema, row_count, take_rows, union
from stagewise.tasks.base import Task, TaskSpec
from stagewise.validation import inputs
from stagewise.validation.constraints import constrained_columns

MOST_ROWS = 2**31 - 1  # the trees number rows in 32 bits
MOST_SCORES = 2**30
"""Rows times outputs on one machine. Each costs about 30 bytes in every fold."""
_VALIDATION = "The validation set (eval_set)"


@dataclass(frozen=True)
class ValidationRows:
    """The rows of an `eval_set` that have a positive weight: their positions `kept`, targets and weights."""

    given: EvalSet
    kept: Array
    y: Array
    weight: Array | None
    rows: RowNumbers


@dataclass(frozen=True)
class TrainingRows:
    """The user's rows, checked. Those of weight zero are dropped before anything is learned from them."""

    arguments: FitArguments
    spec: TaskSpec
    task: Task
    loss: Loss
    given: RowNumbers
    """The numbers of all the user's rows."""
    kept: Array | None
    """The positions of the rows of positive weight, or None if that is all of them."""
    rows: RowNumbers
    y: Array
    weight: Array | None
    validation: ValidationRows | None

    @property
    def peers(self) -> Peers:
        return self.arguments.peers

    @property
    def size(self) -> int:
        """How many rows the user gave this worker."""
        return len(self.given.numbers)

    def keep(self, array: Array) -> Array:
        """The entries of the rows of positive weight."""
        return array if self.kept is None else array[self.kept]

    def tables(self, rows: Array | None = None) -> Iterator[Any]:
        """The pieces of X, without the rows of weight zero; or only these `rows` of what is left."""
        X = self.arguments.X
        wanted = self.kept
        if rows is not None:
            wanted = rows if self.kept is None else self.kept[rows]
        start = 0
        for piece in X if isinstance(X, Pieces) else [X]:
            stop = start + row_count(piece)
            if wanted is not None:
                piece = take_rows(piece, wanted[slice(*np.searchsorted(wanted, [start, stop]))] - start)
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
        own = union(drafts) if isinstance(self.arguments.X, Pieces) else next(drafts, None)
        parts = [part for part in self.peers.gather(own) if part is not None]
        return (len(parts) > 1 and union(parts)) or parts[0]

    def matrix(self, schema: Schema, estimator: str = "the model") -> MatrixOrBlocks:
        """The features of the training rows. `estimator` is for messages."""

        def encoded(rows: Array | None = None) -> Iterator[Array]:
            return (schema.encode(table, estimator=estimator) for table in self.tables(rows))

        if isinstance(self.arguments.X, Pieces):
            return Blocks((self.y.shape[1], len(schema.sources)), encoded, encoded)
        return next(encoded())

    def dataset(self, schema: Schema, estimator: str) -> Dataset:
        """The training and validation rows as arrays, with the base scores."""
        outputs = self.loss.outputs(len(self.y))
        rows = self.y.shape[1]
        if outputs * rows > MOST_SCORES:
            raise ValueError(f"{rows:,} rows times {outputs:,} outputs is over the limit of {MOST_SCORES:,}.")
        offset = None
        if self.arguments.offset is not None:
            given = self.keep(inputs.column("offset", self.arguments.offset, self.size))
            offset = inputs.check_offset(given, rows, outputs)
        dataset = Dataset(
            self.matrix(schema, estimator),
            schema.level_counts,
            self.y,
            self.loss,
            self.rows,
            None if self.weight is None else relative_weights(self.weight, self.rows),
            offset,
            self._groups(),
            self.task.stratified,
        )
        if self.validation is not None:
            dataset = _with_validation(dataset, self.validation, schema, estimator)
        self.loss.check(dataset.y)
        if dataset.weight is not None:
            if not self.peers.reduce(np.array([(dataset.weight != 1).any()]), np.logical_or)[0]:
                dataset = replace(dataset, weight=None)
        check_scope(dataset, validated=self.validation is not None)
        dataset = dataset.started()
        check_row_scope(dataset.loss, dataset.y, dataset.base)
        return dataset

    def _groups(self) -> Array | None:
        if self.arguments.groups is None:
            return None
        groups = inputs.group_numbers("groups", self.arguments.groups, self.size, self.kept, self.peers)
        if self.loss.scope != "group" and _group_count(groups, self.peers) < 2:
            raise ValueError("groups has only one group, so no rows can be held out.")
        return groups


def _group_count(groups: Array, peers: Peers) -> int:
    return 1 + int(peers.reduce(np.array([groups.max(initial=0)]), np.maximum)[0])


def read_rows(arguments: FitArguments, spec: TaskSpec) -> TrainingRows:
    """Check the targets and the weights, and settle the task and the loss."""
    size = row_count(arguments.X)
    total = int(arguments.peers.reduce(np.array([size]))[0])
    if total > MOST_ROWS:
        raise ValueError(f"X has {total:,} rows, and the limit is {MOST_ROWS:,}.")
    if not total:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    target = spec.read(arguments.y, size)
    weight = inputs.check_weights(arguments.sample_weight, size)
    task, loss = spec.settle(target, weight, arguments.peers)
    weight = task.weigh(target, weight)
    kept = None
    if weight is not None and not weight.all():
        kept = np.flatnonzero(weight)
        target = target[kept]
        weight = weight[kept]
    y = task.encode(target)
    given = _numbered(arguments.numbers, size, arguments.peers)
    rows = given.among(kept)
    if not rows.total:
        raise ValueError("Every weight is zero, so there are no rows to learn from.")
    validation = None if arguments.eval_set is None else _read_validation(arguments, spec, task, len(y))
    return TrainingRows(arguments, spec, task, loss, given, kept, rows, y, weight, validation)


def _numbered(numbers: Array | None, size: int, peers: Peers) -> RowNumbers:
    return RowNumbers(np.arange(size, dtype=np.uint32) if numbers is None else numbers, peers)


def _read_validation(arguments: FitArguments, spec: TaskSpec, task: Task, targets: int) -> ValidationRows:
    given = read_eval_set(arguments.eval_set)
    if (given.offset is None) != (arguments.offset is None):
        raise ValueError("Give an offset for both the training rows and eval_set, as (X, y, weight, offset).")
    size = row_count(given.X)
    target = spec.read(given.y, size, _VALIDATION)
    weight = task.weigh(target, inputs.check_weights(given.weight, size), _VALIDATION)
    kept = np.arange(size) if weight is None else np.flatnonzero(weight)
    y = task.encode(target[kept], _VALIDATION)
    rows = _numbered(arguments.eval_numbers, size, arguments.peers).among(kept)
    if len(y) != targets or not rows.total:
        raise ValueError(f"{_VALIDATION} must have some rows, and as many targets as y.")
    return ValidationRows(
        given, kept, y, None if weight is None else relative_weights(weight[kept], rows), rows
    )


def _with_validation(dataset: Dataset, validation: ValidationRows, schema: Schema, estimator: str) -> Dataset:
    given = validation.given
    size = row_count(given.X)
    X = given.X if len(validation.kept) == size else take_rows(given.X, validation.kept)
    weight = None
    if dataset.weight is not None or validation.weight is not None:
        own = np.ones(len(validation.kept)) if validation.weight is None else validation.weight
        weight = np.concatenate([dataset.weights, own])
    offset = None
    if dataset.offset is not None:
        own = inputs.check_offset(given.offset, size, len(dataset.offset))[:, validation.kept]
        offset = np.hstack([dataset.offset, own])
    groups = None
    if given.groups is not None and dataset.groups is not None:
        groups = inputs.group_numbers("eval_groups", given.groups, size, validation.kept, dataset.peers)
        groups += _group_count(dataset.groups, dataset.peers)
    return replace(
        dataset,
        X=stacked(dataset.X, schema.encode(X, estimator=estimator)),
        y=np.hstack([dataset.y, validation.y]),
        weight=weight,
        offset=offset,
        validation_numbers=validation.rows.numbers,
        validation_groups=groups,
    )


def relative_weights(weight: Array, rows: RowNumbers) -> Array:
    """Only the ratios of weights matter, so give the median row a weight of 1."""
    return weight / np.median(rows.gather(weight, rows.sample(TARGET_SAMPLE)))
