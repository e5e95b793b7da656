"""LambdaRank (Burges 2010) for NDCG@k."""

import math

import numpy as np

from stagewise.losses.base import Loss, RowInfo
from stagewise.losses.ranking.queries import Queries, find_queries, select_top
from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.exponential import exp
from stagewise.runtime.jit import inline, inner, kernel
from stagewise.runtime.vectors import VectorType, lane_of, load, select, splat, store

_LANES = 4  # more would be mostly padding in a query of ten rows
# Bounds the weight of a pair with equal scores; LightGBM's value, so that settings carry over.
_LEAST_GAP = 0.01
_LEAST_HESSIAN = 1e-12  # for the rows that are in no pair

# The rows of the scratch array, which holds one query at a time.
_FIELDS = 7
_SCORE, _ODDS, _GAIN, _WEIGHT, _DISCOUNT, _GRADIENT, _HESSIAN = range(_FIELDS)


class LambdaRankLoss(Loss):
    """The logistic loss of each pair of a query's rows, times the change in NDCG@k if the two swapped.

    A swap changes NDCG@k only if a row is in the top k, so a query costs its rows times k. A pair counts
    with the product of its rows' weights, over the query's mean weight.

    To `normalize` is to weigh the derivatives further: a pair by the inverse of its gap in score, and a query
    by log2(1 + S) / S, where S is the sum of its pairs' gradients. Trees then work on the pairs that a step
    can swap, and no query drowns the others. `values` has neither factor.
    """

    scope = "group"

    def __init__(
        self, k: int = 10, gain: str = "exponential", normalize: bool = True, queries: Queries | None = None
    ) -> None:
        self.k = k
        self.gain = gain
        self.normalize = normalize
        self._queries = queries

    def bind(self, rows: RowInfo) -> Loss:
        assert rows.groups is not None
        queries = find_queries(rows.y[0], rows.groups, rows.weight, self.k, self.gain)
        return LambdaRankLoss(self.k, self.gain, self.normalize, queries)

    def start(self, y: Array, weight: Array, offset: Array | None = None) -> Array:
        return np.zeros(1)  # no constant changes an order

    def derivatives(self, y: Array, raw: Array, gradient: Array, hessian: Array) -> None:
        gradient[:] = 0
        hessian[:] = _LEAST_HESSIAN
        _derivatives(*self._arguments(raw), self.normalize, gradient[0], hessian[0])

    def values(self, y: Array, raw: Array) -> Array:
        values = np.zeros(raw.shape[1])
        _values(*self._arguments(raw), values)
        return values

    def _arguments(self, raw: Array) -> tuple[Queries, Array, Array, Array]:
        """What both kernels take first: the queries, the scores, and room for one query and its top rows."""
        if self._queries is None:
            raise ValueError("This loss must first be bound to the rows of some queries.")
        scratch = np.empty((_FIELDS, self._queries.sizes.max(initial=0) + _LANES))
        return self._queries, for_kernel(raw[0], np.float64), scratch, np.empty(self.k, np.int64)


@inner
def _load_query(queries: Queries, query: int, raw: Array, scratch: Array, top: Array) -> int:
    """Copy a query to `scratch`, padded with rows of no weight. Fill `top`, and return its length."""
    start = queries.starts[query]
    size = queries.starts[query + 1] - start
    rows = queries.rows[start:]
    gains = queries.gains[start:]
    weights = queries.row_weights[start:]
    for row in range(size):
        scratch[_SCORE, row] = raw[rows[row]]
    ranked = select_top(scratch[_SCORE, :size], top)
    highest = scratch[_SCORE, top[0]]
    for row in range(size):
        scratch[_GAIN, row] = gains[row]
        scratch[_WEIGHT, row] = weights[row]
    for row in range(size, size + _LANES):
        scratch[_SCORE, row] = highest
        scratch[_GAIN, row] = scratch[_WEIGHT, row] = 0.0
    for row in range(size + _LANES):
        scratch[_ODDS, row] = exp(scratch[_SCORE, row] - highest)  # so that a pair needs no exponential
    for row in range(size + _LANES):
        scratch[_DISCOUNT, row] = scratch[_GRADIENT, row] = scratch[_HESSIAN, row] = 0.0
    for rank in range(ranked):
        scratch[_DISCOUNT, top[rank]] = queries.discounts[rank]
    return ranked


@inline
def _total(vector: VectorType) -> float:
    total = 0.0
    for lane in range(_LANES):
        total += lane_of(vector, lane)
    return total


@inner
def _add_pairs(scratch: Array, size: int, upper: int, by_gap: bool) -> float:
    """Add the derivatives of the pairs of row `upper` and each row below it. Return their gradients' size."""
    stride = scratch.shape[1]
    score = scratch[_SCORE, upper]
    odds = scratch[_ODDS, upper]
    gain = scratch[_GAIN, upper]
    weight = scratch[_WEIGHT, upper]
    discount = scratch[_DISCOUNT, upper]
    gradients = hessians = sizes = splat(0.0, _LANES)
    for row in range(0, size, _LANES):
        lower_gain = load(scratch, _GAIN * stride + row, _LANES)
        lower_discount = load(scratch, _DISCOUNT * stride + row, _LANES)
        lower_odds = load(scratch, _ODDS * stride + row, _LANES)
        lower_weight = load(scratch, _WEIGHT * stride + row, _LANES)
        in_order = lower_gain < gain
        change = (gain - lower_gain) * (discount - lower_discount)  # negative if the pair is out of order
        if by_gap:
            change = change / (_LEAST_GAP + (score - load(scratch, _SCORE * stride + row, _LANES)))
        change = select(lower_discount < discount, change, 0.0)
        wrong = select(in_order, lower_odds, odds) / (odds + lower_odds)  # the chance of the wrong order
        push = change * wrong
        magnitude = select(in_order, push, 0.0 - push)
        curvature = magnitude * (1.0 - wrong)
        gradients = gradients - push * lower_weight
        hessians = hessians + curvature * lower_weight
        sizes = sizes + magnitude * lower_weight
        at = _GRADIENT * stride + row
        store(scratch, at, load(scratch, at, _LANES) + push * weight)
        at = _HESSIAN * stride + row
        store(scratch, at, load(scratch, at, _LANES) + curvature * weight)
    scratch[_GRADIENT, upper] += _total(gradients)
    scratch[_HESSIAN, upper] += _total(hessians)
    return 2 * weight * _total(sizes)


@inline
def _all_equal(scores: Array) -> bool:
    for score in scores:
        if score != scores[0]:
            return False
    return True


@kernel
def _derivatives(
    queries: Queries, raw: Array, scratch: Array, top: Array, normalize: bool, gradient: Array, hessian: Array
) -> None:
    for query in range(len(queries.weights)):
        rows = queries.rows[queries.starts[query] : queries.starts[query + 1]]
        ranked = _load_query(queries, query, raw, scratch, top)
        by_gap = normalize and not _all_equal(scratch[_SCORE, : len(rows)])
        total = 0.0
        for rank in range(ranked):
            total += _add_pairs(scratch, len(rows), top[rank], by_gap)
        factor = math.log1p(total) / (total * math.log(2)) if normalize and total > 0 else 1.0
        for row in range(len(rows)):
            gradient[rows[row]] = factor * scratch[_GRADIENT, row]
            hessian[rows[row]] += factor * scratch[_HESSIAN, row]


@kernel
def _values(queries: Queries, raw: Array, scratch: Array, top: Array, values: Array) -> None:
    """Give each row an equal share of its query's loss."""
    for query in range(len(queries.weights)):
        rows = queries.rows[queries.starts[query] : queries.starts[query + 1]]
        total = 0.0
        for rank in range(_load_query(queries, query, raw, scratch, top)):
            upper = top[rank]
            for lower in range(len(rows)):
                drop = scratch[_DISCOUNT, upper] - scratch[_DISCOUNT, lower]
                lead = scratch[_GAIN, upper] - scratch[_GAIN, lower]
                if drop > 0 and lead != 0:
                    loss = math.log(1 + scratch[_ODDS, lower] / scratch[_ODDS, upper])
                    if lead < 0:
                        loss += scratch[_SCORE, upper] - scratch[_SCORE, lower]
                    total += scratch[_WEIGHT, upper] * scratch[_WEIGHT, lower] * abs(lead) * drop * loss
        for row in rows:
            values[row] = total / len(rows)
