import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import wait
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

from stagewise import GradientBoostingClassifier, GradientBoostingRegressor, StagewiseRegressor, load
from stagewise.distributed import driver

FEATURES = ["a", "b", "c", "town", "size"]
SMALL = {"n_estimators": 6, "max_depth": 4}


@pytest.fixture(autouse=True)
def tidy(eventually, leftovers):
    yield
    eventually(leftovers, [])


def spread(client, pieces, homes=None):
    """A Dask dataframe whose partitions are on the given workers, or on each in turn."""
    workers = sorted(client.nthreads())
    homes = homes or [k % len(workers) for k in range(len(pieces))]
    futures = [
        client.scatter([p], workers=[workers[k]], hash=False)[0] for p, k in zip(pieces, homes, strict=True)
    ]
    return dd.from_delayed(list(map(dask.delayed, futures)), meta=pieces[0].iloc[:0], verify_meta=False)


def split(frame, *cuts):
    return [frame.iloc[a:b] for a, b in zip([0, *cuts], [*cuts, len(frame)], strict=True)]


def fit(model, frame, target="y", **columns):
    return clone(model).fit(frame[FEATURES], frame[target], **{k: frame[v] for k, v in columns.items()})


def assert_same(ours, local, table):
    assert ours.schema_ == local.schema_ and ours.n_estimators_ == local.n_estimators_
    assert_array_equal(ours.predict_raw(table[FEATURES]), local.predict_raw(table[FEATURES]))
    assert_array_equal(ours.feature_importances_, local.feature_importances_)


@pytest.mark.parametrize("homes", [[0], [2, 1], [0, 1, 2, 0, 2, 2, 1]])
@pytest.mark.parametrize("rows_per_thread", [1, 10_000])
def test_any_workers_threads_and_partitions_give_the_local_model(
    client, table, homes, rows_per_thread, monkeypatch
):
    monkeypatch.setattr(driver, "ROWS_PER_THREAD", rows_per_thread)
    cuts = np.sort(np.random.default_rng(len(homes)).integers(len(table), size=len(homes) - 1))
    model = GradientBoostingRegressor(subsample=0.7, max_features=0.6, **SMALL)
    assert_same(fit(model, spread(client, split(table, *cuts), homes)), fit(model, table), table)


@pytest.mark.parametrize(
    ("model", "target", "columns"),
    [
        (GradientBoostingRegressor(**SMALL), "y", {"sample_weight": "weight", "offset": "c"}),
        (GradientBoostingRegressor(**SMALL), ["y", "c"], {}),
        (GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], **SMALL), "y", {}),
        (GradientBoostingRegressor(loss="huber", **SMALL), "y", {}),
        (GradientBoostingRegressor(loss="poisson", **SMALL), "group", {}),
        (GradientBoostingRegressor(monotonic_cst={"a": -1}, max_leaf_nodes=7, n_estimators=6), "y", {}),
        (GradientBoostingRegressor(interaction_cst=[["a", "b"]], **SMALL), "y", {}),
        (GradientBoostingClassifier(class_weight="balanced", **SMALL), "label", {}),
        (GradientBoostingClassifier(vector_leaves=True, **SMALL), "label", {"sample_weight": "weight"}),
        (
            GradientBoostingRegressor(vector_leaves=True, loss="quantile", quantile=[0.1, 0.9], **SMALL),
            "y",
            {},
        ),
    ],
)
def test_weights_losses_and_constraints(client, table, model, target, columns):
    ours = fit(model, spread(client, split(table, 200, 700, 1100)), target, **columns)
    local = fit(model, table, target, **columns)
    offset = {"offset": table.c} if "offset" in columns else {}
    assert_array_equal(*(one.predict_raw(table[FEATURES], **offset) for one in (ours, local)))


@pytest.mark.parametrize("columns", [{"sample_weight": "weight"}, {"groups": "group"}])
def test_self_stopping(client, table, columns, tmp_path):
    model = GradientBoostingRegressor(learning_rate=0.8, max_depth=2, n_iter_no_change=2, cv=3)
    ours, local = fit(model, spread(client, split(table, 400, 900)), **columns), fit(model, table, **columns)
    ours.save(tmp_path / "model")
    assert_same(load(tmp_path / "model"), local, table)
    assert_array_equal(ours.oof_prediction_, local.oof_prediction_)
    assert ours.digest_ == local.digest_ and ours.oof_evaluation_.scores == local.oof_evaluation_.scores
    assert_array_equal(*(one.predict_interval(table[FEATURES]) for one in (ours, local)))


@pytest.mark.parametrize("homes", [None, [2, 1, 1]])
def test_eval_set_in_memory_or_on_any_workers(client, table, homes):
    train, test = split(table, 1000)
    model = GradientBoostingRegressor(learning_rate=0.8, max_depth=2, n_iter_no_change=2)
    frame, judging = spread(client, split(train, 400)), homes and spread(client, split(test, 100, 300), homes)
    ours, local = (
        clone(model).fit(one[FEATURES], one.y, eval_set=(other[FEATURES], other.y, other.weight))
        for one, other in ((frame, test if homes is None else judging), (train, test))
    )
    assert_same(ours, local, table)
    np.testing.assert_equal(ours.history_, local.history_)
    assert_array_equal(*(one.predict_interval(table[FEATURES]) for one in (ours, local)))


def test_case_52_empty_partitions_and_idle_workers(client, table):
    model = GradientBoostingClassifier(**SMALL)
    frame = spread(client, split(table, 0, 600, 600, 1500), [2, 0, 2, 1, 0])
    assert_same(fit(model, frame, "label"), fit(model, table, "label"), table)


def test_case_52_a_worker_whose_rows_all_weigh_nothing(client, table):
    table = table.assign(weight=np.where(table.index < 500, 0, table.weight))
    model = GradientBoostingClassifier(cv=2, **SMALL)
    ours = fit(model, spread(client, split(table, 500, 900)), "label", sample_weight="weight")
    assert_same(ours, fit(model, table, "label", sample_weight="weight"), table)


def test_case_53_partitions_of_one_class(client, table):
    pieces, model = [piece for _, piece in table.groupby("label")], GradientBoostingClassifier(**SMALL)
    ours = fit(model, spread(client, pieces), "label")
    assert ours.classes_.tolist() == ["high", "low", "mid"]
    assert_same(ours, fit(model, pd.concat(pieces), "label"), table)


@pytest.mark.parametrize("column", ["b", "town", "size"])
def test_case_54_disjoint_ranges_and_levels(client, table, column):
    ordered, model = table.sort_values(column), GradientBoostingRegressor(**SMALL)
    pieces = [
        piece.assign(size=piece["size"].cat.remove_unused_categories()) for piece in split(ordered, 400, 1420)
    ]
    frame = spread(client, pieces)
    frame["size"] = frame["size"].cat.as_unknown()
    assert_same(fit(model, frame), fit(model, ordered), table)


def test_arrays_with_column_chunks_unknown_sizes_and_sampled_bins(client):
    X = np.random.default_rng(0).normal(size=(140_000, 4)).astype(np.float32)
    lazy, model = da.from_array(X, chunks=(30_000, 3)), GradientBoostingClassifier(**SMALL)
    lazy, X = lazy[lazy[:, 0] > -1], X[X[:, 0] > -1]
    ours, local = (clone(model).fit(one, one[:, 1] > one[:, 3]) for one in (lazy, X))
    assert_array_equal(ours.predict_proba(lazy).compute(), local.predict_proba(X))


def test_float32_columns_in_partitions_of_a_few_rows(client, table):
    table, model = table.astype(dict.fromkeys("abc", np.float32)), GradientBoostingRegressor(**SMALL)
    assert_same(fit(model, spread(client, split(table, 1, 4, 900))), fit(model, table), table)


def test_parquet_files_and_a_target_in_memory(client, table, tmp_path):
    for number, piece in enumerate(split(table, *range(200, 1500, 200))):
        piece.to_parquet(tmp_path / f"{number}.parquet", index=False)
    frame, model = dd.read_parquet(tmp_path), GradientBoostingRegressor(**SMALL)
    local = fit(model, table)
    assert_same(fit(model, frame), local, table)
    assert_same(clone(model).fit(frame[FEATURES], table.y.to_numpy(), sample_weight=2), local, table)


def test_persisted_partitions_stay_where_they_are(client, table):
    frame = dd.from_pandas(table, 6).persist()
    wait(frame)
    before = client.who_has()
    fit(GradientBoostingRegressor(**SMALL), frame)
    after = client.who_has()
    assert all(set(homes) <= set(after[key]) for key, homes in before.items())


def test_a_failed_fit_frees_its_partitions_while_the_error_is_still_held(table, eventually, leftovers):
    frame = dd.from_pandas(table.assign(y=np.inf), 3)
    with pytest.raises(ValueError, match="y contains infinity") as caught:
        fit(GradientBoostingRegressor(**SMALL), frame)
    eventually(leftovers, [])
    assert "Raised on tcp://127.0.0.1" in caught.value.__notes__[0]


def test_warm_start(client, table):
    models = []
    for frame in spread(client, split(table, 700)), table:
        model = fit(GradientBoostingRegressor(warm_start=True, **SMALL), frame)
        models.append(model.set_params(n_estimators=9).fit(frame[FEATURES], frame.y))
    assert_same(*models, table)


def test_callbacks_run_on_the_client_and_stop_the_fit(client, table):
    model, heard = GradientBoostingRegressor(cv=2, max_depth=2), {}
    for name, frame in {"cluster": spread(client, split(table, 700)), "local": table}.items():
        seen = heard[name] = []
        model.fit(frame[FEATURES], frame.y, callbacks=lambda p, seen=seen: seen.append(p) or p.round == 4)
        assert model.n_estimators_ == 4
    np.testing.assert_equal(heard["cluster"], heard["local"])


def test_the_default_model_names_the_members_that_it_leaves_out(client, table):
    model = StagewiseRegressor(cv=2).fit(
        *((frame := spread(client, split(table, 700)))[FEATURES], frame.y), callbacks=lambda p: p.round == 60
    )
    assert any("cluster" in note for note in model.notes_)
    assert float(model.score(frame[FEATURES], frame.y)) > 0.7


def test_bytes_for_each_tree_do_not_grow_with_the_rows(client):
    def count_bytes():
        import pickle

        from stagewise.distributed.allreduce import AllReduce

        def send(self, target, value):
            AllReduce.counted += len(pickle.dumps(value))
            AllReduce.plain_send(self, target, value)

        AllReduce.plain_send = getattr(AllReduce, "plain_send", AllReduce.send)
        before, AllReduce.counted, AllReduce.send = getattr(AllReduce, "counted", 0), 0, send
        return before

    def sent(rows, rounds):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=["a", "b", "y"])
        frame = spread(client, split(frame.assign(y=frame.a + frame.b), rows // 2))
        client.run(count_bytes)
        GradientBoostingRegressor(n_estimators=rounds, max_depth=3).fit(frame[["a", "b"]], frame.y)
        return sum(client.run(count_bytes).values())

    few, many = (sent(rows, 6) - sent(rows, 1) for rows in (2000, 200_000))
    assert few > 0 and many == pytest.approx(few, rel=0.01)


def test_many_out_of_fold_scores_stay_on_the_workers(client):
    X = da.random.default_rng(0).normal(size=(260_000, 4), chunks=(100_000, 4))
    model = GradientBoostingClassifier(n_estimators=1, max_depth=1, cv=2).fit(X, X > 0)
    assert not hasattr(model, "oof_prediction_") and "1,040,000 scores" in model.notes_[0]
    assert model.calibration_ is not None


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: y.repartition(npartitions=2), "X and y are not aligned: they have 3 and 2 partitions"),
        (lambda y: y[y > 0], "X and y are not aligned: partition 0 has 500 and"),
        (lambda y: y.map_partitions(lambda part: part[::-1]), "their indexes differ in partition 0"),
        (lambda y: np.zeros(7), "X has 1,500 rows and y has 7"),
        (lambda y: None, "the target y is None"),
    ],
)
def test_misaligned_target(client, table, spoil, message):
    frame = dd.from_pandas(table, 3)
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(**SMALL).fit(frame[FEATURES], spoil(frame.y))


def test_an_error_on_one_holder_reaches_the_user(client, table):
    model = GradientBoostingRegressor(**SMALL)
    with pytest.raises(ValueError, match="y is missing"):
        fit(model, spread(client, split(table.assign(y=table.y.mask(table.index == 1400)), 500, 1000)))
    with pytest.raises(ValueError, match="0 sample"):
        fit(model, spread(client, [table[:0], table[:0]]))
    with pytest.raises(ValueError, match="cv must be a number of folds"):
        fit(clone(model).set_params(cv=KFold()), spread(client, [table]))
    with pytest.raises(ZeroDivisionError):
        fit(model, dd.from_pandas(table, 3).map_partitions(lambda part: 1 / 0, meta=table))


def test_ids_rare_levels_and_large_categories_give_the_local_model(client, table):
    shop = np.arange(len(table)) % 300
    rows = table.assign(
        b=[f"person{k}@example.org" for k in range(len(table))],
        town=[f"hamlet {k}" if k % 70 == 0 else f"town {s}" for k, s in enumerate(shop)],
        y=table.y + shop % 7,
    )
    rows = pd.concat([rows, rows], ignore_index=True).assign(c=np.arange(2 * len(table)))
    model = GradientBoostingRegressor(cv=2, **SMALL)
    ours, local = fit(model, spread(client, split(rows, 700, 1900))), fit(model, rows)
    assert ours.schema_ == local.schema_
    assert ours.schema_.columns[1].levels == ()
    assert {level.split()[0] for level in ours.schema_.columns[3].levels} == {"town"}
    np.testing.assert_allclose(ours.predict(rows[FEATURES]), local.predict(rows[FEATURES]), atol=1e-5)
