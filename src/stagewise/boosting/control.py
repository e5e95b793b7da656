"""What may cut a fit short or watch it: callbacks, a time limit and a checkpoint."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from stagewise.boosting.checkpoint import Checkpoint
from stagewise.runtime.jit import compile_seconds
from stagewise.runtime.peers import ALONE, Peers


class Progress(NamedTuple):
    """What a callback is told after each round. `loss` is NaN where no rows are held out."""

    member: str
    round: int
    loss: float


Callback = Callable[[Progress], bool | None]


@dataclass
class Callbacks:
    """The user's callbacks, and whether one of them has asked to stop."""

    functions: Sequence[Callback] = ()
    halted: bool = False

    def notify(self, progress: Progress) -> None:
        """Call every function, even if an earlier one asks to stop."""
        answers = [function(progress) for function in self.functions]
        self.halted |= any(answers)


def fit_clock() -> float:
    """Seconds on a clock that stands still while kernels compile."""
    return time.monotonic() - compile_seconds()


@dataclass(frozen=True)
class FitControl:
    """How a fit may use the machine, and who watches it. `deadline` is on `fit_clock`."""

    threads: int = 1
    callbacks: Callbacks = field(default_factory=Callbacks)
    deadline: float = math.inf
    checkpoint: Checkpoint | None = None
    peers: Peers = ALONE

    @property
    def halted(self) -> bool:
        """Whether a callback has asked to stop."""
        return self.callbacks.halted

    def remaining(self) -> float:
        """Seconds until the deadline."""
        return self.deadline - fit_clock()

    def share_of_time(self, share: float) -> "FitControl":
        """This control, with only a share of the time that remains."""
        if self.deadline == math.inf:
            return self
        return replace(self, deadline=self.deadline - (1 - share) * max(0.0, self.remaining()))

    def unwatched(self) -> "FitControl":
        """The same threads, for a short auxiliary fit that is neither reported nor interrupted."""
        return FitControl(self.threads)

    def over(self) -> bool:
        """Whether time is up or a callback has asked to stop, for any worker."""
        late = self.remaining() < 0
        if self.peers.count > 1 and (self.callbacks.functions or self.deadline < math.inf):
            flags = self.peers.reduce(np.array([self.halted, late]), np.logical_or)
            self.callbacks.halted, late = flags.tolist()
        return self.halted or late
