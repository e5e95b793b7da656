"""A small ensemble that helps a fit along, and is seen by no callback."""

from stagewise.boosting.binning import bin_rows, find_layout
from stagewise.boosting.control import FitControl
from stagewise.boosting.driver import FoldFit, Schedule, boost_folds
from stagewise.boosting.folds import Folds
from stagewise.boosting.trees import FoldTrees, TreeBooster
from stagewise.learners.trees.setup import TreeSettings


def boost_pilot(
    folds: Folds, settings: TreeSettings, rate: float, schedule: Schedule, max_bins: int, threads: int = 1
) -> FoldFit[FoldTrees]:
    """Boost trees on the dataset's own features, on each fold."""
    dataset = folds.dataset
    layout = find_layout(dataset, dataset.X, dataset.level_counts, max_bins, threads=1)
    bins = bin_rows(dataset, dataset.X, layout, len(folds), threads=1)
    booster = TreeBooster([bins] * len(folds), settings, rate)
    return boost_folds("pilot", booster, folds, schedule, FitControl(threads))
