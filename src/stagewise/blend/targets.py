"""Several targets, each with a blend of its own: a noisy one needs other rounds than a clean one."""

from dataclasses import replace

import numpy as np

from stagewise.blend.fit import fit_blend
from stagewise.blend.members.base import BlendSettings
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds
from stagewise.boosting.results import FitResult
from stagewise.features.text.scores import TextScores
from stagewise.losses.base import Loss
from stagewise.models.model import Model
from stagewise.models.submodel import Submodel
from stagewise.runtime.arrays import Array


def fit_each_target(
    folds: Folds, losses: list[Loss], settings: BlendSettings, control: FitControl
) -> FitResult:
    """Fit a blend to each target under its own loss, on the same folds, and put them side by side."""
    text = TextScores.of(folds, settings.seed, control.threads)
    results = []
    for target, loss in enumerate(losses):
        own = Folds(_of_target(folds.dataset, target, loss), list(folds), folds.scorer)
        own_settings = settings if text is None else replace(settings, text=text.for_target(target))
        results.append(fit_blend(own, own_settings, None, control.share_of_time(1 / (len(losses) - target))))
    components = tuple(
        Submodel(replace(result.model, base=np.zeros(1)), target, len(losses))
        for target, result in enumerate(results)
    )
    members = []
    history: dict[str, Array] = {}
    for target, result in enumerate(results):
        members += [replace(member, name=f"{member.name}, target {target}") for member in result.members]
        history |= {f"{name}, target {target}": losses for name, losses in result.history.items()}
    return FitResult(
        Model(
            folds.dataset.X.shape[1], np.concatenate([result.model.base for result in results]), components
        ),
        folds,
        np.vstack([result.scores for result in results]),
        np.sum([result.importances / (result.importances.sum() or 1) for result in results], axis=0),
        members,
        history,
        tuple(dict.fromkeys(note for result in results for note in result.notes)),
        tuple(models for result in results for models in result.held_out_models),
    )


def _of_target(dataset: Dataset, target: int, loss: Loss) -> Dataset:
    own = slice(target, target + 1)
    offset = None if dataset.offset is None else dataset.offset[own]
    return replace(dataset, y=dataset.y[own], offset=offset, loss=loss).started()
