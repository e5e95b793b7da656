from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import PoissonRegressor

from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.learners.additive.averaging import average_models
from stagewise.learners.additive.design import AdditiveDesign
from stagewise.learners.additive.knots import find_knots, locate
from stagewise.learners.additive.learner import AdditiveLearner, Coefficients
from stagewise.learners.additive.pairs import PairScreen, cut_side, pair_block
from stagewise.learners.additive.terms import Curve
from stagewise.losses.poisson import PoissonLoss
from stagewise.losses.squared import SquaredError


def fit(design, y, threshold, weight=None, loss=None, rounds=16):
    loss = loss or SquaredError()
    weight = np.ones(len(y)) if weight is None else weight
    thresholds = np.maximum(threshold, 3000 / 3 ** np.arange(rounds))[:, None].repeat(2, axis=1)
    max_step = None if loss.unit_hessian else loss.max_step
    learner = AdditiveLearner(design, weight, thresholds, 1, max_step)
    run = Run(loss, learner, y[None], np.zeros((1, len(y))))
    boost([run], rounds)
    intercept, blocks = average_models(design, [Coefficients.of(run.stages, 1, design.starts[-1])], weight)
    return run.scores[0], intercept[0], [block.term() for block in blocks]


def numbers(X, **options):
    return AdditiveDesign.of(X, np.zeros(X.shape[1], int), X.shape[0], margin=0.25, **options)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(10, 3000), st.sampled_from([0, 1, 8]))
def test_no_knot_is_the_value_of_a_lone_row(seed, rows, digits):
    values = np.random.default_rng(seed).lognormal(size=rows).round(digits)
    knots, _ = find_knots(values, 0, 0.0)
    assert (np.diff(knots) > 0).all()
    assert digits < 8 or not np.isin(knots, values).any()
    if len(knots) > 1:
        np.testing.assert_allclose(
            locate(values, knots), np.interp(values, knots, range(len(knots))), atol=1e-4
        )


def test_kept_terms_give_the_scores_of_the_fit():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=900), rng.integers(0, 6, 900), rng.poisson(0.3, 900)])
    y = np.sin(2 * X[:, 0]) * (1 + X[:, 1] % 2) + X[:, 1] + X[:, 2] + rng.normal(size=900) / 4
    X[rng.random(X.shape) < 0.05] = np.nan
    design = AdditiveDesign.of(X, np.array([0, 6, 0]), 900)
    sides = [cut_side(block, np.ones(900), 12) for block in design.blocks]
    scores, intercept, terms = fit(design.extended([pair_block(sides[0], sides[1])]), y, 0.5)
    assert {term.features for term in terms} == {(0,), (1,), (2,), (0, 1)}
    kept = intercept + sum(term(*X[:, term.features].T)[0] for term in terms)
    np.testing.assert_allclose(kept, scores, atol=1e-4)


def test_lines_are_those_of_weighted_poisson_regression():
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(4000, 3)) + rng.uniform(size=(4000, 1))
    y = rng.poisson(np.exp(X @ [1.5, -1.5, 1.0])).astype(float)
    weight = rng.integers(1, 4, 4000).astype(float)
    scores, _, _ = fit(numbers(X), y, 15, weight, PoissonLoss(), rounds=25)
    reference = PoissonRegressor(alpha=0, tol=1e-8).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(scores, np.log(reference.predict(X)), atol=0.03)


def test_a_sparse_table_gives_the_fit_of_its_dense_form():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 8)) * (rng.random((600, 8)) < np.linspace(0.1, 1, 8))
    y = np.abs(X[:, 0]) * 3 + X[:, 5] + X[:, 7] + rng.normal(size=600) / 3
    dense = fit(numbers(X), y, 8)[0]
    np.testing.assert_allclose(fit(numbers(sparse.csr_array(X)), y, 8)[0], dense, atol=1e-6)


def test_rows_of_no_weight_are_scored_but_not_fitted():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] ** 2 + rng.normal(size=400)
    weight = 1.0 * (np.arange(400) < 300)
    expected = fit(numbers(X), y, 2, weight)[0]
    np.testing.assert_array_equal(fit(numbers(X), np.where(weight, y, 99), 2, weight)[0], expected)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_effect_nears_isotonic_regression(direction):
    rng = np.random.default_rng(4)
    x = rng.integers(0, 20, 3000).astype(float)
    y = direction * (x / 5 + np.sin(x)) + rng.normal(size=3000) / 5
    scores, _, (curve,) = fit(numbers(x[:, None], monotone=np.array([direction])), y, 0.01, rounds=20)
    assert (direction * np.diff(curve.values[0, :-1]) > -1e-12).all()
    reference = IsotonicRegression(increasing=direction > 0).fit_transform(x, y)
    assert np.abs(scores - reference).max() < 0.1


def test_the_screen_finds_a_pair_whose_features_do_nothing_alone():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(500, 30))
    y = np.sign(X[:, 7] * X[:, 21]) + rng.normal(size=500)
    screen = PairScreen(dict(enumerate(numbers(X).blocks)), list(combinations(range(30), 2)), np.ones(500))
    assert screen.best(-y[None], np.ones((1, 500)), 1) == [(7, 21)]


def test_a_curve_is_flat_past_its_ends():
    curve = Curve(0, np.array([0.0, 1.0, 3.0]), np.array([[1.0, 2.0, 0.0, 7.0]]))
    values = curve(np.array([-np.inf, 0.5, 2.0, 1e300, np.nan]))
    np.testing.assert_allclose(values, [[1.0, 1.5, 1.0, 0.0, 7.0]])
    with pytest.raises(ValueError, match="do not rise"):
        Curve(0, np.array([0.0, 0.0]), np.zeros((1, 3)))
