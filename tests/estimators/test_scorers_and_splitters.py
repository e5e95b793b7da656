"""Scorers, splitters and class weights behave as they do in scikit-learn."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, get_scorer, make_scorer, recall_score
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit

import stagewise as sw

classifiers = pytest.mark.parametrize("kind", [sw.GradientBoostingClassifier, sw.StagewiseClassifier])


def customers(rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=rows), "year": random.integers(2020, 2023, rows)})
    X["town"] = random.choice(["a", "b"], rows)
    return X, np.where(X.x + random.normal(0, 0.7, rows) > 0.7, 1, 2)


def quick(**parameters):
    return sw.GradientBoostingClassifier(max_depth=2, learning_rate=0.5, **parameters)


def in_town(model, X, y):
    rows = (X.town == "a").to_numpy()
    return np.average(model.predict(X[rows]) == y[rows], weights=X.year[rows] - 2019)


@pytest.mark.parametrize("scoring", ["f1", "recall", "average_precision", "roc_auc", in_town])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_held_out_score_is_the_scorer_s_own(scoring, class_weight):
    new = customers(seed=1)
    model = quick(scoring=scoring, class_weight=class_weight).fit(*customers(), eval_set=new)
    assert -model.members_[0].loss == pytest.approx(get_scorer(scoring)(model, *new))


@classifiers
def test_a_scorer_gets_each_row_with_its_own_label_and_weight(kind):
    X, y = customers()
    weight, sizes = np.arange(200.0) % 4, []

    def scorer(model, rows, labels, sample_weight=None):
        assert_array_equal(rows, X.loc[rows.index])
        assert_array_equal(labels, y[rows.index])
        assert_array_equal(sample_weight, weight[rows.index])
        sizes.append(len(rows))
        return model.score(rows, labels)

    kind(scoring=scorer, cv=2, class_weight={1: 3}).fit(X, y, weight)
    assert set(sizes) == {150}


def test_a_scorer_reads_the_partitions_of_a_dask_frame():
    X, y = customers()
    spread = quick(scoring=in_town).fit(dd.from_pandas(X, npartitions=3), y)
    assert spread.members_ == quick(scoring=in_town).fit(X, y).members_


def test_scorers_that_cannot_be_honoured_say_so():
    X, y = customers()
    with pytest.raises(ValueError, match="only rows of the X"):
        quick(scoring=lambda model, X, y: model.score(X.assign(x=0.0), y)).fit(X, y)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        quick(scoring=make_scorer(lambda a, b: np.mean(a == b))).fit(X, y, X.year)


@pytest.mark.parametrize(("scoring", "metric"), [("f1", f1_score), ("recall", recall_score)])
def test_a_flat_early_score_does_not_end_the_fit(scoring, metric):
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 2))
    y = X[:, 0] + random.normal(0, 0.2, 8000) > 2.1
    model = sw.GradientBoostingClassifier(scoring=scoring, learning_rate=0.03, n_iter_no_change=5, cv=2)
    model.set_params(max_depth=2).fit(X[:2000], y[:2000])
    assert not model.history_["trees"][:5].any()
    assert metric(y[2000:], model.predict(X[2000:])) > 0.55


class LastYear(BaseCrossValidator):
    def __init__(self, by_column):
        self.by_column = by_column

    def get_n_splits(self, X=None, y=None, groups=None):
        return 1

    def split(self, X, y=None, groups=None):
        assert set(y) == {1, 2}
        late = np.asarray(X["year"] if self.by_column else groups) == 2022
        yield np.flatnonzero(~late), np.flatnonzero(late)


@pytest.mark.parametrize("by_column", [True, False])
def test_a_splitter_gets_the_real_columns_labels_and_groups(by_column):
    X, y = customers()
    model = quick(cv=LastYear(by_column)).fit(X, y, groups=None if by_column else X.year)
    assert_array_equal(np.isfinite(model.oof_prediction_[:, 0]), X.year == 2022)


def test_a_predefined_split_counts_the_rows_of_weight_zero():
    X, y = customers()
    fold, kept = np.arange(200) % 3, np.arange(200) % 7 > 0
    weighted = quick(cv=PredefinedSplit(fold)).fit(X, y, kept.astype(float))
    without = quick(cv=PredefinedSplit(fold[kept])).fit(X[kept], y[kept])
    assert_allclose(weighted.oof_prediction_[kept], without.oof_prediction_)


def test_class_weight_may_name_an_absent_class_once_all_others_are_named():
    X, y = customers()
    fits = [quick(class_weight=w).fit(X, y).predict_proba(X) for w in ({1: 3, 2: 1, 3: 9}, {1: 3})]
    assert_array_equal(*fits)
    with pytest.raises(ValueError, match="class_weight has labels .*: 3"):
        quick(class_weight={1: 3, 3: 9}).fit(X, y)
