"""How regularized boosting improves as the sample grows, while endless boosting does not (Jiang 2001).

python examples/jiang_rates.py [--replicates N] [--plot FILE]
"""

import argparse

import numpy as np
from scipy.fft import idct

import stagewise as sw

SIZES, ATOMS = (64, 256, 1024, 4096), 4


def orthogonal_risks(size, replicates, rng):
    """Mean squared errors for a signal of four cosines in unit noise, and what theory says of them."""
    coefficients = np.zeros(size)
    coefficients[:ATOMS] = np.sqrt(size)
    mean = idct(coefficients, norm="ortho")

    def risk(**stop):
        fits = [sw.denoise(rng.normal(mean), basis="cosine", **stop) for _ in range(5 * replicates)]
        return np.mean((fits - mean) ** 2)

    return {
        "for ever": risk(n_estimators=size),
        "universal threshold": risk(sigma=1),
        "theory: at most 2 log n × oracle": sw.theory.oracle_bound(coefficients, 1),
        "J rounds": risk(n_estimators=ATOMS - 1),  # the constant is kept without a round
        "theory: Jσ²/n": sw.theory.sparse_risk(ATOMS, size, 1),
    }


def chance(X):
    return 0.5 + 0.35 * np.sin(7 * X).prod(axis=1)


def excess_errors(size, replicates, rng, features=2):
    """The error rate above the Bayes rule's, with class probabilities that are smooth and not additive."""
    grid = rng.random((4000, features))

    def excess(model, samples):
        total = 0.0
        for X in rng.random((samples, size, features)):
            wrong = model.fit(X, rng.random(size) < chance(X)).predict(grid) != (chance(grid) > 0.5)
            total += np.mean(wrong * np.abs(2 * chance(grid) - 1))
        return total / samples

    endless = sw.AdaBoostClassifier("trees", max_depth=10, max_bins=255, n_estimators=100)
    return {
        "for ever": excess(endless, 1 + replicates // 4),
        "quantised": excess(sw.AdaBoostClassifier(quantize="auto", n_estimators=20), replicates),
        "theory: at least as steep as n^(-1/4)": sw.theory.quantized_rate(size, features) / 3,
    }


def draw(path, tables):
    from matplotlib.figure import Figure

    figure = Figure((12, 5.5), layout="constrained")
    for ax, (title, table) in zip(figure.subplots(1, 2), tables.items(), strict=True):
        for name, values in table.items():
            if name.startswith("theory"):
                ax.loglog(SIZES, values, "--", color=ax.lines[-1].get_color(), label=name)
            else:
                ax.loglog(SIZES, values, "o-", label=name)
        ax.set(xlabel="points", title=title)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, frameon=False)
    figure.savefig(path)


def main(replicates=20, plot=None):
    rng, tables = np.random.default_rng(0), {}
    for title, measure in (
        ("Risk of orthogonal boosting", orthogonal_risks),
        ("Excess error of AdaBoost", excess_errors),
    ):
        rows = [measure(size, replicates, rng) for size in SIZES]
        tables[title] = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        print(f"{title:<40}", *(f"{f'n = {size}':>9}" for size in SIZES))
        for name, values in tables[title].items():
            print(f"  {name:<38}", *(f"{value:9.4f}" for value in values))
    if plot:
        draw(plot, tables)
    return tuple(tables.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--plot")
    main(**vars(parser.parse_args()))
