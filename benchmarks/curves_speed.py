"""Seconds taken by the smoother, the density and the denoiser, beside peers and through each interface.

python benchmarks/curves_speed.py [smoother] [density] [denoise] [interfaces]
"""

import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from curve_data import CURVES, DENSITIES, draw, signal
from harness import best_time, print_header, print_row

import stagewise as sw

RNG = np.random.default_rng(0)


def points(rows):
    curve, sigma = CURVES["bump"]
    x = RNG.random(rows)
    return x[:, None], curve(x) + RNG.normal(0, sigma, rows)


def compare(job, size, ours, peers):
    ours()
    seconds = best_time(ours)
    for name, peer in peers.items():
        theirs = best_time(peer)
        print_row([job, size, seconds, name, theirs, theirs / seconds])


def smoother():
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer
    from statsmodels.nonparametric.kernel_regression import KernelReg

    def splines(X, y):
        return make_pipeline(SplineTransformer(25), RidgeCV(np.logspace(-4, 2, 13))).fit(X, y).predict(X)

    def kernel_reg(X, y):
        return KernelReg(y, X, "c", reg_type="lc", bw="cv_ls").fit()

    def ours(X, y):
        return sw.KernelBoostRegressor().fit(X, y).predict(X)

    for rows in (200, 2000, 50_000, 10**6):
        X, y = points(rows)
        peers = {"statsmodels KernelReg": partial(kernel_reg, X, y)} if rows <= 2000 else {}
        peers["scikit-learn splines, RidgeCV"] = partial(splines, X, y)
        compare("smooth: fit, predict", f"{rows:,}", partial(ours, X, y), peers)


def density():
    from KDEpy import FFTKDE

    def peer(rule, x):
        return FFTKDE(bw=rule).fit(x).evaluate(1024)

    def ours(x):
        return sw.BoostedDensity().fit(x).pdf(np.linspace(-5, 5, 1024))

    for rows in (1000, 10**6):
        x = draw(DENSITIES[10], rows, RNG)
        peers = {f"KDEpy, {rule}": partial(peer, rule, x) for rule in ("ISJ", "silverman")}
        compare("density", f"{rows:,}", partial(ours, x), peers)


def denoise():
    from skimage import data
    from skimage.restoration import cycle_spin, denoise_wavelet

    peer = partial(denoise_wavelet, wavelet="sym8", rescale_sigma=True)
    for clean in (signal("Doppler", 2048), signal("Doppler", 10**6), data.camera() / 20):
        noisy, size = clean + RNG.normal(size=clean.shape), " × ".join(f"{n:,}" for n in clean.shape)
        peers = {"scikit-image, one shift": partial(peer, noisy)}
        compare("denoise, one shift", size, partial(sw.denoise, noisy, translation_invariant=False), peers)
        shifts = 16 ** (1 / noisy.ndim) - 1
        peers["scikit-image, 16 shifts"] = partial(cycle_spin, noisy, peer, round(shifts), workers=2)
        compare("denoise", size, partial(sw.denoise, noisy), peers)


def interfaces():
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    def smooth(X, y):
        model = sw.KernelBoostRegressor().fit(X, y)
        return model.predict(X), model.confidence_band(X)

    jobs = {
        "smooth": smooth,
        "density": lambda X, y: sw.BoostedDensity().fit(y),
        "denoise": lambda X, y: sw.denoise(y),
    }
    print_header(["Job", "Rows", "NumPy", "pandas", "Polars", "Arrow", "Command, CSV to CSV", "Peak MB"])
    for rows in (500, 10**6):
        X, y = points(rows)
        frames = [make({"x": X[:, 0], "y": y}) for make in (pd.DataFrame, pl.DataFrame, pa.table)]
        inputs = [
            (X, y),
            (frames[0][["x"]], frames[0].y),
            *((one.select(["x"]), one["y"]) for one in frames[1:]),
        ]
        with tempfile.TemporaryDirectory() as folder:
            frames[1].write_csv(source := Path(folder, "in.csv"))
            for name, job in jobs.items():
                job(X, y)
                times = [best_time(partial(job, *one), 3, 0.5) for one in inputs]
                command = [sys.executable, "-m", "stagewise.cli", name, source, "-o", Path(folder, "out.csv")]
                times.append(best_time(partial(subprocess.run, command, check=True, capture_output=True), 2))
                tracemalloc.start()
                job(X, y)
                print_row([name, f"{rows:,}", *times, round(tracemalloc.get_traced_memory()[1] / 1e6)])
                tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (smoother, density, denoise, interfaces)}
    for name in sys.argv[1:] or parts:
        if name != "interfaces":
            print_header(["Job", "Size", "Ours", "Peer", "Its time", "Its time over ours"])
        parts[name]()
