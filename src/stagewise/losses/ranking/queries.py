"""Rows laid out query by query, with what NDCG needs of each query."""

from typing import NamedTuple

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.jit import inner, kernel

GAINS = ("exponential", "linear")
MOST_RANKS = 1000
"""The largest cutoff k. A round visits k pairs for each row."""


class Queries(NamedTuple):
    """The queries that have an order to find: two rows or more, one of them relevant.

    `rows`, `gains` and `row_weights` have an entry for each of their rows. Query q has the entries from
    `starts[q]` to `starts[q + 1]`.
    """

    starts: Array
    rows: Array
    """Positions in the table. A query's rows are shuffled, so that the table's order breaks no tie."""
    gains: Array
    """Each row's gain, over the best DCG@k of its query."""
    row_weights: Array
    """Each row's weight, over that of its query."""
    weights: Array
    """Each query's weight: the mean of its rows' weights."""
    discounts: Array
    """That of each of the first k ranks."""

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)


def find_queries(labels: Array, groups: Array, weight: Array, k: int, gain: str) -> Queries:
    """Lay out the rows. A query's layout depends on its own rows alone, whichever others are here."""
    _, query, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rankable = (sizes > 1) & (np.bincount(query, labels > 0, len(sizes)) > 0)
    rows = np.argsort(query, kind="stable")
    rows = rows[rankable[query[rows]]]
    sizes = sizes[rankable]
    starts = np.append(0, np.cumsum(sizes))
    _shuffle(starts, uniforms(0, np.arange(sizes.max(initial=0))), rows)
    gains = np.expm1(np.log(2) * labels[rows]) if gain == "exponential" else labels[rows].astype(np.float64)
    discounts = 1 / np.log2(np.arange(k) + 2)
    _divide_by_best_dcg(starts, discounts, np.empty(k, np.int64), gains)
    weights = np.add.reduceat(weight[rows], starts[:-1]) / sizes
    return Queries(starts, rows, gains, weight[rows] / np.repeat(weights, sizes), weights, discounts)


@kernel
def _shuffle(starts: Array, draws: Array, rows: Array) -> None:
    """Shuffle each query's rows by Fisher and Yates's method. All queries use the same `draws`."""
    for query in range(len(starts) - 1):
        own = rows[starts[query] : starts[query + 1]]
        for place in range(1, len(own)):
            other = int(draws[place] * (place + 1))
            own[place], own[other] = own[other], own[place]


@kernel
def _divide_by_best_dcg(starts: Array, discounts: Array, top: Array, gains: Array) -> None:
    for query in range(len(starts) - 1):
        own = gains[starts[query] : starts[query + 1]]
        best = 0.0
        for rank in range(select_top(own, top)):
            best += own[top[rank]] * discounts[rank]
        for row in range(len(own)):
            own[row] /= best


@inner
def select_top(scores: Array, top: Array) -> int:
    """Fill `top` with the positions of the highest scores, best first, and return how many it holds.

    Of equal scores the earlier comes first. Few of a shuffled query's rows enter, so this beats a sort.
    """
    count = 0
    for row in range(len(scores)):
        score = scores[row]
        if count < len(top):
            count += 1
        elif not score > scores[top[count - 1]]:
            continue
        place = count - 1
        while place and score > scores[top[place - 1]]:
            top[place] = top[place - 1]
            place -= 1
        top[place] = row
    return count
