"""Totals, quantiles, intervals and sets hold on new rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, roc_auc_score

import stagewise as sw
from stagewise.calibration.ranks import allowed_misses, summarize_ranks

regressors = pytest.mark.parametrize("kind", [sw.GradientBoostingRegressor, sw.StagewiseRegressor])
classifiers = pytest.mark.parametrize("kind", [sw.GradientBoostingClassifier, sw.StagewiseClassifier])


def amounts(rows, seed, frequency):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    claimed = random.random(rows) < frequency * np.exp(0.5 * X[:, 0])
    return X, claimed * random.lognormal(0.3 * X[:, 1], 1.2)


@regressors
@pytest.mark.parametrize(("loss", "frequency"), [("poisson", 0.1), ("tweedie", 0.1), ("gamma", 100)])
def test_a_self_stopping_model_predicts_the_training_total(kind, loss, frequency):
    X, y = amounts(600, 0, frequency)
    weight = np.arange(600) % 3
    model = kind(loss=loss, cv=2).fit(X, y, weight)
    assert model.predict(X) @ weight == pytest.approx(y @ weight)
    assert_allclose(list(model.staged_predict(X))[-1], model.predict(X))
    assert_allclose(np.exp(model.explain(X[:3]).sum(axis=1)), model.predict(X[:3]))


def test_a_given_number_of_rounds_keeps_its_total():
    X, y = amounts(300, 0, 0.2)
    fits = [sw.GradientBoostingRegressor(loss="tweedie", n_estimators=5, cv=cv).fit(X, y) for cv in (None, 2)]
    assert_allclose(fits[0].predict(X), fits[1].predict(X))


@regressors
def test_a_band_of_quantiles_holds_new_rows(kind):
    X, y = make_friedman1(4000, noise=1, random_state=99)
    shares = []
    for seed in range(2):
        model = kind(loss="quantile", quantile=[0.05, 0.95])
        training, targets = make_friedman1(500, noise=1, random_state=seed)
        low, high = model.fit(training, targets).predict(X).T
        shares.append(np.mean((low <= y) & (y <= high)))
        assert_allclose((targets[:, None] < model.oof_prediction_).mean(axis=0), [0.05, 0.95], atol=0.006)
    assert 0.87 <= np.mean(shares) <= 0.93


def test_a_validation_set_corrects_a_quantile_after_a_given_number_of_rounds():
    X, y = make_friedman1(5000, noise=1, random_state=0)
    model = sw.GradientBoostingRegressor(loss="quantile", quantile=0.9, n_estimators=60)
    model.fit(X[:300], y[:300], eval_set=(X[300:1500], y[300:1500]))
    assert np.mean(y[1500:] < model.predict(X[1500:])) == pytest.approx(0.9, abs=0.025)


def rare_class(rows, seed, levels=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    y = random.random(rows) < 1 / (1 + np.exp(4.6 - 1.2 * X.a.to_numpy()))
    for name in "cde" if levels else "":
        X[name] = pd.Categorical(random.integers(0, levels, rows))
    return X, y.astype(int)


@classifiers
def test_sets_cover_a_rare_class_too(kind):
    X, y = rare_class(30_000, 1)
    sets = kind(cv=3).fit(*rare_class(5000, 0)).predict_set(X, 0.9)
    assert sets[y == 1, 1].mean() > 0.85
    assert sets[y == 0, 0].mean() > 0.88
    assert sets[y == 0, 1].mean() < 0.85


def test_a_class_with_too_few_rows_is_in_every_set():
    X = np.arange(63.0)[:, None]
    sets = sw.GradientBoostingClassifier().fit(X, np.arange(63) // 30).predict_set(X[:20], 0.8)
    assert (sets == [True, False, True]).all()


def test_idle_categories_of_many_levels_do_not_hide_a_rare_class():
    model = sw.GradientBoostingClassifier().fit(*rare_class(4000, 0, levels=200))
    X, y = rare_class(20_000, 1, levels=200)
    chances = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, chances) > 0.72
    assert log_loss(y, chances) < 0.96 * log_loss(y, np.full(len(y), y.mean()))


@pytest.mark.parametrize("loss", ["squared_error", "tweedie"])
@pytest.mark.parametrize(("rows", "frequency"), [(300, 0.3), (2500, 0.05)])
def test_bounds_keep_the_sign_and_hold_the_prediction(loss, rows, frequency):
    model = sw.GradientBoostingRegressor(loss=loss, max_depth=2).fit(*amounts(rows, 0, frequency))
    X, y = amounts(5000, 1, frequency)
    low, high = model.predict_interval(X).T
    predicted = model.predict(X).clip(min=0)
    assert ((0 <= low) & (low <= predicted) & (predicted <= high)).all()
    assert np.mean((low <= y) & (y <= high)) > 0.87


def test_each_target_has_its_own_signs():
    X, y = amounts(200, 0, 0.3)
    bounds = sw.GradientBoostingRegressor().fit(X, np.column_stack([y, -y, y - 0.1])).predict_interval(X)
    assert bounds[:, :, 0].min() == bounds[:, :, 1].max() == 0
    assert bounds[:, :, 2].min() < 0 < bounds[:, :, 2].max()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(5, 900), st.integers(0, 1000), st.sampled_from([0, 3]))
def test_summaries_bound_every_inner_order_statistic(count, seed, decimals):
    scores = np.sort(np.random.default_rng(seed).standard_t(2, count).round(decimals))
    summary = summarize_ranks(scores)
    assert summary.count == count and summary.sizes.min() >= 5
    for rank in {2, 3, count // 2, count - 2, count - 1}:
        assert summary.lower(rank) - 1e-9 <= scores[rank - 1] <= summary.upper(rank) + 1e-9
    assert (summary.lower(0), summary.upper(count + 1)) == (-np.inf, np.inf)


@pytest.mark.parametrize("count", [12, 40, 300])
def test_summaries_cover_with_little_to_spare(count):
    draws = np.random.default_rng(0).exponential(size=(400, count))
    radii = np.array([summarize_ranks(one).upper(count + 1 - allowed_misses(count, 0.9)) for one in draws])
    assert 0.9 <= np.mean(1 - np.exp(-radii)) <= 0.9 + 2.5 / count


def test_intervals_keep_no_row_s_residual():
    X, y = amounts(40, 0, 100)
    model = sw.GradientBoostingRegressor().fit(X, y)
    (summary,) = model.calibration_.absolute
    assert len(summary.means) == 8
    assert not np.isclose(summary.means[:, None], np.abs(y - model.oof_prediction_) / 1.05, 1e-9).any()
