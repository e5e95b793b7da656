"""The training rows that the checks look at."""

from dataclasses import dataclass

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.learners.matrices import Matrix, densified, require_dense
from stagewise.runtime.arrays import Array

# A fifth of the rows, within these bounds, takes about a hundredth of a quick fit's time to summarize.
_SAMPLED_SHARE = 0.2
_LEAST_ROWS = 4000
_MOST_ROWS = 50_000
_MOST_CELLS = 2**23  # 64 MB
_CHANCE_REPEATS = 5  # with this many expected of evenly drawn numbers, having none is no accident


@dataclass(frozen=True)
class TrainingSample:
    """X has the features of some rows of all workers, in order. `chosen` are the positions of this one's."""

    dataset: Dataset
    chosen: Array
    X: Matrix

    @classmethod
    def of(cls, dataset: Dataset) -> "TrainingSample":
        size = min(_SAMPLED_SHARE * dataset.total, _MOST_ROWS, _MOST_CELLS / dataset.X.shape[1])
        chosen = dataset.rows.sample(max(_LEAST_ROWS, int(size)), seed=13)
        return cls(dataset, chosen, dataset.rows.gather(dataset.X, chosen))

    def columns(self, features: Array) -> Array:
        """Some features, one a row."""
        return np.ascontiguousarray(densified(self.X[:, features]).T, np.float64)

    def identifiers(self) -> list[int]:
        """The features that surely are ids, and not measurements that merely seldom repeat."""
        dataset = self.dataset
        return [
            at
            for at in dataset.identifiers
            if dataset.level_counts[at] or _is_counted_off(require_dense(self.X)[:, at])
        ]


def _is_counted_off(column: Array) -> bool:
    """Whether whole numbers rise from row to row, or lie too close together to all differ by chance."""
    values = column[np.isfinite(column)].astype(np.float64)
    distinct = np.unique(values)
    if len(distinct) < 2 or len(distinct) < len(values) or (values != np.floor(values)).any():
        return False
    expected_repeats = len(values) ** 2 / (2 * np.ptp(distinct))
    return bool((values == distinct).all() or expected_repeats >= _CHANCE_REPEATS)
