"""The table reader and ReClean parse numbers with the same grammar."""

import pandas as pd
import pytest

from ballet.reclean import ReClean
from ballet.tables import read_table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(12)", "5", "−7", "+3"], [-12, 5, -7, 3]),
        (["¥1200", "900", "¥1,100.5", "(¥800)"], [1200, 900, 1100.5, -800]),
        (["₹ 12", "13 ₹", "(14 ₹)", "₹(15)"], [12, 13, -14, -15]),
        (["1 234,5", "2 345,25", "3 456", "12,5-"], [1234.5, 2345.25, 3456, -12.5]),
        (["1'234.5", "2'345", "3'456", "１２"], [1234.5, 2345, 3456, 12]),
    ],
    ids=["signs", "yen", "rupees", "space separator", "apostrophe separator"],
)
def test_reader_and_reclean_parse_equal_values(tmp_path, cells, expected):
    table = pd.DataFrame({"amount": cells, "label": list("abcd")})
    table.to_csv(tmp_path / "table.tsv", sep="\t", index=False)
    assert read_table(tmp_path / "table.tsv")["amount"].tolist() == expected
    # Without tools, every value comes from parsing.
    assert ReClean(tools=[], numeric=["amount"]).fit_transform(table)["amount"].tolist() == expected


@pytest.mark.parametrize("text", ["12€50", "2£xq"])
def test_currency_symbol_inside_other_text_is_not_a_unit(tmp_path, text):
    table = pd.DataFrame({"amount": [*map(str, range(30)), text], "label": "a"})
    table.to_csv(tmp_path / "table.csv", index=False)
    assert read_table(tmp_path / "table.csv")["amount"].iloc[-1] == text
    assert ReClean().fit(table).repair(table).changes["reason"].tolist() == ["unparseable"]


def test_repairs_use_the_column_thousands_separator():
    table = pd.DataFrame({"amount": [f"{n} 250,50" for n in range(10, 70)] + ["12 250,50 €"]})
    assert ReClean().fit(table).repair(table).text["amount"].iloc[-1] == "12 250,50"
