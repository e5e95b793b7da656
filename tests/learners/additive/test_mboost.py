"""The learner's histograms, lines and P-splines, driven by mboost's rule: a tenth of the best term."""

import json
from pathlib import Path

import numpy as np
import pytest
from numba import njit
from scipy.special import expit, logit

from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.learners.additive import splines
from stagewise.learners.additive.design import NUMBER, AdditiveDesign, SlotBlock
from stagewise.learners.additive.effects import line_moments
from stagewise.learners.additive.knots import locate
from stagewise.learners.additive.sweeps import slot_sums
from stagewise.learners.additive.workspace import Workspace
from stagewise.losses.base import RowInfo
from stagewise.losses.logistic import LogisticLoss
from stagewise.losses.poisson import PoissonLoss
from stagewise.losses.squared import SquaredError
from stagewise.losses.survival.cox import CoxLoss

PATHS = json.loads(Path(__file__).with_name("mboost_paths.json").read_text())


def u(prime):
    return np.arange(1, 201) * np.sqrt(prime) % 1


COLUMNS = [u(2), 2 * u(3) - 1, u(2) + u(5), 10 * u(7), u(11) ** 2]
ETA = 1.5 * COLUMNS[0] - COLUMNS[1] + 0.5 * np.sin(COLUMNS[3]) - 0.5
FAMILIES = {
    "gaussian": (SquaredError(), ETA + u(13) - 0.5, np.mean),
    "binomial_glm": (LogisticLoss(), 1.0 * (u(17) < expit(2 * ETA)), lambda y: logit(np.mean(y + 0.5) / 2)),
    "poisson": (PoissonLoss(), np.floor(2 * u(19) * np.exp(ETA) + 0.5), lambda y: np.log(y.mean())),
}


@njit
def fit_line(gradient, counts, x, penalty, work):
    mean, moment, curvature = line_moments(gradient, counts, x)
    return moment / curvature * (x - mean)


@njit
def fit_spline(gradient, counts, x, penalty, work):
    values = np.empty(len(x))
    splines.fill_basis((x - x[0]) / (x[-1] - x[0]), work.firsts, work.basis)
    splines.fill_gram(work.firsts, work.basis, counts, work.gram)
    splines.factorize(work.gram, penalty, work.factors[0])
    splines.project(work.firsts, work.basis, gradient, work.moments)
    splines.solve(work.factors[0], work.moments, work.coefficients[0])
    splines.evaluate(work.firsts, work.basis, work.coefficients[0], values)
    return values


class BestTerm:
    """Every value is a knot. Term 0 is the intercept, which competes only with lines."""

    def __init__(self, fit_term):
        knots = [np.sort(x) for x in COLUMNS]
        blocks = [
            SlotBlock((j,), NUMBER, 201, locate(COLUMNS[j], knots[j]), None, -1, knots[j], (0, 200))
            for j in range(5)
        ]
        self.design = AdditiveDesign(blocks, 200)
        self.fit_term = fit_term

    def fit(self, gradient, hessian):
        residual = -gradient[0]
        packed = self.design.packed
        sums = slot_sums(packed, residual.clip(min=0)) - slot_sums(packed, (-residual).clip(min=0))
        fits = [np.full(200, residual.mean() if self.fit_term is fit_line else np.inf)]
        for j, block in enumerate(self.design.blocks):
            own = sums[self.design.slots(j)][:-1]
            values = self.fit_term(own, np.ones(200), block.knots, PATHS["penalties"][j], Workspace.of(200))
            fits.append(values[block.positions.astype(int)])
        best = int(np.argmin([np.square(residual - fit).sum() for fit in fits]))
        return best, fits[best]

    def add(self, weak, size, scores):
        scores += size * weak[1]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("model", "fit_term"), [("glmboost", fit_line), ("gamboost", fit_spline)])
def test_path_is_that_of_mboost(model, fit_term, family):
    loss, y, start = FAMILIES[family]
    run = Run(loss, BestTerm(fit_term), y[None], np.full((1, 200), start(y)), step=0.1)
    boost([run], 100)
    expected = PATHS[f"{model} {family}"]
    assert [weak[0] for weak, _ in run.stages] == expected["selected"]
    np.testing.assert_allclose(run.scores[0, :20], expected["fitted"], atol=1e-8)


def test_cox_path_is_that_of_mboost():
    happens = -20 * np.log(u(23)) / np.exp(ETA)
    leaves = 40 * u(29)
    time = np.ceil(np.minimum(happens, leaves))
    y = np.array([time, happens <= leaves, np.zeros(200), time])
    loss = CoxLoss().bind(RowInfo(y, np.ones(200)))
    run = Run(loss, BestTerm(fit_line), y, np.zeros((1, 200)), step=0.1)
    boost([run], 100)
    expected = PATHS["glmboost cox"]
    assert [weak[0] for weak, _ in run.stages] == expected["selected"]
    np.testing.assert_allclose(run.scores[0, :20], expected["fitted"], atol=1e-8)
