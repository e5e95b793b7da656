"""The `smooth`, `density` and `denoise` commands."""

import io

import numpy as np
import pandas as pd
import pytest

import stagewise as sw
from stagewise.cli import run

RNG = np.random.default_rng(0)
X = RNG.permutation(128) / 128
Y = np.sin(6 * X) + RNG.normal(0, 0.2, 128)


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Write the columns to a file and run a command on it; return the printed table and the notes."""
    monkeypatch.chdir(tmp_path)

    def call(command, columns, *flags, status=0):
        pd.DataFrame(columns).to_csv("in.csv", index=False)
        assert run([command, "in.csv", *flags]) == status
        out, notes = capsys.readouterr()
        return pd.read_csv(io.StringIO(out)) if out else None, notes

    return call


@pytest.mark.parametrize("columns", [{"y": Y, "x": X}, {"time": X, "$_{cost$": Y}])
def test_smooth_writes_each_row_in_order(call, tmp_path, columns):
    table, _ = call("smooth", columns, "--plot", "out.png")
    model = sw.KernelBoostRegressor().fit(X[:, None], Y)
    np.testing.assert_allclose(table["smooth"], model.predict(X[:, None]), atol=1e-9)
    np.testing.assert_allclose(table[["lower", "upper"]], model.confidence_band(X[:, None]), atol=1e-9)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_smooth_over_dates_fills_missing_responses(call):
    y = np.where(np.arange(128) == 5, np.nan, Y)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(X * 128, "D")
    table, notes = call("smooth", {"smooth": y, "day": days, "note": "a"}, "--plot", "out.svg")
    assert list(table) == ["day", "smooth", "smooth_", "lower", "upper"]
    assert table["smooth_"][5] == pytest.approx(np.sin(6 * X[5]), abs=0.2)
    assert "1 row(s) lack" in notes


def test_density_writes_a_grid(call):
    call(
        "density",
        {"name": "a", "size": X},
        "--lower",
        "0",
        "--upper",
        "1",
        "-o",
        "out.parquet",
        "--plot",
        "out.svg",
    )
    table = pd.read_parquet("out.parquet")
    np.testing.assert_allclose(table["pdf"], 1, atol=0.05)
    np.testing.assert_allclose(table["cdf"], table["size"], atol=0.01)


def test_density_keeps_a_peak_beside_a_far_outlier(call):
    table, _ = call("density", {"x": np.r_[Y, 1e8]})
    assert np.trapezoid(table["pdf"][table["x"] < 9], table["x"][table["x"] < 9]) == pytest.approx(
        1, abs=0.02
    )


def test_denoise_follows_x_and_keeps_the_rows_order(call):
    table, _ = call("denoise", {"x": X, "y": Y}, "--plot", "out.pdf")
    np.testing.assert_allclose(table["denoised"][np.argsort(X)], sw.denoise(Y[np.argsort(X)]))
    for columns, flags in (
        ({"volts": Y}, []),
        ({"a": X, "b": Y}, ["--y", "b"]),
        ({"t": np.sort(X), "v": Y}, []),
    ):
        np.testing.assert_allclose(call("denoise", columns, *flags)[0]["denoised"], sw.denoise(Y))


@pytest.mark.parametrize(
    ("command", "columns", "flags", "message"),
    [
        ("smooth", {"a": X, "b": Y, "c": Y}, [], "Name a column with --x"),
        ("smooth", {"x": X}, [], "No column of numbers is left for --y"),
        ("smooth", {"x": X, "y": Y}, ["--y", "z"], "no column 'z'"),
        ("smooth", {"x": X, "y": "text"}, ["--y", "y"], "does not hold numbers"),
        ("smooth", {"x": X, "y": Y}, ["--kernel", "uniform"], "diverges"),
        ("smooth", {"x": X, "y": Y}, ["--plot", "out.doc"], ".png"),
        ("density", {"x": Y}, ["--lower", "0"], "outside"),
        ("density", {"x": Y}, ["-o", "in.csv"], "also an input"),
        ("denoise", {"x": [1, 2, 3], "y": [1, None, 2]}, [], "missing in row 2"),
    ],
)
def test_bad_input_leaves_the_output_alone(call, tmp_path, command, columns, flags, message):
    (tmp_path / "out.csv").write_text("old")
    assert message in call(command, columns, "-o", "out.csv", *flags, status=1)[1]
    assert (tmp_path / "out.csv").read_text() == "old"
