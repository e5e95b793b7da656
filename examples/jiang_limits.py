"""Where boosting ends up if nothing holds it back (Jiang 2001).

python examples/jiang_limits.py [--replicates N] [--plot FILE]
"""

import argparse

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import stagewise as sw

ROUNDS, SIGMA = 500, 0.5
DESIGN = (np.arange(40)[:, None] + 0.5) / 40
GRID = (np.arange(2000)[:, None] + 0.5) / 2000


def chance(X):
    return np.where(X[:, 0] > 0.5, 0.75, 0.25)


def labels(X, rng):
    return rng.random(len(X)) < chance(X)


def stages(model):
    """The fit on the design after each round. One that ended early stays as it was."""
    return np.take(list(model.staged_predict(DESIGN)), np.arange(ROUNDS), axis=0, mode="clip")


def regression_errors(replicates, rng):
    """The squared error on fresh responses, by round. It dips, and then rises to 2σ²."""
    mean, model = np.sin(2 * np.pi * DESIGN[:, 0]), sw.LSBoostRegressor(n_estimators=ROUNDS)
    fits = [stages(model.fit(DESIGN, rng.normal(mean, SIGMA))) for _ in range(replicates)]
    return SIGMA**2 + np.mean((np.array(fits) - mean) ** 2, axis=(0, 2))


def classification_errors(replicates, rng):
    """The error rate on fresh labels, by round. It rises to 0.375, where 0.25 is possible."""
    model = sw.AdaBoostClassifier(n_estimators=ROUNDS)
    fits = [stages(model.fit(DESIGN, labels(DESIGN, rng))) for _ in range(replicates)]
    return np.where(fits, 1 - chance(DESIGN), chance(DESIGN)).mean(axis=(0, 2))


def limiting_rules(X, z, cells=5):
    """On a grid: AdaBoost's scores and the rule that they reach, without and with quantization."""
    plain = sw.AdaBoostClassifier(n_estimators=4 * ROUNDS).fit(X, z)
    quantized = sw.AdaBoostClassifier(quantize=cells).fit(X, z)
    cell, query = ((points[:, 0] * cells).astype(int) for points in (X, GRID))
    log_odds = sw.theory.cell_log_odds(np.bincount(cell, z), np.bincount(cell, ~z))[query]
    return {
        "nearest neighbour": (plain.decision_function(GRID), KNeighborsClassifier(1).fit(X, z).predict(GRID)),
        "histogram": (quantized.decision_function(GRID), log_odds > 0),
    }


def draw(path, curves, rules, X, z):
    from matplotlib.figure import Figure

    figure = Figure((12, 7), layout="constrained")
    top, bottom = figure.subplots(2, 2)
    for ax, (name, (errors, best, limit)) in zip(top, curves.items(), strict=True):
        ax.semilogx(np.arange(1, ROUNDS + 1), errors, label="boosting")
        ax.axhline(limit, color="C3", linestyle="--", label=f"limit, {limit:g}")
        ax.axhline(best, color="C2", linestyle=":", label=f"optimum, {best:g}")
        ax.set(xlabel="rounds", ylabel="error on fresh responses", title=name)
        ax.legend()
    for ax, (name, (score, rule)) in zip(bottom, rules.items(), strict=True):
        reach = 1.2 * np.abs(score).max()
        ax.fill_between(GRID[:, 0], -reach, reach, where=rule, color="C1", alpha=0.25, linewidth=0)
        ax.plot(GRID, score, X, np.where(z, reach, -reach), "k|")
        ax.axhline(0, color="0.5", linewidth=0.5)
        ax.set(xlabel="x", ylabel="AdaBoost's score", title=f"Shaded: where the {name} rule says +1")
    figure.savefig(path)


def main(replicates=100, plot=None):
    rng, theory = np.random.default_rng(0), sw.theory
    X = rng.random((75, 1))
    z, p = labels(X, rng), chance(DESIGN)
    curves = {
        "Least squares": (regression_errors(replicates, rng), SIGMA**2, theory.regression_limit(SIGMA)),
        "AdaBoost": (
            classification_errors(replicates, rng),
            theory.bayes_error(p),
            theory.classification_limit(p),
        ),
    }
    for name, (errors, best, limit) in curves.items():
        print(f"{name}: {errors.min():.3f} at round {errors.argmin() + 1}, and {errors[-1]:.3f} at the end")
        print(f"  the optimum is {best:g} and the limit {limit:g}")
    rules = limiting_rules(X, z)
    agreement = {name: np.mean((score > 0) == rule) for name, (score, rule) in rules.items()}
    for name, share in agreement.items():
        print(f"Agreement with the {name} rule: {share:.1%}")
    if plot:
        draw(plot, curves, rules, X, z)
    return curves, agreement


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--plot")
    main(**vars(parser.parse_args()))
