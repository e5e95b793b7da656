"""The default model's recipe for very large tables, tried on a small one."""

import numpy as np
import pytest

import stagewise as sw


@pytest.fixture
def table(monkeypatch):
    for module in "recipes", "fit":
        monkeypatch.setattr(f"stagewise.blend.{module}.SAMPLED_ROWS", 500)
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 3))
    return X, np.sin(2 * X[:, 0]) + (X[:, 1] > 0) + random.normal(0, 0.1, 1000)


def fitted_weight(model):
    forest = model.model_.forest
    return forest.weights[: forest.starts[1] + 1].sum()


def test_minor_members_and_the_refit_are_left_out(table):
    X, y = table
    held = np.arange(1000) % 10 == 0
    model = sw.StagewiseRegressor(cv=[(np.flatnonzero(~held), np.flatnonzero(held))], n_jobs=1).fit(X, y)
    assert [member.name for member in model.members_] == ["trees", "kernel", "trees on kernel"]
    assert fitted_weight(model) == 900
    assert model.score(X, y) > 0.95
    assert fitted_weight(model.fit(X, y, sample_weight=1 + np.arange(1000) % 2)) == pytest.approx(1000)


def test_without_the_smoother_the_minor_members_stay(table):
    model = sw.StagewiseRegressor(cv=2, monotonic_cst=[0, 1, 0], n_jobs=1).fit(*table)
    assert "random trees" in [member.name for member in model.members_]
    assert fitted_weight(model) == 1000
