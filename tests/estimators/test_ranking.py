"""The rankers, as users call them."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, GroupShuffleSplit, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import stagewise as sw
from stagewise.boosting.trees import TreeBooster
from stagewise.fitting.arguments import Pieces


def make_queries(rows=900, size=15, seed=0, width=4):
    """Shuffled rows. The last feature gives the level of a query's labels, which changes no order."""
    random = np.random.default_rng(seed)
    query = random.permutation(rows) // size
    X = random.normal(size=(rows, width))
    X[:, -1] = random.normal(size=rows)[query]
    y = np.digitize(X[:, 0] + np.sin(2 * X[:, 1]) + X[:, -1] + random.normal(size=rows) / 2, [0, 1, 2])
    return X, y, query


def trees(**settings):
    return sw.GradientBoostingRanker(**{"n_estimators": 10, "max_depth": 3, "n_jobs": 1} | settings)


def reference_ndcg(y, scores, query, k=10):
    masks = (query == one for one in np.unique(query))
    return np.mean([ndcg_score([2.0 ** y[own] - 1], [scores[own]], k=k) for own in masks if y[own].any()])


@pytest.fixture(scope="module")
def table():
    X, y, query = make_queries()
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["shop"] = [f"shop {number}" for number in np.digitize(X[:, 0], np.linspace(-2, 2, 15))]
    return frame, y, np.array([f"query {number}" for number in query], object)


@pytest.fixture(scope="module")
def blend(table):
    X, y, query = table
    return sw.StagewiseRanker(n_jobs=1).fit(X, y, groups=query)


@pytest.mark.parametrize("kind", [sw.GradientBoostingRanker, sw.StagewiseRanker])
def test_new_queries_are_ranked_nearly_as_the_truth_ranks_them(kind):
    X, y, query = make_queries()
    model = kind(n_jobs=1).fit(X, y, groups=query)
    X, y, query = make_queries(seed=1)
    found = reference_ndcg(y, model.predict(X), query)
    assert model.score(X, y, groups=query) == pytest.approx(found)
    assert found > reference_ndcg(y, X[:, 0] + np.sin(2 * X[:, 1]), query) - 0.03


def test_the_blend_has_both_kinds_of_member_and_stops_on_ndcg(blend, table):
    _, y, query = table
    members = {member.name: member for member in blend.members_}
    assert {"trees", "lambdarank"} <= members.keys()
    assert -members["lambdarank"].loss == pytest.approx(-blend.history_["lambdarank"].min())
    scores = {score.metric: score.model for score in blend.oof_evaluation_.scores}
    assert list(scores) == ["NDCG@10", "MAP", "MRR"]
    assert scores["NDCG@10"] == pytest.approx(reference_ndcg(y, blend.oof_prediction_, query))


def test_the_blend_explains_saves_exports_and_compacts(blend, table, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y, query = table
    scores = blend.predict(X)
    np.testing.assert_allclose(blend.explain(X[:20]).sum(axis=1), scores[:20], atol=1e-5)
    blend.save(tmp_path / "model")
    np.testing.assert_array_equal(sw.load(tmp_path / "model").predict(X), scores)
    assert np.corrcoef(blend.compact(X, n_estimators=50).predict(X), scores)[0, 1] > 0.98
    sw.to_onnx(blend, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {name: X[name].to_numpy() for name in X})
    np.testing.assert_allclose(exported, scores, atol=1e-4)


@pytest.mark.parametrize("layout", ["shuffled", "sorted", "sparse", "validated"])
def test_two_threads_share_the_rows_and_give_the_model_of_one(layout, monkeypatch):
    X, y, query = make_queries(12_000, 30, width=12)
    weight = 1 + np.arange(len(y)) % 3
    arguments = {}
    if layout == "sorted":
        query = np.sort(query)
    elif layout == "sparse":
        X = sparse.csr_array(X)
    elif layout == "validated":
        arguments = {"eval_set": (X[:3000], y[:3000]), "eval_groups": query[:3000]}
    shards = []
    start = TreeBooster.start

    def counting(booster, *others):
        shards.append([shard.size for shard in booster.bins[0].shards])
        return start(booster, *others)

    monkeypatch.setattr(TreeBooster, "start", counting)
    settings = {"subsample": 0.7, "cv": GroupShuffleSplit(1, random_state=0)}
    one, two = (trees(n_jobs=jobs, **settings).fit(X, y, weight, query, **arguments) for jobs in (1, 2))
    assert len(shards[-1]) == 2 and min(shards[-1]) > 0.45 * sum(shards[-1])
    np.testing.assert_array_equal(one.predict(X), two.predict(X))
    np.testing.assert_array_equal(one.history_["trees"], two.history_["trees"])


def test_the_blend_is_the_same_on_two_threads(blend, table):
    X, y, query = table
    np.testing.assert_array_equal(
        sw.StagewiseRanker(n_jobs=2).fit(X, y, groups=query).predict(X), blend.predict(X)
    )


def test_a_streamed_table_gives_the_model_of_the_whole():
    X, y, query = make_queries(12_000, 30, width=12)

    class Streamed(Pieces):
        shape = X.shape

        def __iter__(self):
            return (X[start:stop] for start, stop in pairwise([0, 7, 5000, len(X)]))

    streamed = trees(n_jobs=2).fit(Streamed(), y, groups=query)
    np.testing.assert_array_equal(streamed.predict(X), trees().fit(X, y, groups=query).predict(X))


@pytest.mark.parametrize("scoring", ["ndcg", "map", "mrr"])
@pytest.mark.parametrize("kind", [sw.GradientBoostingRanker, sw.StagewiseRanker])
def test_an_eval_set_stops_the_fit_on_its_own_queries(kind, scoring):
    X, y, query = make_queries(300)
    X_new, y_new, query_new = make_queries(300, seed=1)  # the same ids, for other queries
    model = kind(k=5, scoring=scoring, n_jobs=1)
    model.fit(X, y, groups=query, eval_set=(X_new, y_new), eval_groups=query_new)
    assert 0.7 < -model.history_["trees"].min() <= 1
    if kind is sw.GradientBoostingRanker and scoring == "ndcg":
        expected = reference_ndcg(y_new, model.predict(X_new), query_new, k=5)
        assert -model.history_["trees"].min() == pytest.approx(expected)


def test_weights_choose_between_queries_that_disagree():
    X, _, query = make_queries()
    even = query % 2 == 0
    y = (X[:, 0] > 0) == even
    for heavy, sign in (even, 1), (~even, -1):
        scores = trees().fit(X, y, np.where(heavy, 10, 1), query).predict(X)
        assert sign * np.corrcoef(scores, X[:, 0])[0, 1] > 0.5
    without = trees().fit(X[even], y[even], groups=query[even])
    np.testing.assert_array_equal(trees().fit(X, y, even * 1.0, query).predict(X), without.predict(X))


@pytest.mark.parametrize("kind", [sw.GradientBoostingRanker, sw.StagewiseRanker])
def test_scores_keep_a_monotone_constraint(kind):
    X, y, query = make_queries(450)
    model = kind(monotonic_cst=[0, 1, 0, 0], n_jobs=1).fit(X, y, groups=query)
    grid = np.zeros((50, 4))
    grid[:, 1] = np.linspace(-3, 3, 50)
    steps = np.diff(model.predict(grid))
    assert steps.min() > -1e-9 and steps.max() > 0


def test_queries_with_no_order_change_nothing():
    X, y, query = make_queries()
    X = X.round(1)  # so that the bins stay as they are
    idle_queries = np.append(1000 + np.arange(50), np.full(50, 2000))
    idle_labels = np.append(np.full(50, 3), np.zeros(50))
    padded = trees().fit(
        np.vstack([X, X[:100]]), np.append(y, idle_labels), groups=np.append(query, idle_queries)
    )
    np.testing.assert_allclose(padded.predict(X), trees().fit(X, y, groups=query).predict(X), atol=1e-6)


def test_one_vast_query_is_fitted():
    X, y, query = make_queries(100_000, 100_000)
    model = trees(n_estimators=40).fit(X, y, groups=query)
    assert model.score(X, y, groups=query) > 0.8  # chance gives about 0.1


def test_noise_leaves_the_blend_no_better_than_chance_and_no_worse():
    X, y, query = make_queries(600)
    model = sw.StagewiseRanker(n_jobs=1).fit(np.random.default_rng(5).normal(size=X.shape), y, groups=query)
    assert model.predict(X).std() < 0.1 * y.std()


def test_groups_reach_fit_and_score_through_a_pipeline_in_a_search():
    X, y, query = make_queries()
    folds = GroupKFold(3)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(trees(), X, y, cv=folds, params={"groups": query})
        search = GridSearchCV(
            make_pipeline(StandardScaler(), trees()), {"gradientboostingranker__k": [10]}, cv=folds
        )
        search.fit(X, y, groups=query)
    expected = [
        reference_ndcg(
            y[test], trees().fit(X[train], y[train], groups=query[train]).predict(X[test]), query[test]
        )
        for train, test in folds.split(X, y, query)
    ]
    np.testing.assert_allclose(found, expected)
    assert search.best_score_ == pytest.approx(np.mean(expected), abs=0.01)


def test_bad_input_is_named():
    X, y, query = make_queries(90)
    cases = [
        ("query id", {}, {"groups": None}),
        ("missing values", {}, {"groups": np.where(query == 1, np.nan, query)}),
        ("negative label", {}, {"y": y - 1}),
        ("set gain to 'linear'", {}, {"y": y * 100}),
        ("one column", {}, {"y": np.column_stack([y, y])}),
        ("No query has two rows", {}, {"y": 0 * y}),
        ("No query has two rows", {}, {"groups": np.arange(90)}),
        ("held-out query", {"n_estimators": "auto"}, {"groups": 0 * query}),
        ("given together", {}, {"eval_set": (X, y)}),
        ("eval_groups", {}, {"eval_set": (X, y), "eval_groups": query[:5]}),
        ("cuts a group", {"cv": KFold(3)}, {}),
        ("time and groups", {"time": 0}, {}),
        ("k must", {"k": 100_000}, {}),
        ("scoring must", {"scoring": "r2"}, {}),
    ]
    for message, settings, arguments in cases:
        with pytest.raises(ValueError, match=message):
            trees(**settings).fit(**{"X": X, "y": y, "groups": query} | arguments)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        trees().fit(X, y, groups=query).score(X, y)


class RankerOfOneQuery(sw.GradientBoostingRanker):
    """scikit-learn's checks pass no groups."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight, self._one_query(X))

    def score(self, X, y):
        return super().score(X, y, groups=self._one_query(X))

    @staticmethod
    def _one_query(X):
        return np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    copies = {
        f"check_sample_weight_equivalence_on_{kind}_data": "A copy of a row takes a rank."
        for kind in ("dense", "sparse")
    }
    model = RankerOfOneQuery(n_estimators=3, gain="linear", n_jobs=1)
    results = check_estimator(model, expected_failed_checks=copies, on_fail=None)
    assert len(results) > 40
    assert {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"} == {}
