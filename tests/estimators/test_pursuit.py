import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.signal import lfilter
from scipy.stats import ortho_group
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.model_selection import KFold

import stagewise as sw
from stagewise import MatchingPursuit, theory
from stagewise.learners.dictionaries import gram

SHAPES = {"all of the Gram matrix": (60, 8), "rows of it": (1300, 300), "screening": (40, 300)}


def signal(rows, columns, seed=0, atoms=4, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :atoms] @ np.arange(2.0, 2 + atoms) + noise * rng.normal(size=rows)


def naive_path(X, y, rounds, rate=1.0, weight=None, centred=True):
    weight = np.ones(len(y)) if weight is None else weight
    if centred:
        X, y = X - np.average(X, 0, weight), y - np.average(y, 0, weight)
    coefficients, path, squares = np.zeros(X.shape[1]), [], weight @ X**2
    for _ in range(rounds):
        products = (weight * (y - X @ coefficients)) @ X
        atom = np.argmax(products**2 / squares)
        coefficients[atom] += rate * products[atom] / squares[atom]
        path.append(coefficients.copy())
    return np.array(path)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, np.float32])
def test_the_path_is_that_of_the_definition(shape, form):
    X, y = signal(*shape)
    X, weight = (X + 1).astype(np.float32).astype(float), np.random.default_rng(1).random(len(y))
    for options, centred in ({}, False), ({"sample_weight": weight}, True):
        model = MatchingPursuit(40, learning_rate=0.7, fit_intercept=centred).fit(form(X), y, **options)
        path = naive_path(X, y, 40, 0.7, options.get("sample_weight"), centred)
        np.testing.assert_allclose(model.coef_path_, path, atol=1e-9)
        stages = np.array(list(model.staged_predict(form(X))))
        np.testing.assert_allclose(stages, path @ X.T + model.intercept_path_[:, None], atol=1e-8)
        np.testing.assert_allclose(model.predict(form(X)), stages[-1], atol=1e-8)
    assert np.average(y - stages[-1], weights=weight) == pytest.approx(0, abs=1e-9)


def test_screening_tells_apart_atoms_that_round_alike():
    X, y = signal(50, 1, atoms=1)
    X = X + 1e-6 * np.random.default_rng(1).normal(size=(50, 200))
    assert MatchingPursuit(1).fit(X, y).selected_[0] == np.flatnonzero(naive_path(X, y, 1))[0]


def test_forgetting_gram_rows_changes_nothing(monkeypatch):
    X = sparse.random_array((60, 200), density=0.1, rng=0, format="csr")
    y = signal(60, 4)[1]
    kept = MatchingPursuit(100).fit(X, y).coef_
    monkeypatch.setattr(gram, "_LEAST_STORE", 1)
    np.testing.assert_allclose(MatchingPursuit(100).fit(X, y).coef_, kept)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_ties_go_to_the_first_atom_and_constant_atoms_are_passed_over(shape):
    X, y = signal(*shape)
    X[:, 4], X[:, 5], X[:, 6], X[:, 7] = 3 * X[:, 3], X[:, 2], 0, 0.1
    selected = MatchingPursuit(60).fit(X, y).selected_
    assert not np.isin(MatchingPursuit(20).fit(sparse.csr_array(X), y).selected_, [4, 5, 6, 7]).any()
    assert not np.isin(selected, [4, 5, 6, 7]).any() and len(set(selected)) < len(selected)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(2, 5), st.integers(0, 4), st.sampled_from([0.1, 0.5, 1.0]), st.integers(0, 999))
def test_the_residual_falls_at_least_as_the_span_says(points, extra, rate, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(points, points + extra)), rng.normal(size=points)
    model = MatchingPursuit(30, learning_rate=rate, fit_intercept=False).fit(X, y)
    left = np.array([np.sum((y - stage) ** 2) / (y @ y) for stage in model.staged_predict(X)])
    bound = theory.residual_bound(theory.angular_span(X.T), np.arange(1, len(left) + 1), rate)
    assert (left <= bound + 1e-12).all()


def test_the_error_on_fresh_responses_keeps_within_its_bounds_and_doubles_the_noise():
    X, mean, rng = theory.stump_atoms(np.arange(5)).T, np.array([0.0, 1, 3, 1, -2]), np.random.default_rng(0)
    errors, rounds = [], [1, 5, 20, 100]
    for y in mean + rng.normal(size=(200, 5)):
        path = MatchingPursuit(100, fit_intercept=False).fit(X, y).coef_path_
        errors.append(1 + np.mean((path.take(np.subtract(rounds, 1), 0, mode="clip") @ X.T - mean) ** 2, 1))
        np.testing.assert_allclose(X @ path[-1], y, atol=1e-2)
    low, high = theory.regression_error_bounds(theory.angular_span(X.T), rounds, mean, 1)
    errors = np.mean(errors, axis=0)
    assert ((low <= errors) & (errors <= high)).all()
    assert errors[-1] == pytest.approx(theory.regression_limit(1), abs=0.15)


def test_endless_pursuit_of_a_tall_matrix_is_least_squares():
    X, y = signal(100, 6)
    model, exact = MatchingPursuit(10_000).fit(X, y), LinearRegression().fit(X, y)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [*exact.coef_, exact.intercept_], atol=1e-10)
    assert model.n_estimators_ < 10_000


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("factor", [100, 1e-200, 1e200])
def test_case_48_a_scaled_atom(shape, factor):
    X, y = signal(*shape)
    scales = np.where(np.arange(X.shape[1]) == 1, factor, 1.0)
    for form in np.array, sparse.csr_array:
        plain, scaled = (MatchingPursuit(30).fit(form(Z), y) for Z in (X, X * scales))
        np.testing.assert_allclose(scaled.predict(X * scales), plain.predict(X), atol=1e-9)
        assert scaled.coef_[1] * factor == pytest.approx(plain.coef_[1]) != 0


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_columns_far_from_zero_lose_no_digits(shape):
    X, y = signal(*shape)
    X = np.round(X * 64)
    near, far = (MatchingPursuit(30).fit(Z, y).coef_ for Z in (X, X + 1.7e12))
    np.testing.assert_allclose(far, near, atol=1e-12)
    stored = MatchingPursuit(5).fit(sparse.csr_array(X + 1.7e9), y)
    np.testing.assert_allclose(stored.coef_, MatchingPursuit(5).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("size", [16, 200])
@pytest.mark.parametrize("options", [{"n_estimators": 2}, {"n_estimators": 50}, {"threshold": 1e-6}])
def test_case_49_two_orthogonal_atoms_in_any_order(size, options):
    X, order = ortho_group.rvs(size, random_state=0), np.random.default_rng(0).permutation(size)
    model = MatchingPursuit(fit_intercept=False, **options).fit(X[:, order], 3 * X[:, 0] - 2 * X[:, 1])
    assert order[model.selected_].tolist() == [0, 1]
    np.testing.assert_allclose(model.steps_, [3, -2])


def test_on_an_orthonormal_basis_it_is_hard_thresholding():
    basis, rng = ortho_group.rvs(256, random_state=0), np.random.default_rng(0)
    y = basis[:, :5] @ [12, -10, 9, 8, -7] + rng.normal(size=256)
    coefficients = basis.T @ y
    model = MatchingPursuit(threshold=2.0, fit_intercept=False).fit(basis, y)
    np.testing.assert_allclose(model.coef_, coefficients * (np.abs(coefficients) > 2), atol=1e-10)
    assert sorted(model.set_params(threshold="universal").fit(basis, y).selected_) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("shape", [(100, 1000), (400, 60)])
def test_it_stops_itself_about_as_well_as_the_lasso(shape):
    X, y = signal(shape[0] + 1000, shape[1])
    train, test = slice(shape[0]), slice(shape[0], None)
    models = MatchingPursuit(), LassoCV(alphas=20), MatchingPursuit(2000)
    ours, lasso, endless = (
        np.mean((m.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2) for m in models
    )
    assert ours < 1.15 * lasso and ours < 0.92 * endless
    assert models[0].history_["held_out"].argmin() + 1 == models[0].n_estimators_
    assert models[0].feature_importances_[:4].sum() > 0.97


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_curve_on_a_validation_set_is_that_of_the_stages(shape):
    (X, y), (X_held, y_held) = signal(*shape), signal(30, shape[1], seed=1)
    model = MatchingPursuit(15).fit(X, y, eval_set=(X_held, y_held))
    halves = [np.mean((stage - y_held) ** 2) / 2 for stage in model.staged_predict(X_held)]
    np.testing.assert_allclose(model.history_["held_out"], halves)
    np.testing.assert_allclose(model.coef_, MatchingPursuit(15).fit(X, y).coef_, atol=1e-12)


def test_levels_get_a_coefficient_each():
    frame = pd.DataFrame({"size": np.arange(60.0), "town": ["a", "b", None] * 20})
    y = 2 * frame["size"] + 5 * (frame["town"] == "b")
    model = sw.MatchingPursuit(500).fit(frame, y)
    assert dict(zip(model.coef_names_, model.coef_, strict=True)) == pytest.approx(
        {"size": 2, "town=a": 0, "town=b": 5}, abs=1e-8
    )
    with pytest.raises(ValueError, match="'size' has 1 missing"):
        model.fit(frame.assign(size=[np.nan, *range(59)]), y)
    assert model.predict(frame[:1]) == pytest.approx(0, abs=1e-8)


def linear_table(rows, coefficients, correlation, seed):
    """Training rows, and new rows with their true means. Neighbouring columns are correlated."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rows + 500, len(coefficients)))
    X = lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise)
    mean = X @ coefficients
    return X[:rows], mean[:rows] + rng.normal(size=rows), X[rows:], mean[rows:]


@pytest.mark.parametrize(("rows", "correlation"), [(100, 0.0), (200, 0.7), (600, 0.0)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_default_selects_and_beats_the_lasso(rows, correlation, form):
    truth = np.zeros(500)
    truth[20::100] = [2, -1.5, 1, 1, -2]
    X, y, new, mean = linear_table(rows, truth, correlation, seed=rows)
    model = MatchingPursuit(n_jobs=1).fit(form(X), y)
    assert model.coef_[truth != 0].all()
    assert np.count_nonzero(model.coef_[truth == 0]) <= 2
    lasso = LassoCV(alphas=10, eps=0.02).fit(X, y)
    assert np.mean((model.predict(new) - mean) ** 2) < np.mean((lasso.predict(new) - mean) ** 2)
    np.testing.assert_allclose(list(model.staged_predict(new))[-1], model.predict(new), atol=1e-10)


def test_a_dense_truth_keeps_its_columns():
    X, y, new, mean = linear_table(200, np.full(60, 0.2), 0.0, seed=0)
    model = MatchingPursuit(n_jobs=1).fit(X, y)
    assert np.count_nonzero(model.coef_) > 45
    lasso = LassoCV(alphas=20).fit(X, y)
    assert np.mean((model.predict(new) - mean) ** 2) < 1.15 * np.mean((lasso.predict(new) - mean) ** 2)


def test_selection_takes_a_validation_set_and_folds_that_can_be_read_once():
    X, y = signal(150, 200)
    validated = MatchingPursuit().fit(X[:100], y[:100], eval_set=(X[100:], y[100:]))
    for model in (validated, MatchingPursuit(cv=KFold(3).split(X)).fit(X, y)):
        assert model.coef_[:4].all()
        assert np.count_nonzero(model.coef_) <= 6
