from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import stagewise as sw
from stagewise.cli import cluster as connecting

FEATURES = ["age", "power", "region", "start"]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}


@pytest.fixture(scope="module")
def address():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster.scheduler_address


def on_cluster(address, model, table, target, **columns):
    import dask.dataframe as dd

    with Client(address):
        frame = dd.from_pandas(table.reset_index(drop=True), npartitions=3)
        return model.fit(frame[FEATURES], frame[target], **{k: frame[name] for k, name in columns.items()})


def test_workers_read_csv_files_as_one_table(command, address, policies):
    table = policies.drop(columns=["claims", "cost"])
    table.loc[:59, "start"] = pd.Timestamp("2024-02-01")  # only later files show that the day comes first
    typed = table.assign(id=range(len(table)))
    typed.loc[70, "region"] = typed.region[70].upper()
    typed.loc[100, "risk"] = None
    Path("parts").mkdir()
    for number, rows in enumerate([slice(0), slice(60), slice(60, 150), slice(150, None)]):
        typed[rows].to_csv(f"parts/{number}.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    flags = "-t risk --weight years --skip-unlabelled"
    printed = command(f"fit parts {flags} --scheduler {address}")
    assert "usual letter case" in printed and "Left out 1 row" in printed
    model = sw.load("parts.model")
    table = table.drop(100)
    direct = on_cluster(address, sw.StagewiseClassifier(), table, "risk", sample_weight="years")
    assert_array_equal(model.predict_proba(table), direct.predict_proba(table))

    scored = ~np.isnan(direct.oof_prediction_[:, 0])
    held = table[scored]
    hits = direct.classes_[direct.oof_prediction_[scored].argmax(axis=1)] == held.risk
    assert "This is the training table" in command("evaluate parts.model parts --skip-unlabelled")
    assert f"Accuracy {np.average(hits, weights=held.years):.4g}" in printed
    local = command(f"fit parts {flags} --folds 2 -o local")
    assert local.split("Member")[0] == printed.split("Member")[0]


def test_parquet_files_with_an_exposure_and_a_validation_file(command, address, policies):
    table = policies.drop(columns=["cost", "risk"]).astype({"region": "category"})
    for number in range(3):
        table[80 * number : 80 * (number + 1)].to_parquet(f"{number}.parquet")
    printed = command(
        f"fit [01].parquet -t claims --exposure years --validation 2.parquet --scheduler {address}"
    )
    assert "Read 160 rows" in printed
    scored = command("evaluate stagewise.model 2.parquet").split("Constant")[1].split(" Note:")[0]
    assert scored in printed
    model, constant = map(float, scored.split("RMSE")[1].split()[:2])
    assert model < constant


def test_a_worker_s_complaint_is_one_message(command, address, policies):
    policies.assign(cost=policies.cost.mask(policies.index == 7)).to_csv("t.csv")
    assert "first in row 8" in command(f"fit t.csv -t cost --scheduler {address}", status=1)
    assert "one machine" in command(f"fit t.csv -t cost --time start --scheduler {address}", status=1)


def test_a_cluster_with_no_workers_is_not_waited_for(command, policies, monkeypatch):
    monkeypatch.setattr(connecting, "WAIT_SECONDS", 1)
    policies.to_csv("t.csv")
    with LocalCluster(n_workers=0, **LOOPBACK) as idle:
        assert "no workers" in command(f"fit t.csv -t cost --scheduler {idle.scheduler_address}", status=1)


def test_a_cluster_fits_accelerated_failure_time_and_refuses_cox(command, address, policies):
    policies[["age", "power", "years"]].assign(lapsed=policies.claims > 1).to_csv("lapses.csv", index=False)
    fit = f"fit lapses.csv --target years --event lapsed --scheduler {address}"
    assert "Concordance" in command(f"{fit} --loss aft")
    assert "Cox's loss" in command(fit, status=1)
