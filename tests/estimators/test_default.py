"""The default model: that it learns, leaks nothing, and keeps to its limits."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import stagewise as sw
from stagewise.blend import fit, recipes


def error(predicted, y):
    return np.mean((predicted - y) ** 2)


def smooth_table(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    return X, np.sin(X[:, 0] + X[:, 1]) + (X[:, 2] > 0.5) + random.normal(0, 0.3, rows)


def id_table(rows, seed=0):
    codes = np.random.default_rng(seed).integers(0, [15, 20, 300, 4], (rows, 4))
    return pd.DataFrame(codes, columns=list("abcd")).astype(str), codes


@pytest.fixture(scope="module")
def fitted():
    return sw.StagewiseRegressor().fit(*smooth_table(800))


def test_the_blend_beats_its_members_and_a_peer(fitted):
    X, y = smooth_table(800)
    assert [member.name for member in fitted.members_] == list(fitted.history_)
    assert len(fitted.members_) == 5 and sum(m.weight for m in fitted.members_) == pytest.approx(1)
    assert error(fitted.oof_prediction_, y) / 2 <= min(member.loss for member in fitted.members_) + 1e-12
    new, truth = smooth_table(5000, 1)
    peer = HistGradientBoostingRegressor().fit(X, y)
    assert error(fitted.predict(new), truth) < 0.9 * error(peer.predict(new), truth)


def test_the_out_of_fold_error_does_not_flatter(fitted):
    squares = (fitted.oof_prediction_ - smooth_table(800)[1]) ** 2
    new, truth = smooth_table(20_000, 1)
    assert error(fitted.predict(new), truth) < squares.mean() + 2 * squares.std() / np.sqrt(800)


def test_far_queries_get_sane_predictions(fitted):
    far = np.array(list(itertools.product([-np.inf, -1e300, -40, 0, 1e6, np.nan], repeat=4)))
    assert -2.5 < fitted.predict(far).min() and fitted.predict(far).max() < 3.5


def test_the_batch_does_not_affect_a_row(fitted):
    X = smooth_table(600, 2)[0]
    np.testing.assert_allclose(
        [fitted.predict(row[None])[0] for row in X[:20]], fitted.predict(X)[:20], atol=1e-8
    )
    np.testing.assert_allclose(list(fitted.staged_predict(X))[-1], fitted.predict(X), atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("copies", [1, 3])
def test_noise_scores_like_a_constant_with_ids_and_copies(seed, copies):
    random = np.random.default_rng(seed)
    X = id_table(600, seed)[0].assign(u=random.normal(size=600), v=random.normal(size=600))
    X["row"] = np.arange(600).astype(str)
    y = random.random(600) < 0.3
    rows = np.repeat(np.arange(600), np.where(y, copies, 1))
    model = sw.StagewiseClassifier().fit(X.iloc[rows], y[rows])
    constant = log_loss(y[rows], np.full(len(rows), y[rows].mean()))
    assert log_loss(y[rows], model.oof_prediction_) == pytest.approx(constant, rel=0.03)
    new = X.apply(lambda column: random.permutation(column))
    assert model.predict_proba(new)[:, 1].std() < 0.12


def test_a_pair_of_categories_is_admitted_on_evidence():
    X, codes = id_table(5000)
    random = np.random.default_rng(1)
    y = random.normal(size=(15, 20))[codes[:, 0], codes[:, 1]] + random.normal(0, 0.5, 5000)
    model = sw.StagewiseRegressor().fit(X[:3000], y[:3000])
    assert (0, 1) in model.model_.derived.parents
    assert error(model.predict(X[3000:]), y[3000:]) < 0.33
    additive = random.normal(size=15)[codes[:, 0]] + random.normal(size=5000)
    assert max(map(len, sw.StagewiseRegressor().fit(X[:2000], additive[:2000]).model_.derived.parents)) == 1


def test_a_ratio_is_admitted_on_evidence():
    X = np.random.default_rng(0).lognormal(size=(4000, 3))
    y = X[:, 0] > 2.5 * X[:, 2]
    assert sw.StagewiseClassifier().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.993


def test_statistics_look_only_backwards_in_time(monkeypatch):
    """Changing the latest targets may move the shared prior, but tells earlier rows nothing about levels."""
    monkeypatch.setattr(fit, "evidence_factor", lambda *_: 1.0)  # or the fit is a constant
    X, codes = id_table(1200)
    X, random = X[["c"]], np.random.default_rng(0)
    effect = random.normal(size=300)[codes[:, 2]]
    y = np.where(np.arange(1200) < 900, random.normal(size=1200), 3 * effect)
    model = sw.StagewiseRegressor(cv=TimeSeriesSplit(3)).fit(X, y)
    assert abs(np.corrcoef(model.oof_prediction_[300:600], effect[300:600])[0, 1]) < 0.2


@pytest.mark.parametrize("cv", [3, GroupKFold(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)])
def test_any_splitter_gives_each_row_a_prediction(cv):
    X, y = load_diabetes(return_X_y=True)
    groups = np.arange(len(y)) % 20 if isinstance(cv, GroupKFold) else None
    assert error(sw.StagewiseRegressor(cv=cv).fit(X, y, groups=groups).oof_prediction_, y) < 0.6 * y.var()


def test_members_stop_on_a_named_score():
    X, y = load_wine(return_X_y=True)
    cv = ShuffleSplit(1, test_size=0.5, random_state=0)
    model = sw.StagewiseClassifier(scoring="roc_auc", cv=cv).fit(X[:, :2], y == 1)
    held = ~np.isnan(model.oof_prediction_[:, 1])
    best = -min(member.loss for member in model.members_)
    assert held.sum() == 89 and roc_auc_score(y[held] == 1, model.oof_prediction_[held, 1]) >= best > 0.9


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)])
@pytest.mark.parametrize("limit", [8, 150, 330])
def test_a_time_limit_returns_the_best_model_so_far(monkeypatch, limit, cv):
    X, y = smooth_table(500)
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    model = sw.StagewiseRegressor(time_limit=limit, cv=cv)
    model.fit(X, y, callbacks=lambda progress: clock.__setitem__(0, clock[0] + 1))  # a second a round
    assert clock[0] <= limit + 2
    assert model.score(X, y) > (0.75 if limit > 100 else 0)


def test_a_callback_stops_the_fit():
    seen = []
    model = sw.StagewiseRegressor()
    model.fit(*smooth_table(200), callbacks=lambda progress: seen.append(progress) or progress.round == 7)
    assert [(one.member, one.round) for one in seen] == [("trees", k) for k in range(1, 8)]
    assert model.n_estimators_ == 7


def test_a_large_table_has_one_fold_but_every_row_trains(monkeypatch):
    monkeypatch.setattr(recipes, "_LARGE_ROWS", 500)
    X, y = smooth_table(1000)
    model = sw.StagewiseRegressor().fit(X, y)
    forest = model.model_.forest
    assert np.isfinite(model.oof_prediction_).sum() == 200
    assert forest.weights[: forest.starts[1] + 1].sum() == 1000


def test_the_compact_model_is_small_and_close(fitted, tmp_path):
    fitted.compact(smooth_table(800)[0], n_estimators=100).save(tmp_path / "small.model")
    small, (new, truth) = sw.load(tmp_path / "small.model"), smooth_table(5000, 1)
    assert isinstance(small, sw.GradientBoostingRegressor) and small.apply(new).shape == (5000, 100)
    assert error(small.predict(new), truth) < 1.15 * error(fitted.predict(new), truth)


def test_the_compact_classifier_keeps_labels_and_large_categories():
    X, codes = id_table(3000)
    y = np.array(["x", "y", "z"])[codes[:, 2] % 3]
    small = sw.StagewiseClassifier(cv=2).fit(X[["c"]], y).compact(X[["c"]], n_estimators=20, max_depth=2)
    assert small.score(X[["c"]], y) > 0.99


def test_each_target_stops_and_blends_for_itself(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 3))
    Y = np.c_[X[:, 0] + random.normal(0, 5, 2500), np.sin(X[:, 1] * X[:, 2]) + random.normal(0, 0.02, 2500)]
    sw.StagewiseRegressor(cv=3).fit(X[:500], Y[:500]).save(tmp_path / "model")
    model = sw.load(tmp_path / "model")
    predicted = model.predict(X[500:])
    alone = sw.StagewiseRegressor(cv=3).fit(X[:500], Y[:500, 1])
    np.testing.assert_allclose(predicted[:, 1], alone.predict(X[500:]), atol=1e-8)
    np.testing.assert_allclose(model.explain(X[500:505]).sum(axis=1), predicted[:5], atol=1e-8)
    np.testing.assert_allclose(list(model.staged_predict(X[500:505]))[-1], predicted[:5], atol=1e-8)
    trees = model.trees_table()
    assert trees["output"][-1].as_py() == 1
    assert trees["tree"][-1].as_py() + 1 == model.apply(X[:2]).shape[1]


def test_ids_that_matter_in_many_pairs_get_a_member_of_their_own(tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(0, [60, 9, 9, 10, 10, 11, 11], (6000, 7))
    pairs = itertools.combinations(codes.T, 2)
    y = sum(random.normal(size=(60, 60))[a, b] for a, b in pairs) + random.normal(size=6000)
    sw.StagewiseRegressor(categorical_features=range(7), cv=2).fit(codes, y).save(tmp_path / "model")
    model = sw.load(tmp_path / "model")
    assert {member.name: member.weight for member in model.members_}["trees on combinations"] > 0.2
    np.testing.assert_allclose(model.explain(codes[:3]).sum(axis=1), model.predict(codes[:3]), atol=1e-8)
    np.testing.assert_allclose(list(model.staged_predict(codes[:3]))[-1], model.predict(codes[:3]), atol=1e-8)
