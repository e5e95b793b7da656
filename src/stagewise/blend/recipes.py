"""How the default model spends its time: its folds, and the settings of its trees, by the table's size."""

from dataclasses import dataclass, replace

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Folds, fold_counts
from stagewise.boosting.trees import Rate, RisingRate
from stagewise.learners.trees.setup import TreeSettings

GREEDY, RANDOM, KERNEL, ON_KERNEL = "trees", "random trees", "kernel", "trees on kernel"
COMBINED = "trees on combinations"
WORDS = "words"
ON_WORDS = "trees on words"
BLENDED_ROWS = 4_000_000
"""Past this many rows there are only greedy trees, to bound the memory."""
SAMPLED_ROWS = 750_000
"""Past this many rows, a sample of under half of them chooses splits as well as more would."""
_SMALL_ROWS, _ROWS_FOR_ALL_FOLDS, _LARGE_ROWS = 8000, 60_000, 150_000
_FEW_HELD = 0.15  # above the share that the default holds out of SAMPLED_ROWS
_MOST_ROUNDS = 5000
_DISTANCE = 12  # rounds times rate, by when trees have usually made most of their gain


@dataclass(frozen=True)
class TreeRecipe:
    settings: TreeSettings
    rate: Rate
    schedule: Schedule


def blend_fold_counts(dataset: Dataset) -> tuple[int, int]:
    """Into how many parts the rows are dealt, and how many of those are held out in turn."""
    rows = dataset.total
    if rows > _LARGE_ROWS or dataset.on_cluster:
        return fold_counts(rows, rows_for_all_folds=0)
    return 5, 5 if rows <= _ROWS_FOR_ALL_FOLDS else 2


def held_rows_add_little(folds: Folds) -> bool:
    """Whether leaves would hardly change with the held-out rows: a few of very many, none of them heavy."""
    dataset = folds.dataset
    few = folds.total < _FEW_HELD * dataset.total and len(folds) == 1
    return few and dataset.total > SAMPLED_ROWS and dataset.weight is None and not folds.in_time_order


def tree_recipe(name: str, dataset: Dataset, given: TreeSettings) -> TreeRecipe:
    """The recipe of one member. `given` holds the seed and the user's constraints."""
    rows = dataset.total
    leaves, rate = (31, 0.04) if rows <= _SMALL_ROWS else (63, 0.06) if rows <= _LARGE_ROWS else (127, 0.1)
    if name in (GREEDY, COMBINED) and rows <= _LARGE_ROWS and not dataset.on_cluster:
        leaves //= 3  # the other members have large trees, and a blend gains from their differences
    settings = replace(
        given,
        max_depth=None,
        max_leaf_nodes=leaves,
        min_samples_leaf=min(4, 1 + rows // 25),
        max_features=0.5,
        subsample="auto" if rows > SAMPLED_ROWS else 0.8,
        l2=3.0 if dataset.loss.unit_hessian else 1.0,
        category_smoothing=10.0,
    )
    if name == RANDOM:
        least = min(2, settings.min_samples_leaf)
        settings = replace(settings, random_cuts=True, max_features=1.0, min_samples_leaf=least, l2=1.0)
        rate *= 1.6
    if rows > BLENDED_ROWS:  # with no rows to count, a row's derivatives still fit one word
        settings = replace(settings, min_samples_leaf=1, min_child_weight=4.0)
    if dataset.on_cluster:  # a round trip for each level, not for each leaf
        settings = replace(settings, max_depth=leaves.bit_length() + 1, max_leaf_nodes=None)
    seed = given.seed + 100_000 * (GREEDY, RANDOM, ON_KERNEL, COMBINED, ON_WORDS).index(name)
    period, tolerance = (200, 2e-4) if rows <= _LARGE_ROWS else (80, 5e-4)
    schedule = Schedule(_MOST_ROUNDS, round(1 / rate), tolerance)
    return TreeRecipe(replace(settings, seed=seed), RisingRate(rate, period, 0.3), schedule)


def hurried(recipe: TreeRecipe, rounds: float) -> TreeRecipe:
    """The recipe with steps long enough to get most of the way in about this many rounds."""
    rate = min(0.5, _DISTANCE / max(rounds, 1))
    return (
        recipe
        if isinstance(recipe.rate, RisingRate) and rate <= recipe.rate.first
        else replace(recipe, rate=rate)
    )


def pilot_recipe(dataset: Dataset, given: TreeSettings, leaves: int) -> TreeRecipe:
    """Greedy trees in a few long steps: enough to show what the table's own features leave over."""
    settings = replace(tree_recipe(GREEDY, dataset, given).settings, max_leaf_nodes=leaves, max_features=1)
    return TreeRecipe(settings, 0.3, Schedule(40, 4, 2e-3))


def season_recipe(dataset: Dataset, given: TreeSettings) -> TreeRecipe:
    """Trees that nearly converge in a fixed, small number of rounds, so that two fits can be compared."""
    settings = replace(tree_recipe(GREEDY, dataset, given).settings, max_leaf_nodes=15)
    return TreeRecipe(settings, 0.15, Schedule(50, least=50))
