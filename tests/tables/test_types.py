"""Large integers, exponent codes, durations, timestamps and two-digit years."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from ballet.errors import BalletError
from ballet.tables import ReadOptions, import_tables, open_table, read_table, write_table
from tests.tables.samples import format_csv, write_file

LARGE_ID = 1_790_000_000_000_000_037
FORMATS = ["t.csv", "t.parquet", "t.jsonl", "t.xlsx"]


def save_column(directory, cells):
    return write_file(directory, format_csv([["n", "v"], *enumerate(cells)]))


@pytest.mark.parametrize("name", FORMATS)
def test_large_integers_stay_exact_beside_a_missing_value(tmp_path, name):
    frame = pd.DataFrame({"id": pd.array([LARGE_ID, None, -LARGE_ID - 1]), "small": [1, None, 3], "n": 1})
    write_table(frame, path := tmp_path / name)
    types = import_tables(str(path)).section["columns"]
    assert types["id"] == "integer"
    for options in (None, ReadOptions(columns=types)):
        assert_frame_equal(read_table(path, options), frame, check_exact=True)
    open_table(path).write(tmp_path / "out.parquet", {(0, "id"): LARGE_ID + 1})
    assert read_table(tmp_path / "out.parquet")["id"].dropna().tolist() == [LARGE_ID + 1, -LARGE_ID - 1]


@pytest.mark.parametrize(
    ("values", "data_type"),
    [([Decimal(LARGE_ID), None], pa.decimal128(38, 0)), ([2**64 - 1, None], pa.uint64())],
)
def test_decimal_and_unsigned_parquet_keys_stay_exact(tmp_path, values, data_type):
    pq.write_table(pa.table({"id": pa.array(values, data_type)}), path := tmp_path / "t.parquet")
    for options in (None, ReadOptions(columns={"id": "integer"})):
        assert read_table(path, options)["id"].dropna().tolist() == [int(values[0])]


def test_fraction_beside_a_large_integer_is_an_error(tmp_path):
    with pytest.raises(BalletError, match="data row 2 has .* in column 'v'.*rounded"):
        read_table(save_column(tmp_path, ["0.5", LARGE_ID]), ReadOptions(columns={"v": "integer"}))


@pytest.mark.parametrize("prefix_length", [0, 500])
@pytest.mark.parametrize("code", ["12E4", "1E5", "120e3", "77E912", "7e912", "12345678901234567890"])
def test_code_that_is_a_valid_float_stays_text(tmp_path, code, prefix_length):
    cells = ["3101"] * prefix_length + [code, "3101"]
    assert read_table(save_column(tmp_path, cells))["v"].tolist() == cells


@pytest.mark.parametrize(
    "cells", [["1e5", "3"], ["1E+05", "3"], ["12E4", "1.5"], ["2e-3", "1e20"], ["1.2E4"]]
)
def test_scientific_notation_is_numeric(tmp_path, cells):
    assert read_table(save_column(tmp_path, cells))["v"].tolist() == [float(cell) for cell in cells]


def test_exponent_code_is_reported_and_can_be_declared_a_number(tmp_path):
    path = save_column(tmp_path, ["12E4", "5"])
    assert "'v' is text, because it has codes" in import_tables(str(path)).warnings[0]
    assert read_table(path, ReadOptions(columns={"v": "number"}))["v"].tolist() == [120_000, 5]


@pytest.mark.parametrize(
    ("cell", "seconds", "is_inferred"),
    [
        ("1 days 02:30:00", 95_400, True),
        ("1 day, 2:30:00.25", 95_400.25, True),
        ("-1 days +23:00:00", -3_600, True),
        ("-1 day, 23:00:00", -3_600, True),
        ("-1 days -02:00:00", -93_600, True),
        ("3 days", 259_200, True),
        ("P1DT2H30M", 95_400, True),
        ("-PT1.5S", -1.5, True),
        ("P1D", 86_400, False),
        ("26:30:00", 95_400, False),
        ("-0:30:00", -1_800, False),
        ("2 h 30 min", 9_000, False),
    ],
)
def test_duration_text_is_parsed(tmp_path, cell, seconds, is_inferred):
    path, expected = save_column(tmp_path, [cell, ""]), timedelta(seconds=seconds)
    assert read_table(path, ReadOptions(columns={"v": "duration"}))["v"].tolist() == [expected, pd.NaT]
    assert read_table(path)["v"][0] == (expected if is_inferred else cell)


@pytest.mark.parametrize("cell", ["90", "3m", "10:30", "P1M", "P", "-"])
def test_duration_without_a_definite_unit_is_an_error(tmp_path, cell):
    with pytest.raises(BalletError, match=f"data row 2 has '{cell}' in column 'v', which is not a duration"):
        read_table(save_column(tmp_path, ["1 days", cell]), ReadOptions(columns={"v": "duration"}))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("durations", [["2h", None, "30min"], ["26h", "-1h", "1.5s"]])
def test_durations_and_timestamps_round_trip(tmp_path, name, durations):
    times = pd.to_datetime(["2024-01-31 09:30:00", None, "2024-03-01 00:00:00"])
    frame = pd.DataFrame(
        {
            "n": 1,
            "wait": pd.to_timedelta(durations).as_unit("us"),
            "at": times,
            "utc": times.tz_localize("UTC"),
        }
    )
    write_table(frame, path := tmp_path / name)
    assert_frame_equal(read_table(path, ReadOptions(columns={"at": "timestamp", "utc": "timestamp"})), frame)
    assert import_tables(str(path)).section["columns"]["wait"] == "duration"


def test_times_with_and_without_a_zone_are_an_error(tmp_path):
    path = save_column(tmp_path, ["2024-01-31 09:30:00Z", "2024-01-31 09:30:00"])
    with pytest.raises(BalletError, match="data row 2 .*has no time zone"):
        read_table(path, ReadOptions(columns={"v": "timestamp"}))


def test_int96_dates_outside_the_nanosecond_range_are_exact(tmp_path):
    times = [datetime(9999, 12, 31), datetime(1500, 1, 1, 12)]
    table = pa.table({"valid_to": times, "n": [1, 2]})
    pq.write_table(
        table, path := tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_table(path)["valid_to"].tolist() == times
    open_table(path).write(tmp_path / "out.parquet", {(0, "n"): 5})
    assert read_table(tmp_path / "out.parquet")["valid_to"].tolist() == times


@pytest.mark.parametrize("cell", ["1/31/67", "31/01/67 09:30", "31-Jan-67"])
def test_two_digit_year_in_the_future_requires_max_year(tmp_path, cell):
    path = save_column(tmp_path, [cell.replace("67", "99"), cell.replace("67", "24"), cell])
    with pytest.raises(
        BalletError, match=f"data row 3 has '{cell}' in column 'v'.*two-digit year.*--max-year"
    ):
        read_table(path)
    for max_year, expected in (
        (2025, ["1999", "2024", "1967"]),
        (2067, ["1999", "2024", "2067"]),
        (2000, ["1999", "1924", "1967"]),
    ):
        options = ReadOptions(max_year=max_year).derive_options()
        assert read_table(path, options)["v"].str[:4].tolist() == expected


def test_two_digit_year_up_to_today_and_four_digit_year_are_unambiguous(tmp_path):
    path = save_column(tmp_path, [f"{date.today():%m/%d/%y}", "1/31/2067"])
    assert read_table(path)["v"].tolist() == [date.today().isoformat(), "2067-01-31"]
