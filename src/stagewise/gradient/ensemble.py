"""Fitting one tree ensemble."""

from dataclasses import dataclass, field, replace

import numpy as np

from stagewise.boosting.binning import BinnedRows, bin_shards, find_layout, shard_count
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldFit, FoldRuns, Schedule, fit_folds
from stagewise.boosting.folds import Folds, whole
from stagewise.boosting.results import FitResult, FoldModel, HeldOutModels, MemberSummary
from stagewise.boosting.trees import FoldTrees, TreeBooster
from stagewise.gradient.large_categories import LargeCategories, encode_large_categories
from stagewise.learners.matrices import MatrixOrBlocks, blocks_of
from stagewise.learners.trees.binning import MOST_LEVELS, with_every_level
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.rebinning import with_bins_of
from stagewise.learners.trees.setup import TreeSettings
from stagewise.models.model import Model
from stagewise.models.trees import TreeComponent
from stagewise.runtime.arrays import Array

NAME = "trees"


@dataclass(frozen=True)
class Recipe:
    settings: TreeSettings
    rate: float
    schedule: Schedule
    max_bins: int


def fit_ensemble(
    folds: Folds, recipe: Recipe, control: FitControl, earlier: Model | None = None
) -> FitResult:
    """Boost on all training rows. If the folds hold some of them out, they first choose the rounds.

    The trees follow those of an `earlier` model, if one is given. The dataset then has that model's base.
    """
    dataset = folds.dataset
    categories = encode_large_categories(folds, recipe.settings.seed, earlier)
    X = categories.matrix(0, whole(dataset))
    unused = categories.replaced
    layout = find_layout(dataset, X, categories.level_counts, recipe.max_bins, control.threads, unused)
    if recipe.max_bins < MOST_LEVELS:
        layout = layout.with_binner(with_every_level(layout.binner))
    before = None
    if earlier is not None:
        before = with_bins_of(earlier.forest, layout.binner)
        layout = layout.with_binner(before.binner)
    fit = fit_folds(
        NAME, _EnsembleBooster(recipe, categories, X, layout, before), folds, recipe.schedule, control
    )
    forest = fit.model.mean()
    if before is not None:
        forest = Forest.join([before, replace(forest, rounds=forest.rounds + np.int32(before.round_count))])
    derived = categories.derived
    return FitResult(
        Model(derived.width, dataset.base, (TreeComponent(forest),), derived if unused else None),
        folds,
        fit.scores,
        derived.credit(forest.importances()),
        [MemberSummary(NAME, 1.0, forest.round_count, fit.best)],
        {NAME: fit.history[1:]} if folds.total else {},
        # An earlier model may have seen the held-out rows.
        held_out_models=(_held_out_models(folds, fit, categories),) if folds.total and not earlier else (),
    )


def _held_out_models(folds: Folds, fit: FoldFit[FoldTrees], categories: LargeCategories) -> HeldOutModels:
    by_fold = []
    for number, (fold, forest) in enumerate(
        zip(folds, (fit.on_folds or fit.model).forests(), strict=True), 1
    ):
        statistics = categories.statistics(number if folds.holds_training_rows else 0, fold)
        by_fold.append([FoldModel({TreeComponent(forest): 1.0}, categories.derived, statistics)])
    return HeldOutModels(folds, fit.scores, by_fold)


@dataclass
class _EnsembleBooster:
    """Bins the features for whichever folds it is given. `X` has those of a fit to all rows."""

    recipe: Recipe
    categories: LargeCategories
    X: MatrixOrBlocks
    layout: Layout
    before: Forest | None
    _last_bins: dict[int, BinnedRows] = field(default_factory=dict)
    """By their number of shards. The fit to all rows can often take over those of the folds."""

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[FoldTrees]:
        count = shard_count(folds.dataset, self.X, len(folds), control.threads)
        if self.categories.replaced and folds.holds_training_rows:  # each fold has statistics of its own
            matrices = [self.categories.matrix(number, fold) for number, fold in enumerate(folds, 1)]
            bins = [bin_shards(folds.dataset, matrix, self.layout, count) for matrix in matrices]
        else:
            matrices = [self.X]
            if count not in self._last_bins:
                self._last_bins.clear()
                self._last_bins[count] = bin_shards(folds.dataset, self.X, self.layout, count)
            bins = [self._last_bins[count]] * len(folds)
        booster = TreeBooster(
            bins, self.categories.derived.constrained(self.recipe.settings), self.recipe.rate
        )
        if self.before is not None:
            starts = [_scores(folds.dataset, self.before, matrix, control.threads) for matrix in matrices]
            starts *= len(folds) // len(matrices)
            booster = replace(booster, starts=starts, skip=self.before.round_count)
        return booster.start(name, folds, control)


def _scores(dataset: Dataset, forest: Forest, X: MatrixOrBlocks, threads: int) -> Array:
    """Each row's scores after the earlier trees."""
    model = Model(forest.feature_count, dataset.base, (TreeComponent(forest),))
    scores = np.hstack([model.raw(block, threads) for _, block in blocks_of(X)])
    return scores if dataset.offset is None else scores + dataset.offset
