"""The blend's additive model: main effects of the table's own features, each flat past its range."""

from collections.abc import Mapping, Sequence

import numpy as np

from stagewise.additive.booster import ADDITIVE, AdditiveBooster, Averaged, make_design, training_weights
from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.features.fold_features import FEW_LEVELS, FoldFeatures
from stagewise.learners.additive.averaging import average_models
from stagewise.learners.additive.design import AdditiveDesign
from stagewise.learners.matrices import take_columns, take_rows
from stagewise.models.component import Component
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse

_MOST_CELLS = 20_000_000  # at 8 bytes each, where trees take 2. On larger tables it adds little to them.


class AdditiveMember:
    name = ADDITIVE

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        X = dataset.X
        if (X.nnz if is_sparse(X) else X.shape[0] * X.shape[1]) > _MOST_CELLS:
            return f"Past {_MOST_CELLS:,} values the blend leaves out the additive model, to save memory."
        return None

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        folds = features.folds
        constraints = settings.constraints
        design = make_design(
            folds.dataset, constraints.monotone, constraints.interactions, margin=0.0, threads=control.threads
        )
        barred = features.unused[0, : features.derived.width] & (folds.dataset.level_counts == 0)
        design = AdditiveDesign(
            [block for block in design.blocks if not barred[block.features[0]]], design.rows
        )
        if not design.blocks:
            return None
        booster = AdditiveBooster.of_main_effects(design, folds.dataset.total)
        fit = booster.boost(self.name, folds, control)

        def finish(weight: float, control: FitControl) -> list[Component]:
            return [booster.on_all_rows(folds, fit, control).component()]

        weights = training_weights(folds.dataset)
        models = [Averaged(*average_models(design, [one], weights)).component() for one in fit.model]
        scores = _as_new_rows(folds, models, fit.scores)
        return MemberFit(fit.rounds, fit.history, scores, finish, on_folds=[[model] for model in models])


def _as_new_rows(folds: Folds, models: Sequence[Component], scores: Array) -> Array:
    """The held-out scores, in which a level of a large category that just one other row has is missing.

    A model does not keep a level of one row, so a new row would get nothing from it either.
    """
    dataset = folds.dataset
    large = np.flatnonzero(dataset.level_counts > FEW_LEVELS)
    if not len(large) or not folds.holds_training_rows:
        return scores
    codes = np.nan_to_num(take_columns(dataset.X, large, np.float32), nan=-1).astype(np.intp) + 1
    in_pair = np.array([(np.bincount(own)[own] == 2) & (own > 0) for own in codes]).T
    scores = scores.copy()
    start = 0
    for fold, model in zip(folds, models, strict=True):
        places = np.flatnonzero(in_pair[fold.held].any(axis=1))
        if len(rows := fold.held[places]):
            X = np.array(take_rows(dataset.X, rows))
            X[:, large] = np.where(in_pair[rows], np.nan, X[:, large])
            own = dataset.start_scores_at(rows)
            model.add_to(X, own, 1)
            scores[:, start + places] = own
        start += len(fold.held)
    return scores
