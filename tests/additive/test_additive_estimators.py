import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

import stagewise as sw


def regressor(**parameters):
    return sw.AdditiveRegressor(**{"pairs": 0, "n_jobs": 1} | parameters)


def normal(seed, rows, columns):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.normal(size=rows)


def test_each_kind_of_effect_gets_its_kind_of_term():
    X, noise = normal(0, 4000, 5)
    level = np.arange(4000) % 6
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 2 * (X[:, 2] > 0.3) + level / 3 + 2 * (X[:, 3] > 1) + noise / 2
    table = pd.DataFrame(X, columns=["line", "wave", "jump", "gap", "idle"]).assign(kind=level.astype(str))
    table["gap"] = np.where(X[:, 3] > 1, np.nan, X[:, 3])
    model = regressor().fit(table, y)
    terms = model.terms_
    assert (terms["line"].shape, terms["kind"].shape, terms["gap"].shape) == ("line", "levels", "missing")
    assert "smooth" in terms["wave"].shape and "steps" in terms["jump"].shape
    assert terms["line"].degrees_of_freedom < 3 < terms["wave"].degrees_of_freedom
    assert terms["kind"].degrees_of_freedom == pytest.approx(5, abs=0.1)
    assert terms["wave"].size == pytest.approx(np.sin(2 * X[:, 1]).std(), rel=0.05)
    assert terms["wave"].selection_frequency == 1
    assert model.term("idle").size < 0.02
    assert all(name in model.summary() for name in terms)


def test_a_linear_truth_is_fitted_as_well_as_by_least_squares():
    errors = np.zeros(2)
    for seed in range(6):
        X, noise = normal(seed, 2000, 8)
        truth = X.sum(axis=1)
        for k, model in enumerate([regressor(), LinearRegression()]):
            errors[k] += np.square(model.fit(X, truth + noise).predict(X) - truth).sum()
    assert np.sqrt(errors[0] / errors[1]) < 1.1


def test_bands_cover():
    covered = []
    for seed in range(12):
        X, noise = normal(seed, 600, 4)
        truths = np.array([np.sin(2 * X[:, 0]), X[:, 1] ** 2 / 2, X[:, 2], 0 * X[:, 3]])
        truths -= truths.mean(axis=1, keepdims=True)
        model = regressor().fit(X, truths.sum(axis=0) + noise)
        for column, truth in enumerate(truths):
            curve = model.term_curve(f"x{column}", X[:, column])
            covered.append(np.mean((curve.lower <= truth) & (truth <= curve.upper)))
    assert 0.9 < np.mean(covered) < 0.995


def test_pairs_are_chosen_only_where_they_help():
    X, noise = normal(1, 1500, 12)
    main = np.sin(X[:, 0]) + X[:, 1] + noise / 2

    def pairs(y, **parameters):
        return [name for name in regressor(**parameters).fit(X, y).terms_ if "&" in name]

    assert pairs(main, pairs="auto") == []
    both = main + X[:, 4] * X[:, 9]
    assert pairs(both, pairs="auto") == pairs(both, pairs=1) == ["x4 & x9"]
    assert pairs(both, pairs=[(9, 4)]) == ["x9 & x4"]
    assert "x4 & x9" not in pairs(both, pairs=1, monotonic_cst={4: 1})
    assert pairs(both, pairs=1, interaction_cst="no_interactions") == []


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (-1, "pairs must"),
        ("all", "pairs must"),
        ([(0, 0)], "twice"),
        ([(0, 9)], "pairs:"),
        ([(0, 1)], "monoton"),
    ],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(ValueError, match=message):
        regressor(pairs=pairs, monotonic_cst={1: 1}).fit(*normal(0, 50, 3))


def test_pure_noise_and_more_columns_than_rows():
    X, noise = normal(2, 400, 500)
    assert regressor().fit(X[:200], noise[:200]).predict(X[200:]).std() < 0.25
    y = 2 * X[:, 3] + 2 * np.abs(X[:, 7]) + noise / 2
    model = regressor().fit(X[:200], y[:200])
    assert list(model.terms_)[:2] == ["x3", "x7"]
    assert model.score(X[200:], y[200:]) > 0.85


def test_a_wide_sparse_table():
    X = sparse.random_array(
        (1500, 2000), density=0.01, format="csr", rng=0, data_sampler=lambda size: np.ones(size)
    )
    y = 3 * X[:, :8].sum(axis=1) + normal(3, 1500, 1)[1] / 3
    model = regressor().fit(X, y)
    assert set(list(model.terms_)[:8]) == {f"x{k}" for k in range(8)}
    assert len(model.terms_) < 100
    np.testing.assert_allclose(model.predict(X[:50]), model.predict(X[:50].toarray()))


def test_effects_stop_past_the_range():
    X, noise = normal(4, 1000, 1)
    model = regressor().fit(X, X[:, 0] ** 2 + noise / 3)
    near, far = model.predict([[10.0], [1e12]])
    assert near == far < 20


def test_quantiles_follow_the_spread():
    X, noise = normal(5, 6000, 2)
    y = 1000 * (X[:, 0] + np.exp(X[:, 1] / 2) * noise)
    model = regressor(loss="quantile", quantile=[0.1, 0.9]).fit(X[:3000], y[:3000])
    below = y[3000:, None] < model.predict(X[3000:])
    for rows in X[3000:, 1] < 0, X[3000:, 1] > 0:
        np.testing.assert_allclose(below[rows].mean(axis=0), [0.1, 0.9], atol=0.04)


@pytest.mark.parametrize("loss", ["huber", "absolute_error", "poisson", "gamma", "tweedie"])
def test_other_losses_find_the_curve(loss):
    X, noise = normal(6, 2000, 2)
    truth = 500 * np.exp(np.sin(2 * X[:, 0]))
    predicted = regressor(loss=loss).fit(X, truth * np.exp(noise / 10)).predict(X)
    assert np.median(np.abs(predicted / truth - 1)) < 0.03


def test_several_classes_and_a_rare_one():
    X, _ = normal(7, 4000, 3)
    scores = np.column_stack([2 * X[:, 0], X[:, 1] ** 2, -X[:, 0], X[:, 2] - 4])
    truth = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    y = (scores + np.random.default_rng(0).gumbel(size=scores.shape)).argmax(axis=1)
    model = sw.AdditiveClassifier(pairs=0, n_jobs=1).fit(X[:2000], y[:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 1.05 * log_loss(y[2000:], truth[2000:])
    assert model.term_curve("x0", [0.0, 1.0]).effect.shape == (2, 4)


def test_monotone_effects_hold_everywhere():
    X, noise = normal(8, 1000, 2)
    model = regressor(monotonic_cst=[-1, 0], pairs="auto").fit(X, np.sin(3 * X[:, 0]) - X[:, 0] + noise)
    grid = np.column_stack([np.linspace(-9, 9, 2000), np.zeros(2000)])
    assert (np.diff(model.predict(grid)) < 1e-12).all()
    assert np.ptp(model.predict(grid)) > 3


def test_folds_in_time_are_followed_by_a_fit_to_all_rows():
    X, noise = normal(9, 1200, 1)
    X[1000:] += 8
    y = np.where(X[:, 0] > 4, -5, X[:, 0]) + noise / 3
    assert regressor(cv=TimeSeriesSplit(5)).fit(X, y).predict([[8.0]]) < -3  # no fold saw them


def test_threads_do_not_change_the_model():
    X, noise = normal(10, 800, 5)
    y = X[:, 0] * X[:, 1] + noise
    one, two = (regressor(pairs="auto", n_jobs=jobs).fit(X, y).predict(X) for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)
