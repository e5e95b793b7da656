"""Predicting with a fitted ensemble of weak models, and saving it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn import discriminant_analysis, linear_model, svm, tree
from sklearn.base import BaseEstimator, is_classifier

from stagewise.classic.design import Design
from stagewise.classic.ensemble import Ensemble
from stagewise.estimators.classic import ClassicEstimator
from stagewise.learners.dictionaries.cells import Cells
from stagewise.learners.matrices import Matrix
from stagewise.learners.sklearn.adapter import FittedEstimators
from stagewise.learners.sklearn.copies import is_linear, is_tree
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath
from stagewise.runtime.threads import thread_count
from stagewise.storage.registry import record


@record("base_estimator", "name arguments")
@dataclass(frozen=True)
class Template:
    """An unfitted scikit-learn tree or linear model, as a parameter in a file."""

    name: str
    arguments: dict[str, Any]

    def build(self) -> Any:
        for module in tree, linear_model, svm, discriminant_analysis:
            kind = getattr(module, self.name) if self.name in module.__all__ else None
            if isinstance(kind, type) and (is_tree(made := kind(**self.arguments)) or is_linear(made)):
                return made
        raise ValueError("it names an unknown estimator")


class EnsembleEstimator(ClassicEstimator):
    estimator: BaseEstimator | None
    design_: Design
    ensemble_: Ensemble
    classes_: Array

    _saved = (
        *ClassicEstimator._saved,
        "design_",
        "ensemble_",
        "classes_",
        "cells_per_axis_",
        "estimator_weights_",
        "estimator_errors_",
        "stop_reason_",
    )

    def _raw(self, X: Any) -> Array:
        matrix = self._matrix(X)
        return self.ensemble_.raw(matrix, thread_count(self.n_jobs))

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        matrix = self._matrix(X)
        return self.ensemble_.staged_raw(matrix)

    def _matrix(self, X: Any) -> Matrix:
        encoded = self._encode(X)
        return self.design_(self.schema_, encoded)

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, atomically. `stagewise.load` reads it."""
        ensemble = vars(self).get("ensemble_")
        if ensemble is not None and isinstance(ensemble.members, FittedEstimators):
            name = type(next(iter(ensemble.members.models), self.estimator)).__name__
            raise TypeError(
                f"A model file holds only arrays, not fitted {name} models. Use pickle, or boost "
                "a built-in base system, a scikit-learn decision tree or a linear model."
            )
        if ensemble is not None and isinstance(ensemble.members, Cells) and self.design_.grid is None:
            warnings.warn(
                "Without quantize, a model of cells is a table of every distinct training row, "
                "and so is its file.",
                stacklevel=2,
            )
        super().save(path)

    def _storable(self, parameter: Any) -> Any:
        if is_tree(parameter) or is_linear(parameter):
            template = Template(type(parameter).__name__, parameter.get_params(deep=False))
            return super()._storable(template if super()._storable(template) is template else parameter)
        return super()._storable(parameter)

    def _check_loaded(self) -> None:
        design = self.design_
        ensemble = self.ensemble_
        if not (isinstance(design, Design) and isinstance(ensemble, Ensemble)):
            raise ValueError("it holds no model")
        design.check(self.schema_)
        ensemble.members.check(len(design.features(self.schema_)))
        if ensemble.classes != (len(self.classes_) if is_classifier(self) else 0):
            raise ValueError("the model does not match its classes")
        if isinstance(self.estimator, Template):
            self.estimator = self.estimator.build()
