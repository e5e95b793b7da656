"""One small tree ensemble that imitates a blend."""

from dataclasses import replace

import numpy as np

from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.gradient.ensemble import Recipe, fit_ensemble
from stagewise.learners.matrices import Matrix, MatrixOrBlocks, require_dense, take_rows
from stagewise.learners.trees.binning import MOST_LEVELS
from stagewise.losses.imitation import ImitationLoss
from stagewise.models.derived import DerivedFeatures
from stagewise.models.model import Model
from stagewise.models.trend import Trend
from stagewise.runtime.arrays import Array
from stagewise.runtime.sparse import is_sparse

# These bound the memory and the time.
_MOST_CELLS = 2**25
_MOST_ROWS = 500_000
_MOST_COPIES = 30
_WANTED_ROWS = 60_000  # about three for each leaf of the default student
_SWAPPED = 0.2  # the share of a made-up row's cells that come from other rows


def distil(
    teacher: Model, link: str, X: MatrixOrBlocks, level_counts: Array, recipe: Recipe, threads: int
) -> FitResult:
    """Boost trees on the teacher's scores for rows of X and, if those are few, for rows made from them.

    The student keeps the teacher's statistics for the categories that are too large to split directly,
    and its trends, since trees cannot imitate those.
    """
    trends = tuple(one for one in teacher.components if isinstance(one, Trend))
    teacher = replace(teacher, components=tuple(one for one in teacher.components if one not in trends))
    X = _lessons(X, recipe.settings.seed)
    scores = teacher.raw(X, threads)
    if not is_sparse(X):  # the student must not take up a column that the teacher left alone, such as an id
        X[:, ~teacher.used_features()] = np.nan
    derived = _large_categories(teacher, level_counts)
    if derived.statistics:
        replaced = [table.features[0] for table in derived.statistics]
        X = derived.extend(require_dense(X))
        X[:, replaced] = np.nan
        level_counts = np.append(level_counts, np.zeros(len(derived.parents), np.int64))
        level_counts[replaced] = 0
        recipe = replace(recipe, settings=derived.constrained(recipe.settings))
    dataset = Dataset(X, level_counts, scores, ImitationLoss(link), RowNumbers.local(X.shape[0])).started()
    result = fit_ensemble(Folds.of_all_rows(dataset), recipe, FitControl(threads))
    result = replace(result, model=replace(result.model, components=(*trends, *result.model.components)))
    if not derived.statistics:
        return result
    model = replace(result.model, width=teacher.width, derived=derived)
    return replace(result, model=model, importances=derived.credit(result.importances))


def _large_categories(teacher: Model, level_counts: Array) -> DerivedFeatures:
    """The teacher's statistics of single categories, of which it keeps only those that its trees use.

    If they do not cover all that are too large to split, there are none, and the student makes its own.
    """
    inner = [group.derived for group in teacher.tree_groups() if group.derived]  # of a blend for each target
    owners = [teacher.derived] if teacher.derived else inner
    tables = [table for derived in owners for table in derived.statistics if len(table.features) == 1]
    tables = [table for table in tables if table.values.any()]
    uncovered = teacher.used_features() & (level_counts > MOST_LEVELS)
    uncovered[[table.features[0] for table in tables]] = False
    return DerivedFeatures.of_statistics(teacher.width, () if uncovered.any() else tuple(tables))


def _lessons(X: MatrixOrBlocks, seed: int) -> Matrix:
    """A copy of a sample of the rows, followed by rows that are made up from them."""
    most = _MOST_ROWS if is_sparse(X) else min(_MOST_ROWS, max(_MOST_CELLS // X.shape[1], 1000))
    X = take_rows(X, RowNumbers.local(X.shape[0]).sample(most))
    if is_sparse(X):
        return X
    random = np.random.default_rng(seed)
    copies = min(min(_WANTED_ROWS, most) // len(X), _MOST_COPIES)
    made_up = [np.where(random.random(X.shape) < _SWAPPED, random.permutation(X), X) for _ in range(copies)]
    return np.vstack([X, *made_up])
