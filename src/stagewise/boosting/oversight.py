"""Taking folds through the loop under the user's callbacks, time limit and checkpoint."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stagewise.boosting.folds import Judges
from stagewise.boosting.journal import Journal
from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.boosting.stopping import HeldOutLoss
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import compile_seconds
from stagewise.runtime.peers import Peers


class Progress(NamedTuple):
    """What a callback is told after each round. `loss` is NaN where no rows are held out."""

    member: str
    round: int
    loss: float


@dataclass(frozen=True)
class Schedule:
    """How long to boost: up to `rounds`, or until `patience` rounds bring no improvement."""

    rounds: int
    patience: float = math.inf
    tolerance: float = 1e-4
    least: int = 1
    gives_up: Callable[[list[float]], bool] | None = None
    """Shown the held-out losses so far; ends a run that is not worth finishing."""


@dataclass(frozen=True)
class Outcome:
    """The best round, the held-out criterion before and after each round, and the scores at the best."""

    rounds: int
    history: Array
    scores: Array

    @property
    def best(self) -> float:
        return float(self.history[self.rounds]) if len(self.history) else math.nan


@dataclass
class Oversight:
    threads: int = 1
    callbacks: Sequence[Callable[[Progress], bool | None]] = ()
    deadline: float = math.inf
    """On the clock of `time.monotonic`. Time spent compiling is added to it."""
    journal: Journal | None = None
    halted: bool = field(default=False, init=False)
    """Whether a callback has asked to stop."""
    _compiled: float = field(default_factory=compile_seconds, init=False)

    def remaining(self) -> float:
        """Seconds until the deadline."""
        return self.deadline - time.monotonic() + compile_seconds() - self._compiled

    def over(self, peers: Peers) -> bool:
        """Whether time is up or a callback has asked to stop, for any holder of rows."""
        late = self.remaining() < 0
        if peers.count > 1 and (self.callbacks or self.deadline < math.inf):
            self.halted, late = peers.reduce(np.array([self.halted, late]), np.logical_or).tolist()
        return self.halted or late

    def run(
        self,
        name: str,
        runs: Sequence[Run[Any]],
        schedule: Schedule,
        judges: Judges,
        abandon: Callable[[], None] | None = None,
        on_round: Callable[[int], None] | None = None,
    ) -> Outcome:
        """Boost `runs`, whose held-out rows are those of `judges`, and cut them back to the best round."""
        peers, stop = judges.problem.peers, None

        def criterion(scores: list[Array]) -> float:
            return judges.criterion(judges.collect(np.hstack(scores)))

        if judges.total:
            metric = None if judges.scorer is None else criterion
            stop = HeldOutLoss(runs, schedule.patience, metric, schedule.tolerance, schedule.least, peers)

        def after_round(done: int) -> bool:
            if on_round is not None:
                on_round(done)
            progress = Progress(name, done, stop.history[-1] if stop else math.nan)
            self.halted |= any([callback(progress) for callback in self.callbacks])  # noqa: C419 (call all)
            if self.over(peers):
                return True
            if stop is None or schedule.gives_up is None or stop.waits_for_metric:
                return False
            return schedule.gives_up(stop.history)

        done = boost(
            runs,
            schedule.rounds,
            stop,
            threads=self.threads,
            abandon=abandon,
            after_round=after_round,
            peers=peers,
        )
        if stop is None:
            return Outcome(done, np.empty(0), np.empty((len(judges.problem.base), 0)))
        for run in runs:
            del run.stages[stop.best_round :]
        return Outcome(stop.best_round, np.array(stop.history), np.hstack(stop.best_scores))
