import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from stagewise import LSBoostRegressor, theory

SYSTEMS = ["stumps", "trees", "tanh", "gaussian", "experts", "cells"]
X, y = make_friedman1(200, 5, noise=1, random_state=0)


@pytest.mark.parametrize(
    "estimator", [Ridge(30), KNeighborsRegressor(), DecisionTreeRegressor(max_depth=1, min_samples_split=3)]
)
def test_any_regressor_is_boosted_as_the_definition_says(estimator):
    model, fit = (
        LSBoostRegressor(estimator, n_estimators=8, learning_rate=0.5).fit(X, y),
        np.full(200, y.mean()),
    )
    for stage in model.staged_predict(X):
        fit = fit + 0.5 * clone(estimator).fit(X, y - fit).predict(X)
        np.testing.assert_allclose(stage, fit)
    np.testing.assert_allclose(model.predict(X), fit)


def test_trees_are_gradient_boosting():
    weight = np.random.default_rng(0).random(200)
    ours = LSBoostRegressor(n_estimators=30).fit(X, y, weight)
    peer = GradientBoostingRegressor(n_estimators=30, random_state=0).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X))
    np.testing.assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=0.01)


@pytest.mark.parametrize("system", SYSTEMS)
def test_each_step_is_a_projection_so_the_training_error_never_rises(system):
    model = LSBoostRegressor(system, n_estimators=12, learning_rate=1).fit(X, y)
    stages = np.array([np.full(200, y.mean()), *model.staged_predict(X)])
    np.testing.assert_allclose(((y - stages[1:]) * np.diff(stages, axis=0)).sum(axis=1), 0, atol=1e-7)
    assert (np.diff(np.square(y - stages).sum(axis=1)) <= 1e-9).all()
    np.testing.assert_allclose(model.predict(X), stages[-1])


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_system_interpolates_at_least_as_fast_as_the_span_of_stumps_says(system):
    rng = np.random.default_rng(0)
    x, noise = rng.random((7, 1)), rng.normal(size=7)
    model = LSBoostRegressor(system, n_estimators=200, learning_rate=1).fit(x, noise)
    left = np.array([np.sum((noise - stage) ** 2) for stage in model.staged_predict(x)]) / (noise @ noise)
    assert (left <= theory.residual_bound(1 / 49, np.arange(1, 201))).all() and left[-1] < 1e-12


@pytest.mark.parametrize("system", ["tanh", "gaussian", "experts"])
def test_smooth_systems_beat_stumps_on_a_smooth_curve(system):
    rng, grid = np.random.default_rng(0), np.linspace(0.02, 0.98, 200)[:, None]
    x = rng.random((600, 1))
    noisy = np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.2, 600)
    smooth, stumps = (LSBoostRegressor(name, learning_rate=0.3).fit(x, noisy) for name in (system, "stumps"))
    errors = [np.mean((m.predict(grid) - np.sin(2 * np.pi * grid[:, 0])) ** 2) for m in (smooth, stumps)]
    assert errors[0] < 0.6 * errors[1]
    assert smooth.predict([[1e300]]) == smooth.predict(x.max(keepdims=True))


def test_one_mixture_switches_between_two_lines_in_another_feature():
    target = np.where(X[:, 0] > 0.4, 9 + X[:, 1], -2 * X[:, 1])
    assert (
        LSBoostRegressor("experts", n_estimators=1, learning_rate=1).fit(X, target).score(X, target) > 0.999
    )


def test_cells_reach_their_means():
    cell = (X[:, :2] > 0.5) @ [1, 2]
    fit = LSBoostRegressor(quantize=2, n_estimators=300).fit(X[:, :2], y).predict(X[:, :2])
    np.testing.assert_allclose(fit, [y[cell == one].mean() for one in cell])


def test_bags_are_fits_to_bootstrap_samples():
    random, options = (
        np.random.RandomState(0),
        {"estimator": Ridge(30), "n_estimators": 5, "learning_rate": 1},
    )
    samples = [random.choice(200, 200, p=np.full(200, 1 / 200)) for _ in range(3)]
    fits = [list(LSBoostRegressor(**options).fit(X[rows], y[rows]).staged_predict(X)) for rows in samples]
    bagged = LSBoostRegressor(n_bags=3, **options).fit(X, y)
    np.testing.assert_allclose(list(bagged.staged_predict(X)), np.mean(fits, axis=0))


def test_a_split_must_gain_more_than_its_price():
    x, target = np.array([[0.0], [0], [1], [1]]), np.array([0.0, 0, 2, 2])

    def fit(**penalty):
        return LSBoostRegressor(n_estimators=1, learning_rate=1, **penalty).fit(x, target).predict(x[1:3])

    assert fit(min_split_gain=1.99) == pytest.approx([0, 2]) and fit(min_split_gain=2.01) == pytest.approx(
        [1, 1]
    )
    assert fit(l2_regularization=2) == pytest.approx([0.5, 1.5])


@pytest.mark.parametrize(
    "options", [{"subsample": 0.5}, {"n_bags": 3}, {"estimator": ExtraTreeRegressor(max_depth=2)}]
)
def test_random_draws_follow_the_seed(options):
    fits = [
        LSBoostRegressor(n_estimators=5, random_state=seed, **options).fit(X, y).predict(X)
        for seed in (0, 0, 1)
    ]
    assert (fits[0] == fits[1]).all() and not np.allclose(fits[0], fits[2])


def test_an_estimator_without_weights_gets_rows_drawn_by_weight():
    x, target = np.zeros((2000, 1)), np.arange(2000.0) % 2
    model = LSBoostRegressor(KNeighborsRegressor(2000), n_estimators=1, learning_rate=1)
    assert model.fit(x, target, 0.1 + 0.8 * target).predict(x[:1]) == pytest.approx(0.9, abs=0.03)
