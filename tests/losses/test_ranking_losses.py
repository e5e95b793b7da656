"""The losses and metrics of ranking, against naive references."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, ndcg_score

from stagewise.losses.base import RowInfo
from stagewise.losses.ranking.lambdarank import LambdaRankLoss
from stagewise.losses.ranking.queries import find_queries
from stagewise.losses.ranking.within_query import WithinQueryError
from stagewise.tasks.ranking_metrics import RANKING_METRICS, mean_metric, ranks_within

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)


def make_rows(seed, rows=40):
    """Interleaved queries of all sizes, some with no relevant row, and scores without ties."""
    random = np.random.default_rng(seed)
    groups = random.geometric(0.35, rows) * 7 - 10
    labels = random.choice([0, 0, 0, 1, 2, 3.5], rows)
    return RowInfo(labels[None], random.uniform(0.2, 3, rows), groups), 2 * random.normal(size=(1, rows))


def dcg(gains, scores, k):
    top = gains[np.argsort(-scores)][:k]
    return (top / np.log2(np.arange(len(top)) + 2)).sum()


def naive_lambdas(rows, raw, k, gain, normalize):
    """Weighted derivatives, by swapping every pair and computing NDCG again."""
    gradient, hessian = np.zeros((2, raw.shape[1]))
    for group in np.unique(rows.groups):
        own = np.flatnonzero(rows.groups == group)
        gains = 2 ** rows.y[0, own] - 1 if gain == "exponential" else rows.y[0, own]
        scores = raw[0, own]
        weight = rows.weight[own] / rows.weight[own].mean()
        total = 0.0
        for i, j in zip(*np.nonzero(gains[:, None] > gains), strict=True):
            swapped = scores.copy()
            swapped[[i, j]] = scores[[j, i]]
            change = abs(dcg(gains, swapped, k) - dcg(gains, scores, k)) / dcg(gains, gains, k)
            change *= weight[i] * weight[j] / (0.01 + abs(scores[i] - scores[j]) if normalize else 1)
            wrong = 1 / (1 + np.exp(scores[i] - scores[j]))
            gradient[own[[i, j]]] += [-wrong * change, wrong * change]
            hessian[own[[i, j]]] += wrong * (1 - wrong) * change
            total += 2 * wrong * change
        factor = rows.weight[own].mean() * (np.log2(1 + total) / total if normalize and total else 1)
        gradient[own] *= factor
        hessian[own] *= factor
    return gradient, hessian


@quick
@given(seeds, st.sampled_from([1, 3, 10, 100]), st.sampled_from(["exponential", "linear"]), st.booleans())
def test_lambdarank_equals_the_pairwise_reference(seed, k, gain, normalize):
    rows, raw = make_rows(seed)
    found = LambdaRankLoss(k, gain, normalize).bind(rows).derivatives_at(rows.y, raw)
    expected = naive_lambdas(rows, raw, k, gain, normalize)
    np.testing.assert_allclose(np.array(found)[:, 0] * rows.weight, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("loss", [LambdaRankLoss(5, normalize=False), WithinQueryError()])
@pytest.mark.parametrize("seed", range(3))
def test_derivatives_are_those_of_the_values(loss, seed):
    rows, raw = make_rows(seed)
    bound = loss.bind(rows)
    gradient, hessian = bound.derivatives_at(rows.y, raw)
    steps = 1e-6 * np.eye(raw.shape[1])
    rises = [bound.values(rows.y, raw + step) - bound.values(rows.y, raw - step) for step in steps]
    np.testing.assert_allclose(rises @ rows.weight / 2e-6, gradient[0] * rows.weight, atol=1e-6)
    if not loss.unit_hessian:
        moved = [bound.derivatives_at(rows.y, raw + step)[0][0] for step in steps]
        np.testing.assert_allclose((np.diag(moved) - gradient[0]) / 1e-6, hessian[0], atol=1e-6)


def test_a_query_gets_the_same_derivatives_in_any_company_even_with_ties():
    rows, raw = make_rows(0, 200)
    raw = raw.round()
    own = np.flatnonzero(rows.groups == rows.groups[0])
    together = np.array(LambdaRankLoss().bind(rows).derivatives_at(rows.y, raw))
    alone = LambdaRankLoss().bind(rows.take(own)).derivatives_at(rows.y[:, own], raw[:, own])
    np.testing.assert_array_equal(together[:, :, own], alone)


def test_a_vast_query_with_vast_scores_has_finite_balanced_derivatives():
    """Its 5e11 pairs could never be visited."""
    random = np.random.default_rng(0)
    size = 1_000_000
    rows = RowInfo(random.integers(3, size=(1, size)).astype(float), np.ones(size), np.zeros(size, int))
    raw = np.linspace(-2000, 2000, size)[None]
    gradient, hessian = LambdaRankLoss().bind(rows).derivatives_at(rows.y, raw)
    assert np.isfinite(gradient).all() and (hessian > 0).all()
    assert abs(gradient.sum()) < 1e-9 < np.abs(gradient).sum() < 30


def naive_metrics(labels, scores, k):
    ranks = 1 + np.flatnonzero(labels[np.argsort(-scores)] > 0)
    return {
        "ndcg": ndcg_score([2**labels - 1], [scores], k=k),
        "map": average_precision_score(labels > 0, scores),
        "mrr": 1 / ranks[0],
    }


@pytest.mark.parametrize("seed", range(3))
def test_metrics_are_weighted_means_over_the_queries_that_have_an_order(seed):
    rows, raw = make_rows(seed)
    masks = [rows.groups == group for group in np.unique(rows.groups)]
    masks = [own for own in masks if own.sum() > 1 and rows.y[0, own].any()]
    each = [naive_metrics(rows.y[0, own], raw[0, own], 4) for own in masks]
    weights = [rows.weight[own].mean() for own in masks]
    queries = find_queries(rows.y[0], rows.groups, rows.weight, 4, "exponential")
    for name in RANKING_METRICS:
        expected = np.average([one[name] for one in each], weights=weights)
        assert mean_metric(name, queries, raw[0]) == pytest.approx(expected)


@quick
@given(seeds)
def test_tied_rows_score_the_mean_of_all_their_orders(seed):
    random = np.random.default_rng(seed)
    labels = np.append(random.choice([0.0, 0, 1, 2], 4), 1)
    scores = random.integers(3, size=5).astype(float)
    queries = find_queries(labels, np.zeros(5), np.ones(5), 3, "exponential")
    for name in RANKING_METRICS:
        untied = [
            mean_metric(name, queries, scores + np.array(order) / 10) for order in permutations(range(5))
        ]
        assert mean_metric(name, queries, scores) == pytest.approx(np.mean(untied))


def test_ranks_start_at_one_in_each_query():
    ranks = ranks_within(np.array([5, 2, 5, 2, 5]), np.array([0.1, 3, 0.7, 4, 0.1]))
    assert ranks.tolist() == [2, 2, 1, 1, 3]
