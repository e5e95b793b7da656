"""Members that fit each output on its own, for tables whose other trees have vector leaves.

Vector leaves are quick, and more accurate where the outputs depend on the same features. Where each has
features of its own, a split that serves one output adds noise to the rest, and these members do better.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from stagewise.blend.members.base import BlendSettings, Member, MemberFit
from stagewise.blend.recipes import BY_OUTPUT, GREEDY
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.features.fold_features import FoldFeatures

# The greedy trees were 6% behind where outputs had features of their own, and over 30% where they shared.
_MOST_LAG = 0.15


def trees_keep_up(earlier: Mapping[str, MemberFit]) -> bool:
    """Whether the greedy trees are near the best member that shares features among the outputs."""
    losses = {name: float(fit.history[fit.rounds]) for name, fit in earlier.items() if name != BY_OUTPUT}
    best = min(losses.values())
    return losses[GREEDY] <= best + _MOST_LAG * abs(best)


@dataclass(frozen=True)
class Conditional:
    """A `member` that is fitted only if `trees_keep_up` gives this `answer`."""

    member: Member
    answer: bool

    @property
    def name(self) -> str:
        return self.member.name

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        return self.member.unsupported(dataset, settings)

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        if trees_keep_up(earlier) != self.answer:
            return None
        return self.member.fit(features, settings, earlier, control)
