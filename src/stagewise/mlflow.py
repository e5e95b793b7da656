"""An MLflow flavour. The model is stored as its own file, so loading it unpickles nothing."""

import importlib.metadata
import platform
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

import stagewise
from stagewise.estimators.persistence import Saveable, load
from stagewise.runtime.arrays import Array
from stagewise.runtime.extras import require
from stagewise.runtime.files import StrPath

FLAVOR_NAME = "stagewise"
_MODEL_FILE = "stagewise.model"
_CODE_FOLDER = "code"
_METHODS = ("predict", "predict_proba", "predict_raw")


def save_model(
    model: Saveable,
    path: StrPath,
    *,
    signature: Any = None,
    pyfunc_predict_fn: str = "predict",
    pip_requirements: Sequence[str] | None = None,
    metadata: dict[str, Any] | None = None,
    mlflow_model: Any = None,
) -> None:
    """Write a fitted model to a new or empty folder, with the flavours `stagewise` and `python_function`.

    The latter calls the method `pyfunc_predict_fn`. `pip_requirements` say how a server gets this package.
    Without them the folder holds its source, since on an index the name may be someone else's.
    """
    models = require("mlflow.models", "mlflow")
    pyfunc = require("mlflow.pyfunc", "mlflow")
    _check_servable(model, pyfunc_predict_fn)
    folder = Path(path)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is not an empty folder.")
    if isinstance(pip_requirements, str):
        raise TypeError("pip_requirements must be a list of requirements, not one text.")

    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / _MODEL_FILE)
    code = None
    if pip_requirements is None:
        code = _CODE_FOLDER
        _copy_source(folder / code)
        pip_requirements = _dependencies()
    _write_environments(folder, pip_requirements)
    description = mlflow_model or models.Model()
    if signature is not None:
        description.signature = signature
    if metadata is not None:
        description.metadata = metadata
    description.add_flavor(FLAVOR_NAME, data=_MODEL_FILE, stagewise_version=stagewise.__version__)
    pyfunc.add_to_model(
        description,
        loader_module=__name__,
        code=code,
        conda_env="conda.yaml",
        python_env="python_env.yaml",
        predict_fn=pyfunc_predict_fn,
    )
    description.save(str(folder / "MLmodel"))  # last, since it is what makes the folder a model


def log_model(model: Saveable, name: str = "model", **options: Any) -> Any:
    """Log a fitted model to the current run, and return MLflow's `ModelInfo`.

    `options` are those of `save_model` and of `mlflow.models.Model.log`, such as `registered_model_name`.
    """
    models = require("mlflow.models", "mlflow")
    _check_servable(model, options.get("pyfunc_predict_fn", "predict"))
    return models.Model.log(
        artifact_path=None, name=name, flavor=sys.modules[__name__], model=model, **options
    )


def load_model(model_uri: StrPath, dst_path: str | None = None) -> Any:
    """Return the estimator at a path or an MLflow address, such as `models:/churn/1`."""
    artifacts = require("mlflow.artifacts", "mlflow")
    folder = Path(artifacts.download_artifacts(str(model_uri), dst_path=dst_path))
    if FLAVOR_NAME not in require("mlflow.models", "mlflow").Model.load(str(folder)).flavors:
        raise ValueError(f"The MLflow model {model_uri} does not have the flavour {FLAVOR_NAME!r}.")
    return load(folder / _MODEL_FILE)


def _check_servable(model: object, method: str) -> None:
    if not isinstance(model, Saveable):
        raise TypeError(f"Expected a stagewise estimator, not a {type(model).__name__}.")
    check_is_fitted(model)
    if method not in _METHODS:
        raise ValueError(f"pyfunc_predict_fn must be one of {', '.join(_METHODS)}, not {method!r}.")
    if not hasattr(model, method):
        raise ValueError(f"A {type(model).__name__} has no {method}, which MLflow would call.")
    if getattr(model, "uses_offset_", False):
        raise ValueError(
            "MLflow passes a model one table, and this one needs an offset beside it. "
            "Fit it with offset= or exposure= naming a column of X."
        )


def _copy_source(folder: Path) -> None:
    package = Path(__file__).parent
    shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("__pycache__"))


def _dependencies() -> list[str]:
    """What this package needs in order to serve, without the package itself."""
    declared = importlib.metadata.requires("stagewise") or []
    return [*(line for line in declared if "extra ==" not in line), "mlflow-skinny", "pandas"]


def _write_environments(folder: Path, requirements: Sequence[str]) -> None:
    """The three files from which MLflow builds an environment for serving."""
    yaml = require("yaml", "mlflow")
    python = platform.python_version()
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": list(requirements)}],
    }
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in requirements), "utf-8")
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtualenv), "utf-8")
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda), "utf-8")


@dataclass(frozen=True)
class _Served:
    """What `mlflow.pyfunc` calls. It picks the method that the model's description names."""

    model: Saveable

    def predict(self, X: Any) -> Array:
        return self.model.predict(X)

    def predict_proba(self, X: Any) -> Array:
        return self.model.predict_proba(X)

    def predict_raw(self, X: Any) -> Array:
        return self.model.predict_raw(X)

    def get_raw_model(self) -> Saveable:
        return self.model


def _load_pyfunc(path: str) -> _Served:
    """The entry point of `mlflow.pyfunc.load_model`."""
    return _Served(load(Path(path) / _MODEL_FILE))
