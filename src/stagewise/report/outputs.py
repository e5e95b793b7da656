"""The parts of the report that depend on what a model predicts: numbers, quantiles, classes or labels."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stagewise.report import pictures, plots
from stagewise.report.effects import Effect
from stagewise.report.pictures import MOST_LINES, Picture, label, picture
from stagewise.report.rows import Scored, from_raw, target_count
from stagewise.report.scores import quantile_levels
from stagewise.runtime.arrays import Array
from stagewise.tables.values import spell

_MOST_CLASSES = 15


class Confusion(NamedTuple):
    """Rows are true classes and columns predicted ones. `shares` add up to 1 along each row."""

    names: list[str]
    counts: Array
    shares: Array


class Outputs:
    """`names` are those of the predictions' columns, and `shown` are the ones that get a line."""

    def __init__(self, model: Any, targets: Sequence[str], y: Array | None) -> None:
        self.model, self.targets = model, list(targets)
        self.classifier, self.several = hasattr(model, "classes_"), target_count(model) > 1
        count = len(model.model_.base)
        self.shown = np.unique(np.linspace(0, count - 1, min(count, MOST_LINES)).round().astype(np.intp))
        if self.several:
            self.names, self.shown = self.targets, np.arange(len(self.shown))
        elif not self.classifier:
            self.names = [f"quantile {level:g}" for level in quantile_levels(model)]
            self.names = self.names or [f"output {at}" for at in range(count)]
        else:
            self.names = [spell(name) for name in model.classes_]
            sizes = model.model_.base if y is None else np.bincount(y[0].astype(np.intp), minlength=count)
            self.shown = np.array([1]) if count == 1 else _largest(sizes, MOST_LINES)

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

    def against_truth(self, scored: Scored) -> list[Picture]:
        y, predicted = scored.y, scored.predicted.T
        if self.classifier:
            events = y[self.shown] if self.several else y == self.shown[:, None]
            caption = "Calibration: how often a class occurs at each probability. The dashed line is perfect."
            return [
                picture(caption, partial(pictures.calibration, events, predicted[self.shown], scored.weight))
            ]
        if self.several:
            return [
                _scatter(
                    f"Prediction against truth: {self.names[at]}.", plots.prediction, y[at], predicted[at]
                )
                for at in self.shown
            ]
        middle = len(predicted) // 2
        which = f" ({self.names[middle]})" if quantile_levels(self.model) else ""
        return [
            _scatter(f"Prediction against truth{which}.", plots.prediction, y[0], predicted[middle]),
            _scatter(f"Residuals{which}.", plots.residuals, y[0], predicted[middle]),
        ]

    def coverage(self, scored: Scored) -> list[tuple[float, float]]:
        """Each quantile, and the share of targets at or below its prediction."""
        if self.several or not (levels := quantile_levels(self.model)):
            return []
        return list(zip(levels, np.average(scored.y.T <= scored.predicted, 0, scored.weight), strict=True))

    def confusion(self, scored: Scored) -> Confusion | None:
        """Rows are counted, whatever their weights. The rarest of many classes are merged."""
        if not self.classifier or self.several:
            return None
        truth, chosen = scored.y[0].astype(np.intp), scored.predicted.argmax(axis=1)
        kept = _largest(np.bincount(truth, minlength=len(self.names)), _MOST_CLASSES)
        names = [label(self.names[at], 20) for at in kept] + ["(others)"] * (len(kept) < len(self.names))
        places = np.full(len(self.names), len(kept))
        places[kept] = np.arange(len(kept))
        counts = np.bincount(places[truth] * len(names) + places[chosen], minlength=len(names) ** 2)
        counts = counts.reshape(len(names), -1)
        return Confusion(names, counts, counts / counts.sum(axis=1, keepdims=True).clip(min=1))

    def held_out_spread(self) -> Picture:
        predicted = from_raw(self.model, self.model.held_out_.scores)
        if self.classifier and len(self.shown) > 1 and not self.several:
            values, name = predicted.max(axis=1), "probability of the likeliest class"
        else:
            at = self.shown[0 if self.several else len(self.shown) // 2]
            values, name = predicted[:, at], self._measure(at)
        caption = f"The fit's out-of-fold predictions for {len(values):,} training rows."
        return picture(caption, partial(pictures.spread, values, name))

    def effects(self, found: list[Effect]) -> list[Picture]:
        """They share one scale, so that a slight effect looks slight."""
        if not found:
            return []
        curves = [one.means[:, self.shown] for one in found]
        measure = self._measure(self.shown[0] if len(self.shown) == 1 else None)
        if self.several and not self.classifier:  # the targets' units differ
            sizes = np.max([np.ptp(means, axis=0) for means in curves], axis=0)
            curves = [(means - means.mean(axis=0)) / np.where(sizes > 0, sizes, 1) for means in curves]
            measure = "share of the largest effect"
        ends, drawn = np.quantile(np.concatenate(curves), [0, 1]), []
        for one, means in zip(found, curves, strict=True):
            draw = partial(pictures.effect, one._replace(means=means), measure, ends)
            drawn.append(picture(f"The effect of {one.name}.", draw, 3.4, 2.7))
        return drawn

    def _measure(self, at: int | None) -> str:
        if self.classifier:
            return "probability" if at is None else f"probability of {self.names[at]}"
        return f"predicted {self.targets[at if self.several and at else 0]}"


def _largest(sizes: Array, count: int) -> Array:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _scatter(caption: str, plot: Any, y: Array, predicted: Array) -> Picture:
    return picture(caption, partial(pictures.scatter, plot, y, predicted))
