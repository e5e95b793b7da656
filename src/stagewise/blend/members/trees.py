"""The blend's trees: greedy ones, random ones, and those that start from another member."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.blend.recipes import GREEDY, TreeRecipe, held_rows_add_little, hurried, tree_recipe
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldFit, Schedule, boost_folds
from stagewise.boosting.folds import Folds
from stagewise.boosting.trees import FoldTrees, TreeBooster
from stagewise.features.fold_features import FoldFeatures
from stagewise.models.component import Component
from stagewise.models.trees import TreeComponent
from stagewise.runtime.arrays import Array

_FOLDS_IN_BLEND = 6  # of all members together; more would slow prediction and average little more noise
# A member gives up if ten times its gain over the last 30 rounds would leave it a tenth behind the best.
_TREND_ROUNDS = 30
_TREND_REACH = 10
_LOSING = 0.1


@dataclass(frozen=True)
class TreeMember:
    """Trees that begin at the scores of the member called `start`. By default, `name` is their `recipe`."""

    name: str
    start: str | None = None
    recipe: str | None = None

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        return None

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        start = None
        if self.start is not None:
            if (start := earlier.get(self.start)) is None:
                return None
            features = features.without(features.arithmetic_features)  # so that the blend has a choice
        recipe = self._recipe(features.folds, settings, earlier)
        starts = None if start is None else start.starts
        booster = tree_booster(features, recipe, starts)
        fit = boost_folds(self.name, booster, features.folds, recipe.schedule, control)

        def finish(weight: float, control: FitControl) -> list[Component]:
            trees = self._on_all_rows(features, booster, fit, weight, control)
            return [*(start.finish(weight, control) if start else ()), TreeComponent(trees.mean())]

        forests = fit.model.forests()
        importances = np.array([forest.importances() for forest in forests])
        on_folds: list[list[Component]] = [[TreeComponent(forest)] for forest in forests]
        for own, started in zip(on_folds, start.on_folds if start else (), strict=False):
            own += started
        return MemberFit(
            fit.rounds, fit.history, fit.scores, finish, importances=importances, on_folds=on_folds
        )

    def _recipe(self, folds: Folds, settings: BlendSettings, earlier: Mapping[str, MemberFit]) -> TreeRecipe:
        recipe = tree_recipe(self.recipe or self.name, folds.dataset, settings.constraints)
        if not folds.total:  # a single row
            return replace(recipe, schedule=Schedule(1))
        if earlier:
            rival = min(float(fit.history[fit.rounds]) for fit in earlier.values())
            return replace(recipe, schedule=replace(recipe.schedule, gives_up=_hopeless(rival)))
        return recipe if settings.affordable_rounds is None else hurried(recipe, settings.affordable_rounds)

    def _on_all_rows(
        self,
        features: FoldFeatures,
        booster: TreeBooster,
        fit: FoldFit[FoldTrees],
        weight: float,
        control: FitControl,
    ) -> FoldTrees:
        """Fit the folds' leaves again, to all rows. Rows in time order get new trees altogether.

        A member of little `weight` keeps fewer folds, since their noise then hardly shows in the blend.
        If time runs out first, the folds' own models stay: of those in time order, the latest.
        """
        folds = features.folds
        numbers = [len(folds) - 1] if folds.in_time_order else list(range(len(folds)))
        if not folds.holds_training_rows or control.over():
            return fit.model.of_folds(numbers)
        if held_rows_add_little(folds) and not features.cross_fitted:
            return fit.model
        count = min(len(numbers), math.ceil(_FOLDS_IN_BLEND * weight))
        kept = numbers[:count] if self.name == GREEDY else numbers[-count:]  # members keep different folds
        shapes = [] if folds.in_time_order else list(fit.model.of_folds(kept).stages)
        if booster.settings.vector_leaves and len(numbers) > 1:
            # Random projections are noisy, so new trees stand in for the folds that were not fitted.
            count = min(max(1, int(_FOLDS_IN_BLEND * weight)), _FOLDS_IN_BLEND - 1)
            kept = [kept[k % len(kept)] for k in range(count)]
            shapes = [shapes[k] if k < len(shapes) else [] for k in range(count)]
        booster = replace(
            booster,
            bins=features.whole_bins(kept),
            starts=None if booster.starts is None else [booster.starts[-1]] * count,
            shapes=shapes,
        )
        all_rows = Folds.of_all_rows(folds.dataset, count)
        refit = boost_folds(f"{self.name}, on all rows", booster, all_rows, Schedule(fit.rounds), control)
        return refit.model if refit.rounds == fit.rounds else fit.model.of_folds(numbers)


def tree_booster(
    features: FoldFeatures, recipe: TreeRecipe, starts: Sequence[Array] | None = None
) -> TreeBooster:
    """Trees of this recipe on each fold's own features."""
    return TreeBooster(features.bins, features.derived.constrained(recipe.settings), recipe.rate, starts)


def _hopeless(rival: float) -> Callable[[list[float]], bool]:
    """A test of whether a history of losses will stay far behind the `rival` loss."""

    def test(history: list[float]) -> bool:
        if len(history) <= _TREND_ROUNDS:
            return False
        reach = history[-1] - _TREND_REACH * max(0.0, history[-1 - _TREND_ROUNDS] - history[-1])
        return reach > rival + _LOSING * abs(rival)

    return test
