"""Lines through time that are fitted to a model's residuals, and that differ from row to row."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.boosting.binning import bin_rows, find_layout
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule, boost_folds
from stagewise.boosting.folds import Fold, Folds
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.boosting.trees import TreeBooster
from stagewise.learners.trees.forest import Forest
from stagewise.learners.trees.setup import TreeSettings
from stagewise.losses.squared import SquaredError
from stagewise.runtime.arrays import Array

HALF_LIVES = (0.04, 0.1, 0.3)
"""Of the rows' weights, in lengths of the period: from a line that follows each turn to one that averages."""
_MEMORY = 7  # half-lives; older rows have under 1% of the weight, and are left out
_LEAST_LEVER = 1e-3  # keeps a residual over its distance from the mean time finite
# Few rounds of small trees: the model has the detail already, and a slope is a very noisy target.
_LEVEL_TREES = TreeSettings(
    max_depth=None, max_leaf_nodes=15, min_samples_leaf=5, l2=3.0, category_smoothing=1.0
)
_SLOPE_TREES = replace(_LEVEL_TREES, max_leaf_nodes=8)
_LEVEL_ROUNDS = 20
_SLOPE_ROUNDS = 12
_RATE = 0.2
_BINS = 255


@dataclass(frozen=True)
class EndResiduals:
    """What is left of one target when the model takes every row to lie at the end of the period.

    `X` has the features that a line may depend on. `time` is in lengths of the period, and 0 at its end.
    """

    X: Array
    level_counts: Array
    time: Array
    values: Array
    weight: Array


@dataclass(frozen=True)
class Line:
    """Trees for each row's value at the end of the period, and for its slope."""

    level: Forest
    slope: Forest

    def terms(self, rows: EndResiduals) -> Array:
        """What the level and the slope add to each row, shape (2, rows)."""
        return np.array([evaluate(self.level, rows.X), evaluate(self.slope, rows.X) * rows.time])


def evaluate(forest: Forest, X: Array) -> Array:
    """The values of a forest with one output."""
    values = np.zeros((1, len(X)))
    forest.add_to(X, values, 1)
    return values[0]


def fit_lines(rows: EndResiduals) -> list[Line]:
    """A line for each of `HALF_LIVES`, by weighted least squares. Their forests share their bins."""
    trees = _Trees(rows)
    before_last = rows.time[rows.time < rows.time.max()].max()
    least_half_life = (rows.time.max() - before_last) / 3  # so that two instants have weight
    return [_fit_line(rows, trees, max(half_life, least_half_life)) for half_life in HALF_LIVES]


def _fit_line(rows: EndResiduals, trees: "_Trees", half_life: float) -> Line:
    """Backfit: the levels beside one common slope, then each row's slope, then the levels again."""
    ages = (rows.time.max() - rows.time) / half_life
    recent = ages <= _MEMORY
    weight = rows.weight * 0.5 ** np.minimum(ages, 2 * _MEMORY)
    lever = rows.time - np.average(rows.time, weights=weight)
    lever[np.abs(lever) < _LEAST_LEVER] = _LEAST_LEVER
    common_slope = np.average(rows.values / lever, weights=weight * lever**2)
    level = trees.fit(rows.values - common_slope * lever, weight, recent, _LEVEL_TREES, _LEVEL_ROUNDS)
    left = rows.values - evaluate(level, rows.X)
    slope = trees.fit(left / lever, weight * lever**2, recent, _SLOPE_TREES, _SLOPE_ROUNDS)
    detrended = rows.values - evaluate(slope, rows.X) * rows.time
    return Line(trees.fit(detrended, weight, recent, _LEVEL_TREES, _LEVEL_ROUNDS), slope)


class _Trees:
    """Fits least-squares trees to one set of rows, which it bins once."""

    def __init__(self, rows: EndResiduals) -> None:
        numbers = RowNumbers.local(len(rows.X))
        self._dataset = Dataset(rows.X, rows.level_counts, rows.values[None], SquaredError(), numbers)
        layout = find_layout(self._dataset, rows.X, rows.level_counts, _BINS, threads=1)
        self._bins = bin_rows(self._dataset, rows.X, layout, folds=1, threads=1)

    def fit(self, target: Array, weight: Array, train: Array, settings: TreeSettings, rounds: int) -> Forest:
        """A forest whose first tree also holds the target's mean."""
        dataset = replace(self._dataset, y=target[None], weight=weight / weight.mean()).started()
        folds = Folds(dataset, [Fold(train, np.empty(0, np.intp))])
        booster = TreeBooster([self._bins], settings, _RATE)
        forest = boost_folds("trend", booster, folds, Schedule(rounds), FitControl()).model.mean()
        values = forest.values.copy()
        values[: forest.starts[1] + 1] += dataset.base[0]
        return replace(forest, values=values)
