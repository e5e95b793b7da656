"""A user's loss that couples rows is respected if it says so, and refused if it does not."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import stagewise as sw
from stagewise.losses import Loss
from stagewise.losses.squared import SquaredError

ESTIMATORS = [sw.GradientBoostingRegressor, sw.StagewiseRegressor]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 3))
TIMES = RANDOM.exponential(np.exp(-2 * X[:, 0]))
GROUPS = np.arange(240) % 30
IN_GROUPS = X[:, 0] + RANDOM.normal(0, 10, 30)[GROUPS] + RANDOM.normal(0, 0.1, 240)


class Cox(Loss):
    """The partial likelihood of uncensored times. It notes each table of times that it is shown."""

    scope = "table"

    def __init__(self):
        self.shown = set()

    def derivatives(self, y, raw, gradient, hessian):
        self.shown.add(frozenset(y[0]))
        order = np.argsort(y[0])
        risk = np.exp(raw[0, order])
        hazard = np.cumsum(1 / np.cumsum(risk[::-1])[::-1])
        hessian[0, order] = risk * hazard
        gradient[:] = hessian - 1

    def values(self, y, raw):
        order = np.argsort(-y[0])
        values = np.empty(y.shape[1])
        values[order] = np.logaddexp.accumulate(raw[0, order]) - raw[0, order]
        return values

    def guess(self, y, weight):
        return np.zeros(1)


class WithinGroups(Loss):
    """Squared error about each group's mean residual."""

    scope = "group"

    def __init__(self, groups=None):
        self.groups = groups

    def bind(self, rows):
        _, groups, sizes = np.unique(rows.groups, return_inverse=True, return_counts=True)
        assert set(sizes) == {8}, "a group was cut"
        return WithinGroups(groups)

    def centred(self, residuals):
        return residuals - np.bincount(self.groups, residuals)[self.groups] / 8

    def derivatives(self, y, raw, gradient, hessian):
        gradient[0] = self.centred(raw[0] - y[0])
        hessian[:] = 1

    def values(self, y, raw):
        return self.centred(raw[0] - y[0]) ** 2 / 2


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_loss_of_the_table_gives_one_model_on_any_threads(estimator):
    one, three = (estimator(loss=Cox(), cv=2, n_jobs=jobs).fit(X, TIMES).predict(X) for jobs in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert np.corrcoef(one, X[:, 0])[0, 1] > 0.75


def test_a_large_table_is_not_cut_among_threads():
    rows = np.random.default_rng(1).normal(size=(60_000, 2))
    loss = Cox()
    sw.GradientBoostingRegressor(loss=loss, n_estimators=2, n_jobs=2).fit(rows, np.exp(rows[:, 0]))
    assert set(map(len, loss.shown)) == {60_000}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_loss_of_the_table_sees_no_held_out_row_among_the_training_rows(estimator):
    loss = Cox()
    table = np.c_[X, GROUPS]  # so many levels that they are encoded by their gradients
    model = estimator(loss=loss, categorical_features=[3], n_jobs=1)
    model.fit(table[:160], TIMES[:160], eval_set=(table[160:], TIMES[160:]))
    assert loss.shown - {frozenset(TIMES[160:])} == {frozenset(TIMES[:160])}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_fold_is_a_table_of_its_own(estimator):
    loss = Cox()
    estimator(loss=loss, cv=KFold(3), n_jobs=1).fit(X, TIMES)
    training_parts = {frozenset(TIMES[train]) for train, _ in KFold(3).split(X)}
    held_out_parts = {frozenset(TIMES[held]) for _, held in KFold(3).split(X)}
    assert loss.shown - held_out_parts == training_parts | {frozenset(TIMES)}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_loss_of_groups_gets_them_whole(estimator):
    models = [estimator(loss=WithinGroups(), cv=3, n_jobs=jobs) for jobs in (1, 2)]
    one, two = (model.fit(X, IN_GROUPS, groups=GROUPS).predict(X) for model in models)
    np.testing.assert_array_equal(one, two)
    assert np.corrcoef(one, X[:, 0])[0, 1] > 0.95  # although the groups' levels drown the signal


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {}, "needs groups"),
        ({"cv": list(KFold(3).split(X))}, {"groups": GROUPS}, "cuts a group"),
        ({}, {"groups": GROUPS, "eval_set": (X, IN_GROUPS)}, "eval_set"),
    ],
)
def test_a_fit_that_would_cut_a_group_is_refused(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        sw.GradientBoostingRegressor(loss=WithinGroups(), **parameters).fit(X, IN_GROUPS, **arguments)


class Undeclared(Cox):
    scope = "row"


class UnknownScope(Cox):
    scope = "query"


class TwoOutputs(SquaredError):
    def outputs(self, targets):
        return 2


class UnknownLink(SquaredError):
    link = "probit"


def about_the_mean(y, raw):
    return raw - y - np.mean(raw - y), np.ones(len(y))


def by_position(y, raw):
    return (raw - y) * (1 + GROUPS), np.ones(len(y))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Undeclared(), "depend on the other rows"),
        (about_the_mean, "depend on the other rows"),
        (by_position, "fails on a part of the rows"),
        (UnknownScope(), "scope is one of"),
        (TwoOutputs(), "2 scores for 1 target"),
        (UnknownLink(), "probit"),
    ],
)
def test_a_loss_that_cannot_work_throughout_is_refused_before_training(estimator, loss, message):
    heard = []
    with pytest.raises(ValueError, match=message):
        estimator(loss=loss).fit(X, TIMES, callbacks=heard.append)
    assert heard == []
