import datetime as dt
import uuid
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from stagewise.io import streams
from stagewise.io.files import TableFile, read_table
from stagewise.io.options import ReadOptions
from stagewise.io.writing import write_table

CLEAN = "town,price,day\nZürich,1234.5,2024-03-25\nOslo,-2.25,2024-12-02\nOslo,,2023-01-15\n"
EXPECTED = {
    "town": ["Zürich", "Oslo", "Oslo"],
    "price": [1234.5, -2.25, None],
    "day": [dt.datetime(2024, 3, 25), dt.datetime(2024, 12, 2), dt.datetime(2023, 1, 15)],
}


def column(*cells, separator=","):
    return f"n{separator}x\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("day,", "day"),
        CLEAN.replace("\nOslo", "\n\n  \n,,\nOslo") + "\n\n",
        "Prices, by town\n\n" + CLEAN,
        "Prices,,\nExported,2024-01-01,\n,,\n" + CLEAN,
        CLEAN + "Total,1232.25,\n",
        CLEAN.replace("ü", "u\u0308").replace("Oslo", " Oslo ", 1),
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace("day\n", "day\n,[EUR/m2],-\n"),
        CLEAN.replace("Oslo", "Oslo\0\0").replace("1234.5", "１２３４．５"),
    ],
)
def test_files_as_people_save_them(read, batch_size, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "?", "7"], [1234.5, None, 7]),
        (["1\u00a0234,5", "−1,5"], [1234.5, -1.5]),
        (["$1,200.50", "($3)", "4-", "1'000", "12,34,567"], [1200.5, -3, -4, 1000, 1234567]),
        (["12.5%", "NA", "-inf", "1E3"], [0.125, None, float("-inf"), 1000]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["TRUE", "false", ""], [True, False, None]),
        (["01/02/2024", "13/02/24"], [dt.datetime(2024, 2, 1), dt.datetime(2024, 2, 13)]),
        (
            ["1/2/2024 12:05 AM", "2/13/2024 1:00 PM"],
            [dt.datetime(2024, 1, 2, 0, 5), dt.datetime(2024, 2, 13, 13)],
        ),
        (["3 Mar 1999", "04-Sept-99"], [dt.datetime(1999, 3, 3), dt.datetime(1999, 9, 4)]),
        (["March 3rd, 2024", "NULL"], [dt.datetime(2024, 3, 3), None]),
        (
            ["2024-01-01T05:30:00+05:30", "2024/01/01 00:00:00.5"],
            [dt.datetime(2024, 1, 1, 0, 0, 0, m, dt.UTC) for m in (0, 500000)],
        ),
        (["9:30", "17:00:05"], [dt.time(9, 30), dt.time(17, 0, 5)]),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
        (["NA", "two\nlines, here", "1"], ["NA", "two\nlines, here", "1"]),
        (["1"] * 9 + ["2,5"], [1] * 9 + [2.5]),
        (["007"] * 9 + ["x"], ["007"] * 9 + ["x"]),
    ],
)
def test_spellings(read, batch_size, cells, expected):
    assert read(column(*cells))["x"] == expected


@pytest.mark.parametrize(
    ("text", "flag", "options", "expected"),
    [
        (column("1,234"), "--decimal", {"decimal": "."}, 1234),
        (column("1.234", separator=";"), "--decimal", {"decimal": ","}, 1234),
        (column("01/02/2024"), "--date-order", {"date_order": "mdy"}, dt.datetime(2024, 1, 2)),
        (column("unknown", *range(20)), "row 1: 'unknown' is not a number", {"missing": ("unknown",)}, None),
        (column("é").encode("cp1252"), "--encoding", {"encoding": "cp1252"}, "é"),
        (column("é").encode("utf-16"), "--encoding", {"encoding": "utf-16"}, "é"),
    ],
)
def test_an_unclear_file_names_the_flag_that_settles_it(read, text, flag, options, expected):
    with pytest.raises(ValueError, match=flag):
        read(text)
    assert read(text, **options)["x"][0] == expected


@pytest.mark.parametrize("first", ["none,x", "-,-", "inf,", "few,"])
def test_a_first_row_of_data_is_not_taken_for_units(read, first):
    rest = "1,a\n2,b\nmany,c\n" if "few" in first else "1,a\n2,b\n3,c\n"
    assert len(read(f"count,name\n{first}\n{rest}")["count"]) == 4


def test_other_columns_settle_an_ambiguous_one(read, batch_size):
    assert read("a;b\n" + "1.234;1\n" * 9 + "1;2,5\n")["a"][0] == 1234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "more than one column called 'a'"),
        ("a,b\n" + "1,2\n" * 9 + "1,2,3\n", "Line 11 has 3 cells"),
        ("a,b,c\n" + "1,2,3\n" * 9 + "1,2", "Line 11 has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 has a quote"),
        ('a,b\n1,x\n2,"y', "Line 3 has a quote"),
        (column(*(f"{n} kg" for n in range(20)), "3 lb"), "'3 lb' is not a number in kg"),
        (column(*(f"2023-02-{n}" for n in range(10, 30))), "'2023-02-29' is not a date"),
    ],
)
def test_bad_files_are_explained(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "name", ["x.parquet", "x.csv.gz", "x.csv.xz", "x.csv.zst", "x.zip", "x.xlsx", "x.jsonl"]
)
def test_damaged_files_are_named(read, name):
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read(CLEAN, name)


def test_lone_columns_and_missing_names(read, batch_size, caplog):
    assert read("x\n1,5\n\n2,5\n\n") == {"x": [1.5, None, 2.5]}
    assert read("x\n1,234,567\n") == {"x": [1234567]}
    assert read("1.5\n2\n") == {"column1": [1.5, 2]}
    assert "read as data" in caplog.text
    assert (
        read(",x\na,1\nb,2\n")
        == read("x,y\na,1,\nb,2,\n".replace("x,y", ",x"))
        == {"column1": ["a", "b"], "x": [1, 2]}
    )
    assert read("x,y\na,1,2\nb,3,4\n") == {"column1": ["a", "b"], "x": [1, 3], "y": [2, 4]}


def test_json_keys_may_come_late_and_change_type(read, batch_size):
    text = '{"a": 1, "c": 5}\n' * 5 + '\n{"a": "?", "b": "x", "c": 0.5}\n'
    assert read(text, "t.jsonl") == {"a": [1] * 5 + [None], "c": [5] * 5 + [0.5], "b": [None] * 5 + ["x"]}
    assert read('[{"a": 1},\n {"a": 2}]', "t.json") == {"a": [1, 2]}


@pytest.mark.parametrize("suffix", "csv CSV tsv csv.gz csv.bz2 csv.xz csv.zst parquet jsonl xlsx".split())
def test_what_is_written_reads_back_under_any_path(tmp_path, suffix):
    path = tmp_path / f'it\'s [a] "é" *?.{suffix}'
    write_table(path, pa.table(EXPECTED))
    write_table(tmp_path / f'it\'s a "é" other.{suffix}', pa.table({"decoy": [1]}))
    assert read_table(path).to_pydict() == EXPECTED


def test_uuids_are_read_as_their_text(tmp_path):
    ids = [uuid.UUID(int=7**n) for n in range(40)]
    parquet.write_table(
        pa.table({"id": pa.array([None, *(x.bytes for x in ids)], pa.uuid())}), tmp_path / "t.pq"
    )
    assert read_table(tmp_path / "t.pq")["id"].to_pylist() == [None, *map(str, ids)]


def test_a_zip_and_a_sheet(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert read_table(tmp_path / "t.zip").to_pydict() == EXPECTED
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [["Prices"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ReadOptions(sheet="data")).to_pydict() == EXPECTED


def test_folders_and_globs(tmp_path):
    for number, values in ((10, [2.5]), (2, [1])):
        (tmp_path / f"year={number}").mkdir()
        parquet.write_table(pa.table({"x": values}), tmp_path / f"year={number}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).to_pydict() == {"x": [1, 2.5], "year": [2, 10]}
    assert read_table(tmp_path / "*" / "*.parquet")["x"].to_pylist() == [1, 2.5]
    (tmp_path / "odd.csv").write_text("z\n1\n")
    with pytest.raises(ValueError, match="differ in the columns"):
        read_table(tmp_path)


def test_batches_have_the_types_of_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(streams, "BATCH_BYTES", 2 * 2000)
    (tmp_path / "t.csv").write_text(column(*["01/02/2024"] * 999, "01/13/2024"))
    file = TableFile(tmp_path / "t.csv")
    file.settle(dict.fromkeys(file.names))
    batches = list(file.batches(["x"]))
    assert len(batches) > 3
    assert pa.concat_tables(batches)["x"].to_pylist() == [dt.datetime(2024, 1, 2)] * 999 + [
        dt.datetime(2024, 1, 13)
    ]


def test_text_is_never_written_as_a_formula(tmp_path):
    table = pa.table({"=name": ["=1+1", "{=1+1}", "@x", "-5", "-"], "n": [-1, 0, 0, 0, 2**60]})
    write_table(tmp_path / "t.csv", table)
    assert (tmp_path / "t.csv").read_text().split()[:5] == [
        "'=name,n",
        "'=1+1,-1",
        "{=1+1},0",
        "'@x,0",
        "-5,0",
    ]
    write_table(tmp_path / "t.xlsx", table)
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [
        (x, "s") for x in table[0].to_pylist()
    ]
    assert sheet["B6"].value == str(2**60)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('a,;" \n\t', max_size=5)), min_size=1, max_size=9)
)
def test_any_numbers_and_text_survive_csv(tmp_path_factory, rows):
    table = pa.table({"x": [x for x, _ in rows], "text": [f"<{text}>" for _, text in rows]})
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_table(path, table)
    assert read_table(path).to_pydict() == table.to_pydict()
