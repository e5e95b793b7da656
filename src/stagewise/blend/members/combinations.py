"""Trees that see the statistics of every pair and triple of the strongest categories.

Where ids matter together, many combinations each add a little, and none stands out in a test. Elsewhere
they are only noise, so they go to one member, and the blend decides.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from stagewise.blend.members.base import BlendSettings, MemberFit
from stagewise.blend.members.trees import TreeMember
from stagewise.blend.recipes import COMBINED, GREEDY
from stagewise.boosting.control import FitControl
from stagewise.boosting.dataset import Dataset
from stagewise.features.fold_features import FoldFeatures, make_fold_features
from stagewise.features.selection import Candidate, Candidates, Selection
from stagewise.models.component import Component
from stagewise.models.model import Model
from stagewise.models.submodel import Submodel
from stagewise.runtime.arrays import Array

_ID_LEVELS = 50  # with fewer levels in every category, trees find the combinations by themselves
_LEAST_IMPORTANCE = 0.5  # of all categories; with less, this member would slow the fit for little
_MOST_CATEGORIES = 8  # 28 pairs and 56 triples
_MOST_STATISTICS = 2**26  # over all rows and folds: 256 MB
_PROFILED_ROWS = 50_000  # bounds the time spent on choosing combinations
_LEAST_NEW_LEVELS = 1.05  # times those of a part: with fewer, one category all but determines another
_LEAST_SHARED_ROWS = 0.1  # a combination that fewer rows share with two others is nearly always unseen


class CombinationMember:
    name = COMBINED

    def unsupported(self, dataset: Dataset, settings: BlendSettings) -> str | None:
        return None

    def fit(
        self,
        features: FoldFeatures,
        settings: BlendSettings,
        earlier: Mapping[str, MemberFit],
        control: FitControl,
    ) -> MemberFit | None:
        """None unless categories do most of the predicting, and one of them is like an id."""
        folds = features.folds
        dataset = folds.dataset
        importances = earlier[GREEDY].importances
        if importances is None or not _ids_matter(dataset, features.derived.credit(importances.mean(axis=0))):
            return None
        candidates = Candidates(dataset, _PROFILED_ROWS)
        most = _MOST_STATISTICS // (dataset.total * (len(folds) + 1) * (dataset.outputs + 1))
        selections = [
            Selection(_sets(candidates, features.derived.credit(own))[:most]) for own in importances
        ]
        own = make_fold_features(
            folds, folds.in_time_order, settings.seed, control.threads, selections, features.text
        )
        own = own.without(np.flatnonzero(features.unused[0, : features.derived.width]))
        fit = TreeMember(COMBINED).fit(own, settings, earlier, control)
        if fit is None:
            return None

        def finish(weight: float, control: FitControl) -> list[Component]:
            model = Model(
                own.derived.width, np.zeros(dataset.outputs), tuple(fit.finish(weight, control)), own.derived
            )
            return [Submodel(model, 0, dataset.outputs)]

        return replace(fit, finish=finish, importances=None, features=own)


def _ids_matter(dataset: Dataset, importances: Array) -> bool:
    categorical = dataset.level_counts > 0
    if np.count_nonzero(categorical) < 2 or dataset.level_counts.max() < _ID_LEVELS:
        return False
    return bool(importances[categorical].sum() > _LEAST_IMPORTANCE * importances.sum())


def _sets(candidates: Candidates, strength: Array) -> tuple[Candidate, ...]:
    """The pairs and then the triples of the strongest categories that could say something new."""
    level_counts = candidates.dataset.level_counts
    ranked = np.argsort(-strength, kind="stable")
    strongest = ranked[level_counts[ranked] > 0][:_MOST_CATEGORIES].tolist()
    sets = [tuple(sorted(one)) for size in (2, 3) for one in combinations(strongest, size)]
    return tuple(
        one for one in sets if np.prod(level_counts[list(one)] + 1.0) < 2.0**62 and _is_new(candidates, one)
    )


def _is_new(candidates: Candidates, features: Candidate) -> bool:
    counts = np.bincount(candidates.combined(features))
    parts = combinations(features, len(features) - 1)
    finest_part = max(int(candidates.combined(part).max()) + 1 for part in parts)
    shared = counts[counts > 2].sum() / counts.sum()
    return bool(len(counts) >= _LEAST_NEW_LEVELS * finest_part and shared >= _LEAST_SHARED_ROWS)
