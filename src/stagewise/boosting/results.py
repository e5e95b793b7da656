"""What a fit to a table reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stagewise.boosting.folds import Folds
from stagewise.models.component import Component
from stagewise.models.derived import DerivedFeatures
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
class FoldModel:
    """Components that were fitted without one fold's held-out rows, and what those components see.

    `statistics` are the fold's values of the `derived` target statistics, and `text_scores` those of the
    `text_features`. Both have a column for each of the dataset's rows.
    """

    weights: Mapping[Component, float]
    derived: DerivedFeatures
    statistics: Array
    text_features: Array | None = None
    text_scores: Array | None = None


@dataclass(frozen=True)
class HeldOutModels:
    """For each of the `folds`, the models whose sum gave its held-out rows their `scores`."""

    folds: Folds
    scores: Array
    by_fold: Sequence[Sequence[FoldModel]]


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
    held_out_models: tuple[HeldOutModels, ...] = ()
    """One, or one for each target that has a model of its own. Empty if no rows were held out."""

    @property
    def rounds(self) -> int:
        """Those of the longest member in use."""
        return max(member.rounds for member in self.members if member.weight)

    def shifted(self, shift: Array) -> "FitResult":
        """The result with a constant added to each output."""
        model = replace(self.model, base=self.model.base + shift)
        return replace(self, model=model, scores=self.scores + shift[:, None])
