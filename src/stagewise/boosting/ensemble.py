"""Fitting one tree ensemble."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.folds import Judges, whole
from stagewise.boosting.model import TableModel
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.results import Member, Result
from stagewise.boosting.trees import Bins, Stages, boost_trees, find_layout, mean_forest, shard_spans
from stagewise.learners.matrices import blocks_of
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.team import TreeSettings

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

    The trees follow those of an `earlier` model, if one is given, and use its bins.
    """
    problem, threads = judges.problem, oversight.threads
    if earlier is None:
        layout, start = find_layout(problem, problem.X, problem.level_counts, recipe.max_bins, threads), None
    else:
        layout, problem.base = Layout(earlier.forest.binner), earlier.base
        start = np.hstack([earlier.raw(block, threads) for _, block in blocks_of(problem.X)])
        start += 0 if problem.offset is None else problem.offset
    done = 0 if earlier is None else earlier.forest.round_count
    bins: dict[object, Bins] = {}

    def boost(name: str, judges: Judges, schedule: Schedule) -> tuple[list[Stages], Outcome]:
        spans = tuple(shard_spans(problem, problem.X, len(judges.folds), threads))
        if spans not in bins:
            bins.clear()
            bins[spans] = layout.bin_rows(problem.X, spans)
        shards = [bins[spans]] * len(judges.folds)
        starts = None if start is None else [start] * len(judges.folds)
        return boost_trees(
            name, judges, layout, shards, recipe.settings, recipe.rate, schedule, oversight, starts, done
        )

    stages, outcome = boost(NAME, judges, recipe.schedule)
    if judges.holds_training_rows and not oversight.halted:
        stages = boost("refit", Judges(problem, [whole(problem)]), Schedule(outcome.rounds))[0]
    forest = mean_forest(layout, stages, len(problem.base))
    if earlier is not None:
        forest = Forest.join([earlier.forest, replace(forest, rounds=forest.rounds + np.int32(done))])
    members = [Member(NAME, 1.0, forest.round_count, outcome.best)]
    history = {NAME: outcome.history[1:]} if judges.total else {}
    model = TableModel(problem.loss.link, problem.base, forest)
    return Result(model, judges, outcome.scores, forest.importances(), members, history)
