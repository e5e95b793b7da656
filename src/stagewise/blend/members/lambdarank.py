"""The member that a ranker adds to the blend: LambdaRank trees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.blend.members.trees import TreeMember
from stagewise.blend.recipes import RANDOM
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.features.fold_features import FoldFeatures
from stagewise.losses.base import Loss
from stagewise.models.component import Component
from stagewise.runtime.arrays import Array


@dataclass(frozen=True)
class LambdaRankMember:
    """Trees under their own `loss`. Their scores are log-odds, so they are scaled to the others' labels."""

    loss: Loss
    name: str = "lambdarank"

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        return None

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        folds = features.folds
        own_folds = Folds(replace(folds.dataset, loss=self.loss), list(folds), folds.scorer)
        trees = TreeMember(self.name, recipe=RANDOM)
        fit = trees.fit(replace(features, folds=own_folds), settings, {}, control)
        assert fit is not None
        start = folds.dataset.start_scores_at(folds.rows)
        factor = _least_squares_factor(folds, start, fit.scores - start)
        if not factor > 0:
            return None

        def finish(weight: float, control: FitControl) -> list[Component]:
            return [component.scaled(factor) for component in fit.finish(weight, control)]

        on_folds = [[component.scaled(factor) for component in own] for own in fit.on_folds]
        return replace(fit, scores=start + factor * (fit.scores - start), finish=finish, on_folds=on_folds)


def _least_squares_factor(folds: Folds, start: Array, step: Array) -> float:
    """The multiple of `step` with the least held-out loss, which is a parabola in it."""
    behind, here, ahead = (folds.mean_loss(folds.collect(start + size * step)) for size in (-1, 0, 1))
    curvature = behind - 2 * here + ahead
    return float(np.float32((behind - ahead) / (2 * curvature))) if curvature > 0 else 0.0
