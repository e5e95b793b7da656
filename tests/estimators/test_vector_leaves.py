"""Trees whose leaves hold a value for every output."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import stagewise as sw
from stagewise.fitting import checkpoints

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=(1200, 4)), RANDOM.integers(9, size=1200)])
SCORES = 2 * np.sin(X) @ RANDOM.normal(size=(5, 11))
X[RANDOM.random(1200) < 0.1, 3] = np.nan
CLASSES = (SCORES + RANDOM.gumbel(size=SCORES.shape)).argmax(axis=1)
LABELS = (SCORES[:, :4] + RANDOM.logistic(size=(1200, 4)) > 0).astype(int)
NUMBER = X[:, 0] + RANDOM.normal(size=1200) * np.exp(X[:, 1] / 2)
LEVELS = [0.1, 0.3, 0.5, 0.9]
COMMON = {"vector_leaves": True, "n_estimators": 9, "max_depth": 3, "categorical_features": [4], "n_jobs": 1}


def classifier(**settings):
    return sw.GradientBoostingClassifier(**COMMON | settings)


def quantiles(**settings):
    return sw.GradientBoostingRegressor(loss="quantile", quantile=LEVELS, **COMMON | settings)


EACH_TASK = pytest.mark.parametrize(
    ("make", "y"),
    [(classifier, CLASSES), (classifier, LABELS), (quantiles, NUMBER)],
    ids=["classes", "labels", "quantiles"],
)


def test_a_leaf_takes_each_classs_newton_step_and_a_split_adds_their_gains():
    weight = np.random.default_rng(1).exponential(size=len(X))
    model = classifier(n_estimators=1, max_depth=1, learning_rate=1.0, l2_regularization=0.0)
    model.fit(X, CLASSES, sample_weight=weight)
    chance = softmax(model.model_.base)
    gradient = weight[:, None] * (chance - np.eye(11)[CLASSES])
    hessian = weight[:, None] * chance * (1 - chance)
    leaves = model.apply(X)[:, 0]
    savings = []
    for rows in leaves == 0, leaves == 1:
        step = -gradient[rows].sum(axis=0) / hessian[rows].sum(axis=0)
        np.testing.assert_allclose(model.predict_raw(X[rows])[0] - model.model_.base, step, rtol=1e-6)
        savings.append(-step @ gradient[rows].sum(axis=0) / 2)
    nodes = model.trees_table().to_pandas()
    unit = nodes["weight"][0] / weight.sum()  # only the weights' ratios count
    assert nodes["gain"].sum() == pytest.approx(unit * sum(savings), rel=1e-5)


def test_a_leaf_holds_each_quantile_of_its_residuals():
    model = quantiles(n_estimators=1, max_depth=1, learning_rate=1.0).fit(X, NUMBER)
    below = NUMBER[:, None] <= model.predict_raw(X)
    for leaf in 0, 1:
        np.testing.assert_allclose(below[model.apply(X)[:, 0] == leaf].mean(axis=0), LEVELS, atol=0.04)


@EACH_TASK
def test_batches_rows_stages_and_the_table_agree(make, y):
    model = make().fit(X, y)
    raw = model.predict_raw(X)
    assert model.model_.forest.values.shape[1] == raw.shape[1]
    np.testing.assert_array_equal(model.predict_raw(X[5:6]), raw[5:6])
    stages = list(model.staged_predict(X))
    assert len(stages) == 9
    np.testing.assert_array_equal(stages[-1], model.predict(X))
    np.testing.assert_array_equal(stages[2], make(n_estimators=3).fit(X, y).predict(X))
    nodes = model.trees_table().to_pandas()
    leaves = model.apply(X[:1])
    assert leaves.shape == (1, 9 * raw.shape[1])
    reached = nodes[nodes["leaf"] == leaves[0][nodes["tree"]]]
    np.testing.assert_allclose(reached.groupby("output")["value"].sum() + model.model_.base, raw[0])
    assert model.trees_table(13).to_pandas()["value"].tolist() == nodes[nodes["tree"] == 13]["value"].tolist()


@pytest.mark.parametrize("rows", [1, 70])
def test_shapley_values_are_those_of_a_tree_for_each_output(rows):
    from stagewise.learners.trees.shapley import TreeGame

    model = classifier(max_depth=5).fit(X, CLASSES)
    np.testing.assert_allclose(model.explain(X[:rows]).sum(axis=1), model.predict_raw(X[:rows]), atol=1e-10)
    forest = model.model_.forest
    encoded = model.predictor().encode(X[:rows])
    together, apart = (TreeGame(one, np.arange(5)).values(encoded) for one in (forest, forest.by_output()))
    np.testing.assert_allclose(together, apart, atol=1e-12)


@EACH_TASK
def test_threads_do_not_change_the_model(make, y):
    many = np.tile(X, (20, 1))
    targets = np.concatenate([y] * 20)
    one, three = (make(n_estimators=3, n_jobs=n_jobs).fit(many, targets) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.predict_raw(X), three.predict_raw(X))


@EACH_TASK
def test_a_file_and_a_warm_start_give_the_same_model(make, y, tmp_path):
    make(n_estimators=4, warm_start=True).fit(X, y).save(tmp_path / "model")
    continued = sw.load(tmp_path / "model").set_params(n_estimators=9).fit(X, y)
    np.testing.assert_allclose(continued.predict_raw(X), make().fit(X, y).predict_raw(X), atol=1e-9)


def test_a_warm_start_may_change_the_kind_of_leaf():
    model = classifier(warm_start=True).fit(X, CLASSES)
    before = model.predict_proba(X)
    model.set_params(vector_leaves=False, n_estimators=12).fit(X, CLASSES)
    np.testing.assert_allclose(list(model.staged_predict_proba(X))[8], before)
    assert log_loss(CLASSES, model.predict_proba(X)) < log_loss(CLASSES, before)


def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0.0)

    def interrupt(progress):
        if progress.round == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        classifier().fit(X, CLASSES, checkpoint=tmp_path / "fit", callbacks=[interrupt])
    assert (tmp_path / "fit").exists()
    resumed = classifier().fit(X, CLASSES, checkpoint=tmp_path / "fit")
    np.testing.assert_array_equal(resumed.predict_raw(X), classifier().fit(X, CLASSES).predict_raw(X))


@pytest.mark.parametrize(("make", "y"), [(classifier, LABELS), (quantiles, NUMBER)])
def test_every_output_obeys_a_monotone_constraint(make, y):
    model = make(n_estimators=40, monotonic_cst=[1, -1, 0, 0, 0]).fit(X, y)
    for feature, direction in (0, 1), (1, -1):
        moved = X.copy()
        moved[:, feature] += 0.5 * direction
        change = model.predict_raw(moved) - model.predict_raw(X)
        assert change.min() >= -1e-12
        assert change.max() > 0


def test_sparse_rows_give_the_dense_model():
    dense = np.where(X[:, :3] > 0.5, X[:, :3], 0)
    models = [
        classifier(categorical_features=None).fit(rows, CLASSES) for rows in (dense, sparse.csr_array(dense))
    ]
    np.testing.assert_allclose(models[1].predict_raw(sparse.csr_array(dense)), models[0].predict_raw(dense))


def test_onnx_gives_the_same_probabilities():
    runtime = pytest.importorskip("onnxruntime")
    model = classifier().fit(X, CLASSES)
    session = runtime.InferenceSession(sw.to_onnx(model).SerializeToString())
    (given,) = session.get_inputs()
    outputs = session.run(None, {given.name: X})
    np.testing.assert_allclose(outputs[1], model.predict_proba(X), atol=1e-5)


def test_the_default_model_is_accurate_and_small_with_many_classes(tmp_path):
    model = sw.StagewiseClassifier(categorical_features=[4], n_jobs=1).fit(X[:700], CLASSES[:700])
    peer = HistGradientBoostingClassifier(max_iter=30, categorical_features=[4]).fit(X[:700], CLASSES[:700])
    ours, theirs = (
        log_loss(CLASSES[700:], one.predict_proba(X[700:]), labels=range(11)) for one in (model, peer)
    )
    assert ours < theirs
    assert "trees by output" in model.history_ or "random trees" in model.history_
    np.testing.assert_allclose(model.explain(X[:5]).sum(axis=1), model.predict_raw(X[:5]), atol=1e-6)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sw.load(tmp_path / "model").predict_raw(X), model.predict_raw(X))
    assert (tmp_path / "model").stat().st_size < 1_000_000


def test_many_classes_of_noise_stay_near_their_shares():
    noise = np.random.default_rng(2).integers(12, size=600)
    model = sw.StagewiseClassifier(n_jobs=1).fit(X[:600, :3], noise)
    assert np.abs(model.predict_proba(X[600:, :3]) - 1 / 12).max() < 0.06
