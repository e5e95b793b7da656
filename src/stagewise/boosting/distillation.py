"""One small tree ensemble that imitates a blend."""

from dataclasses import replace

import numpy as np

from stagewise.boosting.derived import Derived
from stagewise.boosting.ensemble import Recipe, fit_ensemble
from stagewise.boosting.folds import Judges, whole
from stagewise.boosting.model import TableModel
from stagewise.boosting.oversight import Oversight
from stagewise.boosting.problem import Problem, RowNumbers
from stagewise.boosting.pruning import features_in_use
from stagewise.boosting.results import Result
from stagewise.learners.matrices import Matrix, is_sparse, take_rows
from stagewise.losses.imitation import ImitationLoss
from stagewise.runtime.arrays import Array

_MOST_CELLS, _MOST_ROWS, _WANTED_ROWS, _MOST_COPIES = 2**25, 500_000, 60_000, 30
_SWAPPED = 0.2  # the share of a made-up row's cells that come from other rows


def distil(teacher: TableModel, X: Matrix, level_counts: Array, recipe: Recipe, threads: int) -> Result:
    """Boost trees on the teacher's scores for rows of X and, if those are few, for rows made from them.

    The student keeps the teacher's statistics for the categories that are too large to split directly.
    """
    most = _MOST_ROWS if is_sparse(X) else min(_MOST_ROWS, max(_MOST_CELLS // X.shape[1], 1000))
    X = take_rows(X, RowNumbers(np.arange(X.shape[0])).sample(most))
    if not is_sparse(X):
        copies = min(min(_WANTED_ROWS, most) // len(X), _MOST_COPIES)
        X = np.vstack([X, *_made_up(X, copies, recipe.settings.seed)])
    scores, derived = teacher.raw(X, threads), None
    if not is_sparse(X):  # the student must not take up a column that the teacher left alone, such as an id
        X[:, ~features_in_use(teacher)] = np.nan
    if teacher.derived and (tables := [s for s in teacher.derived.statistics if len(s.features) == 1]):
        derived = Derived.of_statistics(teacher.width, tuple(tables))
        X, level_counts = derived.extend(X), np.append(level_counts, np.zeros(len(derived.parents), np.int64))
        replaced = [table.features[0] for table in tables]
        X[:, replaced] = np.nan
        level_counts[replaced] = 0
        recipe = replace(recipe, settings=derived.constrained(recipe.settings))
    rows = RowNumbers(np.arange(X.shape[0], dtype=np.uint32))
    problem = Problem(X, level_counts, scores, None, None, rows, ImitationLoss(teacher.link))
    result = fit_ensemble(Judges(problem, [whole(problem)]), recipe, Oversight(threads))
    if derived is not None:
        result.model, result.importances = (
            replace(result.model, derived=derived),
            derived.credit(result.importances),
        )
    return result


def _made_up(X: Array, copies: int, seed: int) -> list[Array]:
    random = np.random.default_rng(seed)
    return [np.where(random.random(X.shape) < _SWAPPED, random.permutation(X), X) for _ in range(copies)]
