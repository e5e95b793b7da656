"""Harrell's concordance and the integrated Brier score, for encoded targets."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from stagewise.runtime.arrays import Array, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.tasks.survival.estimates import kaplan_meier
from stagewise.tasks.survival.targets import encode_times, interval_censored, read_times
from stagewise.validation.inputs import check_weights, column, finite_numbers

_BRIER_TIMES = 50  # the score is smooth in time, so a coarse grid integrates it
_BRIER_SPAN = (0.1, 0.8)  # quantiles of the times; later, too few rows are left to weigh reliably


@kernel
def _count_lower(ranks: Array, weight: Array, asked: Array, sizes: Array, tree: Array, out: Array) -> None:
    """Write the weight among the first `sizes[q]` rows that ranks below `asked[q]`. A tie counts as half.

    `sizes` rise, and `tree` is a Fenwick tree over the ranks, which starts at zero.
    """
    added = 0
    for query in range(len(asked)):
        while added < sizes[query]:
            node = ranks[added] + 1
            while node < len(tree):
                tree[node] += weight[added]
                node += node & -node
            added += 1
        total = 0.0
        for end in range(asked[query], asked[query] + 2):
            node = end
            while node > 0:
                total += tree[node]
                node -= node & -node
        out[query] = total / 2


def _pairs(keys: Array, cuts: Array, events: Array, ranks: Array, weight: Array) -> Array:
    """The concordant and the total weight of the pairs of an event and a row keyed above its cut."""
    rows = np.argsort(-keys, kind="stable")
    order = np.argsort(-cuts, kind="stable")
    events = events[order]
    sizes = np.searchsorted(-keys[rows], -cuts[order], side="left")
    lower = np.empty(len(events))
    _count_lower(ranks[rows], weight[rows], ranks[events], sizes, np.zeros(ranks.max() + 2), lower)
    compared = np.append(0, np.cumsum(weight[rows]))[sizes]
    return np.array([(lower * weight[events]).sum(), (compared * weight[events]).sum()])


def concordance(y: Array, risk: Array, weight: Array) -> float:
    """The share of comparable pairs in which the row with the sooner event has the higher risk; NaN if none.

    A pair is comparable if one row's event surely came first, while the other was under observation. It
    weighs the product of the rows' weights. A tie in risk counts as half. It takes time n log n.
    """
    time, event, entry, upper = y
    weight = for_kernel(weight / (weight.max() or 1), np.float64)
    ranks = np.unique(risk, return_inverse=True)[1]
    events = np.flatnonzero(event)
    outlasts_time = (event == 0) | interval_censored(y)
    keys = np.where(outlasts_time, np.nextafter(time, np.inf), time)
    pairs = _pairs(keys, upper[events], events, ranks, weight)
    least = 1e-12 * pairs[1]  # what rounding may leave of the subtraction
    if entry.any():
        entered = np.where(entry > 0, np.nextafter(entry, np.inf), 0)
        pairs -= _pairs(entered, upper[events], events, ranks, weight)
    return float(pairs[0] / pairs[1]) if pairs[1] > least else np.nan


def concordance_index(y: object, risk: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Harrell's concordance of risks with targets in any form that survival estimators take."""
    targets = encode_times(read_times(y))
    rows = targets.shape[1]
    risks = finite_numbers("risk", column("risk", risk, rows)).reshape(rows)
    weight = check_weights(sample_weight, rows)
    weight = np.ones(rows) if weight is None else weight
    value = concordance(targets, risks, weight) if rows else np.nan
    if np.isnan(value):
        raise ValueError("There is no concordance: no event comes while another row is under observation.")
    return value


def brier_times(y: Array) -> Array:
    """Evenly spaced times, over which the Brier score is averaged."""
    first, last = np.quantile(y[0], _BRIER_SPAN)
    return np.linspace(first, last, _BRIER_TIMES)


def integrated_brier_score(
    y: Array, survival: Callable[[Array | float], Array], weight: Array, times: Array
) -> float:
    """The squared error of survival probabilities, averaged over evenly spaced `times`.

    `survival` gives each row's probability at one time, or at a time for each. Rows whose state is known
    are weighted by the inverse of the chance of that (Graf et al., 1999). A late entrant is judged from its
    entry on, given that it survived until then.
    """
    time, event, entry, _ = y
    happened = event > 0
    # Of an event and a censoring at one time, the event comes first.
    uncensored = kaplan_meier(np.where(happened, np.nextafter(time, -1), time), ~happened, entry, weight)
    late = entry > 0
    at_entry = np.where(late, np.maximum(survival(entry), 1e-300), 1)
    uncensored_at_entry = np.where(late, uncensored.at(entry), 1)

    def weight_if(chance: Array) -> Array:
        return weight * np.divide(uncensored_at_entry, chance, out=np.ones(len(time)), where=chance > 0)

    event_weight = happened * weight_if(uncensored.before(time))
    errors = []
    for now in times.tolist():
        alive = time > now
        known = np.where(alive, weight_if(uncensored.at(now)), event_weight) * (entry <= now)
        predicted = np.minimum(survival(now) / at_entry, 1)
        errors.append((known * np.square(alive - predicted)).sum() / max(known.sum(), 1e-300))
    return float(np.trapezoid(errors) / (len(errors) - 1))
