"""Imports point down the layout, never up."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import stagewise

ROOT = Path(stagewise.__file__).parent
LAYERS = """
    cli report export estimators inference fitting checks temporal distributed blend additive gradient
    classic smoothing explain features tasks calibration boosting models validation learners losses io tables
    theory storage runtime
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


def modules():
    """The syntax tree of each module, by its dotted name."""
    return {
        ".".join(("stagewise", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
            ".__init__"
        ): ast.parse(path.read_text(encoding="utf-8"))
        for path in ROOT.rglob("*.py")
    }


def test_no_file_imports_one_that_imports_it_back():
    trees = modules()
    imports = {
        name: {
            target
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for target in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            if target in trees and target not in (name, "stagewise")
        }
        for name, tree in trees.items()
        if name != "stagewise"
    }
    assert [(a, b) for a in imports for b in imports[a] if a in imports[b]] == []


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name for tree in modules().values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_a_folder_holds_at_most_18_modules():
    sizes = Counter(path.parent for path in ROOT.rglob("*.py") if path.stem != "__init__")
    assert [folder.name for folder, size in sizes.items() if size > 18 and folder.name != "trees"] == []


def test_the_default_regressor_has_a_short_ancestry():
    assert sum(kind.__module__.startswith("stagewise") for kind in stagewise.StagewiseRegressor.__mro__) <= 4
