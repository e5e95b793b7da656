"""What an expert would notice about a finished fit, in a sentence each."""

from collections.abc import Collection

import numpy as np

from stagewise.boosting.results import FitResult
from stagewise.checks.leaks import leaking_shares
from stagewise.checks.sample import TrainingSample
from stagewise.checks.wild_targets import wild_target_notes
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.tables.schema import Schema, listing
from stagewise.tasks.base import Task

_LEAK_COLUMNS = 4  # a leaking column is among the model's strongest
_LEAK_ROWS = 4000  # they show a leak as plainly as the whole table
_ID_IMPORTANCE = 0.2
_STANDARD_ERRORS = 2  # a smaller gain over a constant could be chance
_CLEAR_GAIN = 0.1  # of the loss. Where a few rows bring so much, its standard error is large but it is real.


def findings(
    result: FitResult,
    sample: TrainingSample,
    schema: Schema,
    task: Task,
    importances: Array,
    stops_itself: bool,
    offset_columns: Collection[int],
) -> list[str]:
    """The sentences for `notes_`, the gravest first. None holds a row's value."""
    is_constant = _no_better_than_constant(result)
    with np.errstate(all="ignore"):  # the squares of vast targets are infinite
        notes = [] if is_constant else _suspect_columns(sample, schema, task, importances)
        notes += wild_target_notes(sample.dataset, sample.chosen)
    if is_constant:
        notes.append("The model is no better than a constant: its held-out loss shows no gain beyond chance.")
    elif stops_itself and result.folds.total and result.rounds <= 1:
        notes.append("Boosting stopped at once, after its first round, so the model has learned little.")
    used = np.bincount(schema.sources, result.model.used_features()) > 0
    used[list(offset_columns)] = True
    return [*notes, *_flat_columns(sample, schema, used), *_date_columns(schema)]


def _no_better_than_constant(result: FitResult) -> bool:
    """Whether the held-out rows fail to show a gain. Without such rows, whether the model is a constant."""
    folds = result.folds
    if not result.model.used_features().any():
        return True
    if not folds.total:
        return False
    constant = folds.loss.values(folds.y, folds.collect(folds.dataset.start_scores_at(folds.rows)))
    gains = constant - folds.loss.values(folds.y, folds.collect(result.scores))
    weight = folds.weight / folds.weight.sum()
    gain = (gains * weight).sum()
    error = np.hypot.reduce((gains - gain) * weight)  # squares could overflow
    return bool(gain <= min(_STANDARD_ERRORS * error, _CLEAR_GAIN * abs((constant * weight).sum())))


def _suspect_columns(sample: TrainingSample, schema: Schema, task: Task, importances: Array) -> list[str]:
    """The strongest columns that are ids, or that give the target away. One column alone is a curve."""
    if schema.width == 1:
        return []
    strongest = np.argsort(-importances, kind="stable")[:_LEAK_COLUMNS]
    strongest = strongest[importances[strongest] > 0]
    features = schema.first_features[strongest]
    dataset = sample.dataset
    y = dataset.rows.gather_columns(dataset.y, sample.chosen)
    rows = np.linspace(0, y.shape[1] - 1, min(y.shape[1], _LEAK_ROWS)).astype(np.intp)
    is_category = schema.level_counts[features] > 0
    shares = leaking_shares(sample.columns(features)[:, rows], is_category, y[:, rows], task)
    identifiers = sample.identifiers()
    notes = []
    for position, feature, share in zip(strongest.tolist(), features, shares, strict=True):
        column = schema.column(position)
        if feature in identifiers and column.text is None and importances[position] >= _ID_IMPORTANCE:
            notes.append(
                f"Column {column.name!r} looks like an id or a row number, yet has "
                f"{importances[position]:.0%} of the importance: check that its order, or its repeats, "
                "will mean the same for new rows."
            )
        elif share:
            notes.append(
                f"Column {column.name!r} all but gives the target away, explaining {share:.1%} of "
                f"the variation in {'it' if task.targets == 1 else 'one'} alone: check that it is known "
                "at the time of prediction, and is not derived from the target."
            )
    return notes


def _flat_columns(sample: TrainingSample, schema: Schema, used: Array) -> list[str]:
    """The unused columns that have one value or none. Ids that are left out have their own note."""
    if is_sparse(sample.X):
        return []
    unused = np.flatnonzero(~used & ~np.isin(schema.first_features, sample.dataset.identifiers))
    values = sample.columns(schema.first_features[unused])
    is_flat = (values == values[:, :1]).all(axis=1) | np.isnan(values).all(axis=1)
    names = [column.name for column in map(schema.column, unused[is_flat].tolist()) if column.text is None]
    if not names or sample.dataset.total < 2:
        return []
    return [f"{_subject(names)} left out, for being empty, constant or nearly so."]


def _date_columns(schema: Schema) -> list[str]:
    names = [column.name for column in schema.special.values() if column.kind == "datetime"]
    if not names:
        return []
    return [
        f"{_subject(names)} read as {'a date' if len(names) == 1 else 'dates'}, with the calendar's parts."
    ]


def _subject(names: list[str]) -> str:
    return f"Column {names[0]!r} is" if len(names) == 1 else f"Columns {listing(names)} are"
