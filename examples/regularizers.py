"""Jiang's seven regularizers against boosting for ever, on a sine in noise of variance 1.

No rule can have a squared error below 1 on fresh responses, and one that interpolates has 2.

python examples/regularizers.py [--replicates N] [--plot FILE]
"""

import argparse

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import stagewise as sw

ROWS, ROUNDS = 200, 300
DESIGN = (np.arange(ROWS)[:, None] + 0.5) / ROWS
MEAN = 1.5 * np.sin(2 * np.pi * DESIGN[:, 0])


def models():
    """Each changes one thing about endless boosting of depth-3 trees."""

    def changed(**one):
        return sw.LSBoostRegressor(**{"n_estimators": ROUNDS, "learning_rate": 1.0, **one})

    stumps = FunctionTransformer(lambda X: (X >= DESIGN.T) * 1.0)
    return {
        "for ever": changed(),
        "stopping": changed(n_estimators="auto"),
        "shrinkage": changed(learning_rate=0.01),
        "randomization": sw.GradientBoostingRegressor(
            n_estimators=ROUNDS, learning_rate=1.0, max_depth=3, subsample=0.03
        ),
        "bagging": changed(n_bags=10),
        "thresholding": make_pipeline(stumps, sw.MatchingPursuit(ROUNDS, threshold="universal")),
        "quantization": changed(estimator="trees", quantize=10),
        "complexity penalty": changed(min_split_gain=np.log(ROWS)),
    }


def draw(path, y, fits, errors):
    from matplotlib.figure import Figure

    figure = Figure((14, 6), layout="constrained")
    for ax, (name, fit) in zip(
        figure.subplots(2, 4, sharex=True, sharey=True).flat, fits.items(), strict=True
    ):
        ax.scatter(DESIGN, y, 6, "0.7")
        ax.plot(DESIGN, fit, linewidth=1)
        ax.plot(DESIGN, MEAN, "k--", linewidth=1)
        ax.set_title(f"{name}: {errors[name]:.2f}")
    figure.suptitle("Squared error on fresh responses. The dashed curve is the optimum, with error 1.")
    figure.savefig(path)


def main(replicates=20, plot=None):
    samples = np.random.default_rng(0).normal(MEAN, 1, (replicates, ROWS))
    fits = {name: [model.fit(DESIGN, y).predict(DESIGN) for y in samples] for name, model in models().items()}
    errors = {name: 1 + np.mean((own - MEAN) ** 2) for name, own in fits.items()}
    for name, error in errors.items():
        print(f"{name:<20}{error:.2f}")
    if plot:
        draw(plot, samples[0], {name: own[0] for name, own in fits.items()}, errors)
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--plot")
    main(**vars(parser.parse_args()))
