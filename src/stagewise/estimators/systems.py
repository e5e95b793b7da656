"""Estimators that boost a base system: choosing the system, and preparing it for a table."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn import tree
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from stagewise.boosting.binning import find_layout
from stagewise.boosting.dataset import Dataset
from stagewise.classic.booster import ClassicFit
from stagewise.classic.design import Design
from stagewise.classic.ensemble import Ensemble
from stagewise.estimators.classic import column_shares
from stagewise.estimators.ensembles import EnsembleEstimator
from stagewise.fitting.pruning import prune_schema
from stagewise.fitting.screening import Screened
from stagewise.learners.dictionaries.cells import MOST_CELLS_PER_AXIS, CellSystem, Grid
from stagewise.learners.dictionaries.signs import SignSystem
from stagewise.learners.dictionaries.steps import StepSystem
from stagewise.learners.matrices import Matrix, require_dense
from stagewise.learners.sklearn.adapter import SklearnSystem
from stagewise.learners.sklearn.copies import is_linear
from stagewise.learners.systems import System, class_codes
from stagewise.learners.trees.binning import MOST_BINS
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.rebinning import used_features, without_unused_bins
from stagewise.learners.trees.setup import TreeSettings
from stagewise.learners.trees.system import Trees, TreeSystem, with_midpoints
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse
from stagewise.runtime.threads import thread_count
from stagewise.tables.schema import Schema
from stagewise.theory.limits import cells_per_axis
from stagewise.validation.inputs import check_choice, check_integer
from stagewise.validation.numeric import is_auto

SYSTEMS = ("stumps", "trees", "tanh", "gaussian", "experts", "cells")
_SMOOTH = ("tanh", "gaussian", "experts")
_ENGINE_PARAMETERS = ("max_depth", "max_leaf_nodes", "min_samples_leaf", "random_state")
_DEEPEST_MAPPED = 8  # deeper trees have small nodes, where binned cuts differ from exact ones
_BINS = 255  # with one for missing values, they fit in a byte


@dataclass(repr=False, eq=False)
class SystemBooster(EnsembleEstimator):
    estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_estimators: int | str = "auto"
    learning_rate: float = 1.0
    max_depth: int = 3
    max_bins: int | str = "auto"
    quantize: int | str | None = None
    n_iter_no_change: int | None = None
    scoring: Any = None
    cv: Any = None
    categorical_features: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    _default_system = "trees"

    @property
    def _system(self) -> Any:
        """A name from SYSTEMS, or an estimator."""
        if self.estimator is None:
            return self._default_system if self.quantize is None else "cells"
        return self.estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        system = self._system
        inputs = tags.input_tags
        if isinstance(system, str):
            inputs.allow_nan = system not in _SMOOTH
            inputs.sparse = system in ("stumps", "trees")
        elif hasattr(system, "__sklearn_tags__"):
            inputs.allow_nan = get_tags(system).input_tags.allow_nan
            inputs.sparse = get_tags(system).input_tags.sparse
        inputs.sparse = inputs.sparse and self.quantize is None
        inputs.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("max_depth", self.max_depth)
        check_integer("max_bins", self.max_bins, 2, MOST_BINS, also=["auto"])
        check_integer("quantize", self.quantize, 1, MOST_CELLS_PER_AXIS, also=[None, "auto"])
        system = self._system
        kind = "classifier" if is_classifier(self) else "regressor"
        if isinstance(system, str):
            check_choice("estimator", system, SYSTEMS)
        elif isinstance(system, type) or not (
            hasattr(system, "__sklearn_tags__")
            and (is_classifier if is_classifier(self) else is_regressor)(system)
        ):
            raise ValueError(
                f"estimator must be a scikit-learn {kind} or one of {', '.join(map(repr, SYSTEMS))}, "
                f"not {system!r}."
            )

    def _tree_settings(self, classes: int) -> TreeSettings | None:
        """How the engine grows this system, if it does."""
        system = self._system
        if not isinstance(system, str):
            return _mapped(system, classes)
        if system == "stumps" or (classes and system in ("tanh", "gaussian")):  # a step's sign is a stump
            return TreeSettings(max_depth=1, by_error=True)
        return TreeSettings(max_depth=int(self.max_depth)) if system == "trees" else None

    def _learn(self, screened: Screened, X: Matrix, plan: ClassicFit) -> dict[str, Any]:
        schema = screened.schema
        dataset = plan.dataset
        classes = max(2, dataset.outputs) if plan.task.discrete else 0
        settings = self._tree_settings(classes)
        design = self._design(
            schema, X if X.shape[0] == dataset.size else X[: dataset.size], dataset, settings is not None
        )
        target = class_codes(classes)[dataset.y[0].astype(np.intp)] if classes else dataset.y[0]
        system = self._prepare(design(schema, X), target, dataset, settings, classes)
        ensemble, credit, fitted = self._train(system, target, plan)
        features = design.features(schema)
        importances = ensemble.members.importances(credit, len(features))
        if isinstance(ensemble.members, Trees):
            forest = without_unused_bins(ensemble.members.forest)
            ensemble = replace(ensemble, members=Trees(forest))
            fitted["schema_"] = prune_schema(schema, used_features(forest))
        else:  # only our own trees are sure to ignore a feature that was constant
            design = replace(design, blanked=screened.blanked)
        return fitted | {
            "design_": design,
            "ensemble_": ensemble,
            "n_estimators_": len(ensemble.sizes) // ensemble.bags,
            "feature_importances_": column_shares(schema, features, importances),
            "cells_per_axis_": design.grid and design.grid.cells,
        }

    @abstractmethod
    def _train(
        self, system: System, target: Array, plan: ClassicFit
    ) -> tuple[Ensemble, Array, dict[str, Any]]:
        """Return the model, what each of its members counts for in the importances, and other attributes."""

    def _design(self, schema: Schema, X: Matrix, dataset: Dataset, on_engine: bool) -> Design:
        system = self._system
        grid = None
        numeric = schema.level_counts == 0
        if is_sparse(X) and (self.quantize is not None or system == "cells"):
            raise TypeError("Sparse input cannot be cut into cells. Pass X.toarray().")
        if self.quantize is not None:
            cells = (
                cells_per_axis(X.shape[0], max(1, numeric.sum())) if is_auto(self.quantize) else self.quantize
            )
            grid = Grid.over(require_dense(X), int(cells), numeric)
        if on_engine or system == "cells":
            return Design(system in _SMOOTH, grid)
        design = Design(system in _SMOOTH or is_linear(system), grid, indicators=True)
        if system in _SMOOTH:
            return design.standardising(schema, X, dataset.weights[: dataset.size])
        return design

    def _prepare(
        self, X: Matrix, target: Array, dataset: Dataset, settings: TreeSettings | None, classes: int
    ) -> System:
        system = self._system
        size = dataset.size
        if settings is not None:
            bins = _BINS if is_auto(self.max_bins) else int(self.max_bins)
            layout = find_layout(dataset, X, dataset.level_counts, bins, thread_count(self.n_jobs))
            if is_auto(self.max_bins) and not is_sparse(X):
                layout = Layout(with_midpoints(layout.binner, X[:size]))
            return TreeSystem(X, layout, settings, classes)
        if system == "cells":
            return CellSystem(require_dense(X), target[:size], np.array(dataset.weights[:size]), classes)
        if system in _SMOOTH:
            steps = StepSystem(
                require_dense(X), size, "gaussian" if system == "gaussian" else "tanh", system == "experts"
            )
            return SignSystem(steps, classes) if classes else steps
        return SklearnSystem(X, system, classes)


class SystemRegressor(RegressorMixin, SystemBooster):
    def predict(self, X: Any) -> Array:
        return self._raw(X)[0]

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return (raw[0] for raw in self._staged_raw(X))


def _mapped(estimator: BaseEstimator, classes: int) -> TreeSettings | None:
    """The engine's settings for a shallow scikit-learn tree that splits by squared error or its equal."""
    kind = tree.DecisionTreeClassifier if classes else tree.DecisionTreeRegressor
    if type(estimator) is not kind or classes > 2:
        return None
    given = estimator.get_params()
    defaults = kind().get_params()
    if any(
        value is not defaults[name] and np.any(value != defaults[name])
        for name, value in given.items()
        if name not in _ENGINE_PARAMETERS
    ):
        return None
    depth, leaves, rows = (given[name] for name in _ENGINE_PARAMETERS[:3])
    if depth not in range(1, _DEEPEST_MAPPED + 1) or type(rows) is not int or rows < 1:
        return None
    return TreeSettings(int(depth), check_integer("max_leaf_nodes", leaves, 2, also=[None]), rows)
