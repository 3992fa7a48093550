import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from ballet.errors import BalletError
from ballet.tables import ReadOptions, open_table, read_cells, read_table, write_table
from ballet.tables.writing import write_parts
from tests.tables.samples import EXPECTED, GERMAN, format_csv, write_file
from tests.tables.test_reading import FILE_VARIANTS

pytestmark = pytest.mark.filterwarnings("ignore::ballet.tables.DetectedEncodingWarning")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.csv.zip", "t.parquet", "t.xlsx", "t.jsonl"])
def test_written_table_round_trips(tmp_path, name):
    write_table(EXPECTED, tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), EXPECTED)


def test_text_never_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-2+cmd|x", "-3.5", "-", "\x01"], "n": -1})
    write_table(frame, tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv", dtype=str).to_dict("list") == {
        "'=name": ["'=1+1", "'@SUM(A1)", "'-2+cmd|x", "-3.5", "-", "\x01"],
        "n": ["-1"] * 6,
    }
    write_table(frame, tmp_path / "t.xlsx")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}
    assert read_cells(tmp_path / "t.xlsx")["=name"].tolist() == frame["=name"].tolist()


def test_failed_write_keeps_the_old_file_and_no_temporary_file(tmp_path):
    def iterate_parts():
        yield pa.table({"n": [1]})
        raise KeyboardInterrupt

    path = write_file(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt):
        write_parts(iterate_parts(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_unknown_format_is_rejected(tmp_path):
    with pytest.raises(BalletError, match="End it with .csv or .parquet"):
        write_table(EXPECTED, tmp_path / "t.npy")


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_writing_back_alters_only_the_changed_cell(tmp_path, variant):
    path, output = write_file(tmp_path, FILE_VARIANTS[variant]), tmp_path / "out.csv"
    editable_table = open_table(path)
    editable_table.write(output, {})
    assert output.read_bytes() == path.read_bytes()

    editable_table.write(output, {(1, "price"): np.float64(7.5)})
    expected = EXPECTED.copy()
    expected.loc[1, "price"] = 7.5
    assert_frame_equal(read_table(output), expected)
    assert (read_cells(output) != editable_table.cells).sum().sum() == 1


def test_changes_use_the_notation_of_the_file(tmp_path):
    changes = {
        (2, "price"): 0.5,
        (2, "zip"): 1234,
        (2, "sold"): "2024-03-14",
        (2, "name"): 'B; "b"',
        (2, "city"): None,
    }
    open_table(write_file(tmp_path, GERMAN, encoding="cp1252")).write(tmp_path / "out.csv", changes)
    expected = GERMAN.replace("Bob;Köln;;950;25.12.2023;90210", '"B; ""b""";;0,5;950;14.03.2024;01234')
    assert (tmp_path / "out.csv").read_bytes() == expected.encode("cp1252")


def test_changed_number_uses_the_decimal_mark_of_its_column(tmp_path):
    editable_table = open_table(write_file(tmp_path, "a;b\n0.5;0,5\n1.5;1,5\n?;?\n"))
    editable_table.write(tmp_path / "out.csv", {(2, "a"): 2.5, (2, "b"): 2.5})
    assert (tmp_path / "out.csv").read_text().endswith("2.5;2,5\n")


def test_unchanged_cells_keep_quotes_line_breaks_and_control_characters(tmp_path):
    text = 'a,b,c,d\n"1",2.50,"x\r\n""y""",\x07 z\n3,invalid,5" wide,"=q"\n'
    open_table(write_file(tmp_path, text)).write(tmp_path / "out.csv", {(0, "b"): 1, (1, "b"): 2})
    assert (tmp_path / "out.csv").read_bytes().decode() == text.replace("2.50", "1").replace("invalid", "2")


@pytest.mark.parametrize("source", ["t.csv", "t.xlsx", "t.parquet", "t.jsonl.gz"])
@pytest.mark.parametrize("target", ["o.csv", "o.xlsx", "o.parquet", "o.jsonl"])
def test_changes_are_written_between_any_formats(tmp_path, source, target):
    write_table(EXPECTED, tmp_path / source)
    changes = {(2, "price"): 0.5, (0, "area"): 0.25, (1, "city"): "Lund", (3, "veneer"): np.nan}
    open_table(tmp_path / source).write(tmp_path / target, changes)
    expected = EXPECTED.astype({"area": float})
    for location, value in changes.items():
        expected.loc[location] = value
    assert_frame_equal(read_table(tmp_path / target), expected)


def test_other_formats_keep_codes_and_stored_types(tmp_path):
    open_table(write_file(tmp_path, format_csv())).write(tmp_path / "out.jsonl", {})
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["zip"] == "01234"
    pq.write_table(pa.table({"n": pa.array([1, 2], pa.int8())}), tmp_path / "t.parquet")
    open_table(tmp_path / "t.parquet").write(tmp_path / "out.parquet", {(0, "n"): 3.0})
    assert pq.read_table(tmp_path / "out.parquet") == pa.table({"n": pa.array([3, 2], pa.int8())})


def test_declared_number_column_with_invalid_cells_can_be_opened(tmp_path):
    editable_table = open_table(
        write_file(tmp_path, "a,b\n1,2\n3,invalid\n"), ReadOptions(columns={"b": "number"})
    )
    assert editable_table.table["b"].tolist() == ["2", "invalid"]


def test_the_input_is_never_overwritten_even_under_another_name(tmp_path):
    path = write_file(tmp_path, format_csv())
    (tmp_path / "link.csv").hardlink_to(path)
    with pytest.raises(BalletError, match="Choose another name"):
        open_table(path).write(tmp_path / "link.csv", {(0, "area"): 1})


@pytest.mark.parametrize(
    ("columns", "written"),
    [
        ({"id": ["15", "007"], "size": [1.5, None]}, "id,size\n15,1.5\n007,\n"),
        ({"a,b": ['say "hi"', "x"], "n": [1, 2]}, '"a,b","n"\n"say ""hi""",1\n"x",2\n'),
        ({"id": ["15", ""]}, 'id\n"15"\n""\n'),
    ],
)
def test_text_is_quoted_only_where_some_cell_needs_it(tmp_path, columns, written):
    write_table(pd.DataFrame(columns), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == written


@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.tsv", "\t")])
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_every_formula_is_escaped_and_reads_back_unchanged(tmp_path, name, delimiter, dtype):
    formulas = ["+1-555-0100", "-2+3", "+E1", "-Nx8_ab", "-1 -1", " =1", "\t=1", "＝1", "@a", "'=1", "--"]
    constants = ["-3.5", "+1", "-1e-05", "-1.234,5", "-", "'a", "'-1", "a=1"]
    frame = pd.DataFrame({"+key": pd.Series(formulas + constants, dtype=dtype), "n": 1})
    write_table(frame, path := tmp_path / name)
    written = pd.read_csv(path, sep=delimiter, dtype=str)
    assert written["'+key"].tolist() == ["'" + formula for formula in formulas] + constants
    assert read_cells(path)["+key"].tolist() == formulas + constants


def test_changed_cell_is_escaped(tmp_path):
    open_table(write_file(tmp_path, "a,b\nx,1\ny,2\n")).write(
        tmp_path / "out.csv", {(0, "a"): "=1+1", (1, "b"): -2}
    )
    assert (tmp_path / "out.csv").read_text() == "a,b\n'=1+1,1\ny,-2\n"


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.jsonl"])
def test_numbers_round_trip_exactly(tmp_path, name):
    rng = np.random.default_rng(0)
    floats = [*rng.normal(size=50) * 10.0 ** rng.integers(-30, 30, 50), 0.1 + 0.2, np.inf, -np.inf]
    frame = pd.DataFrame(
        {"float": floats, "integer": rng.integers(-(2**63), 2**63, len(floats)), "huge": 1e22}
    )
    write_table(frame, tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), frame, check_exact=True)
