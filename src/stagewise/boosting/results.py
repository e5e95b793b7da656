"""What a fit to a table reports."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stagewise.boosting.folds import Judges
from stagewise.boosting.model import TableModel
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record


@record("member_summary", "name weight rounds loss")
@dataclass(frozen=True)
class Member:
    """One boosted model of a blend. `loss` is its held-out loss, or its score with the sign changed."""

    name: str
    weight: float
    rounds: int
    loss: float


@record("row_scores", "size rows scores")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores, shape (outputs, len(rows)), for those of a table's `size` rows that were ever held out."""

    size: int
    rows: Array
    scores: Array

    def __post_init__(self) -> None:
        expect(self.rows, "held-out rows", np.int64, None)
        expect(self.scores, "held-out scores", np.float64, None, len(self.rows))
        expect_within(self.rows, "held-out rows", 0, min(self.size, 2**40))

    def in_row_order(self) -> Array:
        scores = np.full((len(self.scores), self.size), np.nan)
        scores[:, self.rows] = self.scores
        return scores


def mean_by_row(judges: Judges, scores: Array) -> tuple[Array, Array]:
    """The rows that were held out, in order, and each one's mean score over the folds that held it."""
    rows, inverse, counts = np.unique(judges.rows, return_inverse=True, return_counts=True)
    return rows.astype(np.int64), np.array(
        [np.bincount(inverse, score, len(rows)) / counts for score in scores]
    )


@dataclass
class Result:
    """`scores` are those of `judges`' rows, and `importances` are by feature."""

    model: TableModel
    judges: Judges
    scores: Array
    importances: Array
    members: list[Member]
    history: dict[str, Array]
    notes: list[str] = field(default_factory=list)

    def attributes(self, sources: Array) -> dict[str, Any]:
        """What an estimator shows of this result, given the column that each feature comes from."""
        importances = np.bincount(sources, self.importances)
        return {
            "model_": self.model,
            "n_estimators_": max(member.rounds for member in self.members if member.weight),
            "feature_importances_": importances / (importances.sum() or 1),
            "members_": self.members,
            "history_": self.history,
            "notes_": self.notes,
        }
