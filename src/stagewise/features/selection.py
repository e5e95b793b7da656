"""Choosing derived features, for each fold, that explain what a first model leaves on its training rows."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from stagewise.boosting.dataset import Dataset
from stagewise.features.target_encoding import Levels, cells_of, negative_gradients
from stagewise.learners.matrices import (
    require_dense,
    take_rows,
)
from stagewise.learners.trees.edges import find_edges
from stagewise.models.derived import OPERATIONS
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import kernel

# The strongest few columns are tried in every pair, which bounds the search at 120 and 198 candidates.
_MOST_CATEGORIES = 16
_MOST_NUMBERS = 12
_BEAM = 4  # combinations that are extended by one more category
_LONGEST = 4  # categories in a combination; longer ones have too few rows in a level
# Each admitted feature slows every tree, and those past these counts added nothing in development.
_MOST_COMBINATIONS = 12
_MOST_ARITHMETIC = 8
_LEAST_Z = 4.0  # a false combination adds noise to every split, so few may pass by chance
_LEAST_Z_OF_NUMBERS = 1.5  # a false difference or ratio costs only time
_PRIOR_ROWS = 10  # a level's mean is shrunk as if it had this many more rows at zero

Candidate = tuple[int, ...]


@dataclass(frozen=True)
class Selection:
    """Sets of categorical features, and (operation, a, b) on numeric ones."""

    combinations: tuple[Candidate, ...] = ()
    arithmetic: tuple[Candidate, ...] = ()


class Candidates:
    """Some training rows, and their levels under each candidate feature. It knows no target."""

    def __init__(self, dataset: Dataset, most_rows: int) -> None:
        self.dataset = dataset
        self.rows = dataset.sample(most_rows, seed=4)
        self.groups = None if dataset.groups is None else dataset.groups[self.rows]
        self._X = take_rows(dataset.X, self.rows)
        self._bins = int(np.clip(np.sqrt(len(self.rows)) / 2, 4, 40))
        self.column = cache(self._column)
        self.combined = cache(self._combined)
        self.computed = cache(self._computed)

    def _column(self, feature: int) -> Array:
        return require_dense(self._X)[:, feature].astype(np.float64)

    def _combined(self, features: Candidate) -> Array:
        return Levels.of(self.dataset, features, {f: self.column(f) for f in features}).codes

    def _computed(self, candidate: Candidate) -> Array:
        """The bins of (operation, a, b), or of a single feature."""
        if len(candidate) == 1:
            values = self.column(candidate[0])
        else:
            operation, a, b = candidate
            with np.errstate(all="ignore"):
                values = OPERATIONS[operation](self.column(a), self.column(b))
        edges = find_edges(values[:: -(-len(values) // 1000)], None, self._bins)
        return (values > edges[:, None]).sum(axis=0, dtype=np.uint8)


@kernel
def _agreement(codes: Array, residuals: Array, sums: Array, squares: Array, counts: Array) -> float:
    """The z-score of the products of residuals within levels. It leaves the shrunken means in `sums`."""
    for i in range(len(codes)):
        counts[codes[i]] += 1
    products = 0.0
    variance = 0.0
    for k in range(len(residuals)):
        for i in range(len(codes)):
            square = residuals[k, i] * residuals[k, i]
            sums[k, codes[i]] += residuals[k, i]
            squares[k, codes[i]] += square
            variance -= (square / counts[codes[i]]) ** 2
        for level in range(len(counts)):
            products += (sums[k, level] ** 2 - squares[k, level]) / counts[level]
            variance += (squares[k, level] / counts[level]) ** 2
            sums[k, level] /= counts[level]
    return products / np.sqrt(2 * variance + 8)  # the 8 keeps a few tiny levels from scoring high


@dataclass(frozen=True)
class FeatureSelector:
    """Chooses among `candidates` by the `residuals` of one fold. Rows that do not train there have zeros."""

    candidates: Candidates
    residuals: Array

    @classmethod
    def of(cls, candidates: Candidates, train: Array, scores: Array) -> "FeatureSelector":
        """The selector for a fold's mask `train`, given its pilot's `scores` of the candidates' rows."""
        inside = train[candidates.rows]
        rows = candidates.rows[inside]
        left = negative_gradients(candidates.dataset, rows, scores.compress(inside, axis=1))
        left *= candidates.dataset.weights[rows]
        left = left.clip(-4 * left.std(), 4 * left.std())  # so that two outliers are not taken for a pattern
        residuals = np.zeros((len(left), len(inside)))
        residuals[:, inside] = (left - left.mean(axis=1, keepdims=True)) / (left.std() or 1)
        return cls(candidates, residuals)

    def agreement(self, codes: Array, residuals: Array) -> tuple[float, Array]:
        """How far rows of a level agree, as a z-score, and each level's shrunken mean. Groups count once."""
        if (groups := self.candidates.groups) is not None:
            _, first, cell = np.unique(cells_of(groups, codes), return_index=True, return_inverse=True)
            residuals = np.array([np.bincount(cell, output) for output in residuals])
            codes = codes[first]
        codes = codes.astype(np.int32, copy=False)
        means, squares = np.zeros((2, len(residuals), codes.max() + 1))
        counts = np.full(means.shape[1], float(_PRIOR_ROWS))
        return _agreement(codes, residuals, means, squares, counts), means

    def combinations(self, strength: Array) -> tuple[Candidate, ...]:
        """Sets of categories whose combined levels explain the residuals, best first."""
        levels = self.candidates.dataset.level_counts
        codes = self.candidates.combined
        ranked = np.argsort(-strength, kind="stable")
        features = sorted(ranked[levels[ranked] > 0][:_MOST_CATEGORIES].tolist())
        evidence: dict[Candidate, float] = {}
        tried: list[Candidate] = list(combinations(features, 2))
        for _ in range(_LONGEST - 1):
            found = {one: self.agreement(codes(one), self.residuals)[0] for one in tried}
            evidence |= {one: z for one, z in found.items() if z > _LEAST_Z}
            best = [one for one in sorted(found, key=lambda one: -found[one])[:_BEAM] if one in evidence]
            longer = {tuple(sorted({*one, f})) for one in best for f in features if f not in one}
            tried = sorted(one for one in longer if np.prod(levels[list(one)] + 1.0) < 2.0**62)
        return self._pursue(evidence, codes, _LEAST_Z, _MOST_COMBINATIONS)

    def arithmetic(self, strength: Array, allowed: Array) -> tuple[Candidate, ...]:
        """Differences, products and ratios of strong `allowed` features that explain the residuals."""
        codes = self.candidates.computed
        ranked = np.argsort(-strength, kind="stable")
        ranked = ranked[allowed[ranked]][: 3 * _MOST_NUMBERS].tolist()
        features = [f for f in ranked if len(np.unique(self.candidates.column(f)[:2000])) > 4][:_MOST_NUMBERS]
        alone = {f: self.agreement(codes((f,)), self.residuals)[0] for f in features}
        evidence: dict[Candidate, float] = {}
        for a, b in combinations(sorted(features), 2):
            for operation in range(len(OPERATIONS)):
                z = self.agreement(codes((operation, a, b)), self.residuals)[0]
                if z > max(alone[a], alone[b]):  # or it is only a noisy stand-in for one of them
                    evidence[operation, a, b] = z
        return self._pursue(evidence, codes, _LEAST_Z_OF_NUMBERS, _MOST_ARITHMETIC)

    def _pursue(
        self, evidence: dict[Candidate, float], codes: Callable[[Candidate], Array], least: float, most: int
    ) -> tuple[Candidate, ...]:
        """Take the best candidate again and again. What those before it explain counts for less."""
        chosen: list[Candidate] = []
        residuals = self.residuals
        waiting = sorted((-z, one) for one, z in evidence.items() if z > least)
        while waiting and len(chosen) < most:
            one = heapq.heappop(waiting)[1]
            z, means = self.agreement(codes(one), residuals)
            if z > least and waiting and z < -waiting[0][0]:
                heapq.heappush(waiting, (-z, one))
            elif z > least:
                chosen.append(one)
                residuals = residuals - means[:, codes(one)] * (self.residuals != 0) / 2
        return tuple(chosen)
