"""Fitting one tree ensemble."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.folds import Judges, whole
from stagewise.boosting.large_categories import LargeCategories
from stagewise.boosting.model import TableModel
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.problem import Problem
from stagewise.boosting.results import Member, Result
from stagewise.boosting.trees import Bins, Stages, boost_trees, find_layout, mean_forest, shard_spans
from stagewise.learners.matrices import Matrix, blocks_of
from stagewise.learners.trees.binning import MOST_LEVELS, with_every_level
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.rebinning import with_bins_of
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.arrays import Array

NAME = "trees"


@dataclass(frozen=True)
class Recipe:
    settings: TreeSettings
    rate: float
    schedule: Schedule
    max_bins: int


def fit_ensemble(
    judges: Judges, recipe: Recipe, oversight: Oversight, earlier: TableModel | None = None
) -> Result:
    """Boost on all training rows. If the folds hold some of them out, they first choose the rounds.

    The trees follow those of an `earlier` model, if one is given.
    """
    problem, threads = judges.problem, oversight.threads
    if earlier is not None:
        problem.base = earlier.base
    categories = LargeCategories(judges, recipe.settings.seed, earlier)
    settings = categories.derived.constrained(recipe.settings)
    X = categories.matrix(0, whole(problem))
    layout = find_layout(problem, X, categories.level_counts, recipe.max_bins, threads, categories.replaced)
    if recipe.max_bins < MOST_LEVELS:
        layout = Layout(with_every_level(layout.binner), categories.replaced)
    before = None
    if earlier is not None:
        before = with_bins_of(earlier.forest, layout.binner)
        layout = Layout(before.binner, categories.replaced)
    done = 0 if before is None else before.round_count
    bins: dict[object, Bins] = {}

    def boost(name: str, judges: Judges, schedule: Schedule) -> tuple[list[Stages], Outcome]:
        count = len(judges.folds)
        spans = tuple(shard_spans(problem, X, count, threads))
        if categories.replaced and judges.holds_training_rows:  # each fold has statistics of its own
            matrices = [categories.matrix(number, fold) for number, fold in enumerate(judges.folds, 1)]
            shards: list[Bins] = [layout.bin_rows(matrix, spans) for matrix in matrices]
        else:
            matrices = [X]
            if spans not in bins:
                bins.clear()
                bins[spans] = layout.bin_rows(X, spans)
            shards = [bins[spans]] * count
        starts = None
        if before is not None:
            starts = [_scores(problem, before, matrix, threads) for matrix in matrices]
            starts *= count // len(matrices)
        return boost_trees(
            name, judges, layout, shards, settings, recipe.rate, schedule, oversight, starts, done
        )

    stages, outcome = boost(NAME, judges, recipe.schedule)
    if judges.holds_training_rows and not oversight.halted:
        stages = boost("refit", Judges(problem, [whole(problem)]), Schedule(outcome.rounds))[0]
    forest = mean_forest(layout, stages, len(problem.base))
    if before is not None:
        forest = Forest.join([before, replace(forest, rounds=forest.rounds + np.int32(done))])
    members = [Member(NAME, 1.0, forest.round_count, outcome.best)]
    history = {NAME: outcome.history[1:]} if judges.total else {}
    model = TableModel(
        problem.loss.link, problem.base, forest, categories.derived if categories.replaced else None
    )
    importances = categories.derived.credit(forest.importances())
    return Result(model, judges, outcome.scores, importances, members, history)


def _scores(problem: Problem, forest: Forest, X: Matrix, threads: int) -> Array:
    """Each row's scores after the earlier trees."""
    model = TableModel(problem.loss.link, problem.base, forest)
    scores = np.hstack([model.raw(block, threads) for _, block in blocks_of(X)])
    return scores if problem.offset is None else scores + problem.offset
