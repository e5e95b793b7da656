"""Awkward feature values, targets, weights and validation sets, for both families of table estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import stagewise as sw

regressors = pytest.mark.parametrize("kind", [sw.GradientBoostingRegressor, sw.StagewiseRegressor])
classifiers = pytest.mark.parametrize("kind", [sw.GradientBoostingClassifier, sw.StagewiseClassifier])


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + random.normal(0, 0.5, 200)


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.model")
    return sw.load(tmp_path / "m.model")


@regressors
@pytest.mark.parametrize("x", [np.repeat([20240300.0, 20240301.0], 100), 1.7e9 + np.arange(200)])
def test_case_13_a_step_between_large_neighbours(kind, x):
    y = (np.arange(200) >= 100) * 1.0
    predicted = kind().fit(x[:, None], y).predict(x[:, None])
    np.testing.assert_array_equal(predicted.round(), y)
    exact = sw.GradientBoostingRegressor(n_estimators=1, learning_rate=1).fit(x[:, None], y)
    np.testing.assert_allclose(exact.predict(x[:, None]), y, atol=1e-12)


@regressors
def test_case_14_tiny_features(kind, data):
    X, y = data
    np.testing.assert_allclose(
        kind().fit(X * 1e-50, y).predict(X * 1e-50), kind().fit(X, y).predict(X), atol=1e-4
    )


@regressors
@pytest.mark.parametrize("target", [[0, 0, 0, 0, 1], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]])
def test_case_15_infinities_are_ordered_and_not_missing(kind, target, tmp_path):
    X = np.array([2, 3, np.inf, -np.inf, np.nan])[:, None]
    model = reloaded(kind().fit(np.tile(X, (20, 1)), target * 20), tmp_path)
    np.testing.assert_allclose(model.predict(X), target, atol=0.05)
    np.testing.assert_allclose(model.predict(np.tile(X, (100, 1))), target * 100, atol=0.05)


@regressors
def test_case_16_the_largest_floats(kind):
    X = np.array([[1.6e308], [1.7e308]] * 20)
    model = kind().fit(X, [0, 1] * 20)
    assert np.isfinite(model.model_.forest.binner.edges).all()
    np.testing.assert_allclose(model.predict(X[:2]), [0, 1], atol=0.05)


@regressors
def test_case_59_an_empty_column(kind, data):
    X, y = np.column_stack([data[0], np.full(200, np.nan)]), data[1]
    model = kind().fit(X, y)
    assert model.score(X, y) > 0.7 and model.feature_importances_[3] == 0
    np.testing.assert_array_equal(model.predict(np.nan_to_num(X, nan=5)), model.predict(X))


@regressors
@pytest.mark.parametrize("factor", [1e-9, 1e12])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "gamma"])
def test_case_17_predictions_scale_with_the_target(kind, factor, loss, data):
    X, y = data[0], data[1] + 9
    scaled = kind(loss=loss).fit(X, y * factor).predict(X) / factor
    np.testing.assert_allclose(scaled, kind(loss=loss).fit(X, y).predict(X), atol=1e-3)


@regressors
def test_case_18_a_constant_target(kind, data):
    assert (kind().fit(data[0], np.full(200, 7)).predict(data[0]) == 7).all()


@regressors
@pytest.mark.parametrize(("loss", "best"), [("squared_error", np.mean), ("absolute_error", np.median)])
def test_case_19_constant_features(kind, loss, best, data):
    y = data[1][:199]
    assert kind(loss=loss).fit(np.ones((199, 2)), y).predict([[1, 1]])[0] == pytest.approx(best(y), abs=1e-6)


@regressors
def test_case_20_sixteen_rows(kind):
    X, y = np.arange(16.0)[:, None], np.arange(16) // 4
    assert kind().fit(X, y).score(X, y) > 0.9


@regressors
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_handful_of_rows(kind, rows):
    predicted = kind().fit(np.arange(rows)[:, None], np.arange(rows) + 5).predict([[0], [9]])
    assert (predicted >= 4.5).all() and (predicted <= 4.5 + rows).all()


@classifiers
@pytest.mark.parametrize("labels", [[1, 2, 5], [-1, 1], ["no", "yes"], [False, True]])
def test_case_21_labels_come_back(kind, labels):
    X, y = np.arange(60)[:, None] % len(labels), np.resize(labels, 60)
    np.testing.assert_array_equal(kind().fit(X, y).predict(X), y, strict=True)


@classifiers
def test_case_22_missing_labels_are_counted(kind):
    with pytest.raises(ValueError, match="missing .* 2 of 6"):
        kind().fit(np.eye(6), [0, 1, np.nan, 1, np.nan, 0])


@pytest.mark.parametrize(("classes", "rounds"), [(100, 12), (2, 500)])
def test_case_23_unpenalised_probabilities_stay_finite(classes, rounds):
    y = np.arange(16 * classes) // 16
    X = np.column_stack([y, np.random.default_rng(0).normal(size=len(y))])
    model = sw.GradientBoostingClassifier(n_estimators=rounds, learning_rate=1, l2_regularization=0)
    chances = model.fit(X, y).predict_proba(X)
    assert np.isfinite(chances).all() and np.allclose(chances.sum(axis=1), 1)


@regressors
def test_case_24_zero_weight_rows_are_absent(kind, data):
    X, y = data
    at = [0, 0, 57, 200]
    weight = np.insert(np.ones(200), at, 0)
    padded = kind().fit(np.insert(X, at, 1e30, axis=0), np.insert(y, at, -1e30), weight)
    plain = kind().fit(X, y)
    np.testing.assert_array_equal(padded.predict(X), plain.predict(X))
    np.testing.assert_array_equal(padded.oof_prediction_[weight > 0], plain.oof_prediction_)


def test_case_25_a_weight_is_that_many_copies(data):
    X, y = data
    counts = np.where(np.arange(200) % 4 == 0, 3, 1)
    weighted = sw.GradientBoostingRegressor(n_estimators=20, max_depth=3, max_bins=32).fit(X, y, counts)
    copied = sw.GradientBoostingRegressor(n_estimators=20, max_depth=3, max_bins=32)
    copied.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_array_equal(weighted.model_.forest.binner.edges, copied.model_.forest.binner.edges)
    np.testing.assert_allclose(weighted.predict(X), copied.predict(X), atol=1e-9)


@classifiers
def test_case_26_only_ratios_of_weights_matter(kind, data):
    X, y = data[0], data[1] > 0
    light = kind().fit(X, y, np.full(200, 1e-8))
    np.testing.assert_array_equal(light.predict_proba(X), kind().fit(X, y).predict_proba(X))
    assert light.feature_importances_.sum() == pytest.approx(1)


@classifiers
def test_case_27_a_class_with_no_weight(kind, data):
    X, y = data[0], np.digitize(data[1], [-0.5, 0.5])
    chances = kind().fit(X, y, y != 1).predict_proba(X)
    assert chances.shape == (200, 3) and np.isfinite(chances).all() and chances[:, 1].max() < 1e-6


@classifiers
def test_case_28_a_lone_row_stays_in_training(kind, data):
    model = kind().fit(data[0][:100], [0] * 50 + [1] * 49 + [2])
    assert model.predict_proba(data[0]).shape == (200, 3)
    assert np.isnan(model.oof_prediction_[:, 0]).nonzero()[0].tolist() == [99]


@classifiers
def test_case_29_a_label_only_in_validation(kind, data):
    with pytest.raises(ValueError, match="validation set .* 'maybe'"):
        kind().fit(data[0], ["no", "yes"] * 100, eval_set=(data[0][:2], ["no", "maybe"]))


@classifiers
def test_case_30_text_labels_stop_where_numbers_do(kind, data):
    X, y = data[0], (data[1] > 0).astype(int)
    fits = [kind(scoring="f1").fit(X, labels) for labels in (y, np.array(["a", "b"])[y])]
    assert fits[0].members_ == fits[1].members_


@regressors
def test_case_31_the_latest_rows_judge_and_then_train(kind):
    time = np.arange(600.0)
    X = pd.DataFrame({"time": time, "day": time % 7, "shop": [f"s{k % 20}" for k in range(600)]})
    y = 3 * np.sin(X.day) + 5 * (time >= 560) + np.random.default_rng(0).normal(0, 0.1, 600)
    model = kind(cv=TimeSeriesSplit(3)).fit(X, y)
    assert np.isnan(model.oof_prediction_).nonzero()[0].tolist() == list(range(150))
    assert (model.oof_prediction_ - y)[560:].mean() < -4  # no fold had seen the late change
    assert (model.predict(X) - y)[560:].mean() > -2.5  # the final model has learned most of it


@regressors
@pytest.mark.parametrize("told", [True, False])
def test_case_32_copies_stay_together(kind, told):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(150, 4)).repeat(5, axis=0), random.normal(size=150).repeat(5)
    model = kind().fit(X, y, groups=np.arange(750) // 5 if told else None)
    assert np.mean((model.oof_prediction_ - y) ** 2) > 0.93 * y.var()
    assert model.predict(X).std() < 0.5
    assert any("copies" in note for note in model.notes_) != told


@regressors
def test_case_33_validation_rows_leave_the_bins_alone(kind, data):
    X, y = data
    ordered = np.sort(X[:150, 0])
    for factor in 1, 50:
        model = kind().fit(X[:150], y[:150], eval_set=(X[150:] * factor, y[150:]))
        edges = model.model_.forest.binner.edges_of(0)
        assert len(edges) > 0
        assert np.isin(edges, ordered[1:] / 2 + ordered[:-1] / 2).all()


@pytest.mark.parametrize("more", [{}, {"subsample": 0.7, "loss": "absolute_error"}])
def test_case_34_a_warm_start_goes_on(data, more):
    X, y = data
    model = sw.GradientBoostingRegressor(n_estimators=10, warm_start=True, max_depth=3, **more).fit(X, y)
    whole = sw.GradientBoostingRegressor(n_estimators=25, max_depth=3, **more).fit(X, y)
    np.testing.assert_allclose(model.set_params(n_estimators=25).fit(X, y).predict(X), whole.predict(X))
    model.set_params(n_estimators=60, n_iter_no_change=3).fit(X, y, eval_set=(X, y))
    assert model.n_estimators_ > 25 and model.score(X, y) > whole.score(X, y)


@regressors
def test_case_56_zero_constraints_change_nothing(kind, data):
    X, y = data
    np.testing.assert_array_equal(
        kind(monotonic_cst=[0] * 3).fit(X, y).predict(X), kind().fit(X, y).predict(X)
    )


@regressors
def test_case_57_a_stopped_model_reloads_whole(kind, data, tmp_path):
    X, y = data
    model = kind().fit(X, y)
    again = reloaded(model, tmp_path)
    assert (again.n_estimators_, again.members_) == (model.n_estimators_, model.members_)
    np.testing.assert_array_equal(again.feature_importances_, model.feature_importances_)
    assert again.oof_evaluation_.scores == model.oof_evaluation_.scores
    np.testing.assert_array_equal(again.predict(X), model.predict(X))
    np.testing.assert_array_equal(again.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize(
    "name", ["learning_rate", "n_estimators", "n_iter_no_change", "max_depth", "subsample", "cv", "n_jobs"]
)
def test_case_58_a_zero_parameter_is_named(name, data):
    with pytest.raises(ValueError, match=name):
        sw.GradientBoostingRegressor(**{name: 0}).fit(*data)
