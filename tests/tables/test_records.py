import datetime as dt

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw
from stagewise.tables.levels import LevelMatcher
from stagewise.tables.schema import Column, Schema

SIZES = ["small", "medium", "large", "huge"]


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=60),
            "town": rng.choice(["Oslo", "Rome", None], 60),
            "day": pd.date_range("2024-01-01", periods=60, freq="50h", tz="Europe/Oslo"),
            "wait": [dt.timedelta(seconds=seconds) for seconds in rng.normal(size=60)],
            "open": rng.random(60) < 0.5,
        }
    )
    table.loc[3, ["x", "day", "wait"]] = None
    return table


def trees(estimator=sw.GradientBoostingRegressor, **parameters):
    return estimator(n_estimators=10, min_samples_leaf=2, n_jobs=1, **parameters)


def test_records_encode_like_their_table(X):
    schema = Schema.infer(X)
    expected = schema.encode(X)
    backwards = X.assign(extra="?").iloc[:, ::-1]
    dicts = backwards.to_dict("records")
    series = [row.sample(frac=1, random_state=number) for number, row in backwards.iterrows()]
    for rows in (dicts, series):
        assert_array_equal(schema.encode(rows), expected)
        assert_array_equal(np.vstack([schema.encode(row) for row in rows]), expected)


def test_every_method_takes_a_record(X):
    model = trees(cv=2).fit(X, np.arange(60))
    record = X.iloc[7].to_dict()
    for method in (model.predict, model.predict_raw, model.predict_interval, model.explain):
        assert_allclose(method(record), method(X)[7:8])
        assert_allclose(method(X.iloc[7]), method(X)[7:8])


def test_a_list_of_series_is_read_by_name_in_the_fit_too():
    rows = [pd.Series({"a": 1.0, "b": 2.0}), pd.Series({"b": 4.0, "a": 3.0})]
    assert Schema.infer(rows).names == ("a", "b")
    assert Schema.infer(rows).encode(rows).tolist() == [[1, 2], [3, 4]]
    unlabelled = [pd.Series([2.0, 1.0], [1, 0]), pd.Series([3.0, 4.0])]
    assert Schema.infer(np.ones((1, 2))).encode(unlabelled).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"a": 1}, "lacks 'b'"),
        ([{"a": 1, "b": 2}, {"a": 1}], "Row 1 of X lacks 'b'"),
        ({"a": 1, "b": "many"}, "'b'.*'many'"),
        ({"a": [1], "b": [2]}, "'a'.*Each cell"),
        ([{"a": 1, "b": 2}, [1, 2]], "mixes rows"),
        (pd.Series([1, 2]), "Reshape"),
        (pd.Series([1, 2, 3], ["a", "b", "b"]), "more than once"),
    ],
)
def test_bad_records_are_explained(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Schema(2, ("a", "b"), {}).encode(rows)


def test_a_dict_is_never_read_by_position():
    with pytest.raises(ValueError, match="no column names"):
        Schema(2, None, {}).encode({"b": 1, "a": 2})


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (["01234", "05678"], [1234, 5678]),
        (["01234", "05678"], [1234.0, 5678.0]),
        (np.float32([0.1, 0.7]), [0.1, 0.7]),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        (["0.10", "0.70"], np.float32([0.1, 0.7])),
        (["FALSE", "TRUE"], [False, True]),
        (["2024-01-01", "2024-02-01"], pd.to_datetime(["2024-01-01", "2024-02-01"])),
        (pd.to_datetime(["2024-01-01", "2024-02-01"]), ["2024-01-01", "2024-02-01"]),
    ],
)
def test_a_level_is_the_same_in_another_type(fitted, given, copies):
    schema = Schema.infer(pd.DataFrame({"c": fitted}), ["c"])
    X = pd.concat([pd.DataFrame({"c": given})] * copies)
    assert schema.encode(X, unseen="error").ravel().tolist() == [0, 1] * copies


def test_a_value_that_could_mean_two_levels_means_neither():
    schema = Schema.infer(pa.table({"c": ["01", "001", "Oslo"]}))
    assert np.isnan(schema.encode([{"c": 1}])).all()
    assert np.isnan(schema.encode([{"c": "oslo"}])).all()


@pytest.mark.parametrize(
    "frame",
    [
        lambda sizes: pd.DataFrame({"size": pd.Categorical(sizes, SIZES, ordered=True)}),
        lambda sizes: pl.DataFrame({"size": sizes}, {"size": pl.Enum(SIZES)}),
        lambda sizes: pa.table({"size": pd.Categorical(sizes, SIZES, ordered=True)}),
    ],
)
def test_an_ordered_category_takes_a_monotone_constraint(frame, tmp_path):
    X, y = frame(SIZES * 30), [0, 4, 2, 9] * 30
    trees(monotonic_cst={"size": 1}, learning_rate=1).fit(X, y).save(tmp_path / "model")
    model = sw.load(tmp_path / "model")
    predicted = model.predict(pa.table({"size": SIZES}))
    assert np.all(np.diff(predicted) >= 0)
    assert_allclose(predicted, [0, 3, 3, 9], atol=0.5)  # the isotonic regression
    session = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"size": np.array(SIZES, object)})[0], predicted, atol=1e-6)


def test_a_category_without_an_order_takes_no_constraint():
    with pytest.raises(ValueError, match="'size'.*no order"):
        trees(monotonic_cst=[1]).fit(pd.DataFrame({"size": pd.Categorical(SIZES * 5)}), range(20))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(60),
        pd.date_range("2024-01-01", periods=60, tz="Europe/Oslo"),
        pd.timedelta_range("1h", periods=60),
    ],
)
def test_labels_from_cut_come_back_equal(values, tmp_path):
    X = np.arange(60.0)[:, None]
    y = pd.Series(pd.cut(values, 3))
    model = trees(sw.GradientBoostingClassifier, cv=2, scoring="f1_macro").fit(X, y)
    model.save(tmp_path / "model")
    for fitted in (model, sw.load(tmp_path / "model")):
        assert fitted.classes_.tolist() == y.cat.categories.tolist()
        assert (fitted.predict(X) == y).mean() == fitted.score(X, y) > 0.9


def test_a_files_column_of_nulls_holds_no_unseen_level():
    matcher = LevelMatcher(Column("c", "category", ("a",)))
    assert matcher.match(pa.chunked_array([pa.nulls(2)])).to_pylist() == [None, None]
    assert matcher.unseen == 0
