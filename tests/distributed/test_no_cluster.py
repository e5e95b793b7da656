import subprocess
import sys

import dask.array as da
import dask.bag
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from stagewise import GradientBoostingClassifier, GradientBoostingRegressor, StagewiseRegressor

FEATURES = ["a", "b", "c", "town", "size"]
SMALL = {"n_estimators": 5, "max_depth": 3, "cv": 2}


@pytest.fixture(scope="module")
def models(table):
    X = table[FEATURES]
    return {
        "y": GradientBoostingRegressor(handle_unknown="error", **SMALL).fit(X, table.y),
        "label": GradientBoostingClassifier(**SMALL).fit(X, table.label),
        "default": StagewiseRegressor(cv=2).fit(X[:300], table.y[:300]),
    }


def gappy(table):
    """The table in five partitions, one of them empty, and the same rows in memory."""
    frame = dd.from_pandas(table.assign(row=table.index), 5)
    return frame[frame.row // 300 != 1], table[table.index // 300 != 1]


def test_case_52_fit_without_a_client(table):
    model = GradientBoostingClassifier(n_estimators=5, n_iter_no_change=2)
    ours, local = (
        clone(model).fit(one[FEATURES], one.label, one.weight, eval_set=(one[FEATURES], one.label))
        for one in gappy(table)
    )
    assert_array_equal(ours.predict_proba(table[FEATURES]), local.predict_proba(table[FEATURES]))
    np.testing.assert_equal(ours.history_, local.history_)


def test_partitions_that_change_between_passes_are_refused():
    X = da.zeros((100, 2), chunks=(50, 2)).map_blocks(
        lambda block: np.random.default_rng().random(block.shape)
    )
    with pytest.raises(RuntimeError, match="came out differently"):
        GradientBoostingRegressor(**SMALL).fit(X, X[:, 0])


@pytest.mark.parametrize("name", ["sample_weight", "groups", "offset"])
def test_misaligned_columns(name):
    X = da.ones((100, 2), chunks=50)
    with pytest.raises(ValueError, match=f"X and {name} are not aligned: partition 0 has 50 and 60 rows"):
        GradientBoostingRegressor().fit(X, X[:, 0], **{name: da.ones(100, chunks=60)})


def test_unusable_collections():
    X, model = da.ones((100, 2), chunks=50), GradientBoostingRegressor()
    with pytest.raises(ValueError, match="eval_set's X and eval_set's y are not aligned"):
        model.fit(X, X[:, 0], eval_set=(X, da.ones(100, chunks=10)))
    with pytest.raises(ValueError, match="Expected 2D"):
        model.fit(X[:, 0], X[:, 0])
    with pytest.raises(ValueError, match="known number of columns"):
        model.fit(X[:, X[0] > 0], X[:, 0])
    with pytest.raises(TypeError, match="dense blocks"):
        model.fit(X.map_blocks(sparse.csr_matrix), X[:, 0])
    with pytest.raises(TypeError, match="not Bag"):
        model.fit(dask.bag.from_sequence([1]), [1])
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "method", "arguments"),
    [
        *(
            (name, method, ())
            for name in ("y", "label", "default")
            for method in ("predict", "apply", "explain")
        ),
        ("y", "predict_raw", ()),
        ("y", "predict_interval", (0.5,)),
        ("default", "predict_interval", ()),
        ("label", "predict_proba", ()),
        ("label", "decision_function", ()),
        ("label", "predict_set", (0.5,)),
    ],
)
def test_lazy_results_equal_those_in_memory(models, table, name, method, arguments):
    lazy, expected = (getattr(models[name], method)(one[FEATURES], *arguments) for one in gappy(table))
    assert isinstance(lazy, da.Array) and (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
    (assert_allclose if name == "default" else assert_array_equal)(lazy.compute(), expected)


@pytest.mark.parametrize("name", ["y", "label"])
@pytest.mark.parametrize("weighted", [False, True])
def test_lazy_score(models, table, name, weighted):
    lazy, expected = (
        models[name].score(one[FEATURES], one[name], one.weight if weighted else None) for one in gappy(table)
    )
    assert isinstance(lazy, da.Array) and float(lazy) == pytest.approx(expected, rel=1e-12)


def test_lazy_score_of_several_targets_one_of_them_constant(table):
    X, y = table[["a", "c"]].to_numpy(), table[["y", "c"]].to_numpy()
    model = GradientBoostingRegressor(**SMALL).fit(X, y)
    assert float(model.score(da.from_array(X, 400), y * [1, 0])) == pytest.approx(model.score(X, y * [1, 0]))


def test_offsets_follow_the_partitions(models, table):
    frame, rows = gappy(table)
    expected = models["y"].predict(rows[FEATURES], rows.c)
    assert_array_equal(models["y"].predict(frame[FEATURES], frame.c).compute(), expected)
    assert_array_equal(models["y"].predict(frame[FEATURES], offset=rows.c).compute(), expected)
    with pytest.raises(ValueError, match="X and offset are not aligned"):
        models["y"].predict(frame[FEATURES], frame.c[frame.c > 0]).compute()


def test_predictions_become_a_column(models, table, tmp_path):
    dd.from_pandas(table, 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame["predicted"] = models["y"].predict(frame)
    assert_array_equal(frame[["a", "predicted"]].compute().predicted, models["y"].predict(table))


def test_nothing_is_computed_early_and_the_model_is_in_the_graph_once(table):
    X, computed = table[["a", "c"]].to_numpy(), []
    model = GradientBoostingRegressor(**SMALL).fit(X, table.y)
    blocks = da.from_array(X, 100).map_blocks(lambda block: computed.append(1) or block, meta=X[:0])
    lazy, expected = model.predict(blocks), model.predict(X)
    model.fit(X, -table.y)
    assert not computed and lazy.shape == (1500,)
    assert sum(str(key).startswith("model-") for key in lazy.dask) == 1
    assert_array_equal(lazy.compute(), expected)


def test_errors_come_at_once(models, table):
    frame = dd.from_pandas(table, 2)
    with pytest.raises(ValueError, match="X lacks 'a'"):
        models["y"].predict(frame[FEATURES[1:]])
    with pytest.raises(TypeError, match="needs X in memory"):
        models["y"].staged_predict(frame)


def test_dask_is_not_imported_for_those_who_do_not_use_it():
    script = (
        "import sys, stagewise; X, y = [[0.0], [1.0]], [0, 1];"
        "stagewise.GradientBoostingRegressor(n_estimators=1).fit(X, y).score(X, y);"
        "print({'dask', 'distributed'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
