"""The one boosting loop."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from typing import Any

import numpy as np

from stagewise.boosting.run import Run
from stagewise.boosting.stopping import StoppingRule
from stagewise.runtime.peers import ALONE, Peers
from stagewise.runtime.threads import thread_pool

_STRIDE_SECONDS = 0.02  # long enough that the threads' meeting costs little, and too short to notice
_LONGEST_STRIDE = 32  # bounds the rounds that are thrown away past the stopping round


def boost(
    runs: Sequence[Run[Any]],
    rounds: int,
    stop: StoppingRule | None = None,
    *,
    threads: int = 1,
    abandon: Callable[[], None] | None = None,
    after_round: Callable[[int], bool | None] | None = None,
    peers: Peers = ALONE,
) -> int:
    """Advance `runs` in lockstep until they have `rounds` stages or `stop` ends them; return the count.

    The runs may be folds, or shards of one model. Shards wait for each other inside their learners, so
    they need a thread each, and `abandon` must release them when one fails. `after_round` is told of
    each round and ends the loop by returning True.

    Threads meet only every few rounds. Stages past the stopping round are dropped, so the result does not
    depend on that, but a run's `scores` are then ahead of its stages.
    """
    stop = stop or StoppingRule()
    done = max(len(run.stages) for run in runs)
    if stop.stops(done, [stop.observe(run) for run in runs]):
        return done
    threads = min(threads, len(runs))
    with _Crew(runs, stop, threads, abandon) as crew:
        stride = 1
        while done < rounds:
            began = time.perf_counter()
            for observations in crew.advance(min(stride, rounds - done)):
                if done == max(len(run.stages) for run in runs):
                    return done
                done += 1
                stopped = stop.stops(done, observations)
                if (after_round is not None and after_round(done)) or stopped:
                    for run in runs:
                        del run.stages[done:]
                    return done
            if threads > 1 and stride < _LONGEST_STRIDE:
                quick = np.array([time.perf_counter() - began < _STRIDE_SECONDS])
                stride *= 2 if peers.reduce(quick, np.logical_and)[0] else 1
    return done


class _Crew:
    """Threads that take runs through a stride of rounds."""

    def __init__(
        self, runs: Sequence[Run[Any]], stop: StoppingRule, threads: int, abandon: Callable[[], None] | None
    ) -> None:
        self.runs = runs
        self.stop = stop
        self.threads = threads
        self.abandon = abandon
        self.pool = thread_pool(threads) if threads > 1 else None
        self.leaving = False

    def __enter__(self) -> "_Crew":
        return self

    def __exit__(self, *error: object) -> None:
        self.leaving = True
        if error[0] is not None and self.abandon is not None:
            self.abandon()
        if self.pool is not None:
            self.pool.shutdown()

    def advance(self, stride: int) -> list[tuple[Any, ...]]:
        """Return, for each of the next `stride` rounds, what each run showed."""
        seen: list[list[Any]] = [[] for _ in self.runs]
        # Shorter turns keep every thread busy when the runs do not divide evenly among them.
        turn = stride if len(self.runs) % self.threads == 0 else -(-stride // self.threads)
        waiting = deque(zip(self.runs, seen, strict=True))

        def work() -> None:
            while True:
                try:
                    run, shown = waiting.popleft()
                except IndexError:
                    return
                for _ in range(min(turn, stride - len(shown))):
                    if self.leaving:
                        return
                    run.advance()
                    shown.append(self.stop.observe(run))
                if len(shown) < stride:
                    waiting.append((run, shown))

        if self.pool is None:
            work()
        else:
            jobs = [self.pool.submit(work) for _ in range(self.threads)]
            for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
                job.result()
        return list(zip(*seen, strict=True))
