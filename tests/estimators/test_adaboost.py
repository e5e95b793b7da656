from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits, make_blobs, make_classification, make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from stagewise import AdaBoostClassifier, AdaBoostRegressor, theory
from stagewise.classic.medians import weighted_median
from stagewise.learners.systems import bootstrap
from stagewise.learners.trees.system import Trees


def noisy_line(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 1))
    return X, np.where(rng.random(rows) < np.where(X[:, 0] > 0.5, 0.75, 0.25), 1, -1)


def from_counts(points, positives, negatives):
    X = np.repeat(np.vstack([points, points]), [*positives, *negatives], axis=0)
    return X, np.repeat([1, -1], [sum(positives), sum(negatives)])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 3), st.sampled_from([0.3, 1.0]), st.integers(0, 999))
def test_each_round_takes_the_stump_with_the_largest_edge(features, rate, seed):
    rng = np.random.default_rng(seed)
    X, z, own = rng.integers(0, 12, (40, features)), rng.choice([-1, 1], 40), rng.random(40) + 0.1
    model = AdaBoostClassifier(n_estimators=15, learning_rate=rate).fit(X, z, sample_weight=own)
    atoms, before = theory.stump_atoms(X), np.zeros(40)
    for scores, size in zip(model.staged_decision_function(X), model.estimator_weights_, strict=True):
        weight = own * np.exp(-z * before)
        edge = np.abs(atoms @ (weight * z)).max() / weight.sum()
        assert size == pytest.approx(rate * np.arctanh(edge))
        assert (weight * z) @ (scores - before) / weight.sum() == pytest.approx(size * edge)
        before = scores


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_the_training_error_is_bounded_by_the_loss_and_the_span(seed):
    X, z = noisy_line(11, seed)
    model = AdaBoostClassifier(n_estimators=100).fit(X, z)
    margins = np.array(list(model.staged_decision_function(X))) * z
    loss, edges = np.exp(-margins).mean(axis=1), 1 - 2 * model.estimator_errors_
    np.testing.assert_allclose(loss, np.cumprod(np.sqrt(1 - edges**2)))
    assert ((margins <= 0).mean(axis=1) <= loss).all()
    assert (loss <= theory.training_error_bound(1 / 11, np.arange(1, 101))).all()


def test_stumps_become_the_nearest_neighbour_rule_long_before_the_guarantee():
    (X, z), grid = noisy_line(100), np.linspace(-0.1, 1.1, 5001)[:, None]
    model = AdaBoostClassifier(n_estimators=1500).fit(X, z)
    first = next(at for at, stage in enumerate(model.staged_predict(X), 1) if (stage == z).all())
    assert 100 < first < 1500 < theory.nearest_neighbour_rounds(100)
    np.testing.assert_array_equal(model.predict(grid), KNeighborsClassifier(1).fit(X, z).predict(grid))


@pytest.mark.parametrize("rows", [5000, 100_000])
def test_a_few_thousand_values_are_cut_exactly_at_midpoints(rows):
    values = np.sort(np.random.default_rng(0).random(5000))
    X, middle = np.resize(values, rows)[:, None], values[1234:1236].mean()
    model = AdaBoostClassifier(n_estimators=5).fit(X, X[:, 0] > middle)
    assert model.predict([[middle - 1e-12], [middle + 1e-12]]).tolist() == [False, True]
    assert model.n_estimators_ == 1 and "no error" in model.stop_reason_
    assert 5 < model.estimator_weights_[0] < 20


def test_the_error_on_a_fixed_design_keeps_within_its_bounds_and_tends_to_three_eighths():
    X, rng, rounds = np.arange(12.0)[:, None], np.random.default_rng(0), np.array([1, 10, 100])
    errors = []
    for z in np.where(rng.random((120, 12)) < 0.25, 1, -1):
        stages = (
            [z] if (z < 0).all() else list(AdaBoostClassifier(n_estimators=100).fit(X, z).staged_predict(X))
        )
        errors.append(np.where(np.take(stages, rounds - 1, 0, mode="clip") > 0, 0.75, 0.25).mean(axis=1))
    low, high = theory.classification_error_bounds(1 / 11, rounds, 0.25)
    errors = np.mean(errors, axis=0)
    assert ((low <= errors) & (errors <= high)).all()
    assert errors[-1] == pytest.approx(0.375, abs=0.02)


@pytest.mark.parametrize("classes", [2, 4])
def test_scikit_learn_reports_twice_the_step_sizes(classes):
    X, y = make_classification(300, 6, n_informative=4, n_classes=classes, random_state=0)
    tree = DecisionTreeClassifier(max_depth=1)
    ours, peer = (
        kind(tree, n_estimators=30).fit(X, y) for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert isinstance(ours.ensemble_.members, Trees) == (classes == 2)
    np.testing.assert_allclose(2 * ours.estimator_weights_, peer.estimator_weights_)
    np.testing.assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), peer.predict(X))
    by_error = AdaBoostClassifier(n_estimators=30).fit(X, y)
    assert not np.allclose(by_error.estimator_weights_, ours.estimator_weights_)


@pytest.mark.parametrize(("system", "least"), [("stumps", 0.72), ("trees", 0.85)])
def test_samme_on_the_engine_learns_ten_classes(system, least):
    X, y = load_digits(return_X_y=True)
    assert AdaBoostClassifier(system, n_estimators=150).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > least


@pytest.mark.parametrize("system", ["tanh", "gaussian", "experts"])
def test_the_signs_of_smooth_systems_fit_any_labels(system):
    X, z = noisy_line(25)
    np.testing.assert_array_equal(AdaBoostClassifier(system, n_estimators=150).fit(X, z).predict(X), z)


def test_it_stops_itself_near_the_bayes_error():
    (X, z), grid = noisy_line(400), np.linspace(0, 1, 1000)[:, None]
    stopped, endless = (AdaBoostClassifier(n_estimators=n).fit(X, z) for n in ("auto", 3000))
    wrong = [np.mean(model.predict(grid) != np.sign(grid[:, 0] - 0.5)) for model in (stopped, endless)]
    assert wrong[0] < 0.04 and wrong[1] > 0.1


def test_a_bad_model_of_two_classes_is_reversed_and_a_useless_one_is_refused():
    X, contrary = np.arange(12.0)[:, None], DummyClassifier(strategy="constant", constant=0)
    model = AdaBoostClassifier(contrary, n_estimators=5).fit(X, X[:, 0] > 2)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.75) and "chance" in model.stop_reason_
    with pytest.raises(ValueError, match="no better than chance"):
        model.fit(X, np.arange(12) % 3)


@pytest.mark.parametrize("estimator", [None, "trees", DecisionTreeClassifier(max_depth=1)])
def test_case_35_a_learning_rate_of_three(estimator):
    X, y = make_blobs(150, centers=3, cluster_std=2, random_state=0)
    model = AdaBoostClassifier(estimator, n_estimators=200, learning_rate=3).fit(X, y)
    assert np.isfinite(model.estimator_weights_).all()
    assert model.n_estimators_ == 200 or "weak model" in model.stop_reason_
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("estimator", ["trees", DecisionTreeClassifier(max_depth=9)])
def test_case_36_deep_learners(classes, estimator):
    X, y = make_classification(600, n_informative=5, n_classes=classes, flip_y=0.3, random_state=0)
    model = AdaBoostClassifier(estimator, max_depth=7, max_bins=64, n_estimators=40, learning_rate=1.9).fit(
        X, y
    )
    assert (model.feature_importances_ >= 0).all() and model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("options", [{}, {"quantize": 4}, {"estimator": "experts"}])
def test_case_37_the_label_has_the_highest_probability(classes, options):
    X, y = make_blobs(200, centers=classes, cluster_std=4, random_state=0)
    model, X = AdaBoostClassifier(n_estimators=3, **options).fit(X, y), np.vstack([X, X[:, ::-1]])
    for labels, chances in zip(model.staged_predict(X), model.staged_predict_proba(X), strict=True):
        np.testing.assert_array_equal(labels, chances.argmax(axis=1))
    np.testing.assert_allclose(model.predict_proba(X), chances)
    np.testing.assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("quantize", [None, 3])
def test_case_38_scores_sum_to_zero(quantize):
    X, y = make_blobs(60, centers=3, random_state=0)
    scores = AdaBoostClassifier(n_estimators=1, quantize=quantize).fit(X, y).decision_function(X)
    assert scores.shape == (60, 3) and scores.any(axis=1).all()
    np.testing.assert_allclose(scores.sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("options", [{"n_estimators": 200}, {}, {"estimator": "stumps", "n_estimators": 200}])
def test_quantised_scores_reach_the_log_odds_of_cells_on_a_line(options):
    centres = np.array([[0.125], [0.375], [0.625], [0.875]])
    X, z = from_counts(centres, (3, 1, 2, 5), (1, 3, 2, 1))
    X = X + np.random.default_rng(0).uniform(-0.1, 0.1, X.shape)
    model = AdaBoostClassifier(quantize=4, **options).fit(X, z)
    for shift in -0.12, 0, 0.12:
        scores = model.decision_function(centres + shift)
        np.testing.assert_allclose(scores, [0.549306, -0.549306, 0, 0.804719], atol=1e-6)


class Orthants(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        weight = np.ones(len(y)) if sample_weight is None else sample_weight
        edges = theory.orthant_atoms(X) @ (weight * (2 * y - 1))
        self.corner_ = list(product(*map(np.unique, X.T)))[np.abs(edges).argmax()]
        return self

    def predict(self, X):
        return (X >= self.corner_).all(axis=1)


@pytest.mark.parametrize(("estimator", "reach"), [("stumps", 0), (None, 0.549306), (Orthants(), 0.549306)])
def test_on_a_grid_stumps_stay_at_zero_and_richer_atoms_do_not(estimator, reach):
    corners = np.array(list(product([0.25, 0.75], repeat=2)))
    model = AdaBoostClassifier(estimator, quantize=2, n_estimators=300)
    scores = model.fit(*from_counts(corners, (3, 1, 1, 3), (1, 3, 3, 1))).decision_function(corners)
    np.testing.assert_allclose(scores, reach * np.array([1, -1, -1, 1]), atol=1e-6)


@pytest.mark.parametrize(("features", "classes"), [(3, 2), (5, 2), (2, 3)])
def test_cells_reach_their_class_shares_in_any_dimension(features, classes):
    rng = np.random.default_rng(0)
    X, y = rng.random((1500, features)), rng.integers(0, classes, 1500)
    cell = (X > 0.5) @ 2 ** np.arange(features)
    shares = np.array([np.bincount(y[cell == one]) / np.sum(cell == one) for one in cell])
    np.testing.assert_allclose(AdaBoostClassifier(quantize=2).fit(X, y).predict_proba(X), shares, atol=1e-5)


@pytest.mark.parametrize("majority", [1, -1])
def test_pure_cells_diverge_slowly_and_empty_or_balanced_ones_follow_the_majority(majority):
    centres = (np.arange(5)[:, None] + 0.5) / 5
    X, z = from_counts(centres, (0, 2, 0, 1, 9), (3, 2, 0, 2, 1))
    model = AdaBoostClassifier(quantize=5, n_estimators=1000).fit(X, z * majority)
    assert (model.predict(centres) * majority).tolist() == [-1, 1, 1, -1, 1]
    scores = np.array(list(model.staged_decision_function(centres)))[[9, 99, 999]] * majority
    np.testing.assert_allclose(-np.diff(scores[:, 0]), np.log(10), rtol=0.2)
    np.testing.assert_allclose(scores[-1, 1:], np.log([1, 12 / 8, 1 / 2, 9]) / 2, atol=5e-3)


def test_automatic_cells_follow_the_range_of_each_feature():
    X, z = noisy_line(1000)
    plain, moved = (AdaBoostClassifier(quantize="auto").fit(Z, z) for Z in (X * 3 + 5, X * 1e-9))
    assert plain.cells_per_axis_ == 10
    np.testing.assert_allclose(moved.decision_function(X * 1e-9), plain.decision_function(X * 3 + 5))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_draws_and_weighs_as_scikit_learn_does(loss):
    X, y = make_friedman1(200, random_state=0)
    options = {"n_estimators": 25, "learning_rate": 0.5, "loss": loss, "random_state": 3}
    ours, peer = (
        kind(Ridge(), **options).fit(X, y) for kind in (AdaBoostRegressor, ensemble.AdaBoostRegressor)
    )
    assert ours.n_estimators_ == len(peer.estimators_) > 5
    np.testing.assert_allclose(ours.estimator_weights_, peer.estimator_weights_[: ours.n_estimators_])
    np.testing.assert_allclose(list(ours.staged_predict(X)), list(peer.staged_predict(X)))
    np.testing.assert_allclose(ours.predict(X), peer.predict(X))


def test_r2_grows_scikit_learns_tree_on_the_engine():
    X, y = make_friedman1(200, random_state=0)
    X, tree = X.astype(np.float32), DecisionTreeRegressor(max_depth=2)
    kinds = AdaBoostRegressor, ensemble.AdaBoostRegressor
    ours, peer = (kind(tree, n_estimators=1, random_state=0).fit(X, y) for kind in kinds)
    assert isinstance(ours.ensemble_.members, Trees)
    np.testing.assert_allclose(np.unique(ours.predict(X)), np.unique(peer.predict(X)))
    assert np.isclose(ours.predict(X), peer.predict(X)).mean() > 0.97


def test_r2_keeps_a_first_bad_model_or_a_perfect_one_and_stops():
    X = np.repeat([[0.0], [1]], 20, axis=0)
    bad = AdaBoostRegressor(DummyRegressor(), n_estimators=10).fit(X, X[:, 0])
    assert bad.n_estimators_ == 1 and "one half" in bad.stop_reason_
    perfect = AdaBoostRegressor(n_estimators=10).fit(X, X[:, 0] / 3)
    assert perfect.n_estimators_ == 1 and perfect.predict([[1]]) == pytest.approx(1 / 3)


def test_r2_is_judged_by_its_median():
    X, y = make_friedman1(300, random_state=0)
    model = AdaBoostRegressor(n_estimators=20).fit(X[:200], y[:200], eval_set=(X[200:], y[200:]))
    halves = [np.mean((stage - y[200:]) ** 2) / 2 for stage in model.staged_predict(X[200:])]
    np.testing.assert_allclose(model.history_["held_out"], halves)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 30), st.integers(1, 20), st.sampled_from([1e-300, 1, 1e307]), st.integers(0, 999))
def test_the_weighted_median(models, rows, scale, seed):
    rng = np.random.default_rng(seed)
    values, sizes = rng.integers(-9, 9, (models, rows)) * scale, rng.integers(1, 4, models) * 1.0
    expected = np.quantile(values, 0.5, axis=0, weights=sizes, method="inverted_cdf")
    np.testing.assert_array_equal(weighted_median(values, sizes), expected)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([0, 1e-170, 0.3, 1, 50]), min_size=1).filter(any), st.integers(0, 999))
def test_the_bootstrap_counts_numpys_draws(weight, seed):
    weight = np.array(weight, float)
    drawn = np.random.RandomState(seed).choice(len(weight), 50, p=weight / weight.sum())
    counts = bootstrap(weight, 50, np.random.RandomState(seed))
    np.testing.assert_array_equal(counts, np.bincount(drawn, minlength=len(weight)))
