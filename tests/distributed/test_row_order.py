"""After a merge, the order of rows depends on the plan that Dask's optimizer picks."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stagewise import GradientBoostingClassifier, GradientBoostingRegressor

FEATURES = ["x0", "z"]


@pytest.fixture(scope="module", params=[1, 3])
def merged(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("merged")
    random = np.random.default_rng(0)
    sales = (
        pd.DataFrame(random.normal(size=(400, 8))).add_prefix("x").assign(key=random.integers(30, size=400))
    )
    shops = pd.DataFrame({"key": np.arange(30), "z": random.normal(size=30), "u": 1, "v": 2, "w": 3})
    dd.from_pandas(sales, 6).to_parquet(folder / "sales")
    dd.from_pandas(shops, request.param).to_parquet(folder / "shops")
    with dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"}):
        yield dd.read_parquet(folder / "sales").merge(dd.read_parquet(folder / "shops"), on="key")


@pytest.fixture(scope="module")
def model(merged):
    rows = merged.compute()
    return GradientBoostingRegressor(n_estimators=5, n_jobs=1).fit(rows[FEATURES], rows.x0 + rows.z)


def test_predictions_come_in_the_order_of_compute(merged, model):
    X = merged[FEATURES]
    rows = X.compute()
    assert_array_equal(model.predict(X).compute(), model.predict(rows))
    assert_array_equal(model.explain(X).compute(), model.explain(rows))
    for offset in X.z, rows.z.to_numpy():
        assert_array_equal(model.predict(X, offset).compute(), model.predict(rows, rows.z))


@pytest.mark.parametrize("shuffle", ["tasks", "disk"])
def test_assigned_predictions_stay_with_their_rows(merged, model, shuffle):
    rows = merged.compute()
    classifier = GradientBoostingClassifier(n_estimators=3, n_jobs=1).fit(rows[FEATURES], rows.x0 > 0)
    with dask.config.set({"dataframe.shuffle.method": shuffle}):
        frame = merged.copy()
        frame["value"] = model.predict(frame[FEATURES])
        frame["chance"] = classifier.predict_proba(frame[FEATURES])[:, 1]
        for rows in frame.compute(), frame[frame.x1 > 0][[*FEATURES, "value", "chance"]].compute():
            assert_array_equal(rows.value, model.predict(rows[FEATURES]))
            assert_array_equal(rows.chance, classifier.predict_proba(rows[FEATURES])[:, 1])


def test_a_target_in_memory_is_in_the_order_of_compute(merged, model):
    X = merged[FEATURES]
    rows = X.compute()
    y = (rows.x0 + rows.z).to_numpy()
    assert float(model.score(X, y)) == pytest.approx(model.score(rows, y))
    assert float(model.score(X, X.x0 + X.z)) == pytest.approx(model.score(rows, y))
    fits = [GradientBoostingRegressor(n_estimators=3, n_jobs=1).fit(one, y) for one in (X, rows)]
    assert_array_equal(fits[0].predict(rows), fits[1].predict(rows))
    with pytest.raises(ValueError, match="sample_weight is matched by position"):
        GradientBoostingRegressor().fit(X, X.z, np.ones(len(y)))
