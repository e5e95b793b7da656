"""Stand-ins for rows give no row away."""

import numpy as np
import pytest

from stagewise.learners.kernels.summaries import choose_landmarks, summary_limits, summary_quantiles


@pytest.mark.parametrize("shape", [(40, 3), (100, 300), (3000, 6)])
def test_landmarks_are_means_of_disjoint_groups_and_no_row(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    points, means = choose_landmarks(np.repeat(rows, 5, axis=0), 200, seed=0)
    assert means == min(200, len(rows) // 5) and len(points) == min(200, 3 * len(rows))
    assert np.abs(points[:, None] - rows).max(axis=2).min() > 1e-3
    if 5 * means == len(rows):  # every row is in exactly one group
        np.testing.assert_allclose(points[:means].mean(axis=0), rows.mean(axis=0), atol=1e-12)


def test_the_landmarks_of_a_wide_table_do_not_span_its_rows():
    rows = np.random.default_rng(0).normal(size=(100, 300))
    assert np.linalg.matrix_rank(choose_landmarks(rows, 500, seed=0)[0]) <= 60


def test_limits_and_quantiles_are_near_the_values_but_none_of_them():
    values = np.random.default_rng(0).uniform(0, 10, 1000)
    found = [*summary_limits(values), *summary_quantiles(values, np.array([0, 0.5, 1]))]
    assert found == pytest.approx([0, 10, 0, 5, 10], abs=0.35) and not np.isin(found, values).any()
