"""The default model: trees and a kernel smoother, boosted on the same folds and blended."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stagewise.boosting.blend import blend_weights
from stagewise.boosting.confidence import evidence_factor
from stagewise.boosting.evidence import Candidates, Leftovers, Selection
from stagewise.boosting.folds import Judges, time_ordered
from stagewise.boosting.members import KernelMember, TreeMember, fit_kernel, fit_trees, tree_booster
from stagewise.boosting.model import TableModel
from stagewise.boosting.oversight import Oversight, Schedule
from stagewise.boosting.problem import Problem
from stagewise.boosting.recipes import (
    BLENDED_ROWS,
    GREEDY,
    ON_KERNEL,
    RANDOM,
    TreeRecipe,
    hurried,
    pilot_recipe,
    season_recipe,
    tree_recipe,
)
from stagewise.boosting.results import Member, Result
from stagewise.boosting.seasons import DateFeatures, false_seasons
from stagewise.boosting.workbench import Workbench, make_workbench
from stagewise.learners.matrices import is_sparse, take_rows
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas

_ROWS_FOR_EVIDENCE, _ROUNDS_FOR_EVIDENCE, _TIMED_ROUNDS = 300, 400, 2
_SHARE_FOR_FOLDS, _SHARE_FOR_FOLDS_IN_TIME = 0.8, 0.5  # of a time limit; the rest brings in all rows

AnyMember = TreeMember | KernelMember


def fit_default(
    judges: Judges, given: TreeSettings, dates: Sequence[DateFeatures], oversight: Oversight
) -> Result:
    """`given` holds the seed and the user's constraints."""
    problem, deadline = judges.problem, oversight.deadline
    in_time = judges.holds_training_rows and problem.peers.count == 1 and time_ordered(judges.folds)
    if deadline < math.inf and judges.holds_training_rows:
        share = _SHARE_FOR_FOLDS_IN_TIME if in_time else _SHARE_FOR_FOLDS
        oversight.deadline -= (1 - share) * max(0.0, oversight.remaining())
    alone = _why_greedy_alone(problem)
    with serial_blas():
        barred = _barred_seasons(problem, given, dates, oversight)
        bench = make_workbench(judges, in_time, given.seed, oversight.threads).without(barred)
        recipe = tree_recipe(GREEDY, problem, given)
        rounds = _affordable_rounds(bench, recipe, oversight)
        if rounds < _ROUNDS_FOR_EVIDENCE:
            recipe = hurried(recipe, rounds)
        elif not (alone or is_sparse(problem.X)) and judges.total >= _ROWS_FOR_EVIDENCE:
            bench = _enriched(bench, given, dates, oversight).without(barred)
        members: list[AnyMember] = [greedy := fit_trees(GREEDY, bench, recipe, oversight)]
        importances = greedy.forest().importances()
        if not alone and judges.total:
            members += _others(greedy, dates, given, oversight)
        weights = blend_weights(judges, [member.outcome.scores for member in members])
    oversight.deadline = deadline
    for k, (weight, member) in enumerate(zip(weights, members, strict=True)):
        if weight and isinstance(member, TreeMember) and judges.holds_training_rows:
            members[k] = member.on_all_rows(weight, oversight)
    result = _result(bench, members, weights, bench.derived.credit(importances))
    result.notes += filter(None, [alone or _why_no_kernel(problem, given)])
    return result


def _barred_seasons(
    problem: Problem, given: TreeSettings, dates: Sequence[DateFeatures], oversight: Oversight
) -> list[int]:
    """The features for the time of year that do not help to predict later rows."""
    recipe = season_recipe(problem, given)

    def later_losses(judges: Judges, features: Sequence[int]) -> tuple[float, float]:
        bench = make_workbench(judges, False, given.seed, oversight.threads)
        with_them = fit_trees("seasons", bench, recipe, Oversight(oversight.threads))
        without = fit_trees("seasons", bench.without(features), recipe, Oversight(oversight.threads))
        return with_them.outcome.history[-1], without.outcome.history[-1]

    return [f for date in dates if false_seasons(problem, date, later_losses) for f in date.annual]


def _why_greedy_alone(problem: Problem) -> str | None:
    if problem.peers.count > 1:
        return "On a cluster the default model has one member, greedy trees, and one fold."
    if problem.rows.total > BLENDED_ROWS:
        return f"Past {BLENDED_ROWS:,} rows the default model has one member, greedy trees."
    return None


def _why_no_kernel(problem: Problem, given: TreeSettings) -> str | None:
    if given.monotone is not None or given.interactions is not None:
        return "The kernel smoother cannot honour constraints, so the blend has only trees."
    if is_sparse(problem.X):
        return "The kernel smoother needs a dense table, so the blend has only trees."
    return None


def _affordable_rounds(bench: Workbench, recipe: TreeRecipe, oversight: Oversight) -> float:
    """About how many rounds of `recipe` there is time for, judged by a trial."""
    if oversight.deadline == math.inf:
        return math.inf
    bench.bins  # noqa: B018 (made now, so that the trial does not time it)
    before = oversight.remaining()
    fit_trees("trial", bench, replace(recipe, schedule=Schedule(_TIMED_ROUNDS)), Oversight(oversight.threads))
    after = oversight.remaining()
    rounds = np.array([_TIMED_ROUNDS * after / max(before - after, 1e-9)])
    return float(bench.judges.problem.peers.reduce(rounds, np.minimum)[0])


def _enriched(
    bench: Workbench, given: TreeSettings, dates: Sequence[DateFeatures], oversight: Oversight
) -> Workbench:
    """The workbench with the derived features that explain what each fold's pilot models leave over."""
    judges, problem = bench.judges, bench.judges.problem
    numeric = problem.level_counts == 0
    numeric[[feature for date in dates for feature in date.parts]] = False
    if given.monotone is not None:  # a difference or a ratio would not keep the direction
        numeric &= given.monotone == 0

    def pilots(leaves: int, most_rows: int) -> Iterator[tuple[Leftovers, Array]]:
        recipe = pilot_recipe(problem, given, leaves)
        booster = tree_booster(bench, recipe)
        teams, _ = booster.boost("pilot", judges, recipe.schedule, oversight)
        candidates = Candidates(problem, most_rows)
        for k, (fold, bins, runs) in enumerate(zip(judges.folds, bench.bins, teams, strict=True)):
            forest = Forest.of(bins.layout, runs[0].stages, len(problem.base))
            scores = problem.start_scores()[:, candidates.rows].copy()
            forest.add_to(take_rows(bench.matrix(k), candidates.rows), scores)
            yield Leftovers(candidates, fold.train, scores), bench.derived.credit(forest.importances())

    combinations = arithmetic = [Selection().arithmetic] * len(judges.folds)
    if np.count_nonzero(problem.level_counts) > 1 and not oversight.over(problem.peers):
        combinations = [leftovers.combinations(strength) for leftovers, strength in pilots(31, 200_000)]
    if np.count_nonzero(numeric) > 1 and not oversight.over(problem.peers):
        # Stumps leave every interaction in plain view.
        arithmetic = [leftovers.arithmetic(strength, numeric) for leftovers, strength in pilots(2, 20_000)]
    if oversight.over(problem.peers) or not any(combinations + arithmetic):
        return bench
    selections = list(map(Selection, combinations, arithmetic))
    return make_workbench(judges, bench.in_time, given.seed, oversight.threads, selections)


def _others(
    greedy: TreeMember, dates: Sequence[DateFeatures], given: TreeSettings, oversight: Oversight
) -> list[AnyMember]:
    """The members after the first, in the order of what they usually add, while there is time."""
    bench, problem = greedy.bench, greedy.bench.judges.problem
    members: list[AnyMember] = []
    kernel = None
    if not (_why_no_kernel(problem, given) or oversight.over(problem.peers)):
        kernel = fit_kernel(greedy, dates, given.seed, oversight)
        members += filter(None, [kernel])
    # The kernel and its trees do without arithmetic, so that the blend has a choice.
    for name, start in (ON_KERNEL, kernel), (RANDOM, None):
        if (start or name == RANDOM) and not oversight.over(problem.peers):
            rival = min(member.outcome.best for member in (greedy, *members))
            own = bench.without(bench.arithmetic_features) if start else bench
            members.append(fit_trees(name, own, tree_recipe(name, problem, given), oversight, start, rival))
    return members


def _result(bench: Workbench, members: list[AnyMember], weights: Array, importances: Array) -> Result:
    judges, problem, outputs = bench.judges, bench.judges.problem, len(bench.judges.problem.base)
    forests = [Forest.of(bench.bins[0].layout, [], outputs)]
    smoother, smoothing, summaries = None, 0.0, []
    scores = np.tensordot(weights, [member.outcome.scores for member in members], 1)
    factor = evidence_factor(judges, scores) if judges.total else 1.0
    start = problem.start_scores()[:, judges.rows]
    scores = start + factor * (scores - start)
    for weight, member in zip(weights.tolist(), members, strict=True):
        outcome = member.outcome
        loss = judges.criterion(judges.collect(outcome.scores)) if judges.total else math.nan
        summaries.append(Member(member.name, weight, outcome.rounds, loss))
        if isinstance(member, TreeMember) and weight * factor:
            forests.append(member.forest().scaled(weight * factor))
        kernel = member.kernel if isinstance(member, TreeMember) else member
        if kernel and weight * factor:
            smoother, smoothing = kernel.smoother, smoothing + weight * factor
    floored = problem.loss.separable and problem.offset is None
    model = TableModel(
        problem.loss.link,
        problem.base,
        Forest.join(forests),
        bench.derived if bench.derived.parents else None,
        smoother and smoother.scaled(smoothing),
        1 / problem.rows.total if floored else 0.0,
    )
    history = {member.name: member.outcome.history[1:] for member in members if judges.total}
    return Result(model, judges, model.floored(scores), importances, summaries, history)
