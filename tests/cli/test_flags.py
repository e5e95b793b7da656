"""Each flag gives what the library gives for the same request."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stagewise as sw

TWO = ["age", "power"]


@pytest.fixture
def save(command, policies):
    def save(*columns, name="t.csv", rows=slice(None)):
        policies[rows][[*TWO, *columns]].to_csv(name, index=False)

    return save


def written(command, flags=""):
    command(f"predict t.model t.csv -o out.parquet {flags}")
    return pd.read_parquet("out.parquet")


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ("--loss huber --folds 2 --seed 3", {"loss": "huber", "cv": 2, "random_state": 3}),
        ("--monotone POWER=up,age=down", {"monotonic_cst": {"power": 1, "age": -1}}),
        ("--interactions none --folds 2", {"interaction_cst": "no_interactions", "cv": 2}),
        ("--interactions age --interactions power", {"interaction_cst": [["age"], ["power"]]}),
        ("--quantile 0.8 --folds 2", {"loss": "quantile", "quantile": 0.8, "cv": 2}),
    ],
)
def test_flags_are_the_estimator_s_parameters(command, save, policies, flags, parameters):
    save("cost")
    command(f"fit t.csv -t cost {flags}")
    direct = sw.StagewiseRegressor(**parameters).fit(policies[TWO], policies.cost)
    assert_array_equal(written(command).prediction, direct.predict(policies))


def test_several_quantiles(command, save, policies):
    save("cost")
    assert "Pinball loss at 0.9" in command("fit t.csv -t cost --quantile 0.9,0.1 --quantile 0.5 --folds 2")
    bounds = written(command)
    assert list(bounds) == ["prediction_0.1", "prediction_0.5", "prediction_0.9"]
    assert_allclose(bounds.gt(policies.cost, axis=0).mean(), [0.1, 0.5, 0.9], atol=0.1)


def test_an_exposure_fits_a_rate_whose_baseline_is_flat(command, save, policies):
    save("claims", "years")
    printed = command("fit t.csv -t claims --exposure years --loss tweedie --folds 2")
    table = policies[[*TWO, "years"]]
    direct = sw.StagewiseRegressor(loss="tweedie", exposure="years", cv=2).fit(table, policies.claims)
    found = written(command, "--explain")
    assert_allclose(found.prediction, direct.predict(table))
    assert found.prediction.sum() == pytest.approx(policies.claims.sum())
    assert_allclose(found.shapley_offset, np.log(policies.years))
    assert_allclose(np.exp(found.filter(like="shapley").sum(axis=1)), found.prediction)
    assert "exposure only" in command("predict t.model t.csv --offset years", status=1)

    def flat_error(rows):
        return np.sqrt(np.mean((rows.years * rows.claims.sum() / rows.years.sum() - rows.claims) ** 2))

    assert printed.split("RMSE")[1].split()[1] == f"{flat_error(policies):.4g}"
    policies[:100].to_csv("part.csv", index=False)
    scored = command("evaluate t.model part.csv")
    assert scored.split("RMSE")[1].split()[1] == f"{flat_error(policies[:100]):.4g}"


def test_exposure_is_remembered_and_multiplies_the_prediction(command, save, policies):
    save("claims", "years")
    printed = command("fit t.csv -t claims --exposure years")
    assert "years exposure" in printed and "with the loss poisson" in printed
    offset = np.log(policies.years)
    direct = sw.StagewiseRegressor(loss="poisson", exposure="years")
    expected = direct.fit(policies[[*TWO, "years"]], policies.claims).predict(policies)
    assert_allclose(written(command).prediction, expected)
    error = np.sqrt(np.mean((direct.oof_prediction_ - policies.claims) ** 2))
    assert f"RMSE {error:.4g}" in command("evaluate t.model t.csv")

    policies.assign(twice=2 * policies.years, log=offset).drop(columns="years").to_csv("t.csv")
    assert "no column 'years'" in command("predict t.model t.csv", status=1)
    assert_allclose(written(command, "--exposure twice").prediction, 2 * expected)
    direct.save("t.model")
    assert_allclose(written(command, "--exposure twice").prediction, 2 * expected)
    direct = sw.StagewiseRegressor(loss="poisson").fit(policies[TWO], policies.claims, offset=offset)
    expected = direct.predict(policies, offset)
    direct.save("t.model")
    assert "--offset or --exposure" in command("predict t.model t.csv", status=1)
    explained = written(command, "--offset log --explain")
    assert_allclose(explained.prediction, expected)
    assert_allclose(explained.shapley_offset, offset)
    assert_allclose(np.exp(explained.filter(like="shapley").sum(axis=1)), expected)


@pytest.mark.parametrize(("flag", "weights"), [("HIGH=4", {"high": 4}), ("balanced", "balanced")])
def test_class_weights_and_sets(command, save, policies, flag, weights):
    save("risk")
    command(f"fit t.csv -t risk --class-weight {flag} --folds 2")
    direct = sw.StagewiseClassifier(class_weight=weights, cv=2).fit(policies[TWO], policies.risk)
    found = written(command, "--interval 0.99")
    assert_array_equal(found.probability_high, direct.predict_proba(policies)[:, 0])
    assert_array_equal(found[["in_set_high", "in_set_low"]], direct.predict_set(policies, 0.99))


def test_several_targets_with_intervals_and_shapley_values(command, save, policies):
    save("cost", "claims")
    assert "regression of 'cost', 'claims'" in command("fit t.csv -t cost -t claims --folds 2")
    direct = sw.StagewiseRegressor(cv=2).fit(policies[TWO], policies[["cost", "claims"]])
    found = written(command, "--interval 0.8 --explain")
    assert_array_equal(found[["prediction_cost", "prediction_claims"]], direct.predict(policies))
    assert_allclose(found[["lower_claims", "upper_claims"]], direct.predict_interval(policies, 0.8)[:, :, 1])
    assert_allclose(found["shapley[power]_cost"], direct.explain(policies)[:, 1, 0])
    assert "claims" in command("evaluate t.model t.csv")


def test_several_labels(command, save, policies):
    labels = pd.DataFrame({"dear": policies.cost > 1000, "claimed": policies.claims > 2})
    policies[["dear", "claimed"]] = np.where(labels, "yes", "no")
    save("dear", "claimed")
    assert "--task classification" in command("fit t.csv -t dear,claimed", status=1)
    command("fit t.csv -t dear,claimed --task classification --folds 2")
    direct, found = sw.StagewiseClassifier(cv=2).fit(policies[TWO], labels), written(command)
    assert_array_equal(found[["prediction_dear", "prediction_claimed"]], direct.predict(policies))
    assert_array_equal(found.probability_claimed, direct.predict_proba(policies)[:, 1])


def test_case_29_a_validation_file_takes_the_place_of_folds(command, save, policies):
    save("region", "risk", rows=slice(160))
    train, later = policies[:160], policies[160:]
    later.assign(risk=later.risk.str.upper()).to_csv("v.csv", sep=";", decimal=",")
    assert "Validation (80 rows)" in command("fit t.csv -t risk --validation v.csv")
    names = [*TWO, "region"]
    direct = sw.StagewiseClassifier().fit(train[names], train.risk, eval_set=(later, later.risk))
    assert_array_equal(written(command).probability_low, direct.predict_proba(train)[:, 1])
    later.assign(risk="medium").to_csv("v.csv")
    assert "'medium'" in command("fit t.csv -t risk --validation v.csv", status=1)


def test_a_compact_model_reads_files_as_the_blend_does(command, save, policies):
    save("cost")
    command("fit t.csv -t cost --compact")
    assert type(sw.load("t.model")) is sw.GradientBoostingRegressor
    assert float(command("evaluate t.model t.csv").split("RMSE")[1].split()[0]) < policies.cost.std() / 2


def test_paths_with_quotes_spaces_and_brackets(command, save):
    folder = Path('it\'s [1] "a" {b} $c *')
    folder.mkdir()
    data, model, output = (folder / f"[x] 'y' %s.{suffix}" for suffix in ("csv.gz", "model", "xlsx"))
    save("cost", name=data)
    command("fit", data, "-t", "cost", "-o", model, "--folds", 2, "--checkpoint", folder / "[c]")
    assert "240 prediction" in command("predict", model, folder, "-o", output)
    assert "RMSE" in command("evaluate", model, data)
    assert len(command("smooth", data, "-x", "age", "-y", "cost").split()) > 240
    assert sorted(folder.iterdir()) == sorted([data, model, output])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t cost --loss best", "--loss takes"),
        ("-t cost --quantile 90", "between 0 and 1"),
        ("-t cost --quantile half", "a number, not 'half'"),
        ("-t cost --quantile 0.5 --loss huber", "needs --loss quantile"),
        ("-t risk --loss poisson", "is not a number"),
        ("-t claims --loss gamma", "rows"),
        ("-t claims --exposure years --loss huber", "--exposure needs"),
        ("-t cost --exposure claims", "'claims' is missing or not positive in"),
        ("-t cost --offset region", "is not a number"),
        ("-t cost --offset cost", "different columns"),
        ("-t risk --class-weight medium=2", "'medium' is not among the classes 'high', 'low'"),
        ("-t risk --class-weight high", "LABEL=WEIGHT"),
        ("-t risk --class-weight high=-1", "at least 0"),
        ("-t risk --class-weight balanced --loss huber", "--class-weight is for classes"),
        ("-t cost --monotone age=sideways", "up or down"),
        ("-t cost --monotone region=up", "is a category"),
        ("-t cost --monotone cost=up", "not a feature (target)"),
        ("-t cost --interactions age,height", "no column 'height'"),
        ("-t cost,risk", "unlike 'risk'"),
        ("-t cost --validation t.csv --folds 3", "takes the place of folds"),
        ("-t cost --validation absent.csv", "absent.csv does not exist"),
        ("-t cost --time-limit -1", "--time-limit"),
        ("-t cost --checkpoint t.csv", "also an input"),
        ("-t cost --checkpoint t.model", "different files"),
        ("-t cost --checkpoint notes", "not a checkpoint"),
    ],
)
def test_a_bad_flag_gets_one_message_and_loses_nothing(command, policies, flags, message):
    policies.to_csv("t.csv", index=False)
    for name in "t.model", "notes":
        Path(name).write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"fit t.csv {flags}", status=1).split("Error:")[1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--interval 90", "between 0 and 1"),
        ("--interval 0.9", "held-out errors"),
        ("--offset years", "fitted without an offset"),
    ],
)
def test_predict_says_what_a_model_cannot_do(command, save, policies, flags, message):
    save("years")
    sw.GradientBoostingRegressor(n_estimators=2).fit(policies[TWO], policies.cost).save("t.model")
    assert message in command(f"predict t.model t.csv {flags}", status=1)
