from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import ortho_group

from stagewise import theory


def grid(side, features=2):
    return np.array(list(product(range(side), repeat=features)), float)


def both(atoms):
    return theory.angular_span(atoms, "classification"), theory.angular_span(atoms)


@pytest.mark.parametrize("n", [2, 3, 5, 8])
def test_orthonormal_atoms(n):
    assert theory.angular_span(7 * ortho_group.rvs(n, random_state=0)) == pytest.approx(1 / n)


@pytest.mark.parametrize("n", range(1, 13))
def test_stumps_with_the_constant(n):
    atoms, c = theory.stump_atoms(np.arange(n) ** 2), 1 / (n if n % 2 else n - 1)
    assert theory.angular_span(atoms, "classification") == pytest.approx(c)
    if n <= 8:
        assert theory.angular_span(atoms) == pytest.approx(c / n)


@pytest.mark.parametrize(
    "atoms",
    [
        theory.stump_atoms(np.arange(6), constant=False),
        theory.stump_atoms(grid(2)),
        theory.stump_atoms(grid(3)),
        theory.stump_atoms(grid(2, 3)),
        theory.tree_atoms([0, 1, 1, 2, 3]),
    ],
)
def test_spans_vanish_without_full_rank(atoms):
    assert both(atoms) == (0, 0) == theory.span_bounds(atoms)


def test_orthants():
    assert theory.angular_span(theory.orthant_atoms(grid(2)), "classification") == pytest.approx(1 / 5)
    assert theory.angular_span(theory.orthant_atoms(grid(3)), "classification") == pytest.approx(1 / 13)
    assert theory.angular_span(theory.orthant_atoms(grid(2))) > 0
    assert theory.span_bounds(theory.orthant_atoms(grid(3)))[0] > 0


@pytest.mark.parametrize(
    "build",
    [theory.step_atoms, lambda x: theory.step_atoms(x, "gaussian"), theory.expert_atoms, theory.tree_atoms],
)
def test_every_base_system_has_positive_spans_on_a_line(build):
    atoms = build([0.1, 0.15, 0.4, 0.7, 0.9])
    assert theory.angular_span(atoms) > 0
    assert theory.angular_span(np.sign(atoms), "classification") >= 1 / 5 - 1e-9


def test_trees_and_cells_reach_every_labeling_of_a_grid():
    assert len(theory.tree_atoms(grid(2), 1)) == 3
    assert theory.angular_span(theory.tree_atoms(grid(2), 2), "classification") == pytest.approx(1)
    assert all(theory.angular_span(theory.cell_atoms(x), "classification") > 0 for x in ([0, 1], grid(3)))


def test_a_very_flat_dictionary():
    angle = 1e-9
    atoms = [[1, 0], [np.cos(angle), np.sin(angle)]]
    assert theory.angular_span(atoms) == pytest.approx(np.sin(angle / 2) ** 2, rel=1e-5, abs=0)


def naive_edge(signs):
    m, n = signs.shape
    edges = []
    for z in product((1, -1), repeat=n - 1):
        limits = np.column_stack([np.vstack([signs, -signs]) * (1, *z), -np.ones(2 * m)])
        edges.append(linprog([0] * n + [1], limits, np.zeros(2 * m), [[1] * n + [0]], [1]).fun)
    return min(edges)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 5), st.integers(0, 6), st.integers(0, 1000))
def test_spans_agree_with_their_definitions_and_bounds(n, extra, seed):
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1.0, 1.0], (n + extra, n))
    c, a = both(signs)
    assert c == pytest.approx(naive_edge(signs), abs=1e-9)
    assert c**2 / n - 1e-9 <= a <= c**2 + 1e-9
    least = np.linalg.eigvalsh(signs.T @ signs / n)[0]
    assert least / len(signs) - 1e-9 <= a <= least + 1e-9
    trials = rng.normal(size=(n, 2000))
    assert a <= (np.square(signs @ trials).max(axis=0) / np.square(trials).sum(axis=0)).min() / n + 1e-9
    for kind, span in ("classification", c), ("regression", a):
        low, high = theory.span_bounds(signs, kind)
        assert low - 1e-9 <= span <= high + 1e-9


def test_bounds_beyond_the_exact_limit():
    atoms = theory.stump_atoms(np.arange(101))
    low, high = theory.span_bounds(atoms, "classification")
    assert low == pytest.approx(1 / 101) and low <= high < 2 / 101
    low, high = theory.span_bounds(atoms)
    assert 0 < low <= 1 / 101**2 <= high


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.angular_span(np.eye(9)), "limited to 8 points"),
        (lambda: theory.angular_span(theory.stump_atoms(range(13)), "classification"), "limited to 12"),
        (lambda: theory.angular_span(np.random.default_rng(0).normal(size=(500, 8))), "distinct atoms"),
        (lambda: theory.angular_span(np.eye(3), "classification"), r"only \+1 and -1"),
        (lambda: theory.angular_span(np.eye(3), "other"), "kind"),
        (lambda: theory.angular_span([1, 2]), "one atom a row"),
        (lambda: theory.angular_span([[np.nan]]), "NaN"),
        (lambda: theory.angular_span([["a"]]), "real number"),
        (lambda: theory.orthant_atoms(np.eye(40)), "limit"),
        (lambda: theory.tree_atoms(np.arange(200), 4), "limit"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
