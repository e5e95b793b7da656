"""What matching pursuit, least-squares boosting and both AdaBoosts have in common."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import stagewise as sw
from stagewise import AdaBoostClassifier, AdaBoostRegressor, LSBoostRegressor, MatchingPursuit
from stagewise.learners.trees import system as tree_system
from stagewise.storage.archive import ModelFileError, read_archive, write_archive

KINDS = [MatchingPursuit, LSBoostRegressor, AdaBoostRegressor, AdaBoostClassifier]
MODELS = [
    MatchingPursuit(),
    *(LSBoostRegressor(system) for system in ("trees", "gaussian", "experts", Ridge())),
    LSBoostRegressor(ExtraTreeRegressor(max_depth=3), n_bags=2),
    LSBoostRegressor(quantize=2),
    AdaBoostRegressor(DecisionTreeRegressor(max_depth=3)),
    AdaBoostRegressor("tanh", quantize=5),
    *(AdaBoostClassifier(system) for system in (None, "experts", DecisionTreeClassifier(max_depth=2))),
    AdaBoostClassifier(RidgeClassifier()),
    AdaBoostClassifier(quantize="auto"),
]
X, y = make_friedman1(150, 5, noise=1, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(
    town=np.where(X[:, 3] > 0.5, "north", "south"), day=pd.date_range("2020-01-01", periods=150)
)


def target(model, values=y, classes=3):
    if not is_classifier(model):
        return values
    return np.array(["low", "mid", "top"])[np.argsort(np.argsort(values)) * classes // len(values)]


def scores(model, table):
    return getattr(model, "decision_function", model.predict)(table)


def short(model, **options):
    return clone(model).set_params(n_estimators=6, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        MatchingPursuit(),
        LSBoostRegressor(learning_rate=0.5),
        *(kind(n_iter_no_change=5) for kind in KINDS[2:]),
    ],
    ids=repr,
)
def test_scikit_learn_conventions(model):
    reason = "Folds and bootstrap samples draw rows, so a weight is not the same as copies."
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    check_estimator(model, expected_failed_checks=dict.fromkeys(names, reason))


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
def test_saving_and_pickling_keep_the_model(model, classes, tmp_path):
    model = short(model).fit(FRAME, target(model, classes=classes))
    expected = scores(model, FRAME)
    model.save(tmp_path / "model")
    for copy in sw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(scores(copy, FRAME[FRAME.columns[::-1]]), expected)
        np.testing.assert_allclose(scores(copy, FRAME[:1]), expected[:1], atol=1e-9)
        assert copy.predict(FRAME[:0]).shape == (0,)
        assert len(list(copy.staged_predict(FRAME))) == model.n_estimators_
    refitted = sw.load(tmp_path / "model").fit(FRAME, target(model, classes=classes))
    np.testing.assert_array_equal(scores(refitted, FRAME), expected)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_damaged_file_is_refused_or_harmless(model, tmp_path):
    short(model).fit(X, target(model)).save(tmp_path / "model")
    (content, arrays), refused = read_archive(tmp_path / "model"), 0
    for at, array in enumerate(arrays):
        changes = [array[:-1]]
        if array.dtype.kind in "iu":
            far = array.dtype.type(min(30_000, np.iinfo(array.dtype).max // 2))
            changes += [array + far, array - far]
        for changed in changes:
            write_archive(tmp_path / "damaged", content, [*arrays[:at], changed, *arrays[at + 1 :]])
            try:
                damaged = sw.load(tmp_path / "damaged")
            except ModelFileError:
                refused += 1
            else:
                assert damaged.predict(X).shape == (150,)
    assert refused >= 3


def test_a_tree_whose_split_leads_back_to_itself_is_refused():
    trees = LSBoostRegressor(ExtraTreeRegressor(max_depth=2), n_estimators=1).fit(X, y).ensemble_.members
    with pytest.raises(ValueError, match="split"):
        dataclasses.replace(trees, nodes=trees.nodes * [1, 0, 1, 1])


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (LSBoostRegressor(ExtraTreeRegressor(max_depth=4)), lambda X: np.where(X > 0.9, np.nan, X)),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)), lambda X: sparse.csr_array(X * (X > 0.3))),
        (AdaBoostClassifier(LogisticRegression()), sparse.csr_array),
        (AdaBoostClassifier(LinearDiscriminantAnalysis()), np.array),
    ],
)
def test_stored_arrays_predict_as_scikit_learns_models_do(model, form):
    model = short(model).fit(form(X), target(model), eval_set=(form(X[:50]), target(model)[:50]))
    last = list(model.staged_predict(form(X[:50])))[-1]
    if is_classifier(model):  # the run's own scores came from the scikit-learn models
        own = model.predict_proba(form(X[:50]))[target(model)[:50, None] == model.classes_]
        loss = np.mean(last != target(model)[:50]) + np.mean((1 - own) ** 2) / 2
    else:
        loss = np.mean((last - y[:50]) ** 2) / 2
    assert model.history_["held_out"][model.n_estimators_ - 1] == pytest.approx(loss)


@pytest.mark.parametrize(
    "model",
    [
        LSBoostRegressor(KNeighborsRegressor()),
        LSBoostRegressor(make_pipeline(Ridge())),
        AdaBoostRegressor(PoissonRegressor()),
        AdaBoostClassifier(GaussianNB()),
        AdaBoostClassifier(KNeighborsClassifier(15)),
    ],
    ids=repr,
)
def test_other_estimators_pickle_but_do_not_save(model, tmp_path):
    model, path = short(model).fit(X, target(model)), tmp_path / "model"
    assert pickle.loads(pickle.dumps(model)).score(X, target(model)) > 0.2
    path.write_text("kept")
    with pytest.raises(TypeError, match=f"{type(model.estimator).__name__}.*pickle"):
        model.save(path)
    assert path.read_text() == "kept"


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_case_24_and_26_only_the_ratios_of_weights_matter(model):
    plain = scores(short(model).fit(X, target(model)), X)
    more, labels = np.vstack([X, X[:5] * 1e9]), np.r_[target(model), target(model)[:5]]
    weighted = short(model).fit(more, labels, np.r_[np.full(150, 1e-8), np.zeros(5)])
    np.testing.assert_allclose(scores(weighted, X), plain)


@pytest.mark.parametrize(
    "model", [MatchingPursuit(), LSBoostRegressor("stumps"), AdaBoostClassifier()], ids=repr
)
def test_case_25_a_weight_is_as_good_as_copies(model):
    counts, labels = np.arange(150) % 3 + 1, target(model, classes=2)
    weighted, copied = (
        short(model).fit(X, labels, counts),
        short(model).fit(X.repeat(counts, 0), labels.repeat(counts)),
    )
    np.testing.assert_allclose(scores(weighted, X), scores(copied, X))


@pytest.mark.parametrize("kind", KINDS[:3])
def test_case_17_to_20_scaled_constant_and_tiny_targets(kind):
    plain = kind(n_iter_no_change=5).fit(X, y).predict(X)
    for factor in 2.0**-30, 2.0**40:
        np.testing.assert_allclose(kind(n_iter_no_change=5).fit(X, y * factor).predict(X), plain * factor)
    assert (kind().fit(X, np.full(150, 7)).predict(X) == 7).all()
    assert kind().fit(X * 0, y).predict(X) == pytest.approx(y.mean(), rel=0.1)
    x = np.arange(16.0)[:, None]
    assert kind().fit(x, x[:, 0] // 4).score(x, x[:, 0] // 4) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_case_32_grouped_copies_of_noise_stop_early(kind):
    rng = np.random.default_rng(0)
    noise, groups = rng.normal(size=(80, 31)).repeat(5, axis=0), np.arange(80).repeat(5)
    model = kind(n_iter_no_change=20).fit(
        noise[:, 1:], target(kind(), noise[::5, 0], 2).repeat(5), groups=groups
    )
    assert model.n_estimators_ < 25


@pytest.mark.parametrize("kind", KINDS)
def test_case_50_threads_change_nothing(kind, monkeypatch):
    monkeypatch.setattr(tree_system, "_CELLS_PER_SHARD", 100)
    for options in {"n_estimators": 10}, {"n_iter_no_change": 3, "learning_rate": 0.5, "cv": 2}:
        fits = [scores(kind(n_jobs=jobs, **options).fit(X, target(kind())), X) for jobs in (1, 4)]
        np.testing.assert_array_equal(*fits)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_trees_take_levels_missing_values_and_sparse_rows(kind):
    frame = pd.DataFrame({"level": list("abcdef") * 20, "x": np.tile([np.nan, 1, 2, np.inf], 30)})
    values = frame["level"].isin(["a", "d", "e"]) | frame["x"].isna()
    assert kind("trees", n_estimators=80).fit(frame, values * 1).score(frame, values * 1) > 0.99
    thin, labels = np.round(X * (X > 0.5), 1), target(kind())
    dense, compressed = (short(kind()).fit(Z, labels) for Z in (thin, sparse.csr_array(thin)))
    np.testing.assert_allclose(scores(compressed, sparse.csr_array(thin)), scores(dense, thin))


def test_a_score_can_choose_the_rounds():
    labels = target(AdaBoostClassifier(), classes=2)
    model = AdaBoostClassifier(scoring="accuracy", n_iter_no_change=10)
    model.fit(X[:100], labels[:100], eval_set=(X[100:], labels[100:]))
    assert model.score(X[100:], labels[100:]) == pytest.approx(-model.history_["held_out"].min())


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (MatchingPursuit(0), X, "n_estimators"),
        (MatchingPursuit(3), X * 1e-310, "overflows"),
        (LSBoostRegressor("tanh"), X * 1e308, "Rescale X"),
        (MatchingPursuit(learning_rate=2), X, "learning_rate"),
        (MatchingPursuit(threshold="soft"), X, "threshold"),
        (LSBoostRegressor("nets"), X, "estimator must be one of"),
        (LSBoostRegressor(GaussianNB()), X, "scikit-learn regressor"),
        (LSBoostRegressor(subsample=0), X, "subsample"),
        (LSBoostRegressor(n_bags=0), X, "n_bags"),
        (LSBoostRegressor("tanh", min_split_gain=1), X, "penalty on trees"),
        (LSBoostRegressor("tanh"), np.where(X > 0.9, np.nan, X), "'x0' has .* missing"),
        (LSBoostRegressor("tanh"), sparse.csr_array(X), "sparse"),
        (AdaBoostClassifier(Ridge()), X, "scikit-learn classifier"),
        (AdaBoostClassifier(quantize=0), X, "quantize"),
        (AdaBoostClassifier(quantize=2), sparse.csr_array(X), "Sparse"),
        (AdaBoostRegressor(loss="huber"), X, "loss"),
        (AdaBoostRegressor(learning_rate=0), X, "learning_rate"),
    ],
)
def test_case_58_and_other_refusals(model, table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(table, target(model))


@pytest.mark.parametrize(
    ("values", "message"), [(y * 1e200, "Rescale y"), (y * 1e-200, "Rescale y"), (X, "one target")]
)
def test_targets_that_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        LSBoostRegressor().fit(X, values)


def test_too_many_levels_for_indicators_are_refused():
    with pytest.raises(ValueError, match="'id' has 1,001 levels"):
        MatchingPursuit().fit(pd.DataFrame({"id": [f"n{k}" for k in range(1001)] * 2}), np.arange(2002))
