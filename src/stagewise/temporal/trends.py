"""Fitting the trends of a regression model, as far as its backtest supports them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.residuals import working_residuals
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.setup import TreeSettings
from stagewise.learners.trees.tree import LANE
from stagewise.models.model import Model
from stagewise.models.period import Period
from stagewise.models.trend import Trend
from stagewise.runtime.arrays import Array
from stagewise.tasks.regression import Regression
from stagewise.temporal.backtest import Backtest, scores_for
from stagewise.temporal.lines import EndResiduals, Line, fit_lines
from stagewise.temporal.shrinkage import ForwardTrial, choose_shares

# In lengths of the period. Nothing supports a line for longer than it was seen.
_REACHES = np.linspace(1, 0, 21)
_MOST_SIGN_CHANGES = 0.1  # of the latest rows; in a panel, some small series always lie near zero


@dataclass(frozen=True)
class TrendFit:
    """The `trends` for the model, and what the like of them add to the scores of each forward fold."""

    trends: list[Trend]
    corrections: list[Array]
    slopes: bool
    """Whether some trend has a slope, and does not just move the level."""


def fit_trends(
    model: Model, backtest: Backtest, task: Regression, constraints: TreeSettings, threads: int
) -> TrendFit:
    """A trend for each target that gains from one. Several quantiles of a target share theirs."""
    free = _free_features(backtest, constraints)
    direction = 0 if constraints.monotone is None else int(constraints.monotone[backtest.period.feature])
    sample = backtest.sample
    (whole,) = _residuals(model, backtest.period, [sample], backtest.features, free, threads)
    own = np.arange(len(free))
    folds = [
        _residuals(fit.model, fit.period, [fit.earlier, fit.later], own, free, threads)
        for fit in backtest.forward
    ]
    trends = []
    corrections = [np.zeros((model.outputs, len(fit.held))) for fit in backtest.forward]
    slopes = False
    for output, loadings in _outputs_and_loadings(task):
        lines = fit_lines(whole[output])
        trials = [_trial(earlier[output], later[output]) for earlier, later in folds]
        shares = choose_shares(whole[output], lines, trials, direction)
        if not shares.any():
            continue
        forest = _on_all_features(_weighted_sum(lines, shares), backtest.features, model.width)
        trend = Trend(backtest.period, forest, 1.0, loadings)
        trends.append(_within_signs(trend, model, backtest, task, threads))
        for correction, trial in zip(corrections, trials, strict=True):
            correction += loadings[:, None] * trial.correction(shares)
        slopes |= bool(shares[:, 1].any())
    return TrendFit(trends, corrections, slopes)


def _free_features(backtest: Backtest, constraints: TreeSettings) -> Array:
    """A mask of the backtest's features with which a line may vary and still keep the constraints."""
    free = backtest.features != backtest.period.feature
    if constraints.monotone is not None:
        free &= constraints.monotone[backtest.features] == 0
        free &= constraints.monotone[backtest.period.feature] == 0  # all rows must then move one way
    return free & (constraints.interactions is None)


def _outputs_and_loadings(task: Regression) -> list[tuple[int, Array]]:
    """For each target, the output that its trend is fitted to, and a 1 for each output that gets it."""
    if task.outputs == task.targets:
        return list(enumerate(np.eye(task.outputs)))
    return [(task.outputs // 2, np.ones(task.outputs))]


def _at_time(rows: Dataset, feature: int, time: float) -> Dataset:
    """The same rows at another instant. They keep their places in the calendar."""
    X = rows.array.copy()
    X[:, feature] = time
    return replace(rows, X=X)


def _residuals(
    model: Model, period: Period, parts: Sequence[Dataset], features: Array, free: Array, threads: int
) -> list[list[EndResiduals]]:
    """For each of some `parts` of a table, each output's residuals. The model was trained on the first."""
    trained = parts[0]
    gaps = np.zeros(model.outputs)
    if trained.loss.quantiles is not None:  # a quantile lies away from the mean, and must stay there
        gaps = np.average(trained.y - scores_for(model, trained, threads), axis=1, weights=trained.weights)
    found = []
    for rows in parts:
        scores = scores_for(model, _at_time(rows, period.feature, period.end), threads)
        steps, curvatures = working_residuals(trained.loss, rows.y, scores)
        X = np.where(free, rows.array[:, features], np.nan)
        time = (rows.array[:, period.feature] - period.end) / period.length
        level_counts = rows.level_counts[features] * free
        found.append(
            [
                EndResiduals(X, level_counts, time, step - gap, curvature * rows.weights)
                for step, gap, curvature in zip(steps, gaps, curvatures, strict=True)
            ]
        )
    return found


def _trial(earlier: EndResiduals, later: EndResiduals) -> ForwardTrial:
    return ForwardTrial(later, np.array([line.terms(later) for line in fit_lines(earlier)]))


def _weighted_sum(lines: Sequence[Line], shares: Array) -> Forest:
    """One forest whose outputs are the level and the slope."""
    forests = []
    for line, own in zip(lines, shares.tolist(), strict=True):
        for output, (forest, share) in enumerate(zip((line.level, line.slope), own, strict=True)):
            if share:
                outputs = np.full_like(forest.outputs, output)
                forests.append(replace(forest.scaled(share), outputs=outputs, output_count=2))
    return Forest.join(forests)


def _on_all_features(forest: Forest, features: Array, width: int) -> Forest:
    """A forest that was fitted to some rising `features` of a table, for rows that have all of them."""
    before = np.searchsorted(features, np.arange(width + 1))
    binner = forest.binner
    binner = replace(binner, edge_starts=binner.edge_starts[before], level_starts=binner.level_starts[before])
    splits = forest.splits.copy()
    splits[:, LANE] = features[splits[:, LANE]]
    return replace(forest, binner=binner, splits=splits)


def _within_signs(trend: Trend, model: Model, backtest: Backtest, task: Regression, threads: int) -> Trend:
    """The trend, made to turn flat before it leads a target to a sign that it never had."""
    period = trend.period
    X = backtest.sample.array[backtest.forward[-1].held]
    X[:, period.feature] = period.end + period.length
    flat = model.raw(X, threads)
    if backtest.sample.offset is not None:
        flat += backtest.sample.offset[:, backtest.forward[-1].held]
    coefficients = np.zeros((2, len(X)))
    trend.lines.add_to(X, coefficients, threads)
    never_negative = (backtest.sample.y >= 0).all(axis=1, keepdims=True)
    never_positive = (backtest.sample.y <= 0).all(axis=1, keepdims=True)

    def wrong_share(reach: float) -> float:
        values = task.centres(flat + trend.loadings[:, None] * (coefficients[0] + reach * coefficients[1]))
        return float(((never_negative & (values < 0)) | (never_positive & (values > 0))).any(axis=0).mean())

    allowed = wrong_share(0) + _MOST_SIGN_CHANGES
    return replace(trend, reach=next(float(reach) for reach in _REACHES if wrong_share(reach) <= allowed))
