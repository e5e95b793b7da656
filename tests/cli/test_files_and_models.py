"""What a model remembers of its file, and the rows that `predict` answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stagewise.cli.reading import survey
from stagewise.cli.roles import Roles
from stagewise.io.files import TableFile

BRANDS = ["BP", "Total", "Café"]
ROWS = [(BRANDS[n % 3], n % 7, 10 * (n % 3) + n % 7 + 0.5) for n in range(42)]


def predictions(command, arguments):
    command(f"predict {arguments} -o out.csv")
    return pd.read_csv("out.csv").prediction.tolist()


def test_a_model_remembers_the_flags_of_its_fit(command):
    rows = "".join(f"{brand}:{x} kg:{y}\n" for brand, x, y in ROWS)
    Path("t.csv").write_text("made:by:me\nbrand:x:y\n" + rows, "cp1252")
    command("fit t.csv -t y --separator : --skip-rows 1 --encoding cp1252 --folds 2")
    expected = predictions(command, "t.model t.csv")
    assert expected == pytest.approx([y for *_, y in ROWS], abs=3)
    assert "RMSE" in command("evaluate t.model t.csv")

    Path("plain.csv").write_text("brand,x\nCafé,2\n,\n\nBP,0\nTotal,1 kg\n,\n", "utf-8")
    found = predictions(command, "t.model plain.csv")
    assert len(found) == 4
    assert [found[0], *found[2:]] == pytest.approx([expected[2], *expected[:2]])


def test_a_headerless_file_with_durations_as_its_target(command):
    Path("t.csv").write_text("".join(f"{brand},{x},{int(y) + 10}:30:00\n" for brand, x, y in ROWS), "utf-8")
    printed = command("fit t.csv -t column3 --folds 2")
    assert "Read 42 rows" in printed and "in seconds" in printed
    expected = predictions(command, "t.model t.csv")
    assert np.array(expected) / 3600 == pytest.approx([y + 10 for *_, y in ROWS], abs=3)
    assert "RMSE" in command("evaluate t.model t.csv")
    for text in "Total,1\n", "column1,column2\nTotal,1\n":
        Path("one.csv").write_text(text)
        assert predictions(command, "t.model one.csv") == pytest.approx([expected[1]])
    Path("gaps.csv").write_text("BP,,\nBP,1,10:30:00\nBP,2,10:30:00\n")
    assert len(predictions(command, "t.model gaps.csv")) == 3


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_an_index_with_repeats_is_no_feature(command, name):
    table = pd.DataFrame(ROWS, columns=["brand", "x", "y"])
    table = pd.concat([table, table])
    table.to_csv(name) if name == "t.csv" else table.to_parquet(name)
    assert survey(TableFile(name), Roles(["y"])).features == ["brand", "x"]


def test_classes_with_a_unit_keep_their_text(command):
    Path("t.csv").write_text("x,term\n" + "1,36 months\n2,60 months\n" * 9)
    assert survey(TableFile("t.csv"), Roles(["term"])).classes.tolist() == ["36 months", "60 months"]


@pytest.mark.parametrize("name", ["other.csv", "other.data", "other.parquet"])
def test_a_model_never_replaces_a_table(command, name):
    table = pd.DataFrame(ROWS, columns=["brand", "x", "y"])
    table.to_csv("t.csv")
    table.to_parquet(name) if name.endswith("parquet") else table.to_csv(name)
    before = Path(name).read_bytes()
    assert "may be a table" in command(f"fit t.csv -t y -o {name}", status=1)
    assert Path(name).read_bytes() == before
