"""Sparse tables in which nearly every column is empty."""

import numpy as np
import pytest
from scipy import sparse

import stagewise as sw

WIDTH = 2**20


@pytest.mark.parametrize(
    "model",
    [
        sw.GradientBoostingRegressor(n_estimators=5, max_features=0.5, max_bins=60, n_jobs=1),
        sw.StagewiseRegressor(cv=2, n_jobs=1),
    ],
)
def test_empty_columns_change_nothing(model):
    random = np.random.default_rng(0)
    narrow = sparse.csr_array(random.normal(size=(200, 12)) * (random.random((200, 12)) < 0.4))
    y = narrow @ np.arange(12.0) + random.normal(size=200)
    places = np.r_[0, np.sort(random.choice(WIDTH - 2, 10, replace=False)) + 1, WIDTH - 1]
    wide = sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (200, WIDTH))
    expected = model.fit(narrow, y).predict(narrow)
    importances = model.feature_importances_
    np.testing.assert_allclose(model.fit(wide, y).predict(wide), expected)
    np.testing.assert_allclose(model.feature_importances_[places], importances)


def test_a_table_with_no_values_gives_the_mean():
    X = sparse.csr_array((30, 50))
    model = sw.GradientBoostingRegressor(n_estimators=2).fit(X, np.arange(30.0))
    np.testing.assert_allclose(model.predict(X), 14.5)


def test_a_warm_start_keeps_the_trees_on_a_column_that_is_now_empty():
    X = np.repeat(np.eye(3), 20, axis=0)
    model = sw.GradientBoostingRegressor(n_estimators=1, learning_rate=1, warm_start=True)
    model.fit(sparse.csr_array(X), 5 * X[:, 0])
    model.set_params(n_estimators=2).fit(sparse.csr_array(X[20:]), np.zeros(40))
    np.testing.assert_allclose(model.predict(X), 5 * X[:, 0], atol=1e-9)
