import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone

import stagewise as sw
from stagewise import BoostedDensity
from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.learners.kernels.smoothers import SmootherLearner
from stagewise.learners.kernels.spectrum import Sample, Spectrum
from stagewise.losses.squared import SquaredError
from stagewise.smoothing.curve_search import aicc

X = np.random.default_rng(0).normal(size=300)
GRID = np.linspace(-8, 8, 3201)


def spectrum_of(x, h, spacing):
    sample = Sample(np.sort(x), np.full(len(x), 1 / len(x)), (-np.inf, np.inf))
    return Spectrum(sample, *sample.cover(h), spacing)


def squared_error(model, truth=stats.norm, grid=GRID):
    return np.trapezoid((model.pdf(grid) - truth.pdf(grid)) ** 2, grid)


def test_one_round_is_the_kernel_estimate():
    weight = np.random.default_rng(1).random(300)
    model = BoostedDensity(0.3, 1).fit(X, sample_weight=weight)
    each = stats.norm(X, 0.3)
    np.testing.assert_allclose(model.pdf(GRID), each.pdf(GRID[:, None]) @ weight / weight.sum(), atol=1e-5)
    np.testing.assert_allclose(model.cdf(GRID), each.cdf(GRID[:, None]) @ weight / weight.sum(), atol=1e-5)


@pytest.mark.parametrize("rounds", [1, 2, 8])
def test_the_filter_equals_the_loop_on_counts_and_on_the_empirical_cdf(rounds):
    spectrum = spectrum_of(X, 0.5, 0.1)
    x, mass = spectrum.lattice.nodes(), spectrum.smooth(spectrum.gains(0.5, np.array([rounds]))[0])
    kernel = stats.norm.pdf(x[:, None], x, 0.5)
    y = np.array([spectrum.counts, np.cumsum(spectrum.counts)])
    run = Run(
        SquaredError(), SmootherLearner(kernel / kernel.sum(axis=1, keepdims=True)), y, np.zeros(y.shape)
    )
    boost([run], rounds)
    np.testing.assert_allclose([mass, np.cumsum(mass)], run.scores, atol=1e-8)


@pytest.mark.parametrize("rounds", [1, 2, 32])
def test_moments_before_clipping(rounds):
    spectrum = spectrum_of(X, 0.5, 0.005)
    x, mass = spectrum.lattice.nodes(), spectrum.smooth(spectrum.gains(0.5, np.array([rounds]))[0])
    variance = X.var() + 0.25 * (rounds == 1)
    np.testing.assert_allclose(
        [mass.sum(), mass @ x, mass @ (x - X.mean()) ** 2], [1, X.mean(), variance], atol=2e-4
    )


def test_the_score_is_least_squares_cross_validation():
    found = BoostedDensity(0.3).fit(X).search_["score"][:2]
    gaps, off = X[:, None] - X, ~np.eye(300, dtype=bool)

    def kernel(*terms):
        return sum(factor * stats.norm.pdf(gaps, 0, 0.3 * (j + 1) ** 0.5) for j, factor in enumerate(terms))

    plain = kernel(0, 1).mean() - 2 * kernel(1)[off].mean()
    twiced = kernel(0, 4, -4, 1).mean() - 2 * kernel(2, -1)[off].mean()
    assert found[1] - found[0] == pytest.approx(twiced - plain, abs=1e-6)


def test_aicc_on_the_counts_would_undersmooth():
    ours, theirs = [], []
    for seed in range(5):
        x = np.random.default_rng(seed).normal(size=300)
        spectrum, widths = spectrum_of(x, 1.0, 0.02), np.geomspace(0.02, 1, 30)
        gains = [spectrum.gains(h, np.array([1]))[0] for h in widths]
        errors = [np.mean((spectrum.counts - spectrum.smooth(gain)) ** 2) for gain in gains]
        scores = aicc(np.array(errors), np.array([gain.sum() for gain in gains]), len(spectrum.counts))
        theirs.append(squared_error(BoostedDensity(widths[scores.argmin()], 1).fit(x)))
        ours.append(squared_error(BoostedDensity(n_estimators=1).fit(x)))
    assert np.mean(theirs) > 1.5 * np.mean(ours)


def test_the_multiplicative_correction():
    kernel = stats.norm.pdf(GRID[:, None], X, 0.4)
    wanted = kernel.mean(axis=1) * (kernel @ (1 / stats.norm.pdf(X[:, None], X, 0.4).mean(axis=1)))
    found = BoostedDensity(0.4, method="multiplicative").fit(X).pdf(GRID)
    np.testing.assert_allclose(found, wanted / np.trapezoid(wanted, GRID), atol=1e-4)
    assert squared_error(BoostedDensity(method="multiplicative").fit(X)) < 0.005


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.floats(-1e6, 1e6, width=32) | st.integers(0, 3).map(float), min_size=1, max_size=40),
    st.booleans(),
)
def test_cases_39_and_40_any_sample_gives_a_distribution(values, bounded):
    model = BoostedDensity(bounds=(min(values), None) if bounded else None).fit(values)
    x, levels = model.density_.x, np.linspace(0, 1, 21)
    assert 0 < model.bandwidth_ < np.inf
    assert model.pdf(x).min() >= 0
    assert np.trapezoid(model.pdf(x), x) == pytest.approx(1, abs=1e-3)
    assert (np.diff(model.cdf(x)) >= 0).all()
    assert model.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    np.testing.assert_allclose(model.cdf(model.ppf(levels)), levels, atol=1e-2)


def test_it_beats_the_plain_estimate_and_the_empirical_cdf():
    errors = []
    for seed in range(20):
        x = np.sort(np.random.default_rng(seed).normal(size=500))
        model = BoostedDensity().fit(x)
        cdfs = np.array([model.cdf(GRID), np.searchsorted(x, GRID) / 500]) - stats.norm.cdf(GRID)
        errors.append(
            [squared_error(model), squared_error(BoostedDensity(n_estimators=1).fit(x)), *(cdfs**2).sum(1)]
        )
    boosted, plain, cdf, empirical = np.mean(errors, axis=0)
    assert boosted < 0.8 * plain
    assert cdf < empirical


def test_rounded_and_copied_data_do_not_give_spikes():
    x = np.random.default_rng(0).normal(size=5000)
    rounded = BoostedDensity().fit(np.round(x * 4) / 4)
    assert min(rounded.bandwidth_, rounded.cdf_bandwidth_) >= 0.25 - 1e-12
    assert squared_error(rounded) < 0.001
    assert squared_error(BoostedDensity().fit(X.repeat(5))) < 0.005


def test_bounds_reflect():
    x, grid = np.random.default_rng(0).random(2000), np.linspace(0, 1, 101)
    model = BoostedDensity(bounds=(0, 1)).fit(x)
    np.testing.assert_allclose(model.pdf(grid), 1, atol=0.1)
    assert model.pdf([-1e-9, 1 + 1e-9]).tolist() == [0, 0]
    assert model.ppf([0, 1]).tolist() == [0, 1]
    assert model.score_samples([[2.0]]) == -np.inf
    mirrored = stats.norm.pdf(grid[:, None], np.r_[x, -x], 0.1).sum(axis=1) / 2000
    np.testing.assert_allclose(BoostedDensity(0.1, 1, bounds=(0, None)).fit(x).pdf(grid), mirrored, atol=1e-4)


def test_case_43_clusters_in_a_wide_range():
    x = np.r_[X, 1e9, -1e6]
    direct = stats.norm.pdf(np.r_[GRID, 1e9][:, None], x, 0.3).mean(axis=1)
    np.testing.assert_allclose(BoostedDensity(0.3, 1).fit(x).pdf(np.r_[GRID, 1e9]), direct, atol=1e-5)
    assert squared_error(BoostedDensity().fit(x)) < 0.005
    apart = BoostedDensity().fit(np.r_[X, X + 1e7])
    np.testing.assert_allclose(2 * apart.pdf(GRID + 1e7), stats.norm.pdf(GRID), atol=0.06)


def test_heavy_tails():
    model = BoostedDensity().fit(np.random.default_rng(0).standard_cauchy(20_000))
    assert squared_error(model, stats.cauchy) < 5e-4


def test_tail_quantiles_stay_near_the_data():
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=200)
        low, high = BoostedDensity().fit(x).ppf([1e-4, 1 - 1e-4])
        assert -5.5 < low < -2 and 2 < high < 5.5


def test_the_density_fades_without_a_step_or_an_echo():
    pdf = BoostedDensity().fit(X).pdf(GRID)
    assert np.abs(np.diff(pdf)).max() < 0.003
    assert (np.diff(pdf[GRID > 4]) < 0).all()
    assert 0 < pdf[np.abs(GRID) > 5.5].min() < pdf[np.abs(GRID) > 5.5].max() < 1e-4


def test_samples_follow_the_cdf_and_the_seed():
    model = BoostedDensity().fit(X)
    assert stats.kstest(model.sample(5000), model.cdf).pvalue > 0.01
    assert (model.sample(5) == model.sample(5, random_state=0)).all()
    assert (model.sample(5) != model.sample(5, random_state=1)).all()


def test_containers_units_and_files(tmp_path):
    model = BoostedDensity(bounds=(-9, None)).fit(X)
    model.save(tmp_path / "model")
    copies = [clone(model).fit(one) for one in (X[:, None], list(X), pd.Series(X), pl.DataFrame({"x": X}))]
    copies.append(clone(model).fit(np.r_[X, 1e9], sample_weight=np.r_[np.full(300, 1e-8), 0]))
    for copy in (*copies, sw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.pdf(GRID), model.pdf(GRID), atol=1e-9)
    np.testing.assert_allclose(np.exp(model.score_samples(X[:, None])), model.pdf(X))
    for unit in (1e-140, 1e140):
        scaled = BoostedDensity(bounds=(-9 * unit, None)).fit(X * unit)
        np.testing.assert_allclose(scaled.pdf(X * unit) * unit, model.pdf(X), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({}, [1, np.nan], "position 1"),
        ({}, [], "no values"),
        ({}, ["a", "b"], "real numbers"),
        ({}, np.ones((5, 2)), "one variable"),
        ({"bounds": (0, 1)}, [0.5, 2], "1 value.*outside"),
        ({"bounds": (1, 0)}, [0.5], "bounds must be"),
        ({"bandwidth": -1}, [0.5], "bandwidth"),
        ({"bandwidth": 1e-30}, [0.5, 1], "too narrow"),
        ({"n_estimators": 0}, [0.5], "n_estimators"),
    ],
)
def test_bad_input(settings, x, message):
    with pytest.raises(ValueError, match=message):
        BoostedDensity(**settings).fit(x)


@pytest.mark.parametrize("rows", [300, 20_000])
@pytest.mark.parametrize("unit", [0.25, 1.0])
def test_counts_give_the_density_of_the_rows_that_they_stand_for(rows, unit):
    rng = np.random.default_rng(0)
    x = np.round((rng.normal(size=rows) * 2 + 10 * (rng.random(rows) < 0.4)) / unit) * unit
    values, counts = np.unique(x, return_counts=True)
    whole = BoostedDensity().fit(x)
    for weight in (counts, counts / rows):
        table = BoostedDensity().fit(values, sample_weight=weight)
        np.testing.assert_allclose(table.pdf(values), whole.pdf(values), atol=2e-3)
        np.testing.assert_allclose(table.cdf(values), whole.cdf(values), atol=2e-3)
        assert table.pdf(5.0) < 0.3 * table.pdf(10.0)


def test_whole_survey_weights_on_unrounded_values_give_no_spikes():
    weight = np.random.default_rng(1).integers(500, 1500, len(X))
    assert squared_error(BoostedDensity().fit(X, sample_weight=weight)) < 0.005


def heaped(rng, size):
    return np.round(rng.choice([70, 80, 100, 120], size, p=[0.3, 0.4, 0.25, 0.05]) + rng.normal(0, 2, size))


@pytest.mark.parametrize("method", ["additive", "multiplicative"])
@pytest.mark.parametrize("rows", [100, 2000])
@pytest.mark.parametrize(
    "draw",
    [lambda rng, size: rng.lognormal(0, 2, size), lambda rng, size: rng.standard_cauchy(size), heaped],
)
def test_new_draws_are_as_likely_as_under_scipys_estimate(draw, rows, method):
    x, new = np.split(draw(np.random.default_rng(0), rows + 1000), [rows])
    model = BoostedDensity(method=method).fit(x)
    assert (model.pdf(np.r_[new, -1e12, 1e12]) > 0).all()
    assert model.score(new) > stats.gaussian_kde(x).logpdf(new).sum()
