"""The steps of fitting an additive model that people will read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stagewise.additive.booster import ADDITIVE, AdditiveBooster, Averaged, make_design, training_weights
from stagewise.additive.pairs import Pair, PairFinder
from stagewise.additive.pinball import residual_density
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.driver import FoldFit
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult, MemberSummary
from stagewise.learners.additive.learner import Coefficients
from stagewise.learners.additive.summaries import summarize_terms
from stagewise.learners.additive.sweeps import row_effects
from stagewise.learners.additive.term_summary import TermSummary
from stagewise.models.model import Model
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas

_MARGIN = 0.25  # a line goes on for this share of its column's range, which takes in nearly all new rows
_CANDIDATES = 30  # pairs in each fold's trial; twice as many gained nothing on public tables
_ALL_FOLDS_ROWS = 200_000  # with more, one held-out part is evidence enough
_TRIAL = "trial of pairs"
_WITH_PAIRS = "additive with pairs"


@dataclass(frozen=True)
class AdditiveSettings:
    """`pairs` is a list, the most to choose, or None for as many as help. The constraints are by feature."""

    pairs: Sequence[Pair] | int | None = None
    monotone: Array | None = None
    interactions: Sequence[Sequence[int]] | None = None


def additive_fold_counts(dataset: Dataset) -> tuple[int, int]:
    """Return into how many parts the rows are dealt, and how many of them are held out."""
    return (5, 5) if dataset.total <= _ALL_FOLDS_ROWS else (10, 1)


def fit_additive(folds: Folds, settings: AdditiveSettings, control: FitControl) -> FitResult:
    """Fit the main effects, choose and add pairs, bring in all rows, and describe each term."""
    dataset = folds.dataset
    if dataset.on_cluster:
        raise ValueError("Additive models cannot be fitted on a Dask cluster. Fit a sample, or a file.")
    with serial_blas():
        design = make_design(dataset, settings.monotone, settings.interactions, _MARGIN, control.threads)
        booster = AdditiveBooster.of_main_effects(design, dataset.total)
        fit = booster.boost(ADDITIVE, folds, control)
        history = {ADDITIVE: fit.history[1:]}
        if settings.pairs != 0 and not control.over():
            if (found := _with_pairs(PairFinder(folds, booster, fit), folds, settings, control)) is not None:
                booster, fit = found
                history[_WITH_PAIRS] = fit.history[1:]
        averaged = booster.on_all_rows(folds, fit, control)
        component = averaged.component(_summaries(folds, booster, fit, averaged))

    importances = np.zeros(dataset.X.shape[1])
    for one in averaged.blocks:
        importances[list(one.block.features)] += one.size**2 / len(one.block.features)
    loss = folds.criterion(folds.collect(fit.scores)) if folds.total else math.nan
    member = MemberSummary(list(history)[-1], 1.0, fit.rounds, loss)
    model = Model(dataset.X.shape[1], dataset.base, (component,))
    return FitResult(model, folds, fit.scores, importances, [member], history if folds.total else {})


def _with_pairs(
    finder: PairFinder, folds: Folds, settings: AdditiveSettings, control: FitControl
) -> tuple[AdditiveBooster, FoldFit[list[Coefficients]]] | None:
    """Fit again with the given pairs, or those that a trial supports. None without pairs or time."""
    trial = None
    if isinstance(settings.pairs, Sequence):
        pairs = settings.pairs
    else:
        count = settings.pairs
        candidates = finder.candidates(max(_CANDIDATES, 2 * (count or 0)), settings.interactions)
        if not (folds.total and any(candidates)):
            return None
        on_trial = finder.booster(candidates)
        trial = on_trial.boost(_TRIAL, folds, control)
        pairs = finder.best(on_trial, trial, count) if count or finder.helps(trial) else []
    if not pairs or control.over():
        return None
    booster = finder.booster([pairs])
    fit = booster.boost(_WITH_PAIRS, folds, control)
    if control.over():
        return None
    if trial is not None and trial.best > fit.best:  # held-out rows chose these pairs, and flatter them
        fit = replace(fit, scores=trial.scores)
    return booster, fit


def _summaries(
    folds: Folds, booster: AdditiveBooster, fit: FoldFit[list[Coefficients]], averaged: Averaged
) -> list[TermSummary]:
    dataset = folds.dataset
    (design,) = booster.designs
    effects = np.mean([model.parts.sum(axis=1) for model in fit.model], axis=0)
    scores = dataset.start_scores() + np.mean([model.intercept for model in fit.model], axis=0)[:, None]
    scores += row_effects(design.packed, effects, design.rows)
    scores[:, folds.rows] = fit.scores  # residuals on training rows would understate the noise

    gradient = np.empty(scores.shape)
    hessian = np.ones(scores.shape)
    loss = dataset.loss_on(slice(None), [np.arange(dataset.size)])
    loss.derivatives(np.ascontiguousarray(dataset.y), scores, gradient, hessian)
    if loss.quantiles is not None:
        hessian[:] = residual_density(loss, dataset.y, scores)[:, None]
    weight = training_weights(dataset)

    used = [np.logical_or.reduceat(model.parts.any(axis=(0, 1)), design.starts[:-1]) for model in fit.model]
    selected = dict(zip(design.blocks, np.mean(used, axis=0).tolist(), strict=True))
    shares = [selected[one.block] for one in averaged.blocks]
    hessian = np.maximum(hessian, 1e-12) * weight
    return summarize_terms(averaged.blocks, shares, dataset.size, gradient * weight, hessian)
