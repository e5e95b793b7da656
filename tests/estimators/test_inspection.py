import gc
import math
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance

import stagewise as sw
from stagewise.learners.kernels.embedding import Embedding
from stagewise.learners.kernels.landmarks import LandmarkSum
from stagewise.learners.trees.forest import Forest
from stagewise.models.derived import DerivedFeatures
from stagewise.models.model import Model
from stagewise.models.smoother import KernelSmoother
from stagewise.models.trees import TreeComponent

Regressor, Classifier = sw.GradientBoostingRegressor, sw.GradientBoostingClassifier


def brute_force(worth, players):
    """Shapley values by their definition, with the base value last. `worth` takes a mask of players."""
    masks = (np.arange(2**players)[:, None] >> np.arange(players)) & 1 > 0
    worths = np.array([worth(mask) for mask in masks])
    values = [
        sum(
            (worths[at + 2**player] - worths[at]) / (players * math.comb(players - 1, mask.sum()))
            for at, mask in enumerate(masks)
            if not mask[player]
        )
        for player in range(players)
    ]
    return np.stack([*values, worths[0]], axis=1)


def averaged(score, X, background):
    """The game in which absent columns take their values from each background row in turn."""

    def worth(present):
        mixed = np.where(present, X[:, None], background).reshape(-1, X.shape[1])
        return np.array([part.mean(axis=0) for part in np.split(score(mixed), len(X))])

    return brute_force(worth, X.shape[1])


def relative_error(found, wanted):
    return np.linalg.norm(found[:, :-1] - wanted[:, :-1]) / np.linalg.norm(wanted[:, :-1])


def goes_left(node, X):
    """Apply a row of `trees_table` to a frame, as the manual describes it."""
    name, _, part = node["feature"].partition(".")
    x = X[name]
    if node["levels"] is not None:
        return x.isin(node["levels"]).to_numpy()
    if x.dtype.kind == "M":
        x = (
            getattr(x.dt, part.replace("weekday", "day_of_week"))
            if part
            else (x - pd.Timestamp(0)).dt.total_seconds()
        )
    return np.where(x.isna(), node["missing"] == "left", x.astype(float) <= node["threshold"])


def trees_of(model):
    table = model.trees_table().to_pylist()
    return [[node for node in table if node["tree"] == tree] for tree in range(table[-1]["tree"] + 1)]


def path_dependent(model, X):
    trees = trees_of(model)
    for node in (node for tree in trees for node in tree if node["leaf"] is None):
        node["goes_left"], node["column"] = goes_left(node, X), list(X).index(node["feature"].split(".")[0])

    def mean(tree, node, present):
        if node["leaf"] is not None:
            return node["value"]
        left, right = tree[node["left"]], tree[node["right"]]
        chance = node["goes_left"] if present[node["column"]] else left["weight"] / node["weight"]
        return chance * mean(tree, left, present) + (1 - chance) * mean(tree, right, present)

    def worth(present):
        scores = np.tile(model.model_.base, (len(X), 1))
        for tree in trees:
            scores[:, tree[0]["output"]] += mean(tree, tree[0], present)
        return scores.squeeze(1) if scores.shape[1] == 1 else scores

    return brute_force(worth, X.shape[1])


def mixed_table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    city, size = random.integers(20, size=rows), random.normal(size=rows)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.2, np.nan, size),
            "city": pd.Series([f"c{k}" if k else None for k in city]),
            "kind": random.choice(["a", "b", None], rows),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D"),
            "flag": random.random(rows) < 0.4,
        }
    )
    y = (
        size * (1 + X.flag)
        + np.sin(3 * city)
        + 2 * X.kind.isna()
        + (X.when.dt.day_of_week > 4)
        + X.when.dt.month / 6
    )
    return X, (y + 3 * X["size"].isna()).to_numpy()


X, Y = mixed_table()


@pytest.fixture(scope="module")
def trees():
    return Regressor(n_estimators=30, max_depth=4).fit(X, Y)


@pytest.fixture(scope="module")
def blend():
    return sw.StagewiseRegressor(cv=2).fit(X, Y)


@pytest.mark.parametrize(
    "model, y",
    [
        (Regressor(max_depth=None, max_leaf_nodes=40, subsample=0.7), Y),
        (Regressor(max_depth=3, loss="quantile", quantile=[0.2, 0.8]), Y),
        (Regressor(max_depth=3), np.column_stack([Y, -(Y**2)])),
        (Regressor(loss="poisson", max_bins=1000), np.abs(Y)),
        (Classifier(max_depth=4), Y > 2),
        (Classifier(max_depth=4), np.digitize(Y, [1, 3])),
    ],
)
def test_trees_equal_brute_force(model, y):
    model.set_params(n_estimators=3).fit(X, y, sample_weight=1 + np.arange(len(X)) % 3)
    rows = mixed_table(70, seed=1)[0]
    rows.loc[0, "city"] = "unseen"
    values = model.explain(rows)
    np.testing.assert_allclose(values, path_dependent(model, rows), atol=1e-12)
    np.testing.assert_allclose(values.sum(axis=1), model.predict_raw(rows), atol=1e-12)
    assert (values[:, -1] == values[0, -1]).all()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 12), st.integers(1, 11), st.integers(2, 300))
def test_random_trees_equal_brute_force(seed, columns, depth, rows, bins):
    random = np.random.default_rng(seed)
    cells = random.normal(size=(60, columns))
    odd = random.choice([np.nan, np.inf, -np.inf, 0], cells.shape)
    table = pd.DataFrame(np.where(random.random(cells.shape) < 0.2, odd, cells)).add_prefix("x")
    model = Regressor(n_estimators=2, max_depth=depth, max_bins=bins).fit(table, random.normal(size=60))
    np.testing.assert_allclose(model.explain(table[:rows]), path_dependent(model, table[:rows]), atol=1e-12)


def test_a_path_through_hundreds_of_columns_equals_its_closed_form():
    size = 300  # the tree peels off one row at each split
    model = Regressor(n_estimators=1, max_depth=None).fit(np.eye(size), np.arange(size) ** 2.0)
    table, row = model.trees_table(), np.zeros((1, size))
    assert max(table["depth"].to_pylist()) > 100
    values = model.explain(np.vstack([row, np.eye(size)]))
    np.testing.assert_allclose(values.sum(axis=1), model.predict(np.vstack([row, np.eye(size)])), atol=1e-8)
    nodes, wanted, (points, weights) = table.to_pylist(), np.zeros(size), np.polynomial.legendre.leggauss(150)

    def visit(node, path):
        if node["leaf"] is None:
            for side in "left", "right":
                share = nodes[node[side]]["weight"] / node["weight"]
                visit(nodes[node[side]], [*path, (int(node["feature"][1:]), share, side == "left")])
            return
        columns, shares, taken = np.array(path).T
        factors = shares + (points[:, None] + 1) / 2 * (taken - shares)
        others = factors.prod(axis=1, keepdims=True) / factors
        wanted[columns.astype(int)] += node["value"] * (taken - shares) * (weights / 2 @ others)

    visit(nodes[0], [])
    np.testing.assert_allclose(values[0, :-1], wanted, atol=1e-8)


def test_the_base_value_of_trees_is_the_mean_training_score(trees):
    assert trees.explain(X[:1])[0, -1] == pytest.approx(trees.predict_raw(X).mean())


def test_the_default_model_adds_up_by_the_users_columns(blend):
    assert blend.model_.derived is not None
    values = blend.explain(X.assign(extra=1).iloc[:, ::-1])
    assert values.shape == (len(X), 6)
    np.testing.assert_allclose(values.sum(axis=1), blend.predict_raw(X), atol=1e-8)

    def worth(present):
        own, others = X.iloc[np.arange(10).repeat(len(X))], X.iloc[np.tile(np.arange(len(X)), 10)]
        mixed = {name: (own if present[k] else others)[name].array for k, name in enumerate(X)}
        return blend.predict(pd.DataFrame(mixed)).reshape(10, -1).mean(axis=1)

    assert relative_error(values[:10], brute_force(worth, 5)) < 0.15
    assert values[0, -1] == pytest.approx(Y.mean(), abs=0.1)


def test_case_1_a_row_does_not_depend_on_its_batch(blend):
    whole = blend.explain(X[:70])
    for rows in 0, 1, 3, 4, 9:
        np.testing.assert_allclose(blend.explain(X[:rows]), whole[:rows], atol=1e-10)


@pytest.mark.parametrize("rows", [1, 65, 400])
def test_case_50_threads_change_nothing(rows):
    model = Regressor(n_estimators=1, max_depth=None).fit(X, Y)
    model.model_ = replace(
        model.model_, components=(TreeComponent(Forest.join([model.model_.forest] * 300)),)
    )
    first, *others = (model.set_params(n_jobs=jobs).explain(X[:rows]) for jobs in (1, 2, 10))
    assert all(np.array_equal(first, other) for other in others)
    np.testing.assert_allclose(first.sum(axis=1), model.predict(X[:rows]), atol=1e-9)


def test_case_57_values_survive_saving(blend, tmp_path):
    values = blend.explain(X[:9])
    blend.save(tmp_path / "model")
    for copy in sw.load(tmp_path / "model"), pickle.loads(pickle.dumps(blend)):
        np.testing.assert_array_equal(copy.explain(X[:9]), values)


def test_a_new_fit_frees_what_was_prepared_for_the_old_one():
    model = Regressor(n_estimators=2).fit(X, Y)
    before, forest = model.explain(X[:5]), weakref.ref(model.model_.forest)
    np.testing.assert_allclose(model.fit(X, 2 * Y).explain(X[:5]), 2 * before, atol=1e-5)
    gc.collect()
    assert forest() is None


@pytest.mark.parametrize("model", [Regressor(n_estimators=2), sw.StagewiseRegressor()])
def test_case_18_a_constant_target_is_all_base_value(model):
    model.fit(X[:50], np.full(50, 7.0))
    np.testing.assert_allclose(model.explain(X[:2]), [[0, 0, 0, 0, 0, 7]] * 2, atol=1e-12)
    assert set(model.trees_table()["leaf"].to_pylist()) <= {0}


def test_an_offset_gets_a_column_of_its_own():
    offset = np.linspace(-1, 1, len(X))
    model = Regressor(n_estimators=3, loss="poisson").fit(X, np.abs(Y), offset=offset)
    values = model.explain(X, offset)
    assert values.shape == (len(X), 7) and (values[:, -2] == offset).all() and np.ptp(values[:, -1]) == 0
    np.testing.assert_allclose(values.sum(axis=1), model.predict_raw(X, offset), atol=1e-12)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.explain(X)


def test_sparse_rows_equal_dense_ones_and_a_vast_result_is_refused(monkeypatch):
    matrix = sparse.random_array((300, 3000), density=0.02, format="csr", rng=0)
    model = Regressor(n_estimators=5).fit(matrix, matrix @ np.sin(np.arange(3000)))
    dense = matrix.toarray()
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    for rows in 1, 300:
        np.testing.assert_allclose(model.explain(matrix[:rows]), model.explain(dense[:rows]), atol=1e-15)
    np.testing.assert_allclose(model.explain(matrix.tocsc()).sum(axis=1), model.predict(dense), atol=1e-12)
    with pytest.raises(ValueError, match="at most 178,897 rows"):
        model.explain(sparse.csr_array((200_000, 3000)))


def smoother_model(landmarks, columns, bound):
    """A model that is only a smoother, on correlated columns of which one has missing values."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(landmarks, columns)) + random.normal(size=(landmarks, 1))
    rows[::5, 0] = np.nan
    model = Regressor(n_estimators=1).fit(rows, np.zeros((landmarks, 2)))
    embedding = Embedding.fit(rows, np.zeros(columns, np.int64), np.ones(columns))
    sums = LandmarkSum(embedding(rows), 0.3, random.normal(size=(2, landmarks)), landmarks)
    scores = sums.values(sums.points)
    bounds = scores.mean(axis=1, keepdims=True) + scores.std(axis=1, keepdims=True) * [-bound, bound]
    model.model_ = replace(model.model_, components=(KernelSmoother(embedding, sums, bounds),))
    return model, rows


@pytest.mark.parametrize(
    "landmarks, columns, bound, tolerance",
    [(70, 1, 1, 1e-10), (70, 2, 1, 1e-10), (70, 4, 1e9, 0.03), (500, 6, 1e9, 0.03), (500, 6, 0.5, 0.08)],
)
def test_the_smoother_is_near_brute_force_even_if_clipped(landmarks, columns, bound, tolerance):
    model, rows = smoother_model(landmarks, columns, bound)
    values = model.explain(rows[:40])
    np.testing.assert_allclose(values.sum(axis=1), model.predict(rows[:40]), atol=1e-10)
    np.testing.assert_allclose(values[0, -1], model.predict(rows).mean(axis=0), atol=1e-10)
    assert relative_error(values[:6], averaged(model.predict, rows[:6], rows)) < tolerance
    np.testing.assert_array_equal(model.set_params(n_jobs=1).explain(rows[:40]), values)


def test_combined_categories_are_near_brute_force(tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(14, size=(1500, 3))
    y = random.normal(size=(14, 14))[codes[:, 0], codes[:, 1]] + 1.5 * np.sin(codes[:, 0])
    sw.StagewiseRegressor(categorical_features=[0, 1, 2], cv=2).fit(codes, y).save(tmp_path / "model")
    model = sw.load(tmp_path / "model")
    assert (0, 1) in model.model_.derived.parents
    values = model.explain(codes[:20])
    assert relative_error(values, averaged(model.predict, codes[:20], codes[:500])) < 0.2
    assert np.abs(values[:, 2]).mean() < 0.1 * np.abs(values[:, 0]).mean()
    np.testing.assert_allclose(values.sum(axis=1), model.predict(codes[:20]), atol=1e-8)


@pytest.mark.parametrize("operation, name", [(0, "x0 - x1"), (1, "x0 * x1"), (2, "x0 / x1")])
def test_arithmetic_is_near_brute_force(operation, name):
    rows = np.random.default_rng(0).uniform([1, 1, 0], [4, 2, 1], (1000, 3))
    derived = DerivedFeatures(
        3, np.array([[operation, 0, 1]]), np.array([[[0, 9.0]] * 2]), (), rows[:256].copy()
    )
    wide = derived.extend(rows)
    fitted = (
        Regressor(n_estimators=40, max_depth=3, learning_rate=0.2).fit(wide, wide[:, 3] + wide[:, 2]).model_
    )
    model = Regressor(n_estimators=1).fit(rows, rows[:, 0])
    model.model_ = Model(3, fitted.base, fitted.components, derived)
    assert relative_error(model.explain(rows[:40]), averaged(model.predict, rows[:40], rows)) < 0.2
    odd = np.array([[np.nan, 1, 0], [1, 0, 0], [0, 0, 0], [np.inf, np.inf, 0]])
    np.testing.assert_allclose(model.explain(odd).sum(axis=1), model.predict(odd), atol=1e-10)
    assert model.trees_table(0)["feature"][0].as_py() == name


@pytest.mark.parametrize("max_bins", [8, 255])
def test_the_table_leads_each_row_to_its_leaf_and_score(max_bins):
    model = Classifier(n_estimators=4, max_depth=5, max_bins=max_bins).fit(X, np.digitize(Y, [1, 3]))
    rows = mixed_table(100, seed=2)[0]
    leaves, scores = model.apply(rows), np.tile(model.model_.base, (len(rows), 1))
    for number, tree in enumerate(trees_of(model)):
        assert tree == model.trees_table(number).to_pylist() and tree[0]["round"] == number // 3
        at = np.zeros(len(rows), int)
        for node in tree:
            here = at == node["node"]
            if node["leaf"] is None:
                at[here] = np.where(goes_left(node, rows), node["left"], node["right"])[here]
                assert tree[node["left"]]["depth"] == node["depth"] + 1
            else:
                assert (leaves[here, number] == node["leaf"]).all()
                scores[here, node["output"]] += node["value"]
    np.testing.assert_allclose(scores, model.predict_raw(rows), atol=1e-12)


def test_the_tables_weights_count_rows_and_its_gains_give_the_importances(trees):
    table = trees.trees_table().to_pandas()
    last = table[(table.tree == 29) & table.leaf.notna()]
    np.testing.assert_array_equal(last.weight, np.bincount(trees.apply(X)[:, 29]))
    gains = table.groupby(table.feature.str.split(".").str[0]).gain.sum()[list(X)]
    np.testing.assert_allclose(gains / gains.sum(), trees.feature_importances_)


def test_case_13_thresholds_are_exact():
    x = 1.7e9 + np.arange(200.0)[:, None]
    table = Regressor(n_estimators=1, max_depth=1).fit(x, np.arange(200.0) > 77).trees_table()
    assert table["threshold"].to_pylist() == [1.7e9 + 77.5, None, None]


def test_the_default_models_table_names_its_statistics(blend):
    table = blend.trees_table()
    assert {"mean(city)", "count(city)", "when.weekday"} <= set(table["feature"].to_pylist())
    assert blend.apply(X).shape == (len(X), table["tree"][-1].as_py() + 1)


def test_bad_calls_are_named(trees):
    for call in lambda: Regressor().explain(X), lambda: Regressor().trees_table():
        with pytest.raises(NotFittedError):
            call()
    with pytest.raises(ValueError, match="tree must be an integer from 0 to 29"):
        trees.trees_table(30)
    with pytest.raises(ValueError, match="lacks 'city'"):
        trees.explain(X.drop(columns="city"))


@pytest.mark.parametrize("name", ["trees", "blend"])
def test_scikit_learns_inspection_takes_frames_with_text(name, request):
    model, rows = request.getfixturevalue(name), X.dropna()[:60]
    found = partial_dependence(model, rows, ["kind"], categorical_features=["kind"])
    wanted = [model.predict(rows.assign(kind=level)).mean() for level in "ab"]
    np.testing.assert_allclose(found["average"][0], wanted)
    display = PartialDependenceDisplay.from_estimator(
        model,
        rows,
        ["size", "kind"],
        categorical_features=["kind"],
        grid_resolution=5,
        ax=Figure().subplots(),
    )
    curve = display.pd_results[0]["average"][0]
    assert curve[-1] > curve[0] + 2
    assert permutation_importance(model, X, Y, n_repeats=1, random_state=0).importances_mean.argmax() == 0


def test_scikit_learns_inspection_takes_arrays_and_classifiers():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = Classifier(n_estimators=20).fit(rows, np.where(rows[:, 1] > 0, "up", "down"))
    display = PartialDependenceDisplay.from_estimator(
        model, rows, [1, (0, 1)], grid_resolution=4, ax=Figure().subplots()
    )
    np.testing.assert_allclose(display.pd_results[0]["average"][0], [0, 0, 1, 1], atol=0.1)
    found = permutation_importance(model, rows, model.predict(rows), random_state=0).importances_mean
    np.testing.assert_allclose(found, [0, 0.5, 0], atol=0.07)
