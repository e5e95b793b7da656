"""The survival estimators, on tables whose true curves are known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import stagewise as sw

KINDS = [sw.StagewiseSurvival, sw.GradientBoostingSurvival, sw.AdditiveSurvival]
TIMES = np.array([0.2, 0.5, 1.0, 1.5])


def cohort(rows, seed=0):
    """Columns, targets, true log hazard ratios, and the uncensored times. Survival is exp(-e^risk t²)."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=["age", "dose", "noise"])
    X["arm"] = random.choice(["placebo", "drug"], rows)
    risk = (X.age - 0.5 * X.dose - 0.7 * (X.arm == "drug")).to_numpy()
    time = np.sqrt(random.exponential(np.exp(-risk)))
    leaves = random.uniform(0, 4, rows)
    return X, pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves}), risk, time


def curve_error(model):
    X, _, risk, _ = cohort(1000, seed=9)
    return np.abs(model.predict_survival(X, TIMES) - np.exp(-np.outer(np.exp(risk), TIMES**2))).mean()


def trees(**parameters):
    return sw.GradientBoostingSurvival(**{"max_depth": 2, "cv": 3, "n_jobs": 1} | parameters)


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    X, y, *_ = cohort(800)
    return request.param(n_jobs=1, cv=3).fit(X, y)


def test_risks_curves_and_medians_are_near_the_truth(fitted):
    X, y, risk, _ = cohort(1000, seed=9)
    assert fitted.score(X, y) > sw.concordance_index(y, risk) - 0.04
    assert curve_error(fitted) < 0.08
    assert np.median(np.abs(np.log(fitted.predict_median(X) / np.sqrt(np.log(2) / np.exp(risk))))) < 0.2
    assert fitted.predict_survival(X[:2], [0, 1e6]).round(6).tolist() == [[1, 0], [1, 0]]
    concordance, brier = fitted.oof_evaluation_.scores
    assert concordance.model > 0.7
    assert brier.model < 0.8 * brier.constant


def test_saving_explaining_and_onnx_agree_with_the_model(fitted, tmp_path):
    import onnxruntime

    X = cohort(30, seed=9)[0]
    fitted.save(tmp_path / "survival.model")
    for copy in sw.load(tmp_path / "survival.model"), pickle.loads(pickle.dumps(fitted)):
        np.testing.assert_array_equal(copy.predict_survival(X, TIMES), fitted.predict_survival(X, TIMES))
    np.testing.assert_allclose(fitted.explain(X).sum(axis=1), fitted.predict(X), atol=1e-4)
    session = onnxruntime.InferenceSession(sw.to_onnx(fitted).SerializeToString())
    (risk,) = session.run(None, {one.name: X[one.name].to_numpy() for one in session.get_inputs()})
    np.testing.assert_allclose(risk, fitted.predict(X), atol=1e-4)


def test_threads_do_not_change_the_model(fitted):
    X, y, *_ = cohort(800)
    other = clone(fitted).set_params(n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(other.predict_survival(X, TIMES), fitted.predict_survival(X, TIMES))


def test_shards_grow_the_trees_of_one_thread(monkeypatch):
    from stagewise.learners.trees.sharded import ShardedLearner

    shards = []
    fit = ShardedLearner.fit
    monkeypatch.setattr(
        ShardedLearner, "fit", lambda self, *a: shards.append(len(self.learners)) or fit(self, *a)
    )
    X, y, *_ = cohort(100_000)
    one, two = (trees(n_estimators=4, cv=None, subsample=0.8, n_jobs=n).fit(X, y) for n in (1, 2))
    assert shards == [2] * 4
    np.testing.assert_array_equal(one.predict_survival(X[:50], TIMES), two.predict_survival(X[:50], TIMES))


def test_overfitted_trees_still_give_honest_curves():
    X, y, *_ = cohort(400)
    model = sw.GradientBoostingSurvival(n_estimators=60, learning_rate=0.5, n_jobs=1).fit(X, y)
    assert model.n_estimators_ == 60
    assert model.task_.curves.slope < 0.5
    assert curve_error(model) < 0.14


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_delayed_entry_removes_the_bias_of_late_entrants(loss):
    X, _, _, time = cohort(4000)
    entry = np.random.default_rng(1).uniform(-0.3, 1.5, len(X)).clip(min=0)
    y = pd.DataFrame({"time": time, "event": True, "entry": entry})[time > entry]
    X = X[time > entry]
    assert (
        curve_error(trees(loss=loss).fit(X, y))
        < 0.06
        < curve_error(trees(loss=loss).fit(X, y[["time", "event"]]))
    )


@pytest.mark.parametrize("kind", KINDS)
def test_times_that_are_known_only_between_visits(kind):
    X, _, _, time = cohort(1000)
    upper = np.ceil(time * 2) / 2
    y = {"lower": np.minimum(upper - 0.5, 2), "upper": np.where(upper > 2, np.nan, upper)}
    model = kind(n_jobs=1, cv=3).fit(X, y)
    assert curve_error(model) < 0.08
    loss = model.oof_evaluation_.scores[1]
    assert loss.metric == "Log loss"
    assert loss.model < loss.constant


def test_a_weight_counts_as_repeated_rows():
    X, y, *_ = cohort(200)
    weight = np.resize([1, 0, 1, 3, 1], 200)
    rows = np.repeat(np.arange(200), weight)
    weighted = trees(n_estimators=5).fit(X.round(), y, sample_weight=weight)
    repeated = trees(n_estimators=5).fit(X.round().iloc[rows], y.iloc[rows])
    np.testing.assert_allclose(weighted.predict(X.round()), repeated.predict(X.round()), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_constraint_is_on_the_risk(kind):
    X, y, *_ = cohort(300)
    model = kind(monotonic_cst={"age": 1, "dose": 1}, n_jobs=1, cv=2).fit(X, y)
    assert (model.predict(X.assign(dose=X.dose + 1)) >= model.predict(X) - 1e-9).all()
    assert (model.predict(X.assign(age=X.age + 1)) - model.predict(X)).mean() > 0.3


def test_noise_ids_and_large_categories_give_no_confidence():
    _, y, *_ = cohort(400)
    random = np.random.default_rng(1)
    X = pd.DataFrame(random.normal(size=(400, 3)), columns=list("abc"))
    X["clinic"] = random.integers(0, 60, 400).astype(str)
    X["id"] = np.arange(400)
    follow_up = np.linspace(2, 0.05, 400)  # later ids are followed for less time, which says nothing of risk
    y = pd.DataFrame({"time": np.minimum(y.time, follow_up), "event": y.event & (y.time < follow_up)})
    model = sw.StagewiseSurvival(n_jobs=1, cv=3).fit(X, y)
    assert any("'id' looks like an id" in note for note in model.notes_)
    assert model.predict_survival(X, [0.7]).std() < 0.03


def test_every_form_of_the_targets_gives_one_model():
    X, y, *_ = cohort(100)
    expected = trees().fit(X, y).predict(X)
    forms = [
        np.rec.fromarrays([y.event, y.time], names=["Status", "Survival_in_days"]),
        y.to_records(index=False),
        pl.DataFrame({"event": y.event.astype(int).to_numpy(), "time": y.time.to_numpy()}),
        y.assign(entry=0),
        {"lower": y.time, "upper": np.where(y.event, y.time, np.inf)},
    ]
    for form in forms:
        np.testing.assert_array_equal(trees(loss="cox").fit(X, form).predict(X), expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ({"time": [1, -2, 3], "event": [1, 1, 0]}, "cannot be negative.*'time' is in 1 of 3 rows"),
        ({"time": [1, 2, 3], "event": [0, 0, 0]}, "no events"),
        ({"time": [1, 2, 3], "event": [1, 1, 0], "entry": [0, 2.5, 1]}, "entry after the exit in 1 of 3"),
        ({"time": [1, 2, 3], "event": [1, 2, 1]}, "'event' must be 1 or True"),
        ({"time": [1, 2, 3], "event": ["dead", "alive", "dead"]}, "'event' must be 1 or True"),
        ({"time": [1, np.nan, 3], "event": [1, 1, 0]}, "'time' is missing"),
        ({"time": [1, 2], "event": [1, 1]}, "inconsistent numbers"),
        ({"time": [1, 2, 3], "status": [1, 1, 0]}, r"Its columns are \['time', 'status'\]"),
        ({"lower": [1, 2, 3], "upper": [2, 1, 4]}, "lower time above"),
        ({"lower": [1, None, 3], "upper": [2, None, 4]}, "neither"),
        ({"lower": [1, 0, 3], "upper": [2, 0, 4]}, "events after time 0"),
        (np.ones((3, 2)), "no named columns"),
        ([1, 2, 3], "no named columns"),
    ],
)
def test_bad_targets_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        trees().fit(np.arange(3.0)[:, None], y)


def test_other_bad_input_is_named():
    X, y, *_ = cohort(60)
    with pytest.raises(ValueError, match="needs exact times"):
        trees(loss="cox").fit(X, {"lower": y.time, "upper": y.time + 1})
    with pytest.raises(ValueError, match="no events: every row with a positive weight"):
        trees().fit(X, y, sample_weight=~y.event)
    with pytest.raises(ValueError, match=r"\(eval_set\) has no events"):
        trees(cv=None).fit(X, y, eval_set=(X, y.assign(event=False)))
    with pytest.raises(ValueError, match="times cannot be negative"):
        trees().fit(X, y).predict_survival(X, [-1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_a_single_event(kind, loss):
    X, y, *_ = cohort(40)
    model = kind(loss=loss, n_jobs=1).fit(X, y.assign(event=np.arange(40) == 7))
    assert 0.9 < model.predict_survival(X, [y.time.median()]).mean() <= 1


def test_pipelines_cross_validation_scorers_and_eval_set():
    X, y, *_ = cohort(400)
    X = X.drop(columns="arm")
    assert cross_val_score(make_pipeline(StandardScaler(), trees(cv=KFold(2))), X, y, cv=2).min() > 0.68
    by_score = trees(scoring=make_scorer(sw.concordance_index)).fit(X, y)
    assert -0.9 < by_score.members_[0].loss < -0.7
    assert curve_error(trees(cv=None).fit(*cohort(600)[:2], eval_set=cohort(400, seed=1)[:2])) < 0.08


def test_an_offset_enters_the_curves_and_a_compact_model_keeps_them():
    X, y, risk, _ = cohort(500)
    model = sw.StagewiseSurvival(offset="known", n_jobs=1, cv=2).fit(X.assign(known=risk), y)
    for one in model, model.compact(X.assign(known=risk), n_estimators=5):
        found = one.predict_survival(X.assign(known=risk), TIMES)
        assert np.abs(found - np.exp(-np.outer(np.exp(risk), TIMES**2))).mean() < 0.04


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "check",
    "estimator_cloneable estimator_repr no_attributes_set_in_init parameters_default_constructible "
    "get_params_invariance estimators_unfitted do_not_raise_errors_in_init_or_set_params valid_tag_types "
    "set_params mixin_order requires_y_none".split(),
)
def test_the_checks_of_scikit_learn_that_need_no_numeric_target(kind, check):
    getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())
