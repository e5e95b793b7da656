"""The kernel smoother as a component of a model."""

from dataclasses import dataclass, replace

import numpy as np

from stagewise.learners.kernels.embedding import Embedding
from stagewise.learners.kernels.landmarks import LandmarkSum
from stagewise.learners.matrices import (
    Matrix,
    require_dense,
)
from stagewise.models.component import Component, Explainer
from stagewise.runtime.arrays import Array, expect, expect_within
from stagewise.storage.registry import record


@record("smoother", "embedding landmarks bounds")
@dataclass(frozen=True, eq=False)
class KernelSmoother(Component):
    """A landmark sum over embedded rows. Each output is clipped to its row of `bounds`."""

    embedding: Embedding
    landmarks: LandmarkSum
    bounds: Array

    def __post_init__(self) -> None:
        expect(self.bounds, "bounds", np.float64, len(self.landmarks.coefficients), 2)
        if self.landmarks.points.shape[1] != len(self.embedding.features):
            raise ValueError("the landmarks do not match their features")

    def values(self, X: Array) -> Array:
        """Shape (outputs, rows)."""
        return self.landmarks.values(self.embedding(X)).clip(self.bounds[:, :1], self.bounds[:, 1:])

    def add_to(self, X: Matrix, scores: Array, threads: int) -> None:
        scores += self.values(require_dense(X))

    def scaled(self, factor: float) -> "KernelSmoother":
        landmarks = replace(self.landmarks, coefficients=self.landmarks.coefficients * factor)
        return KernelSmoother(self.embedding, landmarks, self.bounds * factor)

    def split(self, outputs: int) -> list["KernelSmoother"]:
        """A smoother for each run of so many outputs."""
        smoothers = []
        for start in range(0, len(self.bounds), outputs):
            own = slice(start, start + outputs)
            landmarks = replace(self.landmarks, coefficients=self.landmarks.coefficients[own].copy())
            smoothers.append(KernelSmoother(self.embedding, landmarks, self.bounds[own].copy()))
        return smoothers

    def explainer(self, owners: Array, threads: int) -> Explainer:
        return _SmootherExplainer(self, owners, threads)

    def used_features(self) -> Array:
        return self.embedding.features[self.embedding.weights != 0]

    def check(self, features: int, outputs: int) -> None:
        expect_within(self.embedding.features, "a feature", 0, features)
        expect(self.bounds, "the smoother", np.float64, outputs, 2)

    def pruned(self) -> "KernelSmoother":
        used = self.embedding.weights != 0
        embedding = replace(
            self.embedding,
            centres=np.where(used, self.embedding.centres, 0),
            spreads=np.where(used, self.embedding.spreads, 1),
            limits=np.where(used[:, None], self.embedding.limits, 0),
        )
        return replace(self, embedding=embedding)


class _SmootherExplainer:
    """The game of the landmarks, for rows that are not yet embedded."""

    def __init__(self, smoother: KernelSmoother, owners: Array, threads: int) -> None:
        from stagewise.learners.kernels.shapley import LandmarkGame

        self._embedding = smoother.embedding
        self._game = LandmarkGame(
            smoother.landmarks, smoother.bounds, owners[self._embedding.features], threads
        )
        self.players = self._game.players
        self.base = self._game.base
        self.cost = self._game.cost

    def values(self, X: Matrix, threads: int) -> Array:
        return self._game.values(self._embedding(require_dense(X)), threads)
