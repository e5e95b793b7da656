"""The blend's linear model of words: the scores of the text columns, boosted to their best scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.blend.recipes import WORDS
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldRuns, Schedule, boost_folds
from stagewise.boosting.fold_runs import fold_run
from stagewise.boosting.folds import Folds
from stagewise.features.fold_features import FoldFeatures
from stagewise.features.text.evidence import least_scaled_loss
from stagewise.features.text.scores import TextScores
from stagewise.models.text import TextSum
from stagewise.runtime.arrays import Array

_RATE = 0.5  # a diagonal Hessian can be too small by a factor of two
_SCHEDULE = Schedule(60, patience=3, tolerance=1e-3)
_LONGEST_STEP = 1.0  # of a slope, which ends near 1; or of an intercept on a curved link
# With more outputs than this, a round of trees is slow. If words also remove half of the loss, trees only
# correct what they leave.
_FEW_OUTPUTS = 10
_LOSS_LEFT = 0.5
# Of the best loss. Other columns then matter, and words alone would only dilute the blend.
_FAR_BEHIND = 0.25


def words_lead(folds: Folds, text: TextScores | None) -> bool:
    """Whether the blend should be just the words, and trees that start from them."""
    dataset = folds.dataset
    if text is None or not folds.total or dataset.on_cluster or dataset.outputs <= _FEW_OUTPUTS:
        return False
    start = folds.collect(dataset.start_scores_at(folds.rows))
    scores = folds.collect(text.held_out(folds).mean(axis=0))
    return least_scaled_loss(folds.mean_loss, start, scores) < _LOSS_LEFT * folds.mean_loss(start)


class TextMember:
    name = WORDS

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
        if features.text is None:
            return None
        text = features.text.predicted()
        fit = boost_folds(self.name, _TextBooster(text.features, text.values[:-1]), folds, _SCHEDULE, control)
        rival = min((float(one.history[one.rounds]) for one in earlier.values()), default=np.inf)
        if fit.best > rival + _FAR_BEHIND * abs(rival):
            return None
        all_rows = _TextBooster(text.features, text.values[-1:])
        refit = boost_folds(
            self.name, all_rows, Folds.of_all_rows(folds.dataset), Schedule(fit.rounds), control.unwatched()
        )
        sums = [*fit.model, *refit.model]
        starts = [
            folds.dataset.start_scores() + one.of_scores(own)
            for one, own in zip(sums, text.values, strict=True)
        ]
        importances = np.zeros((len(folds), len(features.level_counts)))
        saved = max(fit.history[0] - fit.best, 0) * folds.dataset.weights.sum()
        importances[:, text.features[:, 0]] = saved * _shares(sums[-1].slopes, text.values[-1])
        return MemberFit(
            fit.rounds,
            fit.history,
            fit.scores,
            lambda weight, control: sums[-1:],
            starts,
            importances,
            [[one] for one in fit.model],
        )


def _shares(slopes: Array, scores: Array) -> Array:
    """Each column's share of the variance of the terms."""
    variances = np.square(slopes) * scores.var(axis=2, dtype=np.float64).sum(axis=1)
    return variances / (variances.sum() or 1)


@dataclass(frozen=True)
class _TextBooster:
    """A `TextSum` for each fold, given its scores of shape (columns, outputs, rows)."""

    features: Array
    scores: list[Array]

    def start(self, name: str, folds: Folds, control: FitControl) -> FoldRuns[list[TextSum]]:
        dataset = folds.dataset
        learners = [
            _SlopeLearner(dataset, own, dataset.weights * fold.train)
            for own, fold in zip(self.scores, folds, strict=True)
        ]
        runs = [fold_run(dataset, fold, one, _RATE) for one, fold in zip(learners, folds, strict=True)]

        def collect() -> list[TextSum]:
            sums = []
            for learner, run in zip(learners, runs, strict=True):
                total = np.zeros(sum(self.features.shape))
                for step, size in run.stages:
                    total += size * step
                sums.append(TextSum(self.features, learner.centres, *np.split(total, [len(self.features)])))
            return sums

        return FoldRuns(runs, collect)


class _SlopeLearner:
    """Newton steps for a slope of each text column, followed by an intercept of each output."""

    def __init__(self, dataset: Dataset, scores: Array, weight: Array) -> None:
        self.centres = np.average(scores, axis=2, weights=weight)
        self._centred = scores - self.centres[:, :, None]
        self._weight = weight
        loss = dataset.loss
        # A quantile's gradient is only a sign, so the targets' scale stands in for its curvature.
        self._curvature = np.ones((1, 1)) if loss.quantiles is None else 1 / np.array(loss.scales)[:, None]
        self._longest_shift = np.inf if loss.unit_hessian else _LONGEST_STEP

    def fit(self, gradient: Array, hessian: Array) -> Array:
        gradient = gradient * self._weight
        hessian = hessian * self._weight * self._curvature
        columns = self._centred.reshape(len(self._centred), -1)
        gram = (columns * hessian.reshape(-1)) @ columns.T
        slopes = np.linalg.lstsq(gram, -columns @ gradient.reshape(-1))[0].clip(-_LONGEST_STEP, _LONGEST_STEP)
        left = gradient + hessian * np.tensordot(slopes, self._centred, 1)
        shifts = -left.sum(axis=1) / np.maximum(hessian.sum(axis=1), 1e-300)
        return np.append(slopes, shifts.clip(-self._longest_shift, self._longest_shift))

    def add(self, weak: Array, size: float, scores: Array) -> None:
        slopes, shifts = np.split(size * weak, [len(self._centred)])
        scores += np.tensordot(slopes, self._centred, 1) + shifts[:, None]
