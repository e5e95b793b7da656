import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from sklearn.base import clone

from stagewise import GradientBoostingRegressor


def test_zones_dates_and_orders_are_settled_over_all_partitions(client):
    times = pd.date_range("2024-01-01", periods=400, freq="19h", tz="Europe/Oslo")
    X = pd.DataFrame(
        {
            "zoned": times,
            "text": times.astype(str),
            "partly": np.repeat(["2024-01-01", "never"], [350, 50]),
            "size": pd.Categorical(np.repeat(["small", "large"], 200), ["small", "large"], ordered=True),
        }
    )
    y = pd.Series(times.hour + X["size"].cat.codes, dtype=float)
    local = GradientBoostingRegressor(n_estimators=3, monotonic_cst={"size": 1}, n_jobs=1).fit(X, y)
    spread = clone(local).fit(dd.from_pandas(X, 8), dd.from_pandas(y, 8))
    assert [column.zone for column in spread.schema_.columns] == ["Europe/Oslo", "Europe/Berlin", None, None]
    assert spread.schema_ == local.schema_
    assert_array_equal(spread.predict(dd.from_pandas(X, 3)).compute(), local.predict(X))
