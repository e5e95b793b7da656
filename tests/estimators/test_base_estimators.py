"""Base systems on awkward columns, and scikit-learn's estimators whose copies would be wrong."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import stagewise as sw


@pytest.mark.parametrize("system", ["tanh", "gaussian", "experts"])
@pytest.mark.parametrize("kind", ["outlier", "counts"])
def test_a_rare_value_does_not_end_the_fit(system, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2)) if kind == "outlier" else rng.poisson(2, (700, 2)).astype(float)
    y = 2 * np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.15, 700)
    if kind == "outlier":
        X[3, 0] = 99
    model = sw.LSBoostRegressor(system, learning_rate=0.3, n_jobs=1).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.96


@pytest.mark.parametrize(
    ("booster", "base"),
    [
        (sw.LSBoostRegressor, DecisionTreeRegressor(max_leaf_nodes=4)),
        (sw.LSBoostRegressor, Ridge()),
        (sw.AdaBoostRegressor, DecisionTreeRegressor(max_leaf_nodes=4)),
        (sw.AdaBoostClassifier, DecisionTreeClassifier(max_leaf_nodes=4)),
    ],
)
def test_a_copy_that_predicts_otherwise_is_not_used(booster, base, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (300, 1)).astype(float)
    y = (X[:, 0] % 2).astype(int)
    settings = {"n_estimators": 5, "learning_rate": 1.0, "n_jobs": 1}
    booster(base, **settings).fit(X, y).save(tmp_path / "faithful")

    # As with a split by sets of levels, the fitted arrays no longer say what the model does.
    kind = type(base)
    fit = kind.fit
    predict = kind.predict
    monkeypatch.setattr(
        kind, "fit", lambda self, X, y, sample_weight=None: fit(self, X % 2, y, sample_weight=sample_weight)
    )
    monkeypatch.setattr(kind, "predict", lambda self, X: predict(self, X % 2))
    model = booster(base, **settings).fit(X, y)
    assert model.score(X, y) > 0.99
    with pytest.raises(TypeError, match="pickle"):
        model.save(tmp_path / "unfaithful")
