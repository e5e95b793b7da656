"""Di Marzio and Taylor's three findings on boosting the Nadaraya–Watson smoother.

python examples/di_marzio_taylor.py [--replicates N] [--plot FILE]
"""

import argparse

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import stagewise as sw

GRID = np.linspace(0.02, 0.98, 200)[:, None]
BANDWIDTHS = (0.02, 0.04, 0.08, 0.16)


def curve(X):
    return np.sin(2 * np.pi * X[:, 0]) + 0.5 * np.cos(5 * np.pi * X[:, 0])


def samples(replicates, rows=200):
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        X = rng.random((rows, 1))
        yield X, curve(X) + rng.normal(0, 0.3, rows)


def error(prediction):
    return np.mean((prediction - curve(GRID)) ** 2)


def bias_orders():
    """Away from the edges, halving the bandwidth divides the bias of k fits by 2^(2k)."""
    X, at = np.linspace(0, 1, 1001)[:, None], np.array([[0.42]])

    def bias(bandwidth, rounds):
        return (sw.KernelBoostRegressor(bandwidth, rounds).fit(X, curve(X)).predict(at) - curve(at))[0]

    return {rounds: np.log2(bias(0.02, rounds) / bias(0.01, rounds)) for rounds in (1, 2, 3)}


def wrong_bandwidths(replicates):
    """One fit needs the right bandwidth. Boosting repairs one that is too wide."""
    return {
        name: [
            np.mean(
                [
                    error(sw.KernelBoostRegressor(h, rounds).fit(*one).predict(GRID))
                    for one in samples(replicates)
                ]
            )
            for h in BANDWIDTHS
        ]
        for name, rounds in (("one fit", 1), ("boosted", "auto"))
    }


def other_learners(replicates):
    """Stumps stop at their best round, which only the true curve reveals. The others tune themselves."""
    stumps = GradientBoostingRegressor(max_depth=1, learning_rate=0.3, n_estimators=300)
    splines = make_pipeline(SplineTransformer(15), RidgeCV(np.logspace(-4, 2, 13)))
    errors = [
        (
            error(sw.KernelBoostRegressor().fit(X, y).predict(GRID)),
            error(splines.fit(X, y).predict(GRID)),
            min(map(error, stumps.fit(X, y).staged_predict(GRID))),
        )
        for X, y in samples(replicates)
    ]
    return dict(
        zip(("boosted kernel", "penalised splines", "boosted stumps"), np.mean(errors, 0), strict=True)
    )


def draw(path, by_bandwidth):
    from matplotlib.figure import Figure

    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    X, y = next(samples(1))
    sw.plots.smooth(sw.KernelBoostRegressor().fit(X, y), X, y, ax=left).plot(GRID, curve(GRID), "k:")
    for name, errors in by_bandwidth.items():
        right.loglog(BANDWIDTHS, errors, "o-", label=name)
    right.set(xlabel="bandwidth", ylabel="squared error")
    right.set_xticks(BANDWIDTHS, map(str, BANDWIDTHS))
    right.set_xticks([], minor=True)
    right.legend()
    figure.savefig(path)


def main(replicates=20, plot=None):
    orders, by_bandwidth, by_learner = bias_orders(), wrong_bandwidths(replicates), other_learners(replicates)
    print("Order of the bias in the bandwidth")
    for rounds, order in orders.items():
        print(f"  {rounds} fit(s): {order:.2f}")
    print("Squared error at bandwidths", *BANDWIDTHS)
    for name, errors in by_bandwidth.items():
        print(f"  {name}:", *(f"{one:.4f}" for one in errors))
    print("Squared error by learner")
    for name, one in by_learner.items():
        print(f"  {name}: {one:.4f}")
    if plot:
        draw(plot, by_bandwidth)
    return orders, by_bandwidth, by_learner


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--plot")
    main(**vars(parser.parse_args()))
