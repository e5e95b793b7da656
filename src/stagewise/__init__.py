"""Boosting that regularizes and stops itself: trees, kernel smoothers and dictionaries."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stagewise import mlflow as mlflow
    from stagewise import theory as theory
    from stagewise.checks.warning import DataWarning as DataWarning
    from stagewise.estimators.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from stagewise.estimators.adaboost import AdaBoostRegressor as AdaBoostRegressor
    from stagewise.estimators.additive import AdditiveClassifier as AdditiveClassifier
    from stagewise.estimators.additive import AdditiveRegressor as AdditiveRegressor
    from stagewise.estimators.default import StagewiseClassifier as StagewiseClassifier
    from stagewise.estimators.default import StagewiseRegressor as StagewiseRegressor
    from stagewise.estimators.denoising import denoise as denoise
    from stagewise.estimators.density import BoostedDensity as BoostedDensity
    from stagewise.estimators.gradient import GradientBoostingClassifier as GradientBoostingClassifier
    from stagewise.estimators.gradient import GradientBoostingRegressor as GradientBoostingRegressor
    from stagewise.estimators.kernel import KernelBoostRegressor as KernelBoostRegressor
    from stagewise.estimators.lsboost import LSBoostRegressor as LSBoostRegressor
    from stagewise.estimators.persistence import load as load
    from stagewise.estimators.pursuit import MatchingPursuit as MatchingPursuit
    from stagewise.estimators.ranking import GradientBoostingRanker as GradientBoostingRanker
    from stagewise.estimators.ranking import StagewiseRanker as StagewiseRanker
    from stagewise.estimators.survival import AdditiveSurvival as AdditiveSurvival
    from stagewise.estimators.survival import GradientBoostingSurvival as GradientBoostingSurvival
    from stagewise.estimators.survival import StagewiseSurvival as StagewiseSurvival
    from stagewise.export.onnx import to_onnx as to_onnx
    from stagewise.report import plots as plots
    from stagewise.report.page import write_report as write_report
    from stagewise.tasks.survival.metrics import concordance_index as concordance_index

__version__ = "0.1.0"

# Each name is imported on first use, so that `import stagewise` costs nothing.
_ESTIMATORS = {
    "AdaBoostClassifier": "adaboost",
    "AdaBoostRegressor": "adaboost",
    "AdditiveClassifier": "additive",
    "AdditiveRegressor": "additive",
    "AdditiveSurvival": "survival",
    "BoostedDensity": "density",
    "GradientBoostingClassifier": "gradient",
    "GradientBoostingRanker": "ranking",
    "GradientBoostingRegressor": "gradient",
    "GradientBoostingSurvival": "survival",
    "KernelBoostRegressor": "kernel",
    "LSBoostRegressor": "lsboost",
    "MatchingPursuit": "pursuit",
    "StagewiseClassifier": "default",
    "StagewiseRanker": "ranking",
    "StagewiseRegressor": "default",
    "StagewiseSurvival": "survival",
    "denoise": "denoising",
    "load": "persistence",
}
_HOMES = {name: f"estimators.{module}" for name, module in _ESTIMATORS.items()}
_HOMES |= {"to_onnx": "export.onnx", "write_report": "report.page"}
_HOMES |= {"concordance_index": "tasks.survival.metrics", "DataWarning": "checks.warning"}
_MODULES = {"theory": "theory", "plots": "report.plots", "mlflow": "mlflow"}

__all__ = [*_HOMES, "theory"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"stagewise.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"stagewise.{_MODULES[name]}")
    raise AttributeError(f"module 'stagewise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
