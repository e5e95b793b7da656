"""Cox's and the accelerated failure time loss, against naive references and their own numerical slopes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stagewise.losses.base import RowInfo
from stagewise.losses.survival.aft import NOISES, AFTLoss, fit_line, negative_log_likelihood
from stagewise.losses.survival.cox import CoxLoss
from stagewise.tasks.survival.targets import encode_times, read_times

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
cases = given(st.integers(0, 10**6), st.integers(1, 25), st.booleans())


def tied_rows(seed, rows, late):
    random = np.random.default_rng(seed)
    time = random.integers(0, 8, rows).astype(float)
    entry = np.floor(random.random(rows) * (time + 1)) * late
    y = encode_times(read_times({"time": time, "event": random.random(rows) < 0.6, "entry": entry}))
    return y, random.uniform(0.2, 3, rows), random.normal(size=(1, rows))


def interval_rows(seed, rows, late):
    random = np.random.default_rng(seed)
    lower = random.exponential(size=rows)
    kind = random.integers(0, 4, rows)
    upper = np.choose(kind, [lower, lower + 0.5, np.inf, lower])
    lower[kind == 3] = 0
    y = encode_times(
        read_times({"lower": lower, "upper": upper, "entry": lower * random.random(rows) * late})
    )
    return y, np.ones(rows), random.normal(size=(1, rows))


def naive_cox(y, weight, scores):
    time, event, entry, _ = y
    total = 0.0
    for i in np.flatnonzero(event):
        at_risk = (time >= time[i]) & ((entry < time[i]) | (entry == 0))
        total += weight[i] * (np.log(np.sum(weight[at_risk] * np.exp(scores[at_risk]))) - scores[i])
    return total


def numerical_gradient(total, scores):
    return np.array(
        [(total(scores + step) - total(scores - step)) / 2e-6 for step in 1e-6 * np.eye(len(scores))]
    )


@quick
@cases
def test_cox_is_the_naive_partial_likelihood(seed, rows, late):
    y, weight, raw = tied_rows(seed, rows, late)
    loss = CoxLoss().bind(RowInfo(y, weight, None))
    expected = naive_cox(y, weight, raw[0]) - naive_cox(y, weight, 0 * raw[0])
    assert (loss.values(y, raw) - 1) @ weight == pytest.approx(expected, abs=1e-9)
    gradient, hessian = loss.derivatives_at(y, raw)
    slopes = numerical_gradient(lambda scores: naive_cox(y, weight, scores), raw[0])
    np.testing.assert_allclose(gradient[0] * weight, slopes, atol=1e-6)
    for i, step in enumerate(1e-6 * np.eye(rows)):
        curvature = (loss.derivatives_at(y, raw + step)[0] - gradient)[0, i] / 1e-6
        assert curvature - 1e-5 <= hessian[0, i]


def test_cox_stays_finite_for_scores_far_apart():
    y, weight, raw = tied_rows(0, 40, late=True)
    loss = CoxLoss().bind(RowInfo(y, weight, None))
    assert np.isfinite(loss.values(y, 1000 * raw)).all()
    assert np.isfinite(loss.derivatives_at(y, 1000 * raw)).all()


@quick
@cases
def test_aft_gradient_is_the_slope_of_its_values(seed, rows, late):
    y, _, raw = interval_rows(seed, rows, late)
    loss = AFTLoss(0.7)
    gradient, hessian = loss.derivatives_at(y, raw)
    slopes = numerical_gradient(lambda scores: loss.values(y, scores[None]).sum(), raw[0])
    np.testing.assert_allclose(gradient[0], slopes, atol=1e-5)
    curvature = (loss.derivatives_at(y, raw + 1e-6)[0] - gradient) / 1e-6
    assert (curvature - 1e-5 <= hessian).all()
    assert late or np.allclose(hessian, np.maximum(curvature, np.abs(gradient) / loss.max_step), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "noise"),
    [("log-logistic", stats.logistic), ("log-normal", stats.norm), ("weibull", stats.gumbel_l)],
)
def test_aft_likelihoods_are_scipy_s(family, noise):
    y, _, raw = interval_rows(1, 60, late=True)
    with np.errstate(divide="ignore"):
        low, entry, high = np.log(y[[0, 2, 3]])
    log_time = noise(-raw[0], 1.5)
    chance = log_time.sf(low) - y[1] * log_time.sf(high)
    expected = np.where((y[1] > 0) & (low == high), log_time.pdf(high), chance) / log_time.sf(entry)
    np.testing.assert_allclose(np.exp(-negative_log_likelihood(y, raw[0], 1.5, NOISES[family])), expected)
    assert NOISES[family].median == pytest.approx(noise.median())


def test_a_line_is_recovered_from_many_censored_times():
    random = np.random.default_rng(0)
    x = random.normal(size=50_000)
    times = np.exp(-(1 + 2 * x) + 0.5 * random.normal(size=len(x)))
    y = encode_times(read_times({"time": np.minimum(times, 0.02), "event": times < 0.02}))
    fit = fit_line(y, np.ones(len(x)), x, NOISES["log-normal"])
    assert fit[:3] == pytest.approx((1, 2, 0.5), abs=0.08)
