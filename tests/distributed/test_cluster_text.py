import dask.dataframe as dd
import numpy as np
import pandas as pd

from stagewise import StagewiseRegressor


def test_a_cluster_learns_the_words_that_one_machine_does(client):
    random = np.random.default_rng(0)
    words = ["".join(word) for word in random.choice(list("abcdefghijklmnop"), (50, 6))]
    moods = random.choice(["happy", "angry"], 500)
    X = pd.DataFrame({"note": [" ".join([mood, *random.choice(words, 5)]) for mood in moods]})
    y = pd.Series((moods == "happy") + random.normal(size=500) / 10)
    local = StagewiseRegressor(n_jobs=1).fit(X[:400], y[:400])
    spread = StagewiseRegressor(n_jobs=1).fit(dd.from_pandas(X[:400], 6), dd.from_pandas(y[:400], 6))
    np.testing.assert_array_equal(*(one.schema_.columns[0].text.coefficients for one in (spread, local)))
    predicted = spread.predict(dd.from_pandas(X[400:], 2)).compute()
    assert np.abs(predicted - y[400:].to_numpy()).mean() < 0.15
