from math import comb

import numpy as np
import pytest
from scipy.stats import norm

from stagewise import theory


def test_limits():
    assert theory.regression_limit(3) == 18
    assert (theory.classification_limit(0.25), theory.bayes_error(0.25)) == (0.375, 0.25)
    assert theory.nearest_neighbour_rounds(100) == 92_303
    assert theory.cells_per_axis(1000, 1) == theory.cells_per_axis(10_000, 2) == 10
    odds = theory.cell_log_odds([3, 1, 2, 5, 1, 0], [1, 3, 2, 1, 0, 0])
    np.testing.assert_allclose(odds, [0.549306, -0.549306, 0, 0.804719, np.inf, np.nan], atol=1e-6)


def test_the_excess_over_the_bayes_error_is_at_most_an_eighth():
    for p in np.random.default_rng(0).beta(0.5, 0.5, (200, 3)):
        best = theory.bayes_error(p)
        assert 0 <= theory.classification_limit(p) - best <= best * (1 - 2 * best) + 1e-12 <= 1 / 8


def test_bounds_close_on_the_limits_and_beat_the_form_under_the_root():
    mean, rounds = np.array([1.0, -2, 3]), np.array([1, 10, 10_000])
    low, high = theory.regression_error_bounds(1 / 9, rounds, mean, 1.0)
    assert (low[-1], high[-1]) == pytest.approx((2, 2))
    assert (np.sqrt(high) - np.sqrt(2) <= np.sqrt((14 / 3 + 1) * np.exp(-rounds / 18)) + 1e-12).all()
    assert theory.classification_error_bounds(1 / 3, 10_000, 0.25) == pytest.approx((0.375, 0.375))


def test_risks():
    assert theory.oracle_risk([10, 0.5, 0, 0], 1) == 1.25 / 4
    assert theory.oracle_bound([10, 0.5, 0, 0], 1) == pytest.approx(2 * np.log(4) * 2.25 / 4)
    assert theory.sparse_risk(3, 100, 2) == theory.oracle_risk([9] * 3 + [0] * 97, 2)


@pytest.mark.parametrize(("k", "rate"), [(1, 1), (2, 1), (6, 1), (4, 0.3)])
def test_the_equivalent_kernel_is_the_alternating_sum(k, rate):
    x, h = np.linspace(-4, 4, 101), 0.3
    terms = [-((-rate) ** j) * comb(k, j) * norm.pdf(x, scale=h * j**0.5) for j in range(1, k + 1)]
    np.testing.assert_allclose(theory.equivalent_kernel(x, h, k, rate), sum(terms), atol=1e-11)


def test_the_equivalent_kernel_holds_for_many_rounds():
    x = np.arange(-100, 100, 0.1)
    kernel = theory.equivalent_kernel(x, 1.0, 1000)
    assert (kernel.sum() * 0.1, kernel @ x**2) == pytest.approx((1, 0), abs=1e-7)
    assert 1 - kernel @ np.cos(3.7 * x) * 0.1 == pytest.approx(theory.residual_factor(3.7, 1.0, 1000))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="span must be from 0 to 1"):
        theory.residual_bound(2, 10)
    with pytest.raises(ValueError, match="probabilities"):
        theory.bayes_error([0.5, 1.5])
