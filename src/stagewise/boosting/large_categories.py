"""One tree ensemble's features, in which statistics stand for a category of more than 255 levels."""

from collections.abc import Iterator

import numpy as np

from stagewise.boosting.derived import Derived, Statistic
from stagewise.boosting.folds import Fold, Judges, time_ordered
from stagewise.boosting.model import TableModel
from stagewise.boosting.statistics import CrossFitter, Levels
from stagewise.learners.matrices import Blocks, Matrix, blocks_of, take_columns
from stagewise.learners.trees.binning import MOST_LEVELS
from stagewise.runtime.arrays import Array


class LargeCategories:
    """The `replaced` categories, and the `derived` features that take their place.

    Trees that follow an `earlier` model's see each category as those did.
    """

    def __init__(self, judges: Judges, seed: int, earlier: TableModel | None) -> None:
        self.problem = problem = judges.problem
        large = problem.level_counts > MOST_LEVELS
        known: dict[int, Statistic] = {}
        if earlier is not None:
            large &= ~earlier.forest.binner.categorical[: len(large)]
            known = {int(s.features[0]): s for s in (earlier.derived.statistics if earlier.derived else ())}
        self.replaced = list(dict.fromkeys([*known, *np.flatnonzero(large).tolist()]))
        self._columns = dict(
            zip(self.replaced, take_columns(problem.X, np.array(self.replaced), np.float32), strict=True)
        )
        self._levels: dict[int, Levels] = {}
        self._tables: dict[int, Statistic] = {}
        if self.replaced:
            in_time = judges.holds_training_rows and problem.peers.count == 1 and time_ordered(judges.folds)
            self._fitter = CrossFitter(problem, in_time, seed)
        for feature in self.replaced:
            levels = Levels.of(problem, (feature,), self._columns)
            table = self._fitter.table(levels)
            if feature in known and not _may_replace(table, known[feature]):
                self._tables[feature] = known[feature]
            else:
                self._tables[feature] = table
                self._levels[feature] = levels
        self.derived = Derived.of_statistics(len(large), tuple(self._tables.values()))
        self.level_counts = np.append(problem.level_counts, np.zeros(len(self.derived.parents), np.int64))
        self.level_counts[self.replaced] = 0

    def matrix(self, number: int, fold: Fold) -> Matrix:
        """The table's features, then the statistics that the rows of one fold see."""
        X = self.problem.X
        if not self.replaced:
            return X
        parts = [self._statistics(feature, number, fold) for feature in self.replaced]
        statistics = np.concatenate(parts, dtype=np.float32, casting="unsafe")

        def read() -> Iterator[Array]:
            for start, block in blocks_of(X, small=True):
                yield self.derived.extend(block, statistics[:, start : start + len(block)])

        return Blocks((X.shape[0], len(self.level_counts)), read)

    def _statistics(self, feature: int, number: int, fold: Fold) -> Array:
        """One category's statistics, one a row. Those that came from other rows need no cross-fitting."""
        if feature not in self._levels:
            column = self._columns[feature][:, None]
            return self._tables[feature].look_up(np.broadcast_to(column, (len(column), feature + 1))).T
        means = self._fitter.means(self._levels[feature], number, fold)
        if self._fitter.in_time:
            return means
        return np.vstack([means, self._fitter.counts(self._levels[feature])])


def _may_replace(table: Statistic, earlier: Statistic) -> bool:
    """Whether the earlier trees are unaffected: their table is the same, or was emptied as unused."""
    if table.values.shape[1] != earlier.values.shape[1]:
        return False
    same = np.array_equal(table.keys, earlier.keys) and np.allclose(table.values, earlier.values)
    return same or not earlier.values.any()
