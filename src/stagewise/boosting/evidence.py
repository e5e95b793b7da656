"""Finding derived features that explain what a first model left over on held-out rows."""

import heapq
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from stagewise.boosting.derived import OPERATIONS
from stagewise.boosting.problem import Problem
from stagewise.boosting.statistics import Levels, cells_of, pulls
from stagewise.learners.matrices import take_rows
from stagewise.learners.trees.edges import find_edges
from stagewise.runtime.arrays import Array

_MOST_CATEGORIES, _MOST_COMBINATIONS, _BEAM, _LONGEST = 16, 12, 4, 4
_MOST_NUMBERS, _MOST_ARITHMETIC = 12, 8
_LEAST_Z, _LEAST_Z_OF_NUMBERS = 4.0, 1.5


class Leftovers:
    """Some held-out rows, and the gradients that a model left there."""

    def __init__(self, problem: Problem, rows: Array, scores: Array, most_rows: int) -> None:
        step = -(-len(rows) // most_rows)
        self.problem, self.rows = problem, rows[::step]
        self.X = take_rows(problem.X, self.rows)
        left = pulls(problem, self.rows, np.ascontiguousarray(scores[:, ::step])) * problem.weights[self.rows]
        left = left.clip(-4 * left.std(), 4 * left.std())  # so that two outliers are not taken for a pattern
        self.pulls = (left - left.mean(axis=1, keepdims=True)) / (left.std() or 1)
        grouped = problem.groups is not None and self.rows[-1] < problem.size
        self.groups = problem.groups[self.rows] if grouped and problem.groups is not None else None

    def agreement(self, codes: Array) -> tuple[float, Array]:
        """How far rows of a level agree, as a z-score, and each level's shrunken mean. Groups count once."""
        shrink = 1 / (np.bincount(codes) + 10)
        sums = np.array([np.bincount(codes, pull) for pull in self.pulls])
        own, own_codes = self.pulls, codes
        if self.groups is not None:
            _, first, cell = np.unique(cells_of(self.groups, codes), return_index=True, return_inverse=True)
            own, own_codes = np.array([np.bincount(cell, pull) for pull in self.pulls]), codes[first]
        own, row_shrink = np.square(own), shrink[own_codes]
        squares = np.array([np.bincount(own_codes, square) for square in own])
        products = ((np.square(sums) - squares) * shrink).sum()
        variance = 2 * (np.square(squares * shrink).sum() - np.square(own * row_shrink).sum())
        return float(products / np.sqrt(variance + 8)), sums * shrink

    def combinations(self, strength: Array) -> list[tuple[int, ...]]:
        """Sets of categories whose combined levels explain the leftovers, best first."""
        levels = self.problem.level_counts
        ranked = np.argsort(-strength, kind="stable")
        features = sorted(ranked[levels[ranked] > 0][:_MOST_CATEGORIES].tolist())
        columns = {feature: np.ascontiguousarray(self.X[:, feature]) for feature in features}

        def codes(members: tuple[int, ...]) -> Array:
            return Levels.of(self.problem, members, columns).codes

        evidence: dict[tuple[int, ...], float] = {}
        candidates: list[tuple[int, ...]] = list(combinations(features, 2))
        for _ in range(_LONGEST - 1):
            found = {one: self.agreement(codes(one))[0] for one in candidates}
            evidence |= {one: z for one, z in found.items() if z > _LEAST_Z}
            best = sorted(found, key=lambda one: -found[one])[:_BEAM]
            longer = {
                tuple(sorted({*one, f})) for one in best for f in features if f not in one and one in evidence
            }
            candidates = sorted(one for one in longer if np.prod(levels[list(one)] + 1.0) < 2.0**62)
        return self._pursue(evidence, codes, _LEAST_Z, _MOST_COMBINATIONS)

    def arithmetic(self, strength: Array, allowed: Array) -> Array:
        """Differences, products and ratios of strong `allowed` features that explain the leftovers."""
        ranked = np.argsort(-strength, kind="stable")
        ranked = ranked[allowed[ranked]][: 3 * _MOST_NUMBERS]
        features = [f for f in ranked.tolist() if len(np.unique(self.X[:2000, f])) > 4][:_MOST_NUMBERS]
        columns = {feature: self.X[:, feature].astype(np.float64) for feature in features}
        bins = int(np.clip(np.sqrt(len(self.X)) / 2, 4, 40))

        def codes(one: tuple[int, ...]) -> Array:
            with np.errstate(all="ignore"):
                values = OPERATIONS[one[0]](columns[one[1]], columns[one[2]])
            edges = find_edges(values[:: -(-len(values) // 1000)], None, bins)
            return (values > edges[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)

        candidates = [(k, *pair) for pair in combinations(features, 2) for k in range(len(OPERATIONS))]
        evidence = {one: self.agreement(codes(one))[0] for one in candidates}
        chosen = self._pursue(evidence, codes, _LEAST_Z_OF_NUMBERS, _MOST_ARITHMETIC)
        return np.array(chosen, np.int64).reshape(-1, 3)

    def _pursue(
        self, evidence: dict[Any, float], codes: Callable[[Any], Array], least: float, most: int
    ) -> list[Any]:
        """Take the best candidate again and again. What those before it explain counts for less."""
        chosen: list[Any] = []
        waiting = sorted((-z, one) for one, z in evidence.items() if z > least)
        while waiting and len(chosen) < most:
            one = heapq.heappop(waiting)[1]
            z, means = self.agreement(found := codes(one))
            if z > least and waiting and z < -waiting[0][0]:
                heapq.heappush(waiting, (-z, one))
            elif z > least:
                chosen.append(one)
                self.pulls = self.pulls - means[:, found] / 2
        return chosen
