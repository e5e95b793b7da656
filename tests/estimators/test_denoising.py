import itertools

import numpy as np
import pandas as pd
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct

from stagewise import denoise
from stagewise.boosting.loop import boost
from stagewise.boosting.run import Run
from stagewise.learners.dictionaries.wavelets import WaveletBasis
from stagewise.losses.squared import SquaredError
from stagewise.smoothing.denoiser import Denoiser

RNG = np.random.default_rng(0)
ATOMS = np.linalg.qr(RNG.normal(size=(32, 32)))[0]
Y = RNG.normal(size=32)


def standard(name):
    values = pywt.data.demo_signal(name, 2048)
    return 7 * values / values.std()


class BestAtom:
    """Least-squares boosting's learner, which does not know that the atoms are orthogonal."""

    def fit(self, gradient, hessian):
        products = ATOMS @ -gradient[0]
        best = np.abs(products).argmax()
        return products[best] * ATOMS[best]

    def add(self, weak, size, scores):
        scores += size * weak


def test_the_path_equals_the_loop():
    run, squares = Run(SquaredError(), BestAtom(), Y[None], np.zeros((1, 32))), np.sort((ATOMS @ Y) ** 2)
    for rounds in range(33):
        boost([run], rounds)
        fit = denoise(Y, ATOMS * 32**0.5, n_estimators=rounds)
        np.testing.assert_allclose(fit, run.scores[0], atol=1e-12)
        assert np.sum((Y - fit) ** 2) == pytest.approx(squares[: 32 - rounds].sum())


@pytest.mark.parametrize("basis", ["sym8", "haar", "cosine"])
def test_round_n_returns_the_signal(basis):
    np.testing.assert_allclose(denoise(Y, basis, n_estimators=32), Y)
    np.testing.assert_allclose(denoise(Y, basis, threshold=1e-13), Y, atol=1e-9)
    assert np.std(denoise(Y, basis, n_estimators=0)) < np.std(denoise(Y, basis, n_estimators=5)) < np.std(Y)


def test_stopping_is_universal_hard_thresholding():
    y = standard("Bumps") + np.random.default_rng(1).normal(size=2048)
    coarse, *details = pywt.wavedec(y, "sym8", "periodization", 6)
    cut = np.median(np.abs(details[-1])) / 0.6745 * np.sqrt(2 * np.log(2048))
    wanted = pywt.waverec(
        [coarse, *(pywt.threshold(d, cut, "hard") for d in details)], "sym8", "periodization"
    )
    np.testing.assert_allclose(denoise(y, translation_invariant=False), wanted, atol=1e-10)
    rounds = int(np.sum(np.abs(np.concatenate(details)) > cut))
    np.testing.assert_allclose(
        denoise(y, n_estimators=rounds, translation_invariant=False), wanted, atol=1e-10
    )


def test_the_cosine_basis():
    y = 5 + 3 * np.cos(np.pi * 7 * (np.arange(200) + 0.5) / 200)
    noisy = y + np.random.default_rng(1).normal(0, 0.5, 200)
    assert np.mean((denoise(noisy, "cosine") - y) ** 2) < 0.02
    np.testing.assert_allclose(
        denoise(noisy, "cosine", sigma=0.5), denoise(noisy, dct(np.eye(200), axis=0, norm="ortho"), sigma=0.5)
    )


@pytest.mark.parametrize(
    ("shape", "basis"), [((2056,), "sym8"), ((16,), "db10"), ((24, 8), "sym4"), ((8, 8, 8), "haar")]
)
def test_the_default_equals_cycle_spinning(shape, basis):
    y, axes, levels = (
        np.random.default_rng(0).normal(size=shape),
        tuple(range(len(shape))),
        3 - (len(shape) > 1),
    )
    spun = [
        np.roll(
            denoise(np.roll(y, shift, axes), basis, threshold=1, levels=levels, translation_invariant=False),
            np.negative(shift),
            axes,
        )
        for shift in itertools.product(range(2**levels), repeat=len(shape))
    ]
    np.testing.assert_allclose(
        denoise(y, basis, threshold=1, levels=levels), np.mean(spun, axis=0), atol=1e-10
    )


@pytest.mark.parametrize(
    ("name", "errors"),
    {
        "Blocks": (0.325, 0.138),
        "Bumps": (0.345, 0.149),
        "HeaviSine": (0.065, 0.04),
        "Doppler": (0.111, 0.054),
    }.items(),
)
def test_errors_on_the_standard_signals(name, errors):
    clean = standard(name)
    noisy = clean + np.random.default_rng(0).normal(size=(30, 2048))
    found = [
        np.mean([(denoise(y, translation_invariant=on) - clean) ** 2 for y in noisy]) for on in (False, True)
    ]
    assert found == pytest.approx(errors, rel=0.1)
    assert 1.0 < np.mean([Denoiser(noise="jiang").noise_level(y) for y in noisy]) < 1.16


@pytest.mark.parametrize("shape", [(3000,), (1000, 8)])
def test_tiles_do_not_change_the_result(shape, monkeypatch):
    y = np.random.default_rng(0).normal(size=shape)
    whole = denoise(y, "db3", threshold=1, levels=3)
    monkeypatch.setattr("stagewise.learners.dictionaries.stationary._TILE", 1)
    np.testing.assert_allclose(denoise(y, "db3", threshold=1, levels=3), whole, atol=1e-12)


def test_pure_noise_seldom_passes_the_threshold():
    noise = np.random.default_rng(0).normal(size=(600, 2048))
    assert np.mean([np.ptp(denoise(y, "cosine", sigma=1)) < 1e-9 for y in noise]) == pytest.approx(
        0.825, abs=0.04
    )


def test_jiangs_rule_needs_its_correction():
    noise = np.random.default_rng(0).normal(0, 2, 2**14)
    sigma = Denoiser(noise="jiang").noise_level(noise)
    assert sigma == pytest.approx(2, rel=0.03)
    products = WaveletBasis("sym8", 6).analyse(noise) / 2**7
    as_written = sigma * 0.37769 / 2**7
    assert np.mean(np.abs(products) > as_written * np.sqrt(2 * np.log(2**14) / 2**14)) > 0.97


@pytest.mark.parametrize(("height", "risk"), [(10, 1), (3, 15)])
def test_stopping_at_the_sparsity_is_not_uniformly_good(height, risk):
    clean = height * np.cos(np.pi * 5 * (np.arange(1024) + 0.5) / 1024) / 512**0.5
    noisy = clean + np.random.default_rng(0).normal(size=(400, 1024))
    errors = [np.sum((denoise(y, "cosine", n_estimators=1) - y.mean() - clean) ** 2) for y in noisy]
    assert np.mean(errors) == pytest.approx(risk, rel=0.2)


def test_the_best_round_of_each_sample_beats_thresholding_and_a_fixed_round_may_not():
    rng, paths, stopped = np.random.default_rng(0), [], []
    for _ in range(40):
        clean = 30 * ATOMS[: rng.integers(1, 8)].sum(axis=0)
        y = clean + rng.normal(size=32)
        paths.append([np.sum((denoise(y, ATOMS, n_estimators=t) - clean) ** 2) for t in range(12)])
        stopped.append(np.sum((denoise(y, ATOMS, sigma=1) - clean) ** 2))
    assert (np.min(paths, axis=1) <= np.array(stopped) + 1e-9).all()
    assert np.mean(stopped) < np.mean(paths, axis=0).min()
    assert np.mean(stopped) < 0.5 * 2 * np.log(32) * (1 + 4)  # the oracle factor is only an upper bound


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.integers(1, 35), min_size=1, max_size=3), st.sampled_from(["sym8", "cosine"]), st.booleans()
)
def test_any_shape_keeps_its_constant(shape, basis, shifts):
    found = denoise(np.full(shape, 3.0), basis, sigma=1, translation_invariant=shifts)
    np.testing.assert_allclose(found, np.full(shape, 3.0), atol=1e-8, strict=True)


@pytest.mark.parametrize("shape", [(101,), (33, 20), (33, 20, 3), (101, 1)])
def test_case_44_odd_sizes(shape):
    clean = 5 * np.sin(np.indices(shape)[0] / 12)
    found = denoise(clean + np.random.default_rng(0).normal(size=shape))
    assert found.shape == shape
    assert np.mean((found - clean) ** 2) < 0.45


def test_case_45_units_are_kept():
    clean = np.repeat([-40.0, 900, 100, 300], 64)
    assert np.abs(denoise(clean + np.random.default_rng(0).normal(size=256)) - clean).max() < 4
    image = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    np.testing.assert_allclose(denoise(image, sigma=10), 255 * denoise(image / 255, sigma=10 / 255))
    np.testing.assert_array_equal(denoise(pd.Series(Y)), denoise(list(Y)))


def test_case_46_zeros():
    y = np.r_[np.zeros(50), 1.0, np.zeros(13)]
    np.testing.assert_array_equal(denoise(y, threshold=0), y)
    np.testing.assert_array_equal(denoise(np.zeros(64)), 0)


@pytest.mark.parametrize(
    ("signal", "settings", "message"),
    [
        ([1, 2, np.nan, 4], {}, "position 2"),
        ([[1, 2], [np.inf, 4]], {}, r"position \(1, 0\)"),
        (np.ma.masked_equal([1, 2, 3], 2), {}, "position 1"),
        ([], {}, "at least one value"),
        (Y * 1j, {}, "Complex"),
        (Y, {"basis": "bior2.2"}, "not orthogonal"),
        (Y, {"basis": "wave"}, "basis must be"),
        (Y, {"basis": ATOMS + 0.1}, "not orthogonal"),
        (Y, {"basis": ATOMS[:5]}, "32 atoms"),
        (Y, {"sigma": -1}, "sigma"),
        (Y, {"sigma": 1, "n_estimators": 3}, "only one"),
        (Y, {"levels": 40}, "levels"),
    ],
)
def test_case_47_and_other_bad_input(signal, settings, message):
    with pytest.raises(ValueError, match=message):
        denoise(signal, **settings)


@pytest.mark.parametrize("settings", [{}, {"basis": "haar"}, {"basis": "cosine"}, {"noise": "jiang"}])
@pytest.mark.parametrize("shape", [(1500,), (80, 80)])
@pytest.mark.parametrize("level", [0.0, 255.0])
def test_noise_is_estimated_where_there_is_some(shape, level, settings):
    place = np.indices(shape)[0] / shape[0]
    noisy_part = place > 0.65
    clean = level + noisy_part * 5 * np.sin(20 * place)
    signal = clean + noisy_part * np.random.default_rng(0).normal(size=shape)
    assert Denoiser(**settings).noise_level(signal) == pytest.approx(1, rel=0.2)
    errors = (denoise(signal, **settings) - clean) ** 2
    assert errors[noisy_part].mean() < 0.4
    assert not errors[place < 0.6].any()


def test_clean_steps_and_masks_are_left_alone():
    disc = 1.0 * (np.square(np.indices((64, 64)) - 32).sum(axis=0) < 400)
    for clean in (standard("Blocks"), disc, np.r_[np.zeros(50), 1.0, np.zeros(13)]):
        np.testing.assert_allclose(denoise(clean), clean, atol=1e-9)


@pytest.mark.parametrize("height", [1, 3, 10])
@pytest.mark.parametrize("frequency", [0.7, 1.3, 1.6, 2.5, 3.1])
@pytest.mark.parametrize("shape", [(300,), (2000,), (48, 48)])
def test_a_fast_oscillation_is_not_taken_for_noise(shape, frequency, height):
    clean = height * np.sin(frequency * np.indices(shape).sum(axis=0))
    signal = clean + np.random.default_rng(0).normal(size=shape)
    assert np.mean((denoise(signal) - clean) ** 2) < np.mean((signal - clean) ** 2)


def test_a_hum_on_steps_is_kept():
    clean = standard("Blocks") + 3 * np.sin(2.5 * np.arange(2048))
    signal = clean + np.random.default_rng(0).normal(size=2048)
    for sigma in (None, 1):
        assert np.mean((denoise(signal, sigma=sigma) - clean) ** 2) < 0.8


@pytest.mark.parametrize("shape", [(2048,), (128, 128)])
def test_plain_noise_is_not_taken_for_an_oscillation(shape):
    for noise in np.random.default_rng(0).normal(size=(50, *shape)):
        finest = pywt.dwtn(noise, "sym8", "periodization")["d" * len(shape)]
        assert Denoiser().noise_level(noise) == pytest.approx(np.median(np.abs(finest)) / 0.6745)
