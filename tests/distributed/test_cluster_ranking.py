"""Rankers on a cluster."""

import dask.dataframe as dd
import numpy as np
import pytest

import stagewise as sw

CLUSTER = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
FEATURES = ["a", "b", "c", "size"]


@pytest.fixture(scope="module")
def searches(table):
    """Sixty queries, whose rows are mixed within each quarter of the table."""
    quarter = np.arange(len(table)) * 4 // len(table)
    return table.assign(grade=np.digitize(table.y, [1, 2, 3]), search=quarter * 15 + table.group % 15)


@pytest.mark.parametrize("validated", [False, True])
def test_whole_queries_in_partitions_give_the_local_model(client, searches, validated):
    def fit(rows):
        arguments = (
            {"eval_set": (rows[FEATURES], rows.grade), "eval_groups": rows.search} if validated else {}
        )
        model = sw.GradientBoostingRanker(n_estimators=6, max_depth=3, cv=2, n_jobs=1)
        return model.fit(rows[FEATURES], rows.grade, rows.weight, rows.search, **arguments)

    spread = fit(dd.from_pandas(searches, npartitions=4))
    local = fit(searches)
    np.testing.assert_array_equal(spread.predict(searches[FEATURES]), local.predict(searches[FEATURES]))
    np.testing.assert_allclose(spread.history_["trees"], local.history_["trees"])


def test_the_default_ranker_fits(client, searches):
    rows = dd.from_pandas(searches, npartitions=4)
    model = sw.StagewiseRanker().fit(rows[FEATURES], rows.grade, groups=rows.search)
    assert model.score(searches[FEATURES], searches.grade, groups=searches.search) > 0.7


def test_a_query_across_workers_is_refused(client, searches):
    rows = dd.from_pandas(searches, npartitions=4)
    with pytest.raises(ValueError, match="in one partition"):
        sw.GradientBoostingRanker().fit(rows[FEATURES], rows.grade, groups=rows.group)
