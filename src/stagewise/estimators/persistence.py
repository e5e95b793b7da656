"""Saving and loading estimators."""

import inspect
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import stagewise
from stagewise.losses import named_losses
from stagewise.runtime.files import StrPath
from stagewise.storage.archive import ModelFileError, NewerFormatError, write_archive
from stagewise.storage.codec import build_records, encode
from stagewise.storage.estimator import read_estimator
from stagewise.storage.registry import record

_SPLITTERS = ("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit")


@record("placeholder", "description")
@dataclass(frozen=True)
class Unsaved:
    """Stands in for a parameter that is code, such as a callback. Only a new fit needs the original."""

    description: str


@record("splitter", "name arguments")
@dataclass(frozen=True)
class Splitter:
    """A common scikit-learn splitter, as a parameter in a file."""

    name: str
    arguments: dict[str, Any]

    def build(self) -> Any:
        if self.name not in _SPLITTERS:
            raise ValueError("it names an unknown splitter")
        return getattr(model_selection, self.name)(**self.arguments)


class Saveable(BaseEstimator):
    """An estimator whose parameters and listed fitted attributes make up its file."""

    _saved: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_", "source_")
    """The fitted attributes that a file holds, if the model has them. Their names are in the format."""

    _unsaved: ClassVar[tuple[str, ...]] = ()
    """The fitted attributes that are left out on purpose. After loading they are None."""

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, atomically. `stagewise.load` reads it."""
        check_is_fitted(self)
        name = next(kind.__name__ for kind in type(self).__mro__ if kind.__name__ in stagewise.__all__)
        state = {
            "parameters": {key: self._storable(item) for key, item in self.get_params(deep=False).items()},
            "fitted": self._fitted_state(),
        }
        content, arrays = encode(state)
        write_archive(path, {"estimator": name, "release": stagewise.__version__, "state": content}, arrays)

    def _check_parameters(self) -> None:
        """Raise if a parameter is not fit to be used."""
        for name, value in vars(self).items():
            if isinstance(value, Unsaved):
                raise ValueError(f"{name} was {value.description}, which a file cannot hold. Set it again.")

    def _replace_fitted(self, fitted: dict[str, Any]) -> None:
        """Forget an earlier fit, and take these attributes."""
        for name in list(filter(_is_fitted_name, vars(self))):
            delattr(self, name)
        self.__dict__.update(fitted)

    def _fitted_state(self) -> dict[str, Any]:
        """The fitted attributes to save."""
        fitted = {name: value for name, value in vars(self).items() if _is_fitted_name(name)}
        if unknown := sorted(fitted.keys() - {*self._saved, *self._unsaved}):
            warnings.warn(f"A model file has no place for {', '.join(unknown)}: left out.", stacklevel=3)
        return {name: fitted[name] for name in self._saved if name in fitted}

    def _storable(self, parameter: Any) -> Any:
        kind = type(parameter)
        stored = parameter
        if kind.__name__ in _SPLITTERS and kind is getattr(model_selection, kind.__name__):
            names = inspect.signature(kind).parameters
            stored = Splitter(kind.__name__, {name: getattr(parameter, name) for name in names})
        try:
            encode(stored)
        except TypeError:
            return Unsaved(getattr(parameter, "__name__", kind.__name__))
        return stored

    def _check_loaded(self) -> None:
        """Raise if the fitted attributes do not fit together. Each record has checked itself."""


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def load(path: StrPath) -> Any:
    """Read a model that `save` wrote. No code from the file is run."""
    Path(path).open("rb").close()  # an absent or unreadable file is not a damaged one
    try:
        stored = read_estimator(path)
        kind = getattr(stagewise, stored.fields["name"])  # its module registers the records of its models
        if not issubclass(kind, Saveable):
            raise ValueError("it names an unknown estimator")
        named_losses()  # registers the losses, which are imported on demand
        state = build_records(stored.fields)
        parameters = state["parameters"].items()
        model = kind(
            **{key: item.build() if isinstance(item, Splitter) else item for key, item in parameters}
        )
        if not all(_is_fitted_name(name) and not hasattr(kind, name) for name in state["fitted"]):
            raise ValueError("it holds an unknown attribute")
        vars(model).update(state["fitted"])
        check_is_fitted(model)
        for name in kind._unsaved:
            vars(model).setdefault(name, None)
        model._check_loaded()
    except NewerFormatError:
        raise
    except Exception as error:  # whatever is wrong with the bytes, the caller gets one kind of error
        reason = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)[:200]
        raise ModelFileError(f"{path} is not a stagewise model, or it is damaged: {reason}") from error
    return model
