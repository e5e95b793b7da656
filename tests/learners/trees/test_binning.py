import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stagewise.learners.trees.bin_search import BinSearch
from stagewise.learners.trees.binning import fit_binner
from stagewise.learners.trees.edges import find_edges

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def binned(binner, X):
    search = BinSearch(binner, np.arange(X.shape[1]))
    columns = search.new_columns(len(X))
    search.fill(X, 0, len(X), columns)
    return columns[:, : len(X)]


def naive_bins(binner, X):
    return [
        np.where(np.isnan(x), 0, 1 + np.searchsorted(binner.edges_of(f), x.astype(float)))
        for f, x in enumerate(X.T)
    ]


@seeded
@given(st.sampled_from([np.float32, np.float64]).flatmap(lambda t: arrays(t, (40, 3))), st.integers(2, 60))
def test_any_floats_fall_in_the_bins_of_a_sorted_search(X, max_bins):
    binner = fit_binner(X[:25], max_bins=max_bins)
    for matrix in X, np.asfortranarray(X):
        np.testing.assert_array_equal(binned(binner, matrix), naive_bins(binner, X))


def test_more_than_256_bins():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    binner = fit_binner(X, max_bins=1000)
    assert binner.heights.tolist() == [1001, 1001]
    np.testing.assert_array_equal(binned(binner, X), naive_bins(binner, X))


@seeded
@given(arrays(np.float64, 30, elements=st.floats(allow_nan=False)))
def test_few_values_get_a_bin_each(x):
    edges = find_edges(x, None, 255)
    assert len(np.unique(np.searchsorted(edges, x))) == len(np.unique(x)) == len(edges) + 1


def test_bins_hold_equal_weight_beside_a_heavy_value():
    x = np.r_[np.zeros(5000), np.random.default_rng(0).exponential(size=5000)]
    counts = np.bincount(np.searchsorted(find_edges(x, None, 51), x))
    assert counts.tolist() == [5000] + [100] * 50
