"""Concordance, the Brier score and the curves, against naive references and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import stagewise as sw
from stagewise.tasks.survival.curves import fit_baseline_hazard
from stagewise.tasks.survival.estimates import observed_curve
from stagewise.tasks.survival.metrics import concordance, integrated_brier_score
from stagewise.tasks.survival.targets import encode_times, read_times


def encoded(**columns):
    return encode_times(read_times(columns))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 30), st.booleans(), st.booleans())
def test_concordance_counts_every_pair(seed, rows, late, intervals):
    random = np.random.default_rng(seed)
    lower = random.integers(0, 6, rows).astype(float)
    upper = lower + random.choice([0, intervals, np.inf], rows)
    y = encoded(lower=lower, upper=upper, entry=np.floor(random.random(rows) * (lower + 1)) * late)
    risk = random.integers(0, 4, rows).astype(float)
    weight = random.uniform(0.5, 2, rows)
    right = total = 0.0
    for i in np.flatnonzero(np.isfinite(upper)):
        for j in range(rows):
            later = lower[j] > upper[i] or lower[j] == upper[i] < upper[j]
            if later and (y[2, j] < upper[i] or y[2, j] == 0):
                total += weight[i] * weight[j]
                right += weight[i] * weight[j] * (1 + np.sign(risk[i] - risk[j])) / 2
    assert concordance(y, risk, weight) == pytest.approx(right / total if total else np.nan, nan_ok=True)


def test_no_comparable_pair_is_an_error():
    with pytest.raises(ValueError, match="no concordance"):
        sw.concordance_index({"time": [1, 2], "event": [0, 1]}, [0.1, 0.2])


def test_kaplan_meier_is_scipy_s():
    random = np.random.default_rng(0)
    time = random.integers(1, 20, 200).astype(float)
    event = random.random(200) < 0.7
    expected = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf.evaluate(np.arange(22))
    np.testing.assert_allclose(
        observed_curve(encoded(time=time, event=event), np.ones(200)).at(np.arange(22)), expected
    )


@pytest.mark.parametrize("late", [False, True])
def test_turnbull_finds_the_curve_behind_visits(late):
    random = np.random.default_rng(0)
    time = random.exponential(size=8000)
    start = random.uniform(0, 0.4, len(time))
    entry = np.where(late & (random.random(len(time)) < 0.6), start + 0.4, 0)
    upper = start + 0.4 * np.ceil((time - start) / 0.4)
    y = encoded(lower=np.maximum(upper - 0.4, entry), upper=np.maximum(upper, entry), entry=entry)[
        :, time > entry
    ]
    times = np.array([0.3, 0.8, 1.5])
    np.testing.assert_allclose(observed_curve(y, np.ones(y.shape[1])).at(times), np.exp(-times), atol=0.04)


@pytest.mark.parametrize("late", [False, True])
def test_censoring_does_not_change_the_brier_score(late):
    random = np.random.default_rng(0)
    rate = np.exp(random.normal(size=20_000))
    entry = late * random.uniform(0, 0.5, len(rate))
    time = entry + random.exponential(1 / rate)
    leaves = entry + random.exponential(1.5, len(rate))
    times = np.linspace(0.5, 1.5, 11)
    y = encoded(time=np.minimum(time, leaves), event=time <= leaves, entry=entry)
    errors = [np.mean(np.square((time > now) - np.exp(-rate * (now - entry)))) for now in times]
    found = integrated_brier_score(y, lambda now: np.exp(-rate * now), np.ones(len(rate)), times)
    assert found == pytest.approx(np.trapezoid(errors) / 10, abs=0.003)


def test_with_equal_scores_the_baseline_is_kaplan_meier_even_under_heavy_ties():
    random = np.random.default_rng(0)
    y = encoded(time=random.geometric(0.4, 500).clip(max=5), event=random.random(500) < 0.8)
    weight = random.uniform(0.5, 2, 500)
    times = np.arange(0, 5.5, 0.5)
    curves = fit_baseline_hazard(y, weight, np.full(500, 3.0))
    np.testing.assert_allclose(
        curves.survival(np.array([3.0]), times)[0], observed_curve(y, weight).at(times)
    )


def test_scores_that_are_too_sharp_are_flattened():
    random = np.random.default_rng(0)
    risk = random.normal(size=2000)
    y = encoded(time=random.exponential(np.exp(-risk)), event=np.ones(2000))
    assert fit_baseline_hazard(y, np.ones(2000), risk).slope == 1
    assert fit_baseline_hazard(y, np.ones(2000), 3 * risk).slope == pytest.approx(1 / 3, abs=0.03)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(5, 80), st.booleans())
def test_the_baseline_is_a_summary_and_its_median_is_where_it_halves(seed, rows, tied):
    random = np.random.default_rng(seed)
    time = random.integers(0, 6, rows) / 10 if tied else random.exponential(size=rows)
    y = encoded(time=time, event=np.append(True, random.random(rows - 1) < random.random()))
    scores = random.normal(size=rows)
    curves = fit_baseline_hazard(y, np.ones(rows), scores)
    assert len(curves.times) <= rows // 5
    assert (curves.events[:-1] >= 5).all()
    assert tied or not np.isin(curves.times, time).any()
    medians = curves.median(scores)
    inside = (medians > 0) & np.isfinite(medians)
    assert (curves.cumulative_hazard(scores[inside], medians[inside] * (1 - 1e-9)) <= np.log(2)).all()
    assert (curves.cumulative_hazard(scores[inside], medians[inside] * (1 + 1e-9)) >= np.log(2)).all()
    assert (np.diff(curves.survival(scores, np.linspace(0, 20, 50))) <= 0).all()
