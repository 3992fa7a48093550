"""A file is read with its real delimiter, or rejected with a message that names the option."""

import pytest

from ballet.errors import BalletError
from ballet.tables import ReadOptions, read_cells
from tests.tables.samples import format_csv, write_file

TABLES = {
    "plain": lambda index: [index, "1.5", "x"],
    "decimal commas": lambda index: [f"{index},5", f"{3 * index},25", "x"],
    "only decimal commas": lambda index: [f"{index},5", f"{3 * index},25"],
    "commas in names": lambda index: [f"Smith, J{index}", index],
    "apostrophes": lambda index: ["it's 'x', 'y'; z" if index % 7 == 0 else "k", index, "q"],
    "pipes in cells": lambda index: [index, "a|b|c"[: 1 + 2 * (index % 3)]],
    "semicolons in cells": lambda index: [index, "a;b;c"],
}
TEMPLATES = ["{}", "Report\n{}", "Sales, spring\nExported 2024\n\n{}", "{}\nSource: registry\n"]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("table", TABLES)
def test_delimiter_is_found_under_titles_and_above_notes(tmp_path, table, delimiter):
    for row_count in (3, 40):
        rows = [list(map(str, TABLES[table](index))) for index in range(row_count)]
        text = format_csv([["a", "b", "c"][: len(rows[0])], *rows], delimiter=delimiter)
        for template in TEMPLATES:
            if delimiter in template and len(rows[0]) == 2:
                continue  # That title is as wide as the header.
            assert read_cells(write_file(tmp_path, template.format(text))).to_numpy().tolist() == rows


@pytest.mark.parametrize("cells", [["1", "2"], ["x y", "z"], ["a;b", "c", "d", "e"], ["Smith, J", "Doe, A"]])
def test_file_with_one_column_keeps_its_cells(tmp_path, cells):
    text = format_csv([["name"], *([cell] for cell in cells)])
    assert read_cells(write_file(tmp_path, text))["name"].tolist() == cells


@pytest.mark.parametrize(
    ("text", "delimiter", "columns"),
    [
        ("size, m2;price, EUR\n1,5;2,5\n3,5;4,5\n", ";", ["size, m2", "price, EUR"]),
        ("id,from|to\n1,a|b\n2,c|d\n", ",", ["id", "from|to"]),
        ("Sales, spring\nname;city\nSmith, J;Lyon\nDoe, A;Nice\n", ";", ["name", "city"]),
    ],
)
def test_ambiguous_delimiter_is_rejected_unless_specified(tmp_path, text, delimiter, columns):
    path = write_file(tmp_path, text)
    with pytest.raises(BalletError, match="--delimiter"):
        read_cells(path)
    assert list(read_cells(path, ReadOptions(delimiter=delimiter))) == columns
