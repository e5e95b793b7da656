"""The terms of a fitted additive model. Each has a row of `values` for each output."""

from dataclasses import dataclass

import numpy as np

from stagewise.learners.additive.knots import level_slots, position_among
from stagewise.runtime.arrays import Array, expect, expect_within, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.storage.registry import record

_BLOCK_ROWS = 256  # few enough that their features stay in the cache from one curve to the next


def _expect_rising(array: Array, name: str) -> None:
    expect(array, name, np.float64, None)
    if not (np.isfinite(array).all() and (array[1:] > array[:-1]).all()):
        raise ValueError(f"{name} do not rise")


@record("additive_curve", "feature knots values")
@dataclass(frozen=True, eq=False)
class Curve:
    """A number's effect: straight between knots, and flat past the ends. The last value is for NaN."""

    feature: int
    knots: Array
    values: Array

    def __post_init__(self) -> None:
        _expect_rising(self.knots, "the knots")
        expect(self.values, "a curve", np.float64, None, len(self.knots) + 1)
        if len(self.knots) < 2:
            raise ValueError("a curve has too few knots")

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    def __call__(self, column: Array) -> Array:
        """Return the effect at these values, of shape (outputs, rows)."""
        effects = np.zeros((len(self.values), len(column)))
        PackedCurves((self,)).add_to(column[:, None], effects)
        return effects


@record("additive_levels", "feature values")
@dataclass(frozen=True, eq=False)
class LevelEffects:
    """A category's effect. The last value is for a missing or unknown level."""

    feature: int
    values: Array

    def __post_init__(self) -> None:
        expect(self.values, "the effects of levels", np.float64, None, None)

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    def __call__(self, column: Array) -> Array:
        """Return the effect of these codes, of shape (outputs, rows)."""
        return self.values.take(level_slots(column, self.values.shape[1] - 1), axis=1)


@record("additive_axis", "feature edges level_cells")
@dataclass(frozen=True, eq=False)
class Axis:
    """How one feature of a pair is cut into cells.

    A number has `edges`: a cell holds values from one edge up to the next, and the last cell holds NaN.
    A category has `level_cells`: the cell of each level, and then that of a missing or unknown one.
    """

    feature: int
    edges: Array | None
    level_cells: Array | None

    def __post_init__(self) -> None:
        if self.edges is not None:
            _expect_rising(self.edges, "the edges")
        else:
            expect(self.level_cells, "the cells of levels", np.int64, None)
            assert self.level_cells is not None
            expect_within(self.level_cells, "a cell", 0, len(self.level_cells))

    @property
    def size(self) -> int:
        """The number of cells."""
        if self.edges is not None:
            return len(self.edges) + 2
        assert self.level_cells is not None
        return int(self.level_cells.max()) + 1

    @property
    def ordered(self) -> int:
        """How many of the cells, from the first, are in order."""
        return 0 if self.edges is None else self.size - 1

    def __call__(self, column: Array) -> Array:
        """Return the cell of each value."""
        if self.edges is not None:
            return np.where(np.isnan(column), self.size - 1, np.searchsorted(self.edges, column, "right"))
        assert self.level_cells is not None
        return self.level_cells[level_slots(column, len(self.level_cells) - 1)]


@record("additive_surface", "first second values")
@dataclass(frozen=True, eq=False)
class Surface:
    """A pair's effect, constant on each cell. `values` has shape (outputs, first's cells, second's cells)."""

    first: Axis
    second: Axis
    values: Array

    def __post_init__(self) -> None:
        expect(self.values, "a surface", np.float64, None, self.first.size, self.second.size)

    @property
    def features(self) -> tuple[int, ...]:
        return (self.first.feature, self.second.feature)

    def __call__(self, first: Array, second: Array) -> Array:
        """Return the effect at these values of the two features, of shape (outputs, rows)."""
        return self.values[:, self.first(first), self.second(second)]


Term = Curve | LevelEffects | Surface


@kernel
def _add_curves(X: Array, starts: Array, knots: Array, values: Array, scores: Array) -> None:
    for begin in range(0, len(X), _BLOCK_ROWS):
        for curve in range(X.shape[1]):
            first = starts[curve]
            own_knots = knots[first : starts[curve + 1] - 1]
            for i in range(begin, min(begin + _BLOCK_ROWS, len(X))):
                position = position_among(X[i, curve], own_knots)
                slot = first + int(position)
                share = position - int(position)
                for k in range(len(scores)):
                    scores[k, i] += values[k, slot] + share * (values[k, slot + 1] - values[k, slot])


class PackedCurves:
    """One curve or more, end to end, so that one call evaluates them all."""

    def __init__(self, curves: tuple[Curve, ...]) -> None:
        self._starts = np.cumsum([0, *(len(curve.knots) + 1 for curve in curves)])
        self._knots = np.concatenate([np.append(curve.knots, np.nan) for curve in curves])
        spare = np.zeros((len(curves[0].values), 1))  # read, with a share of zero, for the last curve's NaN
        self._values = np.ascontiguousarray(np.hstack([*(curve.values for curve in curves), spare]))

    def add_to(self, X: Array, scores: Array) -> None:
        """Add each curve's effect, at its own column of `X`, to the scores."""
        _add_curves(for_kernel(X, np.float64), self._starts, self._knots, self._values, scores)
