"""Test curves, densities and signals with known truth."""

import numpy as np
from scipy.stats import norm

CURVES = {
    "sine": (lambda x: np.sin(2 * np.pi * x), 0.3),
    "bump": (lambda x: np.sin(8 * x - 4) + 2 * np.exp(-16 * (4 * x - 2) ** 2), 0.3),
    "quartic": (lambda x: 1 - 48 * x + 218 * x**2 - 315 * x**3 + 145 * x**4, 0.5),
    "doppler": (lambda x: np.sqrt(x * (1 - x)) * np.sin(2.25 * np.pi / (x + 0.125)), 0.2),
}
OTHER_CURVES = {
    "line": (lambda x: 2 * x, 0.5),
    "kink": (lambda x: 4 * np.abs(x - 0.4), 0.3),
    "jump": (lambda x: 1.0 * (x > 0.6), 0.2),
}

# Marron and Wand's normal mixtures, by their number: weights, means and deviations.
_THIRDS = (2 / 3) ** np.arange(8)
DENSITIES = {
    1: ([1.0], [0.0], [1.0]),
    2: ([0.2, 0.2, 0.6], [0, 1 / 2, 13 / 12], [1, 2 / 3, 5 / 9]),
    4: ([2 / 3, 1 / 3], [0, 0], [1, 0.1]),
    6: ([0.5, 0.5], [-1, 1], [2 / 3, 2 / 3]),
    10: ([0.5] + [0.1] * 5, [0, -1, -0.5, 0, 0.5, 1], [1] + [0.1] * 5),
}
OTHER_DENSITIES = {
    3: ([1 / 8] * 8, 3 * (_THIRDS - 1), _THIRDS),
    5: ([0.1, 0.9], [0, 0], [1, 0.1]),
    8: ([0.75, 0.25], [0, 1.5], [1, 1 / 3]),
}


def draw(mixture, rows, rng):
    weights, means, deviations = map(np.array, mixture)
    part = rng.choice(len(weights), rows, p=weights)
    return rng.normal(means[part], deviations[part])


def truth(mixture, x):
    """The density and the cdf."""
    weights, means, deviations = mixture
    each = norm(means, deviations)
    return each.pdf(x[:, None]) @ weights, each.cdf(x[:, None]) @ weights


def signal(name, length):
    """One of Donoho and Johnstone's signals, with deviation 7."""
    import pywt

    values = pywt.data.demo_signal(name, length)[:length]
    return 7 * values / values.std()
