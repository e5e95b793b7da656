"""KernelBoostRegressor at given settings: the mathematics, the inputs and the model file."""

import dataclasses
import pickle
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import norm

import stagewise as sw
from stagewise import KernelBoostRegressor

X3, Y3 = np.array([[0.0], [1], [3]]), np.array([1.0, 3, 2])


def smoother_matrix(at, X, h, weight=1.0):
    kernel = np.exp(-0.5 * (((at[:, None] - X) / h) ** 2).sum(axis=2)) * weight
    return kernel / kernel.sum(axis=1, keepdims=True)


def direct(at, X, y, h, rounds, weight=1.0):
    matrix, total, residual = smoother_matrix(X, X, h, weight), 0, y
    for _ in range(rounds):
        total, residual = total + residual, residual - matrix @ residual
    return smoother_matrix(at, X, h, weight) @ total


def noisy_sine(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 1))
    return X, np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize(
    ("rounds", "fitted", "at_two", "freedom"),
    [
        (1, (1.756763, 2.225890, 2.108358), 2.349449, 2.064544),
        (2, (1.578451, 2.398375, 2.097890), 2.572960, 2.376911),
        (3, (1.445767, 2.534739, 2.077920), 2.741491, 2.534990),
    ],
)
def test_three_points(rounds, fitted, at_two, freedom):
    model = KernelBoostRegressor(1.0, rounds).fit(X3, Y3)
    found = [*model.predict([[0], [1], [3], [2]]), model.df_]
    np.testing.assert_allclose(found, [*fitted, at_two, freedom], atol=1e-6)


@pytest.mark.parametrize(
    ("rounds", "fitted"), [(1, (1.091865, 2.347370, 2.011694)), (3, (1.017038, 2.878957, 2.002169))]
)
def test_three_points_local_linear(rounds, fitted):
    np.testing.assert_allclose(
        KernelBoostRegressor(1.0, rounds, degree=1).fit(X3, Y3).predict(X3), fitted, atol=1e-6
    )


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_polynomials_up_to_the_degree_are_reproduced(degree, features):
    X = np.random.default_rng(0).random((150, features))
    y = 7 + (X.sum(axis=1) - 0.3) ** degree
    for rounds in (1, 20):
        model = KernelBoostRegressor(0.2, rounds, degree=degree).fit(X, y)
        np.testing.assert_allclose(model.predict(X), y, atol=1e-5)


def test_freedom_rises_and_weighted_residuals_fall():
    X, y = noisy_sine(80)
    totals = np.exp(-0.5 * ((X - X.T) / 0.1) ** 2).sum(axis=1)
    stages = np.array(list(KernelBoostRegressor(0.1, 60).fit(X, y).staged_predict(X)))
    assert (np.diff((y - stages) ** 2 @ totals) < 0).all()
    np.testing.assert_allclose(stages[6], direct(X, X, y, 0.1, 7), atol=1e-7)
    assert (np.diff(KernelBoostRegressor(0.1).fit(X, y).search_["df"]) > 0).all()


@pytest.mark.parametrize("rounds", [1, 2, 5])
def test_the_equivalent_kernel_and_the_residual_of_a_cosine(rounds):
    x, h = np.arange(-400, 401) / 100, 0.2
    inside, model = np.abs(x) < 1, KernelBoostRegressor(h, rounds)
    kernel = sum((-1) ** (j + 1) * comb(rounds, j) * norm.pdf(x, 0, h * j**0.5) for j in range(1, rounds + 1))
    response = model.fit(x[:, None], 100.0 * (x == 0)).predict(x[inside, None])
    np.testing.assert_allclose(response, kernel[inside], atol=1e-6)
    left = np.cos(6 * x[inside]) - model.fit(x[:, None], np.cos(6 * x)).predict(x[inside, None])
    np.testing.assert_allclose(
        left, (1 - np.exp(-((6 * h) ** 2) / 2)) ** rounds * np.cos(6 * x[inside]), atol=1e-6
    )


def test_bias_has_order_2k_inside_and_order_1_at_the_edge():
    x = np.linspace(0, 1, 2001)

    def bias(h, rounds):
        return np.abs(
            KernelBoostRegressor(h, rounds).fit(x[:, None], np.exp(5 * x)).predict([[0.5], [0]])
            - np.exp([2.5, 0])
        )

    for rounds in (1, 2):
        np.testing.assert_allclose(
            np.log2(bias(0.04, rounds) / bias(0.02, rounds)), [2 * rounds, 1], atol=0.2
        )
    assert bias(0.02, 4)[1] < bias(0.02, 2)[1] < bias(0.02, 1)[1]


def test_variance_falls_like_one_over_nh():
    def variance(rows, h):
        x = np.arange(rows + 1)[:, None] / rows
        return np.square(KernelBoostRegressor(h, 4).fit(x, 1.0 * (x[:, 0] == 0.5)).predict(x)).sum()

    assert variance(400, 0.02) == pytest.approx(2 * variance(800, 0.02), 1e-3)
    assert variance(400, 0.02) == pytest.approx(2 * variance(400, 0.04), 1e-3)


def test_the_leave_one_out_shortcut_holds_for_one_round_only():
    X, y = noisy_sine(30)
    row = np.argsort(X[:, 0])[15]
    others = np.arange(30) != row
    for rounds in (1, 5):
        model, at = KernelBoostRegressor(0.1, rounds), X[[row]]
        shortcut = (y[row] - model.fit(X, y).predict(at)) / (1 - model.fit(X, 1.0 * ~others).predict(at))
        true = y[row] - model.fit(X[others], y[others]).predict(at)
        assert (abs(shortcut - true)[0] < 1e-7) == (rounds == 1)


@pytest.mark.parametrize(("h", "rounds"), [(0.02, 1000), (0.3, 1000), (0.05, 3)])
def test_case_42_queries_in_any_order_match_direct_sums(h, rounds):
    X, y = noisy_sine(400)
    at = np.random.default_rng(1).uniform(0.3, 0.6, (50, 1))
    model = KernelBoostRegressor(h, rounds).fit(X, y)
    np.testing.assert_allclose(model.predict(at), direct(at, X, y, h, rounds), atol=1e-6)
    np.testing.assert_allclose(model.predict(at[7:8]), model.predict(at)[7:8], atol=1e-12)


def test_a_large_batch_agrees_with_small_ones():
    model, at = KernelBoostRegressor().fit(*noisy_sine(3000)), np.linspace(-0.1, 1.1, 70_000)[:, None]
    np.testing.assert_allclose(model.predict(at)[::70], model.predict(at[::70]), atol=1e-8, rtol=0)


def test_case_43_a_binned_cluster_in_a_wide_range_matches_direct_sums():
    X, y = noisy_sine(20_000)
    X[:2, 0] = -1e7, 1e7
    at = np.r_[X[:40]]
    found = KernelBoostRegressor(0.02, 1).fit(X, y).predict(at)
    np.testing.assert_allclose(found, smoother_matrix(at, X, 0.02) @ y, atol=1e-4)


def test_binning_keeps_many_rounds_within_tolerance(monkeypatch):
    X, y = noisy_sine(3000)
    exact = KernelBoostRegressor(0.02, 1000).fit(X, y).predict(X)
    monkeypatch.setattr("stagewise.smoothing.curve_plans.MOST_UNBINNED", 10)
    np.testing.assert_allclose(KernelBoostRegressor(0.02, 1000).fit(X, y).predict(X), exact, atol=1e-4)


def test_case_41_bandwidths_are_in_the_units_of_x():
    rng = np.random.default_rng(0)
    X, y, weight = rng.random((100, 2)) * [1, 50], rng.normal(size=100), rng.random(100)
    for h in (4.0, np.array([0.2, 10])):
        model = KernelBoostRegressor(h, 4).fit(X, y, weight)
        np.testing.assert_allclose(model.bandwidth_, h * np.ones(2))
        np.testing.assert_allclose(model.predict(X), direct(X, X, y, h, 4, weight), atol=1e-9)
    assert KernelBoostRegressor(0.37).fit(X3, Y3).bandwidth_ == 0.37
    with pytest.raises(ValueError, match="2 values, but X has 1 feature"):
        KernelBoostRegressor([1, 2]).fit(X3, Y3)


def test_cases_24_25_26_weights():
    X, y = noisy_sine(60)
    counts = np.arange(60) % 3 + 1
    fixed = KernelBoostRegressor(0.1, 5)
    copied = fixed.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    np.testing.assert_allclose(fixed.fit(X, y, counts * 1e-8).predict(X), copied, atol=1e-9)
    for model in (KernelBoostRegressor(), KernelBoostRegressor(criterion="cv")):
        padded = model.fit(np.r_[[[1e9]], X], np.r_[1e9, y], np.r_[0, np.full(60, 1e-8)]).predict(X)
        np.testing.assert_allclose(padded, model.fit(X, y).predict(X), atol=1e-9)


def test_a_learning_rate_shrinks_each_step_from_the_mean():
    X, y = noisy_sine(50)
    left = np.linalg.matrix_power(np.eye(50) - 0.3 * smoother_matrix(X, X, 0.1), 4) @ (y - y.mean())
    model = KernelBoostRegressor(0.1, 4, learning_rate=0.3).fit(X, y + 1000)
    np.testing.assert_allclose(model.predict(X), y + 1000 - left, atol=1e-7)


@pytest.mark.parametrize(
    "settings", [{}, {"bandwidth": 0.03, "n_estimators": 1000}, {"degree": 2, "bandwidth": 0.05}]
)
@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("gap", [0.15, 0.3, 50])
def test_far_queries_and_gaps_are_sane(gap, features, settings):
    X, y = noisy_sine(150)
    X = np.c_[X + gap * (X > 0.5), X + 0.02 * np.sin(999 * X)][:, :features]
    model = KernelBoostRegressor(**settings).fit(X, y)
    line = np.r_[np.linspace(-1, 2 + gap, 400), -1e300, 1e300]
    at = np.c_[line, line[::-1]][:, :features]
    assert np.abs(model.predict(at)).max() < 1.7 * np.abs(y).max()
    assert np.isfinite(model.confidence_band(at)).all()
    if features == 1:
        np.testing.assert_allclose(model.predict(at[-2:]), model.predict([[X.min()], [X.max()]]))


def test_frames_dates_and_categories():
    X, y = noisy_sine(90)
    days = np.datetime64("2020-01-01") + (X[:, 0] * 1000).astype("m8[D]")
    plain = KernelBoostRegressor().fit(X * 1000 // 1, y).predict(X * 1000 // 1)
    for frame in (pd.DataFrame({"day": days}), pl.DataFrame({"day": days})):
        np.testing.assert_allclose(
            KernelBoostRegressor().fit(frame, pd.Series(y)).predict(frame), plain, atol=1e-6
        )
    frame = pd.DataFrame({"x": X[:, 0], "shop": list("abc") * 30})
    y = y + 3 * (frame.shop == "b")
    model = KernelBoostRegressor().fit(frame, y)
    assert model.score(frame[["shop", "x"]], y) > 0.9
    assert np.isfinite(model.predict(pd.DataFrame({"x": [0.5], "shop": ["new"]}))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "epanechnikov"}, "diverges.*negative eigenvalues"),
        ({"kernel": "cosine"}, "kernel must be one of"),
        ({"bandwidth": 0}, "bandwidth"),
        ({"bandwidth": "wide"}, "bandwidth"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"learning_rate": 1.5}, "learning_rate"),
        ({"degree": 4}, "degree"),
        ({"criterion": "bic"}, "criterion"),
        ({"cv": 1}, "cv"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KernelBoostRegressor(**settings).fit(X3, Y3)


def test_missing_values_are_located():
    with pytest.raises(ValueError, match="'x0'.*NaN.*position 1"):
        KernelBoostRegressor().fit([[0], [np.nan], [1]], Y3)
    with pytest.raises(ValueError, match="y has 1 missing.*position 2"):
        KernelBoostRegressor().fit(X3, [0, 1, np.nan])


@pytest.mark.parametrize("features", [1, 2])
def test_saving_and_pickling(tmp_path, features):
    X, y = noisy_sine(100)
    X = np.c_[X, X[::-1]][:, :features]
    model = KernelBoostRegressor().fit(X, y)
    band = model.confidence_band(X)
    model.save(tmp_path / "model")
    for copy in (sw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.confidence_band(X), band, atol=1e-10)
    np.testing.assert_allclose(list(model.staged_predict(X))[-1], model.predict(X), atol=1e-7)


def test_a_file_whose_parts_do_not_fit_is_refused(tmp_path):
    model = KernelBoostRegressor(0.1, 3, average=False).fit(*noisy_sine(100))
    narrow = dataclasses.replace(model.smooth_.regions[0][0], bandwidth=0.05)
    model.smooth_ = dataclasses.replace(model.smooth_, regions=((narrow,),))
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        sw.load(tmp_path / "model")
