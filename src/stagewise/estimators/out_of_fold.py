"""Summarising a fit's out-of-fold predictions, for its file."""

import numpy as np

from stagewise.boosting.problem import Problem
from stagewise.boosting.results import Result, mean_by_row
from stagewise.estimators.evaluation import Evaluation, evaluate
from stagewise.estimators.metrics import Predicted, Task
from stagewise.estimators.prediction_bins import MIN_ROWS
from stagewise.estimators.scoring import predictions, probabilities
from stagewise.runtime.arrays import Array
from stagewise.runtime.hashing import uniforms

_MOST_SCORES = 1_000_000  # bounds the time to sort them, and what travels on a cluster
_LEAST_SAMPLE = 10_000  # rows, however many outputs each has
_SEED = 5


def from_raw(task: Task, link: str, raw: Array) -> Array:
    """Scores of shape (outputs, rows) as values or probabilities, of shape (rows, columns)."""
    convert = probabilities if task.classification else predictions
    return convert(link, raw).reshape(raw.shape[1], -1)


def evaluate_out_of_fold(
    task: Task, result: Result, weight: Array, class_weights: Array | None
) -> Evaluation | None:
    """Summarise the held-out training rows of all workers, or a sample; None if they are too few.

    `weight` is that of each row here, with the `class_weights` in it.
    """
    if not result.judges.total:
        return None
    problem = result.judges.problem
    rows, scores = mean_by_row(result.judges, result.scores)
    chosen = _sample(problem, rows, max(_LEAST_SAMPLE, _MOST_SCORES // len(scores)))
    rows = rows[chosen]
    order = np.argsort(np.concatenate(problem.peers.gather(problem.keys[rows])), kind="stable")
    if len(order) < MIN_ROWS:
        return None

    def gathered(values: Array) -> Array:
        return np.concatenate(problem.peers.gather(values), axis=-1).take(order, axis=-1)

    y = gathered(problem.y[:, rows]).astype(np.float64)
    weight = gathered(weight[rows])
    if class_weights is not None:  # they steer the fit, but do not say how much a row counts
        weight = weight / class_weights[y[0].astype(np.intp)]
    held_out = Predicted(
        y,
        from_raw(task, result.model.link, gathered(scores[:, chosen])),
        None if np.allclose(weight, weight[0], rtol=1e-12, atol=0) else weight,
        None if problem.offset is None else gathered(problem.offset[:, rows]),
    )
    return evaluate(task, held_out)


def _sample(problem: Problem, rows: Array, size: int) -> Array:
    """A mask of about `size` of these rows, without the user's validation rows."""
    training = rows < problem.size
    total = problem.peers.reduce(np.array([np.count_nonzero(training)]))[0]
    if total <= size:
        return training
    return training & (uniforms(_SEED, problem.keys[rows]) < size / total)
