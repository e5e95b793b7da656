"""Importances, against the variances of terms that are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import stagewise as sw


def table(rows=1200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "noise"])
    X["flat"] = rng.integers(0, 50, rows).astype(str)
    level = rng.integers(0, 20, rows)
    X["level"] = level.astype(str)
    return X, 2 * X.a + X.b + np.where(level % 2, 1, -1) + rng.normal(0, 1, rows)


@pytest.mark.parametrize("kind", [sw.StagewiseRegressor, sw.GradientBoostingRegressor])
def test_shares_follow_the_variances_on_any_number_of_threads(kind):
    X, y = table()
    shares = kind(n_jobs=1).fit(X, y).feature_importances_
    assert_allclose(shares, np.array([4, 1, 0, 0, 1]) / 6, atol=0.08)
    assert shares[2:4].max() < 0.015 and shares.min() >= 0 and shares.sum() == pytest.approx(1)
    assert_array_equal(kind(n_jobs=2).fit(X, y).feature_importances_, shares)


def test_a_constant_model_shares_equally():
    X, _ = table(100)
    model = sw.GradientBoostingRegressor(n_jobs=1).fit(X, np.ones(100))
    assert_allclose(model.feature_importances_, 0.2)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_more_columns_than_are_shuffled_alone(convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 60)) * (rng.random((400, 60)) < 0.5)
    y = X[:, 7] + X[:, 50] + rng.normal(0, 0.5, 400)
    model = sw.GradientBoostingRegressor(learning_rate=0.3, n_jobs=1).fit(convert(X), y)
    variances = X[:, [7, 50]].var(axis=0)
    assert_allclose(model.feature_importances_[[7, 50]], variances / variances.sum(), atol=0.1)


def test_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 8))
    y = X[:, 0] + X[:, 1] + rng.logistic(0, 0.4, 8000) > 3.5
    model = sw.GradientBoostingClassifier(learning_rate=0.2, n_jobs=1).fit(X, y)
    assert_allclose(model.feature_importances_[:2], 0.5, atol=0.12)
