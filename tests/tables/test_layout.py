"""Merged cells, footer rows and Git LFS pointers."""

import zipfile

import openpyxl
import pandas as pd
import pytest

from ballet.config.data import DataConfig
from ballet.errors import BalletError
from ballet.tables import ReadOptions, delimited, load_split, open_table, read_table, reading
from tests.tables.samples import write_file

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
HEADER = ["region", "staff", "sales"]
DATA = [["north", 1, 2.5], ["north", 3, 3], ["south", 4, 5], ["south", 6, 7]]


def save_workbook(directory, rows, merged_ranges):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges.split():
        workbook.active.merge_cells(cell_range)
    workbook.save(path := directory / "table.xlsx")
    return path


@pytest.mark.parametrize(
    ("rows", "merged_ranges"),
    [
        pytest.param([HEADER, *DATA], "A2:A3 A4:A5 B3:C3", id="data"),
        pytest.param(
            [["Sales"], [], HEADER, *DATA, ["Source: shops"]], "A1:C2 A4:A5 A8:C8", id="title and note"
        ),
        pytest.param([["region", "Totals"], HEADER, *DATA], "A1:A2 B1:C1", id="group name"),
        pytest.param(
            [[*HEADER[:2], "Totals"], [*HEADER, None], *DATA],
            "A1:A2 B1:B2 C1:D1",
            id="group name in the last column",
        ),
        pytest.param(
            [HEADER, [], DATA[0], [], *DATA[1:]], "A1:A2 B1:B2 C1:C2 A3:A4 B3:B4 C3:C4", id="tall rows"
        ),
        pytest.param([HEADER, *DATA, ["Total", None, 17.5]], "A6:B6", id="totals"),
    ],
)
def test_merged_cells_have_their_value(tmp_path, rows, merged_ranges):
    table = read_table(save_workbook(tmp_path, rows, merged_ranges))
    assert [list(table), *table.to_numpy().tolist()] == [HEADER, *DATA]


@pytest.mark.parametrize("row_index", [0, 1])
def test_editing_one_merged_cell_keeps_the_others(tmp_path, row_index):
    path = save_workbook(tmp_path, [HEADER, *DATA], "A2:A3 A4:A5")
    open_table(path).write(tmp_path / "out.xlsx", {(row_index, "region"): "east"})
    expected = ["east" if index == row_index else row[0] for index, row in enumerate(DATA)]
    assert read_table(tmp_path / "out.xlsx")["region"].tolist() == expected


def test_merged_cells_in_ods_have_the_value_of_their_range(tmp_path):
    cell = '<table:table-cell office:value-type="string" {}><text:p>{}</text:p></table:table-cell>'.format
    row, covered = "<table:table-row {}>{}</table:table-row>".format, "<table:covered-table-cell/>"
    pair, tall = 'table:number-columns-repeated="2"', 'table:number-rows-spanned="2"'
    rows = [
        row("", cell("", "buyer") + cell("", "seller") + cell("", "region")),
        row('table:number-rows-repeated="2"', cell(pair, "a") + cell("", "south")),
        row("", cell(pair, "b") + cell(tall, "north")),
        row("", cell('table:number-columns-spanned="2"', "c") + covered * 2),
        row("", cell(pair, "d")),
    ]
    sheet = '<table:table table:name="{}">{}</table:table>'.format
    sheets = sheet("Notes", row("", cell('table:number-rows-spanned="9"', "x"))) + sheet(
        "Sales", "".join(rows)
    )
    with zipfile.ZipFile(path := tmp_path / "table.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{sheets}</office:spreadsheet>")
    table = read_table(path).fillna("")
    assert table["region"].tolist() == ["south", "south", "north", "north", ""]
    assert table["seller"].tolist() == table["buyer"].tolist() == list("aabcd")


@pytest.mark.parametrize("row_count", [3, *range(2044, 2050)])
@pytest.mark.parametrize(
    ("footer", "extra_row_count"),
    [("Total,{total},\n", 0), ("Total,{total},\n\nSource: shops\n", 0), ("Total,7,\n", 1)],
)
def test_streamed_totals_row_is_skipped_only_if_it_is_the_sum(
    tmp_path, monkeypatch, row_count, footer, extra_row_count
):
    monkeypatch.setattr(reading, "STREAM_FROM_BYTES", 0)
    # A block then holds 512 rows, so that the footer is before, at and after a block boundary.
    monkeypatch.setattr(delimited, "STREAM_BLOCK_BYTES", 8192)
    text = "id,amount,notes\n" + "item,1.5,abcdef\n" * row_count + footer.format(total=1.5 * row_count)
    parts = list(reading.read_parts(write_file(tmp_path, text), ReadOptions()))
    table = pd.concat(typed_table.to_pandas() for _, typed_table in parts)
    assert len(table) == row_count + extra_row_count and (len(parts) > 1) == (row_count > 512)
    assert any("totals" in warning for warning in parts[-1][0].warnings) == (not extra_row_count)


@pytest.mark.parametrize(
    "name", ["t.csv", "t.csv.gz", "t.zip", "t.parquet", "t.xlsx", "t.jsonl", "parts/0.parquet"]
)
def test_git_lfs_pointer_is_named(tmp_path, name):
    (tmp_path / "parts").mkdir()
    write_file(tmp_path, LFS_POINTER, name)
    path = tmp_path / name.partition("/")[0]
    for read in (
        lambda: read_table(path),
        lambda: list(reading.read_parts(path, ReadOptions())),
        lambda: load_split(tmp_path, DataConfig(path=path.name, sha256="0" * 64)),
    ):
        with pytest.raises(BalletError, match="Git LFS pointer.*git lfs pull"):
            read()
