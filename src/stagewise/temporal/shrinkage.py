"""How much of each line through time the evidence supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.temporal.lines import EndResiduals, Line, evaluate

# What candidates take of a line. Having no slope at all is tried apart from these.
_LEVEL_SHARES = (0.0, 0.5, 1.0)
_SLOPE_SHARES = (0.5, 1.0)
# A candidate with 12% more squared error gets half the weight. A few folds cannot pick a single winner.
_SHARPNESS = 6.0
_LEAST_GAIN = 0.01  # of the squared error; less is not worth a change to the model
_LATEST_LOSS = 0.15  # of the squared error; a slope that costs the latest fold more has come to an end
_DRIFT_BLOCKS = 12  # long enough to average the noise out, and enough of them for a t statistic
_LEAST_DRIFT_BLOCKS = 6
_LEAST_DRIFT = 3.5  # standard errors, which about one random walk in sixty reaches
_STEEPEST_SLOPE = 2.0  # times that of the shortest memory, which is noisy but first to see growth end
_PACE_MARGIN = 3.0  # median deviations, or about two standard deviations
_SHORT_BLOCKS = 24  # short enough to show a swing, or the end of a drift
_LARGEST_LEVEL = 3.0  # times the largest that a fold has tried


@dataclass(frozen=True)
class ForwardTrial:
    """One forward fold: its held-out `rows`, and the `terms` of its lines there, (lines, 2, rows)."""

    rows: EndResiduals
    terms: Array

    def correction(self, shares: Array) -> Array:
        """What the lines add to each row, given the shares of their levels and slopes, (lines, 2)."""
        return np.einsum("lt,ltr->r", shares, self.terms)

    def log_error(self, shares: Array) -> float:
        """The logarithm of the mean squared error that is left."""
        error = np.average((self.rows.values - self.correction(shares)) ** 2, weights=self.rows.weight)
        return float(np.log(max(error, np.finfo(float).tiny)))


def choose_shares(
    rows: EndResiduals, lines: Sequence[Line], trials: Sequence[ForwardTrial], direction: int
) -> Array:
    """The share of each line's level and slope, shape (lines, 2); zeros if later rows gain nothing.

    Slopes must pass a test against a random walk, and still hold in the latest fold. A `direction` of +1
    or -1 admits only terms of that sign.
    """
    limits = np.zeros((len(lines), 2))
    limits[:, 0] = _level_limits(rows, lines, trials)
    if _drifts_steadily(rows, lines[-1]):
        limits[:, 1] = _slope_limits(lines, trials)
        limits *= _remaining_pace(rows, lines[-1])
    if direction:
        signs = [[evaluate(one, rows.X[:1])[0] for one in (line.level, line.slope)] for line in lines]
        limits *= direction * np.array(signs) > 0
    chosen = np.zeros(limits.shape)
    levels_alone = _average_of_candidates(trials, limits * [1, 0])
    if _mean_error(trials, levels_alone) < _mean_error(trials, chosen) - _LEAST_GAIN:
        chosen = levels_alone
    with_slopes = _average_of_candidates(trials, limits)
    gains = _mean_error(trials, with_slopes) < _mean_error(trials, chosen) - _LEAST_GAIN
    goes_on = trials[-1].log_error(with_slopes) < trials[-1].log_error(chosen) + _LATEST_LOSS
    return with_slopes if gains and goes_on else chosen


def _mean_error(trials: Sequence[ForwardTrial], shares: Array) -> float:
    """Each fold counts twice as much as the one before it."""
    errors = [trial.log_error(shares) for trial in trials]
    return float(np.average(errors, weights=2.0 ** np.arange(len(trials))))


def _average_of_candidates(trials: Sequence[ForwardTrial], limits: Array) -> Array:
    """Average some shares of each single line, up to its `limits`, with more weight on the better ones."""
    candidates = []
    for line, level, slope in product(range(len(limits)), _LEVEL_SHARES, _SLOPE_SHARES):
        shares = np.zeros(limits.shape)
        shares[line] = limits[line] * [level, slope]
        candidates.append(shares)
    errors = np.array([_mean_error(trials, shares) for shares in candidates])
    return np.average(candidates, axis=0, weights=np.exp(-_SHARPNESS * (errors - errors.min())))


def _level_limits(rows: EndResiduals, lines: Sequence[Line], trials: Sequence[ForwardTrial]) -> Array:
    """A level takes the latest rows' departure from the line for a passing one, and undoes it.

    That is wrong as far as departures have lasted, and for one far larger than any before: a new level.
    """
    left = rows.values - lines[-1].terms(rows).sum(axis=0)
    means = _block_means(rows.time, left, rows.weight, _SHORT_BLOCKS)
    steps = np.arange(len(means))
    means -= np.polyval(np.polyfit(steps, means, 1), steps)
    persistence = means[1:] @ means[:-1] / (means @ means or 1)
    sizes = np.array([np.mean(evaluate(line.level, trials[-1].rows.X) ** 2) for line in lines])
    tried = np.max([np.mean(trial.terms[:, 0] ** 2, axis=1) for trial in trials], axis=0)
    return np.clip(1 - persistence, 0, 1) * (sizes <= _LARGEST_LEVEL**2 * tried)


def _slope_limits(lines: Sequence[Line], trials: Sequence[ForwardTrial]) -> Array:
    """Ones, or less for lines that are far steeper than the one with the shortest memory."""
    slopes = np.array([evaluate(line.slope, trials[-1].rows.X) for line in lines])
    sizes = np.square(slopes).sum(axis=1)
    recent = np.divide(slopes @ slopes[0], sizes, out=np.zeros(len(lines)), where=sizes > 0)
    if recent[-1] <= 0:  # the series has turned
        return np.zeros(len(lines))
    return np.clip(_STEEPEST_SLOPE * recent, 0, 1)


def _steps_along(rows: EndResiduals, line: Line, blocks: int) -> Array:
    """How far the rows move along the line's slopes, from each of `blocks` stretches to the next."""
    slopes = evaluate(line.slope, rows.X)
    moving = slopes != 0
    if not moving.any():
        return np.empty(0)
    progress = (rows.values - evaluate(line.level, rows.X))[moving] / slopes[moving]
    weight = (rows.weight * slopes**2)[moving]
    return np.diff(_block_means(rows.time[moving], progress, weight, blocks))


def _drifts_steadily(rows: EndResiduals, line: Line) -> bool:
    """Whether the rows have moved along the line more steadily than a random walk would."""
    steps = _steps_along(rows, line, _DRIFT_BLOCKS)
    if len(steps) + 1 < _LEAST_DRIFT_BLOCKS:
        return False
    return bool(steps.mean() * np.sqrt(len(steps)) > _LEAST_DRIFT * steps.std(ddof=1))


def _remaining_pace(rows: EndResiduals, line: Line) -> float:
    """The share of a steady drift that may be left: under 1 if the last step falls clearly short of it."""
    steps = _steps_along(rows, line, _SHORT_BLOCKS)
    usual = np.median(steps)
    margin = _PACE_MARGIN * np.median(np.abs(steps - usual))
    return float(np.clip((steps[-1] + margin) / usual, 0, 1)) if usual > 0 else 1.0


def _block_means(time: Array, values: Array, weight: Array, count: int) -> Array:
    """The weighted means in `count` equal stretches of the period, without the empty ones."""
    blocks = np.clip(((time + 1) * count).astype(np.intp), 0, count - 1)
    totals = np.bincount(blocks, weight)
    return np.bincount(blocks, weight * values)[totals > 0] / totals[totals > 0]
