"""Boosting trees on the folds of a dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from stagewise.boosting.binning import BinnedRows
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldRuns
from stagewise.boosting.fold_runs import fold_run, held_among
from stagewise.boosting.folds import Fold, Folds
from stagewise.boosting.run import Run
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.learner import Shard, TreeLearner
from stagewise.learners.trees.setup import TreeSettings, make_learners
from stagewise.learners.trees.sharded import ShardedLearner
from stagewise.learners.trees.tree import Tree
from stagewise.learners.trees.vector_learner import VectorLearner, vector_learners
from stagewise.runtime.arrays import Array

Stages = list[tuple[list[Tree], float]]
_SEED_STEP = 1000  # between folds; any distinct seeds give independent draws


@dataclass(frozen=True)
class RisingRate:
    """A learning rate that gains its first value every `period` rounds, up to `most`.

    Short steps matter while residuals are large. A run that goes on for long gains as much from longer ones.
    """

    first: float
    period: float
    most: float

    def __call__(self, weak: object, run: Run[Any]) -> float:
        return min(self.first * (1 + len(run.stages) / self.period), self.most)


Rate = float | RisingRate


@dataclass(frozen=True)
class FoldTrees:
    """Each fold's trees, and the layout of the bins that they split."""

    layouts: Sequence[Layout]
    stages: Sequence[Stages]
    outputs: int

    def of_folds(self, numbers: Sequence[int]) -> "FoldTrees":
        return FoldTrees([self.layouts[k] for k in numbers], [self.stages[k] for k in numbers], self.outputs)

    def forests(self) -> list[Forest]:
        """Each fold's model."""
        pairs = zip(self.layouts, self.stages, strict=True)
        return [Forest.of(layout, stages, self.outputs) for layout, stages in pairs]

    def mean(self) -> Forest:
        """The mean of the folds' models."""
        forests = self.forests()
        return forests[0] if len(forests) == 1 else Forest.join(forests).scaled(1 / len(forests))


@dataclass(frozen=True)
class TreeBooster:
    """Trees for each fold, on that fold's `bins`.

    A fold's scores begin at its `starts`, or at the dataset's base. Given `shapes`, it takes the splits
    of its trees from there, and fits only their leaves. `skip` is the number of rounds that these trees
    follow, which moves the random draws on.
    """

    bins: Sequence[BinnedRows]
    settings: TreeSettings
    rate: Rate
    starts: Sequence[Array] | None = None
    shapes: Sequence[Stages] = ()
    skip: int = 0

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[FoldTrees]:
        """A run for each shard of each fold. The runs of one fold grow the same trees together.

        Under a loss of the whole table a fold has one run, whose learner has all its shards.
        """
        dataset = folds.dataset
        layouts = [bins.layout for bins in self.bins]
        by_fold = [self._runs(dataset, fold, number) for number, fold in enumerate(folds)]
        leaders = [runs[0] for runs in by_fold]
        known: list[list[list[Tree]]] = [[]] * len(folds)
        if control.checkpoint:
            label = f"{name} {self.rate} {self.settings.seed} {self.skip}"
            known = control.checkpoint.open(leaders, layouts, label)
        for number, runs in enumerate(by_fold):
            shapes = self.shapes[number][len(known[number]) :] if self.shapes else []
            for learner in _learners(runs):
                learner.skip(self.skip * learner.trees_per_round)
                learner.script.extend(known[number])
                learner.shapes.extend(trees for trees, _ in shapes)

        def abandon() -> None:
            for learner in _learners(leaders):
                learner.abandon()

        return FoldRuns(
            [run for runs in by_fold for run in runs],
            lambda: FoldTrees(layouts, [run.stages for run in leaders], dataset.outputs),
            abandon,
            control.checkpoint.update if control.checkpoint else None,
            self._held_order(folds),
        )

    def _held_order(self, folds: Folds) -> Array | None:
        """Where each of the folds' held-out rows stands among those of the shards; None if in its place."""
        if all(isinstance(rows, slice) for bins in self.bins for rows in bins.rows):
            return None
        places = []
        start = 0
        for fold, bins in zip(folds, self.bins, strict=False):
            places += [start + held_among(fold, rows)[0] for rows in bins.rows]
            start += len(fold.held)
        return np.argsort(np.concatenate(places))

    def _runs(self, dataset: Dataset, fold: Fold, number: int) -> list[Run[Any]]:
        loss = dataset.loss
        bins = self.bins[number]
        settings = replace(self.settings, seed=self.settings.seed + _SEED_STEP * number)
        if not loss.unit_hessian:
            settings = replace(settings, max_step=min(settings.max_step, loss.max_step))
        shards = []
        for own, rows in zip(bins.shards, bins.rows, strict=True):
            weight = None if dataset.weight is None else dataset.weight[rows]
            shards.append(Shard(own, dataset.keys[rows], fold.train[rows], weight))
        learners = _make_learners(dataset, bins.layout, shards, settings)
        scores = None if self.starts is None else self.starts[number]
        if loss.scope == "table" and len(learners) > 1:
            spans = [(rows.start, rows.stop) for rows in cast(Sequence[slice], bins.rows)]
            return [fold_run(dataset, fold, ShardedLearner(learners, spans), self.rate, scores)]
        runs = []
        for learner, rows in zip(learners, bins.rows, strict=True):
            run = fold_run(dataset, fold, learner, self.rate, scores, rows)
            if loss.quantiles is not None:
                learner.refit_to_quantiles(run.y, run.scores, loss.quantiles, loss.scales)
            runs.append(run)
        return runs


def _learners(runs: Sequence[Run[Any]]) -> Iterator[TreeLearner | VectorLearner]:
    """The learner of each shard of some runs."""
    for run in runs:
        if isinstance(run.learner, ShardedLearner):
            yield from run.learner.learners
        else:
            yield cast(TreeLearner | VectorLearner, run.learner)


def _make_learners(
    dataset: Dataset, layout: Layout, shards: Sequence[Shard], settings: TreeSettings
) -> Sequence[TreeLearner | VectorLearner]:
    """A learner for each shard."""
    unit_hessian = dataset.loss.unit_hessian
    if settings.vector_leaves and dataset.outputs > 1:
        growers = make_learners(layout, shards, settings, 1, unit_hessian, dataset.peers)
        return vector_learners(growers, shards, settings, dataset.outputs, unit_hessian)
    return make_learners(layout, shards, settings, dataset.outputs, unit_hessian, dataset.peers)
