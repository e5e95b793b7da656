"""Quick fits that come before the members: they choose the features, and time the trees."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stagewise.blend.members.base import BlendSettings
from stagewise.blend.members.trees import tree_booster
from stagewise.blend.recipes import GREEDY, pilot_recipe, season_recipe, tree_recipe
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule, boost_folds
from stagewise.boosting.folds import Folds
from stagewise.features.fold_features import FoldFeatures, make_fold_features
from stagewise.features.seasons import false_seasons
from stagewise.features.selection import Candidate, Candidates, FeatureSelector, Selection
from stagewise.features.text.scores import text_columns
from stagewise.learners.matrices import take_rows
from stagewise.runtime.arrays import Array

_TIMED_ROUNDS = 2  # the first alone would be mostly setup
# Combinations need many rows, since they have many levels. Arithmetic is judged in at most 40 bins.
_ROWS_FOR_COMBINATIONS = 200_000
_ROWS_FOR_ARITHMETIC = 20_000


def barred_seasons(dataset: Dataset, settings: BlendSettings, control: FitControl) -> list[int]:
    """The features for the time of year that do not help to predict later rows."""
    recipe = season_recipe(dataset, settings.constraints)

    def last_loss(features: FoldFeatures) -> float:
        booster = tree_booster(features, recipe)
        return boost_folds("seasons", booster, features.folds, recipe.schedule, control.unwatched()).history[
            -1
        ]

    def later_losses(folds: Folds, seasons: Sequence[int]) -> tuple[float, float]:
        features = make_fold_features(folds, False, settings.seed, control.threads)
        return last_loss(features), last_loss(features.without(seasons))

    barred = [date for date in settings.dates if false_seasons(dataset, date, later_losses)]
    return [feature for date in barred for feature in date.annual]


def affordable_rounds(features: FoldFeatures, settings: BlendSettings, control: FitControl) -> float:
    """About how many rounds of greedy trees there is time for, judged by a trial."""
    if control.deadline == math.inf:
        return math.inf
    dataset = features.folds.dataset
    booster = tree_booster(features, tree_recipe(GREEDY, dataset, settings.constraints))
    before = control.remaining()
    boost_folds("trial", booster, features.folds, Schedule(_TIMED_ROUNDS), control.unwatched())
    after = control.remaining()
    rounds = np.array([_TIMED_ROUNDS * after / max(before - after, 1e-9)])
    return float(dataset.peers.reduce(rounds, np.minimum)[0])


def select_features(features: FoldFeatures, settings: BlendSettings, control: FitControl) -> list[Selection]:
    """For each fold, the derived features that explain what its pilots leave over; none if time runs out."""
    dataset = features.folds.dataset
    numeric = dataset.level_counts == 0
    numeric[[feature for date in settings.dates for feature in date.parts]] = False
    numeric[[feature for column in text_columns(dataset) for feature in column.features]] = False
    if settings.constraints.monotone is not None:  # a difference or a ratio would not keep the direction
        numeric &= settings.constraints.monotone == 0
    combinations: list[tuple[Candidate, ...]] = [()] * len(features.folds)
    arithmetic = combinations
    if np.count_nonzero(dataset.level_counts) > 1 and not control.over():
        selectors = _selectors(features, settings, control, leaves=31, rows=_ROWS_FOR_COMBINATIONS)
        combinations = [selector.combinations(strength) for selector, strength in selectors]
    if np.count_nonzero(numeric) > 1 and not control.over():
        # Stumps leave every interaction in plain view.
        selectors = _selectors(features, settings, control, leaves=2, rows=_ROWS_FOR_ARITHMETIC)
        arithmetic = [selector.arithmetic(strength, numeric) for selector, strength in selectors]
    if control.over() or not any(combinations + arithmetic):
        return []
    return list(map(Selection, combinations, arithmetic))


def _selectors(
    features: FoldFeatures, settings: BlendSettings, control: FitControl, leaves: int, rows: int
) -> Iterator[tuple[FeatureSelector, Array]]:
    """For each fold, a selector on what its pilot leaves over, and the pilot's importances."""
    folds = features.folds
    recipe = pilot_recipe(folds.dataset, settings.constraints, leaves)
    pilots = boost_folds("pilot", tree_booster(features, recipe), folds, recipe.schedule, control).model
    candidates = Candidates(folds.dataset, rows)
    for number, forest in enumerate(pilots.forests()):
        scores = folds.dataset.start_scores_at(candidates.rows).copy()
        forest.add_to(take_rows(features.matrix(number), candidates.rows), scores)
        selector = FeatureSelector.of(candidates, folds[number].train, scores)
        yield selector, features.derived.credit(forest.importances())
