"""The default model: members that are boosted on the same folds, and blended."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from stagewise.blend.confidence import evidence_factor
from stagewise.blend.held_out import held_out_models
from stagewise.blend.members import MEMBERS, MEMBERS_FOR_MANY_OUTPUTS, MEMBERS_ON_WORDS, MINOR_MEMBERS
from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.blend.members.kernel import KernelMember
from stagewise.blend.members.text import words_lead
from stagewise.blend.pilots import affordable_rounds, barred_seasons, select_features
from stagewise.blend.query_weights import ScorerByQuery, bagged_weights
from stagewise.blend.recipes import BLENDED_ROWS, ON_WORDS, SAMPLED_ROWS, has_many_outputs
from stagewise.blend.weights import blend_weights
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult, MemberSummary
from stagewise.features.fold_features import FoldFeatures, make_fold_features
from stagewise.features.text.scores import TextScores
from stagewise.learners.trees.forest import Forest
from stagewise.models.component import Component
from stagewise.models.floor import ProbabilityFloor
from stagewise.models.model import Model, merged
from stagewise.models.trees import TreeComponent
from stagewise.runtime.arrays import Array
from stagewise.runtime.blas import serial_blas
from stagewise.runtime.sparse import is_sparse

_ROWS_FOR_SELECTION = 300  # with fewer held-out rows, no derived feature stands out from chance
_ROUNDS_FOR_SELECTION = 400  # with time for fewer, the pilots would take too large a share of it
# Of a time limit. The rest brings in all rows, which for folds in time order means new trees.
_SHARE_FOR_FOLDS = 0.8
_SHARE_FOR_FOLDS_IN_TIME = 0.5


def fit_blend(
    folds: Folds, settings: BlendSettings, floor: ProbabilityFloor | None, control: FitControl
) -> FitResult:
    """Choose the features, boost each member on the folds, weigh the members, and bring in all rows."""
    dataset = folds.dataset
    with serial_blas():
        on_folds = control.share_of_time(_share_for_folds(folds))
        features, settings = _choose_features(folds, settings, on_folds)
        fits, notes = _fit_members(features, settings, on_folds)
        weights = _weigh(folds, [fit.scores for fit in fits.values()], settings.seed)
        scores = np.tensordot(weights, [fit.scores for fit in fits.values()], 1)
        factor = evidence_factor(folds, scores) if folds.total else 1.0
        components = _components(features, fits, weights, factor, control)
    derived = features.derived
    model = Model(derived.width, dataset.base, components, derived if derived.parents else None, floor)
    constant = dataset.start_scores_at(folds.rows)
    scores = constant + factor * (scores - constant)
    importances = next(iter(fits.values())).importances
    assert importances is not None
    if ON_WORDS in fits:  # these trees add to the first member, and do not replace it
        importances = importances + fits[ON_WORDS].importances
    return FitResult(
        model,
        folds,
        model.floored(scores),
        derived.credit(importances.mean(axis=0)),
        _summaries(folds, fits, weights),
        {name: fit.history[1:] for name, fit in fits.items() if folds.total},
        notes,
        held_out_models(features, fits.values(), factor * weights, scores),
    )


def _share_for_folds(folds: Folds) -> float:
    if not folds.holds_training_rows:
        return 1.0
    return _SHARE_FOR_FOLDS_IN_TIME if folds.in_time_order else _SHARE_FOR_FOLDS


def _why_first_member_alone(dataset: Dataset) -> str | None:
    if dataset.on_cluster:
        return "On a cluster the default model has one member, greedy trees, and one fold."
    if dataset.total > BLENDED_ROWS:
        return f"Past {BLENDED_ROWS:,} rows the default model has one member, greedy trees."
    return None


def _choose_features(
    folds: Folds, settings: BlendSettings, control: FitControl
) -> tuple[FoldFeatures, BlendSettings]:
    """The features of each fold; and the settings, which say if the trees must hurry."""
    dataset = folds.dataset
    barred = barred_seasons(dataset, settings, control)
    text = settings.text or TextScores.of(folds, settings.seed, control.threads)
    make = partial(make_fold_features, folds, folds.in_time_order, settings.seed, control.threads, text=text)
    features = make().without(barred)
    if text is not None and words_lead(folds, text):
        return features.without(text.features.reshape(-1)), replace(settings, words_lead=True)
    rounds = affordable_rounds(features, settings, control)
    if rounds < _ROUNDS_FOR_SELECTION:
        return features, replace(settings, affordable_rounds=rounds)
    if _why_first_member_alone(dataset) or is_sparse(dataset.X) or folds.total < _ROWS_FOR_SELECTION:
        return features, settings
    if selections := select_features(features, settings, control):
        features = make(selections)
    return features.without(barred), settings


def _fit_members(
    features: FoldFeatures, settings: BlendSettings, control: FitControl
) -> tuple[dict[str, MemberFit], tuple[str, ...]]:
    """Fit each member that suits the table, while there is time. Also return why others were left out."""
    dataset = features.folds.dataset
    alone = _why_first_member_alone(dataset)
    notes = [alone] if alone else []
    fits: dict[str, MemberFit] = {}
    first, *others = MEMBERS_FOR_MANY_OUTPUTS if has_many_outputs(dataset) else MEMBERS
    members = [first, *settings.extra_members, *others]
    if settings.words_lead:
        members = MEMBERS_ON_WORDS
    elif dataset.total > SAMPLED_ROWS and not (alone or KernelMember().unsupported(dataset, settings)):
        members = [member for member in members if member.name not in MINOR_MEMBERS]
        notes.append(f"Past {SAMPLED_ROWS:,} rows the blend leaves out the additive model and random trees.")
    for member in members[:1] if alone or not features.folds.total else members:
        if (reason := member.unsupported(dataset, settings)) is not None:
            notes.append(reason)
        elif not fits or not control.over():
            if (fit := member.fit(features, settings, fits, control)) is not None:
                fits[member.name] = fit
    return fits, tuple(notes)


def _weigh(folds: Folds, scores: list[Array], seed: int) -> Array:
    if isinstance(folds.scorer, ScorerByQuery):
        return bagged_weights(folds, scores, folds.scorer, seed)
    return blend_weights(folds, scores)


def _components(
    features: FoldFeatures, fits: Mapping[str, MemberFit], weights: Array, factor: float, control: FitControl
) -> tuple[Component, ...]:
    """The members' components on all rows, times their weights and `factor`. Two may share a component."""
    shares: dict[Component, float] = {}
    for fit, weight in zip(fits.values(), weights.tolist(), strict=True):
        for component in fit.finish(weight, control) if weight * factor else ():
            shares[component] = shares.get(component, 0.0) + weight * factor
    no_trees = TreeComponent(Forest.of(features.bins[0].layout, [], features.folds.dataset.outputs))
    trees, *others = merged([no_trees, *(component.scaled(share) for component, share in shares.items())])
    return tuple(component.rounded() for component in (*others, trees))


def _summaries(folds: Folds, fits: Mapping[str, MemberFit], weights: Array) -> list[MemberSummary]:
    summaries = []
    for (name, fit), weight in zip(fits.items(), weights.tolist(), strict=True):
        loss = folds.criterion(folds.collect(fit.scores)) if folds.total else math.nan
        summaries.append(MemberSummary(name, weight, fit.rounds, loss))
    return summaries
