import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def loans():
    """A table with each kind of column, and a score that depends on two of them."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "debt": random.uniform(0, 60, 200).round(),
            "town": random.choice(["Oslo", "Rome", "Lima", None], 200),
            "owner": random.random(200) < 0.5,
            "start": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 200), "D"),
        }
    )
    X.loc[1, "debt"] = np.nan
    return X, X.debt.fillna(30) / 10 + 2 * (X.town == "Oslo") + random.normal(size=200)
