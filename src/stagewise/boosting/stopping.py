"""Rules that end the loop."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stagewise.boosting.run import Run
from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import ALONE, Peers
from stagewise.runtime.sums import as_float, exact_sum


class StoppingRule:
    """Watches the runs round by round. This base class lets them use up their rounds."""

    def observe(self, run: Run[Any]) -> Any:
        """Measure one run, on its own thread. The run moves on, so copy what you keep."""

    def stops(self, rounds: int, observations: Sequence[Any]) -> bool:
        """Judge what each run showed after `rounds` rounds. The first call has no new round in it."""
        return False


class HeldOutLoss(StoppingRule):
    """Stop once the held-out loss, summed over the runs, has not improved for `patience` rounds.

    `metric`, if given, takes the runs' held-out scores and replaces the loss; lower is better.
    An improvement resets the patience only if it is at least `tolerance` of what is at stake: the loss plus
    a hundredth of the first loss or, where most of it is noise, ten times what has been gained so far.
    The best round is never earlier than `least`.
    """

    def __init__(
        self,
        runs: Sequence[Run[Any]],
        patience: float,
        metric: Callable[[list[Array]], float] | None = None,
        tolerance: float = 0.0,
        least: int = 0,
        peers: Peers = ALONE,
    ) -> None:
        self.least, self._separable = least, metric is None and tolerance > 0 and runs[0].loss.separable
        self.patience, self.metric, self.tolerance, self.peers = patience, metric, tolerance, peers
        self._weight = self._total([exact_sum(run.held_weight) for run in runs])
        self._mark, self._marked_round = math.inf, 0
        self.history: list[float] = []
        """The held-out loss before the first round, and after each."""
        self.best_round, self.best = 0, math.inf
        self.best_scores: list[Array] = []
        """Each run's held-out scores at the best round."""

    def _total(self, sums: list[Array]) -> float:
        return as_float(self.peers.reduce(np.add.reduce(sums)))

    def observe(self, run: Run[Any]) -> tuple[Array, Array | None]:
        scores = run.scores.take(run.held, axis=1)
        if self.metric is not None:
            return scores, None
        return scores, exact_sum(run.loss.values(run.held_y, scores) * run.held_weight)

    def stops(self, rounds: int, observations: Sequence[Any]) -> bool:
        scores, sums = map(list, zip(*observations, strict=True))
        loss = self._total(sums) / self._weight if self.metric is None else self.metric(scores)
        first = not self.history
        self.history.append(loss)
        if first or rounds <= self.least or loss < self.best:
            self.best_round, self.best, self.best_scores = rounds, loss, scores
        if first or loss < self._mark - self._least_gain(loss):
            self._mark, self._marked_round = loss, rounds
        return rounds - self._marked_round >= self.patience

    def _least_gain(self, loss: float) -> float:
        first = self.history[0]
        if self._separable and loss < min(first, 1) / 50:  # all but perfect: the rest is ever more confidence
            return loss / 10
        return self.tolerance * min(abs(loss) + abs(first) / 100, 10 * abs(first - loss))
