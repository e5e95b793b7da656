import contextlib
import io
import os
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

import stagewise as sw
from stagewise.cli import run
from stagewise.cli.roles import Roles
from stagewise.cli.training import load_training
from stagewise.io import streams
from stagewise.io.files import TableFile

ROWS = 150


def houses():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"{n:05}" for n in range(ROWS)],
            "town": rng.choice(["Oslo", "Zürich", "Le Mans"], ROWS),
            "area": rng.uniform(500, 3000, ROWS).round(2),
            "garden": rng.random(ROWS) < 0.5,
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
        }
    )
    table["price"] = (table.area + 900 * (table.town == "Oslo") + 300 * table.garden).round(2)
    table.loc[3, "area"] = np.nan
    return table


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    houses().to_csv(folder / "houses.csv", index=False)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert (
            run(["fit", str(folder / "houses.csv"), "-t", "price", "-o", str(folder / "m"), "--threads", "1"])
            == 0
        )
    return folder / "m", printed.getvalue()


@pytest.fixture
def cli(command):
    """Runs a command in a folder that holds houses.csv."""
    houses().to_csv("houses.csv", index=False)
    return command


def test_fit_says_what_it_did(fitted):
    printed = " ".join(fitted[1].split())
    for part in ("id left out", "town category, 3 levels", "area number, 1 missing", "sold datetime"):
        assert part in printed
    assert "Task: regression of 'price'" in printed
    assert "Strongest features Importance area" in printed
    model, constant = map(float, printed.split("RMSE")[1].split()[:2])
    assert constant == pytest.approx(houses().price.std(ddof=0), rel=1e-3)
    assert model < constant / 3


SAVERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "german.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "loud.csv": lambda table, path: (
        table.assign(town=table.town.str.upper())
        .rename(columns=str.upper)
        .iloc[:, ::-1]
        .to_csv(path, index=False, na_rep="?", encoding="utf-8-sig", lineterminator="\r\n")
    ),
    "typed.parquet": lambda table, path: table.astype({"town": "category"}).to_parquet(path),
    "rows.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "book.xlsx": lambda table, path: table.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_library_s_predictions(cli, fitted, monkeypatch, name):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(streams, "BATCH_BYTES", 2000)
    SAVERS[name](houses(), name)
    cli("predict", fitted[0], name, "--keep", "id", "-o", "out.csv")
    written = pd.read_csv("out.csv", dtype=str)
    assert written.iloc[:, 0].tolist() == houses().id.tolist()
    assert_allclose(written.prediction.astype(float), sw.load(fitted[0]).predict(houses()), rtol=1e-6)


def test_evaluate_matches_a_direct_score(cli, fitted):
    table = houses().assign(w=np.arange(ROWS) % 3)
    table.to_csv("weighted.csv", index=False)
    errors = sw.load(fitted[0]).predict(table) - table.price
    printed = cli("evaluate", fitted[0], "weighted.csv", "--weight", "w")
    assert f"RMSE {np.average(errors**2, weights=table.w) ** 0.5:.4g}" in printed


def test_case_2_case_21_classes_and_spellings_are_those_of_the_fit(cli):
    table = houses().assign(zone=["01", "x"] * (ROWS // 2), band=lambda t: np.where(t.price > 2200, 5, -1))
    table.to_csv("train.csv", index=False, date_format="%d/%m/%Y")
    assert "2 classes" in cli("fit", "train.csv", "--target", "band", "--drop", "price,garden")
    Path("new.csv").write_text("town,area,sold,zone\nRome,2900,01/02/2024,01\n")
    assert "never saw, such as 'Rome'" in cli("predict", "train.model", "new.csv", "-o", "out.parquet")
    row = pd.DataFrame({"town": [None], "area": 2900, "sold": pd.Timestamp("2024-02-01"), "zone": "01"})
    written = pd.read_parquet("out.parquet")
    assert written.prediction.tolist() == [5]
    assert_allclose(written[["probability_-1", "probability_5"]], sw.load("train.model").predict_proba(row))
    assert "ROC AUC" in cli("evaluate", "train.model", "train.csv")
    table.assign(band=7).to_csv("other.csv", index=False)
    assert "do not: 7" in cli("evaluate", "train.model", "other.csv", status=1)


def test_case_31_a_time_column_orders_the_folds(cli):
    printed = cli("fit", "houses.csv", "--target", "price", "--time", "sold")
    assert "Out of fold (76 rows)" in printed and "Rows like these" in printed and "Later rows" in printed
    printed = cli("fit", "houses.csv", "--target", "price", "--time", "sold", "--drop", "sold")
    assert "Out of fold (76 rows)" in printed and "sold" not in sw.load("houses.model").feature_names_in_


def test_roles_are_not_features(cli):
    training = load_training(TableFile("houses.csv"), Roles(["garden"], weight="price", group="town"))
    assert training.X.column_names == ["area", "sold"]
    assert training.sample_weight.tolist() == houses().price.tolist()
    assert training.groups.tolist() == pd.factorize(houses().town, sort=True)[0].tolist()


@pytest.mark.parametrize(
    ("labels", "task", "distinct"),
    [
        (["Yes", "yes", "No"], "classification", 2),
        (["AA", "Aa", "aa"], "classification", 3),
        ([0, 1, 2], "classification", 3),
        ([0.5, 1.5], "regression", 2),
        (list(range(30)), "regression", 30),
    ],
)
def test_the_task_follows_the_target(cli, labels, task, distinct):
    houses().assign(y=np.resize(labels, ROWS)).to_csv("t.csv", index=False)
    training = load_training(TableFile("t.csv"), Roles(["y"]))
    assert (training.reading.task, len(set(training.y.tolist()))) == (task, distinct)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (pa.array([0.0, -0.0, 1.0]), [0, 1]),
        (pa.array([b"no", b"yes", b"no"]), ["no", "yes"]),
        (pa.array([True, False, True]), [False, True]),
        (pa.array(["b", "a", "b"]).dictionary_encode(), ["a", "b"]),
        (pa.array(map(Decimal, ["2.0", "5.0", "2.0"])), [2, 5]),
    ],
)
def test_typed_files_give_plain_labels(cli, labels, classes):
    rows = np.arange(30) % 3
    ids = pa.array([bytes([n]) * 16 for n in range(30)], pa.uuid())
    columns = {"x": rows, "id": ids, "kind": ids.take(rows), "y": labels.take(rows)}
    parquet.write_table(pa.table(columns), "t.parquet")
    training = load_training(TableFile("t.parquet"), Roles(["y"]))
    assert training.X.column_names == ["x", "kind"]
    assert repr(sorted(set(training.y.tolist()))) == repr(classes)


def test_columns_called_0_and_1_are_found_again(cli):
    table = houses()[["price", "garden", "area"]].dropna()
    table.set_axis(range(3), axis=1).to_csv("t.csv", index=False)
    cli("fit t.csv -t 2 --folds 2")
    cli("predict t.model t.csv -o out.csv")
    assert np.corrcoef(pd.read_csv("out.csv").prediction, table.area)[0, 1] > 0.7


def test_models_from_python_work_too(cli):
    table = houses().assign(town=lambda t: " " + t.town)
    model = sw.StagewiseClassifier(n_jobs=1).fit(table[["town", "price"]], table.garden)
    model.save("named")
    cli("predict", "named", "houses.csv", "-o", "out.csv")
    assert_allclose(pd.read_csv("out.csv").probability_True, model.predict_proba(table)[:, 1], rtol=1e-6)
    assert "Pass --target" in cli("evaluate", "named", "houses.csv", status=1)
    assert "Accuracy" in cli("evaluate", "named", "houses.csv", "--target", "garden")

    x = np.arange(20.0)[:, None]
    model = sw.KernelBoostRegressor().fit(x, np.sin(x[:, 0] / 3))
    model.save("unnamed")
    Path("x.csv").write_text("name,x\na,3\n")
    printed = cli("predict", "unnamed", "x.csv", "--keep", "name")
    assert float(printed.split(",")[-1]) == pytest.approx(model.predict([[3]])[0])
    assert "matched by position" in cli("predict", "unnamed", "houses.csv", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv -t price", "absent.csv does not exist"),
        ("fit empty.csv -t price", "is empty"),
        ("fit houses.csv -t cost", "no column 'cost'. It has 'id', 'town'"),
        ("fit houses.csv -t area", "missing in 1 of 150 rows, first in row 4"),
        ("fit houses.csv -t sold", "holds dates"),
        ("fit houses.csv -t price --task classification", "too many for classes"),
        ("fit houses.csv -t town --task regression", "is not a number"),
        ("fit houses.csv -t price --weight area", "weight 'area' is missing"),
        ("fit houses.csv -t price --group price", "different columns"),
        ("fit houses.csv -t price --time town", "dates or numbers"),
        ("fit houses.csv -t price --drop town,area,garden,sold", "no column to predict"),
        ("fit houses.csv -t price --scoring best", "best"),
        ("fit houses.csv -t price --decimal x", "--decimal"),
        ("fit houses.csv -t price -o ./houses.csv", "also an input"),
        ("fit houses.csv -t price -o absent/m", "does not exist"),
        ("predict houses.csv houses.csv", "not a stagewise model"),
        ("predict absent houses.csv", "absent: No such file"),
        ("predict MODEL short.csv", "no column 'area'"),
        ("predict MODEL header.csv", "no rows"),
        ("predict MODEL dirty.csv", "'area', row 150: 'big' is not a number"),
        ("predict MODEL houses.csv -o houses.csv", "also an input"),
        ("predict MODEL houses.csv -o out.pdf", ".parquet"),
    ],
)
def test_case_22_bad_input_gets_one_message_and_loses_nothing(cli, fitted, arguments, message):
    output = "out.model" if arguments.startswith("fit") else "out.csv"
    Path("empty.csv").touch()
    houses().drop(columns="area").to_csv("short.csv")
    houses()[:0].to_csv("header.csv")
    houses().assign(area=[1] * (ROWS - 1) + ["big"]).to_csv("dirty.csv")
    Path(output).write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    words = [fitted[0] if word == "MODEL" else word for word in arguments.split()]
    printed = cli(*words, *([] if "-o" in words else ["-o", output]), status=1)
    assert message in printed.split("Error:")[1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupt_leaves_the_old_model(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100_000, 8))).add_prefix("x")
    table.assign(y=np.sin(table.sum(axis=1))).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.model").write_text("precious")
    command = [sys.executable, "-m", "stagewise.cli", "fit", "t.parquet", "-t", "y", "--threads", "1"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as fit:
        next(line for line in fit.stdout if line.startswith("Task"))
        fit.send_signal(signal.SIGTERM)
        assert fit.communicate()[1].strip().endswith("Interrupted.")
    assert fit.returncode == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.model", "t.parquet"]
    assert (tmp_path / "t.model").read_text() == "precious"


def test_a_second_process_compiles_nothing(fitted, tmp_path):
    script = (
        "import sys; from stagewise.cli import run; from stagewise.runtime.jit import compile_seconds;"
        "sys.exit(run(sys.argv[1:]) or compile_seconds() > 0)"
    )
    arguments = ["fit", fitted[0].with_name("houses.csv"), "-t", "price", "--threads", "1"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"compiling" not in done.stderr


def test_the_demo_scores_held_out_rows(tmp_path):
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    printed = subprocess.check_output([sys.executable, demo, tmp_path], text=True)
    assert float(printed.split("Accuracy")[-1].split()[0]) > 0.9
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 143


def test_the_fit_s_decimal_mark_does_not_decide_another_kind_of_file(cli, fitted):
    Path("new.csv").write_text("town;area;garden;sold\nOslo;1,234;true;2024-01-01\n")
    assert "--decimal" in cli("predict", fitted[0], "new.csv", status=1)


def test_several_outputs_get_a_column_each(cli):
    table = houses()
    sw.GradientBoostingRegressor(n_estimators=5, loss="quantile", quantile=[0.1, 0.9]).fit(
        table[["area"]], table.price
    ).save("quantiles")
    assert cli("predict", "quantiles", "houses.csv").startswith("prediction_0.1,prediction_0.9 ")
    assert "Pinball loss at 0.9" in cli("evaluate", "quantiles", "houses.csv", "-t", "price")

    labels = np.column_stack([table.price > 1500, table.price > 2500]).astype(int)
    model = sw.GradientBoostingClassifier(n_estimators=20).fit(table[["price"]], labels)
    model.save("labels")
    cli("predict", "labels", "houses.csv", "-o", "out.csv")
    assert_allclose(pd.read_csv("out.csv")[["prediction_0", "prediction_1"]], model.predict(table))
    assert "2 target(s), not 1" in cli("evaluate", "labels", "houses.csv", "-t", "garden", status=1)
