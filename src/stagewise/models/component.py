"""What a model asks of each of its parts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Protocol, Self

from stagewise.learners.matrices import Matrix
from stagewise.learners.trees.forest import Forest
from stagewise.models.derived import DerivedFeatures
from stagewise.runtime.arrays import Array


class Explainer(Protocol):
    """Shapley values of one component."""

    players: Array
    """The rising numbers of the players that it credits."""
    base: Array
    """Each output's mean, from which the values count."""
    cost: int
    """Roughly the nanoseconds that a row takes."""

    def values(self, X: Matrix, threads: int) -> Array:
        """Shape (rows, players, outputs)."""


class TreeGroup(NamedTuple):
    """Trees, the features that they see after the table's own, and the model's number for their output 0."""

    forest: Forest
    derived: DerivedFeatures | None = None
    first_output: int = 0


class Component(ABC):
    """A function of the model's features that adds to its scores.

    To be saved, a subclass is a dataclass under `storage.registry.record`. To be exported, it has a
    function under `export.components.scores_of`.
    """

    takes_sparse: ClassVar[bool] = False
    """Whether `add_to` takes a CSR matrix, and divides a large batch among threads by itself."""

    @abstractmethod
    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        """Add this component's values for the rows of X to `scores`, of shape (outputs, rows)."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """This component with its values multiplied by `factor`."""

    @abstractmethod
    def explainer(self, owners: Array, threads: int) -> Explainer:
        """The game in which feature j is known if player `owners[j]` is present."""

    @abstractmethod
    def used_features(self) -> Array:
        """The numbers of the features that its values depend on."""

    def check(self, features: int, outputs: int) -> None:  # noqa: B027
        """Raise a ValueError unless it suits a model of this shape. A damaged file may not."""

    def pruned(self) -> Self:
        """The same function, without whatever it knows of features that it does not use."""
        return self

    def rounded(self) -> Self:
        """All but the same function, with numbers that take less room in a file."""
        return self

    def merged(self, other: "Component") -> "Component | None":
        """One component for the sum of both, or None if there is no quicker way than adding them."""
        return None

    def add_by_round(self, X: Matrix, scores: Array) -> Iterator[object]:
        """Add to `scores` one round at a time, yielding after each. Without rounds, add everything now."""
        self.add_to(X, scores, 1)
        return iter(())

    def tree_groups(self) -> list[TreeGroup]:
        """Its trees, if it has any."""
        return []
