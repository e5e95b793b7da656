"""The blend's additive model: main effects of the table's own features, each flat past its range."""

from collections.abc import Mapping

from stagewise.additive.booster import ADDITIVE, AdditiveBooster, make_design
from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.features.fold_features import FoldFeatures
from stagewise.learners.matrices import is_sparse
from stagewise.models.component import Component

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
        if not design.blocks:
            return None
        booster = AdditiveBooster.of_main_effects(design, folds.dataset.total)
        fit = booster.boost(self.name, folds, control)

        def finish(weight: float, control: FitControl) -> list[Component]:
            return [booster.on_all_rows(folds, fit, control).component()]

        return MemberFit(fit.rounds, fit.history, fit.scores, finish)
