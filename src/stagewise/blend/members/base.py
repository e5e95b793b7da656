"""What the blend asks of each of its members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.features.fold_features import FoldFeatures
from stagewise.features.seasons import DateFeatures
from stagewise.features.text.scores import TextScores
from stagewise.learners.trees.setup import TreeSettings
from stagewise.models.component import Component
from stagewise.runtime.arrays import Array


@dataclass(frozen=True)
class BlendSettings:
    """What the user and the table's columns ask of every member."""

    constraints: TreeSettings
    """The seed, and the monotone and interaction constraints on the table's features."""
    dates: Sequence[DateFeatures] = ()
    affordable_rounds: float | None = None
    """Under a tight time limit, about how many rounds of trees there is time for."""
    extra_members: Sequence["Member"] = ()
    """Those that the task adds to the usual ones."""
    text: TextScores | None = None
    """The scores of any text columns, if they have been cross-fitted on these folds already."""
    words_lead: bool = False
    """Whether the members are just a linear model of words, and trees that start from it."""

    @property
    def seed(self) -> int:
        return self.constraints.seed


@dataclass(frozen=True)
class MemberFit:
    """A member that has chosen its rounds on the folds."""

    rounds: int
    history: Array
    """The held-out criterion before the first round and after each."""
    scores: Array
    """The held-out rows' scores, with the base and any offset, in the order of `Folds.rows`."""
    finish: Callable[[float, FitControl], Sequence[Component]]
    """Given its weight in the blend, fits all rows. The components are not yet multiplied by the weight."""
    starts: Sequence[Array] | None = None
    """For a member that others start from: all rows' scores in each fold and, last, in the fit to all."""
    importances: Array | None = None
    """For a member that others learn from: each fold's importance of each feature."""
    on_folds: Sequence[Sequence[Component]] = ()
    """Each fold's own components. A member without them has no part in `feature_importances_`."""
    features: FoldFeatures | None = None
    """What those components see, if the member has features of its own."""


class Member(Protocol):
    """One model of the blend. It may learn from the targets of a fold's training rows, and no others."""

    @property
    def name(self) -> str:
        """What `members_`, `history_` and callbacks call it."""

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        """A sentence for `notes_` that says why it cannot fit this dataset, or None if it can."""

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        """Fit each of `features.folds`. None if it has nothing to add."""
