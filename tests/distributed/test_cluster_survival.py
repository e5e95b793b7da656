"""Survival on a cluster: accelerated failure time fits there, and Cox's loss is refused."""

import dask.dataframe as dd
import numpy as np
import pytest

import stagewise as sw

CLUSTER = {"n_workers": 2, "threads_per_worker": 1}


def test_aft_is_the_local_model_and_cox_is_refused(client, table):
    frame = table[["a", "b", "c"]].assign(time=np.exp(-table.y), event=table.c < 1)
    spread = dd.from_pandas(frame, 4)
    X, y = ["a", "b"], ["time", "event"]
    with pytest.raises(ValueError, match="Cox's loss .* Dask cluster"):
        sw.GradientBoostingSurvival().fit(spread[X], spread[y])
    settings = {"loss": "aft", "n_estimators": 4, "max_depth": 3, "cv": 2}
    local = sw.GradientBoostingSurvival(**settings).fit(frame[X], frame[y])
    model = sw.GradientBoostingSurvival(**settings).fit(spread[X], spread[y])
    found = model.predict_survival(spread[X], [0.1, 1]).compute()
    np.testing.assert_allclose(found, local.predict_survival(frame[X], [0.1, 1]), atol=1e-9)
