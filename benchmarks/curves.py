"""Accuracy of the smoother, the density, the cdf and the denoiser, against peers on the same draws.

python benchmarks/curves.py [smoother] [density] [denoise] [--replicates N]
"""

import argparse

import numpy as np
from curve_data import CURVES, DENSITIES, OTHER_CURVES, OTHER_DENSITIES, draw, signal, truth
from harness import print_header, print_row
from scipy.fft import dct
from scipy.optimize import brentq
from scipy.stats import gmean

import stagewise as sw


def local_fit(x, y, at, bandwidth, leave_out=False):
    """Nadaraya-Watson and local linear estimates, by direct sums."""
    offsets = (x - at[:, None]) / bandwidth
    exponents = -0.5 * offsets**2
    if leave_out:
        np.fill_diagonal(exponents, -np.inf)
    weights = np.exp(np.maximum(exponents - exponents.max(axis=1, keepdims=True), -100))
    both = np.c_[np.ones(len(x)), y]
    (s0, t0), (s1, t1) = (weights @ both).T, ((weights := weights * offsets) @ both).T
    s2 = np.einsum("ij,ij->i", weights, offsets) + 1e-9
    return np.array([t0 / s0, (s2 * t0 - s1 * t1) / (s2 * s0 - s1**2)])


def cross_validated(x, y, at):
    """Each at its best leave-one-out bandwidth: what statsmodels' KernelReg computes, on a grid."""
    bandwidths = np.geomspace(0.003, 0.3, 21)
    errors = [np.mean((local_fit(x, y, x, h, True) - y) ** 2, axis=1) for h in bandwidths]
    return [local_fit(x, y, at, bandwidths[best])[kind] for kind, best in enumerate(np.argmin(errors, 0))]


def smoother(replicates):
    print_header(["Curve", "n", "Squared error", "/ Nadaraya–Watson", "/ local linear", "95% band covers"])
    for title, curves in (("four test curves", CURVES), ("three other curves", OTHER_CURVES)):
        ratios = []
        for name, (curve, sigma) in curves.items():
            for rows in (200, 1000):
                errors, covered = [], []
                for seed in range(replicates if curves is CURVES else replicates // 2):
                    rng = np.random.default_rng([seed, rows])
                    x = rng.random(rows)
                    y, at = curve(x) + rng.normal(0, sigma, rows), np.linspace(x.min(), x.max(), 300)
                    model = sw.KernelBoostRegressor().fit(x[:, None], y)
                    fits = model.predict(at[:, None]), *cross_validated(x, y, at)
                    errors.append(np.mean((np.array(fits) - curve(at)) ** 2, axis=1))
                    low, high = model.confidence_band(at[:, None]).T
                    covered.append(np.mean((low <= curve(at)) & (curve(at) <= high)))
                ours, *peers = np.mean(errors, axis=0)
                ratios.append(ours / np.array(peers))
                print_row([name, rows, ours, *ratios[-1], np.mean(covered)])
        print_row([f"**{title}**", "", "", *gmean(ratios), ""])


def sheather_jones(x, nodes=2**12):
    """Botev, Grotowski and Kroese's fixed point, scaled by the width of the grid that it is found on."""
    margin = np.ptp(x) / 2
    counts, edges = np.histogram(x, nodes, (x.min() - margin, x.max() + margin))
    power, squares = (dct(counts / len(x))[1:] / 2) ** 2, np.arange(1.0, nodes) ** 2

    def roughness(order, time):
        return 2 * np.pi ** (2 * order) * np.sum(squares**order * power * np.exp(-squares * np.pi**2 * time))

    def gap(time):
        value = roughness(7, time)
        for order in range(6, 1, -1):
            constant = (
                (1 + 0.5 ** (order + 0.5)) / 3 * np.prod(np.arange(1, 2 * order, 2)) / np.sqrt(2 * np.pi)
            )
            value = roughness(order, (2 * constant / len(x) / value) ** (2 / (3 + 2 * order)))
        return time - (2 * len(x) * np.sqrt(np.pi) * value) ** -0.4

    upper = next(time for time in np.geomspace(1e-7, 0.1, 13) if gap(time) > 0)
    return np.sqrt(brentq(gap, 0, upper)) * (edges[-1] - edges[0])


def density(replicates):
    from KDEpy import FFTKDE

    print_header(["Marron–Wand", "n", "Squared error", "/ Sheather–Jones", "Cdf / empirical"])
    grid = np.linspace(-7, 7, 4096)
    for mixtures, rows in ((DENSITIES, 1000), (OTHER_DENSITIES, 1000), (DENSITIES, 100), (DENSITIES, 20000)):
        ratios = []
        for number, mixture in mixtures.items():
            (pdf, cdf), errors = truth(mixture, grid), []
            for seed in range(5 * replicates if rows <= 1000 else replicates):
                x = np.sort(draw(mixture, rows, np.random.default_rng([seed, number])))
                model = sw.BoostedDensity().fit(x)
                peer = FFTKDE(bw=sheather_jones(x)).fit(x).evaluate(grid)
                fits = model.pdf(grid), peer, model.cdf(grid), np.searchsorted(x, grid) / rows
                errors.append(np.trapezoid((np.array(fits) - [pdf, pdf, cdf, cdf]) ** 2, grid))
            ours, theirs, our_cdf, empirical = np.mean(errors, axis=0)
            ratios.append((ours / theirs, our_cdf / empirical))
            if rows == 1000:
                print_row([number, rows, ours, *ratios[-1]])
        print_row([f"**{', '.join(map(str, mixtures))}**", rows, "", *gmean(ratios)])


def denoise(replicates):
    from skimage import data
    from skimage.restoration import denoise_wavelet

    print_header(["Signal", "Shape", "Squared error", "BayesShrink's", "Ratio"])
    names = ("Blocks", "Bumps", "HeaviSine", "Doppler")
    cases = [(name, signal(name, length), 1) for length in (2048, 500, 30000) for name in names]
    for name, clean, sigma in [*cases, ("camera", data.camera().astype(float), 20)]:
        rng, errors = np.random.default_rng(0), []
        for _ in range(30 if clean.size < 10**4 else 3):
            noisy = clean + rng.normal(0, sigma, clean.shape)
            peer = denoise_wavelet(noisy, wavelet="sym8", method="BayesShrink", rescale_sigma=True)
            errors.append([np.mean((fit - clean) ** 2) for fit in (sw.denoise(noisy), peer)])
        ours, theirs = np.mean(errors, axis=0)
        print_row([name, "×".join(map(str, clean.shape)), ours, theirs, ours / theirs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["smoother", "density", "denoise"])
    parser.add_argument("--replicates", type=int, default=20)
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"smoother": smoother, "density": density, "denoise": denoise}[part](arguments.replicates)
