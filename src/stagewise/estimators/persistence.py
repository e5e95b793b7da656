"""Saving and loading estimators."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import stagewise
from stagewise.runtime.files import StrPath
from stagewise.storage.archive import ModelFileError, NewerFormatError, read_archive, write_archive
from stagewise.storage.codec import decode, encode

_SPLITTERS = ("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit")


@dataclass(frozen=True)
class Unsaved:
    """Stands in for a parameter that is code, such as a callback. Only a new fit needs the original."""

    description: str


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
    """An estimator whose parameters and fitted attributes (those ending in `_`) make up its file."""

    _records: ClassVar[tuple[type, ...]] = ()
    """The dataclasses that may occur in them. Their names and fields are part of the model format."""

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, atomically. `stagewise.load` reads it."""
        check_is_fitted(self)
        name = next(kind.__name__ for kind in type(self).__mro__ if kind.__name__ in stagewise.__all__)
        state = {
            "parameters": {key: self._storable(item) for key, item in self.get_params(deep=False).items()},
            "fitted": {key: item for key, item in vars(self).items() if _is_fitted_name(key)},
        }
        content, arrays = encode(state, (*self._records, Splitter, Unsaved))
        write_archive(path, {"estimator": name, "release": stagewise.__version__, "state": content}, arrays)

    def _storable(self, parameter: Any) -> Any:
        kind = type(parameter)
        stored = parameter
        if kind.__name__ in _SPLITTERS and kind is getattr(model_selection, kind.__name__):
            names = inspect.signature(kind).parameters
            stored = Splitter(kind.__name__, {name: getattr(parameter, name) for name in names})
        try:
            encode(stored, (*self._records, Splitter, Unsaved))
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
        content, arrays = read_archive(path)
        kind = getattr(stagewise, content["estimator"])
        if not issubclass(kind, Saveable):
            raise ValueError("it names an unknown estimator")
        state = decode(content["state"], arrays, (*kind._records, Splitter, Unsaved))
        parameters = state["parameters"].items()
        model = kind(
            **{key: item.build() if isinstance(item, Splitter) else item for key, item in parameters}
        )
        if not all(_is_fitted_name(name) and not hasattr(kind, name) for name in state["fitted"]):
            raise ValueError("it holds an unknown attribute")
        vars(model).update(state["fitted"])
        check_is_fitted(model)
        model._check_loaded()
    except NewerFormatError:
        raise
    except Exception as error:  # whatever is wrong with the bytes, the caller gets one kind of error
        reason = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)[:200]
        raise ModelFileError(f"{path} is not a stagewise model, or it is damaged: {reason}") from error
    return model
