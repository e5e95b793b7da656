"""A fit's two scores: for rows like the training rows, and for later rows."""

from dataclasses import dataclass

from stagewise.storage.registry import record
from stagewise.tasks.evaluation import Evaluation

SIMILAR = "Rows like these"
LATER = "Later rows"


@record("time_scores", "column similar later trend_notes")
@dataclass(frozen=True, eq=False)
class TimeScores:
    """Scores on random folds, `similar`, and on folds that run forward in the time `column`, `later`.

    Both come from the same quick trees, so they differ by time alone. `later` includes any trend.
    """

    column: str
    similar: Evaluation
    later: Evaluation
    trend_notes: tuple[str, ...] = ()
    """What later rows get, if anything."""

    def __post_init__(self) -> None:
        if (type(self.column), type(self.similar), type(self.later)) != (str, Evaluation, Evaluation):
            raise ValueError("the scores through time are not valid")

    def lines(self, target_names: list[str]) -> list[tuple[str, float, float]]:
        """Each metric that both have, with its value for similar rows and for later rows."""
        later = {(score.metric, score.target): score.model for score in self.later.scores}
        return [
            (score.label(target_names), score.model, later[score.metric, score.target])
            for score in self.similar.scores
            if (score.metric, score.target) in later
        ]

    def notes(self) -> tuple[str, ...]:
        """All that `notes_` says of the check."""
        return self.sentence(), *self.trend_notes

    def sentence(self) -> str:
        """The first metric of both, in words."""
        metric, similar, later = self.lines([])[0]
        return (
            f"Checked forward in {self.column!r} with quick trees: {metric} {similar:.4g} for rows like "
            f"these, and {later:.4g} for later rows."
        )
