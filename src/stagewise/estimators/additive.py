"""Models that a person can read: sums of terms in one column or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from stagewise.additive.fit import AdditiveSettings, additive_fold_counts, fit_additive
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult
from stagewise.estimators.base import TableEstimator
from stagewise.estimators.tabular import TableClassifier, TableRegressor
from stagewise.explain.terms import AdditiveTerm, Summary, TermCurve, name_terms, summarize, unused_term
from stagewise.models.additive import AdditiveTerms
from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath
from stagewise.tables.schema import Schema
from stagewise.tasks.base import Task
from stagewise.validation.constraints import interaction_sets, monotone_directions
from stagewise.validation.pairs import check_pairs, feature_pairs

if TYPE_CHECKING:
    from stagewise.explain.rating import RatingTable


@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveEstimator(TableEstimator):
    """How additive models are fitted and read. A subclass adds the task."""

    pairs: str | int | Sequence[Sequence[str | int]] = "auto"
    time_limit: float | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_pairs(self.pairs)

    def _fold_counts(self, dataset: Dataset) -> tuple[int, int]:
        return additive_fold_counts(dataset)

    def _boost(self, folds: Folds, schema: Schema, task: Task, seed: int, control: FitControl) -> FitResult:
        directions, barred = monotone_directions(self.monotonic_cst, schema)
        sets = interaction_sets(self.interaction_cst, schema, barred)
        pairs = feature_pairs(self.pairs, schema, directions, sets)
        return fit_additive(folds, AdditiveSettings(pairs, directions, sets), control)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if [type(component) for component in self.model_.components] != [AdditiveTerms]:
            raise ValueError("its model is not an additive one")

    @property
    def _component(self) -> AdditiveTerms:
        (component,) = self.predictor().model.components
        assert isinstance(component, AdditiveTerms)
        return component

    @property
    def terms_(self) -> dict[str, AdditiveTerm]:
        """The terms by name, the largest first. A pair is named "a & b". A column with no effect has none."""
        component = self._component
        return name_terms(self.schema_, component.terms, component.summaries)

    @property
    def intercept_(self) -> Array:
        """Each output's mean score over the training rows, to which the terms add."""
        return self._component.intercept + self.model_.base

    @property
    def output_names_(self) -> list[str]:
        """A name for each score: the classes, targets or quantiles."""
        task = self.predictor().task
        names = task.output_names([f"y{number}" for number in range(task.targets)])
        return names[-self.model_.outputs :]  # two classes have one score, which is the second's

    def term(self, name: str) -> AdditiveTerm:
        """Return one of `terms_`, or a term that is zero for a column that the model does not use."""
        terms = self.terms_
        if name in terms:
            return terms[name]
        if name not in self.schema_.feature_names:
            raise ValueError(f"The model has no term or column {name!r}. terms_ lists its terms.")
        return unused_term(self.schema_, self.schema_.feature_names.index(name), self.model_.outputs)

    def term_curve(self, name: str, x: ArrayLike | None = None, coverage: float = 0.95) -> TermCurve:
        """Return `x`, `effect`, `lower` and `upper`: a column's effect on the link scale, with its band.

        By default `x` runs along the column, or through its levels.
        """
        return self.term(name).curve(x, coverage)

    def summary(self) -> Summary:
        """Return a table, as text, of each term's shape, size, degrees of freedom and selection frequency."""
        intercepts = ", ".join(f"{value:.4g}" for value in self.intercept_)
        terms = list(self.terms_.values())
        used = len(np.unique(self.schema_.sources[self.model_.used_features()]))
        heading = [
            f"{type(self).__name__}: {len(terms):,} term(s), in {used:,} of {self.schema_.width:,} column(s)",
            f"Link {self.task_.link}, intercept {intercepts}",
        ]
        return summarize(heading, terms, self.further_tables())

    def further_tables(self) -> list[list[tuple[str, ...]]]:
        """Return the tables that this task adds to a summary, as rows of text under a row of headings."""
        return []

    def rating_table(self, path: StrPath | None = None, tolerance: float | None = None) -> "RatingTable":
        """Return a base and an entry for each band, level and cell; and write them to `path`, if given.

        Entries are factors under a log link, and otherwise points on the link scale. There the table is
        within `tolerance` of the model; by default, within 5% of the terms' combined size. An exposure or
        an offset is not in the table: it applies as it does to the model.
        """
        from stagewise.explain.rating import rating_table

        terms = list(self.terms_.values())
        table = rating_table(terms, self.intercept_, self.task_.multiplies, self.output_names_, tolerance)
        if path is not None:
            table.write(path)
        return table


@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveRegressor(AdditiveEstimator, TableRegressor):
    """A sum of curves, effects of levels and pairs, for one numeric target or several.

    Folds choose the terms and their smoothness. `pairs` is "auto", the most pairs to choose, or a list of
    pairs of columns. The other parameters are those of `StagewiseRegressor`; see docs/additive.md.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveClassifier(AdditiveEstimator, TableClassifier):
    """A sum of curves, effects of levels and pairs, for two classes, more, or several labels.

    Folds choose the terms and their smoothness. `pairs` is "auto", the most pairs to choose, or a list of
    pairs of columns. The other parameters are those of `StagewiseClassifier`; see docs/additive.md.
    """
