"""What a fit says of itself in `notes_`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine

import stagewise as sw


def table(rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return X, (5 + X.a + np.sin(2 * X.b) + rng.normal(0, 0.3, rows)).to_numpy()


def notes(X, y, kind=sw.GradientBoostingRegressor, groups=None, **settings):
    return kind(n_jobs=1, learning_rate=0.3, **settings).fit(X, y, groups=groups).notes_


def survival(times):
    return np.rec.fromarrays([np.arange(len(times)) % 5 > 0, times], names=["event", "time"])


TASKS = {
    "regression": lambda X, y: notes(X, y),
    "classes": lambda X, y: notes(X, y > np.median(y), sw.GradientBoostingClassifier),
    "survival": lambda X, y: notes(X, survival(np.exp(y)), sw.GradientBoostingSurvival),
    "ranking": lambda X, y: notes(
        X, np.digitize(y, [4, 5, 6]), sw.GradientBoostingRanker, groups=np.arange(len(y)) // 10
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_each_task_tells_a_clean_table_from_a_leak_and_from_noise(task):
    X, y = table()
    assert TASKS[task](X, y) == []
    (note,) = TASKS[task](X.assign(leak=y), y)
    assert "'leak' all but gives the target away" in note
    (note,) = TASKS[task](X, np.random.default_rng(1).permutation(y))
    assert "no better than a constant" in note


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_diabetes])
def test_public_tables_get_no_note(load):
    kind = sw.GradientBoostingRegressor if load is load_diabetes else sw.GradientBoostingClassifier
    assert notes(*load(return_X_y=True), kind) == []


LEAKS = {
    "a noisy copy": lambda y, rng: (y + rng.normal(0, 0.03, len(y)), y),
    "a logarithm": lambda y, rng: (y, np.exp(5 * y)),
    "a category": lambda y, rng: (np.digitize(y, [4, 5, 6]).astype(str), y > 5),
    "a missing value": lambda y, rng: (np.where(y > 6.5, rng.random(len(y)), np.nan), y > 6.5),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_named(name):
    X, y = table()
    X["leak"], y = LEAKS[name](y, np.random.default_rng(0))
    kind = sw.GradientBoostingClassifier if y.dtype == bool else sw.GradientBoostingRegressor
    assert "'leak' all but gives" in notes(X, y, kind, n_estimators=5)[0]


def test_a_strong_column_is_no_leak_and_a_price_is_no_id():
    X, y = table()
    rng = np.random.default_rng(1)
    assert notes(X.assign(strong=y + rng.normal(0, 0.4, len(y))), y) == []
    price = rng.integers(0, 10**6, len(y))
    assert notes(X.assign(price=price), y + price / 2e5) == []


def test_a_row_number_that_predicts_is_named():
    X, y = table()
    order = np.argsort(y)
    (note,) = notes(X.iloc[order].assign(row=np.arange(len(y))), y[order])
    assert "'row' looks like an id or a row number" in note


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_typo_is_counted_but_not_quoted_and_the_advice_works(loss):
    X, y = table()
    typed = np.where(np.arange(len(y)) == 7, 123456.0, y)
    note = notes(X, typed, loss=loss)[0]
    assert note.startswith("One wild value") and "'absolute_error'" in note and "123" not in note
    robust = sw.GradientBoostingRegressor(loss="absolute_error", n_jobs=1).fit(X, typed)
    assert robust.score(X, y) > 0.8 and not any("wild" in note for note in robust.notes_)


def test_a_skewed_target_is_not_wild():
    X, y = table()
    assert notes(X, np.exp(0.7 * y)) == []


def test_columns_that_are_left_out_or_read_as_dates():
    X, y = table()
    X = X.assign(same=1.0, empty=np.nan, day=pd.date_range("2020-01-01", periods=len(y)))
    left_out, date = notes(X, y, n_estimators=10)
    assert "'same', 'empty' are left out" in left_out
    assert "'day' is read as a date" in date


def test_stopping_at_once():
    model = sw.GradientBoostingRegressor(n_jobs=1).fit(*table(), callbacks=lambda progress: True)
    assert "stopped at once" in model.notes_[0]
