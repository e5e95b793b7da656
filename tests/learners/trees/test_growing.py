"""The grower against a naive reference that searches every cut of the raw values."""

import heapq
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import stagewise as sw
from stagewise.learners.trees.binning import fit_binner
from stagewise.learners.trees.bins import Layout
from stagewise.learners.trees.learner import Shard
from stagewise.learners.trees.setup import TreeSettings, make_learners

seeded = settings(derandomize=True, deadline=None, max_examples=40)


def naive_tree(X, g, h, s):
    """Each row's leaf value, by best-first search."""

    def value(rows):
        total = g[rows].sum()
        return -np.sign(total) * max(abs(total) - s.l1, 0) / (h[rows].sum() + s.l2)

    def worth(rows):
        return value(rows) ** 2 * (h[rows].sum() + s.l2) / 2

    def best_split(rows):
        found = (0.0, None)
        for x in X[rows].T:
            masks = [x <= cut for cut in np.unique(x[~np.isnan(x)])]
            for mask in masks + [mask | np.isnan(x) for mask in masks]:
                sides = rows[mask], rows[~mask]
                if all(len(r) >= s.min_samples_leaf and h[r].sum() >= s.min_child_weight for r in sides):
                    gain = sum(map(worth, sides)) - worth(rows)
                    found = (gain, sides) if gain > found[0] + 1e-12 else found
        return found

    out, waiting, leaves = np.empty(len(X)), [], 1

    def offer(rows, depth):
        out[rows] = value(rows)
        gain, sides = best_split(rows) if depth < s.max_depth else (0, None)
        if sides and gain >= s.min_split_gain:
            heapq.heappush(waiting, (-gain, depth, sides))

    offer(np.arange(len(X)), 0)
    while waiting and leaves != s.max_leaf_nodes:
        _, depth, sides = heapq.heappop(waiting)
        leaves += 1
        for rows in sides:
            offer(rows, depth + 1)
    return out


def grown(X, g, h, s, weight=None, max_bins=255, level_counts=None):
    layout = Layout(fit_binner(X, None, level_counts, max_bins))
    shard = Shard(layout.bin_rows(X, [(0, len(g))])[0], np.arange(len(g)), np.ones(len(g), bool), weight)
    (learner,) = make_learners(layout, [shard], s)
    scores = np.zeros((1, len(g)))
    learner.add(learner.fit(g[None], h[None]), 1.0, scores)
    return scores[0]


@seeded
@given(
    seed=st.integers(0, 10**6),
    features=st.sampled_from([1, 3, 9, 17]),
    depth=st.integers(1, 4),
    leaves=st.sampled_from([None, 3, 7]),
    least=st.sampled_from([1, 4]),
    penalties=st.sampled_from([(0, 0, 0, 0), (0, 2, 0, 0), (1.5, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 6)]),
    weighted=st.booleans(),
)
def test_a_tree_equals_the_naive_one(seed, features, depth, leaves, least, penalties, weighted):
    random = np.random.default_rng(seed)
    X = random.integers(0, 12, (70, features)).astype(float)
    X[random.random(X.shape) < 0.1] = np.nan
    g, h, w = random.normal(size=70), random.uniform(0.5, 2, 70), random.uniform(0.5, 2, 70) ** weighted
    named = dict(zip(("l1", "l2", "min_split_gain", "min_child_weight"), penalties, strict=True))
    s = TreeSettings(max_depth=depth, max_leaf_nodes=leaves, min_samples_leaf=least, **named)
    found = grown(X, g, h, s, w if weighted else None)
    np.testing.assert_allclose(found, naive_tree(X, g * w, h * w, s), atol=1e-9)


@seeded
@given(st.integers(0, 10**6))
def test_a_category_is_split_by_its_best_subset(seed):
    random = np.random.default_rng(seed)
    codes, g = np.arange(80) % 7, random.normal(size=80)
    subsets = [np.isin(codes, one) for size in (1, 2, 3) for one in combinations(range(7), size)]
    best = max(subsets, key=lambda m: g[m].sum() ** 2 / m.sum() + g[~m].sum() ** 2 / (~m).sum())
    found = grown(codes[:, None].astype(float), g, np.ones(80), TreeSettings(1), level_counts=np.array([7]))
    np.testing.assert_allclose(found, np.where(best, -g[best].mean(), -g[~best].mean()), atol=1e-12)


@pytest.mark.parametrize("depth", [3, 12, None])
def test_with_a_bin_for_each_value_a_tree_is_scikit_learns(depth):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 3)).astype(np.float32), random.normal(size=1500)
    shape = {"max_depth": depth, "min_samples_leaf": 2}
    ours = sw.GradientBoostingRegressor(n_estimators=1, learning_rate=1, max_bins=2000, **shape).fit(X, y)
    np.testing.assert_allclose(
        ours.predict(X), DecisionTreeRegressor(**shape).fit(X, y).predict(X), atol=1e-9
    )


def test_one_huge_residual_or_weight_does_not_silence_the_rest():
    X = np.arange(4000.0)[:, None] % 200
    y, weight = (X[:, 0] > 100) * 1.0, np.ones(4000)
    X[0], y[0] = -1, 1e12
    model = sw.GradientBoostingRegressor(n_estimators=3, learning_rate=1).fit(X, y)
    np.testing.assert_allclose(model.predict(X[1:]), y[1:], atol=1e-3)
    y[0], weight[0] = 5, 1e12
    np.testing.assert_allclose(model.fit(X, y, weight).predict(X), y, atol=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_sparse_rows_give_the_dense_model(loss):
    random = np.random.default_rng(0)
    X = random.integers(-4, 9, (500, 30)) * (random.random((500, 30)) < 0.2) * 1.0
    y = X[:, 0] - np.abs(X[:, 1]) + random.normal(size=500)
    model = sw.GradientBoostingRegressor(n_estimators=8, loss=loss, min_samples_leaf=5)
    expected = model.fit(X, y).predict(X)
    for kind in sparse.csr_array, sparse.csc_matrix, sparse.coo_array:
        np.testing.assert_allclose(model.fit(kind(X), y).predict(kind(X)), expected, atol=1e-12)


@pytest.mark.parametrize("depth", [2, 6, 11])
@pytest.mark.parametrize("text", [False, True])
def test_every_way_to_predict_agrees(depth, text):
    """Blocks, single rows, staged sums and leaves take different paths through the trees."""
    random = np.random.default_rng(depth)
    X = pd.DataFrame(random.normal(size=(3000, 5))).mask(random.random((3000, 5)) < 0.1)
    if text:
        X[5] = random.choice(list("abcdefghijklmnopqrst"), 3000)
    X = X if text else np.ascontiguousarray(X)
    y = random.integers(3, size=3000)
    model = sw.GradientBoostingClassifier(n_estimators=5, max_depth=depth, l2_regularization=0.01).fit(X, y)
    batch, forest = model.predict_raw(X), model.model_.forest
    rows = np.vstack([model.predict_raw(X[k : k + 1]) for k in range(40)])
    values = forest.values[model.apply(X) + forest.starts[:-1] + np.arange(15)]
    np.testing.assert_allclose(rows, batch[:40], atol=1e-12)
    np.testing.assert_allclose(values.reshape(3000, 5, 3).sum(axis=1) + model.model_.base, batch, atol=1e-12)
    np.testing.assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X), atol=1e-12)
