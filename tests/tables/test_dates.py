import datetime as dt
import io
from zoneinfo import ZoneInfo

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw
from stagewise.export.features import Features
from stagewise.export.graph import Graph
from stagewise.fitting.arguments import FitArguments, Pieces
from stagewise.fitting.rows import read_rows
from stagewise.tables.schema import Column, Schema
from stagewise.tasks.regression import RegressionSpec

ZONES = ["Europe/Oslo", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia", "UTC"]


def schema_in(zone):
    return Schema(1, ("t",), {0: Column("t", "datetime", zone=zone)})


def expected_features(moments):
    return [
        [
            m.timestamp(),
            m.month,
            m.day,
            m.weekday(),
            m.timetuple().tm_yday,
            m.hour + m.minute / 60 + m.second / 3600,
        ]
        for m in moments
    ]


def hours(zone, periods=400):
    return pd.DataFrame({"t": pd.date_range("2023-01-01", periods=periods, freq="23h", tz=zone)})


class Parts(Pieces):
    def __init__(self, X, size):
        self.X, self.size, self.shape = X, size, X.shape

    def __iter__(self):
        return (self.X[start : start + self.size] for start in range(0, len(self.X), self.size))


def schema_by_parts(X, size):
    return read_rows(FitArguments(Parts(X, size), np.zeros(len(X))), RegressionSpec()).schema(None)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.sampled_from(ZONES), st.lists(st.integers(-(10**9), 5 * 10**9), min_size=1, max_size=5))
def test_calendar_parts_are_those_of_the_fits_zone(zone, instants):
    moments = [dt.datetime.fromtimestamp(instant, ZoneInfo(zone)) for instant in instants]
    elsewhere = pa.table({"t": pa.array(instants * 20, pa.timestamp("s", "Asia/Tokyo"))})
    column = schema_in(zone).encode(elsewhere)[: len(instants)]
    assert_allclose(column, expected_features(moments), rtol=1e-14)
    assert_array_equal(schema_in(zone).encode([{"t": moment} for moment in moments]), column)


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27", "2061-03-27"])
def test_naive_times_are_read_in_the_fits_zone_across_a_change_of_clocks(day):
    naive = pd.DataFrame({"t": pd.date_range(day, periods=20, freq="15min")})
    zone = ZoneInfo("Europe/Oslo")
    instants = [moment.to_pydatetime().replace(tzinfo=zone).timestamp() for moment in naive["t"]]
    expected = expected_features([dt.datetime.fromtimestamp(instant, zone) for instant in instants])
    schema = schema_in("Europe/Oslo")
    for X in (naive, naive.astype(str), pl.from_pandas(naive)):
        assert_array_equal(schema.encode(X), expected)
        assert_array_equal(schema.encode(X[:16]), expected[:16])


@pytest.mark.parametrize("rows", [1, 40])
def test_zoned_times_are_refused_after_a_naive_fit(rows):
    zoned = hours("Europe/Oslo", rows)
    for X in (zoned, zoned.astype(str), zoned.astype(object), zoned.to_dict("records")):
        with pytest.raises(ValueError, match="'t'.*no time zone in the fit"):
            Schema.infer(hours(None)).encode(X)


@pytest.mark.parametrize("zone", ["Australia/Melbourne", "America/Santiago", "Asia/Kolkata", "UTC"])
def test_offsets_in_text_give_the_local_clock_whole_or_in_parts(zone):
    X = hours(zone)
    text = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    schema = Schema.infer(text)
    assert schema == schema_by_parts(text, 30)
    assert_array_equal(schema.encode(text), Schema.infer(X).encode(X))
    objects = X.astype(object)
    assert_array_equal(Schema.infer(objects).encode(objects), schema.encode(X))


def test_offsets_that_fit_no_zone_give_utc():
    X = pa.table({"t": ["2024-01-01T10:00+09:00", "2024-01-01T10:00-05:00", "2024-01-02T10:00+01:00"]})
    assert Schema.infer(X).columns[0].zone == "UTC"


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["2024-01-05", None, "", " 2024-02-01 10:30"], "datetime"),
        (["2024-01-05T10:30:00.123456789"], "datetime"),
        (["2024-01-05", "soon"], "category"),
        (["2024-01-05", "2024-13-45"], "category"),
        (["01/02/2024"], "category"),
        (["2024-01"], "category"),
        (["20240105"], "category"),
        (["", " "], "category"),
    ],
)
def test_only_unambiguous_iso_text_is_a_date(cells, kind):
    X = pd.DataFrame({"t": cells})
    assert Schema.infer(X).columns[0].kind == kind
    assert schema_by_parts(X, 1) == Schema.infer(X)
    assert Schema.infer(X, ["t"]).columns[0].kind == "category"
    assert Schema.infer(X.astype("category")).columns[0].kind == "category"


@pytest.mark.parametrize("zone", [*ZONES, "+05:30"])
def test_the_graph_follows_the_zone_in_any_year(zone):
    rng = np.random.default_rng(0)
    around_changes = pd.date_range("2045-03-25", "2045-04-03", freq="30min").as_unit("s").asi8
    instants = np.concatenate([rng.integers(-6 * 10**9, 10**11, 500), around_changes])
    graph = Graph(["t"])
    features = Features(graph, schema_in(zone), None)
    graph.output("parts", features.matrix(range(6), {})[0], np.float64, 6, about="")
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    (found,) = session.run(None, {"t": np.append(instants, np.nan)})
    rules = dt.timezone(dt.timedelta(minutes=330)) if zone[0] == "+" else ZoneInfo(zone)
    moments = [dt.datetime.fromtimestamp(instant, rules) for instant in instants.tolist()]
    assert_allclose(found[:-1], expected_features(moments), rtol=1e-14)
    assert np.isnan(found[-1]).all()


def test_a_saved_model_follows_the_local_clock_into_summer_time(tmp_path):
    X = pd.DataFrame({"t": pd.date_range("2024-01-01", "2024-07-01", freq="h", tz="Europe/Oslo")})
    y = X["t"].dt.hour.between(8, 16).to_numpy(float)
    winter = (X["t"].dt.month < 3).to_numpy()
    model = sw.GradientBoostingRegressor(n_estimators=10, learning_rate=1, n_jobs=1).fit(X[winter], y[winter])
    model.save(tmp_path / "model")
    assert_allclose(sw.load(tmp_path / "model").predict(X), y, atol=0.01)


def test_nanoseconds_count_in_a_single_row_too():
    X = pl.DataFrame({"t": pl.Series(np.arange(40) * 901 + 17 * 10**17).cast(pl.Datetime("ns"))})
    schema = Schema.infer(X)
    assert_array_equal(schema.encode(X[1]), schema.encode(X)[1:2])
