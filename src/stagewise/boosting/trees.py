"""Boosting trees on the folds of a problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stagewise.boosting.folds import Fold, Judges
from stagewise.boosting.oversight import Outcome, Oversight, Schedule
from stagewise.boosting.problem import Problem
from stagewise.boosting.run import Run
from stagewise.learners.matrices import Matrix, blocks_of, is_sparse
from stagewise.learners.trees.binning import fit_binner
from stagewise.learners.trees.bins import DenseBins, Layout, SparseBins
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.learner import Shard, TreeLearner
from stagewise.learners.trees.setup import TreeSettings, make_learners
from stagewise.learners.trees.tree import Tree
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.threads import ranges

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 2**16, 2**23, 2**13
_CELLS_PER_SHARD = 100_000

Bins = Sequence[DenseBins | SparseBins]
Stages = list[tuple[list[Tree], float]]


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


def find_layout(
    problem: Problem, X: Matrix, level_counts: Array, max_bins: int, threads: int, unused: Any = ()
) -> Layout:
    """Choose bins from a sample of the training rows of `X`."""
    rows = problem.rows
    size = max(_LEAST_SAMPLE, min(_SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1]), 4 * max_bins)
    chosen = rows.sample(rows.total if is_sparse(X) else size)
    sample = rows.gather(X, chosen)
    weight = None if problem.weight is None else rows.gather(problem.weight, chosen)
    if sample.shape[0] < rows.total and (ends := _unsampled_ends(problem, X, sample)) is not None:
        sample = np.vstack([sample, ends.astype(sample.dtype)])
        weight = None if weight is None else np.append(weight, [1, 1])
    return Layout(fit_binner(sample, weight, level_counts, max_bins, threads), unused)


def _unsampled_ends(problem: Problem, X: Matrix, sample: Array) -> Array | None:
    """Two rows with the extremes of the columns that look constant: a rare flag may escape the sample."""
    flat = np.arange(X.shape[1])
    for part in sample[:256], sample:
        flat = flat[~(np.fmin.reduce(part[:, flat]) < np.fmax.reduce(part[:, flat]))]
    if not len(flat):
        return None
    ends = np.full((2, X.shape[1]), np.nan)
    for start, block in blocks_of(X, small=True):
        values = np.vstack([block[: max(0, problem.size - start), flat], ends[:, flat]])
        ends[:, flat] = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.vstack([problem.peers.reduce(ends[0], np.fmin), problem.peers.reduce(ends[1], np.fmax)])


def shard_spans(problem: Problem, X: Matrix, folds: int, threads: int) -> list[tuple[int, int]]:
    """Divide the rows among threads. Folds side by side come first, since they never wait for each other."""
    if problem.peers.count > 1:
        return [(0, X.shape[0])]
    cells = 4 * X.nnz if is_sparse(X) else (X.shape[0] + 2000) * (X.shape[1] + 8)  # a scan costs as rows do
    return ranges(X.shape[0], max(1, min(threads // folds, cells // _CELLS_PER_SHARD)))


@dataclass(frozen=True)
class BinnedRows:
    """A table's rows in the bins of `layout`, as shards that threads take one each."""

    layout: Layout
    shards: Bins


@dataclass(frozen=True)
class TreeBooster:
    """Trees for each fold, on that fold's `bins`.

    A fold's scores begin at its `starts`, or at the problem's base. Given `shapes`, it takes the splits
    of its trees from there, and fits only their leaves. `skip` is the number of rounds that these trees
    follow, which moves the random draws on.
    """

    bins: Sequence[BinnedRows]
    settings: TreeSettings
    rate: Rate
    starts: Sequence[Array] | None = None
    shapes: Sequence[Stages] = ()
    skip: int = 0

    def boost(
        self, name: str, judges: Judges, schedule: Schedule, oversight: Oversight
    ) -> tuple[list[list[Run[Any]]], Outcome]:
        """Return each fold's runs, one for each shard. All runs of a fold hold the same trees."""
        problem, journal, settings = judges.problem, oversight.journal, self.settings
        if not problem.loss.unit_hessian:
            settings = replace(settings, max_step=problem.loss.max_step)
        teams = []
        for k, (fold, bins) in enumerate(zip(judges.folds, self.bins, strict=True)):
            own = replace(settings, seed=settings.seed + 1000 * k)
            start = None if self.starts is None else self.starts[k]
            teams.append(_runs(problem, fold, bins.layout, bins.shards, own, self.rate, start))
        learners: list[list[Any]] = [[run.learner for run in team] for team in teams]
        scripts: list[list[list[Tree]]] = [[]] * len(teams)
        if journal:
            label = f"{name} {self.rate} {settings.seed} {self.skip}"
            scripts = journal.open([team[0] for team in teams], [bins.layout for bins in self.bins], label)
        for team, known in zip(learners, scripts, strict=True):
            for learner in team:
                learner.skip(self.skip * len(problem.base))
                learner.script.extend(known)
        for team, rounds in zip(learners, self.shapes, strict=False):
            for learner in team:
                learner.shapes.extend(trees for trees, _ in rounds[len(learner.script) :])

        def abandon() -> None:
            for team in learners:
                team[0].abandon()

        runs = [run for team in teams for run in team]
        return teams, oversight.run(
            name, runs, schedule, judges, abandon, journal.update if journal else None
        )


def boost_trees(
    name: str,
    judges: Judges,
    layout: Layout,
    bins: Sequence[Bins],
    settings: TreeSettings,
    rate: Rate,
    schedule: Schedule,
    oversight: Oversight,
    starts: Sequence[Array] | None = None,
    skip: int = 0,
) -> tuple[list[Stages], Outcome]:
    """Boost one model for each fold of `judges`, where all folds share a layout."""
    booster = TreeBooster([BinnedRows(layout, shards) for shards in bins], settings, rate, starts, (), skip)
    teams, outcome = booster.boost(name, judges, schedule, oversight)
    return [team[0].stages for team in teams], outcome


def mean_forest(layout: Layout, folds: Sequence[Stages], outputs: int) -> Forest:
    """The mean of the folds' models."""
    rounds = zip(*folds, strict=True)
    stages = [([tree for trees, _ in stage for tree in trees], stage[0][1] / len(folds)) for stage in rounds]
    return Forest.of(layout, stages, outputs)


def _runs(
    problem: Problem,
    fold: Fold,
    layout: Layout,
    bins: Bins,
    settings: TreeSettings,
    rate: Rate,
    start: Any,
) -> list[Run[Any]]:
    loss, stops = problem.loss, np.cumsum([part.size for part in bins]).tolist()
    spans = list(zip([0, *stops[:-1]], stops, strict=True))
    shards = [
        Shard(
            part, problem.keys[a:b], fold.train[a:b], None if problem.weight is None else problem.weight[a:b]
        )
        for part, (a, b) in zip(bins, spans, strict=True)
    ]
    team: list[TreeLearner] = make_learners(
        layout, shards, settings, len(problem.base), loss.unit_hessian, problem.peers
    )
    runs = []
    for learner, (a, b) in zip(team, spans, strict=True):
        y = for_kernel(problem.y[:, a:b])
        scores = problem.start_scores(a, b) if start is None else np.array(start[:, a:b], order="C")
        held = fold.held[(fold.held >= a) & (fold.held < b)]
        if loss.quantiles is not None:
            learner.refit_to_quantiles(y, scores, loss.quantiles, loss.scales)
        runs.append(Run(loss, learner, y, scores, rate, held - a, problem.weights[held]))
    return runs
