"""Categories, columns and containers, from `fit` to `predict`, for both families of table estimators."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw

RNG, ROWS = np.random.default_rng(0), 150
X = pd.DataFrame({"level": RNG.choice(["a", "b", "c"], ROWS), "x": RNG.normal(size=ROWS)})
EFFECTS = {"a": 0.0, "b": 10.0, "c": -10.0}
Y = (X.level.map(EFFECTS) + X.x + RNG.normal(size=ROWS)).to_numpy()
same = functools.partial(assert_allclose, rtol=1e-5, atol=1e-5)  # a smoother's rounding depends on the batch


@pytest.fixture(scope="module", params=[sw.GradientBoostingRegressor, sw.StagewiseRegressor])
def kind(request):
    return functools.partial(request.param, cv=2, n_jobs=1)


@pytest.fixture(scope="module")
def model(kind):
    return kind().fit(X.astype({"level": "category"}), Y)


def reloaded(model, folder):
    model.save(folder / "m")
    return sw.load(folder / "m")


def test_case_1_levels_match_by_value(model):
    expected, some = model.predict(X), (X.level != "a").to_numpy()
    assert_allclose(pd.Series(expected).groupby(X.level).mean(), list(EFFECTS.values()), atol=1.5)
    same(model.predict(X[some].astype({"level": "category"})), expected[some])
    same(model.predict(X.assign(level=pd.Categorical(X.level, ["c", "b", "a"]))), expected)
    same([model.predict(X[n : n + 1].astype({"level": "category"}))[0] for n in range(9)], expected[:9])


def test_case_2_an_unseen_level_is_missing_or_named(model, tmp_path):
    assert_array_equal(model.predict(X.assign(level="z")), model.predict(X.assign(level=None)))
    with pytest.raises(ValueError, match="'level'.*'z'"):
        reloaded(model, tmp_path).set_params(handle_unknown="error").predict(X.assign(level="z"))


def test_case_3_none_and_nan_are_both_missing(kind):
    cells = [[None, np.nan][n % 2] if level == "b" else level for n, level in enumerate(X.level)]
    model = kind().fit(X.assign(level=pd.Series(cells, dtype=object)), Y)
    assert model.schema_.columns[0].levels == ("a", "c")
    predicted = model.predict(pd.DataFrame({"level": pd.Series([None, np.nan], dtype=object), "x": 0.0}))
    assert predicted[0] == predicted[1] == pytest.approx(EFFECTS["b"], abs=2)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_case_4_categories_at_fit_and_text_at_predict(model, convert):
    text = convert({"level": X.level.tolist(), "x": X.x.tolist()})
    assert_array_equal(model.predict(text), model.predict(X.astype({"level": "category"})))


def test_case_5_integer_levels_in_a_frame_then_an_array(kind, model):
    coded = X.assign(level=X.level.map({"a": 10, "b": 20, "c": 30}))
    numbered = kind().fit(coded.astype({"level": "category"}), Y)
    assert_array_equal(numbered.predict(coded.to_numpy()), model.predict(X))


def test_case_6_thousands_of_large_ids(kind):
    ids = 2**60 + np.concatenate([np.arange(3000), np.arange(3000) % 4])
    y = (ids == 2**60 + 1) + np.random.default_rng(0).normal(0, 0.3, len(ids))
    model = kind(categorical_features=["id"]).fit(pd.DataFrame({"id": ids}), y)
    assert model.schema_.columns[0].levels == tuple(range(2**60, 2**60 + 4))  # the others have one row
    assert_allclose(model.predict(pd.DataFrame({"id": 2**60 + np.arange(4)})), [0, 1, 0, 0], atol=0.1)


def test_case_7_a_reloaded_model_takes_a_batch_of_one_level(model, tmp_path):
    rows = (X.level == "c").to_numpy()
    same(reloaded(model, tmp_path).predict(X[rows].astype({"level": "category"})), model.predict(X)[rows])


def test_case_8_columns_match_by_name(model):
    assert_array_equal(model.predict(X.assign(extra=1)[["x", "extra", "level"]]), model.predict(X))
    with pytest.raises(ValueError, match="lacks 'x'"):
        model.predict(X.rename(columns={"x": "c"}))


def test_case_9_awkward_names(kind, model, tmp_path):
    names = ['a, "b" [c]', " größe\t{高}'"]
    named = reloaded(kind().fit(X.set_axis(names, axis=1), Y), tmp_path)
    assert named.feature_names_in_.tolist() == names
    assert_array_equal(named.predict(X.set_axis(names, axis=1)), model.predict(X))


def test_case_10_nullable_types(kind):
    plain = pd.DataFrame({"count": (3 * X.x).round(), "x": X.x, "flag": 1.0 * (X.level == "b")})
    plain = plain.mask(np.random.default_rng(0).random(plain.shape) < 0.1)
    nullable = plain.astype({"count": "Int64", "x": "Float64", "flag": "boolean"})
    expected = kind().fit(plain, Y.round()).predict(plain)
    assert_array_equal(kind().fit(nullable, pd.Series(Y.round()).astype("Int64")).predict(nullable), expected)


@pytest.mark.parametrize("classifier", [sw.GradientBoostingClassifier, sw.StagewiseClassifier])
def test_case_10_nullable_labels(classifier):
    model = classifier(cv=2).fit(X, pd.Series(Y > 0, dtype="boolean"))
    assert model.classes_.tolist() == [False, True]
    assert_array_equal(model.predict_proba(X), classifier(cv=2).fit(X, Y > 0).predict_proba(X))


def test_case_11_strided_views(kind):
    block = np.random.default_rng(0).random((2 * ROWS, 8))
    views = block[::-2, 1:6:2], block[::-2, 1], block[::2, 7]
    copies = [view.copy() for view in views]
    same(kind().fit(*views).predict(views[0]), kind().fit(*copies).predict(copies[0]))


def test_case_12_none_as_the_table(kind, model):
    for call in functools.partial(kind().fit, y=Y), model.predict:
        with pytest.raises(TypeError, match="Expected an array, a list or a dataframe, got NoneType"):
            call(None)
