"""Metrics, bins and the digest of a table, against plain references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics

import stagewise as sw
from stagewise.fitting import out_of_fold
from stagewise.fitting.digest import row_hashes, table_digest
from stagewise.learners.matrices import Blocks
from stagewise.tasks.classification import Classes
from stagewise.tasks.metrics import Predicted
from stagewise.tasks.prediction_bins import bin_predictions
from stagewise.tasks.regression import Quantiles, Regression

seeded = settings(derandomize=True, deadline=None, max_examples=25)
seeds = st.integers(0, 10**6)


def scores(task, *arguments):
    return {score.metric: score for score in task.evaluate(Predicted(*arguments)).scores}


@seeded
@given(seeds)
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y, guess, weight = rng.gamma(2, size=(3, 40))
    labels = rng.permutation(40) % 2
    chance = rng.integers(1, 10, 40) / 10.5  # with ties
    found = scores(Regression(), y[None], guess[:, None], weight)
    found |= scores(Quantiles(levels=(0.8,)), y[None], guess[:, None], weight)
    found |= scores(Classes(np.arange(2)), labels[None], np.column_stack([1 - chance, chance]), weight)
    expected = {
        "RMSE": metrics.root_mean_squared_error(y, guess, sample_weight=weight),
        "MAE": metrics.mean_absolute_error(y, guess, sample_weight=weight),
        "R2": metrics.r2_score(y, guess, sample_weight=weight),
        "Pinball loss at 0.8": metrics.mean_pinball_loss(y, guess, sample_weight=weight, alpha=0.8),
        "Log loss": metrics.log_loss(labels, chance, sample_weight=weight),
        "Accuracy": metrics.accuracy_score(labels, chance > 0.5, sample_weight=weight),
        "ROC AUC": metrics.roc_auc_score(labels, chance, sample_weight=weight),
    }
    assert {name: score.model for name, score in found.items()} == pytest.approx(expected)


def test_the_baseline_with_an_exposure_is_a_flat_rate():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.1, 3, 200)
    y = rng.poisson(2 * exposure).astype(float)
    found = scores(Regression("log", power=1.0), y[None], np.ones((200, 1)), None, np.log(exposure)[None])
    expected = metrics.mean_poisson_deviance(y, exposure * y.sum() / exposure.sum())
    assert_allclose(found["Poisson deviance"].constant, expected)


@seeded
@given(seeds, st.integers(5, 700), st.sampled_from([0, 1, 9]))
def test_bins_have_five_rows_and_pool_exactly(seed, rows, decimals):
    rng = np.random.default_rng(seed)
    predicted = rng.normal(size=rows).round(decimals)
    actual = rng.normal(size=rows)
    weight = rng.lognormal(0, 2, rows)
    bins = bin_predictions(0, predicted, actual, weight)
    assert bins.rows.min() >= 5 and bins.rows.sum() == rows
    backwards = bin_predictions(0, predicted[::-1], actual[::-1], weight[::-1])
    assert_allclose(backwards.actual, bins.actual)
    whole = bins.merged(1)
    assert_allclose(whole.actual, np.average(actual, weights=weight))
    assert_allclose(whole.spread**2, np.cov(actual - predicted, aweights=weight, ddof=0))


def test_bins_give_deciles_and_precision_at_alert_rates():
    rng = np.random.default_rng(0)
    chance = rng.random(10_000)
    happened = rng.random(10_000) < chance
    bins = bin_predictions(1, chance, happened, np.ones(10_000))
    ranked = happened[np.argsort(chance)]
    assert_allclose(bins.merged(10).actual, ranked.reshape(10, -1).mean(axis=1))
    alerts = np.cumsum(bins.rows[::-1])
    precision = np.cumsum((bins.rows * bins.actual)[::-1]) / alerts
    assert {10, 50, 100, 500, 1000} <= set(alerts)
    assert_allclose(precision, [ranked[-count:].mean() for count in alerts])


@seeded
@given(seeds)
def test_the_digest_ignores_order_and_storage_but_no_cell(seed):
    def digest(X, y):
        return table_digest(row_hashes(X, y))

    rng = np.random.default_rng(seed)
    X = rng.choice([0, -0.0, np.nan, 0.1, -3, 1e300], (30, 4))
    y = rng.normal(size=(1, 30))
    order = rng.permutation(30)
    known = digest(X, y)
    assert digest(X[order], y[:, order]) == digest(sparse.csr_array(X), y) == known
    assert digest(Blocks(X.shape, lambda: iter([X[:7], X[7:]])), y.astype(np.float32)) == known
    changed = X.copy()
    changed[rng.integers(30), rng.integers(4)] = 7
    others = digest(changed, y), digest(X[:, ::-1], y), digest(X, y[:, ::-1]), digest(X[1:], y[:, 1:])
    assert known not in others


def test_class_weights_do_not_weigh_the_stored_scores():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + rng.normal(size=200) > 1
    model = sw.GradientBoostingClassifier(n_estimators=5, cv=2, class_weight="balanced", n_jobs=1).fit(X, y)
    assert not model.oof_evaluation_.weighted
    assert_allclose(model.oof_evaluation_.scores[0].model, metrics.log_loss(y, model.oof_prediction_))


def test_a_large_table_is_summarised_by_a_sample(monkeypatch):
    monkeypatch.setattr(out_of_fold, "MOST_GATHERED_SCORES", 500)
    monkeypatch.setattr(out_of_fold, "_LEAST_SAMPLE", 1)
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = sw.GradientBoostingRegressor(n_estimators=5, cv=2, n_jobs=1).fit(X, X[:, 0])
    assert 400 < model.oof_evaluation_.rows < 600
    expected = metrics.root_mean_squared_error(X[:, 0], model.oof_prediction_)
    assert_allclose(model.oof_evaluation_.scores[0].model, expected, rtol=0.15)
