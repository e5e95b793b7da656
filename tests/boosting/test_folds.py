"""Which rows train, and which are held out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds, dealt_folds, fold_counts, given_folds
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.losses.logistic import LogisticLoss
from stagewise.losses.squared import SquaredError

quick = settings(max_examples=25, deadline=None, derandomize=True)


def dataset_of(y, loss=None, **others):
    y = np.array([y], float)
    rows = RowNumbers.local(y.size)
    return Dataset(y.T, np.zeros(1, np.int64), y, loss or SquaredError(), rows, **others).started()


@quick
@given(rows=st.integers(2, 80), parts=st.integers(2, 9), seed=st.integers(0, 99))
def test_each_row_is_held_out_once_and_trains_in_the_other_folds(rows, parts, seed):
    folds = dealt_folds(dataset_of(range(rows)), parts, parts, seed)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(rows))
    assert np.ptp([len(fold.held) for fold in folds]) <= 1
    for fold in folds:
        np.testing.assert_array_equal(np.flatnonzero(~fold.train), fold.held)


@quick
@given(groups=st.lists(st.integers(0, 12), min_size=2, max_size=60))
def test_no_group_is_on_both_sides(groups):
    groups = np.array(groups)
    folds = dealt_folds(dataset_of(range(len(groups)), groups=groups), 4, 4, 0)
    assert bool(folds) == (len(set(groups)) > 1)
    for fold in folds:
        assert set(groups[fold.train]).isdisjoint(groups[fold.held])


def test_a_rare_class_is_spread_evenly():
    y = np.arange(200) % 20 == 7
    folds = dealt_folds(dataset_of(y, LogisticLoss(), stratified=True), 5, 5, 0)
    assert [y[fold.held].sum() for fold in folds] == [2] * 5


def test_the_only_row_of_a_class_always_trains():
    folds = dealt_folds(dataset_of(np.arange(30) == 4, LogisticLoss(), stratified=True), 5, 5, 0)
    assert [fold.train[4] for fold in folds] == [True] * 5


def test_the_seed_decides_the_folds():
    first, again, other = (dealt_folds(dataset_of(range(50)), 5, 1, seed)[0].held for seed in (0, 0, 1))
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(("rows", "counts"), [(1000, (5, 5)), (1001, (5, 1)), (2_000_000, (20, 1))])
def test_larger_tables_hold_out_less(rows, counts):
    assert fold_counts(rows, rows_for_all_folds=1000) == counts


@pytest.mark.parametrize(("split", "message"), [(([0, 1], [1]), "both"), (([0], [9]), "does not have")])
def test_a_faulty_split_is_refused(split, message):
    with pytest.raises(ValueError, match=message):
        given_folds([split], 4)


def test_time_order_is_recognised():
    dataset = dataset_of(range(4))
    assert Folds(dataset, given_folds([([0], [1]), ([0, 1], [2, 3])], 4)).in_time_order
    assert not Folds(dataset, given_folds([([0], [1]), ([0, 3], [2])], 4)).in_time_order
    assert not Folds.of_all_rows(dataset).in_time_order


def test_a_row_that_is_held_out_twice_gets_the_mean_of_its_scores():
    folds = Folds(dataset_of(range(4)), given_folds([([0], [1, 3]), ([0], [3])], 4))
    rows, means = folds.mean_by_row(np.array([[5.0, 1.0, 2.0]]))
    assert rows.tolist() == [1, 3]
    assert means.tolist() == [[5.0, 1.5]]
