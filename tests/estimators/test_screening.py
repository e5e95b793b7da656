"""Rare levels, ids, copies and large categories; and what a model keeps of the columns that it leaves."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

import stagewise as sw
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Folds, whole
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.gradient.ensemble import Recipe, fit_ensemble
from stagewise.learners.trees.binning import fit_binner
from stagewise.learners.trees.rebinning import with_bins_of, without_unused_bins
from stagewise.learners.trees.setup import TreeSettings
from stagewise.losses.squared import SquaredError


def trees(**parameters):
    return sw.GradientBoostingRegressor(n_jobs=1, **parameters)


def customers(rows=400, seed=0):
    """A few notes are shared by two rows. The others, the hamlets and all addresses belong to one."""
    random = np.random.default_rng(seed)
    city = random.integers(0, 20, rows)
    X = pd.DataFrame(
        {
            "id": np.arange(rows),
            "email": [f"person{seed}x{k}@example.org" for k in range(rows)],
            "city": [f"hamlet-{k}" if k % 50 == 0 else f"city-{c}" for k, c in enumerate(city)],
            "note": [f"secret-{k}" if k > rows // 12 else f"secret-pair-{k // 2}" for k in range(rows)],
            "income": random.normal(size=rows),
        }
    )
    return X, X["income"].to_numpy() + city % 3 + 0.3 * random.normal(size=rows)


def copied(X, y, times):
    X = X.loc[X.index.repeat(times)].reset_index(drop=True)
    return X.assign(id=np.arange(len(X))), np.repeat(y, times)


def saved_bytes(model, folder):
    model.save(folder / "saved.model")
    with zipfile.ZipFile(folder / "saved.model") as archive:
        return b"".join(map(archive.read, archive.namelist()))


def holds(data, text):
    return any(text.encode(encoding) in data for encoding in ("utf-8", "utf-32-le"))


def assert_anonymous(data):
    assert holds(data, "city-7"), "the search must be able to find a level"
    assert [text for text in ("@example", "hamlet", "secret") if holds(data, text)] == []


def run_onnx(model, X):
    import onnxruntime

    session = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString())
    feed = {
        one.name: np.asarray(X[one.name], object if one.type == "tensor(string)" else np.float64)
        for one in session.get_inputs()
    }
    return session.run(None, feed)[0]


@pytest.mark.parametrize("times", [1, 3])
def test_no_file_holds_an_address_or_rare_text(tmp_path, times):
    X, y = copied(*customers(), times)
    model = sw.StagewiseRegressor(n_jobs=1).fit(X, y)
    for one in model, model.compact(X, n_estimators=10):
        assert_anonymous(saved_bytes(one, tmp_path))
        assert_anonymous(sw.to_onnx(one).SerializeToString())
        np.testing.assert_allclose(run_onnx(one, X), one.predict(X), atol=1e-4)
        assert one.feature_importances_[[0, 1, 3]].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "model",
    [
        trees(n_estimators=20),
        sw.AdaBoostRegressor(n_estimators=20, n_jobs=1),
        sw.LSBoostRegressor(n_estimators=20, n_jobs=1),
        sw.LSBoostRegressor("tanh", n_estimators=3, n_jobs=1),
        sw.MatchingPursuit(n_estimators=20, n_jobs=1),
    ],
    ids=repr,
)
def test_other_estimators_hold_no_rare_text(tmp_path, model):
    X, y = customers()
    assert_anonymous(saved_bytes(model.fit(X, y), tmp_path))
    np.testing.assert_array_equal(sw.load(tmp_path / "saved.model").predict(X), model.predict(X))


def test_partitions_are_screened_as_one_table():
    import dask.dataframe as dd

    X, y = copied(*customers(), 2)
    parts = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = trees(n_estimators=5).fit(parts[list(X)], parts["y"])
    assert_anonymous(pickle.dumps(model))
    np.testing.assert_allclose(model.predict(X), trees(n_estimators=5).fit(X, y).predict(X))


def test_a_rare_level_counts_as_missing_and_strict_models_know_its_name(tmp_path):
    X, y = customers()
    trees(n_estimators=10, handle_unknown="error").fit(X, y).save(tmp_path / "strict.model")
    model = sw.load(tmp_path / "strict.model")
    without = X.assign(city=X["city"].mask(X["city"].str.startswith("hamlet")))
    np.testing.assert_array_equal(model.predict(X), model.predict(without))
    np.testing.assert_array_equal(model.predict(X), trees(n_estimators=10).fit(X, y).predict(X))
    with pytest.raises(ValueError, match="did not occur"):
        model.predict(X.assign(email="new@example.org"))


def test_equal_rows_of_a_coarse_table_keep_their_levels():
    codes = np.arange(600) % 30
    X = pd.DataFrame({"city": codes.astype(str), "region": (codes // 10).astype(str)})
    np.testing.assert_allclose(trees(n_estimators=80).fit(X, codes % 2).predict(X), codes % 2, atol=0.01)


def test_an_unused_column_leaves_only_its_name():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"shop": random.integers(0, 5, 200), "salary": random.random(200), "x": random.random(200)}
    )
    model = trees(n_estimators=3, max_depth=1, categorical_features=["shop"]).fit(X, X["x"] > 0.5)
    assert model.schema_.columns[0].levels == ()
    binner = model.model_.forest.binner
    assert (len(binner.edges), len(binner.level_bins)) == (1, 0)
    assert sw.to_onnx(model).graph.input[0].type == sw.to_onnx(model).graph.input[1].type
    np.testing.assert_allclose(run_onnx(model, X), model.predict(X), atol=1e-6)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_other_bins_leave_the_trees_unchanged(seed):
    random = np.random.default_rng(seed)
    X, other = random.normal(size=(2, 80, 4)).round(1)
    for table in X, other:
        table[:, 1] = random.integers(0, 6, 80)
        table[random.random(X.shape) < 0.2] = np.nan
    y = np.isnan(X[:, 0]) + random.normal(size=(1, 80)) / 3
    levels = np.array([0, 6, 0, 0])
    problem = Dataset(X, levels, y, SquaredError(), RowNumbers.local(80)).started()
    recipe = Recipe(TreeSettings(max_depth=3), 0.5, Schedule(3), 255)
    forest = fit_ensemble(Folds(problem, [whole(problem)]), recipe, FitControl(1)).model.forest
    pruned = without_unused_bins(forest)
    assert len(pruned.binner.edges) <= len(forest.splits)
    for changed in pruned, with_bins_of(pruned, fit_binner(other, None, levels)):
        np.testing.assert_array_equal(changed.apply(other), forest.apply(other))


def shops(rows, seed):
    random = np.random.default_rng(seed)
    shop = random.integers(0, 1000, rows)
    X = pd.DataFrame(
        {"shop": shop.astype(str), "x": random.normal(size=rows), "kind": (shop % 2).astype(str)}
    )
    effects = np.random.default_rng(0).normal(0, 3, 1000)
    return X, effects[shop] + X["x"].to_numpy() + random.normal(0, 0.5, rows)


def test_all_of_a_thousand_levels_count():
    X, y = shops(15_000, 1)
    new, truth = shops(2000, 2)
    model = trees(cv=2, learning_rate=0.3).fit(X, y)
    assert np.std(model.predict(new) - truth) < 0.7
    np.testing.assert_allclose(run_onnx(model, new), model.predict(new), atol=1e-4)
    np.testing.assert_allclose(model.explain(new[:20]).sum(axis=1), model.predict(new[:20]))
    assert "mean(shop)" in model.trees_table()["feature"].to_pylist()


@pytest.mark.parametrize("weight", [1, 30])
def test_a_warm_start_takes_up_what_was_pruned(weight):
    X, y = shops(4000, 1)
    y = y + weight * X["x"]
    model = trees(n_estimators=1, max_depth=2, learning_rate=0.5, warm_start=True).fit(X, y)
    assert model.schema_.columns[2].levels == ()
    model.set_params(n_estimators=25).fit(X, y)
    at_once = trees(n_estimators=25, max_depth=2, learning_rate=0.5).fit(X, y)
    np.testing.assert_allclose(model.predict(X), at_once.predict(X), atol=1e-6)
    before = model.predict(X)
    model.set_params(n_estimators=30).fit(*shops(3000, 3))
    np.testing.assert_allclose(list(model.staged_predict(X))[24], before)


EFFECTS = {
    "step": lambda row, x: row > 120,
    "wave": lambda row, x: np.sin(row / 3),
    "beside a stronger feature": lambda row, x: 3 * x + row / 100,
    "interaction": lambda row, x: np.sign(x) * np.sign(row - 100),
}


@pytest.mark.parametrize("effect", EFFECTS)
def test_a_row_number_that_predicts_is_used(effect):
    random = np.random.default_rng(0)
    X = np.column_stack([np.arange(200), random.normal(size=200)])
    y = EFFECTS[effect](*X.T) + 0.2 * random.normal(size=200)
    assert trees(n_estimators=30).fit(X, y).feature_importances_[0] > 0


def test_a_lone_row_number_finds_a_step():
    X = np.arange(200)[:, None]
    np.testing.assert_allclose(
        trees(n_estimators=60).fit(X, X[:, 0] > 120).predict(X), X[:, 0] > 120, atol=0.01
    )


def test_ids_are_left_out_but_prices_and_timestamps_are_not():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "row": np.arange(500),
            "customer": random.integers(10**7, 10**8, 500),
            "price": random.lognormal(12, 0.5, 500).round(),
            "seconds": random.integers(1_600_000_000, 1_700_000_000, 500),
            "length": random.random(500),
        }
    )
    model = trees(n_estimators=20).fit(X, random.normal(size=500))
    assert (model.feature_importances_ > 0).tolist() == [False, False, True, True, True]


def test_a_foreign_learner_never_sees_an_idle_id():
    X, y = customers()
    X = X[["id", "income"]]
    model = sw.LSBoostRegressor(KNeighborsRegressor(), n_estimators=2, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), model.predict(X.assign(id=10**6)))


@pytest.mark.parametrize("times", [3, 1 + (np.arange(1000) < 300)], ids=["tripled", "some doubled"])
def test_intervals_hold_for_new_rows_despite_copies(times):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(4000, 4))).add_prefix("x").assign(id=np.arange(4000))
    y = X["x0"].to_numpy() + random.normal(size=4000)
    model = trees().fit(*copied(X[:1000], y[:1000], times))
    low, high = model.predict_interval(X[1000:], 0.9).T
    assert 0.87 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.93
    assert any("copies" in note for note in model.notes_)


def test_natural_copies_are_left_alone():
    random = np.random.default_rng(0)
    population = random.normal(size=(4000, 6)).round(1)
    drawn = random.choice(population, 1500)
    model = trees(cv=2, n_estimators=2).fit(drawn[:, 1:], drawn[:, 0])
    assert not any("copies" in note for note in model.notes_)
