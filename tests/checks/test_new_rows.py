"""Warnings, wider intervals and drift, for rows that are unlike the training rows."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import stagewise as sw
from stagewise.checks.profile import BINS, TYPICAL_VALUES, bin_counts
from stagewise.cli import run

pytestmark = pytest.mark.filterwarnings("error::stagewise.DataWarning")


def loans(rows, seed, start="2020-01-01"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.5, rows),
            "gaps": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
            "town": rng.choice(["Oslo", "Rome", "Bern"], rows),
            "day": pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "id": [f"{seed}-{row}" for row in range(rows)],
            "same": 1.0,
        }
    )
    signal = 6 * np.log(X.income) + X.gaps.fillna(0) / 2 + (X.town == "Rome")
    return X, (signal + rng.normal(0, 0.3, rows)).to_numpy()


@pytest.fixture(scope="module")
def model():
    return sw.GradientBoostingRegressor(learning_rate=0.2, n_jobs=1).fit(*loans(1500, 0))


def warned(method, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        method(X)
    assert all(one.category is sw.DataWarning and one.filename == __file__ for one in caught)
    return [str(one.message) for one in caught]


FAULTS = {
    "cents": ("income", lambda X: X.income * 100, "far outside"),
    "thousands": ("income", lambda X: X.income / 1000, "far outside"),
    "lost": ("income", lambda X: np.nan, "is missing in 100%"),
    "more gaps": ("gaps", lambda X: np.nan, "is missing in 100%"),
    "renamed": ("town", lambda X: X.town.str.upper(), "unseen levels"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_warning_names_the_column(model, fault):
    name, change, words = FAULTS[fault]
    X, _ = loans(500, 1)
    X[name] = change(X)
    for method in model.predict, model.predict_interval, model.explain:
        (message,) = warned(method, X)
        assert message.count("column ") == 1 and repr(name) in message and words in message


def test_usual_rows_new_ids_later_dates_and_unused_columns_are_silent(model):
    X, _ = loans(600, 1, start="2031-01-01")
    X["same"] = np.nan
    for size in 1, 3, 20, 600:
        for start in range(0, min(600, 40 * size), size):
            assert not warned(model.predict, X[start : start + size])
    assert not warned(model.predict, X[:0])
    assert model.monitor_.names == ("income", "gaps", "town", "day")


def test_a_single_record(model):
    record = loans(1, 1)[0].to_dict("records")[0]
    assert not warned(model.predict, record | {"town": "Lima", "gaps": None})
    assert len(warned(model.predict, record | {"income": None})) == 1
    assert len(warned(model.predict, record | {"income": 4e6})) == 1


def test_one_row_of_floats():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = sw.GradientBoostingClassifier(n_estimators=5).fit(X, X[:, 1] > 0)
    assert not warned(model.predict, X[:1])
    assert "'x1'" in warned(model.predict_proba, np.array([[0, 99.0]]))[0]


@pytest.mark.parametrize("fault", ["cents", "thousands", "lost", "renamed"])
def test_intervals_widen_for_just_the_faulty_rows(model, fault):
    name, change, _ = FAULTS[fault]
    X, y = loans(1000, 2)
    faulty = X.copy()
    faulty.loc[:499, name] = change(X[:500])
    with pytest.warns(sw.DataWarning):
        bounds = model.predict_interval(faulty)
    assert ((bounds[:, 0] <= y) & (y <= bounds[:, 1]))[:500].mean() > 0.85
    assert_array_equal(bounds[500:], model.predict_interval(X)[500:])
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(model.predict_interval(faulty[3:4]), bounds[3:4])


def test_drift_ranks_by_shift_times_importance(model):
    X, _ = loans(2000, 3)
    assert max(model.drift(X)["shift"].to_pylist()) < 0.04
    drift = model.drift(X.assign(income=X.income * np.exp(0.5), town="Rome")).to_pandas().set_index("column")
    assert list(drift.index[:2]) == ["income", "town"]
    # Normals one deviation apart are 0.383 apart in total variation, and a third of the rows were in Rome.
    assert drift["shift"].iloc[:2].tolist() == pytest.approx([0.383, 2 / 3], abs=0.06)
    assert drift.score.tolist() == (drift["shift"] * drift.importance).tolist()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 1.5, 3.0, np.inf, np.nan])),
    st.lists(st.sampled_from([0.0, 1.0, 2.0, 3.0]), min_size=TYPICAL_VALUES, max_size=TYPICAL_VALUES),
)
def test_bins_match_a_loop(values, typical):
    expected = np.zeros(BINS, int)
    for value in values:
        place = 2 * sum(one < value for one in typical) + (value in typical)
        expected[-1 if np.isnan(value) else place] += 1
    assert_array_equal(bin_counts(np.sort(values), np.sort(typical)), expected)


def test_saved_and_pickled_models_check_too(model, tmp_path):
    X = loans(300, 1)[0].assign(income=np.nan)
    model.save(tmp_path / "model")
    for copy in sw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert warned(copy.predict, X) == warned(model.predict, X)
    assert sw.load(tmp_path / "model").drift(X) == model.drift(X)


def test_a_compact_model_checks_only_its_own_columns():
    X, y = loans(150, 0)
    compact = sw.StagewiseRegressor(cv=2, n_jobs=1).fit(X.drop(columns="day"), y).compact(X, 1, 1)
    assert compact.monitor_.names == ("income",)
    assert not warned(compact.predict, X) and warned(compact.predict, X.assign(income=np.nan))


def test_a_model_of_format_1_refuses_drift():
    old = sw.load(Path(__file__).parents[1] / "storage/models/1/GradientBoostingRegressor.model")
    with pytest.raises(ValueError, match="drift needs .* format 1"):
        old.drift(np.zeros((5, old.n_features_in_)))


def test_the_command_line_prints_the_same_once(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stagewise.cli.answers._OUTPUT_CELLS", 50)
    X, _ = loans(300, 1)
    X["income"] *= 100
    model.save("model")
    X.to_csv("new.csv", index=False)
    assert run(["predict", "model", "new.csv", "--interval", "0.9", "-o", "out.csv"]) == 0
    printed = capsys.readouterr().err
    assert printed.count("unreliable") == 1 and warned(model.predict, X)[0] in printed
    assert run(["drift", "model", "new.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[2].startswith("income")


def test_new_text_is_silent_and_missing_text_is_not():
    rng = np.random.default_rng(0)
    words = "the parcel came late early and was very nicely packed broken clean cheap great awful".split()
    X = pd.DataFrame({"review": [" ".join(rng.choice(words, 9)) for _ in range(500)]})
    model = sw.StagewiseClassifier(cv=2, n_jobs=1).fit(X[:300], X.review[:300].str.contains("great"))
    assert not warned(model.predict, X[300:])
    assert "'review' is missing" in warned(model.predict, X[300:].assign(review=None))[0]
