import json

import pandas as pd
import pytest

from tests.conftest import create_houses
from tests.reclean.tables import make_dirty_people, make_people, make_target, overwrite_cells


def read_as_text(path):
    return pd.read_csv(path, dtype="str", keep_default_na=False)


def test_report_lists_exactly_the_changes_and_target_is_unchanged(ballet, tmp_path):
    dirty, clean = make_dirty_people()
    dirty["outcome"] = make_target(clean).astype(str)
    dirty.loc[4, "outcome"] = "oops"
    dirty.to_csv(tmp_path / "in.csv", index=False)
    make_people(80, 4).assign(outcome=make_target).to_csv(tmp_path / "valid.csv", index=False)
    flags = "--output out.csv --target outcome --valid valid.csv --report report.json --json"
    result = ballet("clean", "in.csv", *flags.split(), cwd=tmp_path)
    assert result.status == 0, result.text

    report = json.loads((tmp_path / "report.json").read_text())
    assert result.json == {"output": "out.csv", **report}
    expected = dirty.copy()
    for change in report["changes"]:
        assert dirty.at[change["row"] - 1, change["column"]] == change["before"]
        expected.at[change["row"] - 1, change["column"]] = change["after"]
    pd.testing.assert_frame_equal(read_as_text(tmp_path / "out.csv"), expected)
    assert expected["outcome"].equals(dirty["outcome"]) and expected["town"].equals(clean["town"])
    assert report["damaged_targets"] == [5]
    assert report["held_out"]["after"] < report["held_out"]["before"]


def test_output_preserves_dialect_and_unflagged_text(ballet, tmp_path):
    lines = ["code;weight;note", *(f'00{n};{60 + n % 20},50;" é {n}"' for n in range(60))]
    lines[5] = lines[5].replace(",50", ",50#")
    text = "\r\n".join(lines) + "\r\n"
    (tmp_path / "in.csv").write_bytes(text.encode("utf-8-sig"))
    assert ballet("clean", "in.csv", "--output", "out.csv", cwd=tmp_path).status == 0
    assert (tmp_path / "out.csv").read_bytes() == text.replace("#", "").encode("utf-8-sig")


def test_cell_text_is_escaped_in_report_and_terminal(ballet, tmp_path):
    overwrite_cells(make_people(), "age", {0: "=CMD()", 1: "\x1b[2J"}).to_csv(
        tmp_path / "in.csv", index=False
    )
    result = ballet("clean", "in.csv", "--output", "out.csv", "--report", "report.csv", cwd=tmp_path)
    assert result.status == 0 and "\x1b" not in result.text
    assert read_as_text(tmp_path / "report.csv").at[0, "before"] == "'=CMD()"


def test_project_target_is_not_imputed(pristine, tmp_path):
    table = create_houses(100)[["size", "size_with_missing", "price"]]
    table.assign(price=table["price"].mask(table.index == 3)).to_csv(tmp_path / "in.csv", index=False)
    flags = ["--output", tmp_path / "out.csv", "--selection", "restoration"]
    assert pristine.ballet("clean", tmp_path / "in.csv", *flags).status == 0
    assert pd.read_csv(tmp_path / "out.csv").isna().sum().to_dict() == {
        "size": 0,
        "size_with_missing": 0,
        "price": 1,
    }


def test_excluded_columns_of_the_project_are_neither_read_nor_modified(ballet, tmp_path):
    (tmp_path / "ballet.yml").write_text(
        "{version: 1, package: p, target: price, problem: regression, exclude: [tax], data: {path: t.csv}}"
    )
    table = create_houses(100)[["size", "price"]].round()
    table = table.assign(tax=table["size"].mask(table.index == 9), size=table["size"].mask(table.index < 5))
    flags = ["--output", "out.csv", "--selection", "restoration", "--blanks", "fill"]
    outputs = []
    for taxes in (table["tax"], table["tax"].to_numpy()[::-1]):
        table.assign(tax=taxes).to_csv(tmp_path / "in.csv", index=False)
        assert "nor modified: 'tax'" in ballet("clean", "in.csv", *flags, cwd=tmp_path).text
        outputs.append(pd.read_csv(tmp_path / "out.csv"))
        assert outputs[-1].isna().sum().to_dict() == {"size": 0, "price": 0, "tax": 1}
    assert outputs[0]["size"].equals(outputs[1]["size"])


def test_mask_file_replaces_detection(ballet, tmp_path):
    table = overwrite_cells(make_people(), "age", {0: "oops", 1: "oops"})
    table.to_csv(tmp_path / "in.csv", index=False)
    mask = pd.DataFrame(0, index=table.index, columns=table.columns)
    mask.loc[1, "age"] = 1
    mask.to_csv(tmp_path / "mask.csv", index=False)
    result = ballet("clean", "in.csv", "--output", "out.csv", "--mask", "mask.csv", "--json", cwd=tmp_path)
    assert [(change["row"], change["reason"]) for change in result.json["changes"]] == [(2, "mask")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output in.csv", "would change in.csv"),
        ("--output link.csv", "would change in.csv"),
        ("--output out.csv --report in.csv", "would change in.csv"),
        ("--output out.csv --report out.csv", "would change out.csv"),
        ("--output out.csv --target agee", "Did you mean 'age'"),
        ("--output out.csv --valid in.csv", "--valid requires --target"),
        ("--output out.csv --report report.exe", ".exe"),
    ],
)
def test_invalid_options_report_the_cause_and_write_nothing(ballet, tmp_path, flags, message):
    make_people(20).to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "link.csv").symlink_to("in.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = ballet("clean", "in.csv", *flags.split(), cwd=tmp_path)
    assert result.status == 2 and message in result.text
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_placeholders_and_surrounding_whitespace_are_reported_with_their_source_text(ballet, tmp_path):
    table = make_people().astype(str).assign(pool_area=["N/A"] * 200 + [str(n) for n in range(20, 120)])
    table.loc[0, "weight"], table.loc[1, "weight"] = "null", "NA"
    table.loc[2, "town"] += " "
    table.to_csv(tmp_path / "in.csv", index=False)
    flags = ["--blanks", "infer", "--suspects", "repair", "--json"]
    changes = ballet("clean", "in.csv", "--output", "out.csv", *flags, cwd=tmp_path).json["changes"]
    assert [
        (change["row"], change["column"], change["before"], change["reason"]) for change in changes[:6]
    ] == [
        (1, "weight", "null", "placeholder"),
        (1, "pool_area", "N/A", "placeholder"),
        (2, "weight", "NA", "missing"),
        (2, "pool_area", "N/A", "placeholder"),
        (3, "town", table.at[2, "town"], "spelling"),
        (3, "pool_area", "N/A", "placeholder"),
    ]
    repaired = read_as_text(tmp_path / "out.csv")
    assert repaired["pool_area"].equals(table["pool_area"].replace("N/A", ""))
    assert repaired["town"].equals(make_people()["town"])
