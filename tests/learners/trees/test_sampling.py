"""Choosing splits from a sample of the rows, drawn by the size of their gradients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import stagewise as sw
from stagewise.learners.trees import sampling
from stagewise.learners.trees.binning import fit_binner
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.learner import Shard
from stagewise.learners.trees.setup import TreeSettings, make_learners
from stagewise.learners.trees.tree import GAIN

ROWS = 40_000


@pytest.fixture(scope="module")
def tenth():
    """A table of ROWS is then sampled as one of 2,000,000 rows would be."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "_ROWS", 1000)
        patch.setattr(sampling, "_LEAST_SHARE", 0.1)
        patch.setattr(sampling, "_LEAST_ROWS_PER_LEAF", 1)
        yield


def stump(x, g, h, weight, subsample, seed=0):
    """The gain of the best split, and each row's value."""
    layout = Layout(fit_binner(x[:, None]))
    (bins,) = layout.bin_rows(x[:, None], [(0, ROWS)])
    shard = Shard(bins, np.arange(ROWS), np.ones(ROWS, bool), weight)
    (learner,) = make_learners(layout, [shard], TreeSettings(1, subsample=subsample, seed=seed))
    trees = learner.fit(g[None], h[None])
    scores = np.zeros((1, ROWS))
    learner.add(trees, 1.0, scores)
    return trees[0].leaves[1, GAIN], scores[0]


@settings(derandomize=True, max_examples=12, deadline=None)
@given(seed=st.integers(0, 10**6), scale=st.sampled_from([1e-60, 1, 1e60]), spread=st.sampled_from([0, 1, 4]))
def test_a_sample_estimates_the_gain_and_leaves_are_exact(tenth, seed, scale, spread):
    random = np.random.default_rng(seed)
    right = random.random(ROWS) < 0.3
    g = scale * (2 * right - 1 + random.normal(size=ROWS))
    h = random.uniform(0.1, 1, ROWS)
    w = np.exp(spread * random.normal(size=ROWS))
    gain, values = stump(right * 1.0, g, h, w, "auto", seed)
    worth = [(g * w)[rows].sum() ** 2 / (h * w)[rows].sum() for rows in (right, ~right, slice(None))]
    assert gain == pytest.approx((worth[0] + worth[1] - worth[2]) / 2, rel=0.15, abs=0)
    assert gain != stump(right * 1.0, g, h, w, 1, seed)[0]
    for rows in right, ~right:
        np.testing.assert_allclose(values[rows], -(g * w)[rows].sum() / (h * w)[rows].sum(), rtol=1e-8)


def test_a_rare_class_is_learned_as_well_as_from_all_rows(tenth):
    random = np.random.default_rng(0)
    X = random.normal(size=(3 * ROWS, 6))
    y = random.logistic(size=3 * ROWS) + 2 * X[:, 0] + 1.5 * np.abs(X[:, 1]) > 9.5

    def loss(subsample):
        model = sw.GradientBoostingClassifier(n_estimators=40, max_depth=3, subsample=subsample, n_jobs=1)
        return log_loss(y[ROWS:], model.fit(X[:ROWS], y[:ROWS]).predict_proba(X[ROWS:]))

    assert y.mean() < 0.005
    assert loss("auto") < 1.02 * loss(1)


@pytest.mark.parametrize("huge", ["weight", "target"])
def test_a_few_huge_rows_are_found_and_do_not_silence_the_rest(tenth, huge):
    X = np.arange(float(ROWS))[:, None] % 200
    y = (X[:, 0] > 100) * 1.0
    weight = np.ones(ROWS)
    few = X[:, 0] == 0
    y[few] = 1e9 if huge == "target" else 5
    weight[few] = 1e9 if huge == "weight" else 1
    model = sw.GradientBoostingRegressor(n_estimators=3, learning_rate=1, n_jobs=1).fit(X, y, weight)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-3)


@pytest.mark.parametrize("more", [{}, {"loss": "absolute_error", "min_samples_leaf": 30}])
def test_threads_draw_the_same_sample(tenth, more):
    random = np.random.default_rng(1)
    X = random.normal(size=(ROWS, 5))
    y = X[:, 0] * X[:, 1] + random.standard_t(2, ROWS)
    model = sw.GradientBoostingRegressor(n_estimators=4, n_jobs=1, **more)
    expected = model.fit(X, y).predict(X)
    assert np.unique(model.apply(X)[:, 0], return_counts=True)[1].min() >= model.min_samples_leaf
    np.testing.assert_array_equal(model.set_params(n_jobs=3).fit(X, y).predict(X), expected)
    assert (model.set_params(n_jobs=1, subsample=1).fit(X, y).predict(X) != expected).any()


def test_a_constant_target_stays_constant(tenth):
    X = np.random.default_rng(0).normal(size=(ROWS, 2))
    model = sw.GradientBoostingRegressor(n_estimators=2, n_jobs=1).fit(X, np.full(ROWS, 3.0))
    assert (model.predict(X) == 3).all()


@pytest.mark.parametrize("more", [{"min_split_gain": 1.0}, {"min_samples_leaf": 500}])
def test_rules_that_a_sample_would_distort_see_all_rows(tenth, more):
    X = np.random.default_rng(0).normal(size=(ROWS, 3))
    model = sw.GradientBoostingRegressor(n_estimators=2, n_jobs=1, **more)
    expected = model.fit(X[:, 1:], X.sum(axis=1)).predict(X[:, 1:])
    model.set_params(subsample=1).fit(X[:, 1:], X.sum(axis=1))
    np.testing.assert_array_equal(model.predict(X[:, 1:]), expected)
