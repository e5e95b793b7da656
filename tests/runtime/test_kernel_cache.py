"""Each test runs a small kernel in fresh processes, from a copy of the runtime package."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import stagewise
from stagewise.runtime import kernel_cache

KERNEL = """
from stagewise.constants import STEP
from stagewise.runtime.jit import inline, kernel
from stagewise.runtime.vectors import lane_of, splat

@inline
def step():
    return lane_of(splat(STEP, 4), 1)

@kernel
def advance(x):
    return max(x, 0) + step()
"""
RUN = """
from stagewise.toy import advance
from stagewise.runtime.jit import compile_seconds
print(advance(1), compile_seconds() > 0)
"""
FULL_DISK = """
import pathlib
def refuse(*arguments):
    raise OSError(28, "No space left on device")
pathlib.Path.write_bytes = refuse
"""


@pytest.fixture
def package(tmp_path):
    root = tmp_path / "stagewise"
    source = Path(stagewise.__file__).parent / "runtime"
    shutil.copytree(source, root / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "__init__.py").touch()
    (root / "constants.py").write_text("STEP = 1")
    (root / "toy.py").write_text(KERNEL)
    return root


def run(package, before="", **variables):
    """Return the kernel's result, and whether it had to be compiled."""
    environment = {**os.environ, "PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": "", **variables}
    command = [sys.executable, "-B", "-c", before + RUN]
    result, compiled = subprocess.check_output(command, env=environment, text=True).split()
    return int(result), compiled == "True"


def test_damaged_and_stale_files_are_compiled_again(package):
    assert run(package, NUMBA_DISABLE_JIT="1") == (2, True)
    (file,) = package.rglob("*.nbc")
    whole = file.read_bytes()
    for size in 0, len(whole) // 2:
        file.write_bytes(whole[:size])
        assert run(package) == (2, True)
    # A cache that takes no more, like one in a read-only container, serves what it has, unless that is stale.
    assert run(package, FULL_DISK + "import os; os.access = lambda *_: False") == (2, False)
    (package / "constants.py").write_text("STEP = 5")
    assert run(package, FULL_DISK) == (6, True)
    assert run(package) == (6, True)


@pytest.mark.parametrize(
    "statement",
    [
        "from stagewise.parts import step",
        "from stagewise.parts import (\n    other,\n    deep,\n)",
        "from stagewise import parts",
        "import stagewise.parts.deep",
        "import stagewise.parts as parts",
        "if True:\n    from stagewise.parts.deep import step",
    ],
)
def test_the_key_follows_every_form_of_import(package, statement, monkeypatch):
    def digest():
        kernel_cache._scan.cache_clear()
        return kernel_cache.source_digest.__wrapped__("stagewise.user")

    (package / "parts").mkdir()
    (package / "parts/__init__.py").write_text("from stagewise.parts.deep import step")
    (package / "parts/deep.py").write_text("import stagewise.parts\nstep = 1")
    (package / "user.py").write_text(statement)
    monkeypatch.setattr(kernel_cache, "_SOURCES", package.parent)
    try:
        first = digest()
        (package / "constants.py").write_text("STEP = 2")
        assert digest() == first
        (package / "parts/deep.py").write_text("import stagewise.parts\nstep = 2")
        assert digest() != first
    finally:
        kernel_cache._scan.cache_clear()


def test_libraries_whose_private_names_we_use_have_upper_bounds():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["dask"]]
    bounded = [text for text in requirements if text.startswith(("numba", "dask"))]
    assert len(bounded) == 2 and all("<" in text for text in bounded)


def test_numba_has_the_private_names_that_we_use():
    from numba import njit
    from numba.core.compiler import CompileResult
    from numba.core.cpu import CPUTargetOptions

    assert hasattr(njit(lambda: None), "_cache")
    assert hasattr(CompileResult, "_reduce") and hasattr(CompileResult, "_rebuild")
    assert hasattr(CPUTargetOptions, "_nrt")
