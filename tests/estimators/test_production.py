"""Quantiles, offsets, constraints, intervals and several targets, in both families of table estimators."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.metrics import make_scorer, mean_absolute_error

import stagewise as sw

regressors = pytest.mark.parametrize("kind", [sw.GradientBoostingRegressor, sw.StagewiseRegressor])
classifiers = pytest.mark.parametrize("kind", [sw.GradientBoostingClassifier, sw.StagewiseClassifier])
LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]


def noisy_table(rows, seed=0):
    """The noise grows with the second feature."""
    random = np.random.default_rng(seed)
    X = random.uniform(0, 1, (rows, 3))
    return X, 3 * X[:, 0] + (0.1 + X[:, 1]) * random.normal(size=rows)


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.model")
    return sw.load(tmp_path / "m.model")


@regressors
def test_quantiles_are_near_the_truth_and_never_cross(kind, tmp_path):
    levels = [0.1, 0.5, 0.52, 0.9]
    model = reloaded(kind(loss="quantile", quantile=levels, cv=3).fit(*noisy_table(1500)), tmp_path)
    X, y = noisy_table(4000, 1)
    predicted, truth = model.predict(X), 3 * X[:, :1] + (0.1 + X[:, 1:2]) * stats.norm.ppf(levels)
    assert (np.diff(predicted) >= 0).all() and np.abs(predicted - truth).mean() < 0.22
    np.testing.assert_allclose((y[:, None] < predicted).mean(axis=0), levels, atol=0.07)


@regressors
def test_an_offset_is_exposure(kind, tmp_path):
    random = np.random.default_rng(0)
    X, exposure = random.integers(0, 2, (2000, 1)), random.uniform(0.1, 10, 2000)
    y = random.poisson(exposure * (1 + 2 * X[:, 0]))
    model = reloaded(kind(loss="poisson").fit(X, y, offset=np.log(exposure)), tmp_path)
    np.testing.assert_allclose(model.predict([[0], [1]], offset=np.log([1, 10])), [1, 30], rtol=0.05)
    with pytest.raises(ValueError, match="offset"):
        model.predict(X)


@classifiers
def test_class_weights_are_sample_weights(kind):
    X, y = noisy_table(300)
    y = np.where(y > 2.5, "rare", "common")
    np.testing.assert_array_equal(
        kind(class_weight={"rare": 5}).fit(X, y).predict_proba(X),
        kind().fit(X, y, np.where(y == "rare", 5, 1)).predict_proba(X),
    )


def wavy_table(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(350, 3)), columns=["up", "down", "free"])
    X["text"] = random.integers(0, 15, 350).astype(str)
    y = np.exp(np.sin(3 * X.up) * X.free / 2 + 0.3 * X.up + np.cos(2 * X.down) + random.normal(0, 0.3, 350))
    return X.mask(random.random(X.shape) < 0.05), y


def assert_monotone(model, X):
    for name, direction in ("up", 1), ("down", -1):
        sweep = X.iloc[np.arange(30).repeat(60)].assign(**{name: np.tile(np.linspace(-3, 3, 60), 30)})
        steps = direction * np.diff(model.predict(sweep).reshape(30, 60, -1), axis=1)
        assert steps.min() >= 0
    assert model.predict(X).std() > 0


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 1000), st.sampled_from(LOSSES), st.sampled_from([None, 9]), st.booleans())
def test_random_models_obey_monotone_constraints(seed, loss, leaves, sampled):
    X, y = wavy_table(seed)
    model = sw.GradientBoostingRegressor(n_estimators=15, loss=loss, max_leaf_nodes=leaves, learning_rate=0.4)
    model.set_params(
        monotonic_cst={"up": 1, "down": -1}, subsample=0.7 if sampled else 1, random_cuts=sampled
    )
    assert_monotone(model.fit(X, y), X)


@regressors
@pytest.mark.parametrize("more", [{}, {"loss": "quantile", "quantile": [0.2, 0.8]}])
def test_case_55_stopped_and_blended_models_are_monotone(kind, more, tmp_path):
    X, y = wavy_table(0)
    model = reloaded(kind(monotonic_cst={"up": 1, "down": -1}, **more).fit(X, y), tmp_path)
    assert_monotone(model, X)
    if kind is sw.StagewiseRegressor:
        assert_monotone(model.compact(X, n_estimators=10), X)


@regressors
@pytest.mark.parametrize("loss", ["squared_error", "quantile", "gamma"])
def test_columns_of_different_sets_do_not_interact(kind, loss):
    X, y = wavy_table(1)
    model = kind(loss=loss, interaction_cst=[["up", "text"], ["down", "free"]]).fit(X, y)
    a, b = X[:150].reset_index(drop=True), X[150:300].reset_index(drop=True)
    mixed = [one.assign(down=other.down, free=other.free) for one, other in ((a, b), (b, a))]
    assert model.predict_raw(a).std() > 0
    np.testing.assert_allclose(sum(map(model.predict_raw, (a, b))), sum(map(model.predict_raw, mixed)))


@regressors
def test_intervals_cover_and_follow_the_noise(kind):
    model, (X, y) = kind().fit(*noisy_table(2000)), noisy_table(10_000, 1)
    for coverage in 0.5, 0.9:
        low, high = model.predict_interval(X, coverage).T
        assert ((low <= y) & (y <= high)).mean() == pytest.approx(coverage, abs=0.035)
    assert (high - low)[X[:, 1] > 0.8].mean() > 2.5 * (high - low)[X[:, 1] < 0.2].mean()


@classifiers
def test_prediction_sets_cover(kind):
    (X, y), (new, truth) = ((X, np.digitize(y, [1, 2])) for X, y in (noisy_table(1200), noisy_table(8000, 1)))
    sets = kind().fit(X, y).predict_set(new, 0.9)
    assert sets[np.arange(8000), truth].mean() == pytest.approx(0.9, abs=0.03)
    assert sets.sum(axis=1).mean() < 1.9


@regressors
def test_several_targets_each_on_its_own_scale(kind, tmp_path):
    X, y = noisy_table(500)
    Y = np.column_stack([1e6 * y, np.sin(6 * X[:, 2]) * 1e-3])
    model = kind().fit(X, Y)
    assert reloaded(model, tmp_path).predict_interval(X).shape == (500, 2, 2)
    errors = np.mean((model.oof_prediction_ - Y) ** 2, axis=0) / Y.var(axis=0)
    assert errors[0] < 0.55 and errors[1] < 0.05


@classifiers
def test_several_labels(kind, tmp_path):
    X = noisy_table(400)[0]
    model = reloaded(kind(cv=2).fit(X, (X > 0.5).astype(int)), tmp_path)
    assert model.predict_proba(X).shape == (400, 3) and (model.predict(X) == (X > 0.5)).mean() > 0.99


@regressors
def test_sparse_input_is_never_made_dense(kind, monkeypatch):
    X = sparse.random_array((1500, 400), density=0.02, format="csr", rng=0)
    y = X[:, :10].sum(axis=1) + np.random.default_rng(0).normal(0, 0.05, 1500)
    dense = sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda m: dense(m) if m.shape[1] < 20 else 1 / 0)
    assert kind(cv=2).fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.7


def test_a_users_metric_decides_the_round():
    (X, y), (new, truth) = noisy_table(300), noisy_table(300, 1)
    scoring = make_scorer(mean_absolute_error, greater_is_better=False)
    model = sw.GradientBoostingRegressor(scoring=scoring, max_depth=2).fit(X, y, eval_set=(new, truth))
    longer = sw.GradientBoostingRegressor(n_estimators=len(model.history_["trees"]), max_depth=2).fit(X, y)
    errors = [mean_absolute_error(truth, predicted) for predicted in longer.staged_predict(new)]
    np.testing.assert_allclose(model.history_["trees"], errors)
    assert model.n_estimators_ == 1 + np.argmin(errors)


def test_verbose_shows_progress(capsys):
    sw.GradientBoostingRegressor(n_estimators=3, verbose=1).fit(*noisy_table(50))
    assert "round 3" in capsys.readouterr().err
