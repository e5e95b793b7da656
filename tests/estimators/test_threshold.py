import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import metrics
from sklearn.base import clone

import stagewise as sw
from stagewise.tasks.classification import Classes
from stagewise.tasks.metrics import Predicted
from stagewise.tasks.thresholds import best_threshold

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1500, 3))
Y = (RANDOM.logistic(size=1500) < X[:, 0] - 3).astype(int)
WORDS = np.array(["No", "Yes"])[Y]


def trees(**parameters):
    return sw.GradientBoostingClassifier(**{"n_estimators": 20, "max_depth": 2, "n_jobs": 1} | parameters)


def best_f1(y, chances, weight=None):
    precision, recall, _ = metrics.precision_recall_curve(y, chances, sample_weight=weight)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))


def test_a_probability_decides_everywhere(tmp_path):
    model = trees(threshold=0.1, cv=3).fit(X, WORDS)
    wanted = np.where(model.predict_proba(X)[:, 1] > 0.1, "Yes", "No")
    assert model.threshold_ == 0.1 and 50 < (wanted == "Yes").sum() < 1000
    assert_array_equal(model.predict(X), wanted)
    assert_array_equal([model.predict(row[None])[0] for row in X[:50]], wanted[:50])
    assert_array_equal(list(model.staged_predict(X))[-1], wanted)
    assert model.score(X, WORDS) == (wanted == WORDS).mean()
    model.save(tmp_path / "model")
    assert_array_equal(sw.load(tmp_path / "model").predict(X), wanted)
    session = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString())
    assert_array_equal(session.run(["label"], {"X": X})[0], wanted)

    flagged = model.oof_prediction_[:, 1] > 0.1
    assert_array_equal(model.oof_evaluation_.confusion.counts, metrics.confusion_matrix(Y, flagged))
    scores = {score.metric: score.model for score in model.oof_evaluation_.scores}
    for name in "Accuracy", "Precision", "Recall", "F1":
        assert scores[name] == pytest.approx(getattr(metrics, f"{name.lower()}_score")(Y, flagged))


@pytest.mark.parametrize(
    "model", [trees(), sw.AdditiveClassifier(pairs=0), sw.StagewiseClassifier()], ids=type
)
def test_a_score_is_maximised_out_of_fold(model):
    model = clone(model).set_params(threshold="f1", cv=2, n_jobs=1).fit(X, WORDS)
    chances = model.oof_prediction_[:, 1]
    assert metrics.f1_score(Y, chances > model.threshold_) > best_f1(Y, chances) - 0.005
    assert model.threshold_ not in chances and len(str(model.threshold_)) <= 6
    assert_array_equal(model.predict(X) == "Yes", model.predict_proba(X)[:, 1] > model.threshold_)


def test_an_eval_set_chooses_with_its_weights_and_without_the_classes():
    weight = RANDOM.uniform(0.2, 5, 700)
    model = trees(threshold="f1", class_weight="balanced")
    model.fit(X[:800], Y[:800], eval_set=(X[800:], Y[800:], weight))
    found = metrics.f1_score(Y[800:], model.predict(X[800:]), sample_weight=weight)
    assert found > best_f1(Y[800:], model.predict_proba(X[800:])[:, 1], weight) - 0.005


def test_a_scorer_sees_the_users_labels():
    labels = np.where(Y, "fraud", "ok")
    model = trees(threshold=metrics.make_scorer(metrics.f1_score, pos_label="fraud"), cv=2).fit(X, labels)
    ok = model.oof_prediction_[:, 1]
    assert metrics.f1_score(Y, ok <= model.threshold_) > best_f1(Y, -ok) - 0.01


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 19), st.booleans(), st.integers(1, 5)), max_size=30))
def test_no_cut_is_better(rows):
    steps, y, weight = np.array([(10, False, 1), (10, True, 1), *rows], float).T
    chances = steps / 20
    held_out = Predicted(y[None], np.column_stack([1 - chances, chances]), weight)
    threshold = best_threshold("f1", np.arange(2), held_out)
    assert threshold not in chances
    found = metrics.f1_score(y, chances > threshold, sample_weight=weight)
    assert found == pytest.approx(best_f1(y, chances, weight))


@pytest.mark.parametrize(
    ("threshold", "y", "message"),
    [
        (1.0, Y, "above 0 and below 1"),
        (True, Y, "above 0 and below 1"),
        ("f2", Y, "such as 'f1'"),
        ("roc_auc", Y, "cannot choose a threshold"),
        ("f1", Y, "held-out rows, and this fit has none"),
        (0.2, np.arange(1500) % 3, "has 3 classes"),
        (0.2, np.column_stack([Y, Y]), "2 columns of labels"),
    ],
)
def test_refusals(threshold, y, message):
    with pytest.raises(ValueError, match=message):
        trees(threshold=threshold).fit(X, y)


def test_only_two_classes_have_a_threshold():
    assert trees().fit(X, Y).threshold_ == 0.5
    assert not hasattr(trees(n_estimators=1).fit(X, np.arange(1500) % 3), "threshold_")
    with pytest.raises(ValueError, match="threshold is not valid"):
        Classes(np.arange(3), threshold=0.2)
