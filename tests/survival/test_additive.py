"""Hazard ratios and their bands, against the truth and against Cox's own estimate."""

import numpy as np
import pandas as pd
import pytest

import stagewise as sw


def trial(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.normal(60, 10, rows), "smokes": (random.random(rows) < 0.2) * 1})
    X["arm"] = np.where(random.random(rows) < 0.4, "drug", "placebo")
    risk = 0.05 * X.age + np.log(2) * X.smokes + np.log(0.5) * (X.arm == "drug")
    time = np.sqrt(random.exponential(np.exp(3 - risk)))
    leaves = random.uniform(0, 4, rows)
    return X, pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves})


def test_hazard_ratios_hold_the_truth_in_bands_of_the_classical_width():
    X, y = trial(2000, seed=0)
    model = sw.AdditiveSurvival(pairs=0, n_jobs=1).fit(X, y)
    drug = model.hazard_ratios("arm", ["drug", "placebo"], reference="placebo")
    assert drug.lower[0] < 0.5 < drug.upper[0]
    assert (drug.ratio[1], drug.lower[1], drug.upper[1]) == (1, 1, 1)
    classical = 2 * 1.96 * np.sqrt((1 / y.event.groupby(X.arm).sum()).sum())
    assert np.log(drug.upper[0] / drug.lower[0]) == pytest.approx(classical, rel=0.25)
    age = model.hazard_ratios("age", [70], reference=50)
    assert age.lower[0] < np.e < age.upper[0] < 1.6 * age.lower[0]

    hazards = -np.log(model.predict_survival(pd.concat([X[:1].assign(arm=arm) for arm in drug.x]), 1.0))
    assert hazards[0, 0] / hazards[1, 0] == pytest.approx(drug.ratio[0])
    lines = [" ".join(line.split()) for line in model.summary().splitlines()]
    assert f"arm drug against placebo {drug.ratio[0]:.3g} {drug.lower[0]:.3g} to {drug.upper[0]:.3g}" in lines
    assert any(line.startswith("smokes 1 against 0") for line in lines)
    with pytest.raises(ValueError, match="no level 'Placebo'"):
        model.hazard_ratios("arm", reference="Placebo")


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_times_with_no_noise_are_put_in_order(loss):
    X, _ = trial(300, seed=0)
    y = {"time": np.exp(-X.age / 10), "event": np.ones(300)}
    assert sw.AdditiveSurvival(loss=loss, pairs=0, n_jobs=1).fit(X, y).oof_evaluation_.scores[0].model > 0.98


def test_accelerated_failure_time_gives_time_ratios():
    model = sw.AdditiveSurvival(loss="aft", pairs=0, n_jobs=1).fit(*trial(2000, seed=1))
    drug = model.time_ratios("arm", ["drug"], reference="placebo")
    assert drug.lower[0] < np.sqrt(2) < drug.upper[0]
    assert "Time ratio" in model.summary()
    with pytest.raises(ValueError, match="need loss='cox'"):
        model.hazard_ratios("arm")
