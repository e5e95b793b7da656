"""KernelBoostRegressor choosing for itself, and its bands."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

import stagewise as sw
from stagewise import KernelBoostRegressor
from stagewise.smoothing.correlation import variance_inflation

GRID = np.linspace(0.02, 0.98, 97)[:, None]


def sine(X):
    return np.sin(2 * np.pi * X[:, 0])


def sample(rows, seed=0, sigma=0.3):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 1))
    return X, sine(X) + rng.normal(0, sigma, rows)


def error(model, truth=sine):
    return np.mean((model.predict(GRID) - truth(GRID)) ** 2)


@pytest.mark.parametrize("criterion", ["aicc", "gcv"])
def test_the_search_table_holds_the_criterion(criterion):
    X, y = sample(100)
    model = KernelBoostRegressor(criterion=criterion, average=False).fit(X, y)
    best, freedom = model.search_["score"].argmin(), model.df_
    assert (model.search_["bandwidth"][best], model.search_["df"][best]) == (model.bandwidth_, freedom)
    refit = KernelBoostRegressor(model.bandwidth_, model.n_estimators_).fit(X, y)
    np.testing.assert_allclose(refit.predict(X), model.predict(X), atol=1e-9)
    penalty = {"aicc": 1 + 2 * (freedom + 1) / (98 - freedom), "gcv": -2 * np.log(1 - freedom / 100)}
    assert model.search_["score"][best] == pytest.approx(
        np.log(np.mean((y - refit.predict(X)) ** 2)) + penalty[criterion]
    )
    np.testing.assert_allclose(
        np.unique(model.search_["bandwidth"]), np.ptp(X) * np.geomspace(0.005, 0.5, 24)
    )


def test_cross_validation_refits_on_each_fold():
    X, y = sample(100)
    model = KernelBoostRegressor(0.1, 6, cv=KFold(4))
    held = cross_val_predict(KernelBoostRegressor(0.1, 6), X, y, cv=KFold(4))
    assert model.fit(X, y).search_["score"][0] == pytest.approx(np.log(np.mean((y - held) ** 2)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"degree": 1},
        {"kernel": "laplace"},
        {"kernel": "triangular"},
        {"criterion": "cv"},
        {"learning_rate": 0.1},
    ],
)
def test_every_variant_finds_the_curve(settings):
    assert error(KernelBoostRegressor(**settings).fit(*sample(200))) < 0.015


def test_boosting_and_averaging_each_lower_the_error():
    variants = [{"n_estimators": 1, "average": False}, {"average": False}, {}]

    def chirp(X):
        return sine(2 * X**2)

    errors = []
    for seed in range(8):
        X, y = sample(200, seed)
        y += chirp(X) - sine(X)
        errors.append([error(KernelBoostRegressor(**one).fit(X, y), chirp) for one in variants])
    plain, best, averaged = np.mean(errors, axis=0)
    assert averaged < best < plain


def test_blocks_and_groups_resist_correlated_errors():
    X = np.linspace(0, 1, 300)[:, None]
    y = sine(X) + lfilter([0.15], [1, -0.8], np.random.default_rng(0).normal(size=300))
    assert KernelBoostRegressor().fit(X, y).df_ > 30
    assert KernelBoostRegressor(criterion="blocked").fit(X, y).df_ < 15
    X, y = sample(40)
    assert KernelBoostRegressor().fit(X.repeat(5, axis=0), y.repeat(5), groups=np.arange(200) // 5).df_ < 12


def test_skewed_weights_do_not_cause_undersmoothing():
    X, y = sample(500)
    assert KernelBoostRegressor().fit(X, y, np.random.default_rng(0).lognormal(0, 2, 500)).df_ < 15


def test_case_39_the_bandwidth_is_always_positive_and_finite():
    for seed in range(25):
        model = KernelBoostRegressor().fit(*sample(50, seed, sigma=seed / 5))
        assert 0 < model.bandwidth_ < np.inf
        assert np.isfinite(model.predict(GRID)).all()


@pytest.mark.parametrize("degree", [0, 2])
@pytest.mark.parametrize(
    "x",
    [[5.0] * 200, [5.0] * 198 + [6, 9], [0] * 150 + [*range(50)], [0, 1] * 100, [3], [3, 4], [3, 4, 4, 7]],
)
def test_case_40_tied_and_tiny_designs(x, degree):
    X, y = np.array(x, float)[:, None], np.random.default_rng(0).normal(size=len(x))
    model = KernelBoostRegressor(degree=degree).fit(X, y)
    assert 0 < model.bandwidth_ < np.inf
    assert np.isfinite(model.confidence_band(GRID * 10)).all()
    assert np.abs(model.predict(GRID * 10)).max() <= 2 * np.abs(y).max()
    if np.ptp(x) == 0:
        np.testing.assert_allclose(model.predict(GRID), y.mean())


@pytest.mark.parametrize("rows", [300, 20_000])
def test_case_43_far_outliers_leave_the_cluster_resolved(rows):
    X, y = sample(rows)
    X[:2, 0] = -1e4, 1e9
    assert error(KernelBoostRegressor().fit(X, y)) < 2 / rows


def test_the_search_goes_below_its_usual_bandwidths():
    X = np.linspace(0, 1, 1000)[:, None]
    y = sine(X * 170)
    model = KernelBoostRegressor().fit(X, y + np.random.default_rng(0).normal(0, 0.1, 1000))
    assert np.mean((model.predict(X) - y) ** 2) < 0.01


def test_cases_17_and_18_units_do_not_matter():
    X, y = sample(100)
    wanted = KernelBoostRegressor().fit(X, y).predict(X)
    for moved, unit in ((X * 1e-200, 1e200), (X * 1e4 + 1.7e9, 1e-200)):
        np.testing.assert_allclose(
            KernelBoostRegressor().fit(moved, y * unit).predict(moved) / unit, wanted, atol=1e-6
        )
    constant = KernelBoostRegressor().fit(X, np.full(100, 7.0))
    assert (constant.confidence_band(X) == 7).all()


def test_bands_cover_and_follow_the_noise():
    curve, fresh, widths = [], [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.random((250, 1))
        model = KernelBoostRegressor().fit(X, sine(X) + rng.normal(0, 0.1 + 0.5 * X[:, 0]))
        low, high = model.confidence_band(GRID).T
        curve.append((low < sine(GRID)) & (sine(GRID) < high))
        widths.append(high - low)
        new = sine(GRID) + rng.normal(0, 0.1 + 0.5 * GRID[:, 0])
        low, high = model.predict_interval(GRID).T
        fresh.append((low < new) & (new < high))
    for half in (slice(48), slice(48, None)):
        assert 0.92 < np.mean(curve, axis=0)[half].mean() < 0.995
        assert np.mean(fresh, axis=0)[half].mean() == pytest.approx(0.9, abs=0.04)
    assert np.mean(widths, axis=0)[85] > 2 * np.mean(widths, axis=0)[10]


def test_irrelevant_features_get_wide_bandwidths():
    X, y = make_friedman1(600, 10, noise=0.5, random_state=0)
    model = KernelBoostRegressor().fit(X[:300], y[:300])
    assert model.bandwidth_[:5].max() < model.bandwidth_[5:].min()
    assert model.score(X[300:], y[300:]) > 0.93


def test_a_large_table_goes_through_landmarks(tmp_path, monkeypatch):
    monkeypatch.setattr("stagewise.smoothing.curve_plans._LANDMARKS", 150)
    X, y = make_friedman1(10_500, 8, noise=1, random_state=0)
    KernelBoostRegressor().fit(X[500:], y[500:]).save(tmp_path / "model")
    model, X, y = sw.load(tmp_path / "model"), X[:500], y[:500]
    assert model.score(X, y) > 0.93
    np.testing.assert_allclose(list(model.staged_predict(X[:5]))[-1], model.predict(X[:5]), atol=1e-4)
    low, high = model.predict_interval(X).T
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.05)
    assert np.abs(model.predict(X * 1e6) - y.mean()).max() < 5 * y.std()


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions():
    reason = "The criterion counts rows, so copies of a row are more evidence than its weight."
    check_estimator(
        KernelBoostRegressor(),
        expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
    )


def coverage(model, X, truth):
    low, high = model.confidence_band(X).T
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize(
    "skew", [lambda z: np.exp(3 * z), lambda z: 7 - np.exp(3 * z), lambda z: np.sinh(3 * z)]
)
def test_the_band_holds_on_a_long_tailed_feature(skew, tmp_path):
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=200)
        X = skew(z)[:, None]
        model = KernelBoostRegressor().fit(X, np.sin(z) + rng.normal(0, 0.3, 200))
        covered.append(coverage(model, X, np.sin(z)))
    assert np.mean(covered) >= 0.9
    model.save(tmp_path / "model")
    np.testing.assert_allclose(sw.load(tmp_path / "model").confidence_band(X), model.confidence_band(X))


def test_the_blocked_band_allows_for_correlated_errors():
    X = np.linspace(0, 1, 300)[:, None]
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = sine(X) + 0.3 * lfilter([0.8], [1, -0.6], rng.normal(size=300))
        order = rng.permutation(300)
        model = KernelBoostRegressor(criterion="blocked").fit(X[order], y[order])
        covered.append(coverage(model, X, sine(X)))
    assert 0.9 <= np.mean(covered) < 0.995


@pytest.mark.parametrize("correlation", [0.0, 0.6, 0.8])
def test_the_inflation_is_that_of_an_autoregression(correlation):
    errors = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=20_000))
    assert variance_inflation(errors, 1) == pytest.approx((1 + correlation) / (1 - correlation), rel=0.1)


@pytest.mark.parametrize("features", [1, 2])
def test_the_band_widens_past_the_data_and_holds_a_trend(features):
    rng = np.random.default_rng(0)
    X = rng.random((150, features))
    model = KernelBoostRegressor().fit(X, 2 * X[:, 0] + rng.normal(0, 0.2, 150))
    for outward in ([1.0, 1.2, 2.0, 50.0], [0.0, -0.2, -1.0, -50.0]):
        at = np.full((4, features), 0.5)
        at[:, 0] = outward
        assert coverage(model, at[1:], 2 * at[1:, 0]) == 1
        for limits in (model.confidence_band(at), model.predict_interval(at)):
            assert (np.diff(limits[:, 1] - limits[:, 0]) > 0).all()


def test_a_long_tail_among_several_features_is_resolved():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(500, 2))
    X = np.c_[np.exp(3 * Z[:, 0]), Z[:, 1]]
    truth = np.sin(Z[:, 0]) + Z[:, 1] / 2
    model = KernelBoostRegressor().fit(X[:250], truth[:250] + rng.normal(0, 0.3, 250))
    assert model.score(X[250:], truth[250:]) > 0.95
    assert coverage(model, X[250:], truth[250:]) > 0.88
