import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import stagewise as sw


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def labels(ticks):
    return {tick.get_text().strip() for tick in ticks}


def test_shap_draws_text_columns(loans):
    X, y = loans
    model = sw.GradientBoostingRegressor(n_estimators=20, n_jobs=1).fit(X, y)
    found = model.explanation(X[X.columns[::-1]])
    assert found.feature_names == list(X)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X))
    assert_array_equal(found.data[:, 0], X.debt)

    shap.plots.waterfall(found[int((X.town == "Oslo").argmax())], show=False)
    assert "Oslo = town" in labels(plt.gcf().axes[0].get_yticklabels())
    plt.close()
    assert labels(shap.plots.beeswarm(found, show=False).get_yticklabels()) == set(X)
    plt.close()
    ax = shap.plots.scatter(found[:, "town"], color=found[:, "debt"], show=False)
    assert labels(ax.get_xticklabels()) == {"Oslo", "Rome", "Lima", "(missing)"}
    shap.plots.scatter(found[:, "debt"], color=found[:, "town"], show=False)
    assert "Oslo" in labels(plt.gcf().axes[1].get_yticklabels())
    for name in X:
        shap.plots.scatter(found[:, name], color=found, show=False)


def test_classes_are_picked_by_name(loans):
    X, y = loans
    classes = np.array(["low", "middle", "top"])[np.digitize(y, [2.5, 4.5])]
    model = sw.GradientBoostingClassifier(n_estimators=5, n_jobs=1).fit(X, classes)
    top = model.explanation(X)[:, :, "top"]
    assert_allclose(top.values.sum(axis=1) + top.base_values, model.predict_raw(X)[:, 2])
    shap.plots.waterfall(top[int((X.town == "Oslo").argmax())], show=False)
    assert "Oslo = town" in labels(plt.gcf().axes[0].get_yticklabels())
    plt.close()
    shap.plots.beeswarm(top, show=False)
    shap.plots.scatter(top[:, "debt"], color=top[:, "town"], show=False)


def test_sparse_rows_with_an_offset():
    X = sparse.random(50, 3, 0.5, "csr", random_state=0)
    offset = np.arange(50.0)
    model = sw.GradientBoostingRegressor(n_estimators=3, n_jobs=1).fit(X, X.sum(axis=1).A1, offset=offset)
    found = model.explanation(X, offset)
    assert found.feature_names == ["x0", "x1", "x2", "offset"]
    assert_array_equal(found.data, np.column_stack([X.toarray(), offset]))
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X, offset))
