"""Tables that help to act on predictions: alerts for a rare class, and actual against expected amounts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.text import spell_number
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.prediction_bins import PredictionBins

_ALERT_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_RARE = 2 / 3  # of an even share. With two classes, one is rare if the other has twice its rows
_MOST_TABLES = 3  # more would scroll the scores out of sight
_DECILES = 10


class DecisionTable(NamedTuple):
    """Rows of text under their `headings`, and a sentence that says how to read them."""

    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    caption: str


class AlertCurve(NamedTuple):
    """What comes of flagging the rows likeliest to be of the class `name`, from the fewest to all of them."""

    name: str
    rows: Array
    rate: Array
    precision: Array
    recall: Array

    @property
    def share(self) -> float:
        """The class's share of all rows, which is the precision of flagging at random."""
        return float(self.precision[-1])


def rare_class_curves(evaluation: Evaluation, names: Sequence[str], choices: int) -> list[AlertCurve]:
    """Curves for the rarest of the binned classes, where each row has one of that many `choices`."""
    curves = []
    for bins in evaluation.bins:
        share = bins.weight @ bins.actual
        if not 0 < share < 1 or len(bins.rows) == 1:
            continue
        if len(evaluation.bins) == 1 and share > 0.5:  # two classes have the bins of the second
            curves.append(_alert_curve(names[0], bins.rows, bins.weight, 1 - bins.actual))
        else:
            curves.append(
                _alert_curve(names[bins.output], *map(np.flip, (bins.rows, bins.weight, bins.actual)))
            )
    rare = [curve for curve in curves if curve.share < _RARE / choices]
    return sorted(rare, key=lambda curve: curve.share)[:_MOST_TABLES]


def _alert_curve(name: str, rows: Array, weight: Array, actual: Array) -> AlertCurve:
    """Accumulate bins, the likeliest first."""
    rate = np.cumsum(weight)
    found = np.cumsum(weight * actual)
    return AlertCurve(name, np.cumsum(rows), rate, found / rate, found / found[-1])


def alert_table(curve: AlertCurve) -> DecisionTable:
    """The points of a curve that lie nearest to the usual alert rates."""
    nearest = {int(np.abs(curve.rate[:-1] - rate).argmin()) for rate in _ALERT_RATES}
    rows: list[tuple[str, ...]] = [
        (
            f"{curve.rate[at]:.1%}",
            f"{curve.rows[at]:,}",
            f"{curve.precision[at]:.1%}",
            f"{curve.recall[at]:.1%}",
            f"{curve.precision[at] / curve.share:.1f}",
        )
        for at in sorted(nearest)
    ]
    caption = (
        f"If the rows likeliest to be {curve.name} are flagged, precision is the share of them that are, and "
        f"recall the share of all such rows that is found. Lift is precision over the "
        f"{100 * curve.share:.3g}% of flagging at random."
    )
    return DecisionTable(
        (f"Alert rate for {curve.name}", "Rows", "Precision", "Recall", "Lift"), rows, caption
    )


def actual_against_expected(evaluation: Evaluation, names: Sequence[str]) -> list[DecisionTable]:
    """For each of the first targets, its totals by decile of the prediction. Weighted rows give means."""
    what = "Weighted means" if evaluation.weighted else "Totals"
    tables = []
    for bins in evaluation.bins[:_MOST_TABLES]:
        name = names[bins.output]
        deciles = bins.merged(_DECILES)
        numbers = [str(number + 1) for number in range(len(deciles.rows))]
        rows = _amounts(numbers, deciles, evaluation.weighted)
        rows += _amounts(["All"], bins.merged(1), evaluation.weighted)
        suffix = " mean" if evaluation.weighted else ""
        headings = (
            f"Decile of predicted {name}",
            "Rows",
            f"Actual{suffix}",
            f"Expected{suffix}",
            "Actual / expected",
        )
        caption = f"{what} of {name}, from the lowest predictions to the highest. Equal ones share a decile."
        tables.append(DecisionTable(headings, rows, caption))
    return tables


def _amounts(labels: list[str], bins: PredictionBins, as_means: bool) -> list[tuple[str, ...]]:
    scale = 1 if as_means else bins.rows
    return [
        (
            label,
            f"{rows:,}",
            spell_number(actual),
            spell_number(expected),
            f"{actual / expected:.2f}" if expected else "",
        )
        for label, rows, actual, expected in zip(
            labels, bins.rows, scale * bins.actual, scale * bins.predicted, strict=True
        )
    ]
