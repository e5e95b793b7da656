"""Fitting to Dask collections, on the current cluster or else on this machine."""

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from stagewise.boosting.journal import Journal
from stagewise.boosting.oversight import Progress
from stagewise.distributed import driver
from stagewise.distributed.local import all_rows
from stagewise.distributed.partitions import LocalRows, PartitionedTable
from stagewise.distributed.worker import WorkerPeers
from stagewise.estimators.fitting import Callback, Opener, TableFitter
from stagewise.estimators.preparation import Data, Pieces, validation_parts
from stagewise.runtime.peers import ALONE, Peers

_TRAINING = ("X", "y", "sample_weight", "groups", "offset")
_VALIDATION = ("eval_set's X", "eval_set's y", "eval_set's weight", "eval_set's offset")


def learn_partitions(
    model: TableFitter, data: Data, callbacks: list[Callback], seed: int, opener: Opener | None
) -> dict[str, Any]:
    """The fitted attributes, as `model._learn` gives them."""
    uniform = isinstance(data.sample_weight, Real) and float(data.sample_weight) > 0
    data = replace(data, sample_weight=None) if uniform else data
    tables = [PartitionedTable({name: getattr(data, name) for name in _TRAINING})]
    if data.eval_set is not None:
        tables.append(PartitionedTable(dict(zip(_VALIDATION, validation_parts(data.eval_set), strict=True))))
    if (client := driver.current_client()) is None:
        return model._learn(_data(list(map(all_rows, tables)), ALONE), callbacks, seed, opener)
    services: dict[str, Any] = {"progress": _Listeners(callbacks)} if callbacks else {}
    if opener is not None:
        checkpoint = _Checkpoint(opener)
        services |= {"open": checkpoint.open, "write": checkpoint.write}
    sent: Any = copy.copy(model)
    sent.held_out_ = None
    work = functools.partial(_learn_on_worker, sent, seed, bool(callbacks), opener is not None)
    threads = model.n_jobs if model.n_jobs and model.n_jobs > 0 else None
    return driver.run(client, tables, work, services, threads)


@dataclass
class _Partitions(Pieces):
    pieces: Iterable[Any]
    shape: tuple[int, int]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.pieces)


def _data(shares: list[LocalRows], peers: Peers) -> Data:
    rows, *validation = shares
    X = _Partitions(rows.pieces["X"], (len(rows.numbers), rows.blanks["X"].shape[1]))
    columns: dict[str, Any] = {name: rows.vector(name) for name in _TRAINING[1:]}
    data = Data(X, **columns, numbers=rows.numbers, peers=peers)
    for share in validation:
        data.eval_set = share.whole(_VALIDATION[0]), *map(share.vector, _VALIDATION[1:])
        data.eval_numbers = share.numbers
    return data


def _learn_on_worker(
    model: TableFitter,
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

    def resume(fingerprint: str) -> Journal:
        opened: Any = None if peers.rank else peers.ask("open", fingerprint)
        known, interval = peers.gather(opened)[0]
        return Journal(known, write, interval)

    counter = itertools.count()
    callbacks: list[Callback] = [report] if has_callbacks else []
    opener = resume if has_checkpoint else None
    return model._learn(_data(shares, peers), callbacks, seed, opener, spent)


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


class _Checkpoint:
    """The file is the client's, so the workers need no shared disk."""

    def __init__(self, opener: Opener) -> None:
        self.opener = opener

    def open(self, fingerprint: str) -> tuple[Any, float]:
        self.journal = journal = self.opener(fingerprint)
        return journal.passes, journal.interval

    def write(self, passes: Any) -> None:
        self.journal.write(passes)
