"""The forms of the smoother, and their closed form, against direct sums and the loop."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.learners.kernels.anchors import AnchorSmoother
from stagewise.learners.kernels.binning import Lattice
from stagewise.learners.kernels.nodes import KernelNodes, moments
from stagewise.learners.kernels.nystrom import NystromSmoother
from stagewise.learners.kernels.path import Path
from stagewise.learners.kernels.smoothers import INDEFINITE, ExactSmoother, SmootherLearner
from stagewise.losses.squared import SquaredError

SHAPES = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "laplace": lambda u: np.exp(-u),
    "triangular": lambda u: (1 - u).clip(0),
    "triweight": lambda u: (1 - u**2).clip(0) ** 3,
    "biweight": lambda u: (1 - u**2).clip(0) ** 2,
    "epanechnikov": lambda u: (1 - u**2).clip(0),
    "tricube": lambda u: (1 - u**3).clip(0) ** 3,
    "uniform": lambda u: 1.0 * (u <= 1 + 1e-9),
}


def direct(x, h, weight, kernel="gaussian", degree=0):
    """The smoother matrix, one weighted least-squares fit a row."""
    rows = []
    for at in x:
        root = np.sqrt(SHAPES[kernel](np.abs(x - at) / h) * weight)
        rows.append(np.linalg.pinv(np.vander((x - at) / h, degree + 1, True) * root[:, None])[0] * root)
    return np.array(rows)


def closed_form(smoother, rounds, rate=1.0):
    matrix, target = smoother.system()
    path = Path(matrix, rate)
    return smoother.fitted(path.coefficients(target, [rounds])[0][:, None])[:, 0], path.freedom(rounds)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.integers(0, 999),
    st.sampled_from(["anchors", "gaussian", "laplace", "triangular"]),
    st.integers(0, 3),
    st.integers(1, 70),
    st.sampled_from([1.0, 0.3]),
)
def test_the_closed_form_equals_the_loop(seed, form, degree, rounds, rate):
    rng = np.random.default_rng(seed)
    x, y, weight = (np.arange(60) + rng.random(60)) / 60, rng.normal(size=60), rng.uniform(0.5, 2, 60)
    nodes = KernelNodes(x[:, None], moments(y, weight))
    smoother = (
        AnchorSmoother(nodes, 0.2, degree) if form == "anchors" else ExactSmoother(nodes, 0.2, form, degree)
    )
    matrix = direct(x, 0.2, weight, form.replace("anchors", "gaussian"), degree)
    run = Run(SquaredError(), SmootherLearner(matrix), y[None], np.zeros((1, 60)), rate)
    boost([run], rounds)
    fitted, freedom = closed_form(smoother, rounds, rate)
    np.testing.assert_allclose(fitted, run.scores[0], atol=1e-4 if degree else 1e-6)
    assert freedom == pytest.approx(
        60 - np.trace(np.linalg.matrix_power(np.eye(60) - rate * matrix, rounds)), 1e-4
    )


def test_the_sparse_path_equals_the_dense_one():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 1500)
    smoother = AnchorSmoother(
        KernelNodes(x[:, None], moments(rng.normal(size=1500), np.ones(1500))), 0.0019, 0
    )
    matrix, target = smoother.system()
    assert sparse.issparse(matrix)
    thin, full = Path(matrix, 1.0), Path(matrix.toarray(), 1.0)
    np.testing.assert_allclose(thin.coefficients(target, [6]), full.coefficients(target, [6]), atol=1e-9)
    assert thin.freedom(6) == pytest.approx(full.freedom(6))


def test_landmarks_at_every_row_give_the_exact_smoother():
    rng = np.random.default_rng(0)
    nodes = KernelNodes(rng.normal(size=(80, 3)), moments(rng.normal(size=80), np.ones(80)))
    fitted, freedom = closed_form(NystromSmoother(nodes, 1.0, nodes.x), 9)
    wanted, wanted_freedom = closed_form(ExactSmoother(nodes, 1.0, "gaussian", 0), 9)
    np.testing.assert_allclose(fitted, wanted, atol=1e-4)
    assert freedom == pytest.approx(wanted_freedom, 1e-5)


@pytest.mark.parametrize(
    ("kernel", "least"),
    dict(zip(SHAPES, [0, 0, 0, -0.021, -0.039, -0.085, -0.086, -0.211], strict=True)).items(),
)
def test_the_refused_kernels_are_those_with_a_negative_eigenvalue(kernel, least):
    matrix = direct((np.arange(100) + 0.5) / 100, 0.1, 1.0, kernel)
    assert min(np.linalg.eigvals(matrix).real.min(), 0) == pytest.approx(least, abs=0.007 if least else 1e-9)
    assert (kernel in INDEFINITE) == (least < 0)
    residual = np.linalg.matrix_power(np.eye(100) - 0.1 * matrix, 5000)
    assert (np.linalg.norm(residual, 2) > 100) == (least < 0)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_gaussian_local_polynomials_do_not_grow(degree):
    rng = np.random.default_rng(degree)
    for h in np.geomspace(0.02, 0.4, 8):
        nodes = KernelNodes(np.sort(rng.random(60))[:, None], moments(np.zeros(60), np.ones(60)))
        matrix, _ = ExactSmoother(nodes, h, "gaussian", degree).system()
        assert np.linalg.norm(np.linalg.matrix_power(np.eye(60) - matrix, 1000), 2) < 1.2


def test_linear_binning_keeps_mass_and_mean():
    rng = np.random.default_rng(0)
    x, weight = np.r_[rng.random(50), 0, 1, 7, rng.uniform(9, 11, 50), 11], rng.random((1, 104))
    lattice = Lattice(np.array([0.0, 7, 9]), np.array([1.0, 7, 11]), np.array([5, 0, 8]))
    counts = lattice.spread(x, weight)[0]
    assert counts.min() >= 0
    np.testing.assert_allclose(lattice.spread_sorted(np.sort(x), weight[0, np.argsort(x)]), counts)
    assert (counts.sum(), counts @ lattice.nodes()) == pytest.approx((weight.sum(), weight[0] @ x))
