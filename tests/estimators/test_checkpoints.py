import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import stagewise as sw
from stagewise.fitting import checkpoints
from stagewise.learners.trees.learner import TreeLearner
from stagewise.storage.archive import read_archive, write_archive

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(320, 3)), columns=["a", "b", "c"])
X["town"], X["shop"] = RNG.choice(list("ABCDEFG"), len(X)), RNG.choice(list("abcdefghijklmnop"), len(X))
Y = X.a + np.sin(2 * X.b) + X.town.isin(["B", "E"]) + RNG.normal(0, 0.5, len(X))
LABELS = np.digitize(Y, [-0.5, 1])


class Crash(Exception):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


def crash(model, path, rounds, X=X, y=Y, **arguments):
    """Fit for this many rounds, counted over all members, and leave a checkpoint of them."""
    opened, seen, original = [], [], checkpoints.Checkpoint

    def journal(*given):
        opened.append(original(*given))
        return opened[-1]

    def count(progress):
        seen.append(progress)
        if len(seen) == rounds:
            raise Crash

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        patch.setattr(checkpoints, "Checkpoint", journal)
        model.fit(X, y, callbacks=count, checkpoint=path, **arguments)
    opened[0].write(opened[0].passes)


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (sw.GradientBoostingRegressor(n_estimators=30, subsample=0.7, max_features=0.5), X, Y),
        (sw.GradientBoostingRegressor(loss="quantile", quantile=[0.2, 0.8], monotonic_cst={"a": 1}), X, Y),
        (sw.GradientBoostingRegressor(n_estimators=20), sparse.csr_array(X[["a", "b"]].clip(lower=0)), Y),
        (sw.GradientBoostingClassifier(random_cuts=True), X, LABELS),
        (sw.StagewiseRegressor(cv=2), X, Y),
        (sw.StagewiseClassifier(cv=2), X, LABELS),
    ],
    ids=["sampled", "quantiles", "sparse", "classes", "default", "default classes"],
)
def test_a_resumed_fit_ends_with_the_same_model_and_grows_only_the_rest(model, X, y, path, monkeypatch):
    grown, grow, steps = [], TreeLearner.grow, []
    monkeypatch.setattr(TreeLearner, "grow", lambda *given: grown.append(1) or grow(*given))
    expected = model.set_params(n_jobs=1).fit(X, y, callbacks=steps.append).predict_raw(X)
    whole = len(grown)
    crash(model, path, len(steps) // 3, X, y)
    crash(model.set_params(n_jobs=2), path, len(steps) - 3, X, y)
    grown.clear()
    assert_array_equal(model.set_params(n_jobs=1).fit(X, y, checkpoint=path).predict_raw(X), expected)
    assert 0 < len(grown) < whole / 2
    assert not path.exists()


KILLED = """
import os, signal, sys
from stagewise.boosting.checkpoint import Checkpoint
from stagewise.cli import run
from stagewise.fitting import checkpoints

def update(journal, rounds, update=Checkpoint.update):
    update(journal, rounds)
    if len(journal.passes) > 1:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.INTERVAL, Checkpoint.update = 0, update
run(sys.argv[1:])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_killed_command_resumes(tmp_path, path, capsys):
    from stagewise.cli import run

    X.assign(y=Y).to_parquet(tmp_path / "t.parquet")
    words = [
        "fit",
        tmp_path / "t.parquet",
        "-t",
        "y",
        "--folds",
        2,
        "-o",
        tmp_path / "m",
        "--checkpoint",
        path,
    ]
    words = list(map(str, words))
    assert subprocess.run([sys.executable, "-c", KILLED, *words]).returncode == -signal.SIGKILL
    assert run(words) == 0
    assert "Resuming from" in capsys.readouterr().err
    assert_array_equal(sw.load(tmp_path / "m").predict(X), sw.StagewiseRegressor(cv=2).fit(X, Y).predict(X))
    assert not path.exists()


def test_what_followed_a_member_that_was_cut_short_is_grown_again(path):
    """A time limit ends the folds early, and the resumed fit has time to take them further."""
    model = sw.GradientBoostingRegressor(n_jobs=1)
    expected = model.fit(X, Y).predict(X)
    crash(model, path, len(model.history_["trees"]) + 5)
    content, _ = read_archive(path)
    identity, (folds, refit) = checkpoints._read(path)
    for rounds in folds.folds:
        del rounds[3:]
    for (tree,) in refit.folds[0]:
        tree.leaves[:] = 0
    checkpoints._write(path, identity, [folds, refit])
    assert_array_equal(model.fit(X, Y, checkpoint=path).predict(X), expected)


@pytest.mark.parametrize(
    ("parameters", "arguments", "reason"),
    [
        ({"learning_rate": 0.2}, {}, "other settings: learning_rate was 0.1, not 0.2"),
        ({"random_state": 1}, {}, "random_state was 0, not 1"),
        ({"random_state": None}, {}, "integer random_state"),
        ({}, {"X": X.assign(a=X.a.mask(X.index == 7, 0.5))}, "other data"),
        ({}, {"X": X[::-1], "y": Y[::-1]}, "other data"),
        ({}, {"y": Y.mask(X.index == 7, 0.5)}, "other data"),
        ({}, {"sample_weight": 1 + (X.a > 0)}, "other data"),
        ({}, {"groups": X.shop}, "other data"),
        ({}, {"offset": X.c}, "other data"),
        ({}, {"X": X[:200], "y": Y[:200], "eval_set": (X[200:], Y[200:])}, "other data"),
    ],
)
def test_other_data_or_settings_are_refused(path, parameters, arguments, reason):
    crash(sw.GradientBoostingRegressor(), path, 3)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=reason):
        sw.GradientBoostingRegressor(**parameters).fit(**{"X": X, "y": Y, **arguments}, checkpoint=path)
    assert path.read_bytes() == before


def test_a_damaged_file_is_refused(path):
    model = sw.GradientBoostingRegressor(n_estimators=6)
    model.fit(X, Y).save(path)
    saved = path.read_bytes()
    path.unlink()
    crash(model, path, 3)
    good = path.read_bytes()
    flipped = good[: len(good) // 2] + bytes([good[len(good) // 2] ^ 1]) + good[len(good) // 2 + 1 :]
    for damaged in b"", good[:-30], flipped, saved:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="not a checkpoint, or it is damaged"):
            model.fit(X, Y, checkpoint=path)


@pytest.mark.parametrize("field", range(7))
@pytest.mark.parametrize("value", [-(2**31), 2**31 - 1, 5000])
def test_a_split_that_points_outside_is_refused(path, field, value):
    model = sw.GradientBoostingRegressor(n_estimators=6)
    crash(model, path, 3)
    content, arrays = read_archive(path)
    arrays[0][-1, field] = value
    write_archive(path, content, arrays)
    with pytest.raises(ValueError, match="damaged"):
        model.fit(X, Y, checkpoint=path)


def test_altered_files_are_refused_or_harmless(path):
    model, random = sw.GradientBoostingRegressor(n_estimators=4, max_depth=None), np.random.default_rng(0)
    crash(model, path, 3)
    good, refused = path.read_bytes(), 0
    for _ in range(150):
        path.write_bytes(good)
        content, arrays = read_archive(path)
        at, value = random.integers(len(arrays)), random.choice([-2, -1, 0, 1, 2, 40, 255, 256, 2**30])
        match random.integers(6):
            case 0:
                content["passes"][0][random.integers(1, 4)] = int(value)
            case 1:
                arrays[at] = random.choice([np.transpose, np.ravel, np.float32, lambda a: a[1:]])(arrays[at])
            case _:
                arrays[at].flat[random.integers(arrays[at].size)] = value.astype(arrays[at].dtype)
        write_archive(path, content, arrays)
        try:
            assert np.isfinite(model.fit(X, Y, checkpoint=path).predict(X)).all()
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > 50
