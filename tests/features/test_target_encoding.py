"""Target statistics of categories never show a row its own target."""

from dataclasses import replace

import numpy as np
import pytest

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import given_folds, whole
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.features.target_encoding import CrossFitter, Levels
from stagewise.losses.squared import SquaredError

ROWS = 600
CODES = np.random.default_rng(0).integers(1, 16, ROWS)
NOISE = np.random.default_rng(1).normal(size=ROWS)
SIGNS = np.sign(NOISE + np.sin(CODES) * 3)
"""Targets of one size, so that changing one does not change the scale of the others' gradients."""


def encoded(y, codes=CODES, in_time=False, groups=None):
    X = codes[:, None].astype(np.float32)
    dataset = Dataset(X, codes.max(keepdims=True) + 1, y[None], SquaredError(), RowNumbers.local(len(y)))
    dataset = replace(dataset, groups=groups, base=np.zeros(1))
    return CrossFitter(dataset, in_time, 0), Levels.of(dataset, (0,), {0: X[:, 0]}), whole(dataset)


def means(y, fold=None, **arguments):
    fitter, levels, all_rows = encoded(y, **arguments)
    return fitter.means(levels, 0, fold or all_rows)[0]


def flipped(rows):
    y = SIGNS.copy()
    y[rows] *= -1
    return y


def test_held_out_rows_get_the_shrunken_mean_of_the_training_rows():
    (fold,) = given_folds([(np.arange(400), np.arange(400, ROWS))], ROWS)
    sums = np.bincount(CODES[:400], SIGNS[:400])[CODES[400:]]
    counts = np.bincount(CODES[:400])[CODES[400:]]
    np.testing.assert_allclose(means(SIGNS, fold)[400:], sums / (counts + 2))  # the least shrinkage


def test_held_out_targets_reach_no_statistic():
    (fold,) = given_folds([(np.arange(400), np.arange(400, ROWS))], ROWS)
    np.testing.assert_array_equal(means(flipped(slice(400, None)), fold), means(SIGNS, fold))


@pytest.mark.parametrize("row", [0, 17, 599])
def test_a_rows_target_moves_only_other_rows(row):
    moved = ~np.isclose(means(flipped(row)), means(SIGNS))
    assert not moved[row]
    assert set(CODES[moved]) == {CODES[row]}


def test_a_groups_targets_move_only_other_groups():
    groups = np.arange(ROWS) // 10
    moved = ~np.isclose(means(flipped(groups == 3), groups=groups), means(SIGNS, groups=groups))
    assert moved.any()
    assert not moved[groups == 3].any()


def test_in_time_order_a_target_moves_only_later_rows():
    moved = ~np.isclose(means(flipped(310), in_time=True), means(SIGNS, in_time=True))
    assert np.flatnonzero(moved).min() > 310


def test_small_levels_say_nothing_of_noise():
    codes = 1 + np.arange(ROWS) // 3
    assert abs(np.corrcoef(means(NOISE, codes=codes), NOISE)[0, 1]) < 0.15


def test_new_rows_look_up_the_mean_and_the_count_of_all_rows():
    fitter, levels, _ = encoded(SIGNS)
    counts = np.bincount(CODES)[1:]
    expected = np.c_[np.bincount(CODES, SIGNS)[1:] / (counts + 2), counts]
    np.testing.assert_allclose(fitter.table(levels).values[:-1], expected, rtol=1e-6)
