import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics

import stagewise as sw
from stagewise.losses import HuberLoss, TweedieLoss, named_losses
from stagewise.losses.links import INVERSE
from stagewise.losses.logistic import LogisticLoss
from stagewise.losses.quantile import QuantileLoss
from stagewise.losses.softmax import SoftmaxLoss

LOSSES = {name: kind() for name, kind in named_losses().items()}
LOSSES |= {"logistic": LogisticLoss(), "softmax": SoftmaxLoss(4), "quantiles": QuantileLoss([0.1, 0.7])}


def sample(name, seed, rows=50):
    random = np.random.default_rng(seed)
    classes = {"logistic": 2, "softmax": 4}.get(name)
    y = random.permutation(rows) % classes if classes else random.gamma(2, size=rows)
    return y[None].astype(float), random.normal(size=(LOSSES[name].outputs(1), rows))


@pytest.mark.parametrize("name", LOSSES)
@settings(derandomize=True, deadline=None, max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_derivatives_agree_with_numerical_ones(name, seed):
    loss, (y, raw) = LOSSES[name], sample(name, seed)
    gradient, hessian = np.empty(raw.shape), np.ones(raw.shape)
    loss.derivatives(y, raw, gradient, hessian)
    scale = {"absolute_error": 2, "quantiles": 0.5}.get(name, 1)  # reported as a mean of plain errors
    for k, step in enumerate(1e-4 * np.eye(len(raw))[:, :, None]):
        below, at, above = (loss.values(y, raw + way * step) for way in (-1, 0, 1))
        smooth = np.abs(raw[k] - y[0]) > 1e-3
        np.testing.assert_allclose(((above - below) / 2e-4)[smooth], scale * gradient[k][smooth], atol=1e-4)
        if name == "huber":  # its parabola touches the loss again on the other side of the target
            np.testing.assert_allclose(hessian * (raw - y), gradient)
        elif not loss.unit_hessian:
            np.testing.assert_allclose((above - 2 * at + below) / 1e-8, hessian[k], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("with_offset", [False, True])
def test_the_start_is_the_best_constant(name, with_offset):
    loss, (y, raw) = LOSSES[name], sample(name, 0)
    weight, offset = np.random.default_rng(1).uniform(0.1, 3, 50), raw * with_offset
    best = offset + loss.start(y, weight, offset if with_offset else None)[:, None]
    for step in np.vstack([np.eye(len(raw)), -np.eye(len(raw))]):
        assert loss.values(y, best + 1e-3 * step[:, None]) @ weight >= loss.values(y, best) @ weight


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_tweedie_is_half_of_scikit_learns_deviance(power):
    y, raw = sample("tweedie", 0)
    expected = metrics.mean_tweedie_deviance(y[0], np.exp(raw[0]), power=power)
    assert 2 * TweedieLoss(power).values(y, raw).mean() == pytest.approx(expected)


def test_links_agree_with_scipy_far_from_zero_too():
    raw = np.random.default_rng(0).normal(size=(3, 200)) * np.geomspace(0.01, 1e4, 200)
    np.testing.assert_allclose(INVERSE["logit"](raw), special.expit(raw), rtol=1e-11, atol=1e-300)
    np.testing.assert_allclose(INVERSE["softmax"](raw), special.softmax(raw, axis=0), rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize(("loss", "count"), [("poisson", 1), ("tweedie", 1), ("gamma", 3)])
def test_bad_targets_are_counted(loss, count):
    with pytest.raises(ValueError, match=f"{loss} loss needs .* {count} rows"):
        sw.StagewiseRegressor(loss=loss).fit(np.eye(6), [1, 0, 0, -2, 3, 4])


def test_a_users_function_equals_the_built_in_loss():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    y = X[:, 0] + random.normal(size=300)
    fits = [
        sw.GradientBoostingRegressor(loss=loss, max_depth=2).fit(X, y)
        for loss in ("squared_error", lambda y, raw: (raw - y, np.ones(len(y))))
    ]
    assert fits[0].n_estimators_ == fits[1].n_estimators_
    np.testing.assert_allclose(*(fit.predict(X) for fit in fits), atol=1e-6)


@pytest.mark.parametrize(
    "model", [sw.GradientBoostingRegressor(min_samples_leaf=10), sw.StagewiseRegressor()]
)
@pytest.mark.parametrize("loss", ["absolute_error", "huber", HuberLoss(1.0)])
def test_robust_losses_ignore_wild_targets(model, loss):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (600, 1))
    y = np.where(random.random(600) < 0.03, 1e6, X[:, 0] + random.normal(0, 0.1, 600))
    assert np.median(np.abs(model.set_params(loss=loss).fit(X, y).predict(X) - X[:, 0])) < 0.1
