"""Fitting to Dask collections, on the current cluster or else on this machine."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from stagewise.boosting.checkpoint import Checkpoint
from stagewise.boosting.control import Callback, Progress
from stagewise.distributed import driver
from stagewise.distributed.local import all_rows
from stagewise.distributed.partitions import LocalRows, PartitionedTable
from stagewise.distributed.worker import WorkerPeers
from stagewise.fitting.arguments import EvalSet, FitArguments, Pieces, read_eval_set
from stagewise.fitting.checkpoints import Opener
from stagewise.runtime.peers import ALONE, Peers

_TRAINING = ("X", "y", "sample_weight", "groups", "offset")
_VALIDATION = ("eval_set's X", "eval_set's y", "eval_set's weight", "eval_set's offset", "eval_groups")

Learn = Callable[..., dict[str, Any]]
"""An estimator's fit to one worker's rows, which returns the fitted attributes."""


def learn_partitions(
    learn: Learn,
    given: FitArguments,
    callbacks: list[Callback],
    seed: int,
    opener: Opener | None,
    n_jobs: int | None,
) -> dict[str, Any]:
    """The fitted attributes, as `learn` gives them."""
    uniform = isinstance(given.sample_weight, Real) and float(given.sample_weight) > 0
    given = replace(given, sample_weight=None) if uniform else given
    tables = [PartitionedTable({name: getattr(given, name) for name in _TRAINING})]
    if given.eval_set is not None:
        tables.append(PartitionedTable(dict(zip(_VALIDATION, read_eval_set(given.eval_set), strict=True))))
    if (client := driver.current_client()) is None:
        return learn(_data(list(map(all_rows, tables)), ALONE), callbacks, seed, opener)
    services: dict[str, Any] = {"progress": _Listeners(callbacks)} if callbacks else {}
    if opener is not None:
        checkpoint = _ClientCheckpoint(opener)
        services |= {"open": checkpoint.open, "write": checkpoint.write}
    work = functools.partial(_learn_on_worker, learn, seed, bool(callbacks), opener is not None)
    threads = n_jobs if n_jobs and n_jobs > 0 else None
    return driver.run(client, tables, work, services, threads)


@dataclass
class _Partitions(Pieces):
    pieces: Iterable[Any]
    shape: tuple[int, int]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.pieces)


def _data(shares: list[LocalRows], peers: Peers) -> FitArguments:
    rows, *validation = shares
    X = _Partitions(rows.pieces["X"], (len(rows.numbers), rows.blanks["X"].shape[1]))
    columns: dict[str, Any] = {name: rows.vector(name) for name in _TRAINING[2:]}
    columns["y"] = _targets(rows, "y")
    given = FitArguments(X, **columns, numbers=rows.numbers, peers=peers)
    for share in validation:
        eval_set = EvalSet(
            share.whole(_VALIDATION[0]),
            _targets(share, _VALIDATION[1]),
            *map(share.vector, _VALIDATION[2:]),
        )
        given = replace(given, eval_set=eval_set, eval_numbers=share.numbers)
    return given


def _targets(rows: LocalRows, name: str) -> Any:
    """A dataframe of several columns stays one, since their names can say what they are."""
    several = len(getattr(rows.blanks.get(name), "columns", ())) > 1
    return rows.whole(name) if several else rows.vector(name)


def _learn_on_worker(
    learn: Learn,
    seed: int,
    has_callbacks: bool,
    has_checkpoint: bool,
    shares: list[LocalRows],
    peers: WorkerPeers,
    spent: float,
) -> dict[str, Any]:
    """Fit on one thread of a worker. Callbacks and the checkpoint, if there are any, are the client's."""

    def report(progress: Progress) -> bool:
        return peers.rank == 0 and peers.ask("progress", next(counter), progress)

    def write(passes: Any) -> None:
        if peers.rank == 0:
            peers.ask("write", passes)

    def resume(fingerprint: str) -> Checkpoint:
        opened: Any = None if peers.rank else peers.ask("open", fingerprint)
        known, interval = peers.gather(opened)[0]
        return Checkpoint(known, write, interval)

    counter = itertools.count()
    callbacks: list[Callback] = [report] if has_callbacks else []
    opener = resume if has_checkpoint else None
    return learn(_data(shares, peers), callbacks, seed, opener, spent)


@dataclass
class _Listeners:
    """The user's callbacks. A fit that starts again gets the old answers, so they hear each round once."""

    callbacks: list[Callback]
    heard: list[tuple[tuple[str, int], bool]] = field(default_factory=list)

    def __call__(self, position: int, progress: Progress) -> bool:
        step = progress.member, progress.round
        if position == len(self.heard) or self.heard[position][0] != step:
            answers = [callback(progress) for callback in self.callbacks]
            self.heard[position:] = [(step, any(answers))]
        return self.heard[position][1]


class _ClientCheckpoint:
    """The file is the client's, so the workers need no shared disk."""

    def __init__(self, opener: Opener) -> None:
        self.opener = opener

    def open(self, fingerprint: str) -> tuple[Any, float]:
        self.checkpoint = self.opener(fingerprint)
        return self.checkpoint.passes, self.checkpoint.interval

    def write(self, passes: Any) -> None:
        self.checkpoint.write(passes)
