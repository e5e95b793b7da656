"""Checkpoint files: a fit's journal of trees, with fingerprints of its data and settings."""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from stagewise.boosting.copies import row_hashes
from stagewise.boosting.journal import Journal, Passes
from stagewise.boosting.problem import Problem
from stagewise.learners.trees.tree import Tree
from stagewise.losses.base import Loss
from stagewise.runtime.files import StrPath
from stagewise.runtime.hashing import uniforms
from stagewise.storage.archive import read_archive, write_archive

INTERVAL = 5.0
"""Seconds between writes, at least."""


def data_fingerprint(problem: Problem) -> str:
    """The same for the same rows in the same order, however they are divided among holders."""
    totals = []
    for values in (
        row_hashes(problem),
        problem.weight,
        problem.groups,
        *([] if problem.offset is None else problem.offset),
    ):
        bits = np.zeros(0, np.int64) if values is None else np.ascontiguousarray(values).view(np.int64)
        totals.append(
            uniforms(0, bits + problem.keys[: len(bits)] * np.int64(0x9E3779B97F4A7C1)).view(np.int64).sum()
        )
    return hashlib.sha256(problem.peers.reduce(np.array(totals)).tobytes()).hexdigest()


def settings_of(parameters: dict[str, Any]) -> dict[str, str]:
    """Each parameter as text that is the same in every process."""

    def describe(value: Any) -> str:
        if isinstance(value, Loss):
            return f"{type(value).__name__}({vars(value)})"
        text = getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(value))
        return (
            text if len(text) < 200 else f"{text[:60]}... ({hashlib.sha256(text.encode()).hexdigest()[:12]})"
        )

    with np.printoptions(threshold=sys.maxsize):
        return {name: describe(value) for name, value in parameters.items()}


def _write(path: StrPath, identity: dict[str, Any], passes: Passes) -> None:
    trees = [tree for folds in passes for rounds in folds for weak in rounds for tree in weak]
    shapes = [[len(folds), len(folds[0]), len(folds[0][0]) if folds[0] else 0] for folds in passes]
    parts = list(zip(*trees, strict=True))
    arrays = [*map(np.concatenate, parts), np.array([[len(array) for array in part] for part in parts])]
    write_archive(path, {"checkpoint": identity, "shapes": shapes}, arrays)


def _read(path: StrPath, identity: dict[str, Any]) -> Passes:
    try:
        content, (*arrays, lengths) = read_archive(path)
        found = dict(content["checkpoint"])
        trees = map(Tree, *(np.split(a, np.cumsum(n)[:-1]) for a, n in zip(arrays, lengths, strict=True)))
        passes = [
            [[[next(trees) for _ in range(outputs)] for _ in range(rounds)] for _ in range(folds)]
            for folds, rounds, outputs in content["shapes"]
        ]
    except Exception as error:
        raise ValueError(
            f"{path} is not a checkpoint, or it is damaged. Delete it or choose another path."
        ) from error
    for name, value in identity.items():
        if found.get(name) != value:
            reason = (
                "other data"
                if name == "data"
                else f"other settings: {name} was {found.get(name)}, not {value}"
            )
            raise ValueError(f"The checkpoint {path} comes from {reason}. Delete it or choose another path.")
    return passes


def open_checkpoint(path: StrPath, problem: Problem, settings: dict[str, str]) -> Journal:
    """Resume from the file, if it exists, and keep it up to date."""
    identity = {**settings, "data": data_fingerprint(problem)}
    if not Path(path).resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write the checkpoint {path}: its folder does not exist.")
    known = _read(path, identity) if Path(path).exists() else []
    return Journal(known, lambda passes: _write(path, identity, passes), INTERVAL)
