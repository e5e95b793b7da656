"""What the commands add for survival models: the columns that say who had the event, and `--at`."""

import math
from dataclasses import replace

import numpy as np

from stagewise.cli.answers import Answers, Explaining
from stagewise.cli.applying import FeatureBatch
from stagewise.cli.expected import Expected, Loaded
from stagewise.cli.tasks.ranking import RankingAnswers
from stagewise.inference.assessment import task_of
from stagewise.inference.saved import name_of
from stagewise.runtime.arrays import Array
from stagewise.tasks.survival.task import Survival

_MOST_TIMES = 1000  # each becomes a column of the output


def _is_survival(model: Loaded) -> bool:
    return isinstance(getattr(model, "task_", None), Survival)


def with_event_columns(
    model: Loaded, expected: Expected, event: str | None, upper: str | None, entry: str | None
) -> Expected:
    """Return what is `expected`, with the columns that flags name in the place of those of the fit."""
    if not _is_survival(model):
        if event or upper or entry:
            raise ValueError(f"--event, --upper and --entry need a survival model, not a {name_of(model)}.")
        return expected
    if not (event or upper):
        event = expected.noted("event", str)
        upper = expected.noted("upper", str)
    if not (event or upper):
        raise ValueError(
            "The model was saved from Python and does not name its columns. Pass --event or --upper."
        )
    named = {"event": event, "upper": upper, "entry": entry or expected.noted("entry", str)}
    return replace(expected, source={**expected.source, **named})


def answers_for(
    model: Loaded, expected: Expected, coverage: float | None, explain: Explaining, at: list[str] | None
) -> Answers:
    """The columns that `stagewise predict` writes for this kind of model."""
    if _is_survival(model):
        return SurvivalAnswers(model, expected, coverage, explain, _read_times(at or []))
    if at:
        raise ValueError(f"--at needs a survival model, not a {name_of(model)}.")
    kind = RankingAnswers if task_of(model).by_group else Answers
    return kind(model, expected, coverage, explain)


class SurvivalAnswers(Answers):
    """The risk, the median time, and the chance of no event by each of the `times`, named as typed."""

    def __init__(
        self,
        model: Loaded,
        expected: Expected,
        coverage: float | None,
        explain: Explaining,
        times: dict[str, float],
    ) -> None:
        if coverage is not None:
            raise ValueError("--interval does not apply to a survival model. --at gives probabilities.")
        super().__init__(model, expected, coverage, explain)
        self.times = times

    @property
    def step(self) -> int:
        return max(1, super().step // (2 + len(self.times)))

    def predictions(self, X: FeatureBatch, extra: dict[str, Array]) -> dict[str, Array]:
        task = self.model.task_
        risk = self.model.predict(X, **extra)
        if task.curves is None and not self.times:
            return {"risk": risk}
        curves = task.fitted_curves()
        columns = {"risk": risk, "median_time": curves.median(risk)}
        for text, time in self.times.items():
            columns[f"survival_{text}"] = curves.survival(risk, np.array([time]))[:, 0]
        return columns


def _read_times(given: list[str]) -> dict[str, float]:
    times = {}
    for text in ",".join(given).split(",") if given else ():
        try:
            time = float(text)
        except ValueError:
            time = math.nan
        if not 0 <= time < math.inf:
            raise ValueError(f"--at takes times of 0 or more, such as 365,730, not {text!r}.")
        times[text.strip()] = time
    if len(times) > _MOST_TIMES:
        raise ValueError(f"--at takes up to {_MOST_TIMES:,} times, not {len(times):,}.")
    return times
