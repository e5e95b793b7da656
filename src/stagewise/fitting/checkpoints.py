"""Checkpoint files: a fit's trees so far, with fingerprints of its data and settings."""

import hashlib
import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

import stagewise
from stagewise.boosting.checkpoint import ADVICE, Checkpoint, Pass
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.duplicates import hash_rows
from stagewise.learners.trees.tree import Tree
from stagewise.losses.base import Loss
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import NotReplacedError, StrPath
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.notes import note
from stagewise.storage.archive import read_archive, write_archive

INTERVAL = 5.0
"""Seconds between writes, at least."""
_CHUNK = 2**20  # values hashed at a time, to bound the memory
_MOST_FOLDS = 100_000  # a file that claims more is damaged


Opener = Callable[[str], Checkpoint]
"""Opens a checkpoint, given the fingerprint of the data."""
_NO_BEARING = ("n_jobs", "verbose", "time_limit")  # on which trees grow


def checkpoint_opener(path: StrPath | None, estimator: str, parameters: dict[str, Any]) -> Opener | None:
    """What opens the checkpoint at `path` for an estimator with these parameters, if there is a path."""
    if path is None:
        return None
    settings = {"release": stagewise.__version__, "estimator": estimator}
    settings |= settings_of({name: value for name, value in parameters.items() if name not in _NO_BEARING})
    return lambda fingerprint: open_checkpoint(path, fingerprint, settings)


def data_fingerprint(dataset: Dataset) -> str:
    """The same for the same rows in the same order, however they are divided among workers."""
    offsets: Any = [] if dataset.offset is None else dataset.offset
    columns = hash_rows(dataset.X, dataset.y.T), dataset.weight, dataset.groups, *offsets
    totals = np.array([0 if values is None else _checksum(values, dataset.keys) for values in columns])
    parts = dataset.peers.reduce(totals), dataset.level_counts, np.array(dataset.total)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def _checksum(values: Array, keys: Array) -> np.int64:
    """A sum of hashes of eight-byte values, each mixed with its row's key."""
    sums = []
    for start in range(0, len(values), _CHUNK):
        bits = np.ascontiguousarray(values[start : start + _CHUNK]).view(np.int64)
        keyed = bits + keys[start : start + len(bits)] * np.int64(0x9E3779B97F4A7C1)
        sums.append(uniforms(0, keyed).view(np.int64).sum())
    return np.sum(sums, dtype=np.int64)


def settings_of(parameters: dict[str, Any]) -> dict[str, str]:
    """Each parameter as text that is the same in every process."""
    if not isinstance(parameters["random_state"], Integral):
        raise ValueError("A checkpoint needs an integer random_state, so that the resumed fit draws alike.")

    def describe(value: Any) -> str:
        if isinstance(value, Loss):
            return f"{type(value).__name__}({vars(value)})"
        text = getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(value))
        return (
            text if len(text) < 200 else f"{text[:60]}... ({hashlib.sha256(text.encode()).hexdigest()[:12]})"
        )

    with np.printoptions(threshold=sys.maxsize):
        return {name: describe(value) for name, value in parameters.items()}


def _write(path: StrPath, identity: dict[str, str], passes: list[Pass]) -> None:
    listed = [
        [one.label, len(one.folds), one.rounds, len(one.folds[0][0]) if one.rounds else 0] for one in passes
    ]
    # Leaves are stored flat, since those of some passes may hold vectors.
    trees = (tree._replace(leaves=tree.leaves.ravel()) for one in passes for tree in one.trees)
    parts = list(zip(*trees, strict=True))
    arrays = [*map(np.concatenate, parts), np.array([[len(array) for array in part] for part in parts])]
    write_archive(path, {"checkpoint": identity, "passes": listed}, arrays)


def _read(path: StrPath) -> tuple[dict[str, str], list[Pass]]:
    content, (*arrays, lengths) = read_archive(path)
    counts = [sizes for _, *sizes in content["passes"]]
    if sum(map(math.prod, counts)) != lengths.shape[1] or lengths.shape[1] > len(arrays[1]):
        raise ValueError("its trees do not match their description")
    if not all(
        0 < folds <= _MOST_FOLDS and (rounds == 0 or min(rounds, n) > 0) for folds, rounds, n in counts
    ):
        raise ValueError("a pass has an impossible shape")
    flat = map(Tree, *(np.split(a, np.cumsum(n)[:-1]) for a, n in zip(arrays, lengths, strict=True)))
    trees = (tree._replace(leaves=tree.leaves.reshape(len(tree.splits) + 1, -1)) for tree in flat)
    passes = [
        Pass(label, [[[next(trees) for _ in range(outputs)] for _ in range(rounds)] for _ in range(folds)])
        for label, folds, rounds, outputs in content["passes"]
    ]
    return dict(content["checkpoint"]), passes


def _compare(path: StrPath, found: dict[str, str], identity: dict[str, str]) -> None:
    for name, value in identity.items():
        if found.get(name) != value:
            reason = "data" if name == "data" else f"settings: {name} was {found.get(name)}, not {value}"
            raise ValueError(f"The checkpoint {path} comes from other {reason}. {ADVICE}")


def open_checkpoint(path: StrPath, fingerprint: str, settings: dict[str, str]) -> Checkpoint:
    """Resume from the file, if it exists, and keep it up to date."""
    if not Path(path).resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write the checkpoint {path}: its folder does not exist.")
    identity = {**settings, "data": fingerprint}
    known: list[Pass] = []
    if Path(path).exists():
        try:
            found, known = _read(path)
        except Exception as error:  # whatever is wrong with the bytes, the caller gets one kind of error
            raise ValueError(f"{path} is not a checkpoint, or it is damaged. {ADVICE}") from error
        _compare(path, found, identity)
        note(f"Resuming from {path}, which holds {sum(one.rounds for one in known):,} rounds.")
    return Checkpoint(known, _Writer(path, identity), INTERVAL)


def remove_checkpoint(path: StrPath) -> None:
    """Delete the checkpoint of a finished fit. If that fails, the model still stands."""
    try:
        Path(path).unlink(missing_ok=True)
    except OSError as error:
        note(
            f"The fit is complete, but its checkpoint {path} could not be removed: {error.strerror or error}."
        )


class _Writer:
    """Writes a checkpoint. A failure is logged, and the fit goes on and tries again at the next interval."""

    def __init__(self, path: StrPath, identity: dict[str, str]) -> None:
        self.path = path
        self.identity = identity
        self.failing = False

    def __call__(self, passes: list[Pass]) -> None:
        try:
            _write(self.path, self.identity, passes)
        except OSError as error:
            cause: BaseException | None = error
            if isinstance(error, NotReplacedError):  # such copies would pile up
                cause = error.__cause__
                with suppress(OSError):
                    error.kept.unlink()
            if not self.failing:
                reason = getattr(cause, "strerror", None) or cause
                note(
                    f"Cannot write the checkpoint {self.path}: {reason}. The fit goes on, and will try again."
                )
            self.failing = True
        else:
            self.failing = False
