"""Naming and detecting the time, and the folds that follow."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import TimeSeriesSplit

import stagewise as sw
from stagewise.temporal.folds import forward_folds


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(1, 8))
def test_forward_folds_hold_out_the_latest_instants_whole_and_once(times, count):
    times = np.array(times, float)
    folds = forward_folds(times, count, 0.5)
    assert bool(folds) == (np.ptp(times) > 0) and len(folds) <= count
    for fold in folds:
        assert np.array_equal(fold.train, times < times[fold.held].min()) and fold.train.any()
        assert np.isin(times, times[fold.held]).sum() == len(fold.held)
    if folds:
        held = np.sort(np.concatenate([fold.held for fold in folds]))
        assert np.array_equal(held, np.flatnonzero(~folds[0].train))


def table(rows=120):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(rows) // 3, "D")
    X = pd.DataFrame({"day": days, "x": random.normal(size=rows), "kind": random.choice(["a", "b"], rows)})
    return X, X.x.to_numpy() + random.normal(size=rows)


@pytest.mark.parametrize(
    "kind",
    [
        sw.StagewiseRegressor,
        sw.StagewiseClassifier,
        sw.GradientBoostingRegressor,
        sw.GradientBoostingClassifier,
    ],
)
def test_named_time_holds_out_the_later_half_in_any_row_order(kind):
    X, y = table()
    model = kind(time="day", n_jobs=1).fit(X, y > 0 if "Classifier" in kind.__name__ else y)
    held = np.isfinite(model.oof_prediction_.reshape(len(X), -1)[:, 0])
    assert np.array_equal(held, X.day > X.day.median())


def test_detected_time_keeps_random_folds_and_reports_both_scores():
    X, y = table()
    model = sw.StagewiseClassifier(n_jobs=1).fit(X, y > 0)
    assert np.isfinite(model.oof_prediction_).all()
    assert (model.time_scores_.similar.rows, model.time_scores_.later.rows) == (120, 54)
    assert any("for rows like these" in note and "for later rows" in note for note in model.notes_)


def test_of_several_dates_only_one_that_sorts_the_table_is_the_time():
    X, y = table()
    X.insert(0, "born", X.day.to_numpy()[::-1])
    model = sw.StagewiseRegressor(n_jobs=1)
    assert model.fit(X, y).time_scores_ is None
    assert model.fit(X.sort_values("day", ascending=False), y).time_scores_.column == "day"
    assert model.fit(X[["x"]], y).time_scores_ is None


def test_missing_and_stray_dates_do_not_stop_the_check():
    X, y = table()
    X.loc[:2, "day"] = pd.to_datetime([None, "1900-01-01", "2200-01-01"])
    model = sw.StagewiseRegressor(n_jobs=1).fit(X, y)
    assert model.time_scores_.similar.rows == 119 and np.isfinite(model.predict_interval(X)).all()


def test_a_time_series_split_of_unsorted_dates_gets_a_note():
    X, y = table()
    model = sw.GradientBoostingRegressor(cv=TimeSeriesSplit(2), n_estimators=3)
    assert "time='day'" in model.fit(X, y).notes_[0]
    assert not any("time='day'" in note for note in model.fit(X.sort_values("day"), y).notes_)


def test_a_time_that_cannot_order_the_rows_is_refused():
    X, y = table()
    for time, rows, arguments, message in [
        ("when", X, {}, "time: There is no column 'when'"),
        ("kind", X, {}, "dates or numbers"),
        (X.day, X, {}, "name or position"),
        ("x", X.assign(x=np.where(X.index < 2, np.nan, X.x)), {}, "missing or infinite in 2 row"),
        ("x", X.assign(x=1.0), {}, "same value in every row"),
        ("day", X, {"groups": X.kind}, "time and groups"),
        (0, sparse.csr_array(X[["x"]]), {}, "dense"),
    ]:
        with pytest.raises(ValueError, match=message):
            sw.StagewiseRegressor(time=time).fit(rows, y, **arguments)


def test_mlforecast_takes_the_default_model():
    mlforecast = pytest.importorskip("mlforecast")
    weekly = np.tile([0.0, 1, 2, 3, 4, 9, 9], 30)
    series = pd.DataFrame({"unique_id": "a", "ds": pd.date_range("2024-01-01", periods=210), "y": weekly})
    forecaster = mlforecast.MLForecast({"boosted": sw.StagewiseRegressor(n_jobs=1)}, freq="D", lags=[1, 7])
    assert forecaster.fit(series).predict(7).boosted.to_numpy() == pytest.approx(weekly[:7], abs=0.3)
