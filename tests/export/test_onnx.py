import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import stagewise as sw
from stagewise.cli import run
from stagewise.export import trees
from stagewise.export.calendar import calendar_parts
from stagewise.export.graph import Graph
from stagewise.learners.kernels.embedding import Embedding
from stagewise.learners.kernels.landmarks import LandmarkSum
from stagewise.models.derived import DerivedFeatures, TargetEncoding
from stagewise.models.model import Model
from stagewise.models.smoother import KernelSmoother
from stagewise.models.trees import TreeComponent

EPOCH = pd.Timestamp(0, tz="UTC")


def regressor(**parameters):
    return sw.GradientBoostingRegressor(**{"n_estimators": 20, "n_jobs": 1} | parameters)


def classifier(**parameters):
    return sw.GradientBoostingClassifier(**{"n_estimators": 20, "n_jobs": 1} | parameters)


def start(proto):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def as_input(column):
    """What docs/export.md tells a caller to send."""
    if column.dtype.kind == "M":
        return (pd.to_datetime(column, utc=True) - EPOCH).dt.total_seconds().to_numpy()
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    return column.to_numpy(object, na_value="")


def feeds(X):
    return {"X": X.astype(float)} if isinstance(X, np.ndarray) else {name: as_input(X[name]) for name in X}


def check(model, X, given=None, **offset):
    outputs = start(sw.to_onnx(model)).run(None, (given or feeds(X)) | offset)
    if hasattr(model, "classes_"):
        assert_array_equal(outputs[0], model.predict(X, **offset))
    expected = getattr(model, "predict_proba", model.predict)(X, **offset)
    assert outputs[-1].shape == expected.shape
    assert (np.abs(outputs[-1] - expected) <= 1e-6 * np.ptp(expected, axis=0) + 1e-14 * abs(expected)).all()


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.normal(size=rows),
            "age": rng.uniform(1, 3, rows),
            "town": rng.choice(["Oslo", "Zürich", "東京", "None", "a", "b"], rows),
            "street": rng.choice([f"s{n}" for n in range(40)], rows),
            "zone": rng.choice([-10, 0, 20, 3000], rows),
            "garden": pd.array(rng.random(rows) < 0.5, "boolean"),
            "sold": EPOCH + pd.to_timedelta(rng.integers(-(10**9), 2 * 10**9, rows), "s"),
            "wait": pd.to_timedelta(rng.integers(0, 9999, rows), "s"),
        }
    )
    y = np.sin(2 * X.area) * X.age + X.town.isin(["Oslo", "a"]) + X.street.str[1:].astype(int) % 3
    y += (X.zone == 20) + X.garden.astype(float) + X.sold.dt.day_of_week / 4 + X.wait.dt.seconds / 9999
    X = X.astype({"zone": float}).mask(rng.random(X.shape) < 0.08)
    return X, y.to_numpy() + 4


def strangers():
    X = table(400, seed=1)[0]
    X.loc[::7, ["town", "street"]] = "never seen"
    X.loc[1::9, "zone"] = [5.0, 20.5, -0.0] * 15
    X.loc[2:5, "area"] = [np.inf, -np.inf, 1e308, -1e308]
    return X


TARGETS = {
    "squared": (regressor, {}, lambda y: y),
    "tiny": (regressor, {}, lambda y: y * 1e-60),
    "far from zero": (regressor, {}, lambda y: y + 1e9),
    "poisson": (regressor, {"loss": "poisson"}, np.exp),
    "median": (regressor, {"loss": "quantile"}, lambda y: y),
    "quantiles": (regressor, {"loss": "quantile", "quantile": [0.4, 0.45, 0.5]}, lambda y: y),
    "targets": (regressor, {}, lambda y: np.c_[y * 1e50, -(y**2)]),
    "text": (classifier, {}, lambda y: np.where(y > 7, "hög", "low")),
    "objects": (classifier, {}, lambda y: np.array(["a", "b", "c"], object)[y.astype(int) % 3]),
    "integers": (classifier, {}, lambda y: np.array([1, 2, 5], np.int32)[y.astype(int) % 3]),
    "floats": (classifier, {}, lambda y: np.sign(y - 7)),
    "booleans": (classifier, {}, lambda y: y > 7),
    "labels": (classifier, {}, lambda y: np.c_[y > 7, y % 2 > 1].astype(int)),
}


@pytest.mark.parametrize("name", TARGETS)
def test_every_kind_of_target_and_column(name):
    make, parameters, target = TARGETS[name]
    X, y = table(600)
    check(make(categorical_features=["zone"], **parameters).fit(X, target(y)), strangers())


@pytest.mark.parametrize("classes", [0, 3])
def test_the_default_model_after_saving(classes, tmp_path):
    X, y = table(300)
    model = (sw.StagewiseClassifier if classes else sw.StagewiseRegressor)(cv=2, n_jobs=1)
    model.fit(X, np.digitize(y, [6, 8]) if classes else y).save(tmp_path / "model")
    assert model.model_.derived.statistics
    check(sw.load(tmp_path / "model"), strangers())


def test_every_derived_feature_and_smoother_axis():
    """The parts are put together here, since a fit keeps only those that help."""
    rng, (X, y) = np.random.default_rng(0), table(600)
    model = regressor(n_estimators=1, categorical_features=["zone"]).fit(X, np.c_[y, y])
    counts, encoded = model.schema_.level_counts, model.schema_.encode(X)

    def statistic(*features):
        radices = counts[list(features)] + 1
        keys = np.flatnonzero(rng.random(radices.prod()) < 0.7)
        return TargetEncoding(np.array(features), radices, keys, rng.random((len(keys) + 1, 2), np.float32))

    arithmetic = np.array([[0, 0, 1], [1, 0, 1], [2, 1, 5]])
    derived = DerivedFeatures(
        len(counts), arithmetic, np.tile([-1.0, 1.5], (3, 2, 1)), (statistic(3), statistic(2, 3, 4))
    )
    extended = derived.extend(encoded)
    forest = regressor().fit(extended, rng.normal(size=(600, 2))).model_.forest
    assert (forest.importances()[len(counts) :] > 0).all()
    embedding = Embedding.fit(extended, np.append(counts, [0] * 7), np.ones(extended.shape[1]), {1: 2.5})
    sums = LandmarkSum(embedding(extended[:30]), 0.7, rng.normal(size=(2, 30)), 30)
    smoother = KernelSmoother(embedding, sums, np.array([[-0.2, 0.3], [-9, 9]]))
    model.model_ = Model(len(counts), np.ones(2), (smoother, TreeComponent(forest)), derived)
    check(model, strangers())
    model.model_ = replace(model.model_, components=(smoother,))
    check(model, strangers())


@pytest.mark.parametrize(
    "x",
    [
        [20240300, 20240301],
        1.7e9 + np.arange(200),
        1e-50 * np.arange(9),
        [2, 3, np.inf, -np.inf, np.nan],
        [1.6e308, 1.7e308],
        [1, np.nextafter(1, 2)],
    ],
)
def test_case_13_14_15_16_values_on_thresholds(x):
    X = np.tile(np.array(x, float), 3)[:, None]
    y = np.tile(np.random.default_rng(0).permutation(len(x)), 3)
    model = regressor(learning_rate=0.9, max_depth=None).fit(X, y)
    assert_allclose(start(sw.to_onnx(model)).run(None, {"X": X})[0], y, atol=1e-3)
    edges = model.model_.forest.binner.edges
    with np.errstate(over="ignore"):
        near = np.r_[
            edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), np.nan, np.inf, -np.inf
        ]
    check(model, near[:, None])


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(0, 999), st.sampled_from([2, 7, 70, 400]), st.sampled_from([1, 4, None]), st.booleans())
def test_random_trees_on_a_matrix_with_levels(seed, levels, depth, random_cuts):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(0, 5, (900, 2)), 3 * rng.integers(0, levels, (900, 2))].astype(float)
    X[rng.random(X.shape) < 0.1 * (seed % 3)] = np.nan
    model = regressor(n_estimators=4, max_depth=depth, random_cuts=random_cuts, categorical_features=[2, 3])
    model.fit(X[:700], rng.normal(size=700))
    X[:50] += [0.5, 0.5, 1, 0]
    X[50:80, seed % 4] = np.nan
    check(model, X)


def test_the_calendar_matches_pandas():
    days = np.r_[np.arange(-150_000, 150_000, 7), np.arange(-26_000, -25_000), np.arange(10_500, 12_500)]
    times = pd.DatetimeIndex(np.append(days * 86_400 + days % 5 * 21_599, np.nan).astype("M8[s]"))
    graph = Graph(["t"])
    for name, part in calendar_parts(graph, graph.input("t", float, about="")).items():
        graph.output(name, part, float, about="")
    found = start(graph.model).run(None, {"t": np.where(times.isna(), np.nan, times.asi8)})
    hours = times.hour + times.minute / 60 + times.second / 3600
    assert_allclose(found, [times.month, times.day, times.day_of_week, times.day_of_year, hours], rtol=1e-14)


@pytest.mark.parametrize("outputs", [1, 3])
def test_offsets(outputs):
    X, y = table(300)
    offset = np.random.default_rng(0).normal(size=(300, outputs)).squeeze()
    model = regressor(loss="gamma") if outputs == 1 else classifier()
    check(model.fit(X, y if outputs == 1 else y.astype(int) % 3, offset=offset), X, offset=offset)


def test_case_9_names_of_any_spelling():
    names = ["", "x0", "label", "probabilities", "offset", "Concat_1", "constant_0", 'a, "b" [é] 名/:\n']
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, len(names))), columns=names)
    model = classifier().fit(X, X.sum(axis=1) > 0, offset=np.zeros(200))
    session = start(sw.to_onnx(model))
    inputs = [one.name for one in session.get_inputs()]
    assert inputs == ["x0_", *names[1:], "offset_"]
    assert [one.name for one in session.get_outputs()] == ["label_", "probabilities_"]
    chances = session.run(None, dict(zip(inputs, [*feeds(X).values(), np.ones(200)], strict=True)))[1]
    assert_allclose(chances, model.predict_proba(X, np.ones(200)), atol=1e-6)


def test_case_6_ids_that_doubles_would_round_are_text():
    X = pd.DataFrame({"id": 2**60 + np.arange(200) % 10, "share": np.arange(200) % 4 / 3})
    model = regressor(categorical_features=["id", "share"]).fit(X, X.id % 3 + X.share)
    check(model, X, feeds(X.astype({"id": str})))


def test_an_empty_level_is_not_the_mark_of_a_missing_one():
    X = pd.DataFrame({"word": ["", "?", "a", None] * 20, "nothing": [None] * 80})
    model = regressor().fit(X, np.arange(80) % 4)
    assert '"??" if missing' in sw.to_onnx(model).graph.input[0].doc_string
    check(model, X, feeds(X.fillna("??")))


def test_an_array_with_text_has_an_input_for_each_column():
    X, y = table(200)
    cells = X[["area", "town"]].to_numpy(object)
    check(regressor().fit(cells, y), cells, {"x0": as_input(X.area), "x1": as_input(X.town)})


def test_a_sparse_fit_takes_a_dense_matrix():
    X = sparse.random(300, 40, density=0.2, format="csr", random_state=0, dtype=np.float32)
    check(regressor().fit(X, X @ np.arange(40)), X, {"X": X.toarray().astype(float)})


def test_case_18_19_a_model_without_splits():
    X = pd.DataFrame({"town": ["a"] * 30, "area": 1.0})
    check(regressor().fit(X, np.full(30, 7.0)), X)
    check(classifier().fit(X, np.arange(30) % 2), X)


@pytest.mark.parametrize("rows", [0, 1])
def test_the_smallest_batches(rows):
    X, y = table(200)
    model = regressor().fit(X, y)
    assert_allclose(start(sw.to_onnx(model)).run(None, feeds(X[:rows]))[0], model.predict(X)[:rows], 1e-6)


def test_refusals(tmp_path, monkeypatch):
    X, y = table(100)
    path = tmp_path / "old.onnx"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        sw.to_onnx(regressor(), path)
    for other in sw.KernelBoostRegressor(), make_pipeline(regressor()):
        with pytest.raises(TypeError, match=f"{type(other).__name__} cannot be exported"):
            sw.to_onnx(other, path)
    with pytest.warns(UserWarning, match="handle_unknown"):
        sw.to_onnx(regressor(handle_unknown="error").fit(X, y))
    monkeypatch.setattr(trees, "MOST_NODES", 100)
    with pytest.raises(ValueError, match="a file holds 100"):
        sw.to_onnx(regressor().fit(X, y), path)
    assert path.read_text() == "old"


def test_the_names_can_be_imported_without_the_extras():
    code = (
        "import sys; sys.modules.update(onnx=None, jinja2=None, matplotlib=None); from stagewise import *\n"
    )
    code += "to_onnx(GradientBoostingRegressor(n_estimators=1).fit([[0], [1]], [0, 1]))"
    assert (
        "the extra 'onnx'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table(200)
    model = classifier().fit(X, np.where(y > 7, "dear", "cheap"))
    model.save("houses.model")
    assert run(["export", "houses.model"]) == 0
    assert "string[rows]" in capsys.readouterr().out
    written = onnx.load("houses.onnx")
    assert_array_equal(start(written).run(["label"], feeds(X))[0], model.predict(X))
    assert json.loads(start(written).get_modelmeta().custom_metadata_map["classes"]) == ["cheap", "dear"]
    assert run(["export", "houses.model", "-o", "houses.model"]) == 1
    assert "also an input" in capsys.readouterr().err


def test_a_blend_for_each_target():
    X, y = table(320)
    check(sw.StagewiseRegressor(cv=2, n_jobs=1).fit(X, np.c_[y, np.sin(y)]), strangers())
