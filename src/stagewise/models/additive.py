"""A sum of terms, each in one feature or two, as a component of a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from stagewise.learners.additive.term_summary import TermSummary
from stagewise.learners.additive.terms import Curve, PackedCurves, Term
from stagewise.learners.matrices import Matrix
from stagewise.models.component import Component, Explainer
from stagewise.runtime.arrays import Array, expect
from stagewise.runtime.records import Cached
from stagewise.runtime.sparse import SparseMatrix, is_sparse
from stagewise.runtime.threads import parallel_map
from stagewise.storage.registry import record

_CHUNK_CELLS = 2**20  # of the features in use: a job for a thread, and the most that is made dense at once
_TERM_NANOSECONDS = 30  # a rough cost, which only decides how the work is divided


@record("additive_terms", "intercept terms summaries")
@dataclass(frozen=True, eq=False)
class AdditiveTerms(Cached, Component):
    """Each term has a mean of zero over the training rows. A member of a blend has no `summaries`."""

    intercept: Array
    terms: tuple[Term, ...]
    summaries: tuple[TermSummary, ...] = ()

    takes_sparse: ClassVar[bool] = True

    def __post_init__(self) -> None:
        expect(self.intercept, "the intercept", np.float64, None)
        for term in self.terms:
            if not isinstance(term, Term) or len(term.values) != len(self.intercept):
                raise ValueError("a term does not match its model")
            if any(type(feature) is not int for feature in term.features):
                raise ValueError("a term's feature is not a number")
        if len(self.summaries) not in (0, len(self.terms)):
            raise ValueError("the terms do not match their summaries")
        if not all(isinstance(summary, TermSummary) for summary in self.summaries):
            raise ValueError("a term's summary has the wrong type")

    @cached_property
    def _used(self) -> Array:
        return np.array(sorted({feature for term in self.terms for feature in term.features}), np.int64)

    @cached_property
    def _curves(self) -> tuple[PackedCurves, Array] | None:
        """The curves, and their features."""
        curves = tuple(term for term in self.terms if isinstance(term, Curve))
        if not curves:
            return None
        return PackedCurves(curves), np.array([curve.feature for curve in curves], np.int64)

    def readable(self, X: Matrix) -> tuple[Array, Array]:
        """Return a dense matrix that has the features in use, and the column in it of each feature."""
        if not is_sparse(X):
            return X, np.arange(X.shape[1])
        columns = np.zeros(X.shape[1], np.int64)
        columns[self._used] = np.arange(len(self._used))
        return X[:, self._used].toarray(), columns

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        if is_sparse(X):
            self._add_sparse(X, scores)
            return
        step = max(1, _CHUNK_CELLS // (len(self._used) + 1))
        if X.shape[0] <= step:
            scores += self._values(X)
            return

        def add_chunk(start: int) -> None:
            scores[:, start : start + step] += self._values(X[start : start + step])

        parallel_map(add_chunk, range(0, X.shape[0], step), threads)

    @cached_property
    def _at_zero(self) -> Array:
        """The values of a row of zeros, shape (outputs, 1)."""
        return self._values(np.zeros((1, self._used.max(initial=0) + 1)))

    def _add_sparse(self, X: SparseMatrix, scores: Array) -> None:
        """Start from a row of zeros, and correct each term only in the rows that store a value for it."""
        scores += self._at_zero
        columns = X[:, self._used].tocsc()
        stored = set(self._used[np.diff(columns.indptr) > 0].tolist())
        for term in self.terms:
            if stored.isdisjoint(term.features):
                continue
            spans = [slice(*columns.indptr[at : at + 2]) for at in np.searchsorted(self._used, term.features)]
            rows = np.unique(np.concatenate([columns.indices[span] for span in spans]))
            arguments = np.zeros((len(spans), len(rows) + 1))  # the last stays a row of zeros
            for argument, span in zip(arguments, spans, strict=True):
                argument[np.searchsorted(rows, columns.indices[span])] = columns.data[span]
            values = term(*arguments)
            scores[:, rows] += values[:, :-1] - values[:, -1:]

    def _values(self, X: Array) -> Array:
        values = np.repeat(self.intercept[:, None], len(X), axis=1)
        if self._curves is not None:
            curves, features = self._curves
            curves.add_to(X.take(features, axis=1), values)
        for term in self.terms:
            if not isinstance(term, Curve):
                values += term(*(X[:, feature] for feature in term.features))
        return values

    def scaled(self, factor: float) -> "AdditiveTerms":
        terms = tuple(replace(term, values=term.values * factor) for term in self.terms)
        return AdditiveTerms(self.intercept * factor, terms)

    def explainer(self, owners: Array, threads: int) -> Explainer:
        return _TermExplainer(self, owners)

    def used_features(self) -> Array:
        return self._used

    def check(self, features: int, outputs: int) -> None:
        expect(self.intercept, "the intercept", np.float64, outputs)


class _TermExplainer:
    """A column gets its own term, and half of each pair that it is in."""

    def __init__(self, component: AdditiveTerms, owners: Array) -> None:
        self._component = component
        self.players = np.unique(owners[component.used_features()])
        self._places = np.searchsorted(self.players, owners)
        self.base = component.intercept
        self.cost = _TERM_NANOSECONDS * len(component.terms) * len(self.base)

    def values(self, X: Matrix, threads: int) -> Array:
        X, columns = self._component.readable(X)
        values = np.zeros((len(X), len(self.players), len(self.base)))
        for term in self._component.terms:
            share = term(*(X[:, columns[feature]] for feature in term.features)).T / len(term.features)
            for feature in term.features:
                values[:, self._places[feature]] += share
        return values
