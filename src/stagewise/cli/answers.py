"""The columns that `stagewise predict` writes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stagewise.cli.applying import FeatureBatch, shift
from stagewise.cli.expected import Expected, Loaded
from stagewise.explain.reasons import readable_cells, strongest_reasons
from stagewise.inference.assessment import task_of
from stagewise.inference.saved import name_of
from stagewise.runtime.arrays import Array

_OUTPUT_CELLS = 2**22  # 32 MB of answers at a time


class Explaining(NamedTuple):
    """Whether to write all Shapley values, and how many of the largest to write in words."""

    shapley: bool = False
    reasons: int = 0


class Answers:
    """Predictions and, if asked for, intervals or sets of this `coverage`, Shapley values and reasons."""

    def __init__(
        self, model: Loaded, expected: Expected, coverage: float | None, explain: Explaining
    ) -> None:
        self.model = model
        self.coverage = coverage
        self.explain = explain
        self.expected = expected
        self.task = task_of(model)
        self.rows = 0
        if coverage is not None and not 0 < coverage < 1:
            raise ValueError(f"--interval takes a coverage between 0 and 1, such as 0.9, not {coverage:g}.")
        if coverage is not None and getattr(model, "calibration_", None) is None:
            raise ValueError(f"--interval needs held-out errors, and this {name_of(model)} has none.")
        if any(explain) and not hasattr(model, "explain"):
            flag = "--explain" if explain.shapley else "--reasons"
            raise ValueError(f"{flag} does not work with a {name_of(model)}.")

    @property
    def step(self) -> int:
        """How many rows to answer at a time."""
        labels = self.expected.labels
        outputs = max(len(self._targets), 1 if labels is None else len(labels))
        return max(1, _OUTPUT_CELLS // (outputs * (self.model.n_features_in_ if any(self.explain) else 1)))

    @property
    def _targets(self) -> Sequence[object]:
        return self.expected.noted("targets", list) or range(self.task.targets)

    def _outputs(self, count: int) -> Sequence[object]:
        """What each of several scores stands for: a target, a class or a quantile."""
        if len(self._targets) == count:
            return self._targets
        return self.task.output_keys(count)

    def _named(self, stem: str, values: Array) -> dict[str, Array]:
        if values.ndim == 1:
            return {stem: values}
        labels = self._outputs(values.shape[1])
        return {f"{stem}_{label}": column for label, column in zip(labels, values.T, strict=True)}

    def columns(self, X: FeatureBatch, offset: Array | None) -> dict[str, Array]:
        """The output's columns, by name."""
        self.rows += len(X)
        columns = self.predictions(X, shift(offset))
        if not any(self.explain):
            return columns
        values = self.model.explain(X, **shift(offset))
        if self.explain.reasons:
            columns |= self._reasons(X, values)
        return columns | self._contributions(values, offset) if self.explain.shapley else columns

    def predictions(self, X: FeatureBatch, extra: dict[str, Array]) -> dict[str, Array]:
        """The columns that depend on the task. `extra` are the keywords of the model's methods."""
        return self._values(X, extra) if self.expected.labels is None else self._labels(X, extra)

    def _values(self, X: FeatureBatch, extra: dict[str, Array]) -> dict[str, Array]:
        columns = self._named("prediction", self.model.predict(X, **extra))
        if self.coverage is not None:
            bounds = self.model.predict_interval(X, self.coverage, **extra)
            columns |= self._named("lower", bounds[:, 0]) | self._named("upper", bounds[:, 1])
        return columns

    def _labels(self, X: FeatureBatch, extra: dict[str, Array]) -> dict[str, Array]:
        shares = self.model.predict_proba(X, **extra)
        columns = self._named("prediction", self.task.decide(shares)) | self._named("probability", shares)
        if self.coverage is not None:
            columns |= self._named("in_set", self.model.predict_set(X, self.coverage, **extra))
        return columns

    def _reasons(self, X: FeatureBatch, values: Array) -> dict[str, Array]:
        """Those for each score or, of several classes, for the predicted one. An offset is no reason."""
        if values.ndim == 3 and self.task.discrete and self.task.targets == 1:
            values = values[np.arange(len(values)), :, values.sum(axis=1).argmax(axis=1)]
        schema = self.expected.schema
        offsets = self.expected.offset_columns
        features = np.delete(np.arange(schema.width), list(offsets.positions.values()))
        names = [schema.columns[position].name for position in features]
        cells = readable_cells(schema, X, schema.encode(X))[:, features]
        values = np.atleast_3d(values[:, features])
        count = values.shape[2]
        suffixes = [""] if count == 1 else [f"_{label}" for label in self._outputs(count)]
        columns = {}
        for output, suffix in enumerate(suffixes):
            places = strongest_reasons(names, cells, values[:, :, output], self.explain.reasons)
            for place, reasons in enumerate(places, 1):
                columns[f"reason_{place}{suffix}"] = pa.array(reasons, pa.string())
        return columns

    def _contributions(self, values: Array, offset: Array | None) -> dict[str, Array]:
        columns = self.expected.schema.columns
        offset_columns = self.expected.offset_columns
        apart = sorted(set(offset_columns.positions.values()))
        parts = {f"shapley[{one.name}]": values[:, at] for at, one in enumerate(columns) if at not in apart}
        if offset is not None:
            apart.append(len(columns))
        if apart:
            parts["shapley_offset"] = values[:, apart].sum(axis=1)
        parts["shapley_base"] = values[:, -1]
        named = (self._named(stem, part) for stem, part in parts.items())
        return {name: column for group in named for name, column in group.items()}
