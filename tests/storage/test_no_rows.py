"""A new file has no array with an entry for each row, and still recognises its table."""

import numpy as np
import pandas as pd
import pytest

import stagewise as sw
from stagewise.report.rows import Table, assess_table
from stagewise.storage.archive import read_archive

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS = 431  # a prime, which no other size is likely to be
rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=ROWS), "town": rng.choice(["Oslo", "Rome"], ROWS)})
y = X.a + (X.town == "Oslo") + rng.normal(size=ROWS)
FEW = {"n_estimators": 4, "cv": 2, "n_jobs": 1}
MODELS = [
    (sw.StagewiseRegressor(cv=2, n_jobs=1), np.sin(2 * X.a) + y / 10),
    (sw.AdditiveClassifier(cv=2, n_jobs=1), y > 0),
    (sw.GradientBoostingRegressor(**FEW), y),
    (sw.GradientBoostingClassifier(**FEW), y > 0),
    (sw.AdaBoostRegressor(**FEW), y),
    (sw.AdaBoostClassifier(**FEW), y > 0),
    (sw.AdaBoostClassifier(quantize=3, **FEW), y > 0),
    (sw.LSBoostRegressor("experts", **FEW), y),
    (sw.MatchingPursuit(**FEW), y),
]


@pytest.mark.parametrize("model, target", MODELS, ids=lambda item: type(item).__name__)
def test_no_array_has_an_entry_for_each_row(model, target, tmp_path):
    model.fit(X, target).save(tmp_path / "m.model")
    arrays = read_archive(tmp_path / "m.model")[1]
    assert [array.shape for array in arrays if ROWS in array.shape] == []
    assert not hasattr(sw.load(tmp_path / "m.model"), "oof_prediction_")


def test_a_table_with_an_unused_column_is_recognised_after_a_trip_through_text(tmp_path):
    table = X.assign(email=[f"user{at}@example.org" for at in range(ROWS)])
    sw.GradientBoostingRegressor(**FEW).fit(table, y).save(tmp_path / "m.model")
    model = sw.load(tmp_path / "m.model")
    table.assign(y=y).sample(frac=1, random_state=0).to_csv(tmp_path / "table.csv", index=False)
    read = pd.read_csv(tmp_path / "table.csv")
    assert assess_table(model, Table.read(model, read[table.columns], read.y, None, None)).out_of_fold


def test_validation_rows_stay_out_of_the_digest():
    table = X.assign(email=[f"user{at}@example.org" for at in range(ROWS)])
    model = sw.GradientBoostingRegressor(n_estimators=4, n_jobs=1)
    model.fit(table[:200], y[:200], eval_set=(table[200:], y[200:]))
    assert assess_table(model, Table.read(model, table[:200], y[:200], None, None)).subject == "training rows"


def test_cells_without_a_grid_say_that_they_are_the_rows(tmp_path):
    with pytest.warns(UserWarning, match="every distinct training row"):
        sw.LSBoostRegressor("cells", **FEW).fit(X, y).save(tmp_path / "m.model")
