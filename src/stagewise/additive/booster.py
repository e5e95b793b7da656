"""The componentwise learner on the folds of a dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stagewise.additive.pinball import CurvedPinball
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import REFIT, FoldFit, FoldRuns, Schedule, boost_folds
from stagewise.boosting.fold_runs import fold_run
from stagewise.boosting.folds import Fold, Folds
from stagewise.boosting.run import Run
from stagewise.learners.additive.averaging import AveragedBlock, average_models
from stagewise.learners.additive.design import AdditiveDesign
from stagewise.learners.additive.learner import AdditiveLearner, Coefficients, Update, falling_thresholds
from stagewise.learners.additive.term_summary import TermSummary
from stagewise.models.additive import AdditiveTerms
from stagewise.runtime.arrays import Array

ADDITIVE = "additive"
"""What `members_`, `history_` and callbacks call the model."""
_PATIENCE = 3  # steps along the penalty path, each of which is a whole fit
_FIRST_STOP = 1.0  # above this threshold, a loss that stands still only shows that no term is strong
_EXTRA_ROUNDS = 30  # at the lowest threshold, for targets with next to no noise
_EXTRA_TOLERANCE = 0.01  # the share of the loss that those must gain in a spell of patience
_UNVALIDATED = 1.0  # the last threshold if no rows are held out; about where public tables stop
# Where a few clear terms explain everything, the loss rests once they are in, above this threshold. A
# small gain after that is luck. Gains are counted in losses of average rows, so they are about chi-squared.
_CLEAR_TERMS = 4.0
_RESTING_ROWS = 2.0
_LUCKY_ROWS = 25.0  # on linear truths, luck gave up to 17


@dataclass(frozen=True)
class AdditiveBooster:
    """`designs` has one design for all folds, or one for each. `thresholds` are as the learner takes them."""

    designs: Sequence[AdditiveDesign]
    thresholds: Array

    @classmethod
    def of_main_effects(cls, design: AdditiveDesign, rows: int) -> "AdditiveBooster":
        """Return the booster for a design without pairs."""
        thresholds = falling_thresholds(rows)
        thresholds = np.append(thresholds, np.full(_EXTRA_ROUNDS, thresholds[-1]))
        return cls([design], np.column_stack([thresholds, thresholds]))

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[list[Coefficients]]:
        designs = list(self.designs) * (len(folds) // len(self.designs))
        runs = [self._run(folds.dataset, fold, design) for fold, design in zip(folds, designs, strict=True)]

        def collect() -> list[Coefficients]:
            outputs = folds.dataset.outputs
            return [
                Coefficients.of(run.stages, outputs, design.starts[-1])
                for run, design in zip(runs, designs, strict=True)
            ]

        return FoldRuns(runs, collect)

    def _run(self, dataset: Dataset, fold: Fold, design: AdditiveDesign) -> Run[Update]:
        loss = dataset.loss
        max_step = None if loss.unit_hessian else loss.max_step
        damping = 1.0
        if loss.quantiles is not None:
            dataset = replace(dataset, loss=CurvedPinball(loss, np.flatnonzero(fold.train)))
        elif dataset.outputs > len(dataset.y):
            damping = 2.0  # the outputs of one target move together, and two of them would overshoot twofold
        elif max_step is not None and loss.scores_are_predictions and loss.scope == "row":
            max_step = math.inf  # the few rounds must be able to cross the target's whole range
        weight = fold.train * dataset.weights
        learner = AdditiveLearner(design, weight, self.thresholds, dataset.outputs, max_step, damping)
        return fold_run(dataset, fold, learner)

    def boost(self, name: str, folds: Folds, control: FitControl) -> FoldFit[list[Coefficients]]:
        """Lower the threshold until the held-out rows say stop. The result has each fold's model."""
        falling = self.thresholds[:, 1]
        if not folds.total:
            return boost_folds(name, self, folds, Schedule(int(np.sum(falling >= _UNVALIDATED))), control)

        def has_stalled(history: list[float]) -> bool:
            threshold = falling[len(history) - 2]
            if threshold > _FIRST_STOP:
                return False
            before = min(history[:-_PATIENCE])
            least_gain = _EXTRA_TOLERANCE * abs(before) if threshold == falling[-1] else 0.0
            return min(history[-_PATIENCE:]) >= before - least_gain

        fit = boost_folds(name, self, folds, Schedule(len(falling), gives_up=has_stalled), control)
        clear = int(np.count_nonzero(falling >= _CLEAR_TERMS))
        if folds.scorer is None and not control.over() and _rest_is_chance(fit, clear, folds.total):
            return boost_folds(name, self, folds, Schedule(clear), control.unwatched())
        return fit

    def on_all_rows(self, folds: Folds, fit: FoldFit[list[Coefficients]], control: FitControl) -> "Averaged":
        """Return the final model, for a booster with one design.

        If the folds hold each row out equally often, it is their mean, which is steadier than one fit.
        Otherwise it is a new fit to all training rows.
        """
        dataset = folds.dataset
        (design,) = self.designs
        models = fit.model
        held = np.bincount(folds.rows, minlength=dataset.size)[: dataset.size]
        is_even = len(folds) > 1 and held.mean() > 0.9 and not folds.in_time_order  # a lone class never is
        if folds.holds_training_rows and not is_even and not control.over():
            refit = boost_folds(REFIT, self, Folds.of_all_rows(dataset), Schedule(fit.rounds), control)
            if refit.rounds == fit.rounds:
                models = refit.model
        return Averaged(*average_models(design, models, training_weights(dataset)))


def _rest_is_chance(fit: FoldFit[list[Coefficients]], clear: int, rows: int) -> bool:
    """Return whether the loss came to rest within `clear` rounds, and later gained no more than luck can."""
    if fit.rounds <= clear:
        return False
    row_loss = abs(fit.best) / rows
    came_to_rest = abs(fit.history[clear - 2] - fit.history[clear]) < _RESTING_ROWS * row_loss
    return bool(came_to_rest and fit.history[clear] - fit.best < _LUCKY_ROWS * row_loss)


class Averaged(NamedTuple):
    """A final model, before it forgets the rows."""

    intercept: Array
    blocks: list[AveragedBlock]

    def component(self, summaries: Sequence[TermSummary] = ()) -> AdditiveTerms:
        """Return the model as it is kept."""
        return AdditiveTerms(self.intercept, tuple(block.term() for block in self.blocks), tuple(summaries))


def training_weights(dataset: Dataset) -> Array:
    """Return each row's weight, or zero for a validation row."""
    return dataset.weights * (np.arange(dataset.X.shape[0]) < dataset.size)


def make_design(
    dataset: Dataset,
    monotone: Array | None,
    interactions: Sequence[Sequence[int]] | None,
    margin: float,
    threads: int,
) -> AdditiveDesign:
    """Return the design of the features that the constraints allow. Lines go on for a `margin`."""
    design = AdditiveDesign.of(dataset.X, dataset.level_counts, dataset.size, margin, monotone, threads)
    if interactions is None:
        return design
    allowed = {feature for features in interactions for feature in features}
    return AdditiveDesign([block for block in design.blocks if block.features[0] in allowed], design.rows)
