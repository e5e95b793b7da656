"""NDCG, MAP and MRR. Each is the mean over all orders of tied rows, so a constant scores as chance does."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # it loads a subpackage on first use, so prediction does not wait for one

from stagewise.losses.ranking.queries import Queries, select_top
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import kernel


def ndcg(queries: Queries, scores: Array) -> Array:
    """Each query's NDCG@k."""
    values = np.empty(len(queries.weights))
    top = np.empty(len(queries.discounts), np.int64)
    _ndcg(queries, for_kernel(scores[queries.rows], np.float64), top, values)
    return values


@kernel
def _ndcg(queries: Queries, scores: Array, top: Array, values: Array) -> None:
    """Stopping calls this in every round, so it sorts no more than the top k rows."""
    for query in range(len(values)):
        own = scores[queries.starts[query] : queries.starts[query + 1]]
        gains = queries.gains[queries.starts[query] : queries.starts[query + 1]]
        ranked = select_top(own, top)
        total = 0.0
        rank = 0
        while rank < ranked:
            score = own[top[rank]]
            stop = rank + 1
            while stop < ranked and own[top[stop]] == score:
                stop += 1
            tied = 0
            gain = 0.0
            if stop < ranked:
                tied = stop - rank
                for place in range(rank, stop):
                    gain += gains[top[place]]
            else:  # the last tie may reach past the cutoff
                for row in range(len(own)):
                    tied += own[row] == score
                    gain += gains[row] * (own[row] == score)
            for place in range(rank, stop):
                total += queries.discounts[place] * gain / tied
            rank = stop
        values[query] = total


class _Ties(NamedTuple):
    """For each rank of each query, the run of equal scores that covers it."""

    query: Array
    rank: Array
    """From 1."""
    place: Array
    """In the run, from 0."""
    size: Array
    relevant: Array
    """How many of the run's rows are relevant."""
    relevant_above: Array
    """How many of the query's rows above the run are."""


def _find_ties(queries: Queries, scores: Array) -> _Ties:
    query = np.repeat(np.arange(len(queries.weights)), queries.sizes)
    order = np.lexsort((-scores[queries.rows], query))
    ordered = scores[queries.rows[order]]
    opens_run = np.append(True, (ordered[1:] != ordered[:-1]) | (query[1:] != query[:-1]))
    bounds = np.append(np.flatnonzero(opens_run), len(order))
    run = np.cumsum(opens_run) - 1
    run_start = bounds[run]
    run_stop = bounds[run + 1]
    query_start = queries.starts[query]
    relevant_before = np.append(0, np.cumsum(queries.gains[order] > 0))
    positions = np.arange(len(order))
    return _Ties(
        query,
        rank=positions - query_start + 1,
        place=positions - run_start,
        size=run_stop - run_start,
        relevant=relevant_before[run_stop] - relevant_before[run_start],
        relevant_above=relevant_before[run_start] - relevant_before[query_start],
    )


def average_precision(queries: Queries, scores: Array) -> Array:
    """Each query's mean precision at the ranks of its relevant rows, which are those with a label above 0."""
    ties = _find_ties(queries, scores)
    chance = ties.relevant / ties.size
    tied_above = ties.place * (ties.relevant - 1) / np.maximum(ties.size - 1, 1)
    precision = (ties.relevant_above + tied_above + 1) / ties.rank
    return np.bincount(ties.query, chance * precision) / np.bincount(ties.query, chance)


def reciprocal_rank(queries: Queries, scores: Array) -> Array:
    """One over the rank of each query's first relevant row."""
    ties = _find_ties(queries, scores)
    may_be_first = (
        (ties.relevant_above == 0) & (ties.relevant > 0) & (ties.place + ties.relevant <= ties.size)
    )
    ties = _Ties(*(field[may_be_first] for field in ties))
    # It is first if the run's other relevant rows all come later.
    orders = _log_binomial(ties.size - ties.place - 1, ties.relevant - 1)
    chance = np.exp(orders - _log_binomial(ties.size, ties.relevant))
    return np.bincount(ties.query, chance / ties.rank)


def _log_binomial(count: Array, chosen: Array) -> Array:
    gammaln = scipy.special.gammaln
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)


RANKING_METRICS: dict[str, Callable[[Queries, Array], Array]] = {
    "ndcg": ndcg,
    "map": average_precision,
    "mrr": reciprocal_rank,
}


def mean_metric(name: str, queries: Queries, scores: Array) -> float:
    """The weighted mean of one of the `RANKING_METRICS` over the queries; NaN if there are none."""
    if not len(queries.weights):
        return math.nan
    return float(np.average(RANKING_METRICS[name](queries, scores), weights=queries.weights))


def ranks_within(groups: Array, scores: Array) -> Array:
    """Each row's rank in its group, from 1 for the highest score. Of tied rows the earlier comes first."""
    order = np.lexsort((-scores, groups))
    ordered = groups[order]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered) + 1
    return ranks
