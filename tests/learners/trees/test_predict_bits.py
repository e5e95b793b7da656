"""Prediction by bits, against following each row down each tree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stagewise as sw
from stagewise.learners.trees import forest as forests


@pytest.mark.parametrize("max_bins", [255, 1000])
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    levels=st.sampled_from([3, 20, 200]),
    depth=st.sampled_from([1, 4, 11]),
    outputs=st.sampled_from([1, 3]),
    rows=st.sampled_from([128, 513, 1100]),
)
def test_a_batch_gets_the_scores_of_its_single_rows(max_bins, seed, levels, depth, outputs, rows):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(3000, 2)), random.integers(levels, size=(3000, 2))])
    y = np.sin(X) @ random.normal(size=(4, outputs)) + random.normal(size=(3000, outputs))
    X[random.random(X.shape) < 0.1] = np.nan
    model = sw.GradientBoostingRegressor(
        n_estimators=6, max_depth=depth, max_bins=max_bins, categorical_features=[2, 3], n_jobs=1
    )
    model.fit(X, y.squeeze())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forests, "_SPLITS_FOR_BITS", 1)
        batch = model.predict(X[:rows])
    assert model.model_.forest._bit_trees is not None
    single = np.concatenate([model.predict(X[start : min(start + 7, rows)]) for start in range(0, rows, 7)])
    np.testing.assert_array_equal(batch, single)
