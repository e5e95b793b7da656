"""Trends and intervals for rows later than the training period, on series whose future is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw
from stagewise.models.trend import Trend

SEEN = 300
STEPS = np.arange(360)
DAYS = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=len(STEPS))})


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(STEPS))


def fit(y, X=DAYS, **parameters):
    return sw.StagewiseRegressor(n_jobs=1, **parameters).fit(X[:SEEN], y[:SEEN])


def without_trend(model, X):
    others = tuple(one for one in model.model_.components if not isinstance(one, Trend))
    return replace(model.model_, components=others).raw(model.schema_.encode(X))[0]


def slope_of(model):
    """How much the prediction moves between two later dates with the same place in the calendar."""
    near, far = model.predict(pd.DataFrame({"day": pd.to_datetime(["2021-11-01", "2027-11-01"])}))
    return far - near


@pytest.mark.parametrize("time", [None, "day"])
def test_a_line_goes_on(time):
    model = fit(STEPS / 5 + noise(), time=time)
    assert_allclose(model.predict(DAYS[SEEN:]), STEPS[SEEN:] / 5, atol=2.5)


def test_exponential_growth_goes_on_under_a_log_link():
    rate = 20 * np.exp(STEPS / 100)
    model = fit(np.random.default_rng(0).poisson(rate), loss="poisson")
    assert_allclose(model.predict(DAYS[SEEN:]), rate[SEEN:], rtol=0.2)


@pytest.mark.parametrize(
    "level",
    [0 * STEPS, np.minimum(STEPS, 230) / 5, 20.0 * (STEPS > 150), 20.0 * (STEPS > 288)],
    ids=["flat", "saturated", "shift", "late shift"],
)
def test_a_series_that_has_settled_gets_no_slope(level):
    model = fit(level + noise())
    assert slope_of(model) == 0
    later = DAYS[SEEN:]
    error, flat_error = np.abs([model.predict(later) - level[-1], without_trend(model, later) - level[-1]])
    assert error.mean() < min(3, flat_error.mean() + 0.3)


def test_random_walks_get_wide_intervals_and_seldom_a_slope():
    covered = []
    slopes = []
    for seed in range(8):
        y = noise(seed).cumsum()
        model = fit(y)
        slopes.append(slope_of(model))
        low, high = model.predict_interval(DAYS[SEEN:]).T
        covered.append(np.mean((low <= y[SEEN:]) & (y[SEEN:] <= high)))
        assert (high - low)[-1] > 3 * np.diff(model.predict_interval(DAYS[:SEEN])).mean()
    assert np.mean(covered) > 0.8
    assert np.count_nonzero(slopes) <= 1  # the second walk happens to drift by four standard errors


def test_a_falling_trend_stops_before_zero():
    model = fit(75 - STEPS / 5 + noise())
    far = model.predict(pd.DataFrame({"day": pd.to_datetime(["2030-01-01"])}))
    assert 0 <= far[0] < 5


def test_quantiles_share_a_trend_and_keep_their_distance():
    model = fit(STEPS / 5 + 3 * noise(), loss="quantile", quantile=[0.1, 0.9], time="day")
    low, high = (model.predict(DAYS[SEEN:]) - STEPS[SEEN:, None] / 5).T
    assert (low < 0).all() and (high > 0).all()
    assert slope_of(model)[0] == pytest.approx(slope_of(model)[1])


def test_each_target_gets_its_own_trend():
    model = fit(np.column_stack([STEPS / 5 + noise(), 1000 * noise(1)]))
    rising, flat = slope_of(model)
    assert rising > 40 and flat == 0


@pytest.mark.parametrize("direction", [1, -1])
def test_a_trend_keeps_a_monotone_constraint_on_time(direction):
    predicted = fit(STEPS / 5 + noise(), monotonic_cst={"day": direction}).predict(DAYS)
    assert (direction * np.diff(predicted) >= -1e-9).all()
    assert (predicted[-1] > 68) == (direction == 1)


@pytest.fixture(scope="module")
def panel():
    """Shops in no order, each with its own slope, on a numbered week; and the truth."""
    random = np.random.default_rng(0)
    week, shop = random.permutation(np.indices((100, 6)).reshape(2, -1), axis=1)
    X = pd.DataFrame({"week": week, "shop": [f"s{one}" for one in shop], "price": random.random(600)})
    truth = 50 + 5 * shop + week * (shop - 1) / 10 - 5 * X.price.to_numpy()
    seen = week < 85
    y = truth + random.normal(size=600)
    model = sw.StagewiseRegressor(time="week", monotonic_cst={"price": -1}, n_jobs=1).fit(X[seen], y[seen])
    return model, X, truth, seen


def test_a_panel_gains_later_and_loses_nothing_inside(panel):
    model, X, truth, seen = panel
    errors = np.array([model.predict(X), without_trend(model, X)]) - truth
    assert_array_equal(*errors[:, seen])
    with_trend, flat = np.square(errors[:, ~seen]).mean(axis=1)
    assert with_trend < 0.5 * flat


def test_a_new_level_and_a_missing_time_get_ordinary_predictions(panel):
    model, X, truth, _ = panel
    rows = pd.DataFrame({"week": [95, np.nan, 1e300], "shop": ["new", "s3", "s3"], "price": 0.5})
    predicted = model.predict(rows)
    assert (truth.min() < predicted).all() and (predicted < 1.3 * truth.max()).all()
    assert predicted[1] == without_trend(model, rows)[1]
    assert np.isfinite(model.predict_interval(rows)).all()


def test_a_trend_keeps_a_monotone_constraint_on_another_column(panel):
    rows = pd.DataFrame({"week": 99, "shop": "s5", "price": np.linspace(0, 1, 50)})
    assert (np.diff(panel[0].predict(rows)) <= 1e-9).all()


def test_intervals_widen_with_the_distance(panel):
    rows = pd.DataFrame({"week": [84, 90, 120, 300], "shop": "s1", "price": 0.5})
    assert (np.diff(np.diff(panel[0].predict_interval(rows))[:, 0]) > 0).all()


def test_shapley_values_sum_to_later_predictions_and_credit_the_time(panel):
    model, X, _, seen = panel
    assert_allclose(model.explain(X[~seen]).sum(axis=1), model.predict(X[~seen]))
    near, far = model.explain(pd.DataFrame({"week": [90, 130], "shop": "s5", "price": 0.5}))
    assert (far - near)[0] > (far - near)[1] > 0 and far[2] == pytest.approx(near[2])


def test_saving_and_compacting_keep_the_trend(panel, tmp_path):
    model, X, _, seen = panel
    model.save(tmp_path / "panel.model")
    loaded = sw.load(tmp_path / "panel.model")
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.time_scores_.sentence() in model.notes_
    far = X[~seen].assign(week=130)
    assert np.abs(model.compact(X[seen], 60).predict(far) - model.predict(far)).mean() < 1


def test_onnx_keeps_the_trend(panel):
    runtime = pytest.importorskip("onnxruntime")
    model, X, _, _ = panel
    X = X.assign(week=np.where(X.index == 0, np.nan, 2.0 * X.week))
    session = runtime.InferenceSession(sw.to_onnx(model).SerializeToString())
    inputs = {"week": X.week.to_numpy(), "shop": X.shop.to_numpy(object), "price": X.price.to_numpy()}
    assert_allclose(session.run(None, inputs)[0], model.predict(X), rtol=1e-5)


def test_the_report_labels_both_scores(panel, tmp_path):
    pytest.importorskip("jinja2")
    sw.write_report(panel[0], path=tmp_path / "report.html")
    assert "<th>Rows like these</th><th>Later rows</th>" in (tmp_path / "report.html").read_text("utf-8")


def test_a_season_is_kept_beside_growth():
    X = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=400, freq="2D")})
    truth = np.arange(400) / 8 + 10 * np.sin(X.day.dt.day_of_year.to_numpy() / 58.1)
    y = truth + np.random.default_rng(0).normal(size=400)
    model = sw.StagewiseRegressor(n_jobs=1).fit(X[:340], y[:340])
    assert np.abs(model.predict(X[340:]) - truth[340:]).mean() < 0.7 * np.abs(truth[339] - truth[340:]).mean()


def test_growth_that_has_just_ended_is_damped():
    X = STEPS[:, None]
    model = fit(np.minimum(STEPS, 270) / 5 + noise(), X, time=0)
    assert model.predict(X[SEEN:]).max() < 54 + 7  # the full slope would add 12
