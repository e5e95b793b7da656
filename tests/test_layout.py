"""Imports point down the layout, never up."""

import ast
import subprocess
import sys
from pathlib import Path

import stagewise

ROOT = Path(stagewise.__file__).parent
LAYERS = """
    cli report export estimators distributed smoothing boosting learners losses
    io tables theory storage runtime
""".split()


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("stagewise."))


def test_every_package_has_a_place():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {layer}"
        for rank, own in enumerate(LAYERS)
        for path in (ROOT / own).rglob("*.py")
        for layer in imported_layers(path)
        if layer in LAYERS[:rank]
    ]
    assert upward == []


def test_learners_know_no_tables_and_no_losses():
    found = {layer for path in (ROOT / "learners").rglob("*.py") for layer in imported_layers(path)}
    assert found == {"learners", "storage", "runtime"}


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, stagewise; print(*{'numba', 'numpy', 'sklearn', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
