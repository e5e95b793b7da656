import dask.array as da
import numpy as np
from numpy.testing import assert_array_equal
from sklearn.base import clone

from stagewise import GradientBoostingClassifier

CLUSTER = {"n_workers": 2, "threads_per_worker": 1}


def test_a_cluster_chooses_the_local_threshold(client):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 3))
    y = random.logistic(size=900) < X[:, 0] - 2
    model = GradientBoostingClassifier(n_estimators=10, max_depth=2, cv=2, threshold="f1")
    parts = da.from_array(X, (250, 3))
    ours = clone(model).fit(parts, da.from_array(y, 250))
    local = model.fit(X, y)
    assert ours.threshold_ == local.threshold_ < 0.5
    assert_array_equal(ours.predict(parts).compute(), local.predict(X))
