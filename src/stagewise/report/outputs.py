"""The parts of the report that depend on what a model predicts: numbers, quantiles, classes or labels."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stagewise.estimators.base import TableEstimator
from stagewise.report import pictures
from stagewise.report.effects import Effect
from stagewise.report.pictures import MOST_LINES, Picture, label, picture
from stagewise.runtime.arrays import Array
from stagewise.tasks.evaluation import Evaluation, largest
from stagewise.tasks.regression import Quantiles

_BARS = "A dot is the mean of a group of rows, and a bar one standard deviation of their residuals."


class ConfusionTable(NamedTuple):
    """Rows are true classes and columns predicted ones. `shares` add up to 1 along each row."""

    names: list[str]
    counts: Array
    shares: Array


class Outputs:
    """`names` are those of the predictions' columns, and `shown` are the ones that get a line."""

    def __init__(self, model: TableEstimator, targets: Sequence[str], evaluation: Evaluation | None) -> None:
        task = model.task_
        self.model = model
        self.targets = list(targets)
        self.quantiles = task.levels if isinstance(task, Quantiles) else ()
        self.classifier = task.discrete
        self.several = task.targets > 1
        self.names = task.output_names(targets)
        count = model.model_.outputs
        self.shown = np.unique(np.linspace(0, count - 1, min(count, MOST_LINES)).round().astype(np.intp))
        if self.several:
            self.shown = np.arange(len(self.shown))
        elif self.classifier:
            self.shown = np.array([1]) if count == 1 else _commonest_classes(model, evaluation)

    @property
    def task(self) -> str:
        if self.classifier:
            return f"{len(self.names):,} {'labels' if self.several else 'classes'}"
        loss = self.model.loss if isinstance(self.model.loss, str) else "a custom"
        return f"regression with {loss.replace('_', ' ')} loss"

    @property
    def legend(self) -> list[tuple[str, str]]:
        """The name and colour of each line in the pictures."""
        return [
            (label(self.names[at]), color) for at, color in zip(self.shown, pictures.COLORS, strict=False)
        ]

    def against_truth(self, evaluation: Evaluation) -> list[Picture]:
        shown = [bins for bins in evaluation.bins if bins.output in self.shown]
        if self.classifier:
            caption = "Calibration: how often a class occurs at each probability. The dashed line is perfect."
            return [picture(caption, partial(pictures.calibration, shown))]
        if self.several:
            return [
                picture(
                    f"Truth against prediction: {self.names[bins.output]}. {_BARS}",
                    partial(pictures.truth, bins),
                )
                for bins in shown
            ]
        (bins,) = evaluation.bins
        which = f" ({self.names[bins.output]})" if self.quantiles else ""
        return [
            picture(f"Truth against prediction{which}. {_BARS}", partial(pictures.truth, bins)),
            picture(f"Residuals{which}. {_BARS}", partial(pictures.residuals, bins)),
        ]

    def precision_recall(self, evaluation: Evaluation) -> Picture | None:
        """The curves of the rare classes, if there are any."""
        curves = self.model.task_.alert_curves(evaluation, self.targets)
        caption = "Precision against recall, as more rows are flagged. A dashed line is flagging at random."
        return picture(caption, partial(pictures.precision_recall, curves)) if curves else None

    def coverage(self, evaluation: Evaluation) -> list[tuple[float, float]]:
        """Each quantile, and the share of targets at or below its prediction."""
        return list(zip(self.quantiles, evaluation.coverage, strict=False))

    def confusion(self, evaluation: Evaluation) -> ConfusionTable | None:
        if evaluation.confusion is None:
            return None
        counts = evaluation.confusion.counts
        names = [label(self.names[at], 20) for at in evaluation.confusion.classes]
        names += ["(others)"] * (len(counts) - len(names))
        return ConfusionTable(names, counts, counts / counts.sum(axis=1, keepdims=True).clip(min=1))

    def effects(self, found: list[Effect]) -> list[Picture]:
        """They share one scale, so that a slight effect looks slight."""
        if not found:
            return []
        curves = [one.means[:, self.shown] for one in found]
        measure = self.measure(self.shown[0] if len(self.shown) == 1 else None)
        if self.several and not self.classifier:  # the targets' units differ
            sizes = np.max([np.ptp(means, axis=0) for means in curves], axis=0)
            curves = [(means - means.mean(axis=0)) / np.where(sizes > 0, sizes, 1) for means in curves]
            measure = "share of the largest effect"
        ends = np.quantile(np.concatenate(curves), [0, 1])
        drawn = []
        for one, means in zip(found, curves, strict=True):
            draw = partial(pictures.effect, one._replace(means=means), measure, ends)
            drawn.append(picture(f"The effect of {one.name}.", draw, 3.4, 2.7))
        return drawn

    def measure(self, at: int | None) -> str:
        """What the effects of one output, or of several, are effects on."""
        if self.classifier:
            return "probability" if at is None else f"probability of {self.names[at]}"
        return f"predicted {self.targets[at if self.several and at else 0]}"


def _commonest_classes(model: TableEstimator, evaluation: Evaluation | None) -> Array:
    if evaluation is None:
        return largest(model.model_.base, MOST_LINES)
    classes = np.array([bins.output for bins in evaluation.bins])
    sizes = np.array([bins.rows @ bins.actual for bins in evaluation.bins])
    return classes[largest(sizes, MOST_LINES)]
