"""Finding a few targets that are so far out that they decide the fit."""

import numpy as np
from scipy.special import xlogy

from stagewise.boosting.dataset import Dataset
from stagewise.losses.squared import SquaredError
from stagewise.losses.tweedie import TweedieLoss
from stagewise.runtime.arrays import Array

# A wild target lies this many times as far from the median as all but a twentieth of those that differ
# from it. Of a lognormal with a log-deviation of 1, that is one value in 10,000.
_WILDNESS = 10
_USUAL_SHARE = 0.95
_LEAST_ROWS = 20
_DOMINANT = 0.5  # of the loss
_MOST_TARGETS = 20  # bounds the time


def wild_target_notes(dataset: Dataset, chosen: Array) -> list[str]:
    """A sentence for the first target that a few rows dominate. `chosen` is a sample of the rows."""
    loss = dataset.loss
    if isinstance(loss, TweedieLoss):
        power = loss.power
    elif type(loss) is SquaredError:
        power = 0.0
    else:
        return []
    for target in range(min(len(dataset.y), _MOST_TARGETS)):
        count, share = _wild_share(dataset, chosen, target, power)
        if share > _DOMINANT:
            rows = "One wild value" if count == 1 else f"{count:,} wild values"
            which = "the target" if len(dataset.y) == 1 else f"target {target}"
            return [
                f"{rows} of {which} {'makes' if count == 1 else 'make'} up {share:.0%} of the loss: "
                "correct any errors, or fit with a loss that bears them, "
                "'absolute_error' or the milder 'huber'."
            ]
    return []


def _wild_share(dataset: Dataset, chosen: Array, target: int, power: float) -> tuple[int, float]:
    """How many rows are wild, and their share of the deviance about the others' mean."""
    rows = dataset.rows
    y = dataset.y[target, : dataset.size]
    sample = rows.gather(y, chosen)
    median = np.median(sample)
    distances = np.abs(sample - median)
    if np.count_nonzero(distances) < _LEAST_ROWS:
        return 0, 0.0
    reach = _WILDNESS * np.quantile(distances[distances > 0], _USUAL_SHARE, method="lower")
    positions = np.flatnonzero((y > median + reach) | (y < median - reach))
    wild = rows.gather(y, positions)
    if not len(wild):
        return 0, 0.0
    tame = distances <= reach
    weight = rows.gather(dataset.weights, chosen)[tame]
    mean = np.average(sample[tame], weights=weight)
    of_tame = (_deviances(sample[tame], mean, power) * weight).sum() * dataset.total / len(sample)
    of_wild = (_deviances(wild, mean, power) * rows.gather(dataset.weights, positions)).sum()
    return len(wild), float(of_wild / (of_wild + of_tame))


def _deviances(y: Array, mean: float, power: float) -> Array:
    """Half of each row's Tweedie deviance. Power 0 is squared error."""
    if power == 0:
        return np.square(y - mean) / 2
    ratio = y / mean
    if power == 1:
        return xlogy(ratio, ratio) - ratio + 1
    if power == 2:
        return ratio - np.log(ratio) - 1
    return ratio ** (2 - power) / ((1 - power) * (2 - power)) - ratio / (1 - power) + 1 / (2 - power)
