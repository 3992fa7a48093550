import csv
import json
import unicodedata
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from ballet.errors import BalletError
from ballet.tables import ReadOptions, import_tables, open_table, read_cells, read_table, reading
from ballet.tables.files import open_bytes
from tests.tables.samples import (
    EXPECTED,
    GERMAN,
    ROWS,
    create_date_formatter,
    format_csv,
    format_thousands,
    reformat_cells,
    write_file,
)

CLEAN = format_csv()
EMPTY_ROW = [""] * len(ROWS[0])
FILE_VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": format_csv(delimiter="\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "combining accents": unicodedata.normalize("NFD", CLEAN),
    "german excel": GERMAN.encode("cp1252"),
    "old mac line endings": format_csv(lineterminator="\r"),
    "pipes": format_csv(delimiter="|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "title": "Sales, spring\n\n" + CLEAN,
    "title with a line break": '"Sales\nin spring"\r\n\r\n' + CLEAN,
    "padded title": format_csv([["Sales", *EMPTY_ROW[1:]], EMPTY_ROW, *ROWS]),
    "separator line": "sep=;\n" + GERMAN,
    "group names": format_csv([["Who", "", "What", *EMPTY_ROW[3:]], *ROWS]),
    "starts in cell B2": format_csv([["", *row] for row in [EMPTY_ROW, *ROWS]]),
    "empty rows": format_csv([*ROWS[:2], [], EMPTY_ROW, ["  "], *ROWS[2:], EMPTY_ROW, EMPTY_ROW]),
    "separator after each row": format_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "totals": format_csv([*ROWS, ["Total", "", "13331", "20150", *EMPTY_ROW[4:]]]),
    "note below": CLEAN + "\nSource: the land registry\n",
    "padded note below": format_csv([*ROWS, EMPTY_ROW, ["Source: the land registry", *EMPTY_ROW[1:]]]),
    "spaces around names": format_csv([[f" {name} " for name in ROWS[0]], *ROWS[1:]]),
    "space before quotes": "".join(", ".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "thousands": format_csv(reformat_cells(price=format_thousands, area=format_thousands)),
    "french": format_csv(
        reformat_cells(price=lambda cell: format_thousands(cell, "\u202f", ",")), delimiter=";"
    ),
    "accounting": format_csv(
        reformat_cells(price=lambda cell: f"(${cell[1:]})" if "-" in cell else f"${cell}")
    ),
    "day first": format_csv(reformat_cells(sold=create_date_formatter("%d/%m/%Y"))),
    "month first": format_csv(reformat_cells(sold=create_date_formatter("%m/%d/%y"))),
    "month names": format_csv(reformat_cells(sold=create_date_formatter("%b %d, %Y"))),
}


pytestmark = pytest.mark.filterwarnings("ignore::ballet.tables.DetectedEncodingWarning")


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_is_read_like_the_clean_file(tmp_path, variant):
    path = write_file(tmp_path, FILE_VARIANTS[variant])
    assert_frame_equal(read_table(path), EXPECTED)
    assert read_cells(path).shape == EXPECTED.shape


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "ZIP"])
def test_compressed_files_are_read(tmp_path, suffix):
    with open_bytes(path := tmp_path / f"table.csv.{suffix}", "wb") as file:
        file.write(GERMAN.encode("utf-16"))
    assert_frame_equal(read_table(path), EXPECTED)


def test_clean_file_has_the_dtypes_of_pandas(tmp_path):
    text = (
        ",count,sparse,integral,flag,empty,when,clock,hex\n0,1,1,1.0,True,,2024-01-02T10:00:00,10:30,0x1F\n"
    )
    path = write_file(tmp_path, text + "1,-2,NA,2.0,,,2024-01-03T11:00:00,11:30,0x20\n")
    assert_frame_equal(read_table(path), pd.read_csv(path))


def test_returned_frame_is_writable(tmp_path):
    table = read_table(write_file(tmp_path, CLEAN))
    table.loc[0, "area"] = 1
    assert table["area"][0] == 1


def test_read_cells_returns_unconverted_text(tmp_path):
    assert read_cells(write_file(tmp_path, CLEAN)).to_numpy().tolist() == ROWS[1:]


def test_workbook_is_read_like_its_csv_export(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Sales")
    for row in [["Sales"], [], ROWS[0]]:
        sheet.append(row)
    for row in EXPECTED.assign(sold=pd.to_datetime(EXPECTED["sold"])).itertuples(index=False):
        sheet.append([None if pd.isna(value) else value for value in row])
    workbook.save(path := tmp_path / "table.xlsx")
    assert_frame_equal(read_table(path), EXPECTED)

    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(BalletError, match="'Sales', 'Sales Copy'.*--sheet"):
        read_table(path)
    assert_frame_equal(read_table(path, ReadOptions(sheet="Sales Copy")), EXPECTED)


def test_decimal_commas_in_workbook_text_do_not_affect_numeric_cells(tmp_path):
    frame = pd.DataFrame({"stored": [1.234], "decimals": ["0,5"], "thousands": ["1.234"]})
    frame.to_excel(path := tmp_path / "table.xlsx", index=False)
    assert read_table(path).iloc[0].tolist() == [1.234, 0.5, 1234]


def test_midnight_in_a_workbook_is_formatted_like_other_times(tmp_path):
    frame = pd.DataFrame({"n": [1, 2], "at": [datetime(2024, 1, 2), datetime(2024, 1, 2, 9, 30)]})
    frame.to_excel(path := tmp_path / "table.xlsx", index=False)
    assert read_table(path)["at"].tolist() == ["2024-01-02 00:00:00", "2024-01-02 09:30:00"]


def test_json_lines_may_omit_keys(tmp_path):
    rows = json.loads(EXPECTED.to_json(orient="records"))
    lines = [json.dumps({key: value for key, value in row.items() if value is not None}) for row in rows]
    assert_frame_equal(read_table(write_file(tmp_path, "\n\n".join(lines), "table.jsonl")), EXPECTED)


def test_parquet_has_the_dtypes_of_csv(tmp_path):
    stored = EXPECTED.astype({"area": "Int32", "city": "category", "price": "float32"}).set_axis(
        [9, 7, 5, 4, 1]
    )
    stored.assign(sold=[date.fromisoformat(day) for day in stored["sold"]]).to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read_table(tmp_path / "t.parquet"), EXPECTED)


def test_parquet_parts_are_read_in_natural_order_with_partition_keys(tmp_path):
    for number in range(12):
        (directory := tmp_path / f"year={2020 + number // 6}").mkdir(exist_ok=True)
        pq.write_table(pa.table({"n": [number]}), directory / f"part.{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).to_dict("list") == {"n": list(range(12)), "year": [2020] * 6 + [2021] * 6}


@pytest.mark.parametrize(
    ("text", "option", "values"),
    [
        ("n,v\n1,01/02/2024\n", {"dates": "day-first"}, ["2024-02-01"]),
        ("n,v\n1,01/02/2024 1:05 PM\n", {"dates": "month-first"}, ["2024-01-02 13:05:00"]),
        ("n;v\n1;1.234\n", {"decimal": ","}, [1234]),
        ("n;v\n1;1.234\n", {"decimal": "."}, [1.234]),
        ('n,v\n1,"1,234"\n', {"decimal": "."}, [1234]),
    ],
)
def test_ambiguous_cell_error_names_the_setting_that_resolves_it(tmp_path, text, option, values):
    path = write_file(tmp_path, text)
    with pytest.raises(BalletError, match=f"data row 1 has .* in column 'v'.*--{next(iter(option))}"):
        read_table(path)
    assert read_table(path, ReadOptions(**option))["v"].tolist() == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("n,v\n25/12/2023,01/02/2024\n", ["2024-02-01"]),
        ("n;v\n0,5;1.234\n", [1234]),
        ("n,v\n1,1.234\n", [1.234]),
        ("n,v\n1,１２．５\n2,3\n", [12.5, 3]),
        ('n,v\n0.5,"1,2"\n', ["1,2"]),
        ("n,v\n1,192.168.100.200\n", ["192.168.100.200"]),
        ("n,v\n1,123456789012345678901234\n", ["123456789012345678901234"]),
        ("n,v\n1,$5\n2,€5\n", ["$5", "€5"]),
        ("n;v\n1;0,5\n2;invalid\n3;1,5\n", ["0.5", "invalid", "1.5"]),
        ("n,v\n1,1\n2,2\nTotal,7\n", [1, 2, 7]),
    ],
)
def test_other_cells_disambiguate_a_cell(tmp_path, text, values):
    assert read_table(write_file(tmp_path, text))["v"].tolist() == values


def test_notation_that_first_appears_late_is_parsed_correctly(tmp_path):
    text = "n;v;city\n" + "1;950;Lyon\n" * 20_000 + "0,5;1.200;Besançon\n"
    assert read_table(write_file(tmp_path, text, encoding="cp1252")).iloc[-1].tolist() == [
        0.5,
        1200,
        "Besançon",
    ]
    assert read_table(write_file(tmp_path, "n,v\n" + "1,07\n" * 500 + "2,x\n"))["v"][[0, 500]].tolist() == [
        "07",
        "x",
    ]


def test_row_of_missing_values_is_kept_and_empty_row_is_skipped(tmp_path):
    path = write_file(tmp_path, "a,b\n1,2\nNA,NA\n,\n3,4\n")
    assert len(read_table(path)) == 3
    assert "write NA" in open_table(path).warnings[0] and "write NA" in import_tables(path).warnings[0]


def test_missing_spellings_can_be_replaced(tmp_path):
    table = read_table(write_file(tmp_path, "country,n\nNA,?\nZA,2\n"), ReadOptions(missing=["?"]))
    assert (table["country"].tolist(), table["n"].isna().tolist()) == (["NA", "ZA"], [True, False])


def test_single_new_row_gets_the_training_types(tmp_path):
    types = {"grade": "text", "zip": "code", "price": "number", "n": "integer", "note": "text", "at": "date"}
    options = ReadOptions(columns=types, dates="day-first", decimal=",").derive_options()
    row = read_table(
        write_file(tmp_path, "GRADE,zip,price,n,note,at\n7,01234,1.250,3.0,,01/02/2024\n"), options
    )
    expected = {"grade": "7", "zip": "01234", "price": 1.25, "n": 3, "note": None, "at": "2024-02-01"}
    assert_frame_equal(row, pd.DataFrame([expected]).astype({"note": "str"}))
    assert read_table(write_file(tmp_path, "price;n\n1.250;1\n"), options)["price"].tolist() == [1250.0]


@pytest.mark.parametrize(
    ("kind", "cell"), [("number", "about 3"), ("date", "45293"), ("date", "2024-02-30"), ("boolean", "maybe")]
)
def test_invalid_cell_error_names_row_value_and_declared_type(tmp_path, kind, cell):
    with pytest.raises(BalletError, match=f"data row 2 has '{cell}' in column 'v'.*{kind}"):
        read_table(write_file(tmp_path, f"n,v\n1,\n2,{cell}\n"), ReadOptions(columns={"v": kind}))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "\n \n", "empty"),
        ("t.jsonl", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b,a \n1,2,3\n", "columns 1 and 3 are each named 'a'"),
        ("t.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2 cell"),
        ("t.csv", "a,b\n" + "1,2\n" * 200 + "1,2,3\n", "row 202 has 3 cell"),
        ("t.csv", "a,b\n" + "1,x\n" * 200 + '2,"y\n3,z\n', "row 202 opens a quote"),
        ("t.csv", "5.1,3.5,setosa\n4.9,3.0,setosa\n", "no row clearly holds the column names"),
        ("t.csv", "a,b\nx,p,q\ny,r,s\n", "no row clearly holds the column names"),
        ("t.csv", "a,b\ncm,kg\n1,2\n3,4\n", "If it gives units"),
        ("t.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not utf-8 text"),
        ("t.csv.gz", "a,b\n1,2\n", "Not a gzipped file"),
        ("t.parquet", "a,b\n1,2\n", "not a complete Parquet file"),
        ("t.xlsx", "a,b\n1,2\n", "not a workbook"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(BalletError, match=f"{name}: .*{cause}"):
        read_table(write_file(tmp_path, content, name))


def test_streamed_parts_equal_the_entire_table_when_later_rows_are_irregular(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "STREAM_FROM_BYTES", 0)
    rows = "".join(f"{number},{'x' * 200}\n" for number in range(45_000))
    path = write_file(tmp_path, f'n,note\n,\n{rows}  \n7,"two\nlines"\n')
    parts = [typed_table.to_pandas() for _, typed_table in reading.read_parts(path, ReadOptions())]
    assert len(parts) > 2
    assert_frame_equal(pd.concat(parts, ignore_index=True), read_table(path))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    cells=st.lists(st.text(' ,;"\n\r\ta1é\x01', max_size=5), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
)
def test_quoted_text_round_trips(tmp_path_factory, cells, delimiter):
    rows = [["n", "text", "m"], *([str(number), cell, "x"] for number, cell in enumerate(cells))]
    path = write_file(
        tmp_path_factory.getbasetemp(), format_csv(rows, delimiter=delimiter, lineterminator="\r\n")
    )
    options = ReadOptions(delimiter=delimiter, encoding="utf-8", header_row=1)
    assert read_cells(path, options)["text"].tolist() == cells
