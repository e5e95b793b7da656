import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw

FIT = "--folds 2 --threads 1"


def fit_and_predict(command, name, flags=""):
    """The model that the command line fits to a file, and its own predictions for that file."""
    command(f"fit {name} --target y --output model {FIT} {flags}")
    command(f"predict model {name} --output out.parquet")
    return sw.load("model"), pd.read_parquet("out.parquet").iloc[:, -1].to_numpy()


@pytest.fixture
def untidy(tmp_path):
    """A file in which the target depends on every column, and pandas reads none as the command line does."""
    rng = np.random.default_rng(0)
    cells = {
        "town": {"Oslo": 0, "OSLO": 0, "oslo": 0, "Rome": 1, "rome": 1},
        "zip": {"01234": 0, "05678": 1},
        "price": {"$12": 0, "$1500": 1, "?": 2},
        "day": {"25.03.2024": 0, "01.04.2024": 1},
        "depth": {"1": 0, "5": 1, "-999": 2},
    }
    table = pd.DataFrame({name: rng.choice(list(effects), 300) for name, effects in cells.items()})
    table["y"] = sum(table[name].map(effects) for name, effects in cells.items()) + rng.random(300) / 10
    lines = [table.columns, *table.astype(str).to_numpy()]
    (tmp_path / "untidy.csv").write_text("".join(", ".join(line) + "\n" for line in lines))
    return "untidy.csv"


def test_a_file_predicts_the_same_through_pandas(command, untidy):
    model, expected = fit_and_predict(command, untidy, "--categorical zip --missing=-999")
    table = pd.read_csv(untidy)
    assert np.corrcoef(expected, table[" y"])[0, 1] > 0.95
    assert_array_equal(model.predict(table), expected)
    assert_array_equal(model.predict(table.astype("category")), expected)
    assert_array_equal(model.predict(pd.read_csv(untidy, dtype=str)), expected)
    assert_allclose([model.predict(row)[0] for row in table[:20].to_dict("records")], expected[:20])
    with pytest.raises(ValueError, match="'price'.*'cheap'"):
        model.predict(table.assign(**{" price": "cheap"}))

    inputs = {
        "town": table["town"].to_numpy(object),
        "zip": pd.read_csv(untidy, dtype=str)[" zip"].to_numpy(object),
        "price": table[" price"].map({" $12": 12.0, " $1500": 1500.0}).to_numpy(),
        "day": pd.to_datetime(table[" day"].str.strip(), dayfirst=True).dt.as_unit("s").to_numpy(int) * 1.0,
        "depth": table[" depth"].to_numpy(float),
    }
    session = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, inputs)[0], expected, atol=1e-5)


def test_a_mark_is_missing_in_a_single_row_of_floats(command):
    pd.DataFrame({"x": [1, 5, -999] * 50, "y": [0.5, 3.5, 3.6] * 50}).to_csv("marks.csv", index=False)
    model, expected = fit_and_predict(command, "marks.csv", "--missing=-999")
    assert_allclose(model.predict(np.array([[-999.0]])), expected[2:3])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_keeps_its_time_zone(command, suffix):
    table = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=400, freq="19h", tz="America/Chicago")})
    table["y"] = table["t"].dt.hour + 0.5
    getattr(table, f"to_{suffix}")(f"times.{suffix}", index=False)
    model, expected = fit_and_predict(command, f"times.{suffix}")
    assert model.schema_.columns[0].zone == "America/Chicago"
    naive = table.assign(t=table["t"].dt.tz_localize(None))
    for X in (table, table.astype(str), naive, naive.astype(str)):
        assert_array_equal(model.predict(X), expected)
    naive.to_csv("naive.csv", index=False)
    command("predict model naive.csv --output out.parquet")
    assert_array_equal(pd.read_parquet("out.parquet").iloc[:, -1], expected)


def test_labels_from_cut_are_written_and_read_as_text(command):
    table = pd.DataFrame({"x": np.arange(60.0)})
    table["y"] = pd.cut(table["x"], [-1, 29, 59])
    sw.GradientBoostingClassifier(n_estimators=5, n_jobs=1).fit(table[["x"]], table["y"]).save("model")
    table.to_csv("bands.csv", index=False)
    assert "(29, 59]" in command("predict model bands.csv")
    assert "ccuracy" in command("evaluate model bands.csv --target y")
