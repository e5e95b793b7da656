"""The table that a report is given, and which of its rows can be scored honestly."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stagewise.boosting.imprint import Imprint, rounded_hashes
from stagewise.estimators.inputs import check_weights, column
from stagewise.estimators.scoring import predictions, probabilities
from stagewise.estimators.targets import read_target
from stagewise.learners.matrices import Matrix, take_rows
from stagewise.report.scores import encode_targets
from stagewise.runtime.arrays import Array


@dataclass(frozen=True)
class Table:
    """The rows of positive weight, encoded. `numbers` are their places among the user's `size` rows."""

    X: Matrix
    y: Array | None
    weight: Array | None
    offset: Array | None
    numbers: Array
    size: int

    @classmethod
    def read(cls, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> "Table":
        matrix = model._encode(X)
        size = matrix.shape[0]
        weight = check_weights(sample_weight, size)
        kept = np.arange(size) if weight is None else np.flatnonzero(weight)
        if not len(kept):
            raise ValueError("X has no rows, or none of positive weight, so there is nothing to report on.")
        if y is not None:
            y = encode_targets(model, read_target(y, size)[kept])
            if len(y) != target_count(model):
                raise ValueError(
                    f"y has {len(y)} column(s), but the model has {target_count(model)} target(s)."
                )
        offset = None if offset is None else column("offset", offset, size)[kept]
        model._offset(offset, len(kept))
        return cls(take_rows(matrix, kept), y, None if weight is None else weight[kept], offset, kept, size)

    def sample(self, most: int) -> Array:
        """The positions of at most this many rows, in order, the same every time."""
        count = len(self.numbers)
        return np.sort(np.random.default_rng(0).choice(count, min(most, count), replace=False))

    def feature(self, number: int, rows: Array | slice = slice(None)) -> Array:
        if isinstance(self.X, np.ndarray):
            return self.X[rows, number].astype(np.float64)
        return self.X[:, [number]].toarray()[rows, 0].astype(np.float64)


@dataclass(frozen=True)
class Scored:
    """Targets (one a row) and predictions. `fresh` masks the rows that equal no training row, if some do."""

    y: Array
    predicted: Array
    weight: Array | None
    title: str
    about: str
    flattering: bool = False
    fresh: Array | None = None


def target_count(model: Any) -> int:
    return 1 if model.model_.link in ("softmax", "sorted") else len(model.model_.base)


def from_raw(model: Any, raw: Array) -> Array:
    """Values or probabilities, with a column for each."""
    convert = probabilities if hasattr(model, "classes_") else predictions
    return convert(model.model_.link, raw).reshape(raw.shape[1], -1)


def choose_rows(model: Any, table: Table) -> Scored:
    """Out-of-fold predictions if this is the training table and there are any; otherwise the model's own."""
    assert table.y is not None
    imprint, hashes = model.imprint_, rounded_hashes(table.X, table.y)
    places = imprint.places(hashes, table.numbers, table.size)
    if places is not None and model.held_out_ is not None:
        return _out_of_fold(model, table, places)
    count, predicted = len(hashes), from_raw(model, model._raw(table.X, table.offset))
    if places is not None:
        about = (
            f"These are the {count:,} rows that the model was fitted to, and it keeps no out-of-fold "
            "predictions for them. The scores are not held out, and overstate how it does on new rows."
        )
        return Scored(table.y, predicted, table.weight, "training rows", about, flattering=True)
    if warning := overlap_warning(imprint, hashes):
        fresh = ~np.isin(hashes, imprint.hashes)
        known = fresh if imprint.complete and fresh.any() else None
        title = "rows that include training rows"
        return Scored(table.y, predicted, table.weight, title, warning, flattering=True, fresh=known)
    compared = (
        "a training row" if imprint.complete else f"any of a sample of {len(imprint.rows):,} training rows"
    )
    about = f"The model predicted all {count:,} rows given. None of them equals {compared}."
    if model.history_ and model.held_out_ is None:
        about += " If they were the fit's eval_set, they chose the rounds, which flatters the scores."
    return Scored(table.y, predicted, table.weight, "new rows", about)


def overlap_warning(imprint: Imprint, hashes: Array) -> str | None:
    """What to say of scores on rows with these hashes, if some of them are training rows."""
    if not (count := imprint.overlap(hashes)):
        return None
    return (
        f"{'' if imprint.complete else 'About '}{count:,} of the {len(hashes):,} rows equal a training row "
        "in every column and in the target. Unless such copies also occur in new data, the scores are not "
        "held out, and overstate how the model does."
    )


def _out_of_fold(model: Any, table: Table, places: Array) -> Scored:
    assert table.y is not None
    held = model.held_out_
    at = np.searchsorted(held.rows, places).clip(max=len(held.rows) - 1)
    found = held.rows[at] == places
    which = f"Its {len(found):,} rows"
    if not found.all():
        which = f"The folds held out {found.sum():,} of its {len(found):,} rows. Only those"
    about = (
        f"This is the training table. {which} are scored, by out-of-fold predictions from models that were "
        "not fitted to them. The same folds chose the rounds and the blend, so the scores can be a little "
        "optimistic."
    )
    weight = None if table.weight is None else table.weight[found]
    predicted = from_raw(model, held.scores[:, at[found]])
    return Scored(table.y[:, found], predicted, weight, "out-of-fold predictions", about)
