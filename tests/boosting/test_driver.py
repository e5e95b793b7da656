"""`callbacks`, `eval_set`, `verbose` and `cv` mean the same for every estimator that stops itself."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import stagewise as sw

NAMES = """StagewiseRegressor GradientBoostingRegressor GradientBoostingClassifier AdditiveRegressor
AdaBoostClassifier AdaBoostRegressor LSBoostRegressor MatchingPursuit""".split()


@pytest.fixture(params=NAMES)
def case(request):
    random = np.random.default_rng(0)
    X = random.normal(size=(180, 3))
    y = X @ [2, -1, 0.5] + random.normal(size=180)
    model = getattr(sw, request.param)(n_jobs=1)
    return model, X, y > 0 if "Classifier" in request.param else y


def first_pass(model, X, y, **arguments):
    """Return the held-out losses of the first three rounds."""
    heard = []
    model.fit(X, y, callbacks=lambda progress: heard.append(progress) or len(heard) == 3, **arguments)
    assert [progress.round for progress in heard] == [1, 2, 3]
    assert np.isfinite([progress.loss for progress in heard]).all()
    return [progress.loss for progress in heard]


def test_a_callback_stops_the_fit_and_leaves_a_model(case):
    model, X, y = case
    first_pass(model, X, y)
    assert 1 <= model.n_estimators_ <= 3
    assert model.score(X, y) > 0


def test_watching_changes_nothing(case, capsys):
    model, X, y = case
    plain = model.set_params(cv=2).fit(X, y).predict(X)
    assert capsys.readouterr().err == ""
    heard = []
    model.set_params(verbose=1).fit(X, y, callbacks=[heard.append])
    shown = capsys.readouterr()
    np.testing.assert_array_equal(model.predict(X), plain)
    assert shown.out == ""
    assert heard[0].member in shown.err
    assert "held-out loss" in shown.err


def test_an_eval_set_is_scored_and_never_fitted(case):
    model, X, y = case
    losses = []
    predictions = []
    for rows in slice(120, 150), slice(150, 180):
        stop = lambda progress: losses.append(progress.loss) or True  # noqa: E731
        model.fit(X[:120], y[:120], eval_set=(X[rows], y[rows]), callbacks=stop)
        predictions.append(getattr(model, "decision_function", model.predict)(X))
    assert losses[0] != losses[1]
    # The default model scales its scores by the held-out evidence, so only their pattern is compared.
    assert np.corrcoef(*predictions)[0, 1] > 0.99


def test_cv_names_the_held_out_rows(case):
    model, X, y = case
    by_splitter = first_pass(model.set_params(cv=KFold(3)), X, y)
    assert first_pass(model.set_params(cv=list(KFold(3).split(X))), X, y) == by_splitter
    assert first_pass(model.set_params(cv=KFold(2)), X, y) != by_splitter


def test_cv_may_not_hold_out_a_training_row(case):
    model, X, y = case
    with pytest.raises(ValueError, match="both the training and the validation"):
        model.set_params(cv=[(np.arange(100), np.arange(90, 180))]).fit(X, y)
