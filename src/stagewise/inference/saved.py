"""Predicting from a model file without the estimator's class.

That class needs scikit-learn, which takes longer to import than a small table takes to predict.
"""

import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import stagewise
from stagewise import models
from stagewise.boosting import results  # noqa: F401  (it registers the members' summaries)
from stagewise.inference.fitted import SAVED_TYPES, UNSAVED_TYPES, check_fitted
from stagewise.inference.predictor import Predictor
from stagewise.losses import named_losses
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath
from stagewise.storage.codec import RawRecord, build_records
from stagewise.storage.estimator import read_estimator
from stagewise.tasks.base import Task
from stagewise.tasks.classification import Classification
from stagewise.tasks.ranking import Ranking
from stagewise.tasks.regression import Regression
from stagewise.tasks.survival.task import Survival

_TASKS: dict[str, type] = {
    "GradientBoostingClassifier": Classification,
    "GradientBoostingRanker": Ranking,
    "GradientBoostingRegressor": Regression,
    "GradientBoostingSurvival": Survival,
    "StagewiseClassifier": Classification,
    "StagewiseRanker": Ranking,
    "StagewiseRegressor": Regression,
    "StagewiseSurvival": Survival,
}
_ATTRIBUTES = {*SAVED_TYPES, "n_features_in_", "feature_names_in_", "source_"}
# Each is read by `Predictor.of`, or by a fit alone. Any other might change predictions, so needs the class.
_PARAMETERS = frozenset(
    """
    categorical_features class_weight cv exposure gain handle_unknown interaction_cst k l1_regularization
    l2_regularization learning_rate loss max_bins max_depth max_features max_leaf_nodes min_child_weight
    min_samples_leaf min_split_gain monotonic_cst n_estimators n_iter_no_change n_jobs normalize offset
    quantile random_cuts random_state scoring subsample threshold time time_limit vector_leaves verbose
    warm_start
    """.split()
)


class SavedModel:
    """The parameters and fitted attributes of the estimator `name`, and its methods that predict."""

    task_: Task
    n_features_in_: int

    def __init__(self, name: str, attributes: Mapping[str, object]) -> None:
        self.name = name
        vars(self).update(attributes)

    def predictor(self) -> Predictor:
        return Predictor.of(self, self.name)

    def predict(self, X: object, offset: object = None) -> Array:
        return self.task_.predict(self.predictor().scores(X, offset))

    def predict_proba(self, X: object, offset: object = None) -> Array:
        return self.task_.values(self.predictor().scores(X, offset))

    def predict_interval(self, X: object, coverage: float, offset: object = None) -> Array:
        return self.predictor().intervals(X, coverage, offset)

    def predict_set(self, X: object, coverage: float, offset: object = None) -> Array:
        return self.predictor().sets(X, coverage, offset)

    def explain(self, X: object, offset: object = None) -> Array:
        return self.predictor().explain(X, offset)


def name_of(model: object) -> str:
    """The name of a fitted model's estimator, for messages."""
    return model.name if isinstance(model, SavedModel) else type(model).__name__


def load_to_predict(path: StrPath) -> Any:
    """Read a default model or a tree ensemble as a `SavedModel`.

    Every other file is left to `stagewise.load`, which also says what is wrong with a damaged one.
    """
    with suppress(Exception):
        return _build(read_estimator(path).fields)
    return stagewise.load(path)


def _build(fields: dict[str, Any]) -> SavedModel:
    task = _TASKS[fields["name"]]
    if fields["parameters"].keys() - _PARAMETERS or fields["fitted"].keys() - _ATTRIBUTES:
        raise ValueError("it holds a parameter or an attribute that only its class knows")
    if isinstance(fields["parameters"]["cv"], RawRecord):
        raise ValueError("only scikit-learn can check its splitter")
    for module in pkgutil.iter_modules(models.__path__):  # each registers its components
        import_module(f"{models.__name__}.{module.name}")
    named_losses()  # registers the losses, which are imported on demand
    state = build_records(fields)
    model = SavedModel(state["name"], dict.fromkeys(UNSAVED_TYPES) | state["parameters"] | state["fitted"])
    check_fitted(vars(model))
    if not isinstance(model.predictor().task, task):
        raise ValueError("its task is not that of its estimator")
    return model
