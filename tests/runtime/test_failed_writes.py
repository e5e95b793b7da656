import errno
from pathlib import Path

import numpy as np
import pytest

from stagewise import GradientBoostingRegressor
from stagewise.fitting import checkpoints
from stagewise.runtime import files
from stagewise.runtime.files import replacing


@pytest.fixture
def refuse(monkeypatch, tmp_path):
    """Make a method of `Path` fail, so many times, for the test's own files."""
    monkeypatch.setattr(files, "_RENAME_PAUSES", (0, 0))

    def patch(method, times):
        real = getattr(Path, method)
        failures = iter(range(times))

        def flaky(self, *arguments, **named):
            if self.parent == tmp_path and next(failures, None) is not None:
                raise PermissionError(errno.EACCES, "Access is denied", str(self))
            return real(self, *arguments, **named)

        monkeypatch.setattr(Path, method, flaky)

    return patch


def test_a_rename_that_fails_once_is_tried_again(refuse, tmp_path):
    refuse("replace", 1)
    with replacing(tmp_path / "out.txt") as scratch:
        scratch.write_text("new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.txt", "new")]


def test_a_finished_file_that_cannot_take_its_place_is_kept(refuse, tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    refuse("replace", 100)
    with pytest.raises(OSError, match="out.txt: Access is denied") as caught, replacing(path) as scratch:
        scratch.write_text("new")
    assert str(scratch) in str(caught.value)
    assert (path.read_text(), scratch.read_text()) == ("old", "new")


def test_errors_name_the_users_file_and_not_the_scratch_file(refuse, tmp_path):
    refuse("open", 1)
    with pytest.raises(PermissionError, match="out.txt"), replacing(tmp_path / "out.txt") as scratch:
        scratch.open("w")
    with pytest.raises(FileNotFoundError, match="input.csv"), replacing(tmp_path / "out.txt"):
        (tmp_path / "input.csv").read_text()


@pytest.mark.parametrize(("method", "left"), [("replace", []), ("unlink", ["saved"])])
def test_a_fit_outlives_trouble_with_its_checkpoint(refuse, tmp_path, monkeypatch, caplog, method, left):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = GradientBoostingRegressor(n_estimators=5, n_jobs=1)
    expected = model.fit(X, X[:, 0]).predict(X)
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    refuse(method, 1000)
    model.fit(X, X[:, 0], checkpoint=tmp_path / "saved")
    np.testing.assert_array_equal(model.predict(X), expected)
    assert caplog.text.count(f"checkpoint {tmp_path / 'saved'}") == 1
    assert [file.name for file in tmp_path.iterdir()] == left
