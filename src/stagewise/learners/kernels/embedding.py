"""Placing a table's rows in a space where distance means something."""

from dataclasses import dataclass

import numpy as np

from stagewise.runtime.arrays import Array, expect, expect_within, for_kernel
from stagewise.runtime.jit import kernel
from stagewise.storage.registry import record

SOFT_LIMIT = 3.0
NUMBER, IS_MISSING = -1, -2
_MOST_AXES = 256
_RARE = 0.002


@kernel
def _embed(X: Array, levels: Array, centres: Array, spreads: Array, weights: Array, out: Array) -> None:
    for i in range(len(X)):
        for j in range(len(levels)):
            x = X[i, j]
            z = (x / 2 - centres[j] / 2) / spreads[j] * 2
            z = (1e8 if z > 1e8 else -1e8 if z < -1e8 else z) if z == z else 0.0
            flag = (x != x) if levels[j] == IS_MISSING else (x == levels[j])
            value = z / np.sqrt(1 + z * z / SOFT_LIMIT**2) if levels[j] == NUMBER else flag - centres[j]
            out[i, j] = value * weights[j]


@record("embedding", "features levels centres spreads weights")
@dataclass(frozen=True, eq=False)
class Embedding:
    """Axis j reads feature `features[j]`, as `levels[j]` says, and is multiplied by `weights[j]`.

    NUMBER: z / sqrt(1 + z² / 9), where z = (x - centre) / spread, or 0 if x is missing.
    IS_MISSING, or a category's level: 1 if so and 0 if not, less the centre.
    """

    features: Array
    levels: Array
    centres: Array
    spreads: Array
    weights: Array

    def __post_init__(self) -> None:
        expect(self.features, "features", np.int64, None)
        expect_within(self.features, "features", 0, 2**31)
        expect(self.levels, "levels", np.int64, len(self.features))
        for array in self.centres, self.spreads, self.weights:
            expect(array, "the scaling", np.float64, len(self.features))

    def __call__(self, X: Array) -> Array:
        out = np.ascontiguousarray(
            X.take(self.features, axis=1) if X.flags.c_contiguous else X[:, self.features], np.float64
        )
        _embed(
            out,
            *(for_kernel(a) for a in (self.levels, self.centres, self.spreads, self.weights)),
            out,
        )
        return out

    @classmethod
    def fit(cls, X: Array, level_counts: Array, strength: Array) -> "Embedding":
        """Scale each feature of positive `strength` to that share of a total variance of 1."""
        axes: list[tuple[int, int, float, float]] = []
        for feature in np.argsort(-strength, kind="stable")[
            : min(_MOST_AXES, np.count_nonzero(strength))
        ].tolist():
            x = X[:, feature].astype(np.float64)
            if _RARE < (share := np.isnan(x).mean()) < 1:
                axes.append((feature, IS_MISSING, share, 1))
            if level_counts[feature]:
                shares = np.bincount(x[~np.isnan(x)].astype(np.intp)) / len(x)
                axes += [(feature, k, shares[k], 1) for k in np.flatnonzero(shares > _RARE).tolist()]
            elif len(x := x[np.isfinite(x)]):
                low, centre, high = np.quantile(x / 2, [0.1, 0.5, 0.9], method="nearest")
                spread = (high - low) / 1.28 or 2.5 * np.sum(np.abs(x / 2 - centre) / len(x)) ** 0.5 * np.abs(
                    x / 2 - centre
                ).max() ** 0.5
                axes.append((feature, NUMBER, 2 * centre, spread or 1))
        features, levels, centres, spreads = np.array(axes[:_MOST_AXES], np.float64).reshape(-1, 4).T.copy()
        parts = features.astype(np.int64), levels.astype(np.int64), centres, spreads
        variance = np.bincount(parts[0], cls(*parts, np.ones(len(features)))(X).var(axis=0), len(strength))
        share = strength * (variance > 1e-12)
        return cls(*parts, np.sqrt(share / (share.sum() or 1) / np.maximum(variance, 1e-12))[parts[0]])
