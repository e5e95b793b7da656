"""Units, months, durations and zones."""

import datetime as dt

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import chunked_array

from stagewise.io.files import TableFile, read_table
from stagewise.io.survey import Habits
from stagewise.tables.spellings import Spelling


def column(*cells):
    return "n,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))


def span(hours=0, minutes=0, seconds=0):
    return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1248 CC", "998 CC", "", "1,497 CC", "1.5 CC"], [1248, 998, None, 1497, 1.5]),
        (["74 bhp", "103.52 bhp", "null bhp", " bhp", "0", "88bhp"], [74, 103.52, None, None, 0, 88]),
        (["66.71K", "19M", "1.2B", "950", "-", "$3k"], [66710, 19e6, 1.2e9, 950, None, 3000]),
        (["1 year", "10 years", "2 Years"], [1, 10, 2]),
        (["12,5 m²", "-3 m²"], [12.5, -3]),
        (["1B", "2B", "3B"], ["1B", "2B", "3B"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["1", "2", "3", "12B"], ["1", "2", "3", "12B"]),
        (["1964-01", "1964-12"], [dt.datetime(1964, 1, 1), dt.datetime(1964, 12, 1)]),
        (["Jan 2020", "March 2021"], [dt.datetime(2020, 1, 1), dt.datetime(2021, 3, 1)]),
        (["2011-12", "2012-13"], ["2011-12", "2012-13"]),
        (["2021-01-05", "13/01/2021"], [dt.datetime(2021, 1, 5), dt.datetime(2021, 1, 13)]),
        (["1:00:00", "44:19:00", "-0:30"], [span(1), span(44, 19), -span(0, 30)]),
        (["19h", "5m", "2h 50m", "1 day 3 hours"], [span(19), span(0, 5), span(2, 50), span(27)]),
        (["PT2H50M", "P1DT1.5S"], [span(2, 50), span(24, 0, 1.5)]),
        (["0 days 02:00:00", "-1 days +23:00:00", "3 days"], [span(2), -span(1), span(72)]),
    ],
)
def test_spellings(read, batch_size, cells, expected):
    assert read(column(*cells))["x"] == expected


def test_all_refused_columns_are_named_at_once(read):
    rows = "".join(f"{n},{n} kg,2024-01-{n + 1:02}\n" for n in range(20))
    with pytest.raises(ValueError, match="(?s)'a', row 21: 'x'.*'b', row 21: '3 lb'.*'c', row 21: 'soon'"):
        read("a,b,c\n" + rows + "x,3 lb,soon\n")


def test_a_later_file_must_have_the_same_unit(tmp_path):
    (tmp_path / "t.csv").write_text(column("3 lb", "4 lb"))
    with pytest.raises(ValueError, match="'3 lb' is not a number in kg"):
        TableFile(tmp_path / "t.csv").read({"x": "number"}, Habits(units={"x": "kg"}))


@pytest.mark.parametrize(
    ("zone", "found"), [("Australia/Sydney", "Australia/Sydney"), ("Asia/Tokyo", "+09:00"), ("UTC", "UTC")]
)
@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S%z", "%d %b %Y %H:%M %z"])
def test_offsets_become_a_zone(tmp_path, batch_size, zone, found, form):
    moments = pd.date_range("2023-01-01 05:00", periods=40, freq="9D", tz=zone)
    (tmp_path / "t.csv").write_text(column(*moments.strftime(form)))
    values = read_table(tmp_path / "t.csv")["x"]
    assert values.type.tz == found
    assert [(moment, moment.hour) for moment in values.to_pylist()] == [(moment, 5) for moment in moments]


FORMS = {"%d.%m.%Y %H:%M:%S.%f": "dmy", "%B %d, %Y %I:%M:%S.%f %p": "mdy", "%Y/%m/%d %H:%M:%S.%f": "ymd"}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.datetimes(dt.datetime(1000, 1, 1)), st.sampled_from(list(FORMS)), st.timedeltas(span(-999), span(999))
)
def test_dates_and_durations_read_back(moment, form, duration):
    assert Spelling(FORMS[form]).parse(chunked_array([[moment.strftime(form)]])).to_pylist() == [moment]
    assert Spelling("duration").parse(chunked_array([[str(duration)]])).to_pylist() == [duration]
