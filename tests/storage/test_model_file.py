"""Saved models of every released format open, and damaged files are refused."""

import json
import pickle
import runpy
import subprocess
import sys
import zipfile
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import stagewise as sw
from stagewise.storage.archive import FORMAT, ModelFileError, open_archive, write_archive
from stagewise.storage.codec import decode, encode

HERE = Path(__file__).parent
MAKER = runpy.run_path(str(HERE / "make_models.py"))
TABLES, Y = MAKER["inputs"]()
SAVED = sorted(HERE.glob("models/*/*.model"))
SOME = HERE / "models" / "1" / "GradientBoostingRegressor.model"
every_model = pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")


def expectation(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    return TABLES[expected["input"]], expected["outputs"]


@pytest.mark.parametrize("folder", sorted({path.parent for path in SAVED}), ids=lambda folder: folder.name)
def test_every_estimator_has_a_saved_model_in_the_latest_format(folder):
    estimators = {name for name in sw.__all__ if hasattr(getattr(sw, name), "fit")}
    found = {path.stem.split("-")[0] for path in folder.glob("*.model")}
    assert found == estimators if folder.name == str(FORMAT) else found <= estimators


@every_model
def test_a_released_model_gives_its_recorded_outputs(path, tmp_path):
    X, expected = expectation(path)
    holds_rows = path.parent.name == "1" and path.stem.startswith(("Stagewise", "GradientBoosting"))
    with pytest.warns(UserWarning, match="single training rows") if holds_rows else nullcontext():
        sw.load(path).save(tmp_path / "again.model")
    for model in sw.load(path), sw.load(tmp_path / "again.model"), pickle.loads(pickle.dumps(sw.load(path))):
        found = MAKER["outputs"](model, X)
        for method, values in expected.items():
            if np.asarray(values).dtype.kind == "f":
                np.testing.assert_allclose(found[method], values, rtol=1e-6, atol=1e-6)
            else:
                assert found[method] == values


@every_model
def test_truncated_or_flipped_bytes_are_refused(path, tmp_path):
    data, random, damaged = path.read_bytes(), np.random.default_rng(0), tmp_path / "damaged.model"
    for at in random.integers(200, len(data) - 300, 8).tolist():
        for wrong in (
            data[:at],
            data[:at] + bytes(byte ^ 255 for byte in data[at : at + 100]) + data[at + 100 :],
        ):
            damaged.write_bytes(wrong)
            with pytest.raises(ModelFileError, match="damaged"):
                sw.load(damaged)


def places(node):
    """Every (container, key) of a JSON value."""
    for key in (
        node if isinstance(node, dict) else range(min(len(node), 40)) if isinstance(node, list) else ()
    ):
        yield node, key
        yield from places(node[key])


def alter(content, arrays, random):
    if random.random() < 0.4:
        found = list(places(content))
        node, key = found[random.integers(len(found))]
        node[key] = [None, -1, 0, 3, 10**12, 1e308, "x", [], {"array": 0}, True][random.integers(10)]
        return
    at = random.integers(len(arrays))
    array = arrays[at]
    if array.size and random.random() < 0.7:
        wild = [np.nan, np.inf, -1e30, 0] if array.dtype.kind == "f" else [-1, 0, 1, 255, 10**4, 2**31 - 1]
        array.flat[random.integers(array.size)] = np.array(random.choice(wild)).astype(array.dtype)
    else:
        arrays[at] = [np.atleast_1d(array)[:-1], array[None], array.T, array.astype("i2")][random.integers(4)]


@every_model
@pytest.mark.filterwarnings("ignore")
def test_altered_contents_are_refused_or_harmless(path, tmp_path, rounds=60):
    """These files have valid checksums. One that opens may predict nonsense, but must not crash or hang."""
    X, random, refused = expectation(path)[0], np.random.default_rng(1), 0
    for _ in range(rounds):
        content, arrays, version = open_archive(path)
        alter(content, arrays, random)
        write_archive(tmp_path / "altered.model", content, arrays, version)
        try:
            model = sw.load(tmp_path / "altered.model")
        except ModelFileError:
            refused += 1
            continue
        with suppress(ValueError, TypeError):  # such as a parameter that is out of range
            MAKER["outputs"](model, X)
    assert refused > rounds / 6


def rewritten(tmp_path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(SOME) as source, zipfile.ZipFile(tmp_path / "m.model", "w", compression) as target:
        manifest = json.loads(source.read("stagewise.json"))
        change(manifest)
        target.writestr("stagewise.json", json.dumps(manifest))
        target.writestr("arrays.bin", source.read("arrays.bin"))
    return tmp_path / "m.model"


def test_a_newer_format_says_so(tmp_path):
    with pytest.raises(ModelFileError, match="newer than this release"):
        sw.load(rewritten(tmp_path, lambda manifest: manifest.update(format=FORMAT + 1)))


def test_a_file_cannot_claim_more_than_it_holds(tmp_path):
    with pytest.raises(ModelFileError, match="damaged"):
        sw.load(rewritten(tmp_path, lambda manifest: manifest["arrays"][0].update(shape=[2**40])))
    with pytest.raises(ModelFileError, match="compressed"):
        sw.load(rewritten(tmp_path, lambda manifest: None, zipfile.ZIP_DEFLATED))


def test_a_pickle_is_not_opened(tmp_path):
    (tmp_path / "m.model").write_bytes(pickle.dumps(sw.load(SOME)))
    with pytest.raises(ModelFileError, match="not a stagewise model"):
        sw.load(tmp_path / "m.model")


def test_code_among_the_parameters_is_left_out_and_named_at_the_next_fit(tmp_path):
    def squares(y, raw):
        return raw - y, np.ones(len(y))

    X = TABLES["numbers"]
    model = sw.GradientBoostingRegressor(n_estimators=3, loss=squares, cv=TimeSeriesSplit(2)).fit(X, Y)
    model.save(tmp_path / "m.model")
    again = sw.load(tmp_path / "m.model")
    np.testing.assert_array_equal(again.predict(X), model.predict(X))
    assert repr(again.cv) == repr(model.cv)
    with pytest.raises(ValueError, match="loss was squares"):
        again.fit(X, Y)


leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates()
values = st.recursive(
    leaves, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(leaves, v), max_leaves=9
)


@settings(derandomize=True, deadline=None)
@given(values)
def test_values_survive_the_codec(value):
    content, arrays = encode(value)
    assert decode(json.loads(json.dumps(content, allow_nan=False)), arrays) == value


def test_a_new_process_has_registered_the_records_that_a_file_needs():
    names = "MatchingPursuit", "LSBoostRegressor-trees", "AdaBoostClassifier-signs", "StagewiseRegressor"
    code = "import sys, stagewise\nfor path in sys.argv[1:]: stagewise.load(path)"
    paths = [SOME.with_stem(name) for name in names]
    assert subprocess.run([sys.executable, "-c", code, *paths], check=False).returncode == 0
