"""Choosing pairs of features on held-out evidence."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from stagewise.additive.booster import AdditiveBooster, training_weights
from stagewise.additive.pinball import CurvedPinball
from stagewise.boosting.driver import FoldFit
from stagewise.boosting.folds import Fold, Folds
from stagewise.learners.additive.design import AdditiveDesign
from stagewise.learners.additive.learner import Coefficients
from stagewise.learners.additive.pairs import PairScreen, Side, cut_side, pair_block
from stagewise.learners.additive.sweeps import row_effects
from stagewise.runtime.arrays import Array

Pair = tuple[int, int]
"""Two features."""

_BANDS = 24  # along a number's side. Half as many lost 2% on public tables, and more gained nothing.
_SCREENED_FEATURES = 60  # all pairs of this many take about as long to screen as the trial does to fit
_FEATURES_LAG = (
    1.2  # single features' threshold over that of pairs, so that they do not fit what pairs should
)
# Pairs must lower the held-out loss by a standard error and by the loss of ten rows, or by three standard
# errors. Two fits that hardly differ have so small a standard error that one of it means little.
_LEAST_ROWS_GAINED = 10
_CLEAR_Z = 3.0
_LEAST_SHARE = 0.01  # of the best pair's gain. A pair that gains less is not worth reading.


class PairFinder:
    """Adds pairs to a model of main effects that has been fitted to `folds`."""

    def __init__(self, folds: Folds, booster: AdditiveBooster, fit: FoldFit[list[Coefficients]]) -> None:
        self._folds = folds
        self._booster = booster
        self._fit = fit
        (self._design,) = booster.designs
        self._blocks = {block.features[0]: block for block in self._design.blocks}
        self._sides: dict[int, Side] = {}

    def booster(self, pairs_by_fold: Sequence[Sequence[Pair]]) -> AdditiveBooster:
        """Return a booster of the main effects and these pairs together, from the start.

        Main effects that were fitted first would have spent their detail on what pairs explain better.
        """
        falling = self._booster.thresholds[:, 1]
        for_features = np.maximum(_FEATURES_LAG * falling, falling[max(self._fit.rounds, 1) - 1])
        designs = [self._design_with(pairs) for pairs in pairs_by_fold]
        return AdditiveBooster(designs, np.column_stack([for_features, falling]))

    def _design_with(self, pairs: Sequence[Pair]) -> AdditiveDesign:
        usable = [pair for pair in pairs if set(pair) <= self._blocks.keys()]
        for feature in {feature for pair in usable for feature in pair} - self._sides.keys():
            weight = training_weights(self._folds.dataset)
            self._sides[feature] = cut_side(self._blocks[feature], weight, _BANDS)
        return self._design.extended([pair_block(self._sides[a], self._sides[b]) for a, b in usable])

    def candidates(self, count: int, interactions: Sequence[Sequence[int]] | None) -> list[list[Pair]]:
        """Return for each fold the pairs that its training rows, and no others, make most promising."""
        design = self._design
        sizes = np.sum([np.abs(model.parts).sum(axis=(0, 1)) for model in self._fit.model], axis=0)
        free = [k for k, block in enumerate(design.blocks) if not block.direction]
        strongest = sorted(free, key=lambda k: -sizes[design.slots(k)].mean())[:_SCREENED_FEATURES]
        pairs = list(combinations(sorted(design.blocks[k].features[0] for k in strongest), 2))
        if interactions is not None:
            sets = [set(features) for features in interactions]
            pairs = [pair for pair in pairs if any(one.issuperset(pair) for one in sets)]
        if len(pairs) <= count:
            return [pairs] * len(self._folds)
        screen = PairScreen(self._blocks, pairs, training_weights(self._folds.dataset))
        return [
            screen.best(*self._derivatives(fold, model), count)
            for fold, model in zip(self._folds, self._fit.model, strict=True)
        ]

    def _derivatives(self, fold: Fold, model: Coefficients) -> tuple[Array, Array]:
        """Return the weighted derivatives that a fold's model leaves on its training rows."""
        dataset = self._folds.dataset
        scores = dataset.start_scores() + model.intercept[:, None]
        scores += row_effects(self._design.packed, model.parts.sum(axis=1), self._design.rows)
        training = np.flatnonzero(fold.train)
        loss = dataset.loss_on(slice(None), [training])
        if loss.quantiles is not None:
            loss = CurvedPinball(loss, training)
        gradient = np.empty(scores.shape)
        hessian = np.ones(scores.shape)
        loss.derivatives(np.ascontiguousarray(dataset.y), scores, gradient, hessian)
        weight = fold.train * dataset.weights
        return gradient * weight, np.maximum(hessian, 0) * weight

    def helps(self, trial: FoldFit[list[Coefficients]]) -> bool:
        """Return whether a fit with pairs is clearly better than the main effects, on held-out rows."""
        folds = self._folds
        without = folds.loss.values(folds.y, folds.collect(self._fit.scores))
        row_loss = np.abs(folds.weight * without).mean() or 1.0
        gains = folds.weight * (without - folds.loss.values(folds.y, folds.collect(trial.scores))) / row_loss
        if folds.groups is not None:  # rows of a group are not separate evidence
            gains = np.bincount(np.unique(folds.groups, return_inverse=True)[1], gains)
        error = gains.std() * np.sqrt(len(gains))
        needed = np.clip(_LEAST_ROWS_GAINED, error, _CLEAR_Z * error)
        return bool(trial.best < self._fit.best and gains.sum() > needed)

    def best(
        self, booster: AdditiveBooster, trial: FoldFit[list[Coefficients]], count: int | None
    ) -> list[Pair]:
        """Return the pairs that lower a trial's held-out loss most: `count` of them, or all that do."""
        dataset = self._folds.dataset
        gains: dict[tuple[int, ...], float] = defaultdict(float)
        by_fold = np.split(trial.scores, np.cumsum([len(fold.held) for fold in self._folds])[:-1], axis=1)
        for fold, design, model, scores in zip(
            self._folds, booster.designs, trial.model, by_fold, strict=True
        ):
            loss = dataset.loss_on(fold.held)
            y = dataset.y[:, fold.held]
            weight = dataset.weights[fold.held]
            reached = loss.values(y, scores) @ weight
            for number in range(len(self._design.blocks), len(design.blocks)):
                block = design.blocks[number]
                values = model.parts[:, :, design.slots(number)].sum(axis=1)
                effect = values[:, block.positions[fold.held].astype(np.intp)]
                effect -= np.average(effect, axis=1, weights=weight)[:, None]
                gains[block.features] += loss.values(y, scores - effect) @ weight - reached
        ranked = sorted(gains, key=lambda pair: -gains[pair])
        if count is None:
            count = sum(gain > _LEAST_SHARE * gains[ranked[0]] for gain in gains.values() if gain > 0)
        return [(first, second) for first, second in ranked[:count]]
