"""Least-squares boosting of any base system."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from stagewise.boosting.driver import Schedule
from stagewise.boosting.folds import Fold, whole
from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.classic.booster import ClassicFit, fold_weights, history_of
from stagewise.classic.ensemble import Ensemble
from stagewise.classic.residuals import Residuals
from stagewise.estimators.systems import SystemRegressor
from stagewise.learners.systems import System, bootstrap
from stagewise.learners.trees.setup import TreeSettings
from stagewise.runtime.arrays import Array
from stagewise.runtime.threads import thread_count
from stagewise.validation.inputs import check_integer, check_number

_MOST_AUTOMATIC_ROUNDS = 10_000  # a backstop; the held-out loss nearly always stops it first
_MOST_BAGS = 1000  # each is a whole model in memory
_SEEDS_PER_RUN = 1_000_003  # more than a run has rounds, so runs do not share seeds


@dataclass(repr=False, eq=False)
class LSBoostRegressor(SystemRegressor):
    """Starts at the mean, and in each round adds a share of `estimator`'s fit to the residuals.

    `estimator` is "trees", "stumps", "tanh", "gaussian", "experts", "cells" or a scikit-learn regressor. By
    default, held-out folds choose the number of rounds. docs/pursuit.md describes every parameter.
    """

    _: KW_ONLY
    learning_rate: float = 0.1
    subsample: float = 1.0
    n_bags: int | None = None
    min_split_gain: float = 0.0
    l2_regularization: float = 0.0

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, 0, 1)
        check_number("subsample", self.subsample, 0, 1)
        check_integer("n_bags", self.n_bags, 1, _MOST_BAGS, also=[None])
        for name in "min_split_gain", "l2_regularization":
            if check_number(name, getattr(self, name), zero=True) and self._tree_settings(0) is None:
                raise ValueError(f"{name} is a penalty on trees. It needs estimator='trees' or 'stumps'.")

    def _tree_settings(self, classes: int) -> TreeSettings | None:
        settings = super()._tree_settings(classes)
        return settings and replace(settings, min_split_gain=self.min_split_gain, l2=self.l2_regularization)

    def _train(
        self, system: System, target: Array, plan: ClassicFit
    ) -> tuple[Ensemble, Array, dict[str, Any]]:
        dataset = plan.dataset
        rate = float(self.learning_rate)
        bags = int(self.n_bags or 1)

        def start(fold: Fold, number: int, threads: int, counts: Any = 1) -> Run[Any]:
            weight = fold_weights(dataset, fold) * counts
            held = fold.held
            fit = system.fitter(weight, self.subsample == 1, threads)
            learner = Residuals(fit, weight, self.subsample, (plan.seed + number) * _SEEDS_PER_RUN)
            return Run(
                dataset.loss, learner, dataset.y, dataset.start_scores(), rate, held, dataset.weights[held]
            )

        schedule = Schedule(_MOST_AUTOMATIC_ROUNDS, np.clip(3 / rate, 10, 300))
        fit = plan.boost(start, self._schedule(plan, schedule), refit=self.n_bags is None)
        stages = fit.model.stages if self.n_bags is None else self._bagged(plan, start, max(1, fit.rounds))
        members = system.collect([weak.model for weak, _ in stages])
        ensemble = Ensemble(members, np.full(len(stages), rate / bags), float(dataset.base[0]), bags=bags)
        return ensemble, np.array([weak.gain for weak, _ in stages]), {"history_": history_of(fit)}

    def _bagged(self, plan: ClassicFit, start: Any, rounds: int) -> list[Any]:
        """The stages of a run on each bootstrap sample, round by round."""
        fold = replace(whole(plan.dataset), held=np.empty(0, np.intp))
        random = np.random.RandomState(plan.seed % 2**32)
        bags = int(self.n_bags or 1)
        threads = thread_count(self.n_jobs)
        done = []
        for first in range(0, bags, threads):
            runs = [
                start(fold, bag, 1, bootstrap(fold.train * 1.0, plan.dataset.size, random))
                for bag in range(first, min(first + threads, bags))
            ]
            boost(runs, rounds, threads=threads)
            done += [run.stages for run in runs]
        return [stage for stages in zip(*done, strict=True) for stage in stages]
