"""The default model: trees and a kernel smoother, boosted on the same folds and blended."""

import math
from dataclasses import replace

import numpy as np

from stagewise.boosting.blend import blend_weights
from stagewise.boosting.evidence import Leftovers
from stagewise.boosting.folds import Judges, time_ordered
from stagewise.boosting.members import KernelMember, TreeMember, fit_kernel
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
    tree_recipe,
)
from stagewise.boosting.results import Member, Result, mean_by_row
from stagewise.boosting.workbench import Workbench
from stagewise.learners.matrices import is_sparse
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.team import TreeSettings
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas

_ROWS_FOR_EVIDENCE, _ROUNDS_FOR_EVIDENCE, _TIMED_ROUNDS = 300, 400, 2
_SHARE_FOR_FOLDS, _SHARE_FOR_FOLDS_IN_TIME = 0.8, 0.5  # of a time limit; the rest brings in all rows

AnyMember = TreeMember | KernelMember


def fit_default(judges: Judges, given: TreeSettings, oversight: Oversight) -> Result:
    """`given` holds the seed and the user's constraints."""
    problem, deadline = judges.problem, oversight.deadline
    in_time = judges.holds_training_rows and problem.peers.count == 1 and time_ordered(judges.folds)
    if deadline < math.inf and judges.holds_training_rows:
        share = _SHARE_FOR_FOLDS_IN_TIME if in_time else _SHARE_FOR_FOLDS
        oversight.deadline -= (1 - share) * max(0.0, oversight.remaining())
    alone = _why_greedy_alone(problem)
    with serial_blas():
        bench = Workbench(judges, in_time, given.seed, oversight.threads)
        recipe = tree_recipe(GREEDY, problem, given)
        rounds = _affordable_rounds(bench, recipe, oversight)
        if rounds < _ROUNDS_FOR_EVIDENCE:
            recipe = hurried(recipe, rounds)
        elif not (alone or is_sparse(problem.X)) and judges.total >= _ROWS_FOR_EVIDENCE:
            bench = _enriched(bench, given, oversight)
        members: list[AnyMember] = [greedy := TreeMember(GREEDY, bench, recipe, oversight)]
        importances = greedy.forest().importances()
        if not alone and judges.total:
            members += _others(greedy, importances, given, oversight)
        weights = blend_weights(judges, [member.outcome.scores for member in members])
    oversight.deadline = deadline
    for weight, member in zip(weights, members, strict=True):
        if weight and isinstance(member, TreeMember) and judges.holds_training_rows:
            member.take_all_rows(weight, oversight)
    result = _result(bench, members, weights, bench.derived.credit(importances))
    result.notes += filter(None, [alone or _why_no_kernel(problem, given)])
    return result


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
    TreeMember(
        "trial", bench, replace(recipe, schedule=Schedule(_TIMED_ROUNDS)), Oversight(oversight.threads)
    )
    after = oversight.remaining()
    rounds = np.array([_TIMED_ROUNDS * after / max(before - after, 1e-9)])
    return float(bench.judges.problem.peers.reduce(rounds, np.minimum)[0])


def _enriched(bench: Workbench, given: TreeSettings, oversight: Oversight) -> Workbench:
    """The workbench with the derived features that explain what pilot models leave over."""
    judges, problem = bench.judges, bench.judges.problem
    numeric = problem.level_counts == 0
    if given.monotone is not None:  # a difference or a ratio would not keep the direction
        numeric &= given.monotone == 0

    def pilot(leaves: int, most_rows: int) -> tuple[Leftovers, Array]:
        member = TreeMember("pilot", bench, pilot_recipe(problem, given, leaves), oversight)
        leftovers = Leftovers(problem, *mean_by_row(judges, member.outcome.scores), most_rows)
        return leftovers, bench.derived.credit(member.forest().importances())

    combinations, arithmetic = [], np.empty((0, 3), np.int64)
    if np.count_nonzero(problem.level_counts) > 1:
        leftovers, strength = pilot(31, 200_000)
        combinations = [] if oversight.over(problem.peers) else leftovers.combinations(strength)
    if np.count_nonzero(numeric) > 1 and not oversight.over(problem.peers):
        leftovers, strength = pilot(2, 20_000)  # stumps leave every interaction in plain view
        arithmetic = leftovers.arithmetic(strength, numeric)
    if oversight.over(problem.peers) or not (combinations or len(arithmetic)):
        return bench
    return Workbench(judges, bench.in_time, given.seed, oversight.threads, combinations, arithmetic)


def _others(
    greedy: TreeMember, importances: Array, given: TreeSettings, oversight: Oversight
) -> list[AnyMember]:
    """The members after the first, in the order of what they usually add, while there is time."""
    bench, problem = greedy.bench, greedy.bench.judges.problem
    members: list[AnyMember] = []
    kernel = None
    if not (_why_no_kernel(problem, given) or oversight.over(problem.peers)):
        kernel = fit_kernel(bench, importances, given.seed, oversight)
        members += filter(None, [kernel])
    # The kernel and its trees do without arithmetic, so that the blend has a choice.
    for name, start in (ON_KERNEL, kernel), (RANDOM, None):
        if (start or name == RANDOM) and not oversight.over(problem.peers):
            rival = min(member.outcome.best for member in (greedy, *members))
            own = bench.without_arithmetic() if start else bench
            members.append(TreeMember(name, own, tree_recipe(name, problem, given), oversight, start, rival))
    return members


def _result(bench: Workbench, members: list[AnyMember], weights: Array, importances: Array) -> Result:
    judges, problem, outputs = bench.judges, bench.judges.problem, len(bench.judges.problem.base)
    forests, smoother, smoothing, scores, summaries = [Forest.of(bench.layout, [], outputs)], None, 0.0, 0, []
    for weight, member in zip(weights.tolist(), members, strict=True):
        outcome = member.outcome
        loss = judges.criterion(judges.collect(outcome.scores)) if judges.total else math.nan
        summaries.append(Member(member.name, weight, outcome.rounds, loss))
        scores = scores + weight * outcome.scores
        if isinstance(member, TreeMember) and weight:
            forests.append(member.forest().scaled(weight))
        kernel = member.kernel if isinstance(member, TreeMember) else member
        if kernel and weight:
            smoother, smoothing = kernel.smoother, smoothing + weight
    model = TableModel(
        problem.loss.link,
        problem.base,
        Forest.join(forests),
        bench.derived if bench.derived.parents else None,
        smoother and smoother.scaled(smoothing),
    )
    history = {member.name: member.outcome.history[1:] for member in members if judges.total}
    return Result(model, judges, np.asarray(scores), importances, summaries, history)
