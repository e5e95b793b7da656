"""A file that is read in pieces gives the model of the table in memory."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw
from stagewise.cli import profiles
from stagewise.cli.roles import Roles
from stagewise.cli.training import load_training
from stagewise.fitting.arguments import Pieces
from stagewise.io import files, parquet, rows, spool, streams
from stagewise.io.files import TableFile

FEATURES = ["age", "power", "region", "start"]


@pytest.fixture
def streamed(monkeypatch, tmp_path):
    """Makes a small file count as a large one. Returns the folder for temporary files."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(streams, "BATCH_BYTES", 3000)
    monkeypatch.setattr(rows, "TAIL_ROWS", 10)
    monkeypatch.setattr(parquet, "LEAST_BATCH_ROWS", 50)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 4000)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def save(table, name):
    table.to_parquet(name) if name.endswith("parquet") else table.to_csv(name, index=False)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_streamed_fit_equals_the_fit_in_memory(command, policies, streamed, name):
    table = policies.assign(group=[f"g{n % 31}" for n in range(len(policies))])
    table.loc[::7, "years"] = 0
    table.loc[:60, "power"] = np.nan  # the first piece shows no value
    typed = table.copy()
    typed.loc[200, "region"] = typed.region[200].upper()
    typed.loc[[5, 230], "risk"] = None
    save(typed, name)
    printed = command(f"fit {name} -t risk --weight years --group group --drop claims,cost --skip-unlabelled")
    assert "Read 238 rows" in printed and "power number, 60 missing" in printed

    table = table.drop([5, 230])
    direct = sw.StagewiseClassifier().fit(table[FEATURES], table.risk, table.years, table.group)
    assert_array_equal(sw.load("t.model").predict_proba(table), direct.predict_proba(table))
    assert not list(streamed.iterdir())


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_case_31_a_streamed_table_is_validated_forward(command, policies, streamed, name):
    save(policies[[*FEATURES, "cost"]], name)
    command(f"fit {name} -t cost --time start --folds 2")
    direct = sw.StagewiseRegressor(time="start", cv=2).fit(policies[FEATURES], policies.cost)
    assert_array_equal(sw.load("t.model").predict(policies), direct.predict(policies))


def test_a_csv_is_parsed_once_however_often_it_is_read(command, policies, streamed):
    save(policies, "t.csv")
    training = load_training(TableFile("t.csv"), Roles(["cost"]))
    Path("t.csv").unlink()
    assert isinstance(training.X, Pieces)
    for _ in range(2):
        pieces = list(training.X)
        assert len(pieces) > 3
        assert pa.concat_tables(pieces)["age"].to_pylist() == policies.age.tolist()


def test_a_late_cell_changes_the_type_of_the_whole_column(command, streamed):
    codes = ["007", "7"] * 600 + ["x"]
    save(pd.DataFrame({"code": codes, "y": np.arange(len(codes)) / 2}), "t.csv")
    training = load_training(TableFile("t.csv"), Roles(["y"]))
    assert pa.concat_tables(training.X)["code"].to_pylist() == codes
    assert_array_equal(training.y, np.arange(len(codes)) / 2)


def test_a_file_that_changes_during_the_fit_is_refused(command, policies, streamed):
    save(policies, "t.parquet")
    training = load_training(TableFile("t.parquet"), Roles(["cost"]))
    save(policies[:100], "t.parquet")
    with pytest.raises(ValueError, match="changed while"):
        sw.GradientBoostingRegressor().fit(training.X, training.y)


@pytest.mark.parametrize(("repeat", "kept"), [(None, False), (150, True), (230, False)])
def test_ids_are_judged_on_the_first_rows(command, policies, streamed, monkeypatch, repeat, kept):
    monkeypatch.setattr(profiles, "DISTINCT_ROWS", 200)
    ids = [0 if n == repeat else n for n in range(len(policies))]
    save(policies.assign(id=ids, name=[f"n{n}" for n in ids]), "t.csv")
    features = load_training(TableFile("t.csv"), Roles(["cost"])).reading.features
    assert ("id" in features, "name" in features) == (kept, kept)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_reading_and_predicting_hold_a_small_part_of_the_table(command, monkeypatch, name):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**15)
    monkeypatch.setattr(streams, "BATCH_BYTES", 2**16)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 2**14)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 2**16)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 16)).round(2)).add_prefix("x")
    save(table, name)
    model = sw.GradientBoostingRegressor(n_estimators=1).fit(table.iloc[:100, 1:], table.x0[:100])
    model.save("m")
    save(table[:10], f"small.{name}")
    command(f"predict m small.{name} -o out.csv")  # loads what the measured run needs
    before, held, convert = pa.total_allocated_bytes(), [], files._conformed

    def watched(*arguments):
        held.append(pa.total_allocated_bytes() - before)
        return convert(*arguments)

    monkeypatch.setattr(files, "_conformed", watched)
    tracemalloc.start()
    try:
        assert sum(map(len, load_training(TableFile(name), Roles(["x0"])).X)) == len(table)
        command(f"predict m {name} -o out.csv")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(held) + peak < table.memory_usage().sum() * 0.6
    assert_allclose(pd.read_csv("out.csv").prediction, model.predict(table))


@pytest.mark.parametrize("name", ["policies.csv", "policies.parquet"])
def test_streamed_survival_is_the_model_of_the_table(command, streamed, policies, name):
    table = policies[[*FEATURES, "years"]].assign(lapsed=(policies.claims > 1) * 1.0)
    table.loc[5, "lapsed"] = np.nan
    save(table, name)
    command(f"fit {name} --target years --event lapsed --skip-unlabelled --folds 2 --threads 1")
    table = table.drop(5)
    y = {"time": table.years, "event": table.lapsed}
    direct = sw.StagewiseSurvival(cv=2, n_jobs=1).fit(table[FEATURES], y)
    assert_allclose(
        sw.load("policies.model").predict_survival(table, [1]), direct.predict_survival(table, [1])
    )
