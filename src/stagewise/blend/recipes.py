"""How the default model spends its time: its folds, and the settings of its trees, by the table's size."""

from dataclasses import dataclass, replace

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Folds, fold_counts
from stagewise.boosting.trees import Rate, RisingRate
from stagewise.learners.trees.setup import TreeSettings

GREEDY = "trees"
RANDOM = "random trees"
KERNEL = "kernel"
ON_KERNEL = "trees on kernel"
COMBINED = "trees on combinations"
WORDS = "words"
ON_WORDS = "trees on words"
BY_OUTPUT = "trees by output"
BLENDED_ROWS = 4_000_000
"""Past this many rows there are only greedy trees, to bound the memory."""
SAMPLED_ROWS = 750_000
"""Past this many rows, a sample of under half of them chooses splits as well as more would."""
_SMALL_ROWS = 8000
_ROWS_FOR_ALL_FOLDS = 60_000
_LARGE_ROWS = 150_000
_FEW_HELD = 0.15  # above the share that the default holds out of SAMPLED_ROWS
_MOST_ROUNDS = 5000
_DISTANCE = 12  # rounds times rate, by when trees have usually made most of their gain
_OUTPUTS_FOR_VECTORS = 8  # with fewer, a tree for each output takes about as long
_SCORES_FOR_ALL_FOLDS = 200_000  # rows times outputs, with vector leaves; a round's time grows with these
_VECTOR_RATE = 6  # times the usual one, since most outputs' steps are damped to a small share
_LONGEST_VECTOR_RATE = 0.7
_LONGEST_VECTOR_STEP = 1.0  # a Newton step overshoots for a class that is rare in its leaf, as most are
_VECTOR_L2 = 0.3  # the bound on the step does most of the regularizing
_VECTOR_SCHEDULE = Schedule(_MOST_ROUNDS, patience=10, tolerance=2e-3)


@dataclass(frozen=True)
class TreeRecipe:
    settings: TreeSettings
    rate: Rate
    schedule: Schedule


def has_many_outputs(dataset: Dataset) -> bool:
    """Whether there are enough classes, labels or quantiles for the trees to have vector leaves."""
    loss = dataset.loss
    return dataset.outputs >= _OUTPUTS_FOR_VECTORS and (loss.separable or loss.quantiles is not None)


def blend_fold_counts(dataset: Dataset) -> tuple[int, int]:
    """Into how many parts the rows are dealt, and how many of those are held out in turn."""
    rows = dataset.total
    if rows > _LARGE_ROWS or dataset.on_cluster:
        return fold_counts(rows, rows_for_all_folds=0)
    if has_many_outputs(dataset) and rows > _SMALL_ROWS and rows * dataset.outputs > _SCORES_FOR_ALL_FOLDS:
        return 5, 2
    return 5, 5 if rows <= _ROWS_FOR_ALL_FOLDS else 2


def held_rows_add_little(folds: Folds) -> bool:
    """Whether leaves would hardly change with the held-out rows: a few of very many, none of them heavy."""
    dataset = folds.dataset
    few = folds.total < _FEW_HELD * dataset.total and len(folds) == 1
    return few and dataset.total > SAMPLED_ROWS and dataset.weight is None and not folds.in_time_order


def tree_recipe(name: str, dataset: Dataset, given: TreeSettings) -> TreeRecipe:
    """The recipe of one member. `given` holds the seed and the user's constraints."""
    if name == BY_OUTPUT:
        return _quick_by_output(_scalar_recipe(GREEDY, dataset, given))
    if has_many_outputs(dataset):  # a leaf's vector costs far more than its split
        return _with_vector_leaves(_scalar_recipe(name, dataset, given, large_trees=True), dataset)
    return _scalar_recipe(name, dataset, given)


def _with_vector_leaves(recipe: TreeRecipe, dataset: Dataset) -> TreeRecipe:
    settings = replace(recipe.settings, vector_leaves=True)
    if dataset.loss.quantiles is not None:  # neighbouring quantiles gain from the same splits
        return replace(recipe, settings=settings)
    assert isinstance(recipe.rate, RisingRate)
    rate = RisingRate(_VECTOR_RATE * recipe.rate.first, recipe.rate.period / 2, _LONGEST_VECTOR_RATE)
    return TreeRecipe(
        replace(settings, damp_outputs=True, l2=_VECTOR_L2, max_step=_LONGEST_VECTOR_STEP),
        rate,
        _VECTOR_SCHEDULE,
    )


def _quick_by_output(recipe: TreeRecipe) -> TreeRecipe:
    """Small trees in long steps: an output that has features of its own has only a few."""
    settings = replace(recipe.settings, max_leaf_nodes=8, max_step=_LONGEST_VECTOR_STEP)
    return TreeRecipe(settings, 0.25, replace(_VECTOR_SCHEDULE, patience=5))


def _leaves_and_rate(rows: int) -> tuple[int, float]:
    """More rows support larger trees, and need a higher rate to finish in time."""
    if rows <= _SMALL_ROWS:
        return 31, 0.04
    if rows <= _LARGE_ROWS:
        return 63, 0.06
    return 127, 0.1


def _scalar_recipe(name: str, dataset: Dataset, given: TreeSettings, large_trees: bool = False) -> TreeRecipe:
    """The recipe of one member, with a tree for each output."""
    rows = dataset.total
    leaves, rate = _leaves_and_rate(rows)
    if name in (GREEDY, COMBINED) and rows <= _LARGE_ROWS and not dataset.on_cluster and not large_trees:
        leaves //= 3  # the other members have large trees, and a blend gains from their differences
    settings = replace(
        given,
        max_depth=None,
        max_leaf_nodes=leaves,
        min_samples_leaf=min(4, 1 + rows // 25),
        max_features=0.5,
        subsample="auto" if rows > SAMPLED_ROWS else 0.8,
        sample_scale=0.8,  # trees that run until they stop lose nothing by a smaller sample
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
    settings = replace(_scalar_recipe(GREEDY, dataset, given).settings, max_leaf_nodes=leaves, max_features=1)
    return TreeRecipe(settings, 0.3, Schedule(40, 4, 2e-3))


def season_recipe(dataset: Dataset, given: TreeSettings) -> TreeRecipe:
    """Trees that nearly converge in a fixed, small number of rounds, so that two fits can be compared."""
    settings = replace(_scalar_recipe(GREEDY, dataset, given).settings, max_leaf_nodes=15)
    return TreeRecipe(settings, 0.15, Schedule(50, least=50))
