"""A forest as a file holds it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stagewise as sw
from stagewise.learners.trees import packing
from stagewise.storage.codec import decode, encode


def fitted(seed, scale=1.0, weighted=False, **parameters):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(600, 2)), random.integers(30, size=600)])
    y = scale * (np.sin(X) @ random.normal(size=(3, 2)) + random.normal(size=(600, 2)))
    model = sw.GradientBoostingRegressor(n_estimators=5, categorical_features=[2], n_jobs=1, **parameters)
    model.fit(X, y, sample_weight=random.exponential(size=600) if weighted else None)
    return model.model_.forest, model.predictor().encode(X)


def scores(forest, X):
    out = np.zeros((2, len(X)))
    forest.add_to(X, out)
    return out


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    scale=st.sampled_from([0.0, 1e-100, 1.0, 1e100]),
    weighted=st.booleans(),
    vector_leaves=st.booleans(),
    steps=st.sampled_from([None, packing.BYTE_STEPS, packing.TWO_BYTE_STEPS]),
)
def test_packing_loses_nothing(seed, scale, weighted, vector_leaves, steps):
    forest, X = fitted(seed, scale, weighted, vector_leaves=vector_leaves, max_depth=9)
    if steps:
        forest = forest.rounded(steps)
    loaded = decode(*encode(forest))
    np.testing.assert_array_equal(scores(loaded, X), scores(forest, X))
    for name in "values", "gains", "weights", "rounds":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(forest, name))


def test_rounding_moves_a_value_by_half_a_step_at_most_and_saves_its_bytes():
    forest, _ = fitted(0)
    rounded = forest.rounded()
    assert np.abs(rounded.values - forest.values).max() <= np.abs(forest.values).max() / 2**15
    assert (rounded.gains > 0).all()
    plain, small = (sum(array.nbytes for array in encode(one)[1]) for one in (forest, rounded))
    assert plain - small > 11 * len(forest.splits)


@pytest.mark.parametrize("field", ["sizes", "outputs", "by_set", "sets", "weights"])
def test_an_array_that_is_cut_short_is_refused(field):
    content, arrays = encode(fitted(0)[0].rounded())
    number = content["record"][1][field]["array"]
    arrays[number] = arrays[number][:-1]
    with pytest.raises(ValueError, match="shape"):
        decode(content, arrays)
