"""Stopping and the driver, on runs whose held-out error follows a script."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagewise.boosting.control import Callbacks, FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldRuns, Schedule, fit_folds
from stagewise.boosting.folds import Folds, given_folds
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.boosting.run import Run
from stagewise.losses.squared import SquaredError

FIRST_ERROR = 10.0


class ScriptedLearner:
    def __init__(self, errors):
        self.errors = iter(errors)

    def fit(self, gradient, hessian):
        return next(self.errors, None)

    def add(self, weak, size, scores):
        scores[:] = weak


@dataclass
class ScriptedBooster:
    """Its model is the training rows and the rounds of each run."""

    errors: list

    def start(self, name, folds, control):
        y = folds.dataset.y
        runs = [
            Run(SquaredError(), ScriptedLearner(self.errors), y, y + FIRST_ERROR, held=fold.held)
            for fold in folds
        ]
        sizes = [fold.train.sum() for fold in folds]
        return FoldRuns(runs, lambda: [(n, len(run.stages)) for n, run in zip(sizes, runs, strict=True)])


def fit(errors, scorer=None, control=None, **schedule):
    y = np.zeros((1, 4))
    dataset = Dataset(y.T, np.zeros(1, np.int64), y, SquaredError(), RowNumbers.local(4)).started()
    folds = Folds(dataset, given_folds([([0, 1], [2, 3]), ([2, 3], [0, 1])], 4), scorer)
    schedule = Schedule(len(errors), **schedule)
    return fit_folds("script", ScriptedBooster(errors), folds, schedule, control or FitControl())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    errors=st.lists(st.integers(1, 12), min_size=1, max_size=30),
    patience=st.integers(1, 6),
    threads=st.integers(1, 2),
)
def test_stopping_agrees_with_a_plain_loop(errors, patience, threads):
    curve = [FIRST_ERROR, *errors]
    best = 0
    for last in range(1, len(curve)):
        if curve[last] < curve[best]:
            best = last
        if last - best >= patience:
            break
    found = fit(errors, control=FitControl(threads), patience=patience, tolerance=0, least=0)
    assert found.rounds == best
    assert len(found.history) == last + 1
    assert found.scores.tolist() == [[curve[best]] * 4]


def test_all_rows_are_then_fitted_for_the_chosen_rounds():
    assert fit([5, 3, 4, 6, 1], patience=2).model == [(4, 2)]


def test_tiny_gains_do_not_prolong_a_fit():
    errors = [5 - 1e-9 * step for step in range(50)]
    assert len(fit(errors, patience=3).history) == 5
    assert len(fit(errors, patience=3, tolerance=0).history) == 51


def test_the_least_rounds_are_kept_even_if_they_harm():
    assert fit([11, 12, 13, 14], least=3).rounds == 3


def test_a_score_chooses_the_round_and_the_loss_breaks_its_ties():
    def near_six(y, scores, keys):
        return -abs(scores.mean() - 6)

    assert fit([9, 7, 5, 3, 1], near_six).rounds == 3


def test_a_flat_score_waits_while_the_loss_falls():
    def below_two(y, scores, keys):
        return float(scores.mean() < 2)

    assert fit([9, 8, 7, 6, 5, 1], below_two, patience=2).rounds == 6


def test_a_callback_that_stops_the_folds_leaves_their_model():
    control = FitControl(callbacks=Callbacks([lambda progress: progress.round == 2]))
    assert fit([9, 8, 7, 6], control=control).model == [(2, 2), (2, 2)]


def test_a_hopeless_run_is_given_up():
    found = fit([9, 8, 7, 6], gives_up=lambda history: len(history) > 2)
    assert found.rounds == 2
    assert found.best / found.history[0] == pytest.approx(0.64)
