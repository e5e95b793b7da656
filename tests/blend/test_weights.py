"""The blend's weights, from made-up out-of-fold scores for a target of zeros."""

import numpy as np
import pytest

from stagewise.blend.weights import blend_weights
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds, dealt_folds
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.losses.squared import SquaredError


def weights_for(errors, scorer=None):
    y = np.zeros((1, len(errors[0])))
    dataset = Dataset(y.T, np.zeros(1, np.int64), y, SquaredError(), RowNumbers.local(y.size)).started()
    return blend_weights(Folds(dataset, dealt_folds(dataset, 5, 5, 0), scorer), [one[None] for one in errors])


def independent_errors(rows, *spreads):
    """Exactly uncorrelated, with these root mean squares."""
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(rows, len(spreads))))[0]
    return list((basis * spreads * np.sqrt(rows)).T)


def test_independent_members_count_by_their_precision():
    precision = 1 / np.square([1, 1.5, 2])
    found = weights_for(independent_errors(20_000, 1, 1.5, 2))
    np.testing.assert_allclose(found, precision / precision.sum(), atol=0.01)


def test_few_rows_pull_the_weights_toward_even():
    few, many = (weights_for(independent_errors(rows, 1, 2))[0] for rows in (20, 20_000))
    assert 0.5 < few < many - 0.05


def test_a_useless_member_gets_nothing():
    np.testing.assert_allclose(weights_for(independent_errors(5000, 1, 30, 1)), [0.5, 0, 0.5], atol=1e-3)


def test_no_weight_is_negative_where_that_would_cancel_errors():
    (error,) = independent_errors(5000, 1)
    assert weights_for([error, 2 * error]).tolist() == [1, 0]


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_the_target_does_not_matter(unit):
    errors = independent_errors(500, 1, 1.3, 2)
    np.testing.assert_allclose(weights_for([unit * one for one in errors]), weights_for(errors), atol=2e-3)


def test_a_member_that_wins_on_the_users_score_stands_alone():
    def spread(y, scores, keys):
        return scores.std()

    assert weights_for(independent_errors(500, 1, 2), spread).tolist() == [0, 1]
