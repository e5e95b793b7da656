"""From risk scores to survival curves. They are fitted to held-out scores, or they would be too sharp."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads a subpackage on first use, so prediction does not wait for one

from stagewise.losses.base import RowInfo
from stagewise.losses.survival.aft import NOISES, fit_line, negative_log_likelihood, standardised
from stagewise.losses.survival.cox import CoxLoss, RiskSets
from stagewise.runtime.arrays import Array, expect
from stagewise.storage.privacy import MIN_ROWS
from stagewise.storage.registry import record

_MOST_STEPS = 200  # each then holds half a percent of the events, within which a line is close
_LARGEST_SCORE = 100.0  # from the average row's; keeps hazards finite
_STEEPEST = 10.0  # a few rounds at a small rate give scores that are this much too flat
_LEAST_EVIDENCE = 4.5  # in log likelihood: three standard errors


class Curves(ABC):
    """A survival curve for every score."""

    slope: float
    """What the scores are multiplied by, to be as sharp as held-out rows bear out."""

    @abstractmethod
    def cumulative_hazard(self, scores: Array, times: Array) -> Array:
        """Minus the log of the chance of no event up to and including a time. The arguments broadcast."""

    @abstractmethod
    def median(self, scores: Array) -> Array:
        """The time at which each score's curve falls to one half."""

    def survival(self, scores: Array, times: Array) -> Array:
        """Shape (scores, times)."""
        return np.exp(-self.cumulative_hazard(scores[:, None], times))


@record("baseline_hazard", "times hazard jumps events late_rate centre slope")
@dataclass(frozen=True, eq=False)
class BaselineHazard(Curves):
    """The cumulative `hazard` of a row whose score is `centre`, as a line through points at rising `times`.

    Each point stands for five rows or more, of which some have `events`. Where those are tied, the hazard
    `jumps` up to the point. Past the last point it rises at `late_rate`. A score multiplies the hazard by
    exp(slope * (score - centre)).
    """

    times: Array
    hazard: Array
    jumps: Array
    events: Array
    late_rate: float
    centre: float
    slope: float

    def __post_init__(self) -> None:
        expect(self.times, "the times of the baseline hazard", np.float64, None)
        expect(self.hazard, "the baseline hazard", np.float64, len(self.times))
        expect(self.jumps, "the jumps of the baseline hazard", np.float64, len(self.times))
        expect(self.events, "the events of the baseline hazard", np.int64, len(self.times))
        rises = np.diff([self.times, self.hazard], prepend=0)
        amounts = np.concatenate([*rises, self.jumps, [self.late_rate, self.slope]])
        if not (len(self.times) and np.isfinite([*amounts, self.centre]).all() and amounts.min() >= 0):
            raise ValueError("the baseline hazard is not valid")

    def _points(self) -> tuple[Array, Array]:
        """The corners of the line: the origin, and then the foot and the top of each jump."""
        times = np.append(0, np.repeat(self.times, 2))
        hazard = np.append(0, np.column_stack([self.hazard - self.jumps, self.hazard]))
        return times, np.maximum.accumulate(hazard)

    def _risk(self, scores: Array) -> Array:
        return _relative_risk(self.slope * (scores - self.centre))

    def cumulative_hazard(self, scores: Array, times: Array) -> Array:
        late = self.late_rate * np.maximum(times - self.times[-1], 0)
        return self._risk(scores) * (np.interp(times, *self._points()) + late)

    def median(self, scores: Array) -> Array:
        times, hazard = self._points()
        needed = np.log(2) / self._risk(scores)
        with np.errstate(divide="ignore", invalid="ignore"):
            late = times[-1] + (needed - hazard[-1]) / self.late_rate
        return np.where(needed > hazard[-1], late, np.interp(needed, hazard, times))


def _relative_risk(scores: Array) -> Array:
    return np.exp(np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE))


def fit_baseline_hazard(y: Array, weight: Array, scores: Array) -> BaselineHazard:
    """Summarise the hazard of at least `MIN_ROWS` rows."""
    centre = float(np.average(scores, weights=weight))
    loss = CoxLoss().bind(RowInfo(y, weight / weight.mean(), None))
    slope = _slope(loss, y, scores - centre)
    sets = loss.risk_sets
    cumulative = np.append(0, np.cumsum(sets.hazard_steps(_relative_risk(slope * (scores - centre)))))
    groups = _event_groups(sets)
    points = [_point(y[0, rows], cumulative, sets.stop[rows]) for rows in groups]
    # The rows that were followed longest show for how long the curve stays up after the last events.
    longest = np.argsort(y[0], kind="stable")[-MIN_ROWS:]
    if not groups or y[0, longest[0]] > y[0, groups[-1]].max():
        groups.append(longest)
        points.append((_mean(y[0, longest]), _mean(cumulative[sets.stop[longest]]), 0.0))
    times, hazard, jumps = map(np.array, zip(*points, strict=True))
    events = np.array([y[1, rows].sum() for rows in groups], np.int64)
    baseline = BaselineHazard(times, hazard, jumps, events, 0.0, centre, slope)
    if (halfway := times[-1] / 2) == 0:
        return baseline
    later_hazard = hazard[-1] - baseline.cumulative_hazard(np.array(centre), halfway)
    return replace(baseline, late_rate=max(0.0, float(later_hazard / halfway)))


def _point(times: Array, cumulative: Array, stops: Array) -> tuple[float, float, float]:
    """The time, the cumulative hazard and its jump, for a group of events in order of time."""
    middle = len(times) // 2
    tied = np.count_nonzero(times == times[middle])
    if tied >= MIN_ROWS and 2 * tied > len(times):
        top = cumulative[stops[middle]]
        return times[middle], top, top - cumulative[stops[0] - 1]
    return _mean(times), _mean(cumulative[stops]), 0.0


def _mean(values: Array) -> float:
    """The mean, which rounding never takes outside the values' range."""
    return float(np.clip(values.mean(), values.min(), values.max()))


def _event_groups(sets: RiskSets) -> list[Array]:
    """The rows with events, cut in order of time into groups of `MIN_ROWS` or more. Ties stay together."""
    total = len(sets.event_rows)
    if total < MIN_ROWS:
        return []
    size = max(MIN_ROWS, total // _MOST_STEPS)
    ends = np.cumsum(np.bincount(sets.event_places))
    cuts = [0]
    while cuts[-1] + size <= total:
        cuts.append(int(ends[np.searchsorted(ends, cuts[-1] + size)]))
    if total - cuts[-1] < MIN_ROWS:
        cuts.pop()
    return np.split(sets.event_rows[np.argsort(sets.event_places, kind="stable")], cuts[1:])


def _slope(loss: CoxLoss, y: Array, scores: Array) -> float:
    """What to multiply the scores by: 1, unless these rows clearly show them too sharp or too flat."""
    weight = loss.risk_sets.weight
    effective_rows = weight.sum() ** 2 / np.square(weight).sum()

    def total(slope: float) -> float:
        return float(np.average(loss.values(y, slope * scores[None]), weights=weight) * effective_rows)

    found = scipy.optimize.minimize_scalar(
        total, bounds=(0, _STEEPEST), method="bounded", options={"xatol": 1e-3}
    )
    return float(found.x) if total(1.0) - found.fun > _LEAST_EVIDENCE else 1.0


@record("time_distribution", "family intercept slope scale")
@dataclass(frozen=True)
class TimeDistribution(Curves):
    """log T = -(intercept + slope * score) + scale * noise, where `family` is a key of `NOISES`."""

    family: str
    intercept: float
    slope: float
    scale: float

    def __post_init__(self) -> None:
        finite = np.isfinite([self.intercept, self.slope, self.scale]).all()
        if not (self.family in NOISES and finite and self.slope >= 0 and self.scale > 0):
            raise ValueError("the distribution of the times is not valid")

    def cumulative_hazard(self, scores: Array, times: Array) -> Array:
        noise = standardised(times, self.intercept + self.slope * scores, self.scale)
        return -NOISES[self.family].log_survival(noise)

    def median(self, scores: Array) -> Array:
        return np.exp(self.scale * NOISES[self.family].median - self.intercept - self.slope * scores)

    def losses(self, y: Array, scores: Array) -> Array:
        """Each row's negative log likelihood."""
        return negative_log_likelihood(
            y, self.intercept + self.slope * scores, self.scale, NOISES[self.family]
        )


def fit_time_distribution(y: Array, weight: Array, scores: Array) -> TimeDistribution:
    """The family, line and scale under which these rows are likeliest."""
    fits = {family: fit_line(y, weight, scores, noise) for family, noise in NOISES.items()}
    family = min(fits, key=lambda family: fits[family].loss)
    return TimeDistribution(family, fits[family].intercept, fits[family].slope, fits[family].scale)
