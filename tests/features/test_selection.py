"""Derived features are chosen for what they explain of a fold's training rows, and not by chance."""

from itertools import combinations

import numpy as np
import pytest

from stagewise.boosting.dataset import Dataset
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.features.selection import Candidates, FeatureSelector
from stagewise.losses.squared import SquaredError
from stagewise.models.derived import OPERATIONS

ROWS = 2000
RANDOM = np.random.default_rng(0)
CATEGORIES = RANDOM.integers(0, 8, (ROWS, 4))
NUMBERS = RANDOM.normal(size=(ROWS, 4))
NOISE = RANDOM.normal(size=ROWS)
PAIR_EFFECT = np.where((CATEGORIES[:, 1] + CATEGORIES[:, 3]) % 2, 1.0, -1.0)
EQUAL = np.ones(4)


def selector(X, y, train=None, groups=None):
    levels = np.full(4, 8 if X.dtype.kind == "i" else 0)
    rows = RowNumbers.local(ROWS)
    dataset = Dataset(X.astype(float), levels, y[None], SquaredError(), rows, groups=groups).started()
    train = np.ones(ROWS, bool) if train is None else train
    return FeatureSelector.of(Candidates(dataset, ROWS), train, np.zeros((1, ROWS)))


def test_an_interacting_pair_comes_first():
    assert selector(CATEGORIES, PAIR_EFFECT + NOISE).combinations(EQUAL)[0] == (1, 3)


@pytest.mark.parametrize("seed", range(5))
def test_noise_admits_no_combination(seed):
    assert selector(CATEGORIES, np.random.default_rng(seed).normal(size=ROWS)).combinations(EQUAL) == ()


def test_a_pattern_in_held_out_rows_is_not_seen():
    train = np.arange(ROWS) < ROWS // 2
    assert selector(CATEGORIES, NOISE + 5 * PAIR_EFFECT * ~train, train).combinations(EQUAL) == ()


def test_the_repeated_rows_of_a_group_are_no_evidence():
    groups = np.arange(ROWS) // 10
    assert selector(CATEGORIES[groups], NOISE[groups]).combinations(EQUAL) != ()
    assert selector(CATEGORIES[groups], NOISE[groups], groups=groups).combinations(EQUAL) == ()


def test_a_product_is_found():
    product = NUMBERS[:, 0] * NUMBERS[:, 2]
    operation, a, b = selector(NUMBERS, product + NOISE).arithmetic(EQUAL, np.ones(4, bool))[0]
    np.testing.assert_allclose(OPERATIONS[operation](NUMBERS[:, a], NUMBERS[:, b]), product)


def test_a_barred_feature_enters_no_formula():
    chosen = selector(NUMBERS, NUMBERS[:, 0] * NUMBERS[:, 2]).arithmetic(EQUAL, np.arange(4) != 2)
    assert {(a, b) for _, a, b in chosen} <= set(combinations([0, 1, 3], 2))
