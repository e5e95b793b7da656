import datetime as dt
import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from stagewise.storage.codec import decode, encode
from stagewise.tables.schema import Column, Schema, as_vector, row_count, take_rows, union

NAN = np.nan
MIXED = {
    "size": [1.5, None, -np.inf],
    "count": [3, 4, 2**40 + 1],
    "town": ["b", None, "a"],
    "open": [True, False, None],
    "day": [dt.datetime(2024, 3, 1, 6, 30), None, dt.datetime(1969, 12, 31)],
    "wait": [dt.timedelta(minutes=1), None, dt.timedelta(days=1)],
}
ENCODED = [
    [1.5, 3, 1, 1, 1709274600, 3, 1, 4, 61, 6.5, 60],
    [NAN, 4, NAN, 0, *[NAN] * 7],
    [-np.inf, 2**40 + 1, 0, NAN, -86400, 12, 31, 2, 365, 0, 86400],
]
CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "arrow-backed": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda data: pd.DataFrame(data, dtype=object),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
    "lists": lambda data: [list(row) for row in zip(*data.values(), strict=True)],
}


def reloaded(schema):
    return decode(*encode(schema))


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("container", CONTAINERS)
def test_case_3_case_10_every_container_gives_the_same_features(container, copies):
    X = CONTAINERS[container]({name: values * copies for name, values in MIXED.items()})
    schema = Schema.infer(X)
    kinds = ["number", "number", "category", "boolean", "datetime", "duration"]
    assert [column.kind for column in schema.columns] == kinds
    assert schema.sources.tolist() == [0, 1, 2, 3, 4, 4, 4, 4, 4, 4, 5]
    assert schema.level_counts.tolist() == [0, 0, 2, *[0] * 8]
    assert_array_equal(schema.encode(X), ENCODED * copies)
    assert_array_equal(schema.encode(take_rows(X, [2, 1])), ENCODED[:0:-1])
    assert schema.encode(take_rows(X, [])).shape == (0, 11)
    assert row_count(X) == 3 * copies
    assert pickle.loads(pickle.dumps(schema)) == reloaded(schema) == schema


@pytest.mark.parametrize("copies", [1, 20])
def test_case_1_case_4_case_7_levels_match_by_value(copies):
    schema = reloaded(Schema.infer(pd.DataFrame({"c": pd.Categorical(list("cab"), list("zcba"))})))
    assert schema.columns[0].levels == ("a", "b", "c")
    values = ["c", "b"] * copies
    for X in (
        pd.DataFrame({"c": pd.Categorical(values, ["c", "b"])}),
        pd.DataFrame({"c": values}),
        pl.DataFrame({"c": values}, schema={"c": pl.Categorical}),
        pl.DataFrame({"c": values}, schema={"c": pl.Enum(["q", "c", "b"])}),
        pa.table({"c": pa.chunked_array([pa.array([value]).dictionary_encode() for value in values])}),
        np.array(values)[:, None],
    ):
        assert schema.encode(X).ravel().tolist() == [2, 1] * copies


def test_case_2_an_unseen_level_is_missing_or_named():
    schema = Schema.infer(pa.table({"town": ["a", "b"]}))
    X = pa.table({"town": [None, "z", "b"]})
    assert_array_equal(schema.encode(X).ravel(), [NAN, NAN, 1])
    with pytest.raises(ValueError, match="'town'.*'z'"):
        schema.encode(X, unseen="error")


@pytest.mark.parametrize("copies", [1, 20])
def test_case_5_integer_levels_match_in_any_type(copies):
    schema = Schema.infer(pd.DataFrame({"c": pd.Categorical([30, 10, 20])}))
    for values in ([20, 30], [20.0, 30.0], ["20", "30"]):
        assert schema.encode(np.array(values * copies)[:, None]).ravel().tolist() == [1, 2] * copies


@pytest.mark.parametrize("rows", [3, 3000])
def test_case_6_large_ids_stay_distinct(rows):
    X = pd.DataFrame({"id": pd.array([*range(2**60, 2**60 + rows), None], "Int64"), "x": 0.5})
    assert_array_equal(Schema.infer(X, ["id"]).encode(X)[:, 0], [*range(rows), NAN])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("rows", [1, 40])
def test_case_8_case_9_columns_match_by_name(frame, rows):
    a, b = 'a, "é" [1]', "^b.*$"
    schema = reloaded(Schema.infer(frame({a: [1.0], b: [2]})))
    assert (
        schema.encode(frame({b: [2] * rows, "extra": [[0]] * rows, a: [1.0] * rows})).tolist()
        == [[1, 2]] * rows
    )
    with pytest.raises(ValueError, match=r"lacks '\^b"):
        schema.encode(frame({a: [1.0], "c": [2.0]}))


def test_pandas_labels_need_not_be_text():
    X = pd.DataFrame([[1.0, 2.0]])
    assert Schema.infer(X).names is None
    assert Schema.infer(X).encode(X[[1, 0]]).tolist() == [[1, 2]]
    X.columns = [7, "a"]
    assert Schema.infer(X).encode(X[["a", 7]]).tolist() == [[1, 2]]


def test_case_11_only_strided_arrays_are_copied():
    X = np.arange(400, dtype=np.float32).reshape(100, 4)
    schema = Schema.infer(X)
    assert schema.encode(X) is X
    assert np.shares_memory(schema.encode(pd.DataFrame(X, copy=False)), X)
    assert schema.encode(X[::2]).flags.forc
    assert_array_equal(schema.encode(X[::2]), X[::2])
    assert schema.encode(X.astype(np.int64)).dtype == np.float64


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (None, "got NoneType"),
        ([1, 2], "Reshape your data"),
        ([[1, 2], [3]], "same length"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (pd.DataFrame({"z": [1j]}), "Complex data not supported"),
        (np.ones((0, 2)), r"0 sample\(s\)"),
        (np.ones((2, 0)), r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required"),
        (np.array([[{}], [1]], object), "argument must be .* string.* number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one called 'a'"),
        (pl.LazyFrame({"a": [1]}), "Collect"),
    ],
)
def test_case_12_bad_tables_are_explained(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Schema.infer(X)


def test_a_changed_table_is_explained():
    schema = Schema.infer(pa.table({"x": [1.0], "day": [dt.date(2024, 1, 1)]}))
    with pytest.raises(ValueError, match="X has 3 features, but Model is expecting 2 features as input"):
        schema.encode(np.ones((1, 3)), estimator="Model")
    with pytest.raises(ValueError, match="'x'.*'many'"):
        schema.encode(pa.table({"x": ["many"], "day": [dt.date(2024, 1, 1)]}))
    with pytest.raises(ValueError, match="'day'.*int64"):
        schema.encode(pa.table({"x": [1.0], "day": [5]}))


def test_zone_and_unit_change_nothing():
    times = pd.Series(pd.to_datetime(["2024-03-31 23:30:00.123", "1950-01-01 00:00:00.001"]))
    schema = Schema.infer(times.dt.tz_localize("UTC").to_frame("t"))
    expected = schema.encode(times.to_frame("t"))
    zoned = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for same in (
        times.dt.as_unit("ms"),
        times.dt.as_unit("ns"),
        zoned,
        zoned.astype(object),
        zoned.astype(str),
    ):
        assert_array_equal(schema.encode(same.to_frame("t")), expected)


def test_rarer_types():
    X = pd.DataFrame(
        {
            "price": [decimal.Decimal("0.1"), None],
            "at": [dt.time(1), dt.time(0, 1)],
            "band": pd.cut([1, 5], [0, 2, 9]),
            "mixed": [1, "a"],
        }
    )
    assert_array_equal(Schema.infer(X).encode(X), [[0.1, 3600, 0, 0], [NAN, 60, 1, 1]])
    text = np.array([[1.5, "a"], [2, "b"]])
    assert Schema.infer(text).encode(text).tolist() == [[1.5, 0], [2, 1]]
    assert_array_equal(Schema.infer([[1]]).encode(np.ma.masked_equal([[1], [2]], 2)), [[1], [NAN]])


def test_sparse_input_becomes_canonical_csr_and_is_left_alone():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    encoded = Schema.infer(X).encode(X)
    assert (encoded.indices.tolist(), encoded.data.tolist()) == ([0, 2], [2, 4])
    assert X.indices.tolist() == [2, 0, 2]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.none() | st.text("abé", max_size=2), min_size=2, max_size=40), st.data())
def test_batches_widen_to_the_whole_and_match_a_naive_numbering(values, data):
    X = np.array(values, object)[:, None]
    cut = data.draw(st.integers(1, len(values) - 1))
    schema = Schema.draft(X[:cut]).widen(Schema.draft(X[cut:])).finished()
    assert union(Schema.draft(X[row : row + 1]) for row in range(len(X))).finished() == schema
    assert schema == Schema.infer(X)
    levels = sorted(set(values) - {None})
    assert_array_equal(schema.encode(X).ravel(), [NAN if v is None else levels.index(v) for v in values])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Series([1, 2], dtype="Int64"), np.array([1, 2])),
        (pd.Series([True, None], dtype="boolean"), np.array([1, NAN])),
        (pd.Categorical(["b", None]), np.array(["b", None])),
        (pl.Series([True, False]), np.array([True, False])),
        (pa.chunked_array([[1], [None]], pa.int8()), np.array([1, NAN])),
        (["a", NAN], np.array(["a", None])),
        (pl.DataFrame({"a": [1], "b": [0.5]}), np.array([[1, 0.5]])),
    ],
)
def test_case_10_vectors(values, expected):
    assert_array_equal(as_vector(values), expected, strict=True)


def test_forged_records_are_refused():
    with pytest.raises(ValueError, match="outside"):
        Schema(1, None, {1: Column("a", "category")})
    with pytest.raises(ValueError, match="levels"):
        Column("a", "number", (1,))


def test_arrays_need_no_dataframe_library():
    code = (
        "import sys; from stagewise.tables.schema import *; Schema.infer([[1]]).encode([[2]]);"
        "as_vector([1]);"
        "print({'pandas', 'polars', 'duckdb', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
