"""How well predictions did, in summaries that hold nothing of any one row."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record
from stagewise.tasks.metrics import Predicted, Score
from stagewise.tasks.prediction_bins import PredictionBins, bin_predictions

_MOST_BINNED_OUTPUTS = 20  # each takes a sort of the rows, and 4 kB in the file
_MOST_CONFUSED_CLASSES = 15  # as many as a page can show side by side


@record("confusion", "classes counts")
@dataclass(frozen=True, eq=False)
class Confusion:
    """Counts of rows by true and predicted class. Any last row and column pool those not in `classes`."""

    classes: Array
    counts: Array

    def __post_init__(self) -> None:
        expect(self.classes, "the confused classes", np.int64, None)
        expect(self.counts, "the confusion matrix", np.int64, len(self.counts), len(self.counts))
        if len(self.counts) - len(self.classes) not in (0, 1):
            raise ValueError("the confusion matrix does not match its classes")


@record("evaluation", "rows weighted scores bins coverage confusion")
@dataclass(frozen=True, eq=False)
class Evaluation:
    """Summaries of `rows` predictions. `coverage` is the share of targets at or below each quantile."""

    rows: int
    weighted: bool
    scores: list[Score]
    bins: list[PredictionBins]
    coverage: Array
    confusion: Confusion | None

    def __post_init__(self) -> None:
        expect(self.coverage, "the coverage of quantiles", np.float64, None)
        if not (
            type(self.rows) is int
            and all(isinstance(score, Score) for score in self.scores)
            and all(isinstance(bins, PredictionBins) for bins in self.bins)
            and isinstance(self.confusion, Confusion | None)
        ):
            raise ValueError("the summary of scores is not valid")


def summarize(
    rows: Predicted,
    scores: list[Score],
    bins: list[PredictionBins],
    coverage: Array | None = None,
    confusion: Confusion | None = None,
) -> Evaluation:
    """Put a task's summaries of some rows together."""
    coverage = np.empty(0) if coverage is None else coverage
    return Evaluation(len(rows.values), rows.weight is not None, scores, bins, coverage, confusion)


def largest(sizes: Array, count: int) -> Array:
    """The positions of the `count` largest sizes, in rising order of position."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def bins_by_target(rows: Predicted) -> list[PredictionBins]:
    """Bins for each of the first targets or, for one target, for its middle column."""
    if len(rows.y) == 1:
        return _bins(rows, {rows.values.shape[1] // 2: rows.y[0]})
    return _bins(rows, dict(enumerate(rows.y[:_MOST_BINNED_OUTPUTS])))


def bins_by_class(rows: Predicted) -> list[PredictionBins]:
    """Bins for the second of two classes, or for the commonest of more."""
    chosen = [1] if rows.values.shape[1] == 2 else largest(_class_sizes(rows), _MOST_BINNED_OUTPUTS).tolist()
    return _bins(rows, {number: rows.y[0] == number for number in chosen})


def _bins(rows: Predicted, outcomes: dict[int, Array]) -> list[PredictionBins]:
    """Bins of some columns of the values against their `outcomes`; none if the rows are too few."""
    if len(rows.values) < MIN_ROWS:
        return []
    weight = rows.weights
    with np.errstate(over="ignore", invalid="ignore"):  # the squares of vast targets are infinite
        return [bin_predictions(at, rows.values[:, at], actual, weight) for at, actual in outcomes.items()]


def _class_sizes(rows: Predicted) -> Array:
    return np.bincount(rows.y[0].astype(np.intp), minlength=rows.values.shape[1])


def confusion(rows: Predicted, chosen: Array) -> Confusion:
    """`chosen` is the number of each row's predicted class. Rows are counted, whatever their weights."""
    classes = rows.values.shape[1]
    kept = largest(_class_sizes(rows), _MOST_CONFUSED_CLASSES)
    size = min(classes, len(kept) + 1)
    places = np.full(classes, len(kept))
    places[kept] = np.arange(len(kept))
    cells = places[rows.y[0].astype(np.intp)] * size + places[chosen]
    counts = np.bincount(cells, minlength=size**2).reshape(size, size)
    return Confusion(kept.astype(np.int64), counts.astype(np.int64))
