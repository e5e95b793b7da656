"""The time to predict one record, beside CatBoost.

python benchmarks/records.py [quick]
"""

import sys
from functools import partial

import catboost
import numpy as np
import pandas as pd
from harness import best_time, print_header, print_row

import stagewise as sw

TEXT = [f"c{number}" for number in range(5)]


def table(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    for name in TEXT:
        X[name] = rng.choice(list("abcdefgh"), rows)
    X["day"] = pd.date_range("2020-01-01", periods=rows, freq="7h", tz="Europe/Oslo")
    y = X["x0"] * X["x1"] + (X["c0"] == "a") + X["day"].dt.hour / 12 + rng.normal(size=rows)
    return X, y


def microseconds(call):
    return 1e6 * best_time(call, 300, 0.5)


def main(quick):
    X, y = table(300 if quick else 5000)
    numeric = X.assign(day=X["day"].astype("int64"))  # CatBoost takes no dates
    peer = catboost.CatBoostRegressor(50 if quick else 1000, verbose=0, allow_writing_files=False)
    peer.fit(numeric, y, cat_features=TEXT)
    peer_time = microseconds(partial(peer.predict, numeric.iloc[0].tolist(), thread_count=1))
    inputs = {"dict": X.iloc[0].to_dict(), "Series": X.iloc[0], "dataframe": X[:1]}
    print_header(["Model", "Input", "Encoding, µs", "Whole, µs", "Ratio to CatBoost on a list"])
    for model in (sw.GradientBoostingRegressor(), sw.StagewiseRegressor()):
        model.fit(X, y)
        for name, record in inputs.items():
            encoding = microseconds(partial(model.schema_.encode, record))
            whole = microseconds(partial(model.predict, record))
            print_row([type(model).__name__, name, encoding, whole, whole / peer_time])


if __name__ == "__main__":
    main(quick="quick" in sys.argv[1:])
