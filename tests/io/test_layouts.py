"""Headers, separators and irregular rows."""

import csv
import io
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagewise.io import streams
from stagewise.io.files import TableFile, read_table
from stagewise.io.options import ReadOptions
from stagewise.io.rows import RowRules


def lines(*rows):
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "rows",
    [
        ["5.1,3.5,setosa", "4.9,3.0,setosa", "6.3,3.3,virginica"],
        ["1,1,a", "2,3,a", "4,1,b"],
        ["M,0.455,15", "F,0.53,9", "M,0.35,7", "I,0.33,7"],
        ["AAT_ECOLI,0.49,0.29", "ACEA_ECOLI,0.07,0.40", "ACEK_ECOLI,0.56,0.10"],
        ["vhigh,low,unacc", "vhigh,med,unacc", "low,low,acc"],
        ["2024-01-01,5,?", "2024-01-02,7,3", "2024-01-03,4,1"],
        ["7,,,,a", "1,2,6,4,a", "5,6,7,8,b", "2,1,3,3,a"],
        [",2.5,3", "1,2.25,4", "5,6.5,7"],
        ["39, State-gov, 77516, <=50K", "50, Private, 83311, <=50K", "38, Private, 215646, >50K"],
    ],
)
def test_a_first_row_like_the_others_is_data(read, caplog, rows):
    table = read(lines(*rows))
    assert len(table["column1"]) == len(rows)
    assert "--header 1" in caplog.text


@pytest.mark.parametrize(
    "rows",
    [
        ["country,2019,2020", "Chad,2000,2030", "Peru,2015,1990"],
        [",2019,2020", "Chad,5,6", "Peru,7,8"],
        ["0,1,target", "0.5,2,a", "0.1,0,b"],
        ["sample,400.5,402.25", "s1,0.1,0.2", "s2,0.3,0.1"],
        ["town,1/22/20,1/23/20", "Oslo,0,1", "Rome,4,5"],
        ["name,colour", "Ann,red", "name,colour", "Bo,red"],
        ["kind,10,25", *["a,12,30", "b,8,20"] * 3],
    ],
)
def test_names_may_be_numbers(read, rows):
    assert list(read(lines(*rows)))[1] == rows[0].split(",")[1]


def test_flags_settle_the_header(read):
    assert read("10,20\n1,2\n", header=1) == {"10": [1], "20": [2]}
    assert read("a,b\nc,d\n", header=0) == {"column1": ["a", "c"], "column2": ["b", "d"]}
    assert read('by,"me\n\nx,y\n1,2\n', skip_rows=1) == {"x": [1], "y": [2]}
    assert read("a,a\n2020,2021\n1,2\n", header=2) == {"a_2020": [1], "a_2021": [2]}
    with pytest.raises(ValueError, match="--header"):
        read("a,a\n2020,2021\n1,2\n")
    with pytest.raises(ValueError, match="no rows"):
        read("a,b\n1,2\n", skip_rows=10**12)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("index", [None, "ID"])
@pytest.mark.parametrize("levels", [2, 3])
def test_pandas_headers_of_several_levels(tmp_path, suffix, index, levels):
    names = [("size", "mean", "cm"), ("size", "max", "cm"), ("cost", "mean", "kr"), ("cost", "max", "kr")]
    names = [name[:levels] for name in names]
    values = [[row + column / 4 for column in range(4)] for row in range(15)]
    frame = pd.DataFrame(values, columns=pd.MultiIndex.from_tuples(names)).rename_axis(index)
    path = tmp_path / f"t.{suffix}"
    frame.to_csv(path) if suffix == "csv" else frame.to_excel(path)
    expected = {"_".join(name): frame[name].tolist() for name in names}
    assert read_table(path).to_pydict() == {index or "column1": list(range(15))} | expected


@pytest.mark.parametrize(
    "text",
    [
        lines("mpg  hp name", " 18.5 130 ford", "  9.0  95 fiat"),
        lines("mpg hp\tname", '18.5   130\t"ford"', '9.0    95\t"fiat"'),
        lines('"mpg" "hp" "name"', '"1" 18.5 130 "ford"', '"2" 9 95 "fiat"'),
        lines("mpg hp name", "a 18.5 130 ford", "b 9 95 fiat"),
        lines("Cars", "", "mpg hp name  ", "18,5 130 ford  ", "9,0 95 fiat"),
    ],
)
def test_aligned_columns(read, batch_size, text):
    table = read(text)
    table.pop("column1", None)
    assert table == {"mpg": [18.5, 9], "hp": [130, 95], "name": ["ford", "fiat"]}


def test_aligned_columns_without_a_header_keep_quoted_spaces(read):
    table = read(lines('18.0   8\t"ford torino, gt"', '9.5    ?\t"fiat"', '15.0   4\t"fiat"'))
    assert list(table.values()) == [[18, 9.5, 15], [8, None, 4], ["ford torino, gt", "fiat", "fiat"]]


@pytest.mark.parametrize(
    "rows",
    [
        ["full name", "Ann Lee", "Bo Ek"],
        ["address", "12 Main St", "4 High Rd"],
        ["date of birth", "25 Mar 2024", "1 Apr 2020"],
        ["phone", "555 1234 10", "555 7654 22"],
        ["price", "1 234", "2 500"],
        ["max power", "74 bhp", "90 bhp"],
        ["full name\tmax power", "Ann Lee\t74 bhp", "Bo Ek\t90 bhp"],
        ["a\tb", "1 234\t5", "2 500\t6"],
        ["score\tteam", "3 1\tOslo", "2 2\tRome"],
    ],
)
def test_spaces_inside_cells_separate_nothing(read, rows):
    assert list(read(lines(*rows))) == rows[0].split("\t")


def test_quotes_after_spaces_leave_other_quoted_cells_alone(read):
    table = read('a, b\n"good,", "x, y"\n"""so"" ""so""", z\n')
    assert table == {"a": ["good,", '"so" "so"'], "b": ["x, y", "z"]}


def test_short_rows_are_missing_and_counted(read, batch_size, caplog):
    table = read(lines("a;b;c", "1,5;2,5", "3,5", "4;5;x", "6,5;7,5"))
    assert table == {"a": [1.5, 3.5, 4, 6.5], "b": [2.5, None, 5, 7.5], "c": [None, None, "x", None]}
    assert "3 row(s) lack their last cells" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n" + "1,2,3\n" * 9 + "1,2\n\n", "Line 11 has 2 cells.*cut off"),
        ("a,b,c\n" + "x,2,3\n" * 9 + "Source: us\nAll rights reserved\n", "Line 11 has 1 cell"),
        ("a,b,c\n" + "x,2,3\n" * 9 + "# a comment\nx,2,3\n", "Line 11 has 1 cell"),
        ("a b c\n" + "1 2 3\n" * 3 + "1   3\n" + "1 2 3\n" * 9, "Line 5 has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,"z"\n4,w\n', "Line 3 has a quote"),
    ],
)
def test_rows_that_cannot_be_mended(read, batch_size, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_rows_to_predict(tmp_path, batch_size, caplog):
    (tmp_path / "t.csv").write_text("Prices\nbrand,x\nBP,1\n,\n\nShell,3\nTotal,0.5\n,\n\n")

    def brands(rules):
        return TableFile(tmp_path / "t.csv", rules=rules).read({"brand": None})["brand"].to_pylist()

    assert brands(RowRules(True, {"brand": ["BP", "Total"]})) == ["BP", None, "Shell", "Total"]
    for remark in "starting with 'Prices'", "2 empty line(s)", "1 empty row(s)", "1 row(s) of empty cells":
        assert remark in caplog.text
    assert brands(RowRules(True, {"brand": ["BP"]})) == ["BP", None, "Shell"]
    assert brands(RowRules()) == ["BP", "Shell"]


CELLS = st.text('a," \n', max_size=3).map(lambda text: f"<{text}>")


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.lists(CELLS, max_size=3), max_size=12), st.integers(1, 60))
def test_any_ragged_rows_read_as_python_reads_them(tmp_path_factory, rows, size):
    rows = [*rows, ["x", "y", "z"]]
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b", "c"], *rows])
    path = tmp_path_factory.getbasetemp() / "ragged.csv"
    path.write_bytes(text.getvalue().encode())
    with patch.multiple(streams, BLOCK_BYTES=size, BATCH_BYTES=2 * size):
        table = read_table(path, ReadOptions(separator=",", header=1, skip_rows=0))
    assert [list(row.values()) for row in table.to_pylist()] == [
        (row + [None] * 2)[:3] for row in rows if row
    ]
