"""Several holders of rows, here as threads, reach the model that one holder does."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import stagewise as sw
from stagewise.fitting.arguments import FitArguments, Pieces
from stagewise.runtime.peers import Peers


class ThreadPeers(Peers):
    def __init__(self, rank, board, barrier):
        self.rank, self.board, self.barrier, self.count = rank, board, barrier, len(board)

    def gather(self, item):
        self.board[self.rank] = item
        self.barrier.wait()
        items = list(self.board)
        self.barrier.wait()
        return items

    def reduce(self, array, operation=np.add):
        return operation.reduce(self.gather(np.array(array)))


class OnePiece(Pieces):
    def __init__(self, table):
        self.table, self.shape = table, table.shape

    def __iter__(self):
        yield self.table


def fit_apart(model, parts, X, y, **columns):
    board, barrier = [None] * len(parts), threading.Barrier(len(parts), timeout=60)

    def learn(rank):
        rows, own = parts[rank], clone(model).set_params(n_jobs=1)
        data = FitArguments(
            OnePiece(X.iloc[rows]),
            y[rows],
            **{name: values[rows] for name, values in columns.items()},
            numbers=rows.astype(np.uint32),
            peers=ThreadPeers(rank, board, barrier),
        )
        try:
            vars(own).update(own._learn(data, [], 0, None))
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            barrier.abort()
            raise
        return own

    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(learn, range(len(parts))))


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.sort(random.normal(size=600)), "b": random.normal(size=600)})
    X["c"] = [f"level {k}" for k in np.arange(600) // 30]
    y = (np.sin(2 * X.a) + X.b + np.arange(600) // 30 % 3).to_numpy() + random.normal(0, 0.3, 600)
    X.loc[::7, "b"] = np.nan
    return X, y


def uneven_parts():
    rows = np.arange(600)
    return [np.r_[rows[:100], rows[450:]], rows[100:110], rows[110:450]]


@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 5},
        {"n_estimators": 5, "subsample": 0.7, "max_features": 0.7, "max_leaf_nodes": 6},
        {"n_estimators": 5, "loss": "quantile", "quantile": [0.2, 0.8], "monotonic_cst": {"a": 1}},
        {"n_estimators": 5, "loss": "huber", "max_depth": 9},
        {"learning_rate": 0.7, "max_depth": 2, "n_iter_no_change": 3},
        {"learning_rate": 0.7, "max_depth": 2, "n_iter_no_change": 3, "scoring": "r2"},
    ],
)
def test_holders_reach_the_local_model(table, settings):
    X, y = table
    model = sw.GradientBoostingRegressor(**settings)
    expected = clone(model).fit(X, y).predict(X)
    for own in fit_apart(model, uneven_parts(), X, y):
        np.testing.assert_array_equal(own.predict(X), expected)


def test_holders_draw_the_same_sample_by_gradient(table, monkeypatch):
    monkeypatch.setattr("stagewise.learners.trees.sampling.automatic_share", lambda *_: 0.3)
    X, y = table
    model = sw.GradientBoostingRegressor(n_estimators=5)
    expected = clone(model).fit(X, y).predict(X)
    assert (clone(model).set_params(subsample=1).fit(X, y).predict(X) != expected).any()
    for own in fit_apart(model, uneven_parts(), X, y):
        np.testing.assert_array_equal(own.predict(X), expected)


def test_weights_groups_and_classes_are_found_over_all_holders(table):
    X, y = table
    labels, weight = np.arange(600) // 210, np.random.default_rng(1).integers(0, 4, 600).astype(float)
    weight[100:110] = 0  # one holder has nothing left
    columns = {"sample_weight": weight, "groups": np.arange(600) % 50}
    model = sw.GradientBoostingClassifier(learning_rate=1, max_depth=2, class_weight="balanced")
    expected = clone(model).fit(X, labels, **columns).predict_proba(X)
    own = fit_apart(model, uneven_parts(), X, labels, **columns)[1]
    np.testing.assert_array_equal(own.predict_proba(X), expected)


def test_the_default_model_says_that_it_has_fewer_members(table):
    X, y = table
    first, second = fit_apart(sw.StagewiseRegressor(), [np.arange(300), np.arange(300, 600)], X, y)
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    assert "one member" in first.notes_[0]
    assert first.score(X, y) > 0.8
