"""`predict` reads the common models without their classes, and nothing shows it but the time."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.model_selection import KFold

import stagewise as sw
from stagewise.inference.saved import SavedModel, load_to_predict
from stagewise.storage.archive import ModelFileError, read_archive, write_archive

X = np.random.default_rng(0).normal(size=(120, 3))
Y = X[:, 0] + X[:, 1] ** 2
PROGRAM = """
import sys
from stagewise.cli import run

for model in sys.argv[1:]:
    assert run(["predict", model, "policies.csv", "-o", "fresh.csv", "--interval", "0.8"]) == 0
print(*{"sklearn", "scipy.stats", "scipy.optimize", "stagewise.estimators"} & sys.modules.keys())
"""


def test_predict_imports_no_scikit_learn(command, policies):
    policies.to_csv("policies.csv", index=False)
    features = policies[["age", "power", "region", "start"]]
    sw.StagewiseRegressor(cv=2, n_jobs=1).fit(features, policies.cost).save("default.model")
    sw.GradientBoostingClassifier(cv=2, n_jobs=1).fit(features, policies.risk).save("trees.model")
    arguments = [sys.executable, "-c", PROGRAM, "default.model", "trees.model"]
    assert subprocess.check_output(arguments, text=True).split() == []


@pytest.mark.parametrize("family", ["GradientBoosting", "Stagewise"])
@pytest.mark.parametrize("task", ["Regressor", "Classifier", "Ranker", "Survival"])
def test_a_saved_model_answers_as_its_estimator(tmp_path, family, task):
    """A new parameter fails here until inference/saved.py lists it."""
    times = np.rec.fromarrays([X[:, 2] < 1, np.exp(Y)], names=["event", "time"])
    y = {"Regressor": Y, "Survival": times}.get(task, Y > 1)
    groups = np.arange(len(X)) // 6 if task == "Ranker" else None
    estimator = getattr(sw, family + task)(cv=2, n_jobs=1).fit(X, y, groups=groups)
    estimator.save(tmp_path / "model")
    saved = load_to_predict(tmp_path / "model")
    assert isinstance(saved, SavedModel)
    for method in "predict", "predict_proba", "explain":
        if hasattr(estimator, method):
            np.testing.assert_array_equal(getattr(saved, method)(X[:9]), getattr(estimator, method)(X[:9]))
    for method in "predict_interval", "predict_set":
        if hasattr(estimator, method):
            np.testing.assert_array_equal(getattr(saved, method)(X, 0.8), getattr(estimator, method)(X, 0.8))


def test_other_files_are_loaded_as_estimators(tmp_path):
    for estimator in sw.LSBoostRegressor(n_estimators=2), sw.GradientBoostingRegressor(cv=KFold(2)):
        estimator.fit(X, Y).save(tmp_path / "model")
        assert type(load_to_predict(tmp_path / "model")) is type(estimator)


@pytest.mark.parametrize("damage", ["name", "parameter", "attribute", "width", "absent"])
def test_a_damaged_file_is_refused_as_by_load(tmp_path, damage):
    path = tmp_path / "model"
    sw.GradientBoostingRegressor(n_estimators=2).fit(X, Y).save(path)
    content, arrays = read_archive(path)
    parameters, fitted = (part["dict"] for _, part in content["state"]["dict"])
    match damage:
        case "name":
            content["estimator"] = "GradientBoostingClassifier"
        case "parameter":
            parameters.append(["unheard_of", 1])
        case "attribute":
            fitted.append(["predict", 1])
        case "width":
            fitted[:] = [[name, 9 if name == "n_features_in_" else value] for name, value in fitted]
        case "absent":
            fitted[:] = [item for item in fitted if item[0] != "digest_"]
    write_archive(path, content, arrays)
    with pytest.raises(ModelFileError) as by_load:
        sw.load(path)
    with pytest.raises(ModelFileError) as by_command:
        load_to_predict(path)
    assert str(by_command.value) == str(by_load.value)
