"""What a fit to a table reports."""

from dataclasses import dataclass, replace

from stagewise.boosting.folds import Folds
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.storage.registry import record


@record("member_summary", "name weight rounds loss")
@dataclass(frozen=True)
class MemberSummary:
    """One boosted model of a blend. `loss` is its held-out loss, or its score with the sign changed."""

    name: str
    weight: float
    rounds: int
    loss: float


@dataclass(frozen=True)
class FitResult:
    """`scores` are those of the folds' held-out rows, and `importances` are by feature."""

    model: Model
    folds: Folds
    scores: Array
    importances: Array
    members: list[MemberSummary]
    history: dict[str, Array]
    notes: tuple[str, ...] = ()

    @property
    def rounds(self) -> int:
        """Those of the longest member in use."""
        return max(member.rounds for member in self.members if member.weight)

    def shifted(self, shift: Array) -> "FitResult":
        """The result with a constant added to each output."""
        model = replace(self.model, base=self.model.base + shift)
        return replace(self, model=model, scores=self.scores + shift[:, None])
