"""Applying an edited report, and what `clean` must not lose."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from ballet.tables import read_cells, read_table, write_table
from tests.reclean.tables import make_people, overwrite_cells

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures/version_1/reclean"


@pytest.fixture
def clean(ballet, tmp_path):
    """Run `ballet clean` on a table with one error, in row 1, and two suspects, in rows 2 and 3."""
    table = overwrite_cells(make_people()[["weight", "town"]], "weight", {0: "70.5 kg", 1: "68500.0"})
    table.loc[2, "town"] = "Birmingam"
    table.to_csv(tmp_path / "in.csv", index=False)
    return lambda arguments: ballet("clean", *arguments.split(), cwd=tmp_path)


def read_reviewed_cells(directory):
    cells = read_cells(directory / "reviewed.csv")
    return [cells.at[0, "weight"], cells.at[1, "weight"], cells.at[2, "town"]]


def test_json_report_applies_only_the_accepted_suspects(clean, tmp_path):
    report = clean("in.csv --output out.csv --report report.json --json").json
    assert clean("in.csv --output reviewed.csv --apply-report report.json").status == 0
    assert (tmp_path / "reviewed.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()
    report["changes"][0]["apply"], report["suspects"][0]["apply"] = False, True
    report["suspects"][1]["after"] = "Exeter"
    (tmp_path / "report.json").write_text(json.dumps(report), encoding="utf-8-sig")
    assert clean("in.csv --output reviewed.csv --apply-report report.json").status == 0
    assert read_reviewed_cells(tmp_path) == ["70.5 kg", "68.5", "Exeter"]


@pytest.mark.parametrize("name", ["report.csv", "report.xlsx"])
def test_table_report_is_applied_after_a_spreadsheet_saved_it(clean, tmp_path, name):
    clean(f"in.csv --output out.csv --report {name}")
    report = read_cells(tmp_path / name).assign(apply=["", "Yes", "TRUE"])[::-1]
    report = report.replace({"68500.0": "68500", "68.5": "68,5", "70.5": "70,5", "Birmingham": " Birmingham"})
    report.to_csv(tmp_path / "edited.csv", sep=";", index=False, encoding="utf-16")
    assert clean("in.csv --output reviewed.csv --apply-report edited.csv").status == 0
    assert read_reviewed_cells(tmp_path) == ["70.5", "68.5", "Birmingham"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("1,weight,99,70,", "`before` is '99'"),
        ("999,weight,99,70,", "`row` is not between 1 and 300"),
        ("1,wieght,70.5 kg,70,", "Did you mean 'weight'"),
        ("1,weight,70.5 kg,70,maybe", "`apply` is 'maybe'"),
        ('1,weight,70.5 kg,"1,234",', "decimals or thousands"),
        ("1,weight,70.5 kg,70,\n1,weight,70.5 kg,71,", "a different value"),
    ],
)
def test_invalid_report_names_the_cause_and_writes_nothing(clean, tmp_path, entry, message):
    (tmp_path / "report.csv").write_text(f"row,column,before,after,apply\n{entry}\n")
    result = clean("in.csv --output reviewed.csv --apply-report report.csv")
    assert result.status == 2 and message in " ".join(result.text.split())
    assert not (tmp_path / "reviewed.csv").exists()


@pytest.mark.parametrize("name", ["report.json", "report.csv"])
def test_version_1_report_gives_the_version_1_output(ballet, tmp_path, name):
    flags = ["--output", tmp_path / "out.csv", "--apply-report", VERSION_1_DIRECTORY / name]
    assert ballet("clean", VERSION_1_DIRECTORY / "parcels.csv", *flags, cwd=tmp_path).status == 0
    pd.testing.assert_frame_equal(
        read_table(tmp_path / "out.csv"), read_table(VERSION_1_DIRECTORY / "repaired.csv")
    )


@pytest.mark.parametrize("flags", ["--output p/t.csv", "--output out.csv --report p/t.csv"])
def test_project_data_is_never_replaced(clean, tmp_path, flags):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/t.csv").write_text("a,b\n1,2\n")
    (tmp_path / "p/ballet.yml").write_text(
        "{version: 1, package: p, target: b, problem: regression, data: {path: t.csv}}"
    )
    assert clean(f"in.csv {flags}").status == 2
    assert (tmp_path / "p/t.csv").read_text() == "a,b\n1,2\n"


def test_formulas_and_their_results_are_kept(clean, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["weight", "double"])
    for number in range(2, 42):
        workbook.active.append(["70 kg" if number == 5 else 50 + number, f"=2*A{number}"])
    workbook.save(tmp_path / "new.xlsx")
    with zipfile.ZipFile(tmp_path / "new.xlsx") as source, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as copy:
        for name in source.namelist():
            content = source.read(name).replace(b"<v></v>", b"<v/>").replace(b"<v />", b"<v/>")
            copy.writestr(name, content.replace(b"2*A2</f><v/>", b"2*A2</f><v>104</v>"))
    assert clean("in.xlsx --output out.xlsx --blanks fill").status == 0
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet["B"][1:]] == [f"=2*A{number}" for number in range(2, 42)]
    assert sheet["A5"].value == 70
    assert read_table(tmp_path / "out.xlsx").at[0, "double"] == 104
    assert "formula without a stored result" in " ".join(clean("in.xlsx --output out.csv").text.split())


@pytest.mark.parametrize("suffix", ["tsv", "parquet", "jsonl", "xlsx"])
def test_unflagged_cells_keep_their_values_in_another_format(clean, tmp_path, suffix):
    table = pd.DataFrame({"country": ["NA", "ZA", "BW", "DE"] * 10, "note": [f" -x{n} " for n in range(40)]})
    table.to_csv(tmp_path / "in.csv", index=False)
    assert clean(f"in.csv --output out.{suffix} --blanks fill").status == 0
    pd.testing.assert_frame_equal(read_cells(tmp_path / f"out.{suffix}"), table)
    assert suffix != "tsv" or "'" not in (tmp_path / "out.tsv").read_text()


def test_row_of_units_is_rejected(clean, tmp_path):
    write_table(overwrite_cells(make_people()[["town", "weight"]], "weight", {0: "kg"}), tmp_path / "in.csv")
    result = clean("in.csv --output out.csv")
    assert result.status == 2 and "If it gives units" in " ".join(result.text.split())
