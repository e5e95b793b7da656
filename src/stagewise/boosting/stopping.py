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
        """Whether to stop, given what each run showed after `rounds`. The first call has no new round."""
        return False


class _Plateau:
    """Counts the rounds since a falling value last improved by enough.

    Enough is `tolerance` of what is at stake: the value plus a hundredth of the first value or, where most of
    it is noise, ten times what has been gained so far. A `separable` loss can fall for ever.
    """

    def __init__(self, tolerance: float, separable: bool = False) -> None:
        self._tolerance = tolerance
        self._separable = separable and tolerance > 0
        self._first: float | None = None
        self._mark = math.inf
        self._marked_round = 0

    def length(self, rounds: int, value: float) -> int:
        """Take the value after `rounds` rounds, and return how long it has stood still."""
        if self._first is None:
            self._first = value
        elif not value < self._mark - self._least_gain(self._first, value):
            return rounds - self._marked_round
        self._mark = value
        self._marked_round = rounds
        return 0

    def _least_gain(self, first: float, value: float) -> float:
        if self._separable and value < min(first, 1) / 50:  # all but perfect: the rest is more confidence
            return value / 10
        return self._tolerance * min(abs(value) + abs(first) / 100, 10 * abs(first - value))


class HeldOutLoss(StoppingRule):
    """Stop once the held-out loss, summed over the runs, has not improved for `patience` rounds.

    `metric`, if given, takes the runs' held-out scores and chooses the best round; lower is better. The
    loss then breaks its ties, and both must stand still: a score such as F1 on a rare class stays flat for
    as long as no probability has crossed one half. The best round is never earlier than `least`.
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
        self.least = least
        self.patience = patience
        self.metric = metric
        self.peers = peers
        self._weight = self._total([exact_sum(run.held_weight) for run in runs])
        self._loss_plateau = _Plateau(tolerance, runs[0].loss.separable)
        self._metric_plateau = _Plateau(tolerance)
        self._best = (math.inf, math.inf)
        self.history: list[float] = []
        """The held-out loss, or the metric, before the first round and after each."""
        self.best_round = 0
        self.best_scores: list[Array] = []
        """Each run's held-out scores at the best round."""

    @property
    def waits_for_metric(self) -> bool:
        """Whether there is a metric that has yet to improve on its first value."""
        return self.metric is not None and min(self.history) >= self.history[0]

    def _total(self, sums: list[Array]) -> float:
        return as_float(self.peers.reduce(np.add.reduce(sums)))

    def observe(self, run: Run[Any]) -> tuple[Array, Array]:
        scores = run.scores.take(run.held, axis=1)
        values = run.held_loss.values(run.held_y, scores) if len(run.held) else np.empty(0)
        return scores, exact_sum(values * run.held_weight)

    def stops(self, rounds: int, observations: Sequence[Any]) -> bool:
        scores, sums = map(list, zip(*observations, strict=True))
        loss = criterion = self._total(sums) / self._weight
        idle_rounds = self._loss_plateau.length(rounds, loss)
        if self.metric is not None:
            criterion = self.metric(scores)
            idle_rounds = min(idle_rounds, self._metric_plateau.length(rounds, criterion))
        if not self.history or rounds <= self.least or (criterion, loss) < self._best:
            self._best = (criterion, loss)
            self.best_round = rounds
            self.best_scores = scores
        self.history.append(criterion)
        return idle_rounds >= self.patience
