"""Columns of X that are an exposure or an offset."""

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

import stagewise as sw


def policies(rows=400):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"years": random.uniform(0.05, 2, rows), "age": random.normal(size=rows)})
    X["load"] = random.normal(0, 0.3, rows)
    return X, random.poisson(X.years * np.exp(X.age + X.load)) * random.gamma(3, 1, rows)


def quick(**parameters):
    return sw.GradientBoostingRegressor(max_depth=2, learning_rate=0.3, **parameters)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_an_exposure_fits_the_rate_weighted_by_exposure(loss):
    X, y = policies()
    X, y = X.assign(age=X.age.round())[["years", "age"]], y + 0.1
    exposed = quick(loss=loss, exposure="years", n_estimators=10).fit(X, y)
    rates = quick(loss=loss, n_estimators=10).fit(X[["age"]], y / X.years, X.years)
    assert_allclose(exposed.predict(X), X.years * rates.predict(X), rtol=1e-4)


@pytest.mark.parametrize("kind", [sw.GradientBoostingRegressor, sw.GradientBoostingClassifier])
def test_an_offset_column_is_the_offset_argument(kind):
    X, y = policies()
    by_column = kind(offset="load").fit(X, y > 1)
    by_argument = kind().fit(X[["years", "age"]], y > 1, offset=X.load)
    assert_allclose(by_column.predict_raw(X), by_argument.predict_raw(X, X.load))


@pytest.mark.parametrize("kind", [sw.GradientBoostingRegressor, sw.StagewiseRegressor])
def test_every_way_to_predict_carries_the_columns(kind, tmp_path):
    X, y = policies()
    kind(loss="tweedie", exposure="years", offset="load", cv=2).fit(X, y).save(tmp_path / "m")
    model = sw.load(tmp_path / "m")
    predicted = model.predict(X)
    assert predicted.sum() == pytest.approx(y.sum())
    assert_array_equal(model.feature_importances_, [0, 1, 0])
    assert_allclose(model.predict(X.assign(years=50 * X.years, load=X.load + 1)), 50 * np.e * predicted)
    assert_allclose(list(model.staged_predict(X))[-1], predicted)
    values = model.explain(X[:5])
    assert_allclose(values[:, [0, 2]], np.column_stack([np.log(X.years), X.load])[:5])
    assert_allclose(np.exp(values.sum(axis=1)), predicted[:5])
    session = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {name: X[name].to_numpy() for name in X})[0], predicted, rtol=1e-5)
    if kind is sw.StagewiseRegressor:
        small = model.compact(X[:50], n_estimators=5)
        assert_allclose(small.predict(X.assign(years=2 * X.years)), 2 * small.predict(X))


def test_scikit_learn_s_tools_carry_an_exposure():
    X, y = policies()
    model = make_pipeline(quick(loss="poisson", exposure="years"))
    doubled = cross_val_predict(model, X.assign(years=2 * X.years), y, cv=2)
    assert_allclose(cross_val_predict(model, X, y, cv=2), doubled, rtol=1e-4)
    curve = partial_dependence(model.fit(X, y), X, ["years"], grid_resolution=4)
    rates = curve["average"][0] / curve["grid_values"][0]
    assert_allclose(rates, rates[0])


def test_arrays_sparse_matrices_and_dask_frames_give_the_same_model():
    X, y = policies()
    model, array = quick(loss="tweedie", exposure=0), np.ascontiguousarray(X)
    expected = model.fit(array, y).predict(array)
    assert_allclose(model.predict(array[:1]), expected[:1])
    assert_allclose(model.fit(sparse.csr_array(array), y).predict(sparse.csr_array(array)), expected)
    frame = dd.from_pandas(X, npartitions=3)
    assert_array_equal(model.fit(frame, y).predict(frame).compute(), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"exposure": "years", "loss": "huber"}, "exposure needs the loss"),
        ({"exposure": "age"}, "'age' is missing or not positive in"),
        ({"exposure": "months"}, "exposure: There is no column 'months'"),
        ({"offset": "town"}, "'town' must hold numbers"),
        ({"offset": np.ones(400)}, "name or position"),
    ],
)
def test_bad_columns_are_refused(parameters, message):
    X, y = policies()
    with pytest.raises(ValueError, match=message):
        quick(**{"loss": "poisson"} | parameters).fit(X.assign(town="a"), y)
