"""One tree ensemble's features, in which statistics stand for a category of more than 255 levels."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Fold, Folds
from stagewise.features.target_encoding import CrossFitter, Levels
from stagewise.learners.matrices import MatrixOrBlocks, take_columns
from stagewise.learners.trees.binning import MOST_LEVELS
from stagewise.models.derived import DerivedFeatures, TargetEncoding
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array


@dataclass(frozen=True)
class LargeCategories:
    """The `replaced` categories, and the `derived` features that take their place."""

    dataset: Dataset
    replaced: list[int]
    derived: DerivedFeatures
    columns: dict[int, Array]
    levels: dict[int, Levels]
    """Of the categories whose statistics come from this dataset's targets."""
    fitter: CrossFitter | None

    @property
    def level_counts(self) -> Array:
        """Those of the table's features and the derived ones, with 0 for the replaced."""
        counts = np.append(self.dataset.level_counts, np.zeros(len(self.derived.parents), np.int64))
        counts[self.replaced] = 0
        return counts

    def matrix(self, number: int, fold: Fold) -> MatrixOrBlocks:
        """The table's features, then the statistics that the rows of one fold see."""
        if not self.replaced:
            return self.dataset.X
        return self.derived.extended(self.dataset.X, self.statistics(number, fold))

    def statistics(self, number: int, fold: Fold) -> Array:
        """The statistics that the rows of one fold see, one a row."""
        parts = [self._statistics(table, number, fold) for table in self.derived.statistics]
        none = np.empty((0, self.dataset.X.shape[0]))
        return np.concatenate([none, *parts], dtype=np.float32, casting="unsafe")

    def _statistics(self, table: TargetEncoding, number: int, fold: Fold) -> Array:
        """One category's statistics, one a row. Those that came from other rows need no cross-fitting."""
        feature = int(table.features[0])
        if self.fitter is None or feature not in self.levels:
            column = self.columns[feature][:, None]
            return table.look_up(np.broadcast_to(column, (len(column), feature + 1))).T
        return self.fitter.statistics(self.levels[feature], number, fold)


def encode_large_categories(folds: Folds, seed: int, earlier: Model | None) -> LargeCategories:
    """Find and encode them. Trees that follow an `earlier` model's see each category as those did."""
    dataset = folds.dataset
    large = dataset.level_counts > MOST_LEVELS
    known: dict[int, TargetEncoding] = {}
    if earlier is not None:
        large &= ~earlier.forest.binner.categorical[: len(large)]
        known = {int(s.features[0]): s for s in (earlier.derived.statistics if earlier.derived else ())}
    replaced = list(dict.fromkeys([*known, *np.flatnonzero(large).tolist()]))
    if not replaced:
        return LargeCategories(dataset, [], DerivedFeatures.of_statistics(len(large)), {}, {}, None)
    columns = dict(zip(replaced, take_columns(dataset.X, np.array(replaced), np.float32), strict=True))
    fitter = CrossFitter(dataset, folds.in_time_order, seed)
    levels = {feature: Levels.of(dataset, (feature,), columns) for feature in replaced}
    tables = {feature: fitter.table(own) for feature, own in levels.items()}
    for feature, table in known.items():
        if not _may_replace(tables[feature], table):
            tables[feature] = table
            del levels[feature]
    derived = DerivedFeatures.of_statistics(len(large), tuple(tables.values()))
    return LargeCategories(dataset, replaced, derived, columns, levels, fitter)


def _may_replace(table: TargetEncoding, earlier: TargetEncoding) -> bool:
    """Whether the earlier trees are unaffected: their table is the same, or was emptied as unused."""
    if table.values.shape[1] != earlier.values.shape[1]:
        return False
    same = np.array_equal(table.keys, earlier.keys) and np.allclose(table.values, earlier.values)
    return same or not earlier.values.any()
