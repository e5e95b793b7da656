"""The table estimators as scikit-learn sees them."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import stagewise as sw

WEIGHTS_AS_COPIES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Folds and penalties count rows, not weight."
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        family + task
        for family in ("GradientBoosting", "Stagewise", "Additive")
        for task in ("Regressor", "Classifier")
    ],
)
def test_scikit_learns_checks(name):
    results = check_estimator(
        getattr(sw, name)(n_jobs=1), expected_failed_checks=WEIGHTS_AS_COPIES, on_fail=None
    )
    assert len(results) > 45
    assert {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"} == {}


def test_a_pipeline_in_a_grid_search_pickles():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), sw.GradientBoostingClassifier(n_estimators=20))
    search = GridSearchCV(pipeline, {"gradientboostingclassifier__max_depth": [1, 3]}, cv=3).fit(X, y)
    assert search.best_score_ > 0.9
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )
