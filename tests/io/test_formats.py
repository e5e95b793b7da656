"""What is particular to workbooks, JSON, Parquet and the files that are written."""

import datetime as dt
import json
import pickle
from zoneinfo import ZoneInfo

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from stagewise.io.files import TableFile, read_table
from stagewise.io.options import ReadOptions
from stagewise.io.writing import write_table


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def test_a_label_merged_downwards_fills_its_rows(tmp_path):
    rows = [[], [None, "Report"], [None, "kind", "x", "y"], *([None, "a", n, n] for n in range(20))]
    path = workbook(tmp_path / "t.xlsx", rows, ["B2:D2", "B4:B23"])
    expected = {"kind": ["a"] * 20, "x": list(range(20)), "y": list(range(20))}
    assert read_table(path).to_pydict() == expected
    assert read_table(path, ReadOptions(skip_rows=2)).to_pydict() == expected


def test_cells_of_a_sheet_beside_text(tmp_path, caplog):
    hours = [dt.timedelta(hours=3), dt.timedelta(hours=44, minutes=19)]
    rows = [["day", "took"], [dt.date(2021, 1, 5), hours[0]], ["13/01/2021", hours[1]]]
    table = read_table(workbook(tmp_path / "t.xlsx", rows)).to_pydict()
    assert table == {"day": [dt.datetime(2021, 1, 5), dt.datetime(2021, 1, 13)], "took": hours}
    assert "swap their days and months" in caplog.text


@pytest.mark.parametrize("name", ["twice", None])
def test_a_formula_without_a_value_is_refused_if_its_column_is_read(tmp_path, name):
    path = workbook(tmp_path / "t.xlsx", [["x", "y", name], [1, 5, "=2*A2"], [2, 6, "=2*A3"]])
    if name:
        with pytest.raises(ValueError, match="no stored value in 'C2'"):
            read_table(path)
    assert TableFile(path).read({"x": None})["x"].to_pylist() == [1, 2]


def test_json_cells_stay_as_typed(tmp_path, batch_size):
    rows = [{"n": n, "day": "2024-01-01", "at": "2024-01-01T09:00:00+09:00", "id": n} for n in range(5)]
    rows[3]["id"] = 2**64 + 1
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    file = TableFile(tmp_path / "t.jsonl")
    for copy in file, pickle.loads(pickle.dumps(file)):
        assert copy.names == ["n", "day", "at", "id"]
        raw = pa.concat_tables(copy.raw_batches(copy.names))
        assert raw.to_pylist() == [row | {"id": str(row["id"])} for row in rows]
    assert file.read({"day": "category"})["day"].to_pylist() == ["2024-01-01"] * 5


@pytest.mark.parametrize("ordered", [False, True])
def test_parts_may_have_different_categories(tmp_path, ordered):
    parts = [["a", "b"], [f"c{n}" for n in range(300)], [None]]
    for number, levels in enumerate(parts):
        pd.DataFrame({"x": pd.Categorical(levels, ordered=ordered)}).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    assert read_table(tmp_path)["x"].to_pylist() == sum(parts, [])


def test_a_glob_keeps_the_columns_of_the_folders_that_it_varies(tmp_path):
    for year in 2023, 2024:
        (folder := tmp_path / "run=1" / f"year={year}").mkdir(parents=True)
        (folder / "part.csv").write_text("x\n1\n")
    assert read_table(tmp_path / "run=1" / "year=*" / "*.csv").to_pydict() == {
        "x": [1, 1],
        "year": [2023, 2024],
    }


def test_old_timestamps_reach_the_year_9999(tmp_path):
    table = pa.table({"until": [dt.datetime(9999, 12, 31)]})
    parquet.write_table(table, tmp_path / "t.pq", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(tmp_path / "t.pq").to_pydict() == table.to_pydict()


@pytest.mark.parametrize("pattern", ["", "*/*.parquet", "year=1"])
def test_a_delta_table_is_refused(tmp_path, pattern):
    for folder in "_delta_log", "year=1":
        (tmp_path / folder).mkdir()
    parquet.write_table(pa.table({"x": [1]}), tmp_path / "year=1" / "part.parquet")
    with pytest.raises(ValueError, match="Delta Lake.*deleted rows"):
        read_table(tmp_path / pattern)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
def test_a_sheet_gets_the_local_clock_time(tmp_path, unit, zone):
    moment = dt.datetime(2024, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))
    write_table(tmp_path / "t.xlsx", pa.table({"at": pa.array([moment], pa.timestamp(unit, zone))}))
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").active["A2"].value == dt.datetime(2024, 1, 1, 9)


def test_a_gzip_file_holds_its_real_name(tmp_path):
    write_table(tmp_path / "out.csv.gz", pa.table({"x": [1]}))
    assert (tmp_path / "out.csv.gz").read_bytes()[10:18] == b"out.csv\0"
