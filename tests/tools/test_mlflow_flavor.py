import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import stagewise as sw


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    """Real MLflow on a store in a temporary folder. Its telemetry is off before it is imported."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.chdir(tmp_path)
    import mlflow

    return mlflow


@pytest.fixture(scope="module")
def model(loans):
    X, y = loans
    return sw.GradientBoostingClassifier(n_estimators=10, threshold=0.2, n_jobs=1).fit(
        X, np.where(y > 4, "b", "a")
    )


def test_a_saved_model_serves_without_a_pickle(mlflow, model, loans, tmp_path):
    X, _ = loans
    folder = tmp_path / "saved"
    sw.mlflow.save_model(model, folder, pyfunc_predict_fn="predict_proba", metadata={"team": "risk"})
    files = {path.name for path in folder.iterdir()}
    environments = {"requirements.txt", "conda.yaml", "python_env.yaml"}
    assert files == {"MLmodel", "stagewise.model", "code", *environments}
    served = mlflow.pyfunc.load_model(str(folder))
    assert_array_equal(served.predict(X), model.predict_proba(X))
    assert served.metadata.metadata == {"team": "risk"}
    assert served.get_raw_model().threshold_ == 0.2
    assert_array_equal(sw.mlflow.load_model(folder).predict(X), model.predict(X))
    with pytest.raises(FileExistsError, match="not an empty folder"):
        sw.mlflow.save_model(model, folder)


def test_a_server_is_not_told_to_fetch_this_package_by_name(mlflow, model, tmp_path):
    sw.mlflow.save_model(model, tmp_path / "default")
    requirements = (tmp_path / "default/requirements.txt").read_text()
    assert "numba" in requirements and "stagewise" not in requirements
    assert (tmp_path / "default/code/stagewise/mlflow.py").is_file()
    sw.mlflow.save_model(model, tmp_path / "own", pip_requirements=["our-wheel"])
    assert (tmp_path / "own/requirements.txt").read_text() == "our-wheel\n"
    assert not (tmp_path / "own/code").exists()


def test_a_logged_model_comes_back_from_the_registry(mlflow, model, loans):
    X, _ = loans
    signature = mlflow.models.infer_signature(X, model.predict(X))
    with mlflow.start_run():
        logged = sw.mlflow.log_model(model, "risk", signature=signature, registered_model_name="loans")
    assert logged.signature == signature
    assert_array_equal(mlflow.pyfunc.load_model(logged.model_uri).predict(X), model.predict(X))
    assert_array_equal(sw.mlflow.load_model("models:/loans/1").predict_proba(X), model.predict_proba(X))


def test_what_cannot_be_served_writes_nothing(mlflow, loans, tmp_path):
    X, y = loans
    model = sw.GradientBoostingRegressor(n_estimators=1, n_jobs=1)
    with pytest.raises(NotFittedError):
        sw.mlflow.save_model(model, "saved")
    model.fit(X, y, offset=y / 2)
    with pytest.raises(ValueError, match="needs an offset"):
        sw.mlflow.save_model(model, "saved")
    with pytest.raises(ValueError, match="has no predict_proba"):
        sw.mlflow.log_model(model, pyfunc_predict_fn="predict_proba")
    assert list(tmp_path.iterdir()) == []
