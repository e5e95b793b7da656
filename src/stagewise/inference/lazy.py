"""Lazy results for Dask input."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from stagewise.distributed import is_dask
from stagewise.runtime.arrays import Array
from stagewise.tasks.base import Task
from stagewise.validation.inputs import check_weights
from stagewise.validation.targets import read_target

Method = TypeVar("Method", bound=Callable[..., Array])
_ARRAY = np.ndarray


class Scorable(Protocol):
    """What scoring on a cluster needs of a fitted estimator."""

    task_: Task

    def predict(self, X: Any) -> Array: ...

    def for_workers(self, n_jobs: int | None) -> "Scorable": ...


def lazy_for_dask(method: Method) -> Method:
    """Have a method that gives a row for each row of X return a Dask array when X is a Dask collection."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any, *arguments: Any, **named: Any) -> Any:
        if type(X) is _ARRAY and not (arguments or named):
            return method(self, X)
        if not is_dask(X):
            return method(self, X, *arguments, **named)
        from stagewise.distributed.mapping import map_rows

        _, _, *given = inspect.signature(method).bind(self, X, *arguments, **named).arguments.items()
        settings = dict(given)
        columns = {"X": X, "offset": settings.pop("offset", None)}
        # On one thread, since Dask runs tasks side by side.
        function = functools.partial(getattr(self.for_workers(n_jobs=1), method.__name__), **settings)
        return map_rows(function, columns, method.__name__)

    return dispatch  # type: ignore[return-value]


def _errors(model: Scorable, X: Any, y: Any, sample_weight: Any = None) -> Array:
    """Shape (rows, 3, targets): the weight, the truth, and how far the prediction is from it."""
    predicted = model.predict(X)
    truth = read_target(y, len(X))
    if predicted.shape != truth.shape:
        raise ValueError(f"y has rows of shape {truth.shape[1:]}, but the predictions {predicted.shape[1:]}.")
    weight = check_weights(sample_weight, len(X))
    predicted, truth = np.atleast_2d(predicted.T, truth.T)
    if model.task_.discrete:
        truth = (predicted == truth).all(axis=0, keepdims=True)
        predicted = np.zeros(1)
    parts = np.broadcast_arrays(1.0 if weight is None else weight, truth, truth - predicted)
    return np.array(parts, np.float64).transpose(2, 0, 1)


def lazy_score(model: Scorable, X: Any, y: Any, sample_weight: Any) -> Any:
    """Accuracy or R², as scikit-learn defines them, as a Dask scalar. `float` computes it."""
    from stagewise.distributed.mapping import map_rows

    columns = {"X": X, "y": y, "sample_weight": sample_weight}
    errors = map_rows(functools.partial(_errors, model.for_workers(n_jobs=1)), columns, "score")
    weight, truth, miss = (errors[:, k] for k in range(3))
    mean = (weight * truth).sum(axis=0) / weight.sum(axis=0)
    if model.task_.discrete:
        return mean[0]
    error = (weight * miss**2).sum(axis=0)
    spread = (weight * (truth - mean) ** 2).sum(axis=0)
    return np.where(spread > 0, 1 - error / np.where(spread > 0, spread, 1), error == 0).mean()
