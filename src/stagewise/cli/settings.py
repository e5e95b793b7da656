"""From the flags of `stagewise fit` to an estimator."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

import stagewise
from stagewise.cli.flags import find_columns
from stagewise.cli.reading import Reading
from stagewise.losses import named_losses
from stagewise.tables.levels import LevelMatcher
from stagewise.tables.schema import Column, listing
from stagewise.tasks.ranking_metrics import RANKING_METRICS
from stagewise.tasks.thresholds import check_threshold

_DIRECTIONS = dict.fromkeys(("up", "+", "+1", "1"), 1) | dict.fromkeys(("down", "-", "-1"), -1)
_ALL_INTERACTIONS = {"pairwise": "pairwise", "none": "no_interactions"}
_ESTIMATORS = {
    "regression": "Regressor",
    "classification": "Classifier",
    "survival": "Survival",
    "ranking": "Ranker",
}
"""For each task, what follows the family in its estimators' names."""
_TASK_OF_LOSS = {"log_loss": "classification", "cox": "survival", "aft": "survival"}
"""Any other loss is one of regression."""


@dataclass(frozen=True)
class Settings:
    """The flags as they were typed. `plain` holds those that are the estimator's own parameters."""

    loss: str | None
    quantile: list[str] | None
    class_weight: list[str] | None
    monotone: list[str] | None
    interactions: list[str] | None
    folds: int | None
    exposed: bool
    plain: dict[str, Any]
    additive: bool = False

    def __post_init__(self) -> None:
        """Refuse what can be refused before a large file is read."""
        from sklearn.metrics import get_scorer_names

        if self.loss not in (None, *_TASK_OF_LOSS, *named_losses()):
            raise ValueError(
                f"--loss takes {', '.join([*named_losses(), *_TASK_OF_LOSS])}, not {self.loss!r}."
            )
        if self._levels() and self.loss_name != "quantile":
            raise ValueError(f"--quantile needs --loss quantile, not {self.loss!r}.")
        if self.exposed and self.loss_name not in ("poisson", "gamma", "tweedie"):
            raise ValueError("--exposure needs --loss poisson, gamma or tweedie. Other losses take --offset.")
        if (scoring := self.plain["scoring"]) not in (None, "loss", *RANKING_METRICS, *get_scorer_names()):
            raise ValueError(f"--scoring takes a scikit-learn name, such as roc_auc or r2, not {scoring!r}.")
        if (limit := self.plain["time_limit"]) is not None and not 0 < limit < float("inf"):
            raise ValueError(f"--time-limit must be a positive number of seconds, not {limit:g}.")

    @property
    def loss_name(self) -> str | None:
        if self.loss:
            return self.loss
        if self.quantile:
            return "quantile"
        return "poisson" if self.exposed else None

    def task(self, given: str | None, others: dict[str, str]) -> str | None:
        """The task that the flags call for, if any. `others` are further flags, each with its task."""
        calls = {f"--task {given}": given, "--class-weight": "classification" if self.class_weight else None}
        if self.plain.get("threshold") is not None:
            calls["--threshold"] = "classification"
        if self.loss_name:
            calls[f"the loss {self.loss_name}"] = _TASK_OF_LOSS.get(self.loss_name, "regression")
        if (scoring := self.plain["scoring"]) in RANKING_METRICS:
            calls[f"--scoring {scoring}"] = "ranking"
        tasks = {task: flag for flag, task in (calls | others).items() if task}
        if len(tasks) > 1:
            first, second, *_ = sorted(tasks)
            purpose = "classes" if first == "classification" else first
            raise ValueError(f"{tasks[first]} is for {purpose}, but {tasks[second]} is not.")
        if "survival" in tasks and self.plain["scoring"] not in (None, "loss"):
            raise ValueError(
                "--scoring takes scikit-learn's scores, and none of them suits a survival model."
            )
        if "ranking" in tasks and scoring not in (None, *RANKING_METRICS):
            raise ValueError(
                f"For ranking, --scoring takes {listing(list(RANKING_METRICS))}, not {scoring!r}."
            )
        if "ranking" in tasks and self.additive:
            raise ValueError("There is no additive ranker, so --additive does not go with --query.")
        return next(iter(tasks), None)

    def estimator(self, reading: Reading) -> Any:
        parameters = self.plain | {
            "loss": self.loss_name,
            "quantile": self._levels(),
            "class_weight": self._class_weights(reading),
            "monotonic_cst": self._directions(reading),
            "interaction_cst": self._sets(reading),
            "categorical_features": reading.categorical or None,
            "cv": self.folds,
        }
        columns = dict(reading.roles.offset_columns)
        if (time := reading.roles.time) is not None and time in reading.features:
            columns["time"] = time
        for role, name in columns.items():  # to a schema, 0, 1, 2 are no names
            parameters[role] = reading.features.index(name) if name.isdigit() else name
        family = "Additive" if self.additive else "Stagewise"
        kind = getattr(stagewise, family + _ESTIMATORS[reading.task])
        return kind(**{name: value for name, value in parameters.items() if value is not None})

    def _levels(self) -> float | list[float] | None:
        levels = set()
        for text in ",".join(self.quantile).split(",") if self.quantile else ():
            levels.add(level := _number("--quantile", text))
            if not 0 < level < 1:
                raise ValueError(f"--quantile takes levels between 0 and 1, such as 0.9, not {text!r}.")
        return levels.pop() if len(levels) == 1 else sorted(levels) or None

    def _class_weights(self, reading: Reading) -> Any:
        if not self.class_weight:
            return None
        if reading.classes is None:
            raise ValueError("--class-weight needs a single target. Use --weight.")
        if self.class_weight == ["balanced"]:
            return "balanced"
        labels = {str(label): label for label in reading.classes.tolist()}
        matcher = LevelMatcher(Column("", "category", tuple(labels)))
        weights = {}
        for typed, weight in _pairs("--class-weight", "LABEL=WEIGHT, or balanced", self.class_weight):
            if (label := matcher.match(pa.chunked_array([[typed]]))[0].as_py()) not in labels:
                raise ValueError(
                    f"--class-weight: {typed!r} is not among the classes {listing(list(labels))}."
                )
            weights[labels[label]] = _number("--class-weight", weight)
        return weights

    def _directions(self, reading: Reading) -> dict[str, int] | None:
        directions = {}
        for name, direction in _pairs("--monotone", "COLUMN=up or COLUMN=down", self.monotone or []):
            if direction.lower() not in _DIRECTIONS:
                raise ValueError(f"--monotone takes up or down for {name!r}, not {direction!r}.")
            (name,) = _features("--monotone", reading, reading.file.find(name))
            directions[name] = _DIRECTIONS[direction.lower()]
        return directions or None

    def _sets(self, reading: Reading) -> Any:
        given = self.interactions or []
        if len(given) == 1 and given[0] in _ALL_INTERACTIONS:
            return _ALL_INTERACTIONS[given[0]]
        return [
            _features("--interactions", reading, find_columns(reading.file, [one])) for one in given
        ] or None


def read_threshold(text: str | None) -> float | str | None:
    """The probability or the name of a score that `--threshold` gives."""
    if text is None:
        return None
    try:
        threshold: float | str = float(text)
    except ValueError:
        threshold = text
    check_threshold(threshold, "--threshold")
    return threshold


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} takes a number, not {text!r}.") from None


def _pairs(flag: str, form: str, given: list[str]) -> list[tuple[str, str]]:
    """Each NAME=VALUE. A name may hold commas or equals signs, unless it stands in a list of pairs."""
    pairs = []
    for value in given:
        parts = value.split(",")
        for pair in parts if all("=" in part for part in parts) else [value]:
            name, _, setting = pair.rpartition("=")
            if not name:
                raise ValueError(f"{flag} takes {form}, not {pair!r}.")
            pairs.append((name, setting.strip()))
    return pairs


def _features(flag: str, reading: Reading, names: list[str]) -> list[str]:
    features = set(reading.features) - set(reading.roles.offset_columns.values())
    for name in set(names) - features:
        raise ValueError(f"{flag}: column {name!r} is not a feature ({reading.readings[name]}).")
    return names
