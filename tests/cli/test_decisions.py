import re

import numpy as np
import pandas as pd
import pytest

import stagewise as sw
from stagewise.tasks.classification import Classes
from stagewise.tasks.metrics import Predicted
from stagewise.tasks.regression import Regression


@pytest.mark.parametrize("rare", [0, 1])
def test_alerts_match_sorting_the_rows(rare):
    random = np.random.default_rng(0)
    chances = random.beta(1, 20, 10_000)
    is_rare = random.random(10_000) < chances
    values = np.column_stack([1 - chances, chances])[:, :: 1 if rare else -1]
    task = Classes(np.array(["a", "b"]))
    (table,) = task.decision_tables(task.evaluate(Predicted((is_rare == rare)[None] * 1.0, values)), ["y"])
    assert table.headings[0] == f"Alert rate for {'ab'[rare]}"
    assert {"1.0%", "5.0%", "10.0%"} <= {row[0] for row in table.rows}
    for _, rows, *found in table.rows:
        top = is_rare[np.argsort(-chances)[: int(rows.replace(",", ""))]]
        wanted = [100 * top.mean(), 100 * top.sum() / is_rare.sum(), top.mean() / is_rare.mean()]
        assert [float(cell.rstrip("%")) for cell in found] == pytest.approx(wanted, abs=0.051)


def test_even_classes_get_no_alerts():
    chances = np.linspace(0.01, 0.99, 100)
    task = Classes(np.arange(2))
    rows = Predicted(np.arange(100)[None] % 2.0, np.column_stack([1 - chances, chances]))
    assert task.decision_tables(task.evaluate(rows), ["y"]) == []


def test_actual_against_expected_matches_a_group_by():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"expected": random.gamma(2, 0.1, 1000)})
    rows["actual"] = random.poisson(rows.expected)
    task = Regression("log", power=1.0)
    evaluation = task.evaluate(Predicted(rows[["actual"]].to_numpy(float).T, rows[["expected"]].to_numpy()))
    (table,) = task.decision_tables(evaluation, ["claims"])
    wanted = rows.groupby(pd.qcut(rows.expected, 10, labels=False))[["actual", "expected"]].sum()
    wanted.loc["All"] = wanted.sum()
    wanted["ratio"] = wanted.actual / wanted.expected
    assert np.array(table.rows)[:, 2:].astype(float) == pytest.approx(wanted.to_numpy(), abs=0.051)


def test_a_threshold_from_fit_to_predict(command, policies):
    policies[["age", "power", "risk"]].to_csv("risk.csv", index=False)
    printed = command("fit risk.csv -t risk --threshold 0.9 --folds 2 --threads 1")
    for text in printed, command("evaluate risk.model risk.csv"):
        assert "predicts low where its probability is above 0.9." in text
        assert "Alert rate for high Rows Precision Recall Lift" in text
    command("predict risk.model risk.csv -o out.csv --threads 1")
    out = pd.read_csv("out.csv")
    assert out.probability_low.between(0.5, 0.9).any()
    assert ((out.prediction == "low") == (out.probability_low > 0.9)).all()
    assert "--threshold must be a probability" in command("fit risk.csv -t risk --threshold 20", status=1)
    assert "--threshold is for classes" in command(
        "fit risk.csv -t age --threshold f1 --loss huber", status=1
    )


def test_reasons_are_the_largest_shapley_values(command, policies):
    X = policies[["age", "region", "start", "years"]].rename(columns={"age": "=age"})
    X.loc[0, "=age"] = np.nan
    model = sw.GradientBoostingRegressor(loss="poisson", exposure="years", n_estimators=30, n_jobs=1)
    model.fit(X, policies.claims).save("rates.model")
    X.assign(claims=policies.claims).to_csv("rows.csv", index=False)
    command("predict rates.model rows.csv --reasons 5 -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert list(out) == ["prediction", "reason_1", "reason_2", "reason_3"]
    for row, values in enumerate(model.explain(X)[:, :3]):
        for reason, at in zip(out.iloc[row, 1:], np.argsort(-np.abs(values)), strict=True):
            words, effect = re.fullmatch(r"(.*) \(([-+].*)\)", reason).groups()
            cell = str(X.iloc[row, at]).removesuffix(".0").removesuffix(" 00:00:00")
            assert words == (f"{X.columns[at]} is missing" if cell == "nan" else f"{X.columns[at]} = {cell}")
            assert float(effect) == pytest.approx(values[at], rel=0.05)
    printed = command("predict rates.model rows.csv --reasons 1")
    assert "'=age = " in printed and ",=age" not in printed
    assert "Actual / expected" in command("evaluate rates.model rows.csv -t claims")


def test_reasons_for_several_scores(command, policies):
    X = policies[["age", "power"]]
    X.to_csv("rows.csv", index=False)
    model = sw.GradientBoostingClassifier(n_estimators=5, n_jobs=1).fit(X, np.digitize(X.power, [90, 150]))
    model.save("classes.model")
    command("predict classes.model rows.csv --reasons 1 -o out.csv")
    assert pd.read_csv("out.csv").reason_1.str.fullmatch(r"power = [\d.]+ \(\+[\d.]+\)").all()
    quantiles = sw.GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], n_estimators=3, n_jobs=1)
    quantiles.fit(X, policies.cost).save("quantiles.model")
    assert "reason_1_0.1,reason_1_0.9" in command("predict quantiles.model rows.csv --reasons 1")
