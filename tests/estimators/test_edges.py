"""The default model, and each of its members, past the edge of the data and in a new year."""

import numpy as np
import pandas as pd
import pytest

import stagewise as sw
from stagewise.blend import fit

MEMBERS = range(5)


def only_member(monkeypatch, number):
    if number is not None:
        monkeypatch.setattr(fit, "blend_weights", lambda folds, scores: np.eye(len(scores))[number])


@pytest.mark.parametrize("member", [None, *MEMBERS])
def test_a_curve_stays_flat_past_each_edge(monkeypatch, member):
    only_member(monkeypatch, member)
    random = np.random.default_rng(member or 0)
    x = random.uniform(0, 10, 1000)
    y = 100 * (1 - np.exp(-x / 2)) + random.normal(0, 2, 1000)
    model = sw.StagewiseRegressor().fit(x[:, None], y)
    assert model.predict([[11], [15], [1e9]]) == pytest.approx(99, abs=5)
    assert model.predict([[-1], [-1e9]]) == pytest.approx(0, abs=8)


def test_an_alarm_stays_on_past_the_edge():
    X = np.random.default_rng(0).uniform(0, 10, (1000, 2))
    model = sw.StagewiseClassifier().fit(X, X[:, 0] > 8)
    assert model.predict_proba([[12, 5], [20, 5], [1e6, 5], [9.5, 1e6], [9.5, -1e6]])[:, 1].min() > 0.9


def test_a_wild_value_in_an_unrelated_column_changes_little():
    random = np.random.default_rng(0)
    X = random.normal([0, 0, 5], [1, 1, 0.1], (1000, 3))
    model = sw.StagewiseRegressor().fit(X, 10 * X[:, 0] + random.normal(size=1000))
    for column in 1, 2:
        wild = X[:200].copy()
        wild[:, column] = 1e6
        assert np.abs(model.predict(wild) - model.predict(X[:200])).mean() < 1


def daily(years):
    days = pd.date_range("2021-01-01", f"{2020 + years}-12-31")
    return pd.DataFrame({"day": days}), pd.DataFrame({"day": days[-1] + pd.to_timedelta([1, 30, 180], "D")})


@pytest.mark.parametrize("years, member", [(1, None), (3, None), (2, None), *((2, k) for k in MEMBERS)])
def test_a_single_rise_is_not_repeated_in_the_new_year(monkeypatch, years, member):
    only_member(monkeypatch, member)
    X, later = daily(years)
    y = np.minimum(100, np.arange(len(X)) / 3) + np.random.default_rng(0).normal(0, 1.5, len(X))
    assert sw.StagewiseRegressor().fit(X, y).predict(later) == pytest.approx(100, abs=4)


def test_a_true_season_is_repeated():
    X, later = daily(2)
    wave, truth = (20 * np.cos(table.day.dt.day_of_year.to_numpy() / 58.1) for table in (X, later))
    model = sw.StagewiseRegressor().fit(X, wave + np.random.default_rng(0).normal(0, 2, len(X)))
    assert model.predict(later) == pytest.approx(truth, abs=6)
