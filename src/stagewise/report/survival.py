"""The report's picture of a survival model."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from stagewise.report.outputs import Outputs
from stagewise.report.pictures import COLORS, Picture, picture
from stagewise.report.plots import Axes
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.survival.risk_groups import RiskGroup, SurvivalEvaluation
from stagewise.tasks.survival.task import COX, Survival

_CAPTION = (
    "Survival in groups of rows by risk. Lines are the mean predicted curves, and dots the observed ones: "
    "Kaplan–Meier's, or Turnbull's for intervals. Five rows or more leave observation between two dots."
)


class SurvivalOutputs(Outputs):
    """A survival model's one output is its risk."""

    @property
    def _is_cox(self) -> bool:
        return cast(Survival, self.model.task_).loss == COX

    @property
    def task(self) -> str:
        return "survival by Cox's model" if self._is_cox else "survival by accelerated failure time"

    def against_truth(self, evaluation: Evaluation) -> list[Picture]:
        if not (isinstance(evaluation, SurvivalEvaluation) and evaluation.risk_groups):
            return []
        return [picture(_CAPTION, partial(_draw_curves, evaluation.risk_groups), 7, 4)]

    def measure(self, at: int | None) -> str:
        return "risk (log hazard)" if self._is_cox else "risk (−log time)"


def _draw_curves(groups: Sequence[RiskGroup], ax: Axes) -> None:
    """Draw each group's predicted and observed curve in a colour of its own."""
    for number, (group, color) in enumerate(zip(groups, COLORS, strict=False)):
        name = f"{_group_name(number, len(groups))} ({group.rows:,} rows)"
        ax.plot(np.append(0, group.times), np.append(1, group.predicted), color=color, label=name)
        ax.plot(group.times, group.observed, "o", color=color, markersize=3)
    ax.set(xlabel="time", ylabel="share without the event")
    ax.set_xlim(left=0)
    ax.legend(loc="lower center", bbox_to_anchor=(0.45, 0.99), ncols=len(groups), fontsize=7, handlelength=1)


def _group_name(number: int, count: int) -> str:
    if count == 1:
        return "all rows"
    return {0: "lowest risk", count - 1: "highest risk"}.get(number, f"risk group {number + 1}")
