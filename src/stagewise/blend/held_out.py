"""The blend as each fold has it, for judging it on that fold's held-out rows."""

from collections.abc import Iterable

from stagewise.blend.members.base import MemberFit
from stagewise.boosting.results import FoldModel, HeldOutModels
from stagewise.features.fold_features import FoldFeatures
from stagewise.models.component import Component
from stagewise.runtime.arrays import Array


def held_out_models(
    features: FoldFeatures, fits: Iterable[MemberFit], weights: Array, scores: Array
) -> tuple[HeldOutModels, ...]:
    """The members' fold models under their `weights`, which gave the held-out `scores`."""
    folds = features.folds
    if not folds.total:
        return ()
    by_features: dict[FoldFeatures, list[tuple[MemberFit, float]]] = {}
    for fit, weight in zip(fits, weights.tolist(), strict=True):
        if weight and fit.on_folds:
            by_features.setdefault(fit.features or features, []).append((fit, weight))
    by_fold = [
        [_fold_model(own, members, fold) for own, members in by_features.items()]
        for fold in range(len(folds))
    ]
    return (HeldOutModels(folds, scores, by_fold),)


def _fold_model(features: FoldFeatures, members: list[tuple[MemberFit, float]], fold: int) -> FoldModel:
    weights: dict[Component, float] = {}
    for fit, weight in members:
        for component in fit.on_folds[fold]:  # two members may share one
            weights[component] = weights.get(component, 0.0) + weight
    if (text := features.text) is None:
        return FoldModel(weights, features.derived, features.statistics[fold])
    scores = text.values[fold].reshape(text.features.size, -1)
    return FoldModel(weights, features.derived, features.statistics[fold], text.features.reshape(-1), scores)
