"""Survival through the command line."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stagewise as sw

FIT = "fit patients.csv --target days --folds 2 --threads 1"


@pytest.fixture
def patients(command):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.uniform(40, 80, 300).round(1), "arm": random.choice(["a", "b"], 300)})
    death = random.exponential(600 * np.exp((60 - table.age) / 10))
    seen = random.uniform(200, 2000, 300)
    table["days"] = np.ceil(np.minimum(death, seen))
    table["died"] = np.where(death <= seen, "yes", "no")
    table["joined"] = np.floor(table.days * random.random(300) / 4)
    table.to_csv("patients.csv", index=False)
    return table


def test_fit_predict_evaluate_and_report(command, patients):
    printed = command(f"{FIT} --event died --entry joined")
    assert "Task: survival of 'days'" in printed
    command("predict patients.model patients.csv --at 365,730 --explain -o out.csv")
    written = pd.read_csv("out.csv")
    X = patients[["age", "arm"]]
    y = {"time": patients.days, "event": patients.died == "yes", "entry": patients.joined}
    model = sw.StagewiseSurvival(cv=2, n_jobs=1).fit(X, y)
    np.testing.assert_allclose(
        written[["survival_365", "survival_730"]], model.predict_survival(X, [365, 730])
    )
    np.testing.assert_allclose(written.median_time, model.predict_median(X))
    np.testing.assert_allclose(written.filter(like="shapley").sum(axis=1), written.risk, atol=1e-4)
    assert "This is the training table" in command("evaluate patients.model patients.csv")

    patients[:200].to_csv("some.csv", index=False)
    scored = command("evaluate patients.model some.csv")
    expected = model.score(X[:200], {name: values[:200] for name, values in y.items()})
    assert float(re.search(r"Concordance (\S+)", scored)[1]) == pytest.approx(expected, abs=1e-3)
    assert "Integrated Brier score" in scored
    model.save("python.model")
    assert "Pass --event" in command("evaluate python.model some.csv --target days", status=1)
    assert command("evaluate python.model some.csv --target days --event died --entry joined") == scored

    command("report patients.model some.csv")
    page = Path("patients.html").read_text()
    drawn = re.search(r'base64,([^"]+)" alt="Survival in groups', page)[1]
    assert "highest risk (50 rows)" in base64.b64decode(drawn).decode()
    assert "gives the target away" not in page


def test_an_additive_fit_prints_hazard_ratios_and_has_a_report(command, patients):
    assert "Hazard ratio" in command(f"{FIT} --event died --additive")
    command("report patients.model")
    assert "Survival in groups" in Path("patients.html").read_text()


def test_intervals_with_open_ends_and_a_validation_file(command, patients):
    lower = patients.days // 100 * 100
    visits = patients[["age"]].assign(
        clear=lower.where(lower > 0), found=(lower + 100).where(patients.died == "yes")
    )
    visits.loc[0, ["clear", "found"]] = np.nan
    visits[:200].to_csv("visits.csv", index=False)
    visits[200:].to_csv("later.csv", index=False)
    fit = "fit visits.csv --target clear --upper found --validation later.csv --threads 1"
    assert "missing in 1 of 200 rows" in command(fit, status=1)
    assert "Log loss" in command(f"{fit} --skip-unlabelled")
    assert sw.load("visits.model").task_.loss == "aft"
    assert "Concordance" in command("evaluate visits.model later.csv")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"days": -1}, "--event died", "'days' is negative or infinite in 1 of 300 rows, first in row 8"),
        ({"joined": 1e6}, "--event died --entry joined", "'joined' is after the exit in 1 of 300"),
        ({"died": None}, "--event died", "'died' is missing in 1 of 300"),
        ({"died": "maybe"}, "--event died", "died"),
        ({}, "--event age", "age"),
        ({}, "--entry joined", "either --event or --upper"),
        ({}, "--event days", "a column of their own"),
        ({}, "--event died --loss poisson", "the loss poisson is for regression, but --event is not"),
        ({}, "--upper joined", "'joined' is negative or below 'days'"),
    ],
)
def test_bad_columns_are_named(command, patients, change, flags, message):
    for name, value in change.items():
        patients.loc[7, name] = value
    patients.to_csv("patients.csv", index=False)
    assert message in command(f"{FIT} {flags}", status=1)


def test_no_events_and_flags_that_do_not_suit_the_model(command, patients):
    sw.GradientBoostingRegressor(n_estimators=1).fit(patients[["age"]], patients.days).save("plain.model")
    assert "needs a survival model" in command("predict plain.model patients.csv --at 1", status=1)
    y = {"time": patients.days, "event": patients.died == "yes"}
    sw.GradientBoostingSurvival(n_estimators=1).fit(patients[["age"]], y).save("trees.model")
    assert "not 'soon'" in command("predict trees.model patients.csv --at 1,soon", status=1)
    patients.assign(died=0).to_csv("patients.csv", index=False)
    assert "no events" in command(f"{FIT} --event died", status=1)
