"""What the default model claims about itself holds on fresh rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

import stagewise as sw

WORDS = np.array(
    ["".join(word) for word in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (3000, 6))]
)


def draw(rows, columns, signal, kinds, random):
    """A table, and a score of which only a weak part can be learned."""
    numbers = random.normal(size=(rows, columns))
    X = pd.DataFrame(numbers).add_prefix("x")
    score = signal * (numbers[:, 0] + numbers[:, 0] * numbers[:, 1] / 2)
    if "categories" in kinds:
        codes = random.integers([3, 8, 15, 40, 400], size=(rows, 5))
        X[list("abcde")] = codes.astype(str)
        score += signal * np.sin(codes[:, 3])
    if "text" in kinds:  # common words, of which some matter, and rare ones that a model could memorise
        words = np.minimum(random.zipf(1.2, size=(rows, 6)), len(WORDS)) - 1
        X["note"] = [" ".join(WORDS[own]) for own in words]
        score += 3 * signal * np.sin(words[:, :3]).sum(axis=1)
    if "ids" in kinds:
        X["id"] = random.integers(2**60, size=rows).astype(str)
    return X, score + random.normal(size=rows)


def row_losses(y, predicted):
    if y.dtype == bool:
        return -np.log(predicted[np.arange(len(y)), y.astype(int)])
    return (predicted - y) ** 2


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    shape=st.sampled_from([(30, 2), (30, 300), (100, 20), (150, 150), (400, 5), (400, 30), (1000, 12)]),
    signal=st.sampled_from([0, 0.3]),
    kinds=st.sets(st.sampled_from(["categories", "ids", "copies", "text"])),
    classes=st.booleans(),
    seed=st.integers(0, 1000),
)
@example(shape=(60, 3000), signal=0, kinds=set(), classes=True, seed=0)
@example(shape=(3000, 8), signal=0.3, kinds={"categories", "ids", "copies"}, classes=False, seed=0)
@example(shape=(400, 2), signal=0.3, kinds={"text", "copies"}, classes=False, seed=0)
@example(shape=(1000, 2), signal=0.3, kinds={"text"}, classes=True, seed=0)
def test_the_out_of_fold_loss_is_no_lower_than_on_fresh_rows(shape, signal, kinds, classes, seed):
    rows, columns = shape
    random = np.random.default_rng(seed)
    X, y = draw(rows, columns, signal, kinds, random)
    new, truth = draw(2000, columns, signal, kinds, random)
    if classes:
        y, truth = y > 0, truth > 0
    chosen = np.tile(np.arange(rows), 2 if "copies" in kinds else 1)
    model = (sw.StagewiseClassifier if classes else sw.StagewiseRegressor)(n_jobs=1)
    model.fit(X.iloc[chosen], y[chosen])
    claimed = row_losses(y, model.oof_prediction_[:rows])
    fresh = row_losses(truth, model.predict_proba(new) if classes else model.predict(new))
    # The spread of the base rate, which is fitted to all rows, is of the order of 1 / rows.
    error = np.sqrt(max(claimed.var(), fresh.var()) * (1 / rows + 1 / len(fresh))) + fresh.mean() / rows
    assert claimed.mean() > fresh.mean() - 3 * error


def test_wide_noise_is_not_taken_for_signal():
    areas = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(400, 2000)), np.arange(400) % 2 == 0
        model = sw.StagewiseClassifier().fit(X[:100], y[:100])
        areas.append(roc_auc_score(y[:100], model.oof_prediction_[:, 1]))
        assert log_loss(y[100:], model.predict_proba(X[100:])) < 0.72
    assert np.mean(areas) < 0.6


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_get_no_more_confidence_than_the_rows_support(classes):
    y = np.arange(210) % classes
    X = np.random.default_rng(0).normal(size=(210, 3)) + 8 * y[:, None]
    model = sw.StagewiseClassifier().fit(X, y)
    chances = model.predict_proba(X)
    assert model.score(X, y) == 1 and chances.min() >= 0.99 / (210 * classes)
    np.testing.assert_allclose(model.explain(X).sum(axis=1), model.predict_raw(X), atol=1e-8)


def test_swapped_labels_give_the_mirrored_model():
    X, y = draw(253, 10, 1, set(), np.random.default_rng(0))
    one, other = (sw.StagewiseClassifier().fit(X, labels).predict_proba(X) for labels in (y > 0.6, y <= 0.6))
    assert np.abs(one - other[:, ::-1]).mean() < 0.01


@pytest.mark.parametrize("time", [None, "day"])
@pytest.mark.parametrize("drift", [0, 1])
def test_the_scores_through_time_are_no_lower_than_on_fresh_rows(time, drift):
    """A panel in no order, whose rows of one day share a shock that later rows cannot know."""
    random = np.random.default_rng(drift)
    shocks = random.normal(size=130)

    def panel(days):
        X, y = draw(len(days), 3, 0.3, {"categories"}, random)
        X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
        return X, y + shocks[days] + drift * days / 20

    X, y = panel(random.integers(100, size=600))
    model = sw.StagewiseRegressor(time=time, n_jobs=1).fit(X, y)
    claimed = {metric: scores for metric, *scores in model.time_scores_.lines([])}["RMSE"]
    for score, days in zip(claimed, [(0, 100), (100, 115)], strict=True):
        new, truth = panel(random.integers(*days, size=2000))
        assert score > 0.85 * np.sqrt(row_losses(truth, model.predict(new)).mean())
    assert claimed[1] > 1.3  # noise and shocks alone give the root of 2
    if time:
        assert np.nanmean(row_losses(y, model.oof_prediction_)) > 1.3**2
